// Packs the body into a file's section, and makes a whole page of it again.
#include "driver/page/page.h"

#include <string.h>
#include <zlib.h>

#include "driver/page/body.h"
#include "driver/result.h"
#include "runtime/model.h"
#include "target/embedded.h"

enum { MOST_COMPRESSION = 1032 }; // that deflate can reach

// The policy forbids scripts and requests, whatever a file holds.
static const char HEAD[] =
    "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<meta name=viewport content=\"width=device-width\">\n";

Bytes page_pack(const Host *host) {
    Page page = {host->job, host->plan->g, host, text_new(host->job)};
    write_body(&page);
    int64_t length = (int64_t)page.out.length;
    uLongf size = compressBound(page.out.length);
    Bytef *section = allocate(host, Bytef, sizeof length + size);
    memcpy(section, &length, sizeof length);
    int status = compress2(section + sizeof length, &size, (const Bytef *)page.out.bytes, page.out.length,
                           Z_BEST_SPEED);
    require(host, status == Z_OK, "out of memory");
    return (Bytes){section, sizeof length + size};
}

static const char *unpack(Job *job, Bytes file) {
    Sections sections;
    pliant_error error;
    const FileSection *plugin;
    require(job,
            sections_open(file.data, file.size, &plugin, &error) &&
                sections_find(file.data, 0, false, &sections, &error),
            "%s", error.message);
    require(job, sections.page,
            "the file does not keep its graph and source; compile the model again, or show the source model");
    const Bytef *section = (const Bytef *)file.data + sections.page->offset;
    uLongf length = 0;
    bool whole = sections.page->size > sizeof length;
    if (whole) memcpy(&length, section, sizeof length);
    require(job, whole && length / MOST_COMPRESSION <= sections.page->size,
            "the file is damaged: its page is malformed");
    char *body = allocate(job, char, length + 1);
    int status =
        uncompress((Bytef *)body, &length, section + sizeof length, sections.page->size - sizeof length);
    require(job, status == Z_OK, "cannot unpack the file's page: %s", zError(status));
    return body;
}

typedef struct {
    Bytes file;
    const char *title;
} Request;

static void explain(Job *job, const void *argument, pliant_result *result) {
    const Request *request = argument;
    const char *title = escaped(job, request->title);
    result_set_text(job, result,
                    formatted(job, "%s<title>%s</title>\n<style>\n%s</style>\n<h1>%s</h1>\n%s</html>\n", HEAD,
                              title, embedded_style_sheet(), title, unpack(job, request->file)));
}

pliant_result *pliant_explain(const void *file, size_t size, const char *title) {
    return result_of(explain, &(Request){{file, size}, title});
}
