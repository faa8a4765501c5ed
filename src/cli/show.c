// pliant show
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli.h"

static void print_port(const pliant_port *port) {
    printf("{\"name\": ");
    print_json_string(port->name);
    printf(", \"type\": \"%.*s\", \"shape\": [", (int)strcspn(port->text, "["), port->text);
    for (int axis = 0; axis < port->rank; axis++) {
        if (axis) printf(", ");
        if (port->axes[axis].size >= 0)
            printf("%" PRId64, port->axes[axis].size);
        else
            print_json_string(port->axes[axis].text);
    }
    printf("]}");
}

static void start_item(int number) { printf("%s\n    ", number ? "," : ""); }

static void print_ports(const char *key, const pliant_port *ports, int count) {
    printf("  \"%s\": [", key);
    for (int i = 0; i < count; i++) {
        start_item(i);
        print_port(&ports[i]);
    }
    printf("],\n");
}

static void print_json(const pliant_model_info *info) {
    printf("{\n");
    print_ports("inputs", info->inputs, info->input_count);
    print_ports("outputs", info->outputs, info->output_count);
    printf("  \"dimensions\": [");
    for (int i = 0; i < info->dimension_count; i++) {
        const pliant_dimension *dimension = &info->dimensions[i];
        start_item(i);
        printf("{\"name\": ");
        print_json_string(dimension->name);
        printf(", \"low\": %" PRId64 ", \"high\": %" PRId64 "}", dimension->low, dimension->high);
    }
    printf("],\n  \"steps\": [");
    for (int i = 0; i < info->step_count; i++) {
        start_item(i);
        printf("{");
        print_json_step(&info->steps[i]);
        printf("}");
    }
    printf("],\n  \"file_bytes\": %zu,\n  \"description\": ", info->file_size);
    print_json_string(info->description);
    printf("\n}\n");
}

void command_show(const Invocation *call) {
    bool json = option_value(call, OPTION_JSON), html = option_value(call, OPTION_HTML);
    if (json && html) quit(EXIT_MISUSE, "give --json or --html, but not both");
    const char *out = option_value(call, OPTION_OUT);
    if (out && !html) quit(EXIT_MISUSE, "show takes -o only with --html; redirect what else it prints");
    const pliant_model_info *info = inspect_subject(call);
    if (json)
        print_json(info);
    else if (html)
        deliver(checked(pliant_explain(info->file, info->file_size, basename(call->subject))), out);
    else
        fputs(info->description, stdout);
}
