// Kernels tell the host of sizes and of failed checks by writing to pinned pages, which it reads after a
// wait.
#include <stdlib.h>
#include <string.h>

#include "runtime/cuda/device.h"

enum { PAGE_BYTES = 64 << 10 };

static bool add_page(Device *device, size_t bytes) {
    if (!list_reserve(&device->pages, &device->page_capacity, device->page_count + 1, sizeof *device->pages))
        return error_out_of_memory(device->error);
    MemoryBlock page = device_allocate(device, PINNED, bytes > PAGE_BYTES ? bytes : PAGE_BYTES);
    if (page.data) device->pages[device->page_count++] = page;
    return page.data != NULL;
}

static void *find_room(Device *device, size_t bytes) {
    for (;; device->page++, device->page_used = 0) {
        if (device->page == device->page_count && !add_page(device, bytes)) return NULL;
        MemoryBlock page = device->pages[device->page];
        if (bytes > page.capacity - device->page_used) continue;
        char *room = page.data + device->page_used;
        device->page_used += bytes + -bytes % CACHE_LINE;
        return room;
    }
}

pliant_i64 *reports_add(Device *device, int check, int records, int64_t length) {
    if (!list_reserve(&device->reports, &device->report_capacity, device->report_count + 1, sizeof(Report))) {
        error_out_of_memory(device->error);
        return NULL;
    }
    size_t bytes = (size_t)records * (size_t)length * sizeof(pliant_i64);
    pliant_i64 *words = find_room(device, bytes);
    if (!words) return NULL;
    device->reports[device->report_count++] = (Report){check, records, length, words};
    return memset(words, 0, bytes);
}

static bool check_report(Device *device, const Report *report) {
    const pliant_i64 *record = report->words;
    for (int i = 0; report->check >= 0 && i < report->records; i++, record += report->length) {
        if (!record[0]) continue;
        context_fail_check(device->context, report->check, record + 1);
        return false;
    }
    return true;
}

bool reports_wait(Device *device) {
    // Even if the queue was not sent, earlier kernels must be done with the pages before they are used again.
    bool passed = queue_flush(device);
    passed &= DRIVER_CALL(device, cuStreamSynchronize, device->stream);
    for (size_t i = 0; passed && i < device->report_count; i++)
        passed = check_report(device, &device->reports[i]);
    device->report_count = device->page = device->page_used = 0;
    device->uploading = false;
    return passed;
}

void reports_free(Device *device) {
    while (device->page_count) gpu_free(device->gpu, device->pages[--device->page_count], device->stream);
    free(device->pages);
    free(device->reports);
    device->pages = NULL;
    device->reports = NULL;
    device->page_capacity = device->report_capacity = 0;
}
