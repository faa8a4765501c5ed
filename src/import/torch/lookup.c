// Finds the row of the tables that a node's target names.
#include <string.h>

#include "import/torch/importer.h"
#include "import/torch/torch.h"

static const Operator *const TABLES[] = {ATEN_ELEMENTWISE, ATEN_VIEWS,   ATEN_SHAPES,    ATEN_FACTORIES,
                                         ATEN_REDUCTIONS,  ATEN_LAYERS,  ATEN_WINDOWS,   ATEN_RESAMPLING,
                                         ATEN_INDEXING,    ATEN_CONTROL, ATEN_RECURRENT, ATEN_FOURIER,
                                         TORCH_COLLECTIVES};

static void index_table(Job *job, Map *operators, const Operator *table) {
    for (const Operator *op = table; op->names; op++)
        for (const char *name = op->names; *(name += strspn(name, " ")); name += strcspn(name, " "))
            map_put_named(job, operators, formatted(job, "%.*s", (int)strcspn(name, " "), name), op);
}

Map *index_operators(Job *job) {
    Map *operators = allocate(job, Map, 1);
    for (int k = 0; k < COUNT_OF(TABLES); k++) index_table(job, operators, TABLES[k]);
    return operators;
}

static const char *without_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) ? text : text + strlen(prefix);
}

const char *short_name(const char *target) { return without_prefix(target, "torch.ops."); }

// The row of an op whose name, up to `end`, is followed by `suffix`.
static const Operator *find_row(Job *job, Map *operators, const char *name, const char *end,
                                const char *suffix) {
    int length = (int)(end - name) - (int)strlen(suffix);
    if (length <= 0 || strncmp(name + length, suffix, strlen(suffix)) != 0) return NULL;
    const Operator *op = map_get_named(operators, formatted(job, "%.*s%s", length, name, end));
    return op ? op : map_get_named(operators, formatted(job, "%.*s", length, name));
}

Form find_form(Job *job, Map *operators, const char *target) {
    const char *name = without_prefix(short_name(target), "aten.");
    const Operator *op = map_get_named(operators, name);
    const char *overload = strrchr(name, '.');
    if (op || !overload) return (Form){op};
    if ((op = find_row(job, operators, name, overload, ""))) return (Form){op};
    // A view in place, such as t_, changes no element, and later nodes read its result.
    if ((op = find_row(job, operators, name, overload, "_")))
        return (Form){op, .in_place = !(op->traits & VIEW)};
    if ((op = find_row(job, operators, name, overload, "_copy")) && op->traits & VIEW)
        return (Form){op, .copies = true};
    if (without_prefix(name, "__i") == name) return (Form){0};
    return (Form){find_form(job, operators, formatted(job, "__%s", name + 3)).op, .in_place = true};
}

const Operator *complex_row(const Call *c, const char *target) {
    if (c->op->traits & WITH_PARTS || !involves_complex(c)) return NULL;
    Map rows = {0};
    index_table(c->job, &rows, ON_COMPLEX);
    const Operator *row = find_form(c->job, &rows, target).op;
    require(c, row,
            "it does not support complex numbers: apply it to the parts that torch.view_as_real gives");
    return row;
}

bool torch_supports(Job *job, const char *target) { return find_form(job, index_operators(job), target).op; }

static void list_unsupported(Scope *scope, Json graph, NameList *list) {
    Job *job = scope->job;
    JsonList nodes = items(job, member(job, graph, "nodes"));
    require_node_count(job, nodes.count);
    each (node, nodes) {
        const char *target = string_of(job, member(job, *node, "target"));
        if (!find_form(job, scope->operators, target).op) list_once(list, short_name(target));
        JsonList inputs = items(job, member(job, *node, "inputs"));
        each (input, inputs) {
            Json subgraph = json_object_get(member(job, *input, "arg"), "as_graph");
            if (subgraph) list_unsupported(scope, member(job, subgraph, "graph"), list);
        }
    }
}

void require_supported(Scope *scope) {
    NameList list = {text_new(scope->job)};
    list_unsupported(scope, scope->graph, &list);
    require(scope, !list.text.length,
            "the model needs ops that are not supported: %s. If PyTorch can decompose them, then in Python "
            "pliant.compile(torch.export.load(path)) does so",
            list.text.bytes);
}
