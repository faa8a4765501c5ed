// The `pliant` command, a client of the two public headers alone. Unlike the library, it prints and exits.
#pragma once

#include <pliant/compiler.h>
#include <pliant/runtime.h>

enum { EXIT_REFUSED = 1, EXIT_MISUSE = 2 };

// A list that ends with a null.
typedef struct {
    const char **items;
    int count;
} Words;

typedef enum {
    OPTION_OUT,
    OPTION_TARGET,
    OPTION_CPU,
    OPTION_DIM,
    OPTION_OUTPUT,
    OPTION_PRECISION,
    OPTION_STATE,
    OPTION_PADDING,
    OPTION_RANKS,
    OPTION_SHARD,
    OPTION_RAGGED,
    OPTION_RANKS_PER_HOST,
    OPTION_GROUP,
    OPTION_EMIT,
    OPTION_NAME,
    OPTION_THREADS,
    OPTION_SEED,
    OPTION_SECONDS,
    OPTION_JSON,
    OPTION_HTML,
    OPTION_GIVEN,
    OPTION_COUNT,
} OptionId;

// Sets of options.
enum {
    COMPILING = 1 << OPTION_TARGET | 1 << OPTION_CPU | 1 << OPTION_DIM | 1 << OPTION_OUTPUT |
                1 << OPTION_PRECISION | 1 << OPTION_STATE | 1 << OPTION_PADDING | 1 << OPTION_RANKS |
                1 << OPTION_SHARD | 1 << OPTION_RAGGED | 1 << OPTION_RANKS_PER_HOST | 1 << OPTION_GROUP,
    RUNNING = COMPILING | 1 << OPTION_THREADS | 1 << OPTION_SEED,
};

typedef struct Invocation Invocation;

typedef struct {
    const char *name, *usage, *summary, *details, *examples;
    const char *subject; // what its first operand is
    unsigned options;    // a bit for each that it takes
    bool takes_inputs;   // NAME=FILE.npy operands may follow
    void (*run)(const Invocation *call);
} Command;

struct Invocation {
    const Command *command;
    const char *subject;
    Words inputs;
    Words options[OPTION_COUNT]; // the values given for each
};

// support.c

_Noreturn void quit(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Calls `release(resource)` when the command ends, however it does, newest first. Quits if `resource` is
// null.
void *until_exit(void *resource, void (*release)(void *));
void release_everything(void);
// Zeroed memory and text that last until the command ends.
void *new_items(size_t count, size_t item_size);
char *new_text(const char *format, ...) __attribute__((format(printf, 1, 2)));
Words new_words(int most);
// "did you mean 'x'?" for the choice nearest to a mistyped word, or `otherwise` if none is near.
const char *suggestion(const char *word, Words choices, const char *otherwise);
void print_json_string(const char *text);
// The members of a step's object, without its braces.
void print_json_step(const pliant_step *step);

// options.c

_Noreturn void print_help(const Command *command);
Invocation parse_invocation(const Command *command, int count, char **arguments);
// The value of an option that is given at most once; null if it is absent.
static inline const char *option_value(const Invocation *call, OptionId id) {
    return call->options[id].items[0];
}
// A whole number from 0 to `most`. `what` names it if it is not one.
uint64_t parse_number(const char *text, uint64_t most, const char *what);

// progress.c

pliant_result *compile_showing_progress(const char *path, pliant_compile_options options);

// session.c

// Quits if the result is an error.
const pliant_result *checked(pliant_result *result);
pliant_compile_options compile_options(const Invocation *call);
const pliant_result *compile_subject(const Invocation *call, pliant_compile_options options);
// Loads the model, after compiling it if it is a source model.
const pliant_model *open_subject(const Invocation *call);
// The same, but only for what it tells of itself. It may be for any machine.
const pliant_model_info *inspect_subject(const Invocation *call);
pliant_context *new_context(const Invocation *call, const pliant_model *model);
// The path with the rank in place of each {rank}; the same pointer if it has none.
const char *path_for_rank(const char *path, const pliant_model_info *info);
// A tensor for each input of the model, null where no file was given.
const DLTensor **read_inputs(const Invocation *call, const pliant_model_info *info);
// Writes a result to a file, or if `path` is null prints it as lines of text.
void deliver(const pliant_result *result, const char *path);
void npy_write(const char *path, const DLTensor *tensor);
void run_or_quit(pliant_context *context, const pliant_model_info *info, const DLTensor *const *inputs);
// Text like "f32[2, 3]", for a tensor that fits the port.
const char *tensor_text(const pliant_port *port, const DLTensor *tensor);

// npy.c

const DLTensor *npy_read(const char *path, DLDataType expected);
const void *npy_encode(const DLTensor *tensor, size_t *size);
size_t element_bytes(DLDataType type);
// The bytes of its elements; SIZE_MAX if that overflows.
size_t dense_bytes(const DLTensor *tensor);

// One file each.

void command_compile(const Invocation *call);
void command_run(const Invocation *call);
void command_bench(const Invocation *call);
void command_show(const Invocation *call);
