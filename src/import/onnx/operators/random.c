// Random tensors. They follow the seed of the run, and ignore that of the node.
#include "ops/random.h"
#include "import/onnx/importer.h"

typedef Value *Draw(Graph *g, Type type, Shape shape);

// offset + factor * a draw.
static Value *draw(Graph *g, Call *c, Draw *from, double offset, double factor) {
    Value *like = optional(c, "like");
    Type type = type_or(c, "dtype", like ? like->type : TYPE_F32);
    Value *x = from(g, type, like ? like->shape : size_shape(c, "shape"));
    return op_cast(g, type, op_add(g, op_scale(g, x, factor), op_scalar(g, x->type, offset)));
}

static Value *uniform(Graph *g, Call *c) {
    double low = constant_real(c, "low");
    return draw(g, c, op_uniform, low, constant_real(c, "high") - low);
}

static Value *normal(Graph *g, Call *c) {
    return draw(g, c, op_normal, constant_real(c, "mean"), constant_real(c, "scale"));
}

static Value *bernoulli(Graph *g, Call *c) {
    Value *x = tensor(c, "x");
    return op_cast(g, type_or(c, "dtype", x->type),
                   op_binary(g, FN_LT, op_uniform(g, x->type, x->shape), op_widen(g, x)));
}

static Value *multinomial(Graph *g, Call *c) {
    return op_cast(g, type_or(c, "dtype", TYPE_I32),
                   op_categorical(g, tensor(c, "x"), one_size(c, "sample_size")));
}

#define NORMAL "dtype? seed? mean=0.0 scale=1.0"
#define UNIFORM "dtype? seed? low=0.0 high=1.0"

// clang-format off
const Operator RANDOM_OPERATORS[] = {
    {"Bernoulli",         15, "x; dtype? seed?",               bernoulli},
    {"Multinomial",       7,  "x; dtype? seed? sample_size=1", multinomial},
    {"RandomNormal",      1,  "; shape " NORMAL,               normal},
    {"RandomNormalLike",  1,  "like; " NORMAL,                 normal},
    {"RandomUniform",     1,  "; shape " UNIFORM,              uniform},
    {"RandomUniformLike", 1,  "like; " UNIFORM,                uniform},
    {0},
};
// clang-format on
