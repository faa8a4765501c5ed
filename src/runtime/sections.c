// Verifies a .pliant file before anything in it is believed.
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "runtime/cpus.h"
#include "runtime/isa.h"
#include "runtime/model.h"
#include "runtime/pool.h"

enum { PIECES_PER_THREAD = 4 };

static bool damaged(pliant_error *error, const char *how) {
    return error_set(error, PLIANT_DAMAGED, "the file is damaged: %s; copy or compile it again", how);
}

static bool verify_header(const char *file, size_t size, pliant_error *error) {
    const FileHeader *header = (const FileHeader *)file;
    if (!size || memcmp(file, FORMAT_MAGIC, size < sizeof header->magic ? size : sizeof header->magic) != 0)
        return error_set(error, PLIANT_NOT_COMPILED, "not a compiled model; make one with `pliant compile`");
    if (size < sizeof *header) return damaged(error, "it is truncated inside its header");
    if (header->version != FORMAT_VERSION)
        return error_set(error, PLIANT_UNSUPPORTED,
                         "the file has format version %" PRIu32 ", but this runtime reads version %d; update "
                         "Pliant, or compile the model again",
                         header->version, FORMAT_VERSION);
    if (header->file_size != size)
        return error_set(error, PLIANT_DAMAGED,
                         "the file is %s: it should have %" PRIu64
                         " bytes, but has %zu; copy or compile it again",
                         size < header->file_size ? "truncated" : "damaged", header->file_size, size);
    if (header->section_count > (size - sizeof *header) / sizeof(FileSection) ||
        header->checksum != checksum_header(header))
        return damaged(error, "its header does not match its checksum");
    return true;
}

static bool verify_layout(const FileHeader *header, const FileSection *table, pliant_error *error) {
    const char *file = (const char *)header;
    uint64_t end = sizeof *header + header->section_count * sizeof *table;
    for (const FileSection *section = table; section < table + header->section_count; section++) {
        if (section->offset < end || section->offset > header->file_size ||
            section->size > header->file_size - section->offset)
            return damaged(error, "a section is out of place");
        for (; end < section->offset; end++)
            if (file[end]) return damaged(error, "there are stray bytes between its sections");
        end += section->size;
    }
    return end == header->file_size || damaged(error, "there are stray bytes after its sections");
}

typedef struct {
    const char *bytes;
    size_t size;
    _Atomic uint64_t sum;
} Summation;

static void sum_pieces(void *argument, int thread, int64_t begin, int64_t end) {
    (void)thread;
    Summation *summation = argument;
    summation->sum += checksum_pieces(summation->bytes, summation->size, begin, end);
}

// Reading the weights here also faults them in for the first run.
static bool verify_contents(const char *file, const FileSection *section, pliant_error *error) {
    Summation summation = {file + section->offset, section->size};
    int64_t pieces = checksum_piece_count(section->size);
    pool_run(sum_pieces, &summation, pieces, PIECES_PER_THREAD,
             pieces > PIECES_PER_THREAD ? cpus_available() : 1);
    return summation.sum == section->checksum || damaged(error, "a section does not match its checksum");
}

static const FileSection **place_of(Sections *sections, uint32_t tag) {
    switch (tag) {
    case SECTION_SIGNATURE: return &sections->signature;
    case SECTION_CHECKS: return &sections->checks;
    case SECTION_STEPS: return &sections->steps;
    case SECTION_DESCRIPTION: return &sections->description;
    case SECTION_PAGE: return &sections->page;
    case SECTION_CODE: return &sections->code;
    case SECTION_CUBIN:
    case SECTION_PTX: return &sections->device_code;
    case SECTION_WEIGHTS: return &sections->weights;
    default: return NULL;
    }
}

bool sections_refuse_cpu(const FileHeader *header, pliant_error *error) {
    const FileSection *table = (const FileSection *)(header + 1);
    Isa host = isa_of_host();
    error_set(error, PLIANT_UNSUPPORTED, "this CPU is %s, but the file only has code for", isa_name(host));
    int listed = 0;
    for (const FileSection *section = table; section < table + header->section_count; section++) {
        if (section->tag == SECTION_RANK && listed) break;
        if (section->tag == SECTION_CODE)
            error_append(error, "%s %s", listed++ ? "," : "", isa_name((Isa)section->variant));
    }
    if (!listed) error_append(error, " other devices");
    error_append(error, "; compile the model again with --cpu %s", isa_name(host));
    return false;
}

bool sections_open(const char *file, size_t size, const FileSection **plugin, pliant_error *error) {
    if (!verify_header(file, size, error)) return false;
    const FileHeader *header = (const FileHeader *)file;
    const FileSection *table = (const FileSection *)(header + 1);
    if (!verify_layout(header, table, error)) return false;
    *plugin = header->section_count && table->tag == SECTION_MPI ? table : NULL;
    return !*plugin || verify_contents(file, table, error);
}

bool sections_find(const char *file, int rank, bool verifies_all, Sections *sections, pliant_error *error) {
    const FileHeader *header = (const FileHeader *)file;
    const FileSection *table = (const FileSection *)(header + 1);
    *sections = (Sections){0};
    Isa host = isa_of_host();
    bool is_own = true;
    for (const FileSection *section = table; section < table + header->section_count; section++) {
        if (section->tag == SECTION_RANK) is_own = section->variant == rank;
        if (section->tag == SECTION_RANK || section->tag == SECTION_MPI || (!is_own && !verifies_all))
            continue;
        const FileSection **place = place_of(sections, section->tag);
        if (!place && section->flags & SECTION_IS_REQUIRED)
            return error_set(
                error, PLIANT_UNSUPPORTED,
                "the file needs a feature that this runtime lacks (section '%.4s'); update Pliant",
                (const char *)&section->tag);
        if (!place) continue;
        if (!verify_contents(file, section, error)) return false;
        if (!is_own || (section->tag == SECTION_CODE && !isa_runs(host, (Isa)section->variant))) continue;
        if (!*place || section->variant > (*place)->variant) *place = section;
    }
    if (!sections->signature || !sections->checks || !sections->steps || !sections->description ||
        !sections->weights)
        return damaged(error, "a section is missing");
    return sections->weights->offset % FORMAT_PAGE == 0 || damaged(error, "its weights are not aligned");
}

// Machine code runs on later GPUs of its own generation, and PTX on all later ones, but is slow to load.
static int suitability(const FileSection *section, int architecture) {
    if (section->variant > architecture) return 0;
    if (section->tag == SECTION_CUBIN && section->variant / 10 == architecture / 10)
        return architecture + section->variant;
    return section->tag == SECTION_PTX ? section->variant : 0;
}

const FileSection *sections_find_device_code(const FileHeader *header, int rank, int architecture,
                                             pliant_error *error) {
    const FileSection *table = (const FileSection *)(header + 1), *end = table + header->section_count;
    // Only this rank's sections, if each rank has its own.
    for (const FileSection *section = table; section < end; section++) {
        if (section->tag == SECTION_RANK && section->variant == rank) table = section;
        if (section->tag == SECTION_RANK && section->variant > rank) end = section;
    }
    const FileSection *best = table;
    for (const FileSection *section = table; section < end; section++)
        if (suitability(section, architecture) > suitability(best, architecture)) best = section;
    if (suitability(best, architecture)) return best;
    error_set(error, PLIANT_UNSUPPORTED, "this GPU is sm_%d, but the file only has code for", architecture);
    for (const FileSection *section = table; section < end; section++)
        if (section->tag == SECTION_CUBIN) error_append(error, " sm_%d,", section->variant);
    error_append(error, " and later ones; use another GPU, or compile the model again with --target cpu");
    return NULL;
}
