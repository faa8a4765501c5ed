"""Files that earlier releases wrote still open and run."""

import platform
from pathlib import Path

import numpy as np
import pytest

import pliant


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the files hold x86-64 code")
@pytest.mark.parametrize("version", [1])
def test_a_released_file_runs(version):
    model = pliant.load(Path(__file__).parent / "formats" / f"version{version}.pliant")
    x, past = np.array([[1, 1], [0, 2]], np.float32), np.zeros((1, 3), np.float32)
    longer, steps = model(x, np.array(1), past)
    assert longer.tolist() == [[0, 0, 0], [5, 7, 10], [8, 10, 14]]
    assert steps.tolist() == [4, 2, 1]
    with pytest.raises(pliant.RunError, match="index 2 is outside"):
        model(x, np.array(2), longer)
