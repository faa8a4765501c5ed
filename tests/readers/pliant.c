// Loads a compiled model, all but its code, and reads what it says of itself.
#include "harness.h"
#include "runtime/model.h"

// The linker puts this in the place of library_open: changed native code must never run. A model's own code
// seems to load, since loading does not call it. A plug-in would be called at once.
__typeof__(library_open) __wrap_library_open;
bool __wrap_library_open(Library *library, const char *bytes, size_t size, pliant_error *error) {
    if (size) (void)((const volatile char *)bytes)[size - 1];
    return !strcmp(library->entry_name, PLIANT_ENTRY_NAME) ||
           error_set(error, PLIANT_UNSUPPORTED, "no plug-ins");
}

static void read_text(const char *text) {
    for (const volatile char *c = text; *c;) c++;
}

static void read_ports(const pliant_port *ports, int count) {
    for (const pliant_port *port = ports; port < ports + count; port++) {
        read_text(port->name);
        read_text(port->text);
        for (const pliant_axis *axis = port->axes; axis < port->axes + port->rank; axis++)
            read_text(axis->dimension ? axis->dimension->name : axis->text);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    // Aligned bytes are used where they lie, so the sanitizer knows where they end.
    void *file;
    if (posix_memalign(&file, FORMAT_PAGE, size) != 0) abort();
    pliant_error error;
    pliant_model *model = pliant_model_load_memory(memcpy(file, data, size), size, &error);
    if (model) {
        const pliant_model_info *info = pliant_model_get_info(model);
        read_ports(info->inputs, info->input_count);
        read_ports(info->outputs, info->output_count);
        for (int k = 0; k < info->step_count; k++) read_text(info->steps[k].kernel);
        read_text(info->description);
        pliant_context_free(pliant_context_new(model));
    }
    pliant_model_free(model);
    free(file);
    return 0;
}

static bool lies_inside(const FileSection *section, size_t size) {
    return section->offset < size && section->size && section->size <= size - section->offset;
}

// Changes the table of sections or one section, and then makes the checksums true.
static void mutate(Job *job, void *argument) {
    Mutation *m = argument;
    size_t size = m->input.size;
    text_append(&m->output, m->input.data, size);
    uint8_t *file = (uint8_t *)m->output.bytes;
    FileHeader *header = (FileHeader *)file;
    require(job,
            size > sizeof *header && header->section_count &&
                header->section_count <= (size - sizeof *header) / sizeof(FileSection),
            "it has no table");
    FileSection *table = (FileSection *)(header + 1), *end = table + header->section_count;
    FileSection part = table[below(m, (int)header->section_count)];
    if (!lies_inside(&part, size) || part.offset < sizeof *header || !below(m, 4))
        part = (FileSection){.offset = sizeof *header, .size = (size_t)(end - table) * sizeof *table};
    if (part.size >= sizeof(int64_t) && below(m, 2))
        memcpy(file + part.offset + below(m, (int)(part.size - sizeof(int64_t) + 1)),
               &(int64_t){any_number(m)}, sizeof(int64_t));
    else
        LLVMFuzzerMutate(file + part.offset, part.size, part.size);

    for (FileSection *section = table; section < end; section++)
        if (lies_inside(section, size))
            section->checksum = checksum_bytes(file + section->offset, section->size);
    header->file_size = size;
    header->checksum = checksum_header(header);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    return mutate_with(mutate, data, size, capacity, seed);
}
