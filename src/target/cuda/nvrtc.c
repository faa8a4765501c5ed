#include "target/cuda/nvrtc.h"

void build_device_code(Job *job, const char *source, Package *package) {
    (void)source, (void)package;
    fail(job, "for CUDA this build can only emit source; use --emit source");
}
