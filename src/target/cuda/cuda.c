// The CUDA target: kernels in CUDA C++, and host code that only launches them.
#include "target/cuda/launches.h"
#include "target/cuda/nvrtc.h"
#include "target/cuda/schedules.h"
#include "target/target.h"
#include "target/toolchain.h"

static const char DEVICE_PRELUDE[] =
    "#include \"attention.cuh\"\n#include \"matmul.cuh\"\n#include \"segments.cuh\"\n#include \"sort.cuh\"\n";
static const char HOST_PRELUDE[] = "#include \"abi.h\"\n#include \"scalar.h\"\n";

static void print_lone_launch(Host *host, const Kernel *k) { print_device_launch(host, (Kernels){&k, 1}); }

static const char *device_source(const Host *host) {
    Text source = text_new(host->job);
    text_printf(&source, "%s\n", DEVICE_PRELUDE);
    each (kernel, host->kernels) text_printf(&source, "%s\n", (*kernel)->text);
    return text_string(&source);
}

static const char *print_source(Host *host) {
    host->print_launch = print_lone_launch;
    host->print_joint_launch = print_device_launch;
    host->entry = print_entry(host);
    return formatted(host, "%s// The host's code, which is C.\n%s\n%s", device_source(host), HOST_PRELUDE,
                     host->entry);
}

static void build(Host *host, const pliant_compile_options *options, Package *package) {
    build_device_code(host->job, device_source(host), package);
    // Launching gains nothing from wide vectors, so the file asks for no more than the architecture.
    Isa isa = isa_named(host->job, options->cpus && *options->cpus ? *options->cpus : "native");
    if (isa != ISA_AARCH64) isa = ISA_X86_64;
    Unit entry = {formatted(host, "%s%s", HOST_PRELUDE, host->entry), "-O1"};
    push(host, &package->code, (CodeVariant){isa, build_library(host->job, isa, (Units){&entry, 1})});
}

const Target CUDA_TARGET = {"cuda", schedule_for_cuda, print_source, build, .on_device = true};
