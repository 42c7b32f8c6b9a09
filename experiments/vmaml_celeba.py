#!/usr/bin/env python3
"""Ambiguous attribute classification: the VMAML paper's Table 2 and Figure 2.

    experiments/vmaml_celeba.py --flagfile=experiments/flags/celeba_cpu.cfg --data_dir=DIR

DIR holds CelebA, or any images with a table of attributes (docs/researchers/attribute-data.md).
"""

import contextlib
import dataclasses
import functools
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
from matplotlib.figure import Figure

from metalearn import InputError, Learner, Recipe, data, plots, protocols, training

PROTOCOLS = "published", "exclusive", "conflicting"

FLAGS = flags.FLAGS
flags.DEFINE_integer("drawn_faces", 0, "Use this many faces drawn in code, not --data_dir.", 0)
flags.DEFINE_list("attributes", None, "The attributes to use. Default: all.")
flags.DEFINE_enum("flips", "none", ["none", "horizontal", "dihedral"], "Training augmentation.")
flags.DEFINE_integer("shifts", 0, "Move training images by up to this many pixels.", 0)
flags.DEFINE_enum("protocol", "published", PROTOCOLS, "What a mode's positives and negatives are.")
flags.DEFINE_enum("train_protocol", None, PROTOCOLS, "That of training. Default: --protocol.")
flags.DEFINE_bool("new_attributes", True, "Test on attributes that training never saw.")
flags.DEFINE_list("test_attributes", None, "Hold these out in place of the data's test attributes.")
flags.DEFINE_bool("pooled_validation", False, "Validate on the training attributes as well.")
flags.DEFINE_integer("shots", 5, "Support images a class.", 1)
flags.DEFINE_integer("queries", 15, "Query images a class in training.", 1)
flags.DEFINE_integer("test_queries", 5, "Query images a class and mode in evaluation.", 1)
flags.DEFINE_bool("concatenate", False, "VMAML: join a class's features rather than average them.")
flags.DEFINE_bool("named", False, "VMAML: add hypotheses about the attributes of --feature_steps.")
flags.DEFINE_float("wanted_coverage", 1, "Checkpoints with less coverage are penalised.", 1, 3)
methods.define_image_flags(image_size=84)


COVERAGE_PRICE = 0.1
"""The accuracy that a checkpoint is docked for each mode by which it misses --wanted_coverage."""


def read_recipe() -> Recipe:
    recipe = methods.recipe(ways=2)
    if FLAGS.backbone:
        setting_flags.unread(["flips", "shifts"], "a backbone's features are cached")
    if "joined_shots" not in recipe.stored():
        setting_flags.unread(["concatenate"], f"{recipe.method} joins no features")
    elif FLAGS.concatenate:
        recipe = recipe.replace(joined_shots=FLAGS.shots)
    recipe.build()  # A bad value is refused before the images are read.
    return recipe


def fitted(recipe: Recipe, images: data.AttributeSet) -> tuple[Recipe, list[str]]:
    """`recipe` for the labels and attributes of `images`, and the names of those that it knows."""
    known = data.known_columns(images, new_attributes=FLAGS.new_attributes)
    recipe = recipe.replace(labels=len(images.category_names))
    flipped = FLAGS.flips != "none" and not FLAGS.backbone
    recipe = feature_stage.planned(recipe, len(known), symmetric=flipped)
    if not (recipe.known and recipe.method.startswith("vmaml")):
        setting_flags.unread(["named"], "it needs a VMAML and --feature_steps")
    elif FLAGS.named:
        recipe = recipe.replace(categories=images.categories[known].tolist())
    return recipe, [images.names[column] for column in known if recipe.known]


def read_images() -> data.AttributeSet:
    if bool(FLAGS.data_dir) == bool(FLAGS.drawn_faces):
        raise InputError(
            "Give either --data_dir, the folder of your images, or --drawn_faces, which "
            "celeba_demo.cfg sets and --drawn_faces=0 switches off."
        )
    if FLAGS.drawn_faces and FLAGS.attributes:
        raise InputError("--attributes applies to --data_dir, not to drawn faces")
    if FLAGS.test_attributes and not FLAGS.new_attributes:
        raise InputError(
            "--test_attributes are held out of training, so they need --new_attributes"
        )
    size = backbones.image_size()
    if FLAGS.drawn_faces:
        images = data.draw_faces(FLAGS.drawn_faces, image_size=size)
    else:
        images = data.read_attribute_set(
            FLAGS.data_dir, image_size=size, attributes=FLAGS.attributes, cache_dir=FLAGS.cache_dir
        )
    return data.hold_out(images, FLAGS.test_attributes) if FLAGS.test_attributes else images


def sampler(images: data.AttributeSet, split: str) -> Callable[[jax.Array], Any]:
    """Episodes of one mode for training, or else tasks with all three."""
    train, splits = split == "train", images.attribute_split
    if split == "validation" and FLAGS.pooled_validation and splits is not None:
        images = dataclasses.replace(images, attribute_split=splits.clip(min=1))
    return (data.attribute_episodes if train else data.ambiguous_tasks)(
        images,
        split,
        shots=FLAGS.shots,
        queries=FLAGS.queries if train else FLAGS.test_queries,
        protocol=(train and FLAGS.train_protocol) or FLAGS.protocol,
        new_attributes=FLAGS.new_attributes,
    )


def known_as_test(images: data.AttributeSet) -> data.AttributeSet:
    """`images` whose test is of new images of the training attributes."""
    split = np.where(images.attribute_split == 0, 2, 0).astype(np.int8)
    return dataclasses.replace(images, attribute_split=split)


def augmented(episodes: Callable[[jax.Array], Any]) -> Callable[[jax.Array], Any]:
    if FLAGS.backbone:
        return episodes
    return data.with_shifts(data.with_flips(episodes, FLAGS.flips), FLAGS.shifts)


def table_identity(images: data.AttributeSet) -> str:
    parts = images.values, images.image_split, images.categories, images.attribute_split
    checksum = zlib.crc32(b"".join(part.tobytes() for part in parts if part is not None))
    return f"{len(images.values)} images, attribute table {checksum:08x}"


def main() -> None:
    recipe, images = read_recipe(), read_images()
    recipe, known_names = fitted(recipe, images)
    if FLAGS.backbone or recipe.known:  # A split with too few images is refused early.
        blank = dataclasses.replace(images, features=np.zeros(len(images.values)))
        for split in ("train", "validation", "test"):
            sampler(blank, split)
    images = backbones.with_features(images, recipe, np.zeros(recipe.labels))
    inputs = training.ModelInputs(
        shape=feature_stage.input_shape(images),
        image_size=images.images.shape[1],
        label_names=images.category_names,
        known_names=tuple(known_names),
    )
    images, features = feature_stage.learn(
        images, recipe, augmented, table_identity(images), new_attributes=FLAGS.new_attributes
    )
    learner, episodes = recipe.build(features), sampler(images, "train")
    episodes = augmented(episodes) if images.features is None else episodes
    validation, test = sampler(images, "validation"), sampler(images, "test")
    report = functools.partial(protocols.attribute_report, learner, use_labels=recipe.uses_labels)

    def validate(params: Any) -> dict[str, Any]:
        scores = report(
            params,
            validation,
            tasks=FLAGS.validation_tasks,
            seed=common.VALIDATION_SEED,
            over_triples=False,
        )
        error = 1 - (scores["accuracy"].mean + scores["mode_accuracy"].mean) / 2
        shortfall = max(FLAGS.wanted_coverage - scores["coverage"].mean, 0)
        return {"loss": error + COVERAGE_PRICE * shortfall, **scores}

    params, verdict = common.train(
        learner,
        episodes,
        validate,
        chance_level=chance.Chance("mode_accuracy", 0.5),
        pictures=images.images,
        recipe=recipe,
        inputs=inputs,
        params=None if recipe.known else backbones.initial_params(learner.init, episodes),
        data=table_identity(images),
    )

    tasks, seed = FLAGS.test_tasks, common.TEST_SEED
    scores = report(params, test, tasks=tasks, seed=seed)
    coverage = scores["coverage"].mean
    try:
        control = protocols.noise_control(
            learner, params, test, tasks=tasks, seed=seed, near=coverage
        )
    except InputError as error:  # A plugin's learner need not have a head.
        control = {}
        print(f"There is no noise control. {error}")
    matched = protocols.accuracy_at(control, coverage) if control else None
    triples = protocols.count_triples(test, tasks=tasks, seed=seed)
    curve = [{"scale": s, **{k: v.mean for k, v in point.items()}} for s, point in control.items()]
    metrics = {"steering_gain": None, **scores, "noise_control_accuracy": matched}
    if FLAGS.protocol == "conflicting" and FLAGS.new_attributes:
        metrics["known_mode_accuracy"] = None
        with contextlib.suppress(InputError):  # The test images may fill no triple of these.
            known = sampler(known_as_test(images), "test")
            metrics["known_mode_accuracy"] = report(params, known, tasks=tasks, seed=seed)[
                "mode_accuracy"
            ]
    common.report(metrics, verdict, test_tasks=tasks, triples=triples, noise_control=curve)
    print(f"The 95% intervals are over {triples} triples of attributes.")

    out = common.workdir()
    draw_classifiers(learner, params, images, test).savefig(out / "classifiers.png")
    if control:
        plots.noise_control_figure(FLAGS.method, scores, control).savefig(out / "noise_control.png")
    print(f"The pictures are in {out}")
    chance.insist(verdict)


def draw_classifiers(
    learner: Learner, params: Any, images: data.AttributeSet, test: Callable[[jax.Array], Any]
) -> Figure:
    key = jax.random.key(common.TEST_SEED)
    draw = jax.jit(lambda tasks: tasks(key))
    logits, _ = jax.jit(protocols.mode_logits, static_argnums=0)(learner, params, key, draw(test))
    pixels = (
        test
        if images.features is None
        else sampler(dataclasses.replace(images, features=None), "test")
    )
    return plots.classifier_figure(draw(pixels), logits, images.names)


if __name__ == "__main__":
    methods.run(main, "classification")
