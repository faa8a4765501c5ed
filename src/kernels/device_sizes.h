// The sizes that the device templates and the schedules that call them must agree on.
#pragma once

enum {
    WARP = 32,
    BLOCK_THREADS = 256,           // of every template but the tiles
    GROUP = 8,                     // of a matmul's rows or columns, as the tensor cores take them
    STEP_DEPTH = 16,               // and of its depth
    SORT_PART = 8 * BLOCK_THREADS, // the keys that one block moves
    DIGITS_IN_BLOCK = 8,           // whose counts one block adds up
    DIGIT_BITS = 9,
    DIGITS = 1 << DIGIT_BITS,
    ELEMENTS_AT_ONCE = 4,
    CHECKS_AT_ONCE = 8, // by one thread
    SEGMENT_FAN = 64,
    ATTENTION_WARPS = 4, // of a tile
};
