#!/usr/bin/env python3
"""N-way classification on a benchmark such as CIFAR-FS or miniImageNet, or on your own classes.

    experiments/few_shot.py --flagfile=experiments/flags/cifar_fs_cpu.cfg --data_dir=DIR

It trains once, and tests with each of --test_shots. See docs/researchers/benchmarks.md.
"""

import dataclasses
import zlib
from collections.abc import Callable
from typing import Any

import backbones
import chance
import common
import feature_stage
import jax
import methods
import numpy as np
import setting_flags
from absl import flags

import metalearn
from metalearn import Episode, InputError, Learner, Recipe, data, ops, plots, training
from metalearn.metrics import Estimate

Sampler = Callable[[jax.Array], Episode]

FLAGS = flags.FLAGS
flags.DEFINE_enum(
    "benchmark",
    "none",
    ["none", *data.BENCHMARKS],
    "The benchmark that --data_dir holds. It sets --image_size, and the counts are checked.",
    case_sensitive=False,
)
flags.DEFINE_string("split_file", None, "Each class's split: a table, JSON or a folder of lists.")
flags.DEFINE_integer("ways", 5, "Classes a task.", 2)
flags.DEFINE_integer("train_ways", None, "Classes a training task. Default: --ways.", 2)
flags.DEFINE_integer("shots", 1, "Support images a class in training.", 1)
flags.DEFINE_list("test_shots", ["1", "5"], "Those in evaluation, each in turn. Empty is --shots.")
flags.DEFINE_integer("queries", 5, "Query images a class in training.", 1)
flags.DEFINE_integer("test_queries", 15, "Query images a class in evaluation.", 1)
flags.DEFINE_bool("pile", True, "Whether transductive sees a task's queries, without labels.")
flags.DEFINE_bool("test", True, "Test at the end. Use --notest while you choose settings.")
flags.DEFINE_integer("seen_images", None, "Read this many of each class but the test's.", 2)
flags.DEFINE_bool("rotations", False, "Make four classes of each by quarter turns, in every split.")
flags.DEFINE_bool("train_rotations", False, "Do so with the training classes alone.")
flags.DEFINE_enum("flips", "none", ["none", "horizontal", "dihedral"], "Training augmentation.")
flags.DEFINE_integer("crop", 0, "Pad training images by this many pixels, and crop at random.", 0)
flags.DEFINE_float("jitter", 0, "The amount of data.with_jitter in training.", 0)
flags.DEFINE_float("warp", 0, "The amount of data.with_warps in training.", 0)
flags.DEFINE_bool("symmetric", False, "Average the learned features with the mirror image's.")
methods.define_image_flags(image_size=84)
FLAGS.set_default("image_size", None)
FLAGS.set_default("method", "protonet")
common.may_change("test", "split_file")

BASELINES = "class_means", "linear_probe", "fine_tune", "transductive"
"""These are meta-trained only if --steps is given."""
FIXED_HEADS = "maml", "maml_plus_plus", "platipus", "reptile", "imaml"


def read_recipe() -> Recipe:
    recipe = methods.recipe(ways=FLAGS.ways)
    if recipe.uses_labels:
        raise InputError(
            f"{FLAGS.method} needs weak labels, and classes have none. "
            "Use vmaml_wo or vmaml_mixture_wo."
        )
    if FLAGS.backbone:
        augmentation = ["flips", "crop", "jitter", "warp", "symmetric"]
        setting_flags.unread(augmentation, "a backbone's features are cached")
    elif not FLAGS.feature_steps:
        setting_flags.unread(["symmetric"], "no features are learned first")
    if FLAGS.train_ways not in (None, FLAGS.ways) and FLAGS.method in FIXED_HEADS:
        raise InputError(f"{FLAGS.method} has a head of fixed size, so --train_ways must be --ways")
    if FLAGS.method in BASELINES and not FLAGS["steps"].present:
        FLAGS["steps"].value = 0
    if not (FLAGS.steps or FLAGS.feature_steps or FLAGS.backbone):
        raise InputError(f"{FLAGS.method} would learn nothing. Give --feature_steps or --backbone")
    if FLAGS.rotations and (FLAGS.train_rotations or FLAGS.benchmark != "none"):
        raise InputError("--rotations changes the test classes too. Use --train_rotations alone")
    recipe.build()  # A bad value is refused before the images are read.
    return recipe


def test_shots() -> list[int]:
    if not all(shots.isdecimal() and int(shots) for shots in FLAGS.test_shots):
        raise InputError(f"--test_shots must be positive numbers such as 1,5: {FLAGS.test_shots}")
    return sorted(set(map(int, FLAGS.test_shots))) or [FLAGS.shots]


def read_images() -> data.ClassSet:
    if not FLAGS.data_dir:
        raise InputError("Give --data_dir: a benchmark, Omniglot, or a folder of class folders")
    benchmark = data.BENCHMARKS.get(FLAGS.benchmark)
    FLAGS["image_size"].value = FLAGS.image_size or (benchmark.image_size if benchmark else 84)
    size = backbones.image_size()
    if FLAGS.backbone and FLAGS.benchmark in ("cifar_fs", "fc100"):
        size = min(size, 32)  # They are enlarged as the backbone reads them.
    options = {"image_size": size, "split_file": FLAGS.split_file, "cache_dir": FLAGS.cache_dir}
    if benchmark:
        return data.read_benchmark(FLAGS.benchmark, FLAGS.data_dir, **options)
    return data.read_class_set(FLAGS.data_dir, **options)


def divided(images: data.ClassSet) -> tuple[data.ClassSet, data.ClassSet]:
    """The images to train and validate on, and those to test on, if it saves work to part them."""
    if not (FLAGS.backbone or FLAGS.seen_images):
        return images, images
    chosen = np.zeros(len(images.labels), bool)
    for label in np.flatnonzero(images.class_split != 2):
        rows = np.random.default_rng(label).permutation(np.flatnonzero(images.labels == label))
        chosen[rows[: FLAGS.seen_images]] = True
    seen, held_out = (
        dataclasses.replace(images, images=images.images[rows], labels=images.labels[rows])
        for rows in (chosen, images.class_split[images.labels] == 2)
    )
    return seen, held_out


def sampler(images: data.ClassSet, split: str, shots: int) -> Sampler:
    training = split == "train"
    return data.class_set_episodes(
        images,
        split,
        ways=(training and FLAGS.train_ways) or FLAGS.ways,
        shots=shots,
        queries=FLAGS.queries if training else FLAGS.test_queries,
        rotations=FLAGS.rotations and not (FLAGS.backbone or FLAGS.feature_steps),
    )


def piled(episodes: Sampler) -> Sampler:
    return data.with_pile(episodes) if FLAGS.method == "transductive" and FLAGS.pile else episodes


def augmented(episodes: Sampler) -> Sampler:
    if FLAGS.backbone:
        return episodes
    episodes = data.with_crops(data.with_warps(episodes, FLAGS.warp), FLAGS.crop)
    episodes = episodes if FLAGS.flips == "none" else data.with_flips(episodes, FLAGS.flips)
    return data.with_jitter(episodes, FLAGS.jitter)


def evaluator(
    learner: Learner, images: data.ClassSet, split: str, tasks: int, seed: int
) -> Callable[[Any], dict[str, Estimate]]:
    """`params ->` the accuracy and NLL with each of --test_shots, and their means over those."""
    on_query = training.query_score(learner, {"accuracy": ops.accuracy, "nll": ops.cross_entropy})
    samplers = {shots: piled(sampler(images, split, shots)) for shots in test_shots()}

    def score(inputs: Any, key: jax.Array, task_key: jax.Array) -> Any:
        params, samplers = inputs  # Tasks are drawn as they are scored, so memory stays flat.
        each = {shots: on_query(params, key, draw(task_key)) for shots, draw in samplers.items()}
        means = jax.tree.map(lambda *values: sum(values) / len(values), *each.values())
        return means | {f"{name}_{k}_shot": each[k][name] for k in each for name in means}

    keys = jax.random.split(jax.random.key(seed), tasks)
    return lambda params: metalearn.evaluate(
        score, (params, samplers), keys, batch_size=FLAGS.chunk_size
    )


def main() -> None:
    recipe, most_shots, images = read_recipe(), test_shots()[-1], read_images()
    checksum = zlib.crc32(images.labels.tobytes() + images.class_split.tobytes())
    identity = f"{len(images.labels)} images, classes {checksum:08x}"
    if FLAGS.train_rotations or (FLAGS.rotations and (FLAGS.backbone or FLAGS.feature_steps)):
        images = data.with_rotations(images, only_training=FLAGS.train_rotations)
    known, symmetric = len(data.known_columns(images)), FLAGS.symmetric and not FLAGS.backbone
    recipe = feature_stage.planned(recipe, known, symmetric=symmetric)
    seen, held_out = divided(images)
    is_divided = seen is not held_out

    # A split with too few images is refused before any long work.
    needs = [("train", seen, FLAGS.shots), ("validation", seen, most_shots)]
    for split, part, shots in [*needs, ("test", held_out, most_shots)]:
        sampler(dataclasses.replace(part, images=part.images[:, :1, :1]), split, shots)

    seen = backbones.with_features(seen, recipe)
    # Only Omniglot is read as one channel, and with bright ink.
    inputs = training.ModelInputs(
        shape=feature_stage.input_shape(seen),
        image_size=backbones.image_size(),
        inverted=seen.images.shape[3] == 1,
    )
    seen, features = feature_stage.learn(seen, recipe, augmented, identity)
    learner, episodes = recipe.build(features), sampler(seen, "train", FLAGS.shots)
    episodes = piled(augmented(episodes) if seen.features is None else episodes)
    validation = evaluator(
        learner, seen, "validation", FLAGS.validation_tasks, common.VALIDATION_SEED
    )
    validations: dict[str, dict[str, Estimate]] = {}

    def validate(params: Any) -> dict[str, Any]:
        if (name := data.checksum(params)) not in validations:
            validations[name] = validation(params)
        return {"loss": 1 - validations[name]["accuracy"].mean, **validations[name]}

    trainee = recipe.replace(ways=FLAGS.train_ways or FLAGS.ways).build(features)
    params = None if recipe.known else backbones.initial_params(trainee.init, episodes)
    guessing = chance.Chance("accuracy", 1 / FLAGS.ways)
    verdict: chance.Verdict | None
    if FLAGS.steps:
        params, verdict = common.train(
            trainee,
            episodes,
            validate,
            chance_level=guessing,
            pictures=seen.images,
            recipe=recipe,
            inputs=inputs,
            params=params,
            data=identity,
        )
    else:
        common.start_untrained()
        start = jax.jit(lambda episodes, key: learner.init(key, episodes(key)))
        params = params or start(episodes, jax.random.key(FLAGS.seed))
        metalearn.save(common.workdir(), params, recipe=recipe, inputs=inputs)
        verdict = chance.judge(guessing, validate(params))

    validated = {name: value for name, value in validate(params).items() if name != "loss"}
    scores: dict[str, Estimate | None] = dict.fromkeys(validated)
    if FLAGS.test:
        if is_divided:
            held_out = feature_stage.cached(
                backbones.with_features(held_out, recipe), recipe, features
            )
        else:
            held_out = seen
        scores |= evaluator(learner, held_out, "test", FLAGS.test_tasks, common.TEST_SEED)(params)
        draw_episode(learner, params, held_out)
    if images.split_source == "hashed":
        print("The classes were split by a hash of their names, so this is no benchmark's result.")
    common.report(
        {f"validation_{name}": value for name, value in validated.items() if "accuracy" in name}
        | scores,
        verdict,
        test_tasks=FLAGS.test_tasks,
        benchmark=images.benchmark,
        split=images.split_source,
        **feature_stage.budget(recipe),
    )
    chance.insist(verdict)


def draw_episode(learner: Learner, params: Any, images: data.ClassSet) -> None:
    draw, shots = jax.jit(lambda episodes: episodes(jax.random.key(0))), test_shots()[0]
    support, query, side = draw(piled(sampler(images, "test", shots)))
    solution, _ = jax.jit(learner.adapt)(params, jax.random.key(0), support, side)
    logits = jax.jit(learner.predict)(params, solution, query.x)
    pixels = sampler(dataclasses.replace(images, features=None), "test", shots)
    figure = common.workdir() / "episode.png"
    plots.episode_figure(draw(pixels), logits).savefig(figure)
    print(f"The picture is in {figure}")


if __name__ == "__main__":
    methods.run(main, "classification")
