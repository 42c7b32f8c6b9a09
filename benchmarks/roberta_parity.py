#!/usr/bin/env python3
"""Compares RoBERTa's hidden states with those of transformers' PyTorch model. It needs torch.

benchmarks/roberta_parity.py --data_dir=DIR

PyTorch gets the programs as a padded batch, and this library gets them packed into blocks.
"""

import dataclasses
import sys
import time

import numpy as np
import torch
import transformers
from absl import app, flags

from metalearn.data import read_rubric_set
from metalearn.prototransformer import Encoder, load_encoder

FLAGS = flags.FLAGS
flags.DEFINE_string("data_dir", None, "A data set in the feedback layout.", required=True)
flags.DEFINE_string("encoder", "FacebookAI/roberta-base", "A folder or a hub name.")
flags.DEFINE_integer("programs", 12, "How many, evenly spread from the shortest to the longest.", 1)

TOLERANCE = 1e-3


def reference_states(windows: list[np.ndarray], pad_id: int) -> list[np.ndarray]:
    """PyTorch's float32 states [length, layers + 1, width] for each window."""
    model = transformers.AutoModel.from_pretrained(FLAGS.encoder, use_safetensors=True).float()
    rows = [torch.tensor(window, dtype=torch.long) for window in windows]
    tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=pad_id)
    with torch.no_grad():
        outputs = model.eval()(tokens, attention_mask=tokens != pad_id, output_hidden_states=True)
    states = torch.stack(outputs.hidden_states, 2).numpy()
    return [row[: len(window)] for row, window in zip(states, windows, strict=True)]


def our_states(encoder: Encoder, windows: list[np.ndarray]) -> list[np.ndarray]:
    states = dict(encoder.token_states(windows))
    return [states[i] for i in range(len(windows))]


def main(argv: list[str]) -> None:
    questions = read_rubric_set(FLAGS.data_dir).questions.values()
    texts = sorted({s.text for q in questions for s in q.submissions}, key=lambda t: (len(t), t))
    chosen = [texts[i] for i in np.linspace(0, len(texts) - 1, FLAGS.programs, dtype=int)]
    encoder = load_encoder(FLAGS.encoder, dtype="float32")
    windows = [window for text in chosen for window in encoder.tokenizer.windows(text)]
    expected = np.concatenate(reference_states(windows, encoder.config.pad_id))
    print(f"{FLAGS.encoder}: {len(chosen)} programs, {len(expected)} tokens, every layer")
    worst = {}
    for dtype in ("float32", "bfloat16"):  # Forced, even on a CPU that is slower in bfloat16.
        typed = dataclasses.replace(
            encoder, config=dataclasses.replace(encoder.config, dtype=dtype)
        )
        our_states(typed, windows[:1])
        started = time.process_time()
        states = np.concatenate(our_states(typed, windows))
        speed, errors = len(states) / (time.process_time() - started), np.abs(states - expected)
        worst[dtype] = errors.max()
        print(
            f"{dtype:<9} largest difference {errors.max():.1e}, mean {errors.mean():.1e}, "
            f"{speed:.0f} tokens a CPU second"
        )
    if not worst["float32"] <= TOLERANCE:
        sys.exit(f"The float32 states differ by more than {TOLERANCE}")


if __name__ == "__main__":
    app.run(main)
