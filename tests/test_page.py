"""The page of `pliant show --html`."""

import re
from html.parser import HTMLParser

import onnx
import pytest

import pliant
from conftest import ROOT
from small_models import parse

RESIDUAL = """(float[n,4] x, float[4,4] w, int64[k] index) => (float[k,4] y) {
    a = MatMul(x, w)  b = Softmax(a)  c = MatMul(b, w)  d = MatMul(c, w)
    e = Add(d, a)  y = Gather(e, index) }"""


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.elements if attribute in attributes]


def test_a_compiled_file_explains_itself(command, tmp_path, target):
    model = pliant.compile(parse(RESIDUAL), target=target)
    model.save(tmp_path / "model.pliant")
    command("show", tmp_path / "model.pliant", "--html", "-o", tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text())
    assert "model.pliant" in page.text and "y f32[k, 4]" in page.text and "sum(r0 < 4: x[i0, r0]" in page.text
    assert re.search(r"or else: (.*)", model.describe())[1] in page.text
    slots = re.findall(r"(slot \d+): (.*)", model.describe())
    assert slots and all(f"{slot} {size}" in page.text for slot, size in slots)
    source = pliant.compile(parse(RESIDUAL), target=target, emit="source")
    assert all(line in page.text for line in source.splitlines() if line.startswith(" "))


def test_brackets_join_writers_to_readers():
    graph = b"""input x: f32[n]
        a[i < n] = scan(max, i: x[i])
        b[i < n] = scan(sum, i: a[i])
        y[i < n] = a[n - 1 - i] * b[i]
        output y"""
    source = pliant.compile(graph).describe(html=True)
    rows = re.findall(r"grid-row:\d+>.*?<b>(.*?)</b>", source)
    edges = [(rows[int(a) - 1], rows[int(b) - 1]) for a, b in re.findall(r"grid-row:(\d+)/(\d+)", source)]
    assert set(edges) == {("x", "t0"), ("t0", "t1"), ("t0", "y"), ("t1", "y")}


def test_the_page_is_self_contained_and_its_links_lead_somewhere():
    example = re.findall(r"```pliant\n(.*?)```", (ROOT / "docs/text-form.md").read_text(), re.DOTALL)[-1]
    source = pliant.compile(example.encode()).describe(html=True)
    page = Page(source)
    assert "loop t < 100" in page.text
    assert not page.values("src") and "url(" not in source and "<script" not in source
    assert set(page.values("href")) <= {f"#{name}" for name in page.values("id")}
    assert len(set(page.values("id"))) == len(page.values("id"))


def test_names_stay_text(command, tmp_path):
    def page_with(mark):
        model = parse(RESIDUAL)
        for node in model.graph.node:
            node.name = f"{mark}{node.output[0]}"
            for names in (node.input, node.output):
                names[:] = [mark + name for name in names]
        for port in [*model.graph.input, *model.graph.output]:
            port.name = mark + port.name
            for size in port.type.tensor_type.shape.dim:
                if size.dim_param:
                    size.dim_param += mark
        onnx.save(model, tmp_path / mark)
        return Page(command("show", tmp_path / mark, "--html").stdout)

    def skeleton(page):
        return [(tag, list(attributes)) for tag, attributes in page.elements]

    hostile = "\"' onclick=f><img src=x>&amp;<!--%s\xe9"
    page = page_with(hostile)
    assert skeleton(page) == skeleton(page_with("+"))
    assert f"{hostile}x f32[n{hostile}, 4]" in page.text and f"node '{hostile}y'" in page.text


def test_refusals(command):
    old = ROOT / "tests/formats/version1.pliant"
    assert "compile the model again" in command("show", old, "--html", status=1).stderr
    assert "only with --html" in command("show", old, "-o", "page.html", status=2).stderr
    assert "not both" in command("show", old, "--html", "--json", status=2).stderr
    with pytest.raises(pliant.FileError, match="compile the model again"):
        pliant.load(old).describe(html=True)
