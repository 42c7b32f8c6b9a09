#!/usr/bin/env python3
"""Ambiguous attribute classification: the VMAML paper's Table 2 and Figure 2.

    experiments/vmaml_celeba.py --flagfile=experiments/flags/celeba_cpu.cfg --data_dir=DIR

DIR holds CelebA, or any images with a table of attributes (docs/attribute-data.md).
"""

import zlib
from typing import Any

import common
import jax
import methods
from absl import flags

from metalearn import data, plots, protocols

FLAGS = flags.FLAGS
flags.DEFINE_integer("drawn_faces", 0, "Use this many faces drawn in code, not --data_dir.", 0)
flags.DEFINE_list("attributes", None, "The attributes to use. Default: all.")
flags.DEFINE_enum("flips", "none", ["none", "horizontal", "dihedral"], "Training augmentation.")
flags.DEFINE_integer("shifts", 0, "Move training images by up to this many pixels.", 0)
flags.DEFINE_enum(
    "protocol",
    "published",
    ["published", "exclusive", "conflicting"],
    "What a mode's positives and negatives are (docs/episodes.md).",
)
flags.DEFINE_bool("new_attributes", True, "Test on attributes that training never saw.")
flags.DEFINE_integer("shots", 5, "Support images a class.", 1)
flags.DEFINE_integer("queries", 15, "Query images a class in training.", 1)
flags.DEFINE_integer("test_queries", 5, "Query images a class and mode in evaluation.", 1)
flags.DEFINE_bool("concatenate", False, "VMAML: join a class's features rather than average them.")
methods.define_image_flags(image_size=84)


def read_images() -> data.AttributeSet:
    if bool(FLAGS.data_dir) == bool(FLAGS.drawn_faces):
        raise ValueError(
            "Give either --data_dir, the folder of your images, or --drawn_faces, which "
            "celeba_demo.cfg sets and --drawn_faces=0 switches off."
        )
    if FLAGS.drawn_faces:
        if FLAGS.attributes:
            raise ValueError("--attributes applies to --data_dir, not to drawn faces")
        return data.draw_faces(FLAGS.drawn_faces, image_size=FLAGS.image_size)
    return data.read_attribute_set(
        FLAGS.data_dir,
        image_size=FLAGS.image_size,
        attributes=FLAGS.attributes,
        cache_dir=FLAGS.cache_dir,
    )


def main() -> None:
    images = read_images()
    task: dict[str, Any] = {
        name: FLAGS[name].value for name in ("shots", "protocol", "new_attributes")
    }
    episodes = data.attribute_episodes(images, "train", queries=FLAGS.queries, **task)
    episodes = data.with_shifts(data.with_flips(episodes, FLAGS.flips), FLAGS.shifts)
    validation = data.ambiguous_tasks(images, "validation", queries=FLAGS.test_queries, **task)
    test = data.ambiguous_tasks(images, "test", queries=FLAGS.test_queries, **task)

    recipe = methods.recipe(
        ways=2,
        labels=len(images.category_names),
        joined_shots=FLAGS.shots if FLAGS.concatenate else None,
    )
    learner, use_labels = recipe.build(), recipe.uses_labels

    def validate(params: Any) -> dict[str, Any]:
        scores = protocols.attribute_report(
            learner,
            params,
            validation,
            use_labels=use_labels,
            tasks=FLAGS.validation_tasks,
            seed=common.VALIDATION_SEED,
        )
        return {"loss": 1 - (scores["accuracy"].mean + scores["mode_accuracy"].mean) / 2, **scores}

    parts = images.values, images.image_split, images.categories, images.attribute_split
    checksum = zlib.crc32(b"".join(part.tobytes() for part in parts if part is not None))
    identity = f"{len(images.values)} images, attribute table {checksum:08x}"
    params = common.train(learner, episodes, validate, recipe=recipe, data=identity)

    which = {"tasks": FLAGS.test_tasks, "seed": common.TEST_SEED}
    scores = protocols.attribute_report(learner, params, test, use_labels=use_labels, **which)
    control = protocols.noise_control(learner, params, test, **which)
    curve = [{"scale": s, **{k: v.mean for k, v in point.items()}} for s, point in control.items()]
    matched = protocols.accuracy_at(control, scores["coverage"].mean)
    metrics = {"steering_gain": None, **scores, "noise_control_accuracy": matched}
    common.report(metrics, noise_control=curve)
    for scale, point in control.items():
        print(
            f"noise control × {scale:<5} accuracy {point['accuracy']}  coverage {point['coverage']}"
        )

    key = jax.random.key(common.TEST_SEED)
    example = jax.jit(lambda test: test(key))(test)
    logits, _ = jax.jit(protocols.mode_logits, static_argnums=0)(learner, params, key, example)
    out = common.workdir()
    plots.classifier_figure(example, logits, images.names).savefig(out / "classifiers.png")
    plots.noise_control_figure(FLAGS.method, scores, control).savefig(out / "noise_control.png")
    print(f"The pictures are classifiers.png and noise_control.png in {out}")


if __name__ == "__main__":
    methods.run(main)
