#include "driver/package.h"

#include <pliant/dlpack.h>
#include <string.h>

#include "runtime/format.h"
#include "runtime/memory.h"

typedef struct {
    FileSection entry;
    const void *contents;
    const Package *weights_of; // in place of contents, since weights are gathered where they go
} Section;
typedef Vec(Section) Sections;

static void write_number(Text *out, int64_t number) { text_append(out, &number, sizeof number); }

static void write_string(Text *out, const char *string) {
    if (string) text_append(out, string, strlen(string));
    text_append(out, "", 1);
}

static int64_t within_sizes(int64_t size) { return size < 0 ? 0 : size > MAX_SIZE ? MAX_SIZE : size; }

static int dimension_number(const Graph *g, const Expr *size) {
    const Dimension *dimension = dimension_of(g, size);
    return dimension ? (int)(dimension - g->dimensions.items) : -1;
}

static const char *axis_text(Graph *g, const Expr *size) {
    int dimension = dimension_number(g, size);
    return dimension >= 0 ? g->dimensions.items[dimension].name : expr_string(g->arith, size);
}

const char *port_text(Graph *g, const Value *value) {
    Text text = text_new(g->job);
    text_printf(&text, "%s[", TYPES[value->type].name);
    for (int axis = 0; axis < value->shape.rank; axis++)
        text_printf(&text, "%s%s", axis ? ", " : "", axis_text(g, value->shape.at[axis]));
    text_printf(&text, "]");
    return text_string(&text);
}

static DLDataTypeCode type_code(Type type) {
    static const DLDataTypeCode SPECIAL[TYPE_COUNT] = {[TYPE_BF16] = kDLBfloat,
                                                       [TYPE_F8E4M3FN] = kDLFloat8_e4m3fn,
                                                       [TYPE_F8E4M3FNUZ] = kDLFloat8_e4m3fnuz,
                                                       [TYPE_F8E5M2] = kDLFloat8_e5m2,
                                                       [TYPE_F8E5M2FNUZ] = kDLFloat8_e5m2fnuz,
                                                       [TYPE_F8E8M0FNU] = kDLFloat8_e8m0fnu,
                                                       [TYPE_F4E2M1FN] = kDLFloat4_e2m1fn};
    switch (TYPES[type].kind) {
    case KIND_BOOL: return kDLBool;
    case KIND_SIGNED: return kDLInt;
    case KIND_UNSIGNED: return kDLUInt;
    default: return SPECIAL[type] ? SPECIAL[type] : kDLFloat;
    }
}

static void write_ports(Graph *g, Text *out, const Ports *ports) {
    write_number(out, ports->count);
    each (port, *ports) {
        const Value *value = port->value;
        write_string(out, port->name);
        write_string(out, port_text(g, value));
        write_number(out, type_code(value->type));
        write_number(out, TYPES[value->type].bits);
        write_number(out, value->shape.rank);
        for (int axis = 0; axis < value->shape.rank; axis++) {
            const Expr *size = value->shape.at[axis];
            write_string(out, axis_text(g, size));
            write_number(out, expr_is_constant(size) ? size->constant : -1);
            write_number(out, dimension_number(g, size));
        }
    }
}

static Text signature_table(Graph *g) {
    Text out = text_new(g->job);
    write_number(&out, g->dimensions.count);
    each (dimension, g->dimensions) {
        write_string(&out, dimension->name);
        write_number(&out, within_sizes(dimension->low));
        write_number(&out, within_sizes(dimension->high));
    }
    write_ports(g, &out, &g->inputs);
    write_ports(g, &out, &g->outputs);
    write_number(&out, g->ties.count);
    each (tie, g->ties) {
        write_number(&out, tie->output);
        write_number(&out, tie->input);
        write_number(&out, tie->axis);
    }
    return out;
}

static Text notes_table(Job *job, const Notes *notes) {
    Text out = text_new(job);
    write_number(&out, notes->count);
    each (note, *notes) {
        write_string(&out, note->origin);
        write_string(&out, note->text);
    }
    return out;
}

static void describe_ports(Graph *g, Text *out, const char *title, const Ports *ports) {
    if (ports->count) text_printf(out, "%s\n", title);
    each (port, *ports) text_printf(out, "  %s: %s\n", port->name, port_text(g, port->value));
}

static Text description(const Package *package) {
    Graph *g = package->graph;
    Text out = text_new(g->job);
    describe_ports(g, &out, "inputs", &g->inputs);
    describe_ports(g, &out, "outputs", &g->outputs);
    if (g->ties.count) text_printf(&out, "states\n");
    each (tie, g->ties)
        text_printf(&out, "  %s extends %s along axis %d\n", g->outputs.items[tie->output].name,
                    g->inputs.items[tie->input].name, tie->axis);
    if (g->dimensions.count) text_printf(&out, "dimensions\n");
    each (dimension, g->dimensions) {
        text_printf(&out, "  %s: %lld..", dimension->name, (long long)within_sizes(dimension->low));
        if (dimension->high < MAX_SIZE) text_printf(&out, "%lld", (long long)dimension->high);
        if (dimension->traced_low > dimension->low)
            text_printf(&out, ", traced from %lld", (long long)dimension->traced_low);
        text_printf(&out, "\n");
    }
    if (g->ranks.count > 1) text_printf(&out, "ranks: %d\n", g->ranks.count);
    write_string(&out, package->report);
    return out;
}

static Section section_of(SectionTag tag, const void *contents, size_t size) {
    return (Section){{.tag = tag, .flags = SECTION_IS_REQUIRED, .size = size}, contents};
}

static Section text_section(SectionTag tag, Text text) { return section_of(tag, text.bytes, text.length); }

static Section variant_section(SectionTag tag, int variant, Bytes contents) {
    Section section = section_of(tag, contents.data, contents.size);
    section.entry.variant = (uint16_t)variant;
    return section;
}

static Sections add_sections(Sections sections, const Package *package) {
    Graph *g = package->graph;
    push(g, &sections, text_section(SECTION_SIGNATURE, signature_table(g)));
    push(g, &sections, text_section(SECTION_CHECKS, notes_table(g->job, &package->checks)));
    push(g, &sections, text_section(SECTION_STEPS, notes_table(g->job, &package->steps)));
    push(g, &sections, text_section(SECTION_DESCRIPTION, description(package)));
    if (package->page.size)
        push(g, &sections, (Section){{SECTION_PAGE, .size = package->page.size}, package->page.data});
    each (variant, package->code)
        push(g, &sections, variant_section(SECTION_CODE, variant->isa, variant->library));
    each (form, package->device_code)
        push(g, &sections,
             variant_section(form->is_ptx ? SECTION_PTX : SECTION_CUBIN, form->architecture, form->code));
    Section weights = section_of(SECTION_WEIGHTS, NULL, (size_t)package->weight_bytes);
    weights.weights_of = package;
    push(g, &sections, weights);
    return sections;
}

static Sections list_sections(const Package *first) {
    Graph *g = first->graph;
    Sections sections = {0};
    if (first->mpi_plugin.size)
        push(g, &sections, variant_section(SECTION_MPI, g->ranks.count, first->mpi_plugin));
    int rank = 0;
    for (const Package *package = first; package; package = package->next) {
        if (first->next) push(g, &sections, variant_section(SECTION_RANK, rank++, (Bytes){0}));
        sections = add_sections(sections, package);
    }
    return sections;
}

// Sets the sections' offsets, and returns the size of the file.
static size_t place_sections(Sections sections) {
    size_t end = sizeof(FileHeader) + (size_t)sections.count * sizeof(FileSection);
    each (section, sections) {
        if (section->entry.tag == SECTION_WEIGHTS) end += -end % FORMAT_PAGE;
        if (section->entry.tag == SECTION_CUBIN) end += -end % FORMAT_DEVICE_CODE_ALIGNMENT;
        section->entry.offset = end;
        end += section->entry.size;
    }
    return end;
}

static void gather_weights(const Package *package, char *weights) {
    each (weight, package->weights)
        if (weight->bytes.size) memcpy(weights + weight->offset, weight->bytes.data, weight->bytes.size);
}

Bytes package_write(const Package *package) {
    Sections sections = list_sections(package);
    size_t size = place_sections(sections);
    // Nothing may fail after this, for the job does not own these pages.
    char *file = pages_map(size);
    require(package->graph, file, "out of memory: the compiled model takes %zu bytes", size);

    FileHeader *header = (FileHeader *)file;
    *header =
        (FileHeader){.version = FORMAT_VERSION, .section_count = (uint32_t)sections.count, .file_size = size};
    memcpy(header->magic, FORMAT_MAGIC, sizeof header->magic);
    FileSection *entry = (FileSection *)(header + 1);
    each (section, sections) {
        char *contents = file + section->entry.offset;
        if (section->contents) memcpy(contents, section->contents, section->entry.size);
        if (section->weights_of) gather_weights(section->weights_of, contents);
        section->entry.checksum = checksum_bytes(contents, section->entry.size);
        *entry++ = section->entry;
    }
    header->checksum = checksum_header(header);
    return (Bytes){file, size};
}

void package_free(Bytes file) { pages_unmap(file.data, file.size); }
