// Reads a command's arguments, and prints its help, both from one table.
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

typedef struct {
    const char *name;
    const char *value; // null for a switch
    const char *help;
    bool repeats;
} Option;

static const Option OPTIONS[OPTION_COUNT] = {
    [OPTION_OUT] = {"-o", "PATH", "where to write"},
    [OPTION_TARGET] = {"--target", "NAME", "the kind of device; cpu by default"},
    [OPTION_CPU] = {"--cpu", "NAME", "build for this CPU, such as x86-64-v3, and not this machine's", true},
    [OPTION_DIM] = {"--dim", "NAME=RANGE", "limit a dimension: batch=1..64, seq=..512, width=8", true},
    [OPTION_OUTPUT] = {"--output", "NAME", "return this tensor in place of the model's outputs", true},
    [OPTION_PRECISION] = {"--precision", "NAME",
                          "fp32, the default; crossed, for transformed matmuls; or bf16 for their operands"},
    [OPTION_STATE] = {"--state", "OUT=IN", "let an output extend an input in place: 'present.*=past.*'",
                      true},
    [OPTION_PADDING] = {"--padding", "MODE",
                        "keep padded rows of outputs (default), zero them, or run dense"},
    [OPTION_RANKS] = {"--ranks", "N", "compile for N processes, which mpirun starts"},
    [OPTION_SHARD] = {"--shard", "NAME=AXIS", "split a tensor among the ranks, or with 'auto' the weights",
                      true},
    [OPTION_RAGGED] = {"--ragged", "MODE",
                       "how ragged all-to-alls run: direct (default), dense or two-level"},
    [OPTION_RANKS_PER_HOST] = {"--ranks-per-host", "N", "for --ragged two-level"},
    [OPTION_GROUP] = {"--group", "NAME=RANKS", "the ranks of a PyTorch process group: 1=0,2/1,3", true},
    [OPTION_EMIT] = {"--emit", "STAGE", "print the graph, loops or source; or c, to link statically"},
    [OPTION_NAME] = {"--name", "NAME",
                     "with --emit c, the function is NAME_load; by default, as -o is named"},
    [OPTION_THREADS] = {"--threads", "N", "how many threads; by default, one for each available CPU"},
    [OPTION_SEED] = {"--seed", "N", "the seed of random ops; 0 by default"},
    [OPTION_SECONDS] = {"--seconds", "S", "how long to measure; 1 by default"},
    [OPTION_JSON] = {"--json", NULL, "print JSON"},
    [OPTION_HTML] = {"--html", NULL, "print a page with the graph, the memory plan and the kernels' source"},
    [OPTION_GIVEN] = {"--given", "FACT", "assume a fact", true},
};

static bool takes(const Command *command, int id) { return command->options >> id & 1; }

void print_help(const Command *command) {
    printf("usage: pliant %s %s\n\n%s\n\noptions:\n", command->name, command->usage, command->details);
    for (int id = 0; id < OPTION_COUNT; id++) {
        const Option *option = &OPTIONS[id];
        if (takes(command, id))
            printf("  %-20s%s%s\n", new_text("%s %s", option->name, option->value ? option->value : ""),
                   option->help, option->repeats ? " (may repeat)" : "");
    }
    printf("\nexamples:\n%s", command->examples);
    release_everything();
    exit(EXIT_SUCCESS);
}

static int find_option(const Command *command, const char *name) {
    Words names = new_words(OPTION_COUNT);
    for (int id = 0; id < OPTION_COUNT; id++) {
        if (!takes(command, id)) continue;
        if (strcmp(name, OPTIONS[id].name) == 0) return id;
        names.items[names.count++] = OPTIONS[id].name;
    }
    quit(EXIT_MISUSE, "%s has no option '%s'; %s", command->name, name,
         suggestion(name, names, new_text("see `pliant %s --help`", command->name)));
}

// Reads the option at arguments[0], and returns how many arguments it took up.
static int read_option(Invocation *call, char **arguments) {
    const char *equals = strchr(arguments[0], '=');
    const char *name = equals ? new_text("%.*s", (int)(equals - arguments[0]), arguments[0]) : arguments[0];
    int id = find_option(call->command, name);
    const Option *option = &OPTIONS[id];
    Words *values = &call->options[id];
    if (values->count && !option->repeats) quit(EXIT_MISUSE, "%s is given twice", name);
    if (equals && !option->value) quit(EXIT_MISUSE, "%s takes no value", name);
    const char *value = equals ? equals + 1 : option->value ? arguments[1] : name;
    if (!value) quit(EXIT_MISUSE, "%s needs a value: %s %s", name, name, option->value);
    values->items[values->count++] = value;
    return option->value && !equals ? 2 : 1;
}

static bool is_option(const Command *command, const char *argument) {
    // An expression may start with a minus.
    if (takes(command, OPTION_GIVEN)) return strncmp(argument, "--", 2) == 0;
    return argument[0] == '-' && argument[1];
}

static void read_operand(Invocation *call, const char *operand) {
    if (!call->subject)
        call->subject = operand;
    else if (call->command->takes_inputs)
        call->inputs.items[call->inputs.count++] = operand;
    else
        quit(EXIT_MISUSE, "%s takes one %s, but got '%s' and then '%s'", call->command->name,
             call->command->subject, call->subject, operand);
}

Invocation parse_invocation(const Command *command, int count, char **arguments) {
    Invocation call = {.command = command, .inputs = new_words(count)};
    for (int id = 0; id < OPTION_COUNT; id++) call.options[id] = new_words(count);
    int at = 0;
    while (at < count && strcmp(arguments[at], "--") != 0) {
        if (strcmp(arguments[at], "--help") == 0 || strcmp(arguments[at], "-h") == 0) print_help(command);
        if (is_option(command, arguments[at]))
            at += read_option(&call, arguments + at);
        else
            read_operand(&call, arguments[at++]);
    }
    while (++at < count) read_operand(&call, arguments[at]);
    if (!call.subject)
        quit(EXIT_MISUSE, "the %s is missing\nusage: pliant %s %s", command->subject, command->name,
             command->usage);
    return call;
}

uint64_t parse_number(const char *text, uint64_t most, const char *what) {
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || number > most)
        quit(EXIT_MISUSE, "%s must be a whole number from 0 to %" PRIu64 ", but is '%s'", what, most, text);
    return number;
}
