#include "runtime/model.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/context.h"
#include "runtime/cuda/gpu.h"
#include "runtime/ranks/ranks.h"

const char *pliant_version(void) { return PLIANT_VERSION; }

static bool map_open_file(pliant_model *model, int file, pliant_error *error) {
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0)
        return error_set(error, PLIANT_UNREADABLE, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode)) return error_set(error, PLIANT_UNREADABLE, "not a regular file");
    size_t size = (size_t)status.st_size;
    if (!size) return true;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED) return error_set(error, PLIANT_UNREADABLE, "%s", strerror(errno));
    madvise(bytes, size, MADV_HUGEPAGE);
    model->info.file = bytes;
    model->info.file_size = size;
    model->file_kind = FILE_MAPPED;
    return true;
}

static bool map_file(pliant_model *model, const char *path, pliant_error *error) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a pipe must not block before it is refused
    bool mapped = map_open_file(model, file, error);
    if (file >= 0) close(file);
    return mapped;
}

static bool borrow_file(pliant_model *model, const void *data, size_t size, pliant_error *error) {
    if (size && (uintptr_t)data % FORMAT_PAGE) {
        void *copy = pages_map(size);
        if (!copy) return error_out_of_memory(error);
        data = memcpy(copy, data, size);
        model->file_kind = FILE_COPIED;
    }
    model->info.file = data;
    model->info.file_size = size;
    return true;
}

static int refuse_to_run(const pliant_call *call) {
    return !error_set(&call->context->error, PLIANT_UNSUPPORTED,
                      "the model was only inspected; load it to run it");
}

// The system maps the pages around any that is read, as far as they have had the same advice.
static void let_go_of_pages(const char *first, size_t size) {
    madvise((void *)first, size, MADV_RANDOM);
    madvise((void *)first, size, MADV_DONTNEED);
}

static void let_go_of_other_ranks(const pliant_model_info *info, const Sections *own) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), end = own->weights->offset + own->weights->size;
    end += -end % page;
    let_go_of_pages(info->file, own->signature->offset / page * page);
    if (end < info->file_size) let_go_of_pages((const char *)info->file + end, info->file_size - end);
}

static bool open_sections(pliant_model *model, Sections *sections, pliant_error *error) {
    const char *file = model->info.file;
    if (!sections_find(file, model->info.rank, model->entry == refuse_to_run, sections, error) ||
        !tables_read(model, sections, error))
        return false;
    model->weights = file + sections->weights->offset;
    model->weight_bytes = sections->weights->size;
    model->info.device_type = sections->device_code ? kDLCUDA : kDLCPU;
    if (sections->device_code) model->gpus = gpu_list_new();
    // Room for a caller that holds one run's outputs during the next, with a few sizes to spare.
    model->recycler = recycler_new(2 * model->info.output_count + 4);
    if (!model->recycler || (sections->device_code && !model->gpus)) return error_out_of_memory(error);
    if (model->entry) return true;
    if (!sections->code) return sections_refuse_cpu((const FileHeader *)file, error);
    Library code = {"the model's code", PLIANT_ENTRY_NAME};
    bool opened = library_open(&code, file + sections->code->offset, sections->code->size, error);
    model->library = code.handle;
    model->entry = (pliant_entry_function *)code.entry;
    return opened;
}

// A rank that fails here still meets the others, so that all are refused.
static bool open_among_ranks(pliant_model *model, const FileSection *plugin, const void *given,
                             pliant_error *error) {
    const char *file = model->info.file;
    model->ranks = ranks_open(file + plugin->offset, plugin->size, given, error);
    if (!model->ranks) return false;
    const Communicator *communicator = model->ranks->communicator;
    model->info.rank = communicator->rank;
    Sections own = {0};
    if (communicator->count == model->info.rank_count)
        open_sections(model, &own, error);
    else
        error_set(
            error, PLIANT_UNSUPPORTED,
            "the model was compiled for %d ranks, but there %s %d; start it with mpirun -n %d, or compile "
            "it again with --ranks %d",
            plugin->variant, communicator->count == 1 ? "is" : "are", communicator->count, plugin->variant,
            communicator->count);
    if (!ranks_compare_files(model->ranks, ((const FileHeader *)file)->checksum, error)) return false;
    if (own.weights && model->file_kind == FILE_MAPPED) let_go_of_other_ranks(&model->info, &own);
    return true;
}

static bool open_model(pliant_model *model, const void *communicator, pliant_error *error) {
    const FileSection *plugin;
    if (!sections_open(model->info.file, model->info.file_size, &plugin, error)) return false;
    model->info.rank_count = plugin ? plugin->variant : 1;
    if (!plugin || model->entry == refuse_to_run) return open_sections(model, &(Sections){0}, error);
    return open_among_ranks(model, plugin, communicator, error);
}

// Loads from the path if there is one, and otherwise from memory. An `entry` takes the place of the file's
// code.
static pliant_model *load_model(const char *path, const void *data, size_t size, pliant_entry_function *entry,
                                const void *communicator, pliant_error *error) {
    pliant_error failure = {PLIANT_OK};
    pliant_model *model = calloc(1, sizeof *model);
    if (model) model->entry = entry;
    if (!model)
        error_out_of_memory(&failure);
    else if ((path ? map_file(model, path, &failure) : borrow_file(model, data, size, &failure)) &&
             open_model(model, communicator, &failure))
        return model;
    pliant_model_free(model);
    if (error)
        error_set(error, failure.status, "%s%s%s", path ? path : "", path ? ": " : "", failure.message);
    return NULL;
}

pliant_model *pliant_model_load(const char *path, pliant_error *error) {
    return load_model(path, NULL, 0, NULL, NULL, error);
}

pliant_model *pliant_model_load_memory(const void *data, size_t size, pliant_error *error) {
    return load_model(NULL, data, size, NULL, NULL, error);
}

pliant_model *pliant_model_load_on(const char *path, const void *communicator, pliant_error *error) {
    return load_model(path, NULL, 0, NULL, communicator, error);
}

pliant_model *pliant_model_load_memory_on(const void *data, size_t size, const void *communicator,
                                          pliant_error *error) {
    return load_model(NULL, data, size, NULL, communicator, error);
}

pliant_model *pliant_model_inspect(const char *path, pliant_error *error) {
    return load_model(path, NULL, 0, refuse_to_run, NULL, error);
}

pliant_model *pliant_model_link(const void *data, size_t size, pliant_entry_function *entry,
                                pliant_error *error) {
    return load_model(NULL, data, size, entry ? entry : refuse_to_run, NULL, error);
}

void pliant_model_free(pliant_model *model) {
    if (!model) return;
    if (model->gpus) gpu_list_free(model->gpus);
    if (model->ranks) ranks_close(model->ranks);
    if (model->library) dlclose(model->library);
    if (model->recycler) {
        recycler_close(model->recycler);
        recycler_release(model->recycler);
    }
    tables_free(model);
    if (model->file_kind == FILE_MAPPED) munmap((void *)model->info.file, model->info.file_size);
    if (model->file_kind == FILE_COPIED) pages_unmap(model->info.file, model->info.file_size);
    free(model);
}

const pliant_model_info *pliant_model_get_info(const pliant_model *model) { return &model->info; }
