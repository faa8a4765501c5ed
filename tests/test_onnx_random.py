"""Random ops: their distributions, and that they follow the seed and nothing else."""

import math

import numpy as np

import pliant
from onnx_testing import parse

COUNT = 200_000
MODEL = parse(
    22,
    """(float[n] x, float[1,3] logits) => (u, v, z, b, c) {
        u = RandomUniformLike<low = -1.0, high = 3.0>(x)
        v = RandomUniformLike<low = -1.0, high = 3.0>(x)
        z = RandomNormalLike<mean = 2.0, scale = 0.5, dtype = 11>(x)
        b = Bernoulli(x)
        c = Multinomial<sample_size = 20000>(logits)
    }""",
)
FEED = {"x": np.full(COUNT, 0.2, "f4"), "logits": np.float32([[0, -np.inf, math.log(3)]])}


def distance(samples, cumulative):
    """Kolmogorov and Smirnov's statistic, which is over 2 for one good sample in a thousand."""
    return np.abs(cumulative(np.sort(samples)) - np.arange(COUNT) / COUNT).max() * math.sqrt(COUNT)


def test_distributions():
    u, v, z, b, c = pliant.compile(MODEL).run(FEED)
    assert distance(u, lambda x: (x + 1) / 4) < 2
    assert distance(z, lambda x: (1 + np.vectorize(math.erf)((x - 2) / 0.5 / math.sqrt(2))) / 2) < 2
    assert abs(b.mean() - 0.2) < 0.005
    assert set(c[0]) == {0, 2} and abs((c == 2).mean() - 0.75) < 0.015
    for first, second in ((u, v), (u[1:], u[:-1]), (u, z)):
        assert abs(np.corrcoef(first, second)[0, 1]) < 0.01


def test_only_the_seed_matters(tmp_path):
    pliant.compile(MODEL).save(tmp_path / "m")
    one, again, other = (
        pliant.load(tmp_path / "m", seed=seed, threads=threads).run(FEED)
        for seed, threads in ((2**63 + 5, 1), (2**63 + 5, 3), (5, 1))
    )
    through_text = pliant.compile(pliant.compile(MODEL, emit="graph").encode(), seed=5).run(FEED)
    for k in range(len(one)):
        assert np.array_equal(one[k], again[k]) and not np.array_equal(one[k], other[k])
        assert np.array_equal(other[k], through_text[k])


def test_each_iteration_draws_anew():
    body = "(int64 i, bool c) => (bool d, float[2] r) { d = Identity(c)  r = RandomNormal<shape = [2]>() }"
    draws = pliant.compile(parse(22, f'(int64 n) => (y) {{ y = Loop<body = b {body}>(n, "") }}'))(50)
    assert len(np.unique(draws)) == 100
