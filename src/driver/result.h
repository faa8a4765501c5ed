// Where jobs meet the public interface.
#pragma once

#include "base/file.h"
#include "pliant/compiler.h"

struct pliant_result {
    char *error;
    bool misuse; // set while a failure would be the caller's, and not the model's
    char *text;
    Bytes file; // from package_write
};

typedef void ResultWork(Job *job, const void *argument, pliant_result *result);
// Runs `work` as a job. If it fails, the result has its message and nothing else.
pliant_result *result_of(ResultWork *work, const void *argument);
void result_set_text(Job *job, pliant_result *result, const char *text);
