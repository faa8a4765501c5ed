// Why a ragged all-to-all fails, in the order in which that is looked for. The runtime checks the direct
// lowering and the graph checks the others, with these same words. HOLE marks each value in them.
#pragma once

#define RAGGED_BAD_SOURCE(HOLE)                                                                              \
    "slot " HOLE " sends " HOLE " rows from row " HOLE ", but the input has " HOLE " rows"
#define RAGGED_SIZES_DISAGREE(HOLE) "slot " HOLE " expects " HOLE " rows, but its peer sends " HOLE
#define RAGGED_BAD_DESTINATION(HOLE)                                                                         \
    "slot " HOLE " gets " HOLE " rows at row " HOLE ", but the output has " HOLE " rows"
#define RAGGED_OVERLAP(HOLE) "the rows that slots " HOLE " and " HOLE " get overlap in the output"
