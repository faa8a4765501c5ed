// Debian builds jansson's archive for programs and not for shared libraries, which shows in one place: it
// takes `stdin` to be near. Only json_loadf reads that, and Pliant never calls it, so a wheel links it to
// this.
#include <stdio.h>

FILE *const __wrap_stdin = NULL;
