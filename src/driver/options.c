#include "driver/options.h"

#include <stdlib.h>
#include <string.h>

#include "target/toolchain.h"

static const Target *const TARGETS[] = {&CPU_TARGET, &CUDA_TARGET};
static const char *const STAGES[] = {"file", "graph", "loops", "source", "c", "header"};

// The position of `word` among the choices, or 0 if it is null.
static int choose(Graph *g, const char *option, const char *word, int count, const char *const *choices) {
    Text list = text_new(g->job);
    for (int k = 0; word && k < count; k++) {
        if (!strcmp(word, choices[k])) return k;
        text_printf(&list, "%s%s", list.length ? ", " : "", choices[k]);
    }
    require(g, !word, "the %s '%s' is not one of: %s", option, word, text_string(&list));
    return 0;
}

static int64_t read_bound(const char **cursor, int64_t absent) {
    if (**cursor < '0' || **cursor > '9') return absent;
    int64_t bound = strtoll(*cursor, (char **)cursor, 10);
    return bound < MAX_SIZE ? bound : MAX_SIZE;
}

static Dimension read_range(Graph *g, const char *text) {
    const char *equals = strrchr(text, '='), *cursor = equals ? equals + 1 : "";
    bool given = *cursor;
    Dimension range = {formatted(g, "%.*s", equals ? (int)(equals - text) : 0, text),
                       .low = read_bound(&cursor, 0)};
    range.high = range.low;
    if (!strncmp(cursor, "..", 2)) {
        cursor += 2;
        range.high = read_bound(&cursor, MAX_SIZE);
    }
    require(g, given && !*cursor, "expected a range such as batch=1..64, seq=..512 or width=8, but got '%s'",
            text);
    require(g, range.low <= range.high, "the range '%s' is empty", text);
    each (other, g->ranges)
        require(g, strcmp(other->name, range.name), "the dimension '%s' has two ranges", range.name);
    return range;
}

static bool is_identifier(const char *name) {
    static const char LETTERS[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    return *name > '9' && !name[strspn(name, LETTERS)];
}

static void check_standalone_options(Graph *g, Options *options) {
    pliant_compile_options *given = &options->given;
    if (options->emit != EMIT_C && options->emit != EMIT_HEADER) {
        require(g, !given->name, "a name is only for a model that is emitted as c, and for its header");
        return;
    }
    if (!given->name) given->name = "model";
    require(g, is_identifier(given->name),
            "the name '%s' is not an identifier in C; give one, such as encoder", given->name);
    require(g, options->target == &CPU_TARGET, "only a model for the CPU can be emitted as C");
    require(g, !given->cpus || !*given->cpus,
            "C source serves every CPU; choose one with -march when you build it");
}

Options read_options(Graph *g, const pliant_compile_options *given) {
    Options options = {0};
    if (given) {
        require(g, given->struct_size && given->struct_size <= sizeof *given,
                "the options must start from PLIANT_COMPILE_OPTIONS_INIT, of this version of Pliant or an "
                "older one");
        memcpy(&options.given, given, given->struct_size);
    }
    given = &options.given;
    const char *targets[COUNT_OF(TARGETS)];
    for (int k = 0; k < COUNT_OF(TARGETS); k++) targets[k] = TARGETS[k]->name;
    options.target = TARGETS[choose(g, "target", given->target, COUNT_OF(TARGETS), targets)];
    options.emit = (Emit)choose(g, "stage", given->emit, COUNT_OF(STAGES), STAGES);
    check_standalone_options(g, &options);
    g->rounds_products = choose(g, "precision", given->precision, 2, (const char *[]){"fp32", "bf16"});
    g->padding = (Padding)choose(g, "padding", given->padding, 3, (const char *[]){"keep", "zero", "dense"});
    for (const char *const *cpu = given->cpus; cpu && *cpu; cpu++) isa_named(g->job, *cpu);
    for (const char *const *dim = given->dims; dim && *dim; dim++) push(g, &g->ranges, read_range(g, *dim));
    require(g, options.target == &CPU_TARGET || !given->states || !*given->states,
            "states grow in place only on the CPU");
    if (given->outputs && !*given->outputs) options.given.outputs = NULL;
    return options;
}

void check_ranges_are_used(Graph *g) {
    each (range, g->ranges) {
        Text names = text_new(g->job);
        bool used = false;
        each (dimension, g->dimensions) {
            used |= !strcmp(dimension->name, range->name);
            text_printf(&names, "%s'%s'", names.length ? ", " : "", dimension->name);
        }
        require(g, used, "the model has no dimension '%s'; it has %s", range->name,
                names.length ? names.bytes : "none");
    }
}
