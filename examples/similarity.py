"""Compiles MiniLM once, and compares sentences of different lengths with the one compiled file.

usage: python similarity.py [OUT.pliant]
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import pliant

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
QUERY = "How do I bake bread?"
SENTENCES = [
    "Sourdough.",
    "The train is late again.",
    "Knead the dough, let it rise, and put the loaf in a hot oven.",
    "A compiler turns a program into machine code, and a good one also explains what is wrong with it.",
    "Mix flour, water, salt and yeast the night before; in the morning, shape the dough, leave it under a "
    "cloth for an hour, and bake it until the crust is dark and it sounds hollow when you tap it.",
]


def embed(model: pliant.Model, token_ids: list[int]) -> Any:
    """The mean of the tokens' vectors, at length 1."""
    ids = np.array([token_ids], dtype=np.int64)
    hidden = model(input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=np.zeros_like(ids))
    mean = hidden[0].mean(axis=0)
    return mean / np.linalg.norm(mean)


def main() -> None:
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "minilm.pliant")
    source = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.no_padding()

    start = time.perf_counter()
    pliant.compile(source).save(path)
    print(f"Compiled {REPOSITORY} into {path} in {time.perf_counter() - start:.1f} s.\n")

    model = pliant.load(path)
    query = embed(model, tokenizer.encode(QUERY).ids)
    print(f"similarity  tokens     ms  to {QUERY!r}")
    for sentence in SENTENCES:
        ids = tokenizer.encode(sentence).ids
        start = time.perf_counter()
        vector = embed(model, ids)
        milliseconds = 1000 * (time.perf_counter() - start)
        shown = sentence if len(sentence) <= 70 else sentence[:67] + "..."
        print(f"{vector @ query:10.3f}  {len(ids):6}  {milliseconds:5.1f}  {shown}")


if __name__ == "__main__":
    main()
