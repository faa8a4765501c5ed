// The CPU target: a model's C source, and a library built from it for each instruction set.
#include <string.h>

#include "target/cpu/launches.h"
#include "target/cpu/schedules.h"
#include "target/target.h"
#include "target/toolchain.h"

enum { UNIT_BYTES = 6000 }; // of source that is worth a compiler process of its own

#define ENTRY_PRELUDE "#include \"crossed.h\"\n#include \"launches.h\"\n"
#define PRELUDE ENTRY_PRELUDE "#include \"vector.h\"\n"

static const char *print_source(Host *host) {
    host->print_launch = print_cpu_launch;
    host->print_joint_launch = print_joint_cpu_launch;
    host->launchers = text_new(host->job);
    const char *entry = print_entry(host);
    host->entry = formatted(host, "%s%s", text_string(&host->launchers), entry);
    Text source = text_new(host->job);
    text_printf(&source, "%s\n", PRELUDE);
    each (kernel, host->kernels) text_printf(&source, "%s\n", (*kernel)->text);
    return formatted(host, "%s%s", text_string(&source), host->entry);
}

// Deals the kernels out to one unit for each core, if there is enough to share.
static Units split_into_units(Host *host) {
    size_t bytes = 0;
    each (kernel, host->kernels) bytes += strlen((*kernel)->text);
    int count = parallel_builds();
    if (bytes / UNIT_BYTES < (size_t)count) count = (int)(bytes / UNIT_BYTES) + 1;
    Text *texts = allocate(host, Text, count), entry = text_new(host->job);
    for (int at = 0; at < count; at++) {
        texts[at] = text_new(host->job);
        text_printf(&texts[at], PRELUDE);
    }
    text_printf(&entry, ENTRY_PRELUDE);
    each (kernel, host->kernels) {
        Text *shortest = texts;
        for (Text *text = texts; text < texts + count; text++)
            if (text->length < shortest->length) shortest = text;
        text_printf(shortest, "%s", (*kernel)->text);
        text_printf(&entry, "pliant_kernel %s;\n", (*kernel)->name);
    }
    text_printf(&entry, "%s", host->entry);

    Units units = {0};
    bool small = count == 1 && entry.length < UNIT_BYTES;
    if (small) text_printf(texts, "%s", host->entry);
    for (int at = 0; at < count; at++) push(host, &units, (Unit){text_string(&texts[at]), "-O2"});
    // A long entry function is slow to optimise, and gains nothing by it.
    if (!small) push(host, &units, (Unit){text_string(&entry), "-O0"});
    return units;
}

static void build(Host *host, const pliant_compile_options *options, Package *package) {
    Units units = split_into_units(host);
    const char *const *names =
        options->cpus && *options->cpus ? options->cpus : (const char *[]){"native", NULL};
    for (; *names; names++) {
        Isa isa = isa_named(host->job, *names);
        bool built = false;
        each (variant, package->code) built |= variant->isa == isa;
        if (!built) push(host, &package->code, (CodeVariant){isa, build_library(host->job, isa, units)});
    }
}

const Target CPU_TARGET = {"cpu", schedule_for_cpu, print_source, build};
