"""PyTorch's recurrent modules, as loops. Its exporter fixes the number of steps."""

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import pliant

MODULES = {
    "lstm": lambda: nn.LSTM(3, 5, 2, bidirectional=True, batch_first=True),
    "gru": lambda: nn.GRU(3, 5, 2),
    "relu": lambda: nn.RNN(3, 5, nonlinearity="relu", bias=False),
    "tanh": lambda: nn.RNN(3, 5, bidirectional=True),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", [name if name == "lstm" else pytest.param(name, marks=pytest.mark.full) for name in MODULES]
)
def test_matches_eager(name):
    torch.manual_seed(0)
    module = MODULES[name]().eval()
    free = {int(not module.batch_first): Dim("batch")}
    model = pliant.compile(torch.export.export(module, (torch.randn(4, 4, 3),), dynamic_shapes=(free,)))
    for batch in [1, 2, 17]:
        x = torch.randn(batch, 4, 3) if module.batch_first else torch.randn(4, batch, 3)
        assert_close(model(x), module(x), rtol=1e-4, atol=1e-5)
