#!/usr/bin/env python3
"""Continues a RoBERTa's masked-token pre-training on a folder of unlabelled code.

experiments/pretrain.py --data_dir=DIR --encoder=FacebookAI/roberta-base --workdir=runs/code

The result is the folder WORKDIR/encoder, which serves wherever an encoder is named.
"""

import functools
import zlib

import common
from absl import flags

from metalearn import training
from metalearn.metrics import Estimate
from metalearn.nets.roberta_weights import random_weights, read_weights
from metalearn.prototransformer import pretraining
from metalearn.prototransformer.encoder import locate
from metalearn.prototransformer.tokens import Tokenizer

FLAGS = flags.FLAGS
flags.DEFINE_string("data_dir", None, "A folder of source files, at any depth.", required=True)
flags.DEFINE_list("suffixes", list(pretraining.SUFFIXES), "The endings of the files to read.")
flags.DEFINE_string("encoder", "FacebookAI/roberta-base", "A folder or a hub name to start from.")
flags.DEFINE_integer("layers", None, "How many of its layers to keep. Default: all.", 1)
flags.DEFINE_bool("pretrained", True, "Start from its weights rather than from random ones.")
flags.DEFINE_enum("dtype", "bfloat16", ["bfloat16", "float32"], "For matrix products.")
flags.DEFINE_integer("validation_blocks", 32, "Held-out blocks that choose the best weights.", 2)
FLAGS.set_default("steps", 1000)
FLAGS.set_default("batch_size", 8)  # Blocks of one window's length.
FLAGS.set_default("chunk_size", 1)
FLAGS.set_default("learning_rate", 5e-5)
FLAGS.set_default("weight_decay", 0.01)
FLAGS.set_default("validate_every", 100)


def main() -> None:
    source, config = locate(
        FLAGS.encoder, layers=FLAGS.layers, dtype=FLAGS.dtype, pretrained=FLAGS.pretrained
    )
    target = common.workdir() / "encoder"
    if target.resolve() == source.resolve():
        raise ValueError(f"The result would overwrite --encoder={source}. Use another --workdir.")
    tokenizer = Tokenizer(source, config)
    texts = pretraining.read_code(FLAGS.data_dir, FLAGS.suffixes)
    blocks, held_out = pretraining.split_corpus(texts, tokenizer, config.window)

    learner = pretraining.masked_token_learner(config)
    if FLAGS.pretrained:
        start = read_weights(source, config, head=True)
    else:
        start = random_weights(config, FLAGS.seed, head=True)

    tasks = training.sample_tasks(
        pretraining.masked_episodes(held_out, tokenizer, config),
        FLAGS.validation_blocks,
        seed=common.VALIDATION_SEED,
    )
    score = training.query_score(learner, pretraining.token_loss)
    validate = functools.partial(training.evaluate, score, tasks=tasks, batch_size=1)
    params = common.train(
        learner,
        pretraining.masked_episodes(blocks, tokenizer, config),
        validate,
        params=start,
        average=False,
        corpus=zlib.crc32(blocks.values.data),
    )

    pretraining.save_encoder(target, source, config, params)
    losses: dict[str, Estimate | None] = {
        "masked_loss_before": validate(start)["loss"],
        "masked_loss_after": validate(params)["loss"],
    }
    common.report(losses, training_tokens=int((blocks.segments >= 0).sum()))
    print(f"The encoder is in {target}")


if __name__ == "__main__":
    common.run(main)
