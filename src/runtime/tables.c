// Reads the sections that describe a model. Strings stay in the file.
#include <stdlib.h>
#include <string.h>

#include "runtime/model.h"

// After a failure it yields zeros and empty strings, so only the end result needs checking.
typedef struct {
    const char *at, *end;
    bool malformed, out_of_memory;
} Cursor;

static void open_section(Cursor *cursor, const pliant_model *model, const FileSection *section) {
    cursor->at = (const char *)model->info.file + section->offset;
    cursor->end = cursor->at + section->size;
}

static void expect(Cursor *cursor, bool condition) {
    if (condition) return;
    cursor->malformed = true;
    cursor->at = cursor->end;
}

static int64_t read_number(Cursor *cursor, int64_t low, int64_t high) {
    int64_t number = 0;
    expect(cursor, (size_t)(cursor->end - cursor->at) >= sizeof number);
    if (cursor->malformed) return 0;
    memcpy(&number, cursor->at, sizeof number);
    cursor->at += sizeof number;
    expect(cursor, low <= number && number <= high);
    return cursor->malformed ? 0 : number;
}

static const char *read_string(Cursor *cursor) {
    const char *string = cursor->at, *zero = memchr(string, 0, (size_t)(cursor->end - string));
    expect(cursor, zero != NULL);
    if (cursor->malformed) return "";
    cursor->at = zero + 1;
    return string;
}

// Reads a count and makes room for that many items.
static void *read_list(Cursor *cursor, int32_t *count, size_t item_size) {
    ptrdiff_t left = cursor->end - cursor->at; // each item takes a byte at least
    *count = (int32_t)read_number(cursor, 0, left < INT32_MAX / 4 ? left : INT32_MAX / 4);
    void *items = calloc((size_t)*count + 1, item_size);
    if (items) return items;
    *count = 0;
    cursor->out_of_memory = true;
    return NULL;
}

static const pliant_dimension *read_dimensions(Cursor *cursor, int32_t *count) {
    pliant_dimension *dimensions = read_list(cursor, count, sizeof *dimensions);
    for (int i = 0; i < *count; i++) {
        dimensions[i].name = read_string(cursor);
        dimensions[i].low = read_number(cursor, 0, LARGEST_SIZE);
        dimensions[i].high = read_number(cursor, 0, LARGEST_SIZE);
    }
    return dimensions;
}

static DLDataType read_type(Cursor *cursor) {
    uint8_t code = (uint8_t)read_number(cursor, 0, UINT8_MAX), bits = (uint8_t)read_number(cursor, 2, 64);
    expect(cursor, (bits & (bits - 1)) == 0);
    return (DLDataType){code, bits, 1};
}

static pliant_axis read_axis(Cursor *cursor, const pliant_model_info *info, bool of_input) {
    pliant_axis axis = {.text = read_string(cursor)};
    axis.size = read_number(cursor, -1, INT64_MAX);
    int64_t dimension = read_number(cursor, -1, info->dimension_count - 1);
    expect(cursor, !of_input || axis.size >= 0 || dimension >= 0);
    if (dimension >= 0 && !cursor->malformed) axis.dimension = &info->dimensions[dimension];
    return axis;
}

static const pliant_port *read_ports(Cursor *cursor, const pliant_model_info *info, int32_t *count,
                                     bool inputs) {
    pliant_port *ports = read_list(cursor, count, sizeof *ports);
    for (int i = 0; i < *count; i++) {
        ports[i].name = read_string(cursor);
        ports[i].text = read_string(cursor);
        ports[i].dtype = read_type(cursor);
        pliant_axis *axes = read_list(cursor, &ports[i].rank, sizeof *axes);
        for (int axis = 0; axis < ports[i].rank; axis++) axes[axis] = read_axis(cursor, info, inputs);
        ports[i].axes = axes;
    }
    return ports;
}

static Tie *read_ties(Cursor *cursor, const pliant_model_info *info, int32_t *count) {
    Tie *ties = read_list(cursor, count, sizeof *ties);
    for (Tie *tie = ties; ties && tie < ties + *count; tie++) {
        tie->output = (int32_t)read_number(cursor, 0, info->output_count - 1);
        tie->input = (int32_t)read_number(cursor, 0, info->input_count - 1);
        if (cursor->malformed || cursor->out_of_memory) break;
        expect(cursor, info->outputs[tie->output].rank == info->inputs[tie->input].rank);
        tie->axis = (int32_t)read_number(cursor, 0, info->inputs[tie->input].rank - 1);
    }
    return ties;
}

static const CheckNote *read_checks(Cursor *cursor, int32_t *count) {
    CheckNote *checks = read_list(cursor, count, sizeof *checks);
    for (int i = 0; i < *count; i++) {
        checks[i].origin = read_string(cursor);
        checks[i].message = read_string(cursor);
    }
    return checks;
}

static const pliant_step *read_steps(Cursor *cursor, int32_t *count) {
    pliant_step *steps = read_list(cursor, count, sizeof *steps);
    for (int i = 0; i < *count; i++) {
        steps[i].origin = read_string(cursor);
        steps[i].kernel = read_string(cursor);
    }
    return steps;
}

bool tables_read(pliant_model *model, const Sections *sections, pliant_error *error) {
    pliant_model_info *info = &model->info;
    Cursor cursor = {0};
    open_section(&cursor, model, sections->signature);
    info->dimensions = read_dimensions(&cursor, &info->dimension_count);
    info->inputs = read_ports(&cursor, info, &info->input_count, true);
    info->outputs = read_ports(&cursor, info, &info->output_count, false);
    model->ties = read_ties(&cursor, info, &model->tie_count);
    open_section(&cursor, model, sections->checks);
    model->checks = read_checks(&cursor, &model->check_count);
    open_section(&cursor, model, sections->steps);
    info->steps = read_steps(&cursor, &info->step_count);
    open_section(&cursor, model, sections->description);
    info->description = read_string(&cursor);

    if (cursor.out_of_memory) return error_out_of_memory(error);
    return !cursor.malformed || error_set(error, PLIANT_DAMAGED, "the file is damaged: a table is malformed");
}

static void free_ports(const pliant_port *ports, int count) {
    for (int i = 0; i < count; i++) free((void *)ports[i].axes);
    free((void *)ports);
}

void tables_free(pliant_model *model) {
    free_ports(model->info.inputs, model->info.input_count);
    free_ports(model->info.outputs, model->info.output_count);
    free((void *)model->info.dimensions);
    free((void *)model->info.steps);
    free((void *)model->checks);
    for (int i = 0; i < model->tie_count; i++) tie_close(&model->ties[i]);
    free(model->ties);
}
