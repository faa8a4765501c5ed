// The bridge from functions of tensor integers, which wrap, to symbolic integers, which do not.
#pragma once

#include "arith/arith.h"
#include "ir/function.h"

// `function` of two integers or conditions, as an expression. NULL if there is none, or if the result does
// not look like arithmetic on sizes: a hash of positions, say, stays tensor arithmetic and wraps.
const Expr *index_apply(Arith *a, Function function, Type type, const Expr *x, const Expr *y);
// The same for operands that are known to be sizes, whatever they look like.
const Expr *size_apply(Arith *a, Function function, Type type, const Expr *x, const Expr *y);
