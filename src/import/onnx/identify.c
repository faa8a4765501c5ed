// Files that people give in place of an ONNX model, told by their first bytes.
#include <string.h>

#include "import/onnx/onnx.h"

#define EXPORT "which holds weights but no graph; export the model to ONNX first"
#define WIDE_TEXT "text in UTF-16 or UTF-32; save it as UTF-8"
#define WEB_PAGE "an HTML page; download the file itself, not the page that shows it"

static const struct {
    size_t offset;
    const char *magic, *identity;
} FORMATS[] = {
    {0, "version https://git-lfs",
     "a Git LFS pointer; run `git lfs pull` to fetch the file that it stands for"},
    {0, "<", WEB_PAGE},
    {0, "\n<", WEB_PAGE},
    {0, "\xff\xfe", WIDE_TEXT},
    {0, "\xfe\xff", WIDE_TEXT},
    {0, "\x80\2", "a pickled checkpoint, " EXPORT},
    {0, "\x80\3", "a pickled checkpoint, " EXPORT},
    {0, "\x80\4", "a pickled checkpoint, " EXPORT},
    {0, "\x80\5", "a pickled checkpoint, " EXPORT},
    {8, "{\"", "a safetensors checkpoint, " EXPORT},
    {0, "GGUF", "a GGUF checkpoint, " EXPORT},
    {0, "\x89HDF", "an HDF5 checkpoint; export the model to ONNX first"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "\x1f\x8b", "compressed with gzip; unpack it first"},
    {0, "{", "JSON, such as a model's configuration or a server's error"},
    {4, "ORTM", "in ONNX Runtime's own format; use the .onnx file that it was made from"},
    {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX first"},
};

const char *onnx_identify(Bytes file) {
    if (!file.size) return "empty";
    for (int k = 0; k < COUNT_OF(FORMATS); k++) {
        size_t offset = FORMATS[k].offset, length = strlen(FORMATS[k].magic);
        if (offset + length <= file.size &&
            !memcmp((const char *)file.data + offset, FORMATS[k].magic, length))
            return FORMATS[k].identity;
    }
    return NULL;
}
