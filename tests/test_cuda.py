"""What only the CUDA target has. The tests that take a `target` cover what it computes."""

import re
import struct
import subprocess
import sys

import numpy as np
import onnx
import pytest

import pliant
from conftest import COMMAND, shell
from onnx_testing import assert_same, frozen
from onnx_testing import parse as parse_onnx
from small_models import AFFINE, GATHER, parse
from targets import REAL_NVRTC
from test_state import DECODER, tokens

# Every template of src/kernels: matmul, attention, reduction, scan, sort, scatter and a check.
EVERY_SCHEDULE = b"""
input x: f32[n, 64]  input w: f32[64, 64]  input to: i64[n]
p[i < n, j < 64] = sum(r < 64: x[i, r] * w[r, j])
a[i < n, j < 64] = attend(k < n: sum(r < 64: p[i, r] * x[k, r]) / 64, x[k, j])
total[i < n] = sum(r < 64: a[i, r])
running[i < n] = scan(sum, i: total[i])
order[i < n] = argsort(r < n: to[r])
y = scatter(i < n, j < 64: a[to[i], j] += p[i, j])
output y, running, order
"""
SCATTERS = """
input x: f32[n, width]  input to: i64[k]  input u: f32[k, width]
last = scatter(i < k, j < width: x[to[i], j] = u[i, j])
total = scatter(i < k, j < width: x[to[i], j] += u[i, j])
most = scatter(i < k, j < width: x[to[i], j] max= u[i, j])
first[i < n] = x[i, 0]
flat = scatter(i < k: first[to[i]] += u[i, 0])
output last, total, most, flat
"""


PRODUCT = b"input x: f32[m, k]  input w: f32[k, n]  y[i < m, j < n] = sum(r < k: x[i, r] * w[r, j])  output y"
TILED_PRODUCTS = [(1, 600, 9), (11, 150, 20), (40, 300, 260), (70, 150, 1290), (1700, 3, 1300)]
ATTENTION = b"""
input q: f32[h, m, d]  input k: f32[h, n, d]  input v: f32[h, n, d]
y[b < h, i < m, j < d] = attend(r < n: sum(s < d: q[b, i, s] * k[b, r, s]), v[b, r, j])
output y
"""


def sections(path):
    data = path.read_bytes()
    for number in range(struct.unpack_from("<I", data, 20)[0]):
        tag, flags, variant, offset, size = struct.unpack_from("<4sHHQQ", data, 32 + 32 * number)
        yield tag.decode(), variant, flags, data[offset : offset + size]


def test_nvrtc_builds_every_schedule(command, tmp_path, monkeypatch):
    monkeypatch.setenv("PLIANT_NVRTC", str(REAL_NVRTC))
    (tmp_path / "model.txt").write_bytes(EVERY_SCHEDULE)
    command("compile", tmp_path / "model.txt", "--target", "cuda", "-o", tmp_path / "model.pliant")
    code = [section for section in sections(tmp_path / "model.pliant") if section[0] in ("CUBN", "CPTX")]
    assert [section[:3] for section in code] == [("CUBN", 80, 1), ("CUBN", 90, 1), ("CPTX", 90, 1)]
    assert code[0][3][:4] == code[1][3][:4] == b"\x7fELF"
    for kernel in code[2][3].decode().split(".entry ")[1:]:
        before, wait, _ = kernel.partition("griddepcontrol.wait")
        assert wait and not re.search(r"(ld|st|atom)\.global", before), (
            "a kernel may only touch memory after it has waited"
        )
    assert "attention" in command("show", tmp_path / "model.pliant").stdout


def test_nvrtc_finishes_an_index_with_signed_divisions(tmp_path, monkeypatch):
    monkeypatch.setenv("PLIANT_NVRTC", str(REAL_NVRTC))
    (tmp_path / "model.txt").write_text("""
        input x: bool[5, a, 4, b, c]  input y: f32[d, e]  input cut: i64[]
        size k = cut where 0 <= k <= 4
        stored wide[i < 5, j < a, l < 4, m < (d if b == 1 else b), n < (e if c == 1 else c)] =
            x[i, j, l, 0, 0]
        z[i < 2, j < a, l < 4 - k, m < max((d if b == 1 else b) - 1, 0), n < (e if c == 1 else c)] =
            wide[i + 2, j, l + k, (d if b == 1 else b) - m - 1, n]
        output z""")
    shell(
        "prlimit",
        "--cpu=60",
        COMMAND,
        "compile",
        "model.txt",
        "--target",
        "cuda",
        "-o",
        "m.pliant",
        cwd=tmp_path,
    )
    assert "CUBN" in [section[0] for section in sections(tmp_path / "m.pliant")]


def test_a_missing_nvrtc_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setenv("PLIANT_NVRTC", str(tmp_path / "libnvrtc.so"))
    with pytest.raises(pliant.CompileError, match="cannot load the NVRTC that PLIANT_NVRTC names"):
        pliant.compile(parse(GATHER), target="cuda")


@pytest.fixture
def gather_file(cuda, tmp_path):
    pliant.compile(parse(GATHER), target="cuda").save(tmp_path / "gather.pliant")
    np.save(tmp_path / "table.npy", np.float32([5, 6, 7]))
    np.save(tmp_path / "index.npy", np.int64([2, 0]))
    return tmp_path / "gather.pliant"


def run_gather(command, path, **options):
    return command("run", path, "table=table.npy", "index=index.npy", "-o", ".", cwd=path.parent, **options)


def test_the_command_runs_and_times_it(gather_file, command):
    run_gather(command, gather_file)
    assert np.load(gather_file.with_name("y.npy")).tolist() == [7, 5]
    table = command("bench", gather_file, "--dim", "n=2", "--seconds", "0").stdout
    assert sum(map(float, re.findall(r"([\d.]+)%", table))) == pytest.approx(100, abs=1)


def test_without_a_gpu_it_is_described_but_never_run(gather_file, command, monkeypatch):
    monkeypatch.setenv("STAND_IN_DEVICES", "0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "table: f32[n]" in command("show", gather_file).stdout
    assert (
        "compiled for CUDA, but the driver does not start"
        in run_gather(command, gather_file, status=1).stderr
    )
    gather_file.with_name("libcuda.so.1").write_text("not a library")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(gather_file.parent), prepend=":")
    refusal = run_gather(command, gather_file, status=1).stderr
    assert "this machine has no CUDA driver" in refusal and "--target cpu" in refusal
    assert not gather_file.with_name("y.npy").exists()


@pytest.mark.parametrize(
    ("architecture", "refusal"),
    [(75, "this GPU is sm_75, but the file only has code for sm_80"), (86, ""), (120, "in cuModuleLoadData")],
)
def test_a_gpu_gets_the_code_for_its_generation(
    gather_file, command, monkeypatch, request, architecture, refusal
):
    if request.config.getoption("gpu"):
        pytest.skip("only the stand-in can be another GPU")
    monkeypatch.setenv("STAND_IN_ARCHITECTURE", str(architecture))  # which refuses PTX
    assert refusal in run_gather(command, gather_file, status=int(bool(refusal))).stderr


def test_every_schedule_agrees_with_the_cpu(cuda):
    model, oracle = pliant.compile(EVERY_SCHEDULE, target="cuda"), pliant.compile(EVERY_SCHEDULE)
    random = np.random.default_rng(0)
    for n in 1, 300, 0, 33, 300:
        inputs = (
            random.random((n, 64), "f4"),
            random.random((64, 64), "f4"),
            random.integers(max(n, 1), size=n),
        )
        for actual, again, expected in zip(model(*inputs), model(*inputs), oracle(*inputs), strict=True):
            np.testing.assert_allclose(actual, expected, 1e-4)
            assert actual.tobytes() == again.tobytes()


def test_scatters(cuda):
    model, oracle = pliant.compile(SCATTERS.encode(), target="cuda"), pliant.compile(SCATTERS.encode())
    random = np.random.default_rng(0)
    for n, k, width in (1, 0, 1), (5, 3, 2), (3, 9000, 1), (70000, 5000, 3), (40, 3000, 70):
        x, u, to = (
            random.random((n, width), "f4"),
            random.random((k, width), "f4"),
            random.integers(n, size=k),
        )
        for actual, again, expected in zip(model(x, to, u), model(x, to, u), oracle(x, to, u), strict=True):
            np.testing.assert_allclose(actual, expected, 1e-4)
            assert actual.tobytes() == again.tobytes()
        if k:
            to[k // 2 :] = n + np.arange(k - k // 2) * 10**9
            with pytest.raises(pliant.RunError) as on_cpu:
                oracle(x, to, u)
            with pytest.raises(pliant.RunError, match=re.escape(str(on_cpu.value))):
                model(x, to, u)


@pytest.mark.parametrize(
    ("update", "is_distinct"),
    [
        ("x[2 * i + 1, m - j] += u[i, j]", True),
        ("x[i + j, j] = u[i, j]", True),
        ("x[i * m + j, 0] += u[i, j]", True),
        ("x[i // 2, j] += u[i, j] where i % 2 == 1", True),
        ("x[i + 1, j + 1] = u[i, j] where u[i, j] > 0", True),
        ("x[i + j, 0] += u[i, j]", False),
        ("x[i // 2, j] = u[i, j]", False),
        ("x[i // 2, j] += u[i, j] where u[i, j] > 0", False),
    ],
)
def test_updates_that_cannot_meet_are_plain_stores(cuda, update, is_distinct):
    text = f"input x: f32[a, b]  input u: f32[n, m]  y = scatter(i < n, j < m: {update})  output y".encode()
    assert ("scatter_" not in pliant.compile(text, target="cuda", emit="loops")) == is_distinct
    x, u = np.ones((50, 8), "f4"), np.random.default_rng(0).integers(-3, 9, (7, 7)).astype("f4")
    np.testing.assert_array_equal(pliant.compile(text, target="cuda")(x, u), pliant.compile(text)(x, u))


def test_a_block_fits_its_row_at_run_time(cuda):
    text = b"""input x: f32[m, n]
        total[i < m] = sum(r < n: x[i, r])  part[i < m, j < n] = x[i, j] / total[i]
        most[i < m] = max(r < n: x[m - 1 - i, r])  output part, most"""
    assert pliant.compile(text, target="cuda", emit="source").count("THREADS = blockDim.x") == 2
    model = pliant.compile(text, target="cuda")
    for n in 1, 128, 129, 700, 256, 257, 513, 512:
        x = np.random.default_rng(n).integers(1, 999, (4, n)).astype("f4")
        part, most = model(x)
        np.testing.assert_array_equal(part, x / x.sum(1, keepdims=True))
        np.testing.assert_array_equal(most, x.max(1)[::-1])


def test_a_state_on_the_host_crosses_whole(cuda):
    model, plain = pliant.compile(DECODER, target="cuda", state={"new_*": "past_*"}), pliant.compile(DECODER)
    cache = [tokens(0, 0)] * 2
    for seed in range(4):
        inputs = tokens(seed, 3 - seed), *cache, np.array([0])
        outputs = model(*inputs)
        for ours, theirs in zip(outputs, plain(*inputs), strict=True):
            assert_same(ours, theirs)
        cache = outputs[1:3]


def test_products_keep_every_bit_of_f32(cuda):
    model, random = pliant.compile(PRODUCT, target="cuda"), np.random.default_rng(0)
    x = random.standard_normal((9, 21), np.float32) * np.float32(2.0) ** random.integers(
        -90, 90, (9, 21), "i1"
    )
    np.testing.assert_array_equal(model(x, np.eye(21, dtype="f4")), x)
    np.testing.assert_array_equal(model(np.eye(9, dtype="f4"), x), x)
    # A bias would show in a long sum of positive terms.
    x, w = random.random((3, 4000), np.float32), random.random((4000, 5), np.float32)
    np.testing.assert_allclose(model(x, w), x.astype("f8") @ w, rtol=5e-7)


@pytest.mark.parametrize("shape", TILED_PRODUCTS)
def test_each_tile_of_a_product(cuda, shape):
    (m, k, n), random = shape, np.random.default_rng(0)
    x, w = (random.integers(-9, 10, size).astype("f4") for size in ((m, k), (k, n)))
    x[-1, -1], x[0, 0], w[1, -1] = np.inf, np.nan if m > 1 else 1, -np.inf
    with np.errstate(invalid="ignore"):
        expected = np.einsum("ik,kj", x, w)
    np.testing.assert_array_equal(pliant.compile(PRODUCT, target="cuda")(x, w), expected)


def test_a_product_of_the_largest_floats_is_finite(cuda):
    largest = np.full((2, 1), np.finfo("f4").max)
    assert (pliant.compile(PRODUCT, target="cuda")(largest, np.ones((1, 2), "f4")) == largest).all()


@pytest.mark.parametrize(("heads", "queries"), [(2, 3), (12, 40), (264, 33)])
def test_each_tile_of_attention_takes_infinities(cuda, heads, queries):
    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((heads, rows, 5), np.float32) for rows in (queries, 19, 19))
    q[..., 0] = abs(q[..., 0])
    k[0, 18, 0], v[1, 18, 2], q[1, 1, 1] = -np.inf, np.inf, np.nan
    expected = pliant.compile(ATTENTION)(q, k, v)
    assert (
        np.isfinite(expected[0]).all() and np.isposinf(expected[1, 0, 2]) and np.isnan(expected[1, 1]).all()
    )
    assert_same(pliant.compile(ATTENTION, target="cuda")(q, k, v), expected, 1e-5, 1e-5)


def test_independent_steps_share_launches_and_waits(command, tmp_path):
    """Each compaction has a size to wait for."""
    nodes = "".join(f"m{k} = Greater(x, c{k}) y{k} = Compress(x, m{k}) z{k} = Exp(y{k}) " for k in range(3))
    constants = ", ".join(f"float c{k} = {{{k}}}" for k in range(3))
    launches = []
    for outputs in ("float[?] z0", "float[?] z0, float[?] z1, float[?] z2"):
        onnx.save(
            parse_onnx(18, f"(float[n] x) => ({outputs}) <{constants}> {{ {nodes} }}"), tmp_path / "m.onnx"
        )
        source = command("compile", tmp_path / "m.onnx", "--target", "cuda", "--emit", "source").stdout
        assert source.count("services->synchronize") == 1
        launches.append(source.count("services->launch_on_device"))
    assert launches[1] < 1.2 * launches[0]


@pytest.mark.parametrize(
    "statements",
    [
        'check n > 9999, "tag {}", tag[0]  y[i < 10000] = x[i] * 2',
        """when n < 10000 into z: f32[10000] { check i < 3: i < 0, "tag {}", tag[i] }
        else { first[i < 10000] = x[i] yield first }
        y[i < 10000] = z[i] * 2""",
    ],
    ids=["sizes", "doomed"],
)
def test_nothing_passes_a_check_that_it_relies_on(cuda, statements):
    """Even if the message shows data, which a kernel has to fetch."""
    source = f"input x: f32[n] input tag: i64[3] {statements} output y"
    model, x, tag = pliant.compile(source.encode(), target="cuda"), np.ones(10000, "f4"), np.arange(7, 10)
    with pytest.raises(pliant.RunError, match="tag 7"):
        model(x[:3], tag)
    np.testing.assert_array_equal(model(x, tag), 2 * x)


def test_a_sort_past_its_limit_is_refused(cuda):
    text = b"input x: f32[4]  input to: i64[n]  y = scatter(i < n, j < n: x[to[i]] += 1.0)  output y"
    source = pliant.compile(text, target="cuda")
    assert source(np.zeros(4, "f4"), np.array([1, 1, 3])).tolist() == [0, 6, 0, 3]
    with pytest.raises(pliant.RunError, match=r"less than 2\*\*32"):
        source(np.zeros(4, "f4"), np.zeros(1 << 16, "i8"))


def test_a_small_convnet(cuda):
    model = parse("""(float[n,3,h,w] x, float[8,3,3,3] a, float[8,1,3,3] b, float[5,8] c) => (float[n,5] y) {
        first = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, a)  active = Relu(first)
        pooled = MaxPool<kernel_shape = [2, 2], pads = [0, 0, 1, 1]>(active)
        second = Conv<group = 8, pads = [1, 1, 1, 1]>(pooled, b)  both = Add(second, pooled)
        mean = GlobalAveragePool(both)  flat = Flatten(mean)  y = Gemm<transB = 1>(flat, c) }""")
    random = np.random.default_rng(0)
    shapes = {"a": (8, 3, 3, 3), "b": (8, 1, 3, 3), "c": (5, 8)}
    model = frozen(model, {name: random.standard_normal(shape, "f4") for name, shape in shapes.items()})
    compiled, oracle = pliant.compile(model, target="cuda"), pliant.compile(model)
    for n, h, w in (1, 1, 1), (3, 37, 50), (0, 9, 9):
        x = random.standard_normal((n, 3, h, w), "f4")
        assert_same(compiled(x), oracle(x))


def test_torch_tensors_stay_on_the_device(gpu):
    torch, model = gpu, pliant.compile(parse(AFFINE), target="cuda")
    room, shift = torch.randn(700, 7, device="cuda"), torch.randn(100, 1)
    for x in (
        room.flatten()[:300].view(100, 3),
        room[::7, 1:4],
        room[:3, :1].T.expand(100, 3),
        room.cpu()[:100, :3],
    ):
        y, total = model(x, shift)
        assert y.device == total.device == x.device
        torch.testing.assert_close(y, 2 * x + shift.to(x.device))
        torch.testing.assert_close(total, x.sum(), rtol=1e-4, atol=1e-4)
    assert model(room[:0, :3], shift[:0])[0].shape == (0, 3)


def test_it_follows_torchs_current_stream(gpu):
    torch, model = gpu, pliant.compile(parse(AFFINE), target="cuda")
    streams, results = [torch.cuda.Stream(), torch.cuda.Stream(), torch.cuda.default_stream()], []
    for k in range(30):
        with torch.cuda.stream(streams[k % 3]):
            x = torch.zeros(1000 + 997 * (k % 7), 3, device="cuda")
            torch.cuda._sleep(2_000_000)  # so that a kernel on any other stream would come too early
            y = model(x.fill_(k), x[:, :1])[0]
            torch.cuda._sleep(1_000_000)  # and too early a reuse of y would show
            results.append((y.min(), y.max()))
    del model
    torch.cuda.synchronize()
    assert [(low.item(), high.item()) for low, high in results] == [(3 * k, 3 * k) for k in range(30)]
    assert y.mean().item() == 3 * 29


def test_a_bad_index_on_the_device_fails_one_call(gpu):
    torch, model = gpu, pliant.compile(parse(GATHER), target="cuda")
    table = torch.arange(5.0, device="cuda")
    with pytest.raises(pliant.RunError, match=str(2**40)):
        model(table, torch.tensor([1, 2**40, 9], device="cuda"))
    assert model(table, torch.tensor([4, -5], device="cuda")).tolist() == [4, 0]
    with pytest.raises(pliant.InputError, match="not in host memory"):
        pliant.compile(parse(GATHER))(table, [0])


def test_a_state_grows_on_the_device(gpu):
    torch, model = gpu, pliant.compile(DECODER, target="cuda", state={"new_*": "past_*"})
    cache, plain, places = [torch.from_numpy(tokens(0, 0)).cuda()] * 2, pliant.compile(DECODER), set()
    for seed in range(80):
        x = torch.from_numpy(tokens(seed))
        expected = plain(x, *(part.cpu() for part in cache), torch.tensor([1]))
        outputs = model(x.cuda(), *cache, torch.tensor([1]))
        for ours, theirs in zip(outputs, expected, strict=True):
            assert_same(ours.cpu(), theirs)
        cache = outputs[1:3]
        places.add(cache[0].data_ptr())
    assert len(places) == 2


def test_a_capturing_stream_is_refused(gpu):
    torch, model = gpu, pliant.compile(parse(GATHER), target="cuda")
    table, index = torch.arange(5.0, device="cuda"), torch.tensor([3], device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(pliant.InputError, match="capturing"):
        model(table + 1, index)
    assert model(table, index).item() == 3


def test_compiling_leaves_cuda_to_a_forked_child(gpu, tmp_path):
    script = """if 1:
        import os, pliant
        model = pliant.compile(b"input x: f32[n]  y[i < n] = x[i] + 1  output y", target="cuda")
        if not os.fork():
            print(model([1.0]))
        else:
            os.wait()"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[2.]\n"
