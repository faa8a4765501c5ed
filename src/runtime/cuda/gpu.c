#include "runtime/cuda/gpu.h"

#include <pthread.h>
#include <stdlib.h>

enum { FIRST_OVERLAPPING_ARCHITECTURE = 90 };

struct GpuList {
    pthread_mutex_t lock;
    Gpu *first;
};

typedef struct {
    const pliant_model *model;
    Gpu *gpu;
    const Driver *driver;
    pliant_error *error;
    CUdevice device;
    int architecture;
} Opening;

static bool find_device(Opening *opening) {
    Gpu *gpu = opening->gpu;
    int count, major, minor;
    if (!driver_load(&gpu->driver, opening->error) || !DRIVER_CALL(opening, cuDeviceGetCount, &count))
        return false;
    if (gpu->number < 0 || gpu->number >= count)
        return error_set(opening->error, PLIANT_BAD_ARGUMENT,
                         "there is no CUDA device %d: this process sees %d, numbered from 0", gpu->number,
                         count);
    if (!DRIVER_CALL(opening, cuDeviceGet, &opening->device, gpu->number)) return false;
    CUdevice device = opening->device;
    if (!DRIVER_CALL(opening, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                     device) ||
        !DRIVER_CALL(opening, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                     device))
        return false;
    opening->architecture = 10 * major + minor;
    // The context is never released: all of a process's CUDA libraries share it, and it is slow to make.
    return DRIVER_CALL(opening, cuDeviceGetAttribute, &gpu->most_blocks, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
                       device) &&
           DRIVER_CALL(opening, cuDevicePrimaryCtxRetain, &gpu->context, device);
}

static bool load_kernels(Opening *opening) {
    Gpu *gpu = opening->gpu;
    const pliant_model_info *info = &opening->model->info;
    const FileSection *code =
        sections_find_device_code(info->file, info->rank, opening->architecture, opening->error);
    if (!code) return false;
    gpu->overlaps_launches = code->tag == SECTION_CUBIN && code->variant >= FIRST_OVERLAPPING_ARCHITECTURE;
    if (!DRIVER_CALL(opening, cuModuleLoadData, &gpu->module, (const char *)info->file + code->offset)) {
        error_append(opening->error,
                     "; if the driver is older than the NVRTC that compiled the model, update "
                     "it, or compile with an older NVRTC");
        return false;
    }
    return DRIVER_CALL(opening, cuModuleGetFunction, &gpu->gather, gpu->module, PLIANT_GATHER_NAME) &&
           (!opening->model->tie_count ||
            DRIVER_CALL(opening, cuModuleGetFunction, &gpu->spread, gpu->module, PLIANT_SPREAD_NAME));
}

static bool upload_weights(Opening *opening) {
    const pliant_model *model = opening->model;
    void **weights = &opening->gpu->weights;
    // The extra line gives even no weights an address, which empty inputs borrow.
    return DRIVER_CALL(opening, cuMemAlloc, weights, model->weight_bytes + CACHE_LINE) &&
           DRIVER_CALL(opening, cuMemcpyAsync, *weights, model->weights, model->weight_bytes, NULL) &&
           DRIVER_CALL(opening, cuStreamSynchronize, NULL);
}

// The pool hands memory out in stream order, so nothing is reused while a kernel may still touch it.
static bool create_pool(Opening *opening) {
    CUmemPoolProps properties = {CU_MEM_ALLOCATION_TYPE_PINNED, .location_type = CU_MEM_LOCATION_TYPE_DEVICE,
                                 opening->device};
    uint64_t kept_bytes = UINT64_MAX; // until a context is trimmed or freed
    return DRIVER_CALL(opening, cuMemPoolCreate, &opening->gpu->pool, &properties) &&
           DRIVER_CALL(opening, cuMemPoolSetAttribute, opening->gpu->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                       &kept_bytes);
}

// Ends all that the model's outputs do not need. Its contexts have waited for their kernels.
static void close_gpu(Gpu *gpu) {
    if (gpu->context) {
        gpu_enter(gpu);
        if (gpu->pool) gpu->driver.cuMemPoolTrimTo(gpu->pool, 0);
        if (gpu->weights) gpu->driver.cuMemFree(gpu->weights);
        if (gpu->module) gpu->driver.cuModuleUnload(gpu->module);
        gpu_leave(gpu);
    }
    gpu_release(gpu);
}

bool gpu_check_stream(const Gpu *gpu, CUstream stream, pliant_error *error) {
    int capturing;
    if (!DRIVER_CALL(&((Opening){.driver = &gpu->driver, error}), cuStreamIsCapturing, stream, &capturing))
        return false;
    return !capturing || error_set(error, PLIANT_BAD_ARGUMENT,
                                   "the stream is capturing a CUDA graph; run the model outside the capture, "
                                   "as it makes graphs of its own");
}

static Gpu *new_gpu(const pliant_model *model, int number, CUstream stream, pliant_error *error) {
    Gpu *gpu = calloc(1, sizeof *gpu + (size_t)model->info.step_count * sizeof(CUfunction));
    if (!gpu) {
        error_out_of_memory(error);
        return NULL;
    }
    gpu_retain(gpu)->number = number;
    Opening opening = {model, gpu, &gpu->driver, error};
    if (find_device(&opening)) {
        gpu_enter(gpu);
        // Allocating would spoil a capture.
        bool opened = gpu_check_stream(gpu, stream, error) && load_kernels(&opening) &&
                      upload_weights(&opening) && create_pool(&opening);
        gpu_leave(gpu);
        if (opened) return gpu;
    }
    close_gpu(gpu);
    return NULL;
}

Gpu *gpu_open(const pliant_model *model, int number, CUstream stream, pliant_error *error) {
    pthread_mutex_lock(&model->gpus->lock);
    Gpu **place = &model->gpus->first;
    while (*place && (*place)->number != number) place = &(*place)->next;
    if (!*place) *place = new_gpu(model, number, stream, error);
    Gpu *gpu = *place;
    pthread_mutex_unlock(&model->gpus->lock);
    return gpu;
}

CUfunction gpu_kernel(Gpu *gpu, int step, const char *name, pliant_error *error) {
    CUfunction kernel = gpu->kernels[step];
    if (kernel) return kernel;
    if (!DRIVER_CALL(&((Opening){.driver = &gpu->driver, error}), cuModuleGetFunction, &kernel, gpu->module,
                     name))
        return NULL;
    gpu->kernels[step] = kernel;
    return kernel;
}

int gpu_for_rank(int rank) {
    Driver driver;
    int count;
    // A failure is reported by the first run.
    return driver_load(&driver, &(pliant_error){0}) && !driver.cuDeviceGetCount(&count) && count
               ? rank % count
               : 0;
}

GpuList *gpu_list_new(void) {
    GpuList *list = malloc(sizeof *list);
    if (list) *list = (GpuList){PTHREAD_MUTEX_INITIALIZER};
    return list;
}

void gpu_list_free(GpuList *list) {
    for (Gpu *gpu = list->first, *next; gpu; gpu = next) {
        next = gpu->next;
        close_gpu(gpu);
    }
    free(list);
}

Gpu *gpu_retain(Gpu *gpu) {
    atomic_fetch_add(&gpu->references, 1);
    return gpu;
}

void gpu_release(Gpu *gpu) {
    if (atomic_fetch_sub(&gpu->references, 1) > 1) return;
    if (gpu->pool) {
        // Outputs outlive their model, and their frees may still be queued.
        gpu_enter(gpu);
        gpu->driver.cuCtxSynchronize();
        gpu->driver.cuMemPoolDestroy(gpu->pool);
        gpu_leave(gpu);
    }
    free(gpu);
}

void gpu_free(const Gpu *gpu, MemoryBlock block, CUstream stream) {
    gpu_enter(gpu);
    if (block.place == ON_DEVICE) {
        gpu->driver.cuMemFreeAsync(block.data, stream);
    } else {
        gpu->driver.cuStreamSynchronize(stream);
        gpu->driver.cuMemFreeHost(block.data);
    }
    gpu_leave(gpu);
}
