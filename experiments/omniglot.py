#!/usr/bin/env python3
"""N-way K-shot classification on Omniglot, or on any folder of class folders.

experiments/omniglot.py --flagfile=experiments/flags/omniglot_cpu.cfg --data_dir=DIR
"""

import dataclasses
import functools
import zlib
from typing import Any

import common
import jax
import methods
from absl import flags

import metalearn
from metalearn import data, ops, plots, training

FLAGS = flags.FLAGS
flags.DEFINE_integer("ways", 5, "Classes a task.", 2)
flags.DEFINE_integer("train_ways", None, "Classes a training task. Default: --ways.", 2)
flags.DEFINE_integer("shots", 1, "Support images a class.", 1)
flags.DEFINE_integer("queries", 5, "Query images a class in training.", 1)
flags.DEFINE_integer("test_queries", 5, "Query images a class in evaluation.", 1)
flags.DEFINE_bool("rotations", False, "Make four classes of each by quarter turns.")
methods.define_image_flags(image_size=28)
FLAGS.set_default("method", "protonet")


def main() -> None:
    recipe = methods.recipe()
    if recipe.uses_labels:
        raise ValueError(
            f"{FLAGS.method} needs weak labels, and classes have none. "
            "Use vmaml_wo or vmaml_mixture_wo."
        )
    train_ways = FLAGS.train_ways or FLAGS.ways
    if train_ways != FLAGS.ways and FLAGS.method in ("maml", "platipus"):
        raise ValueError(f"{FLAGS.method} has a head of fixed size, so --train_ways must be --ways")
    if not FLAGS.data_dir:
        raise ValueError("Give --data_dir: Omniglot, or a folder of class folders")
    images = data.read_class_set(
        FLAGS.data_dir, image_size=FLAGS.image_size, cache_dir=FLAGS.cache_dir
    )
    split = functools.partial(
        data.class_set_episodes, images, shots=FLAGS.shots, rotations=FLAGS.rotations
    )
    validation = split("validation", ways=FLAGS.ways, queries=FLAGS.test_queries)
    test = split("test", ways=FLAGS.ways, queries=FLAGS.test_queries)
    episodes = split("train", ways=train_ways, queries=FLAGS.queries)

    learner = recipe.build()
    on_query = training.query_score(learner, {"accuracy": ops.accuracy, "nll": ops.cross_entropy})

    def score(inputs: Any, key: jax.Array, task_key: jax.Array) -> Any:
        params, sampler = inputs  # Tasks are drawn as they are scored, so memory stays flat.
        return on_query(params, key, sampler(task_key))

    def evaluate(params: Any, sampler: Any, tasks: int, seed: int) -> dict[str, Any]:
        keys = jax.random.split(jax.random.key(seed), tasks)
        return metalearn.evaluate(score, (params, sampler), keys, batch_size=FLAGS.chunk_size or 16)

    def validate(params: Any) -> dict[str, Any]:
        scores = evaluate(params, validation, FLAGS.validation_tasks, common.VALIDATION_SEED)
        return {"loss": 1 - scores["accuracy"].mean, **scores}

    checksum = zlib.crc32(images.labels.tobytes() + images.class_split.tobytes())
    identity = f"{len(images.labels)} images, classes {checksum:08x}"
    trainee = dataclasses.replace(recipe, ways=train_ways).build()
    params = common.train(trainee, episodes, validate, recipe=recipe, data=identity)

    common.report(evaluate(params, test, FLAGS.test_tasks, common.TEST_SEED))

    support, query, _ = episode = jax.jit(lambda test: test(jax.random.key(0)))(test)
    solution, _ = jax.jit(learner.adapt)(params, jax.random.key(0), support)
    logits = jax.jit(learner.predict)(params, solution, query.x)
    figure = common.workdir() / "episode.png"
    plots.episode_figure(episode, logits).savefig(figure)
    print(f"The picture is in {figure}")


if __name__ == "__main__":
    methods.run(main)
