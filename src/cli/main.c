// The table of commands, and those that are one call of the library.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

static void command_prove(const Invocation *call) {
    deliver(checked(pliant_prove(call->subject, call->options[OPTION_GIVEN].items)), NULL);
}

static void command_simplify(const Invocation *call) {
    deliver(checked(pliant_simplify(call->subject, call->options[OPTION_GIVEN].items)), NULL);
}

static const Command COMMANDS[] = {
    {.name = "compile",
     .usage = "MODEL -o OUT.pliant [OPTION ...]",
     .summary = "compile a model into one file that runs at every size",
     .details =
         "Compiles MODEL into one file that runs at every input size. After a failure OUT is as it was.",
     .examples =
         "  pliant compile model.onnx -o model.pliant\n"
         "  pliant compile model.onnx -o model.pliant --dim batch=1..64 --cpu x86-64-v3 --cpu x86-64-v4\n"
         "  pliant compile model.onnx --emit source\n"
         "  pliant compile model.onnx --emit c -o encoder.c\n",
     .subject = "model",
     .options = COMPILING | 1 << OPTION_OUT | 1 << OPTION_EMIT | 1 << OPTION_NAME,
     .run = command_compile},
    {.name = "run",
     .usage = "MODEL [NAME=FILE.npy ...] [-o DIR] [OPTION ...]",
     .summary = "run a model on .npy files",
     .details =
         "Runs MODEL, and writes one .npy file for each output into DIR, by default the current folder.\n"
         "Under mpirun, {rank} in a path stands for the rank. Without it in DIR, only rank 0 writes.",
     .examples = "  pliant run model.pliant input_ids=ids.npy attention_mask=mask.npy -o results\n"
                 "  pliant run model.onnx x=image.npy --output features\n"
                 "  mpirun -n 4 pliant run model.pliant x=x{rank}.npy -o results/{rank}\n",
     .subject = "model",
     .options = RUNNING | 1 << OPTION_OUT,
     .takes_inputs = true,
     .run = command_run},
    {.name = "bench",
     .usage = "MODEL [--dim NAME=SIZE ...] [NAME=FILE.npy ...] [OPTION ...]",
     .summary = "measure latency, and the time of each kernel",
     .details =
         "Measures the latency of MODEL, and then the time of each step. Inputs that are not given are made\n"
         "up. Here --dim NAME=SIZE only sizes those; a dimension that nothing sizes is 1.",
     .examples = "  pliant bench model.pliant --dim batch=8 --dim seq=128\n"
                 "  pliant bench model.onnx input_ids=ids.npy --threads 1 --json\n",
     .subject = "model",
     .options = RUNNING | 1 << OPTION_SECONDS | 1 << OPTION_JSON,
     .takes_inputs = true,
     .run = command_bench},
    {.name = "show",
     .usage = "MODEL [OPTION ...]",
     .summary = "print a model's signature, run-time checks, kernels and memory",
     .details =
         "Prints the signature of MODEL, the checks that are left for run time, its kernels and its memory.",
     .examples = "  pliant show model.pliant\n"
                 "  pliant show model.onnx --dim seq=..512 --json\n"
                 "  pliant show model.pliant --html -o model.html\n",
     .subject = "model",
     .options = COMPILING | 1 << OPTION_JSON | 1 << OPTION_HTML | 1 << OPTION_OUT,
     .run = command_show},
    {.name = "prove",
     .usage = "CLAIM [--given FACT ...]",
     .summary = "decide a claim about integers",
     .details = "Prints proved, refuted or unknown. Claims and facts are about integers, in Python's syntax.",
     .examples = "  pliant prove 'i*m + j < n*m' --given '0 <= i < n' --given '0 <= j < m'\n",
     .subject = "claim",
     .options = 1 << OPTION_GIVEN,
     .run = command_prove},
    {.name = "simplify",
     .usage = "EXPR [--given FACT ...]",
     .summary = "simplify an integer expression",
     .details = "Prints the simplest expression found that equals EXPR wherever the facts hold.",
     .examples = "  pliant simplify '(i*m + j) // m' --given '0 <= j < m'\n",
     .subject = "expression",
     .options = 1 << OPTION_GIVEN,
     .run = command_simplify},
};
enum { COMMAND_COUNT = sizeof COMMANDS / sizeof *COMMANDS };

static void print_overview(FILE *out) {
    fputs("usage: pliant COMMAND ...\n\nPliant compiles a model once, and runs it at every "
          "size.\n\ncommands:\n",
          out);
    for (int i = 0; i < COMMAND_COUNT; i++)
        fprintf(out, "  %-10s%s\n", COMMANDS[i].name, COMMANDS[i].summary);
    fputs("\nexamples:\n"
          "  pliant compile model.onnx -o model.pliant\n"
          "  pliant run model.pliant x=input.npy -o results\n"
          "\nA MODEL is a source model or, except for compile, a compiled .pliant file.\n"
          "`pliant COMMAND --help` tells more, and `pliant --version` gives the version.\n"
          "The exit status is 0 for success, 1 for a refused input and 2 for a wrong call.\n",
          out);
}

static const Command *find_command(const char *name) {
    Words names = new_words(COMMAND_COUNT);
    for (int i = 0; i < COMMAND_COUNT; i++) {
        if (strcmp(name, COMMANDS[i].name) == 0) return &COMMANDS[i];
        names.items[names.count++] = COMMANDS[i].name;
    }
    quit(EXIT_MISUSE, "there is no command '%s'; %s", name, suggestion(name, names, "see `pliant --help`"));
}

int main(int count, char **arguments) {
    if (count < 2) {
        print_overview(stderr);
        return EXIT_MISUSE;
    }
    const char *first = arguments[1];
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 || strcmp(first, "help") == 0) {
        if (count > 2) print_help(find_command(arguments[2]));
        print_overview(stdout);
    } else if (strcmp(first, "--version") == 0) {
        printf("pliant %s\n", pliant_version());
    } else {
        Invocation call = parse_invocation(find_command(first), count - 2, arguments + 2);
        call.command->run(&call);
    }
    if (fflush(stdout) != 0 || ferror(stdout))
        quit(EXIT_REFUSED, "cannot write the output: %s", strerror(errno));
    release_everything();
    return EXIT_SUCCESS;
}
