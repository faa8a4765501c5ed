"""Each op against ONNX Runtime, compiled once with free sizes and run at several, 0 and 1 among them.

A case is "opset | inputs | nodes", and its outputs are the tensors whose names start with y. Among a node's
inputs, {1, -1} is a constant vector and @2.5 a constant scalar; with a $ in front they arrive at run time.
"""

import ast
import contextlib
import re

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import pliant
from onnx_testing import assert_all_same, frozen, parse, session_of

# ruff: noqa: E501
CASES = """
# Broadcasting
18 | float[a,b] x, float[b] z | y = Add(x, z)
18 | float[a,1] x, float[1,b] z | y = Sub(x, z)
18 | float[a,c] x, float[b,1] z | y = Mul(x, z)
18 | float[a,1] x, float[b] z, float w | y = Sum(x, z, w)  y2 = Mean(x, z, w)  y3 = Max(x, z, w)  y4 = Min(x, z)
18 | bool[a,1] c, float[b] x, float z | y = Where(c, x, z)
18 | float[a,1] x, float[c,1,b] z | s = Shape(z)  y = Expand(x, s)
18 | float[a,1] x | y = Expand(x, ${2, 1, 3})  y2 = Expand(x, {1})
# Element by element
18 | float[a,b] x | y = Abs(x)  y2 = Neg(x)  y3 = Ceil(x)  y4 = Floor(x)  y5 = Round(x)  y6 = Sign(x)  y7 = Reciprocal(x)
18 | float[a,b] x | y = Exp(x)  y2 = Log(x)  y3 = Sqrt(x)  y4 = Erf(x)  y5 = Tanh(x)  y6 = Sigmoid(x)
18 | float[a] x | y = Sin(x)  y2 = Cos(x)  y3 = Tan(x)  y4 = Asin(x)  y5 = Acos(x)  y6 = Atan(x)
18 | float[a] x | y = Sinh(x)  y2 = Cosh(x)  y3 = Asinh(x)  y4 = Acosh(x)  y5 = Atanh(x)
18 | float[a,b] x | y = Relu(x)  y2 = LeakyRelu<alpha = 0.3>(x)  y3 = Elu(x)  y4 = Selu(x)  y5 = Celu<alpha = 2.0>(x)
18 | float[a,b] x | y = HardSigmoid(x)  y2 = HardSwish(x)  y3 = Softplus(x)  y4 = Softsign(x)  y5 = Mish(x)
18 | float[a,b] x, float[b] s | y = ThresholdedRelu(x)  y2 = Shrink<bias = 0.2>(x)  y3 = PRelu(x, s)
20 | float[a,b] x | y = Gelu(x)  y2 = Gelu<approximate = "tanh">(x)
18 | float[a,b] x | r = Floor(x)  l = Log(r)  y = IsNaN(l)  y2 = IsInf(l)  y3 = IsInf<detect_negative = 0>(l)
9  | float[a,b] x | y = Clip<min = -0.5>(x)  y2 = Clip<min = -0.5, max = 0.25>(x)
18 | float[a,b] x | y = Clip(x, @-0.5)  y2 = Clip(x, "", $@0.5)  y3 = Clip(x, @1.0, @0.0)
18 | float[a,b] x, float[b] z, int64[b] n | y = Pow(x, z)  y2 = Pow(x, n)  y3 = Pow(x, @2.0)  y4 = Pow(n, @3)
18 | int32[a,b] x, int32[b] z | y = Equal(x, z)  y2 = Less(x, z)  y3 = Greater(x, z)  y4 = LessOrEqual(x, z)  y5 = GreaterOrEqual(x, z)
18 | bool[a,b] x, bool[b] z | y = And(x, z)  y2 = Or(x, z)  y3 = Xor(x, z)  y4 = Not(x)
18 | int8[a,b] x, int8[b] z | y = BitwiseAnd(x, z)  y2 = BitwiseOr(x, z)  y3 = BitwiseXor(x, z)  y4 = BitwiseNot(x)
18 | uint8[a,b] x, uint8[b] z | y = BitShift<direction = "LEFT">(x, z)  y2 = BitShift<direction = "RIGHT">(x, z)  y3 = Sign(x)
18 | int64[a,1] x | y = Div(x, {2, -2})  y2 = Mod(x, {2, -2})  y3 = Mod<fmod = 1>(x, ${2, -2})  y4 = Sign(x)
18 | float[a] x, double z | y = Cast<to = 6>(x)  y2 = Cast<to = 9>(x)  y3 = Cast<to = 10>(x)  y4 = CastLike(x, z)
18 | float16[a,b] x, float16[b,c] z | y = MatMul(x, z)  y2 = Softmax(x)  y3 = Sigmoid(x)
18 | float[a,b] x | y, y2 = Dropout(x, @0.5)  y3 = Identity(x)
# Sizes as values
18 | float[a,b,c] x | y = Shape(x)  y2 = Shape<start = -2>(x)  y3 = Shape<start = 2, end = 1>(x)  y4 = Size(x)
18 | float[a,b] x | s = Shape(x)  y = ConstantOfShape(s)  y2 = ConstantOfShape<value = int32[1] {7}>(${2, 0, 3})
18 | float[a,b] x | n = Size(x)  y = Range(@1, n, @2)  y2 = Range(n, @0, @-3)  y3 = Range($@7, n, $@-2)
18 | float[a] x | n = Size(x)  f = Cast<to = 1>(n)  y = Range(@0.5, f, @0.75)
18 | float[a,b] x | s = Shape(x)  n = ReduceProd(s)  y = Reshape<allowzero = 1>(x, n)
18 | float[a,b] x | y = EyeLike<k = 1>(x)  y2 = Trilu(x)  y3 = Trilu<upper = 0>(x, $@-1)
# Views
18 | float[a,b,6] x | y = Reshape(x, {-1, 3, 2})  y2 = Reshape(x, {0, 0, 2, 3})  y3 = Reshape(x, ${2, -1})  y4 = Reshape(x, ${0, 0, 6})
18 | float[a,b,c] x | y = Flatten<axis = 0>(x)  y2 = Flatten<axis = -1>(x)  y3 = Flatten<axis = 3>(x)
18 | float[a,b,c] x | y = Transpose(x)  t = Transpose<perm = [1, 2, 0]>(x)  y2 = Flatten(t)
11 | float[a,1,b] x | y = Squeeze<axes = [-2]>(x)  y2 = Unsqueeze<axes = [4, 0]>(x)
18 | float[a,1,b] x | y = Squeeze(x, {1})  y2 = Unsqueeze(x, {-1, 1})
9  | float[a,b] x | y = Slice<starts = [1, -2], ends = [1000, -1]>(x)
18 | float[a,b] x | y = Slice(x, {1}, {9223372036854775807}, {1}, {2})  y2 = Slice(x, {-1, 3}, {-9223372036854775808, 0}, {0, -1}, {-1, -2})
18 | float[a,b] x | y = Slice(x, ${-2, 9}, ${9, -9}, {0, 1}, ${1, -2})  y2 = Slice(x, ${2}, ${1})
18 | float[a,b] x | y = Tile(x, {2, 3})  y2 = Tile(x, ${1, 2})
11 | float[a,6] x | y, y2 = Split<axis = 1, split = [2, 4]>(x)  y3, y4, y5 = Split<axis = -1>(x)
18 | float[a,7] x | y, y2 = Split<axis = 1>(x, ${0, 7})  y3, y4, y5 = Split<axis = 1, num_outputs = 3>(x)
18 | float[a,b] x, float[a,c] z, float[a,1] w | y = Concat<axis = -1>(x, w, z, x, w)  y2 = Concat<axis = 0>(x)
18 | float[a,8,b,c] x | y = DepthToSpace<blocksize = 2>(x)  y2 = DepthToSpace<blocksize = 2, mode = "CRD">(x)
18 | float[a,b,4,6] x | y = SpaceToDepth<blocksize = 2>(x)
9  | float[a,b] x | y = Pad<pads = [1, 0, 2, 3], value = 1.5>(x)
18 | float[a,b,4] x | y = Pad(x, ${1, -1, 2, -2}, $@2.5, {1, -1})  y2 = Pad(x, {0, 1, -1, 0, 0, 2})
19 | float[a,4] x | y = Pad<mode = "reflect">(x, {0, 3, 0, 2})  y2 = Pad<mode = "edge">(x, ${0, -1, 0, 5})  y3 = Pad<mode = "wrap">(x, {0, 2, 0, 3})
19 | float[2,b] x | y = Pad<mode = "edge">(x, {0, 2, 0, 1})
# Reductions
11 | float[a,b,c] x | y = ReduceSum<axes = [0, 2]>(x)  y2 = ReduceProd<axes = [-1], keepdims = 0>(x)  y3 = ReduceSumSquare(x)
18 | float[a,b,c] x | y = ReduceL1(x, {1})  y2 = ReduceL2<keepdims = 0>(x, {0, 1})  y3 = ReduceSum<noop_with_empty_axes = 1>(x)
20 | float[a,b] x | y = ReduceMax(x, {1})  y2 = ReduceMin<keepdims = 0>(x)  y3 = ReduceLogSumExp(x, {0})  y4 = ReduceLogSum(x, {1})
18 | float[a,3,b] x, int32[a,4] n | y = ReduceMean(x, {1})  y2 = ReduceSum(n, {0})  y3 = ReduceMean(n, {1})  y4 = ReduceMax(n, {1})
18 | int32[a,5,b] x | y = ArgMax<axis = 1>(x)  y2 = ArgMin<axis = -2, keepdims = 0, select_last_index = 1>(x)
18 | float[a,b] x | y = CumSum(x, @1)  y2 = CumSum<exclusive = 1>(x, @0)  y3 = CumSum<exclusive = 1, reverse = 1>(x, @-1)
# Layers
11 | float[a,b,c] x | y = Softmax(x)  y2 = LogSoftmax(x)  y3 = Hardmax(x)
18 | float[a,b,c] x | y = Softmax<axis = 1>(x)  y2 = LogSoftmax(x)  y3 = Hardmax<axis = 0>(x)
18 | float[a,1,b,c] x, float[2,c,3] z | y = MatMul(x, z)
18 | float[a,b,c] x, float[c] v, float[b] u | y = MatMul(x, v)  y2 = MatMul(u, x)  y3 = MatMul(v, v)
18 | int32[a,b] x, int32[b,c] z | y = MatMul(x, z)
18 | float[b,a] x, float[c,b] z, float[c] s | y = Gemm<transA = 1, transB = 1, alpha = 0.5, beta = 2.0>(x, z, s)  y2 = Gemm(z, x)
18 | float[a,b] x, float[b,c] z, float[c,2] w | y = Einsum<equation = "ij,jk,kl->li">(x, z, w)  y2 = Einsum<equation = "ij,jk">(x, z)
18 | float[a,b,b] x, float[a,b] z | y = Einsum<equation = "...ii->...i">(x)  y2 = Einsum<equation = "...i, ...i -> ...">(z, z)
18 | float[a,b,4] x, float[4] s, float[4] t | y, y2, y3 = LayerNormalization(x, s, t)
23 | float[a,2,4] x, float[2,4] s | y = RMSNormalization<axis = 1>(x, s)
15 | float[a,4,b] x, float[4] s, float[4] t, float[4] m | v = Exp(m)  y = BatchNormalization(x, s, t, m, v)
18 | float[a,4,b,3] x, float[4] s, float[4] t | y = InstanceNormalization(x, s, t)
21 | float[a,6,b,3] x, float[6] s, float[6] t | y = GroupNormalization<num_groups = 2>(x, s, t)
18 | float[a,b] x | y = LpNormalization(x)  y2 = LpNormalization<axis = 0, p = 1>(x)
18 | float[a,5,2,3] x | y = LRN<size = 3, alpha = 0.5>(x)  y2 = MeanVarianceNormalization<axes = [1, 2]>(x)
23 | float[a,4,b,8] q, float[a,2,5,8] k, float[a,2,5,3] v, float[b,5] m | y = Attention<softcap = 2.0>(q, k, v, m)
23 | float[a,b,16] q, float[a,b,16] k, float[a,2,c,8] p | y, y2, y3 = Attention<is_causal = 1, q_num_heads = 2, kv_num_heads = 2>(q, k, k, "", p, p)
23 | float[a,2,b,8] x, float[a,b,4] c, float[a,b,4] s | y = RotaryEmbedding(x, c, s)  y2 = RotaryEmbedding<interleaved = 1>(x, c, s)
# Windows
18 | float[a,3,b,c] x, float[4,3,3,3] w, float[4] s | y = Conv<pads = [1, 1, 1, 1]>(x, w, s)
18 | float[a,4,9] x, float[6,2,3] w, float[4,1,2] d | y = Conv<group = 2, dilations = [2], strides = [2]>(x, w)  y2 = Conv<group = 4>(x, d)
18 | float[a,2,b,c] x, float[3,2,2,3] w | y = Conv<auto_pad = "SAME_UPPER", strides = [2, 1]>(x, w)  y2 = Conv<auto_pad = "SAME_LOWER">(x, w)
18 | float[a,2,3,4,5] x, float[2,2,2,1,3] w | y = Conv<pads = [0, 1, 2, 1, 0, 0], strides = [1, 2, 3]>(x, w)
18 | float[a,4,3,2] x, float[4,3,3,2] w, float[6] s | y = ConvTranspose<group = 2, strides = [2, 3], pads = [1, 0, 0, 1], output_padding = [1, 2]>(x, w, s)
18 | float[a,2,b] x, float[2,3,4] w | y = ConvTranspose<strides = [2], pads = [1, 1]>(x, w)  y2 = ConvTranspose<strides = [3], auto_pad = "SAME_LOWER">(x, w)
18 | float[a,2,2,3,2] x, float[2,1,2,3,1] w | y = ConvTranspose<strides = [3, 2, 1], dilations = [2, 2, 1]>(x, w)
18 | float[a,2,b,c] x | y, y2 = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>(x)
18 | float[a,2,7,6] x | y, y2 = MaxPool<kernel_shape = [2, 3], dilations = [2, 1], strides = [3, 2], ceil_mode = 1, storage_order = 1>(x)
19 | float[a,2,b,6] x | y = AveragePool<kernel_shape = [3, 3], pads = [1, 0, 1, 1]>(x)  y2 = AveragePool<kernel_shape = [1, 2]>(x)
19 | float[a,2,8] x | y = AveragePool<kernel_shape = [3], pads = [1, 1], strides = [2], ceil_mode = 1, count_include_pad = 1>(x)
18 | float[a,2,4,5] x | y = GlobalAveragePool(x)  y2 = GlobalMaxPool(x)  y3 = GlobalLpPool<p = 3>(x)  y4 = LpPool<kernel_shape = [2, 2]>(x)
9  | float[a,2,b,c] x | y = Upsample(x, {1.0, 1.0, 2.0, 3.0})  y2 = Upsample<mode = "linear">(x, {1.0, 1.0, 2.0, 1.5})
10 | float[a,2,5,4] x | y = Resize(x, {1.0, 1.0, 0.6, 1.7})
11 | float[a,2,b,c] x, float[0] r | y = Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "floor">(x, r, {1.0, 1.0, 2.0, 1.5})
18 | float[a,2,b,c] x | y = Resize(x, "", {1.0, 1.0, 2.0, 1.5})  y2 = Resize<mode = "linear">(x, "", ${1.0, 1.0, 2.5, 1.3})
18 | float[2,2,b,c] x | y = Resize<mode = "cubic", coordinate_transformation_mode = "align_corners">(x, "", "", ${2, 2, 4, 7})
18 | float[a,2,9,8] x | y = Resize<mode = "linear", antialias = 1>(x, "", {1.0, 1.0, 0.4, 0.75})
# Indexing
18 | float[a,4,b] x, int64[c,2] i, int32 j | y = Gather<axis = 1>(x, i)  y2 = Gather<axis = -2>(x, j)
18 | float[4,2] x, float[b] z | n = Size(z)  i = Range(@0, n, @1)  y = Gather(x, i)
18 | float[a,4] x, int64[a,b] i | y = GatherElements<axis = 1>(x, i)
18 | float[4,5,a] x, int64[b,2] i, int64[4,c,1] j | y = GatherND(x, i)  y2 = GatherND<batch_dims = 1>(x, j)
18 | float[1,4] x, int64[1,b] i, float[1,b] u | y = ScatterElements<axis = 1>(x, i, u)
9  | float[a,4] x, int64[a,b] i, float[a,b] u | j = Abs(i)  y = Scatter<axis = 1>(x, j, u)
18 | float[4,a] x, int64[b,a] i, float[b,a] u | y = ScatterElements(x, i, u)  y2 = ScatterElements<reduction = "add">(x, i, u)  y3 = ScatterElements<reduction = "max">(x, i, u)
18 | float[4,5,a] x, int64[b,2] i, float[b,a] u | y = ScatterND<reduction = "mul">(x, i, u)  y2 = ScatterND<reduction = "min">(x, i, u)
18 | int64[a,b] i | y = OneHot(i, @2, {0.5, 3.0})  y2 = OneHot<axis = 0>(i, $@5, ${0.0, 1.0})
9  | float[a,5] x | y, y2 = TopK<k = 2>(x)
18 | int32[a,5,b] x | y, y2 = TopK<axis = 1>(x, ${3})  y3, y4 = TopK<axis = 1, largest = 0>(x, {5})
18 | int32[a,b,c] x | y = NonZero(x)  y2 = ReduceSum(y, {1})
18 | float[a,b] x, bool[b] m | y = Compress<axis = 1>(x, m)  z = Pad(x, {1, 0, 0, 0})  y2 = Compress(z, m)
18 | int64[a,b] x | y, y2, y3, y4 = Unique(x)  y5, y6, y7, y8 = Unique<sorted = 0>(x)
18 | bool[b,2] m | x = Cast<to = 1>(m)  y, y2, y3, y4 = Unique<axis = 0>(x)
# Control
18 | float[a,2] x | s = Shape<start = 1>(x)  t = Equal(s, {2})  y = If<then_branch = yes () => (float[a,2] p) { p = Neg(x) }, else_branch = no () => (float[a,2] q) { q = Abs(x) }>(t)
# Quantised
21 | float[a,3,b] x, float[3] s, int8[3] z | y = QuantizeLinear(x, s, z)  y2 = DequantizeLinear(y, s, z)  y3, y4, y5 = DynamicQuantizeLinear(x)
21 | int8[a,5] x, float[a,3] s, int8[a,3] z | y = DequantizeLinear<axis = 1, block_size = 2>(x, s, z)
21 | uint8[a,5] x, int8[5,3] w, uint8 z, int8[3] u | y = MatMulInteger(x, w, z, u)
21 | float[a,4] x, int8[4,3] w, float[3] s, float[3] u | y = com.microsoft.DynamicQuantizeMatMul(x, w, s, "", u)
21 | uint8[2,a,5] x, int8[5,3] w, float[1] s, float[3] t, uint8[1] z, int8[3] u, float[3] v | y = com.microsoft.MatMulIntegerToFloat(x, w, s, t, z, u, v)  y2 = com.microsoft.MatMulIntegerToFloat(x, w, s, s)
21 | uint8[a,2,4,5] x, uint8[3,2,2,2] w, uint8 z | y = ConvInteger<pads = [1, 0, 0, 1]>(x, w, z, z)  y2 = QLinearConv(x, @0.5, z, w, @0.5, z, @0.125, z)
21 | uint8[a,5] x, uint8[5,c] w, uint8 z | y = QLinearMatMul(x, @0.5, z, w, @0.5, z, @0.125, z)
# Signals and images
20 | float[a,6,2] x, float[a,5,1] r | y = DFT(x)  y2 = DFT<inverse = 1>(x, @4)  y3 = DFT<onesided = 1>(r, @8)
20 | float[a,19,1] x, float[6] w | y = STFT(x, @4, w)  y2 = STFT<onesided = 0>(x, $@3, "", @5)
20 | float[a,b,4,3] x, float[a,c,2,2] p | y = GridSample(x, p)  y2 = GridSample<padding_mode = "reflection", align_corners = 1>(x, p)
20 | float[2,3,5,6] x, float[2,4] r | t = Abs(r)  o = Add(t, {0.0, 0.0, 3.0, 4.0})  y = RoiAlign<output_height = 2>(x, o, {1, 0})  y2 = RoiAlign<mode = "max", sampling_ratio = 2>(x, o, {0, 1})
20 | float[2,3,b,c] x, float[a,5] r | t = Mul(r, {0.0, 6.0, 4.0, 9.0, 7.0})  u = Round(t)  o = Add(u, {1.0, 0.0, 0.0, 5.0, 3.0})  y = MaxRoiPool<pooled_shape = [2, 3]>(x, t)  y2 = MaxRoiPool<pooled_shape = [3, 7], spatial_scale = 0.5>(x, o)
20 | float[a,c,4] x, float[a,b,c] s | y = NonMaxSuppression(x, s, {3}, {0.1}, {-0.5})  y2 = NonMaxSuppression(x, s, ${100}, {0.3})
20 | float[a,4,5,4] x, float[2,2,2,2] w, float[a,16,2,3] o, float[a,8,2,3] m | y = DeformConv<group = 2, offset_group = 2, strides = [2, 1]>(x, w, o, "", m)
20 | float[a,8,9] x | y = Col2Im<strides = [2, 1], pads = [1, 0, 0, 0], dilations = [1, 2]>(x, {5, 5}, {2, 2})
20 | float[a,b,c] x | y = CenterCropPad<axes = [2, 0]>(x, ${4, 2})
20 | float[a,b,b] x | y = Det(x)
20 | float[3,2,b] x | y = ReverseSequence(x, ${3, 2})
20 | float[a,4,b] x, uint8[a,b] n, float[4] w | l = Cast<to = 7>(n)  y = SoftmaxCrossEntropyLoss<reduction = "none", ignore_index = 1>(x, l, w)
20 | float[a,4,b] x, uint8[a,b] n | l = Cast<to = 7>(n)  y = NegativeLogLikelihoodLoss<reduction = "sum">(x, l)
20 | float[a,2,3] x | n = Shape<end = 1>(x)  s = Concat<axis = 0>(n, {1, 3, 4})  y = AffineGrid(x, s)
20 | float[a,2,4,6] x | p, at = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)  y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(p, at)
20 | float[a] x | n = Size(x)  y = HannWindow(n)  y2 = BlackmanWindow(n)  y3 = HammingWindow(n)
20 | float[a,b] x, float[c,b] z | s = SequenceConstruct(x, z)  t = SequenceInsert(s, x, @0)  u = SequenceErase(t, @1)  y = ConcatFromSequence<axis = 0>(u)  y2 = SequenceAt(t, @-1)
24 | float[a,b] x | y = Swish<alpha = 0.5>(x)
24 | float[a,4,b] x, float[a,2,b] u | y = TensorScatter(x, u)
# ONNX Runtime's fused ops
18 | float[a,b,8] x, float[8] z | y = com.microsoft.BiasGelu(x, z)  y2 = com.microsoft.FastGelu(x, z)  y3 = com.microsoft.QuickGelu(x)  y4 = com.microsoft.Gelu(x)
18 | float[a,b,8] x, float[a,b,8] s, float[8] w, float[8] z | y, "", "", y2 = com.microsoft.SkipLayerNormalization(x, s, w, z, w)  y3 = com.microsoft.SkipSimplifiedLayerNormalization(x, s, w)  y4 = SimplifiedLayerNormalization(x, w)
18 | float[2,b,3] x, float[2,c,3] z | y = com.microsoft.FusedMatMul<alpha = 0.5, transB = 1>(x, z)
"""

SIZES = [(3, 5, 2), (4, 4, 17), (1, 1, 1), (1, 3, 1), (0, 2, 3), (2, 0, 3), (2, 3, 0)]
LITERAL = re.compile(r"(?<=[(,]) ?(\$?)(?:\{([^}]*)\}|@([-.\d]+))")


def build(case):
    """The model, with every literal as an input; the literals that are constant; and those that are not."""
    opset, inputs, nodes = (part.strip() for part in case.split("|"))
    constant, late = {}, {}

    def name_literal(match):
        value = np.array(ast.literal_eval(match[3] or f"[{match[2]}]"))
        name = f"literal{len(constant) + len(late)}"
        (late if match[1] else constant)[name] = value.astype("f4") if value.dtype.kind == "f" else value
        return name

    nodes = LITERAL.sub(name_literal, nodes)
    outputs = dict.fromkeys(re.findall(r"\by\d*\b", nodes))
    model = parse(opset, f"({inputs}) => ({', '.join(outputs)}) {{ {nodes} }}")
    for name, value in late.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, value.shape))
    return frozen(model, constant), late


def random_input(port, sizes, generator):
    declared = port.type.tensor_type
    shape = [sizes[size.dim_param] if size.dim_param else size.dim_value for size in declared.shape.dim]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
    if dtype.kind == "f":
        return np.array(generator.standard_normal(shape), dtype)
    return np.array(
        generator.integers(-3 if dtype.kind == "i" else 0, 2 if dtype.kind == "b" else 4, shape), dtype
    )


def oracle_for(model):
    """A function that gives the outputs, or None if no other implementation takes the inputs."""
    session = session_of(model)

    def run(feed):
        with contextlib.suppress(Exception):
            return session.run(None, feed)
        # ONNX Runtime refuses many empty tensors, which the reference takes.
        with contextlib.suppress(Exception):
            return ReferenceEvaluator(model).run(None, feed)
        return None

    return run


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("case", [line for line in CASES.splitlines() if line and line[0] != "#"])
def test_op(case, target):
    model, late = build(case)
    compiled = pliant.compile(model, target=target)
    oracle, generator = oracle_for(model), np.random.default_rng(0)
    compared = 0
    for sizes in SIZES:
        named = dict(zip("abc", sizes, strict=True))
        feed = {port.name: random_input(port, named, generator) for port in model.graph.input} | late
        expected = oracle(feed)
        if expected is None:
            with contextlib.suppress(pliant.Error):
                assert compiled.run(feed)[0].size == 0, "only an empty result may do without an oracle"
            continue
        assert_all_same(compiled.run(feed), expected)
        if not compared and target == "cpu":
            assert_all_same(pliant.compile(frozen(model, feed)).run({}), expected)
        compared += 1
    assert compared


def test_unique_rows_of_any_width(target):
    model = parse(18, "(int32[a,b] x) => (y, y2, y3, y4) { y, y2, y3, y4 = Unique<axis = 0>(x) }")
    compiled = pliant.compile(model, target=target)
    for shape in (20, 3), (9, 11), (1, 1), (0, 2), (3, 0):
        x = np.random.default_rng(0).integers(0, 2, shape, "i4")
        assert_all_same(compiled(x), np.unique(x, True, True, True, axis=0))
