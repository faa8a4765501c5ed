// The conditions on the inputs under which a model was traced, such as L['x'].size()[0] % 2 == 0.
//
// They are Python. Once each mention of an input has become a name, they are formulas of the text form.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "import/torch/importer.h"
#include "ir/text_form.h"

enum { MAX_NESTING = 200 };

typedef struct {
    Job *job;
    Graph *g;
    const char *const *names;
    Values inputs;
    const char *at;
    Vec(Binding) bindings;
    bool is_vacuous; // it is about strides, which are Pliant's own, or about an input that is compiled in
} Translator;

static bool accept(Translator *t, const char *text) {
    if (strncmp(t->at, text, strlen(text)) != 0) return false;
    t->at += strlen(text);
    return true;
}

static bool sees_method(const Translator *t) {
    return *t->at == '.' && t->at[1 + strspn(t->at + 1, "abcdefghijklmnopqrstuvwxyz_")] == '(';
}

// PyTorch names an input after the path to it: L['past'][0].keys is past_0_keys.
static const char *read_path(Translator *t) {
    Text name = text_new(t->job);
    while ((*t->at == '[' || *t->at == '.') && !sees_method(t)) {
        bool bracket = *t->at++ == '[';
        if (name.length) text_printf(&name, "_");
        for (; bracket ? *t->at && *t->at != ']' : isalnum((unsigned char)*t->at) || *t->at == '_'; t->at++)
            if (*t->at != '\'')
                text_printf(&name, "%c",
                            isalnum((unsigned char)*t->at) ? tolower((unsigned char)*t->at) : '_');
        accept(t, bracket ? "]" : "");
    }
    return text_string(&name);
}

static int input_position(Translator *t, const char *path) {
    if (!strncmp(path, "flat_args_", strlen("flat_args_")))
        return (int)strtol(path + strlen("flat_args_"), NULL, 10);
    // A keyword that lands in **kwargs keeps its own name, and a name that Python has taken gets a number.
    const char *inner = strchr(path, '_');
    const char *spellings[] = {path, formatted(t, "%s_1", path), inner ? inner + 1 : path};
    for (int spelling = 0; spelling < COUNT_OF(spellings); spelling++)
        for (int k = 0; k < t->inputs.count; k++)
            if (t->names[k] && !strcmp(t->names[k], spellings[spelling])) return k;
    return -1;
}

static const char *translate_input(Translator *t) {
    Graph *g = t->g;
    const char *path = read_path(t);
    int position = input_position(t, path);
    Value *input = position >= 0 && position < t->inputs.count ? t->inputs.items[position] : NULL;
    const Scalar *value = NULL;
    if (accept(t, ".size()[")) {
        require(g, input, "the model has no input '%s'", path);
        int axis = checked_axis(g, strtoll(t->at, (char **)&t->at, 10), input->shape.rank);
        value = scalar_index(g, input->shape.at[axis]);
        accept(t, "]");
    } else if (input && !sees_method(t)) {
        value = only_element(g, input);
    }
    t->is_vacuous |= !value;
    const char *name = formatted(t, "size%d", t->bindings.count);
    push(t, &t->bindings, (Binding){name, value});
    return name;
}

// The functions that formulas spell otherwise, with what goes before and after their arguments.
static const struct {
    const char *python, *before, *after;
} CALLS[] = {{"math.floor", "i64(floor(f64(", ")))"},
             {"math.ceil", "i64(ceil(f64(", ")))"},
             {"math.trunc", "i64(", ")"},
             {"int", "i64(", ")"},
             {"round", "i64(round(f64(", ")))"},
             {"float", "f64(", ")"},
             {"torch.sym_float", "f64(", ")"},
             {"math.sqrt", "sqrt(f64(", "))"},
             {"torch._sym_sqrt", "sqrt(f64(", "))"},
             {"torch.sym_max", "max(", ")"},
             {"torch.sym_min", "min(", ")"}};

// A dotted name or a number; empty if there is neither.
static const char *read_word(Translator *t) {
    const char *start = t->at;
    while (isalnum((unsigned char)*t->at) || *t->at == '_' || *t->at == '.')
        if (!isdigit((unsigned char)*start) || !(accept(t, "e-") || accept(t, "e+"))) t->at++;
    return formatted(t, "%.*s", (int)(t->at - start), start);
}

static const char *translate(Translator *t, int depth);

// An input, a word, a call or a bracket; or else one character.
static const char *translate_atom(Translator *t, int depth) {
    const char *word = read_word(t);
    if (!strcmp(word, "L") && *t->at == '[') return translate_input(t);
    if (!accept(t, "(")) return *word || !*t->at ? word : formatted(t, "%c", *t->at++);
    const char *inside = translate(t, depth + 1);
    for (int k = 0; k < COUNT_OF(CALLS); k++)
        if (!strcmp(word, CALLS[k].python))
            return formatted(t, "%s%s%s", CALLS[k].before, inside, CALLS[k].after);
    return formatted(t, "%s(%s)", word, inside);
}

// Up to the bracket that closes, or the end.
static const char *translate(Translator *t, int depth) {
    require(t, depth < MAX_NESTING, "it nests more than %d deep", MAX_NESTING);
    Text formula = text_new(t->job);
    while (*t->at && !accept(t, ")")) {
        const char *atom = translate_atom(t, depth);
        // Python's / does not truncate. PyTorch always writes it between two atoms.
        if (accept(t, " / "))
            text_printf(&formula, "f64(%s) / f64(%s)", atom, translate_atom(t, depth));
        else
            text_printf(&formula, "%s", atom);
    }
    return text_string(&formula);
}

void ensure_guards(Graph *g, Json program, const char *const *names, Values inputs) {
    Json code = json_object_get(program, "guards_code");
    JsonList guards = code ? items(g->job, code) : (JsonList){0};
    each (guard, guards) {
        Translator t = {g->job, g, names, inputs, string_of(g->job, *guard)};
        graph_set_origin(g, keep(g, Origin, {formatted(g, "the guard %s", t.at)}));
        const char *formula = translate(&t, 0);
        if (t.is_vacuous) continue;
        const Scalar *holds = scalar_formula(g, formula, t.bindings.count, t.bindings.items);
        ensure_each(
            g, (Shape){0}, scalar_cast(g, TYPE_BOOL, holds),
            "the model was traced on the assumption that this holds: export it with sizes like these");
    }
}
