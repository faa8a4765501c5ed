"""Fourier transforms and the complex tensors between them, against eager PyTorch."""

import pytest
import torch
from torch import fft
from torch.testing import assert_close

import pliant
from torch_testing import refusal, rows_program

pytestmark = pytest.mark.filterwarnings("ignore")


def transforms(x):
    return (
        fft.rfft(x, n=7, norm="ortho"),
        fft.fft(x, dim=0),
        fft.ifft(fft.rfft2(x), norm="forward"),
        fft.ihfft2(x.double()),
        fft.irfft(x, n=5),
        fft.irfft2(torch.complex(x, x.flip(0)), norm="ortho"),
        fft.hfft(fft.rfft(x)),
        torch.stft(x, 4, 2, window=torch.arange(4.0), return_complex=True),
    )


def arithmetic(x):
    z, w = torch.view_as_complex(x.reshape(-1, 2, 2)), torch.complex(x[:, :1], x[0, :2])
    return z * w.conj(), z / w, 2 - z / 3, x[:, 2:] * z + 1, -z.sum(0), z.abs(), z.angle(), z.real, z.imag


def moves(x):
    z = torch.complex(x, x * x)
    padded = torch.nn.functional.pad(z, (1, 2), value=3)
    return (*z.t().split(3), z[-1, 1].flip(0), z[:, None, 1::2], z.reshape(-1), fft.fftshift(z, -1), padded)


def view_follows_a_write(x):
    y = x.reshape(-1, 2) + 1
    z = torch.view_as_complex(y)[1:]
    y.mul_(2)
    return (z,)


@pytest.mark.parametrize("function", [transforms, arithmetic, moves, view_follows_a_write])
def test_complex_results_match_eager(function):
    def real(x):
        return [torch.view_as_real(y.resolve_conj()) if y.is_complex() else y for y in function(x)]

    torch.manual_seed(0)
    model = pliant.compile(rows_program(real))
    for rows in (1, 2, 7):
        x = torch.randn(rows, 4)
        assert_close(model(x), real(x), rtol=1e-5, atol=1e-5)


def test_a_transform_of_no_rows_is_empty():
    model = pliant.compile(rows_program(lambda x: fft.irfft(fft.rfft(x), n=6)))
    assert model(torch.zeros(0, 4)).shape == (0, 6)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: fft.rfft(x), "outputs cannot hold complex numbers"),
        (lambda x: fft.rfft(x).exp().real, "does not support complex numbers"),
        (lambda x: torch.cat([fft.rfft(x)] * 2).real, "does not support complex numbers"),
        (lambda x: fft.rfft(x).to(torch.bool), "must be complex"),
        (lambda x: torch.complex(x, x).conj().real.add_(1), "in place"),
    ],
)
def test_the_rest_is_refused(function, words):
    assert words in refusal(rows_program(function))
