#include "driver/result.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "driver/package.h"

typedef struct {
    ResultWork *work;
    const void *argument;
    pliant_result *result;
} Call;

static void restore_locale(void *previous) { freelocale(uselocale(previous)); }

static void run_call(Job *job, void *argument) {
    const Call *call = argument;
    // Numbers are read and printed with a decimal point, whatever the program around us has set.
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    require(job, plain, "out of memory");
    job_defer(job, restore_locale, uselocale(plain));
    call->work(job, call->argument, call->result);
}

pliant_result *result_of(ResultWork *work, const void *argument) {
    pliant_result *result = calloc(1, sizeof *result);
    if (!result) return NULL;
    Job job;
    job_start(&job);
    if (!job_attempt(&job, run_call, &(Call){work, argument, result}) &&
        !(result->error = strdup(job.failure))) {
        free(result);
        result = NULL;
    }
    job_end(&job);
    return result;
}

void result_set_text(Job *job, pliant_result *result, const char *text) {
    result->text = strdup(text);
    require(job, result->text, "out of memory");
}

const char *pliant_result_error(const pliant_result *result) {
    return result ? result->error : "out of memory";
}
int pliant_result_is_misuse(const pliant_result *result) { return result && result->error && result->misuse; }

const void *pliant_result_data(const pliant_result *result) {
    return !result ? NULL : result->text ? result->text : result->file.data;
}

size_t pliant_result_size(const pliant_result *result) {
    return !result ? 0 : result->text ? strlen(result->text) : result->file.size;
}

void pliant_result_free(pliant_result *result) {
    if (!result) return;
    if (result->file.data) package_free(result->file);
    free(result->text);
    free(result->error);
    free(result);
}

typedef struct {
    Bytes contents;
    const char *path;
} Saving;

static void save(Job *job, const void *argument, pliant_result *result) {
    (void)result;
    const Saving *saving = argument;
    file_replace(job, saving->path, saving->contents);
}

pliant_result *pliant_save(const void *data, size_t size, const char *path) {
    return result_of(save, &(Saving){{data, size}, path});
}
