// Large products go to cuBLASLt or cuDNN, which are loaded when a model first has one. The model's own
// kernels take any that a library does not, so a machine needs neither.
#include "runtime/cuda/routines.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/cuda/device.h"

enum { WORKSPACE_ALIGNMENT = 256 };

static const Vendor *const VENDORS[VENDOR_COUNT] = {&CUBLAS, &CUDNN};

static int vendor_of(const pliant_product *product) { return product->routine >= PLIANT_CONVOLUTION_TF32; }

// Only a library that the user has named must start.
static bool start_vendor(const Vendor *vendor, void **started, pliant_error *error) {
    const char *chosen = secure_getenv(vendor->variable);
    for (const char *const *name = vendor->sonames; !chosen && *name && !*started; name++)
        *started = vendor->start(dlopen(*name, RTLD_NOW));
    if (!chosen || !*chosen) return true;
    dlerror();
    *started = vendor->start(dlopen(chosen, RTLD_NOW));
    return *started || error_set(error, PLIANT_UNSUPPORTED,
                                 "cannot use the %s that %s names: %s; make that empty to do without",
                                 vendor->name, vendor->variable, dlerror() ?: "it does not start");
}

// The libraries count in ints.
static bool has_small_sizes(const pliant_product *p) {
    pliant_i64 all = p->batch | p->rows | p->columns | p->depth;
    for (const pliant_window *w = p->windows; w < p->windows + 2; w++)
        all |= w->inputs | w->stride | w->dilation;
    return 0 <= all && all <= INT32_MAX;
}

int routines_offer(Device *device, const pliant_product *product) {
    if (product->routine >= PLIANT_ROUTINE_COUNT || !has_small_sizes(product)) return 0;
    const Vendor *vendor = VENDORS[vendor_of(product)];
    VendorUse *use = &device->vendors[vendor_of(product)];
    if (!use->sought && !start_vendor(vendor, &use->started, device->error)) return -1;
    use->sought = true;
    RoutineCall call = {*product};
    if (!use->started || vendor->compute(use->started, &call, device->stream)) return 0;
    if (call.workspace_bytes > device->routine_bytes) device->routine_bytes = call.workspace_bytes;
    return 1;
}

bool routines_queue(Device *device, int step, const pliant_product *product) {
    pliant_context *context = device->context;
    char *memory = context_hold(context, &context->scratch, ON_DEVICE,
                                (int64_t)device->routine_bytes + WORKSPACE_ALIGNMENT);
    if (!memory) return false;
    RoutineCall call = {*product, memory + -(uintptr_t)memory % WORKSPACE_ALIGNMENT, device->routine_bytes};
    return queue_add(device, NULL, step, &call, sizeof call / sizeof(pliant_i64), 1, 1);
}

bool routines_launch(Device *device, const pliant_i64 *words) {
    RoutineCall call;
    memcpy(&call, words, sizeof call);
    int number = vendor_of(&call.product);
    const char *failure = VENDORS[number]->compute(device->vendors[number].started, &call, device->stream);
    return !failure ||
           error_set(device->error, PLIANT_DEVICE_FAILED, "%s failed: %s; make %s empty to do without it",
                     VENDORS[number]->name, failure, VENDORS[number]->variable);
}

void routines_stop(Device *device) {
    for (int number = 0; number < VENDOR_COUNT; number++)
        if (device->vendors[number].started) VENDORS[number]->stop(device->vendors[number].started);
}
