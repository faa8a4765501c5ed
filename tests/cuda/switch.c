// Switching between fibers. It stands alone, since a compiler that saw it would trust registers to survive
// it.
#include "stand_in.h"

__attribute__((noinline)) void fiber_jump(void **to) { __builtin_longjmp(to, 1); }

void fiber_switch(void **from, void **to) {
    if (!__builtin_setjmp(from)) fiber_jump(to);
}
