// The layout of a .pliant file, which docs/file-format.md describes. All numbers are little-endian.
#pragma once

#include <stddef.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are read and written in the host's order");

#define FORMAT_MAGIC "\x89PLIANT\n"
enum { FORMAT_VERSION = 1, FORMAT_PAGE = 4096, FORMAT_DEVICE_CODE_ALIGNMENT = 16 };

// The table of sections follows it at once.
typedef struct {
    char magic[8];
    uint64_t checksum; // of the rest of the header, and the table
    uint32_t version, section_count;
    uint64_t file_size;
} FileHeader;

#define SECTION_TAG(a, b, c, d) ((a) | (b) << 8 | (c) << 16 | (d) << 24)

// The first three are tables: runs of int64 numbers and of strings that end with a zero, with no padding.
typedef enum {
    SECTION_SIGNATURE = SECTION_TAG('S', 'I', 'G', 'N'),
    SECTION_CHECKS = SECTION_TAG('C', 'H', 'C', 'K'),
    SECTION_STEPS = SECTION_TAG('S', 'T', 'E', 'P'),
    SECTION_DESCRIPTION = SECTION_TAG('D', 'E', 'S', 'C'),
    SECTION_PAGE = SECTION_TAG('P', 'A', 'G', 'E'),
    SECTION_CODE = SECTION_TAG('C', 'O', 'D', 'E'),
    SECTION_CUBIN = SECTION_TAG('C', 'U', 'B', 'N'),
    SECTION_PTX = SECTION_TAG('C', 'P', 'T', 'X'),
    SECTION_WEIGHTS = SECTION_TAG('W', 'G', 'H', 'T'),
    SECTION_MPI = SECTION_TAG('M', 'P', 'I', 'P'),  // the plug-in; its variant is the number of ranks
    SECTION_RANK = SECTION_TAG('R', 'A', 'N', 'K'), // empty: what follows is for the rank that is its variant
} SectionTag;

// A flag: a runtime that does not know the tag refuses the file, and does not skip the section.
enum { SECTION_IS_REQUIRED = 1 };

// Sections lie in the table's order, with only zeros between them, and the last one ends the file.
typedef struct {
    uint32_t tag;
    uint16_t flags;
    uint16_t variant; // of code, its Isa; of device code, its architecture
    uint64_t offset, size, checksum;
} FileSection;

_Static_assert(sizeof(FileHeader) == 32 && sizeof(FileSection) == 32, "the layout has no padding");

// Checksums are taken piece by piece, so that threads can share the work.
enum { CHECKSUM_PIECE = 1 << 20 };
static inline int64_t checksum_piece_count(size_t size) {
    return (int64_t)((size + CHECKSUM_PIECE - 1) / CHECKSUM_PIECE);
}
// What the pieces from `begin` up to `end` add to the checksum of the bytes.
uint64_t checksum_pieces(const void *bytes, size_t size, int64_t begin, int64_t end);
uint64_t checksum_bytes(const void *bytes, size_t size);
uint64_t checksum_header(const FileHeader *header);
