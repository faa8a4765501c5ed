#include "driver/result.h"

#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "driver/package.h"

// Enough for the deepest nesting within the limits. Only the pages that are reached cost memory.
enum { STACK_BYTES = 32 << 20 };

typedef struct {
    ResultWork *work;
    const void *argument;
    pliant_result *result;
} Call;

static void restore_locale(void *previous) { freelocale(uselocale(previous)); }

// Numbers are read, printed and rounded in the usual way, whatever the program around us has set.
static void run_call(Job *job, void *argument) {
    const Call *call = argument;
    fesetenv(FE_DFL_ENV);
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    require(job, plain, "out of memory");
    job_defer(job, restore_locale, uselocale(plain));
    call->work(job, call->argument, call->result);
}

static pliant_result *with_error(pliant_result *result, const char *message) {
    result->error = strdup(message);
    if (result->error) return result;
    pliant_result_free(result);
    return NULL;
}

static void *run_job(void *argument) {
    Call *call = argument;
    Job job;
    job_start(&job);
    if (!job_attempt(&job, run_call, call)) call->result = with_error(call->result, job.failure);
    job_end(&job);
    return NULL;
}

// The caller's stack may be tiny, so the job runs on a thread of its own.
pliant_result *result_of(ResultWork *work, const void *argument) {
    Call call = {work, argument, calloc(1, sizeof *call.result)};
    if (!call.result) return NULL;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t thread;
    int problem = pthread_create(&thread, &attributes, run_job, &call);
    pthread_attr_destroy(&attributes);
    if (problem)
        return with_error(call.result, "cannot start a thread: out of memory, or at the limit on threads");
    pthread_join(thread, NULL);
    return call.result;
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
