"""Pliant as a backend of torch.compile."""

import pkgutil
import tomllib

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from conftest import ROOT
from pliant.backend import backend

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("seeded_torch")]


def test_the_backend_serves_every_size_and_follows_changed_weights():
    module = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.LayerNorm(8))

    def function(x):
        y = module(x).t() * torch.tensor(2.0) + x.shape[0]
        torch._dynamo.graph_break()
        return y.t().view(-1)

    compiled = torch.compile(function, backend=backend, dynamic=True)
    with torch.no_grad():
        for rows in (5, 2, 9, 0):
            x = torch.randn(rows, 4)
            assert_close(compiled(x), function(x), rtol=1e-4, atol=1e-4)
            module[0].weight.add_(torch.randn(8, 4))


@pytest.mark.full
def test_the_backend_computes_gradients():
    module = nn.Sequential(
        nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2),
        nn.GroupNorm(2, 6),
        nn.ConvTranspose2d(6, 4, 3, stride=2, padding=1, output_padding=1, dilation=2),
        nn.MaxPool2d(2, 1),
        nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        nn.AdaptiveAvgPool2d((3, 4)),
        nn.LayerNorm(4),
        nn.Tanh(),
        nn.Linear(4, 1),
    )
    x = torch.randn(2, 4, 10, 12)
    got = torch.autograd.grad(torch.compile(module, backend=backend)(x).sum(), module.parameters())
    assert_close(got, torch.autograd.grad(module(x).sum(), module.parameters()), rtol=1e-3, atol=1e-3)


def test_the_backend_refuses_to_draw_the_same_numbers_on_every_call():
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match="ignore PyTorch's generator"):
        torch.compile(lambda x: x + torch.rand_like(x), backend=backend)(torch.ones(3))


def test_the_entry_point_names_the_backend():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert pkgutil.resolve_name(project["entry-points"]["torch_dynamo_backends"]["pliant"]) is backend
