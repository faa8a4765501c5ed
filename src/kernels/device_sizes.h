// The sizes that the device templates and the schedules that call them must agree on.
#pragma once

enum {
    BLOCK_THREADS = 256, // of every template
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS,
    SEGMENT_FAN = 64,
    ATTENTION_GROUPS = 16, // a block's threads are this many groups of queries, of this many lanes each
};
