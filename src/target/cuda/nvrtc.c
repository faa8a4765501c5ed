#include "target/cuda/nvrtc.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/abi.h"
#include "runtime/symbols.h"
#include "target/cache.h"
#include "target/cuda/nvrtc_functions.h"
#include "target/embedded.h"

// Machine code also runs on later GPUs of its generation. The last one's PTX serves all later generations.
static const int ARCHITECTURES[] = {80, 90};
// NVRTC's other defaults are already exact: subnormals are kept, and division and roots round correctly.
static const char *const OPTIONS[] = {"--std=c++17", "--fmad=false"};
static const char *const SONAMES[] = {"libnvrtc.so.13", "libnvrtc.so.12"};

enum { MAX_SHOWN_LOG = 2000 };

_Static_assert((int)MAX_RANK < (int)PLIANT_GATHER_AXES, "an element's bytes may need an axis of their own");

typedef struct {
    FUNCTION_TABLE(NVRTC_FUNCTIONS);
    const char *identity; // changes when the library does
    bool has_cache;
} Nvrtc;

static const char *first_match(Job *job, const char *pattern) {
    glob_t found;
    const char *path = glob(pattern, 0, NULL, &found) == 0 ? formatted(job, "%s", found.gl_pathv[0]) : NULL;
    globfree(&found);
    return path;
}

// NVRTC opens its built-ins by name, which outside the linker's folders only works if they are loaded
// already.
static void *open_with_builtins(Job *job, const char *path) {
    const char *builtins = first_match(job, formatted(job, "%slibnvrtc-builtins.so.*", folder_of(job, path)));
    if (builtins) dlopen(builtins, RTLD_NOW);
    return dlopen(path, RTLD_NOW);
}

static const char *file_holding(const void *address) {
    Dl_info info;
    return dladdr(address, &info) ? info.dli_fname : "";
}

static void *find_library(Job *job) {
    const char *chosen = getenv("PLIANT_NVRTC"), *toolkit = getenv("CUDA_HOME");
    if (chosen && *chosen) {
        void *library = open_with_builtins(job, chosen);
        require(job, library, "cannot load the NVRTC that PLIANT_NVRTC names: %s", dlerror());
        return library;
    }
    // pip puts its wheel beside the Python package, which is in the same environment as the command.
    const char *folders[] = {
        formatted(job, "%s/lib64", toolkit ? toolkit : "/usr/local/cuda"),
        formatted(job, "%s../nvidia/*/lib", folder_of(job, file_holding(SONAMES))),
        formatted(job, "%s../lib/python3*/site-packages/nvidia/*/lib",
                  folder_of(job, realpath("/proc/self/exe", allocate(job, char, PATH_MAX)) ?: ""))};
    for (int k = 0; k < COUNT_OF(SONAMES); k++) {
        void *library = dlopen(SONAMES[k], RTLD_NOW);
        for (int at = 0; !library && at < COUNT_OF(folders); at++) {
            const char *path = first_match(job, formatted(job, "%s/%s", folders[at], SONAMES[k]));
            if (path) library = open_with_builtins(job, path);
        }
        if (library) return library;
    }
    fail(job, "compiling for CUDA needs NVRTC 12 or 13, which was not found; run `pip install "
              "nvidia-cuda-nvrtc`, install the CUDA toolkit, or set PLIANT_NVRTC to the path of libnvrtc.so");
}

// The library stays loaded, for the next model.
static Nvrtc load_nvrtc(Job *job) {
    Nvrtc nvrtc;
    require(job, symbols_find(find_library(job), FUNCTION_NAMES(NVRTC_FUNCTIONS), &nvrtc),
            "cannot use NVRTC: %s; install version 12 or 13", dlerror());
    int major = 0, minor = 0;
    nvrtc.nvrtcVersion(&major, &minor);
    nvrtc.has_cache = major * 100 + minor >= 1209;
    struct stat file = {0};
    stat(file_holding(nvrtc.nvrtcVersion), &file);
    nvrtc.identity = formatted(job, "NVRTC %d.%d %lld %lld\n", major, minor, (long long)file.st_size,
                               (long long)file.st_mtime);
    return nvrtc;
}

// What all architectures compile.
typedef struct {
    Nvrtc nvrtc;
    const char *text, *key;
    Vec(const char *) header_names, header_texts, options;
} Source;

static Source prepare_source(Job *job, const char *kernels) {
    Source source = {load_nvrtc(job), formatted(job, "%s\n#include \"gather.cuh\"\n", kernels)};
    for (int k = 0; k < COUNT_OF(OPTIONS); k++) push(job, &source.options, OPTIONS[k]);
    push(job, &source.options, formatted(job, "-DGATHER_AXES=%d", PLIANT_GATHER_AXES));
    // Its own cache would start the driver, after which a forked child cannot use CUDA.
    if (source.nvrtc.has_cache) push(job, &source.options, "--no-cache");

    Text key = text_new(job);
    each (option, source.options) text_printf(&key, "%s ", *option);
    EmbeddedFiles headers = embedded_headers(job);
    each (header, headers) {
        push(job, &source.header_names, header->name);
        push(job, &source.header_texts,
             formatted(job, "%.*s", (int)header->text.size, (const char *)header->text.data));
        text_printf(&key, "%llx\n", (unsigned long long)hash_bytes(header->text.data, header->text.size));
    }
    source.key = formatted(job, "%s%s%s", source.nvrtc.identity, text_string(&key), source.text);
    return source;
}

typedef struct {
    const Source *source;
    const char **options; // the source's, and then the architecture
    DeviceCode forms[2];  // machine code, and perhaps PTX
    int form_count;
    nvrtcProgram program; // NULL if the cache had every form
    nvrtcResult result;
    pthread_t thread;
    bool on_thread;
} Build;

static const char *key_of(Job *job, const Build *build, const DeviceCode *form) {
    return formatted(job, "%d %d %s", form->architecture, form->is_ptx, build->source->key);
}

static void *compile_program(void *argument) {
    Build *build = argument;
    const Source *source = build->source;
    build->result =
        source->nvrtc.nvrtcCompileProgram(build->program, source->options.count + 1, build->options);
    return NULL;
}

static void wait_for(Build *build) {
    if (build->on_thread) pthread_join(build->thread, NULL);
    build->on_thread = false;
}

static void end_build(void *argument) {
    Build *build = argument;
    wait_for(build);
    build->source->nvrtc.nvrtcDestroyProgram(&build->program);
}

static Build *start_build(Job *job, const Source *source, int architecture, bool with_ptx) {
    Build *build = keep(job, Build, {source, .forms = {{architecture}, {architecture, true}}, 1 + with_ptx});
    bool cached = true;
    for (DeviceCode *form = build->forms; form < build->forms + build->form_count; form++) {
        form->code = cache_find(job, key_of(job, build, form));
        cached &= form->code.size > 0;
    }
    if (cached) return build;

    build->options = allocate(job, const char *, source->options.count + 1);
    for (int k = 0; k < source->options.count; k++) build->options[k] = source->options.items[k];
    build->options[source->options.count] = formatted(job, "--gpu-architecture=sm_%d", architecture);
    nvrtcResult result = source->nvrtc.nvrtcCreateProgram(
        &build->program, source->text, "model.cu", source->header_names.count, source->header_texts.items,
        source->header_names.items);
    require(job, !result, "NVRTC failed: %s", source->nvrtc.nvrtcGetErrorString(result));
    job_defer(job, end_build, build);
    build->on_thread = pthread_create(&build->thread, NULL, compile_program, build) == 0;
    if (!build->on_thread) compile_program(build);
    return build;
}

static Bytes fetch(Job *job, const Build *build, nvrtcResult (*get_size)(nvrtcProgram, size_t *),
                   nvrtcResult (*get)(nvrtcProgram, char *)) {
    size_t size = 0;
    nvrtcResult result = get_size(build->program, &size);
    char *bytes = allocate(job, char, size + 1);
    if (!result) result = get(build->program, bytes);
    require(job, !result, "NVRTC failed: %s", build->source->nvrtc.nvrtcGetErrorString(result));
    return (Bytes){bytes, size};
}

static void finish_build(Job *job, Build *build) {
    const Nvrtc *nvrtc = &build->source->nvrtc;
    wait_for(build);
    if (build->result)
        fail(job, "NVRTC failed with %s:\n%.*s", nvrtc->nvrtcGetErrorString(build->result), MAX_SHOWN_LOG,
             (const char *)fetch(job, build, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog).data);
    for (DeviceCode *form = build->forms; form < build->forms + build->form_count; form++) {
        form->code = form->is_ptx ? fetch(job, build, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX)
                                  : fetch(job, build, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN);
        cache_add(job, key_of(job, build, form), form->code);
    }
}

void build_device_code(Job *job, const char *source, Package *package) {
    const Source *prepared = keep(job, Source, prepare_source(job, source));
    Vec(Build *) builds = {0};
    for (int k = 0; k < COUNT_OF(ARCHITECTURES); k++)
        push(job, &builds, start_build(job, prepared, ARCHITECTURES[k], k == COUNT_OF(ARCHITECTURES) - 1));
    each (build, builds) {
        if ((*build)->program) finish_build(job, *build);
        for (int k = 0; k < (*build)->form_count; k++) push(job, &package->device_code, (*build)->forms[k]);
    }
}
