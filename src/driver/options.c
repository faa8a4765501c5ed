#include "driver/options.h"

#include <stdlib.h>
#include <string.h>

#include "ir/exchange.h"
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
    require(g, strcmp(given->name, "pliant_model") != 0,
            "the runtime has a pliant_model_load; give another name");
    require(g, options->target == &CPU_TARGET, "only a model for the CPU can be emitted as C");
    require(g, !given->cpus || !*given->cpus,
            "C source serves every CPU; choose one with -march when you build it");
    require(g, given->ranks <= 1, "only a model for one rank can be emitted as C");
}

// NAME=0,2/1,3
static void read_groups(Graph *g, const char *text) {
    const char *equals = strrchr(text, '='), *cursor = equals;
    Vec(int64_t) ranks = {0};
    int size = 0;
    bool is_valid = equals;
    while (is_valid && *cursor) {
        cursor++;
        push(g, &ranks, read_bound(&cursor, -1));
        if (!size && *cursor != ',') size = ranks.count;
        is_valid =
            ranks.items[ranks.count - 1] >= 0 && strchr(size && ranks.count % size == 0 ? "/" : ",", *cursor);
    }
    require(g, is_valid, "expected equal groups of ranks such as tp=0,2/1,3, but got '%s'", text);
    map_put_named(g->job, &g->ranks.groups, formatted(g, "%.*s", (int)(equals - text), text),
                  keep(g, RankGroups, groups_listed(g, ranks.items, ranks.count, size)));
}

static void read_shard(Graph *g, const char *text) {
    if (!strcmp(text, "auto")) {
        g->ranks.shards_weights = true;
        return;
    }
    const char *equals = strrchr(text, '='), *cursor = equals ? equals + 1 + (equals[1] == '-') : "";
    int64_t axis = read_bound(&cursor, MAX_SIZE);
    require(g, axis <= MAX_RANK && !*cursor,
            "expected auto, or a tensor and an axis such as fc1.weight=0, but got '%s'", text);
    ShardWish wish = {formatted(g, "%.*s", (int)(equals - text), text),
                      (int)(equals[1] == '-' ? -axis : axis)};
    each (other, g->ranks.wishes)
        require(g, strcmp(other->name, wish.name), "the tensor '%s' is sharded twice", wish.name);
    push(g, &g->ranks.wishes, wish);
}

static void read_ranks(Graph *g, const Options *options) {
    const pliant_compile_options *given = &options->given;
    require(g, 0 <= given->ranks && given->ranks <= MAX_RANKS, "there can be from 1 to %d ranks, not %d",
            MAX_RANKS, given->ranks);
    g->ranks.count = given->ranks ? given->ranks : 1;

    g->ranks.ragged = (RaggedLowering)choose(g, "ragged lowering", given->ragged, 3,
                                             (const char *[]){"direct", "dense", "two-level"});
    g->ranks.per_host = given->ranks_per_host;
    if (g->ranks.ragged == RAGGED_TWO_LEVEL)
        require(g, g->ranks.per_host > 0, "the two-level lowering needs the number of ranks per host");
    else
        require(g, !g->ranks.per_host, "the number of ranks per host is only for the two-level lowering");
    for (const char *const *groups = given->groups; groups && *groups; groups++) read_groups(g, *groups);
    for (const char *const *shard = given->shards; shard && *shard; shard++) read_shard(g, *shard);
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
    g->precision =
        (Precision)choose(g, "precision", given->precision, 3, (const char *[]){"fp32", "crossed", "bf16"});
    g->padding = (Padding)choose(g, "padding", given->padding, 3, (const char *[]){"keep", "zero", "dense"});
    for (const char *const *cpu = given->cpus; cpu && *cpu; cpu++) isa_named(g->job, *cpu);
    for (const char *const *dim = given->dims; dim && *dim; dim++) push(g, &g->ranges, read_range(g, *dim));
    read_ranks(g, &options);
    if (given->outputs && !*given->outputs) options.given.outputs = NULL;
    return options;
}

void check_names_are_used(Graph *g) {
    each (wish, g->ranks.wishes) require(g, wish->value, "the model has no tensor '%s' to shard", wish->name);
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
