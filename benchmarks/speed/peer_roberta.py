"""transformers' RoBERTa on batches sorted by length, and PyTorch's matrix product."""

import json

import numpy as np
import torch
import transformers

from . import arithmetic
from .worker import Job
from .workloads import ENCODER, MATRICES

_BATCH_TOKENS = 512


def embed(job: Job, dtype: str, compiled: bool = False) -> None:
    """Each program's mean last state, from tokens that are already padded into batches."""
    texts = json.loads((job.folder / "programs.json").read_text())["windows"]
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(
        ENCODER, dtype=getattr(torch, dtype), add_pooling_layer=False, use_safetensors=True
    ).eval()
    batches = _batches(texts, model.config.pad_token_id)
    lengths = torch.tensor([sum(map(len, text)) for text in texts])
    if compiled:  # Every layer shares one compilation. Freezing packs the weights for oneDNN.
        model.encoder.compile(dynamic=True, options={"freezing": True})

    @torch.no_grad()
    def means() -> np.ndarray:
        sums = torch.zeros(len(texts), model.config.hidden_size)
        for owners, tokens in batches:
            real = tokens != model.config.pad_token_id
            states = model(tokens, attention_mask=real).last_hidden_state
            sums.index_add_(0, owners, (states.float() * real[..., None]).sum(1))
        return (sums / lengths[:, None]).numpy()

    job.notes |= {"flops": arithmetic.roberta_flops(texts), "tokens": int(lengths.sum())}
    job.notes["transformers"] = transformers.__version__
    job.start()
    job.check(means=means())
    while True:
        job.lap()
        means()


def matmul(job: Job, dtype: str) -> None:
    """One product."""
    m, k, n = MATRICES
    a, b = (torch.randn(shape, dtype=getattr(torch, dtype)) for shape in ((m, k), (n, k)))
    job.notes |= {"flops": 2 * m * k * n, "dtype": dtype}
    job.start()
    while True:
        torch.nn.functional.linear(a, b)
        job.lap()


def _batches(texts: list[list[list[int]]], pad: int) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Each batch's texts [n] and tokens [n, length], from the longest windows down."""
    windows = [(i, torch.tensor(window)) for i, text in enumerate(texts) for window in text]
    windows.sort(key=lambda pair: -len(pair[1]))
    batches = []
    while windows:
        size = max(_BATCH_TOKENS // len(windows[0][1]), 2)
        (owners, rows), windows = zip(*windows[:size], strict=True), windows[size:]
        tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=pad)
        batches.append((torch.tensor(owners), tokens))
    return batches
