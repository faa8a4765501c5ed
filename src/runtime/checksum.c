#include "runtime/format.h"

#include <xxhash.h>

uint64_t checksum_pieces(const void *bytes, size_t size, int64_t begin, int64_t end) {
    uint64_t sum = 0;
    for (int64_t piece = begin; piece < end; piece++) {
        size_t offset = (size_t)piece * CHECKSUM_PIECE;
        size_t length = size - offset < CHECKSUM_PIECE ? size - offset : CHECKSUM_PIECE;
        // The seed ties a piece to its place.
        sum += XXH3_64bits_withSeed((const char *)bytes + offset, length, (uint64_t)piece);
    }
    return sum;
}

uint64_t checksum_bytes(const void *bytes, size_t size) {
    return checksum_pieces(bytes, size, 0, checksum_piece_count(size));
}

uint64_t checksum_header(const FileHeader *header) {
    size_t begin = offsetof(FileHeader, version);
    size_t end = sizeof *header + header->section_count * sizeof(FileSection);
    return checksum_bytes((const char *)header + begin, end - begin);
}
