"""transformers' RoBERTa and DINOv2, and PyTorch's matrix product."""

import json
from typing import Any

import numpy as np
import torch
import transformers

from . import arithmetic
from .worker import Job
from .workloads import BACKBONE, ENCODER, MATRICES

_BATCH_TOKENS = 512


def embed(job: Job, dtype: str, compiled: bool = False) -> None:
    """Each program's mean last state, from tokens that are already in batches sorted by length."""
    texts = json.loads((job.folder / "programs.json").read_text())["windows"]
    model = _load(ENCODER, dtype=getattr(torch, dtype), add_pooling_layer=False)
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
        return (sums / lengths[:, None]).cpu().numpy()

    job.notes |= {"flops": arithmetic.roberta_flops(texts), "tokens": int(lengths.sum())}
    job.notes["transformers"] = transformers.__version__
    job.start()
    job.check(means=means())
    while True:
        job.lap()
        means()


def features(job: Job, compiled: bool = False) -> None:
    """DINOv2's tokens from pixels."""
    images, model = torch.tensor(job.arrays("pictures")["images"]), _load(BACKBONE)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    if compiled:
        model.encoder.compile(options={"freezing": True})

    @torch.no_grad()
    def tokens() -> np.ndarray:
        batches = ((images / 255 - mean) / std).permute(0, 3, 1, 2).chunk(2)
        return torch.cat([model(batch).last_hidden_state for batch in batches]).cpu().numpy()

    job.notes |= {"flops": arithmetic.dinov2_flops(), "transformers": transformers.__version__}
    job.start()
    job.check(tokens=tokens())
    while True:
        job.lap()
        tokens()


def matmul(job: Job, dtype: str) -> None:
    """One product."""
    m, k, n = MATRICES
    a, b = (torch.randn(shape, dtype=getattr(torch, dtype)) for shape in ((m, k), (n, k)))
    job.notes |= {"flops": 2 * m * k * n, "dtype": dtype}
    job.start()
    while True:
        torch.nn.functional.linear(a, b)
        job.lap()


def _load(name: str, **options: Any) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers.AutoModel.from_pretrained(name, use_safetensors=True, **options).eval()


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
