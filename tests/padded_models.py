"""A small transformer whose mask and whose use of the last layer can each be spelled in several ways."""

import warnings

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

import zoo

WIDTH, HEADS, WORDS, LONGEST = 32, 4, 50, 300
POISON = WORDS - 1  # its embedding is NaN, so it shows wherever its row is computed and used
PENALTIES = {"inf": -torch.inf, "lowest": torch.finfo(torch.float32).min, "10000": -10000.0}


def attend(q, k, v, visible, causal, style):
    """`visible` is [batch, 1, 1, keys], and `causal` is [queries, keys] or None."""
    joined = visible if causal is None else visible & causal
    kind, _, penalty = style.partition(":")
    if kind == "bool":
        return F.scaled_dot_product_attention(q, k, v, joined)
    scores = q @ k.transpose(2, 3) / (WIDTH // HEADS) ** 0.5
    if kind == "fill":
        scores = scores.masked_fill(~joined, PENALTIES[penalty])
    elif kind == "add":
        scores = scores + torch.where(joined, 0.0, PENALTIES[penalty])
    else:
        if causal is not None:
            scores = torch.where(causal, scores, PENALTIES["lowest"])
        scores = scores + (1.0 - visible.float()) * PENALTIES[penalty]
    return scores.softmax(-1) @ v


class Layer(nn.Module):
    def __init__(self, key_heads, gain):
        super().__init__()
        self.key_heads, self.gain = key_heads, gain
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.query, self.out = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.key, self.value = (nn.Linear(WIDTH, WIDTH // HEADS * key_heads) for _ in range(2))
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 48), nn.GELU(), nn.Linear(48, WIDTH))

    def forward(self, x, *mask):
        def heads(y, count):
            y = y.unflatten(2, (count, WIDTH // HEADS)).transpose(1, 2)
            return y[:, :, None].expand(-1, -1, HEADS // count, -1, -1).flatten(1, 2)

        q, k = heads(self.query(x) * self.gain, HEADS), heads(self.key(x), self.key_heads)
        mixed = attend(q, k, heads(self.value(x), self.key_heads), *mask)
        x = self.norms[0](x + self.out(mixed.transpose(1, 2).flatten(2)))
        return self.norms[1](x + self.mlp(x))


ENDINGS = {
    "mean": lambda x, mask: (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1),
    "max": lambda x, mask: x.masked_fill(mask[..., None] == 0, -1e9).amax(1),
    "first": lambda x, mask: x[:, 0].tanh(),
    "last": lambda x, mask: x[:, -1:],
    "picked": lambda x, mask: x[torch.arange(x.shape[0]), (mask.sum(1) - 1).clamp(min=0)],
    "weighted": lambda x, mask: x * mask[..., None],
    "unmasked": lambda x, mask: x.mean(1),
    "all": lambda x, mask: x,
}


class Transformer(nn.Module):
    """With `vectors`, it takes its first layer's input as it is, with no embedding and no norm."""

    def __init__(self, style, ending, *, causal=False, key_heads=HEADS, gain=1.0, vectors=False):
        super().__init__()
        torch.manual_seed(0)
        self.style, self.ending, self.causal, self.vectors = style, ending, causal, vectors
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(LONGEST, WIDTH)
        self.words.weight.data[POISON] = torch.nan
        self.norm = nn.LayerNorm(WIDTH)
        self.layers = nn.ModuleList(Layer(key_heads, gain) for _ in range(2))

    def forward(self, tokens, mask):
        places = torch.arange(mask.shape[1])
        x = tokens if self.vectors else self.norm(self.words(tokens) + self.places(places))
        causal = places[None] <= places[:, None] if self.causal else None
        for layer in self.layers:
            x = layer(x, mask[:, None, None] != 0, causal, self.style)
        return ENDINGS[self.ending](x, mask)


def exported(folder, style, ending, *, dynamo=False, axes=zoo.TEXT_AXES, example=(2, 9), **options):
    model = Transformer(style, ending, **options)
    tokens = torch.ones(*example, WIDTH) if model.vectors else torch.ones(example, dtype=torch.int64)
    inputs = {"tokens": tokens, "mask": torch.ones(example, dtype=torch.int64)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return zoo.export(model, inputs, axes, folder / "model.onnx", dynamo=dynamo)


def masks(length, random):
    """Right padding, left padding, holes, none, and one live token."""
    places, cut = np.arange(length), random.integers(1, length + 1)
    holes = random.random(length) < 0.5
    holes[cut - 1] = True
    return np.array([places < cut, places >= length - cut, holes, places >= 0, places == cut - 1], np.int64)


def feed_for(mask, random):
    return {"tokens": random.integers(POISON, size=mask.shape), "mask": mask}
