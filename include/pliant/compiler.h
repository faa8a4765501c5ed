// Pliant's compiler. To run what it makes, see <pliant/runtime.h>.
//
// Every function may be called from any thread, and none prints, exits or aborts.
#ifndef PLIANT_COMPILER_H
#define PLIANT_COMPILER_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// Start from PLIANT_COMPILE_OPTIONS_INIT. A null field has its default, and a list ends with a null.
typedef struct {
    size_t struct_size;
    const char *target;         // "cpu", the default, or "cuda"
    const char *const *cpus;    // one variant of the code for each; by default, this machine's
    const char *const *dims;    // ranges of dimensions: "batch=1..64", "seq=..512", "width=8"
    const char *const *outputs; // the tensors to return, in place of the model's own outputs
    const char *precision;      // "fp32", the default, "crossed" or "bf16"
    const char *emit;           // text in place of the file: "graph", "loops", "source", "c" or "header"
    const char *const *states;  // outputs that extend inputs in place: "present.*=past.*"
    const char *padding; // masked rows of outputs: "keep", the default, or "zero". "dense" skips nothing
    // Called on the compiler's own thread as each stage begins, with a few words that are valid for ever.
    void (*on_stage)(void *argument, const char *stage);
    void *on_stage_argument;
    const char *name;   // of a model that is emitted as C, whose function is NAME_load; "model" by default
    int ranks;          // the processes that run the model together; 1 by default
    int ranks_per_host; // for the two-level lowering
    const char *ragged; // how a ragged all-to-all is lowered: "direct", the default, "dense" or "two-level"
    const char *const *groups; // the ranks of PyTorch's process groups, by name: "1=0,2/1,3"
    const char *const *shards; // "auto", or the axes that are split among the ranks: "fc1.weight=0"
} pliant_compile_options;

#define PLIANT_COMPILE_OPTIONS_INIT                                                                          \
    {                                                                                                        \
        sizeof(pliant_compile_options), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, \
            0, NULL, NULL, NULL                                                                              \
    }

// Bytes, or an error. The caller frees it. A null result means that memory ran out, and every function
// below takes it as that error.
typedef struct pliant_result pliant_result;

// Compiles the model in a file, whose format is told from its contents. `options` may be null.
pliant_result *pliant_compile_file(const char *path, const pliant_compile_options *options);
// The same for a model in memory, which is only read during the call. It cannot refer to other files.
pliant_result *pliant_compile_memory(const void *model, size_t size, const pliant_compile_options *options);

// A page of HTML that explains a compiled model: its graph, checks, memory and kernels. The bytes are those
// of a .pliant file, aligned to 8.
pliant_result *pliant_explain(const void *file, size_t size, const char *title);

// The text "yes" or "no": whether a .pt2 file may hold an op, named like "torch.ops.aten.add.Tensor".
pliant_result *pliant_supports_torch_op(const char *target);

// The text "proved", "refuted" or "unknown". `facts` ends with a null, and may be null.
pliant_result *pliant_prove(const char *claim, const char *const *facts);
// The text of the simplest expression found that equals `expression` wherever the facts hold.
pliant_result *pliant_simplify(const char *expression, const char *const *facts);

// Why the call failed; null if it did not. The text belongs to the result.
const char *pliant_result_error(const pliant_result *result);
// Whether the failure lies in the options, and not in the model.
int pliant_result_is_misuse(const pliant_result *result);
// The bytes of a .pliant file, aligned to a page, or text with a zero after it. They belong to the result.
const void *pliant_result_data(const pliant_result *result);
size_t pliant_result_size(const pliant_result *result);
void pliant_result_free(pliant_result *result);

// Writes bytes to a file, which after a failure is as it was. The result holds no bytes.
pliant_result *pliant_save(const void *data, size_t size, const char *path);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
