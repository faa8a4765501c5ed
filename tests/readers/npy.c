// Reads a .npy file as the command does, and checks that the tensor lies inside what was read.
#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/cli.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static jmp_buf ended;

void end_command(int status); // the build puts this in the place of exit
void end_command(int status) { longjmp(ended, status); }

static void read_last_byte(const DLTensor *tensor) {
    if (!dense_bytes(tensor)) return;
    size_t width = element_bytes(tensor->dtype), end = tensor->strides ? width : dense_bytes(tensor);
    for (int axis = 0; tensor->strides && axis < tensor->ndim; axis++)
        end += (size_t)((tensor->shape[axis] - 1) * tensor->strides[axis]) * width;
    (void)((const volatile char *)tensor->data)[end - 1];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int file = memfd_create("input", MFD_CLOEXEC);
    if (write(file, data, size) != (ssize_t)size) abort();
    if (!setjmp(ended))
        read_last_byte(npy_read(new_text("/proc/self/fd/%d", file), (DLDataType){kDLInt, 4, 1}));
    release_everything();
    close(file);
    return 0;
}
