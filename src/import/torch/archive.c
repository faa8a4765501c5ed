// Finds the entries of a .pt2 file. They are stored uncompressed, so they are used where they lie.
#include "import/torch/archive.h"

#include <errno.h>
#include <inttypes.h>
#include <minizip/unzip.h>
#include <string.h>
#include <zlib.h>

#include "base/text.h"
#include "import/torch/torch.h"

enum { SCHEMA_MAJOR = 8 };

typedef struct {
    Bytes contents;
    uLong checksum; // 0 once it has been checked, or if PyTorch was told to write none
} Entry;

bool is_torch_archive(Bytes file) { return file.size >= 4 && !memcmp(file.data, "PK\3\4", 4); }

// minizip reads the bytes through these, as if they were a file.

typedef struct {
    Bytes file;
    uint64_t at;
} Cursor;

static void *cursor_open(void *cursor, const void *path, int mode) {
    (void)path, (void)mode;
    return cursor;
}

static uLong cursor_read(void *opaque, void *stream, void *into, uLong size) {
    (void)opaque;
    Cursor *cursor = stream;
    uint64_t left = cursor->file.size - cursor->at, count = size < left ? size : left;
    memcpy(into, (const char *)cursor->file.data + cursor->at, count);
    cursor->at += count;
    return count;
}

static ZPOS64_T cursor_tell(void *opaque, void *stream) {
    (void)opaque;
    return ((Cursor *)stream)->at;
}

static long cursor_seek(void *opaque, void *stream, ZPOS64_T offset, int origin) {
    (void)opaque;
    Cursor *cursor = stream;
    uint64_t from = origin == ZLIB_FILEFUNC_SEEK_END ? cursor->file.size : cursor->at;
    uint64_t at = origin == ZLIB_FILEFUNC_SEEK_SET ? offset : from + offset;
    if (at > cursor->file.size) return -1;
    cursor->at = at;
    return 0;
}

static int cursor_succeed(void *opaque, void *stream) {
    (void)opaque, (void)stream;
    return 0;
}

static void close_zip(void *zip) { unzClose(zip); }

static void require_zip(Job *job, bool sound) {
    require(job, sound || errno != ENOMEM, "out of memory");
    require(job, sound,
            "the file starts like a .pt2 archive or a PyTorch checkpoint, but is truncated or damaged");
}

static void add_entry(Archive *archive, unzFile zip, Bytes file) {
    Job *job = archive->job;
    unz_file_info64 info;
    require_zip(job, unzGetCurrentFileInfo64(zip, &info, NULL, 0, NULL, 0, NULL, 0) == UNZ_OK);
    char *path = allocate(job, char, info.size_filename + 1);
    unzGetCurrentFileInfo64(zip, NULL, path, info.size_filename, NULL, 0, NULL, 0);
    const char *slash = strchr(path, '/');
    if (!slash) return;
    require(job, !info.compression_method,
            "the file is a compressed zip archive, which a .pt2 file is not: unpack it, or " EXPORT_AGAIN);
    require_zip(job, unzOpenCurrentFile2(zip, NULL, NULL, true) == UNZ_OK);
    uint64_t start = unzGetCurrentFileZStreamPos64(zip);
    unzCloseCurrentFile(zip);
    require_zip(job, start <= file.size && info.compressed_size <= file.size - start);
    map_put_named(job, &archive->entries, slash + 1,
                  keep(job, Entry, {{(const char *)file.data + start, info.compressed_size}, info.crc}));
}

static void find_entries(Archive *archive, Bytes file) {
    zlib_filefunc64_def access = {.zopen64_file = cursor_open,
                                  .zread_file = cursor_read,
                                  .ztell64_file = cursor_tell,
                                  .zseek64_file = cursor_seek,
                                  .zclose_file = cursor_succeed,
                                  .zerror_file = cursor_succeed,
                                  .opaque = keep(archive, Cursor, {file})};
    errno = 0; // minizip does not tell a damaged file from a lack of memory
    unzFile zip = unzOpen2_64("", &access);
    require_zip(archive->job, zip);
    job_defer(archive->job, close_zip, zip);
    int status = unzGoToFirstFile(zip);
    for (; status == UNZ_OK; status = unzGoToNextFile(zip)) add_entry(archive, zip, file);
    require_zip(archive->job, status == UNZ_END_OF_LIST_OF_FILE);
}

const Bytes *archive_entry(Archive *archive, const char *name) {
    Entry *entry = map_get_named(&archive->entries, name);
    if (!entry) return NULL;
    require(archive,
            !entry->checksum || entry->checksum == crc32_z(0, entry->contents.data, entry->contents.size),
            "the archive is damaged, since '%s' does not match its checksum: copy or export it again", name);
    entry->checksum = 0;
    return &entry->contents;
}

// Archives of other kinds, told by an entry that only they have.
static void refuse_other_kinds(Archive *archive) {
    static const struct {
        const char *entry, *identity;
    } KINDS[] = {
        {"constants.pkl", "a TorchScript module"},
        {"data.pkl", "a PyTorch checkpoint, which holds weights but no graph"},
        {"data/weights/model.pt", "from a PyTorch that pickled its weights, and Pliant never unpickles"},
    };
    for (int k = 0; k < COUNT_OF(KINDS); k++)
        require(archive, !map_get_named(&archive->entries, KINDS[k].entry), "the file is %s: " EXPORT_AGAIN,
                KINDS[k].identity);
}

static Json read_document(Archive *archive, const char *name) {
    const Bytes *text = archive_entry(archive, name);
    require(archive, text,
            "the file is a zip archive without '%s', as are those of older PyTorch: " EXPORT_AGAIN, name);
    return parse_json(archive->job, name, *text);
}

Archive archive_read(Job *job, Bytes file) {
    Archive archive = {job};
    find_entries(&archive, file);
    refuse_other_kinds(&archive);
    const Bytes *order = archive_entry(&archive, "byteorder");
    require(job, !order || (order->size == 6 && !memcmp(order->data, "little", 6)),
            "the archive is not little-endian: export the model on a machine that is");
    archive.program = read_document(&archive, "models/model.json");
    int64_t major = integer_of(job, member(job, member(job, archive.program, "schema_version"), "major"));
    require(job, major == SCHEMA_MAJOR,
            "the archive has schema version %" PRId64 ", and Pliant reads version %d", major, SCHEMA_MAJOR);
    archive.weights =
        member(job, read_document(&archive, "data/weights/model_weights_config.json"), "config");
    archive.constants =
        member(job, read_document(&archive, "data/constants/model_constants_config.json"), "config");
    return archive;
}

Bytes archive_storage(Archive *archive, const char *name, Json *meta) {
    Job *job = archive->job;
    Json weight = json_object_get(archive->weights, name);
    Json payload = weight ? weight : member(job, archive->constants, name);
    require(job, !integer_of(job, member(job, payload, "use_pickle")),
            "it is stored as a pickle, as tensor subclasses are, and Pliant never unpickles: "
            "replace it with a plain tensor, and export the model again");
    const char *path = formatted(job, "data/%s/%s", weight ? "weights" : "constants",
                                 string_of(job, member(job, payload, "path_name")));
    const Bytes *storage = archive_entry(archive, path);
    require(job, storage, "the archive lacks its storage, '%s'", path);
    *meta = member(job, payload, "tensor_meta");
    return *storage;
}
