"""Helpers for the tests of exported programs, and programs that also seed the fuzzer."""

import io
import math
import zipfile

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import pliant


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def archive(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return file.getvalue()


def without_checksums(contents):
    """The archive as PyTorch's writer leaves it when it is told to compute none."""
    file = io.BytesIO()
    writer = torch._C.PyTorchFileWriter(file, False, 64)
    with zipfile.ZipFile(io.BytesIO(contents)) as old:
        for entry in old.infolist():
            writer.write_record(entry.filename.partition("/")[2], old.read(entry), entry.file_size)
    writer.write_end_of_file()
    return file.getvalue()


def with_free_rows(module, rows=5, dtype=None):
    return torch.export.export(
        module, (torch.randn(rows, 4, dtype=dtype),), dynamic_shapes=({0: Dim.DYNAMIC},)
    )


def rows_program(function, rows=5):
    return with_free_rows(Function(function), rows)


def refusal(source):
    with pytest.raises(pliant.CompileError) as caught:
        pliant.compile(source, emit="graph")
    return str(caught.value)


def write_to_slice(x):
    y = x.clone()
    column = y[:, 1]
    y[:, 1:3] *= 2
    y.t()[0].add_(column)
    y[:, ::2].neg_()
    return y, column


def write_to_copies(x):
    y = x + 1
    y.t().reshape(-1).zero_()
    y.t().contiguous().zero_()
    y.double().zero_()
    y.reshape(-1).mul_(2)
    y.contiguous().float().add_(1)
    return y


def write_beside_overlaps(x):
    y = x + 1
    row, sums = y.t()[0], torch.einsum("ij->i", y)
    same, _ = torch.broadcast_tensors(y, x[:, :1])
    same.mul_(2)
    return row, sums, torch.einsum("ij->ji", x + 2).neg_(), x.new_empty(1).resize_(3).fill_(5)


def write_by_index(x):
    y = x.clone()
    y[y < 0] = 0.5
    y[:, [3, 0]] += x[:, :2]
    y[x[:, 0] > 0] *= 3
    return y


def without_gradients(x):
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        y = x * 2
        y += 1
    return y


def masked_attention(x):
    mask = (x[:, 0] > 0)[:, None] & (x[:, 1] > -1)[None, :]
    return F.scaled_dot_product_attention(x[None, None], x[None, None], x[None, None], mask)


def count_positive(x):
    count = (x > 0).sum().item()
    torch._check(count >= 0)
    return torch.arange(count + 1) * count


def halve_until_small(x):
    return torch.while_loop(
        lambda steps, y: y.abs().sum() > 1, lambda steps, y: (steps + 1, y / 2), (torch.tensor(0), x)
    )


def promotions(x):
    whole, half = (x * 9).to(torch.int32), x.half()
    return (
        whole + 2.5,
        whole / 2,
        whole * torch.tensor(3),
        whole.to(torch.uint8) + whole.to(torch.int8),
        half * torch.tensor(2.0, dtype=torch.float64),
        half + x.bfloat16(),
        (x > 0) + (x > 1),
        (x > 0) * 2,
        whole > 0.5,
        (x > 0).sum(1),
        whole.sqrt(),
    )


PROGRAMS = {
    "floor_divide": lambda x: (x // 0.3, (x * 9).long() // -4, (x * 9).long() % -4, x.fmod(0.3)),
    "cat_skips_empty": lambda x: torch.cat([torch.empty(0), x, x.long()], 1),
    "sizes_as_numbers": lambda x: (
        x / math.sqrt(2) * (x.shape[0] / 3) ** 0.5,
        x.shape[0] // 2,
        x.numel() > 9,
    ),
    "masked_select": lambda x: (x[x > 0], torch.where(x > 1), x[x[:, 0] > 0].sum(0)),
    "padded_bags": lambda x: [
        F.embedding_bag((x.abs() % 1 * 3).long(), torch.eye(3), padding_idx=row) for row in (None, 0, -1)
    ],
    "huge_fill": lambda x: torch.nonzero_static(x > 0, size=9, fill_value=2**62),
    "cond": lambda x: torch.cond(x.sum() > 0, lambda y: y.exp(), lambda y: y.flip(1) - 1, (x,)),
    **{
        function.__name__: function
        for function in (
            write_to_slice,
            write_to_copies,
            write_beside_overlaps,
            write_by_index,
            without_gradients,
            masked_attention,
            count_positive,
            halve_until_small,
            promotions,
        )
    },
}
