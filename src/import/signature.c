// Reads the signatures in the importers' tables, and lists the ops that have none.
#include <string.h>

#include "import/call.h"
#include "ir/text_form.h"

Parameters parse_signature(Graph *g, const char *signature) {
    Parameters parameters = {0};
    const char *attributes = signature + strcspn(signature, ";");
    for (const char *word = signature; *(word += strspn(word, "; "));) {
        int length = (int)strcspn(word, "; "), name_length = (int)strcspn(word, "?.*=; ");
        char mark = word[name_length];
        Parameter parameter = {formatted(g, "%.*s", name_length, word), NULL, word > attributes,
                               mark == '?' || mark == '*', mark == '.' || mark == '*'};
        if (mark == '=')
            parameter.fallback = formatted(g, "%.*s", length - name_length - 1, word + name_length + 1);
        push(g, &parameters, parameter);
        word += length;
    }
    return parameters;
}

Argument default_argument(Graph *g, const Parameter *parameter, Type real) {
    Argument argument = {parameter->name, true};
    if (!strchr("-0123456789", *parameter->fallback)) {
        argument.text = parameter->fallback;
    } else if (!strchr(parameter->fallback, '.')) {
        argument.value = op_size(g, expr_parse(g->arith, parameter->fallback));
    } else {
        const Binding type = {"type", scalar_of(g, real, 0)};
        argument.value = op_full(g, (Shape){0}, scalar_formula(g, parameter->fallback, 1, &type));
    }
    return argument;
}

void list_once(NameList *list, const char *name) {
    if (map_get_named(&list->listed, name)) return;
    map_put_named(list->text.job, &list->listed, name, name);
    text_printf(&list->text, "%s%s", list->text.length ? ", " : "", *name ? name : "''");
}
