"""What the image scripts do before meta-training: learn features by ordinary training."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import backbones
import common
import filelock
import hardware
import jax
import numpy as np
import setting_flags
from absl import flags

from metalearn import Episode, InputError, Model, Recipe, data, training

FLAGS = flags.FLAGS
Sampler = Callable[[jax.Array], Episode]

flags.DEFINE_integer(
    "feature_steps",
    0,
    "Steps of ordinary training on the training attributes or classes, which give every method "
    "its features. With 0, features are learned from episodes alone.",
    0,
)
flags.DEFINE_integer("feature_batch", 64, "The images of such a step, a multiple of 8.", 8)
flags.DEFINE_float("feature_rate", 3e-3, "The highest learning rate of those steps.", 0)
flags.DEFINE_float("feature_decay", 0.05, "Their weight decay, as AdamW's.", 0)
flags.DEFINE_bool("cosine", False, "Learn them with a cosine classifier, and give all one length.")
flags.DEFINE_string(
    "features_dir",
    None,
    "Where those steps are kept, for other methods to share. Default: beside the default work "
    "directories, or inside --workdir.",
)
flags.DEFINE_bool("tune_features", False, "Let meta-training change those features too.")
flags.DEFINE_bool("adapt_features", False, "Let the inner loop change them as well.")
flags.DEFINE_float("head_scale", 1, "Then multiply them by this under a new head, as MAML's.")
common.may_change("features_dir")


_USES = "tune_features", "adapt_features", "head_scale", "cosine"
_PARTS = 8
"""A batch is drawn in this many parts, which devices can share."""
_NORMALISED = 32
"""With BatchNorm a part has this many images instead, and is normalised by their statistics."""


def planned(recipe: Recipe, known: int, *, symmetric: bool = False) -> Recipe:
    """`recipe` over features with `known` probes, if the flags ask for them."""
    if recipe.tuned_layers:
        setting_flags.unread(["feature_steps"], "--tuned_layers learns from episodes")
    elif FLAGS.feature_steps:
        if FLAGS.feature_batch % (unit := _NORMALISED if _has_batch_norm(recipe) else _PARTS):
            raise InputError(
                f"--feature_batch must be a multiple of {unit}, not {FLAGS.feature_batch}"
            )
        uses = {name: FLAGS[name].value for name in _USES}
        return recipe.replace(known=known, symmetric=symmetric, **uses)
    stage = ["feature_batch", "feature_rate", "feature_decay", *_USES]
    setting_flags.unread(stage, "no features are learned first")
    return recipe


def learn(
    images: backbones.ImageSet,
    recipe: Recipe,
    augmented: Callable[[Sampler], Sampler],
    labels: str,
    *,
    new_attributes: bool = True,
) -> tuple[backbones.ImageSet, Any]:
    """Trains or resumes the `recipe`'s features.

    Args:
        images: With their backbone's outputs, if there is one.
        recipe: As `planned` gives it.
        augmented: Alters a sampler's pictures.
        labels: Changes with any label of the `images`.
        new_attributes: As in `data.labelled_batches`.

    Returns:
        `images` with those features, unless meta-training tunes them, and their params.
    """
    if not recipe.known:
        return images, None
    features, normalised = recipe.feature_network(), _has_batch_norm(recipe)
    size = _NORMALISED if normalised else FLAGS.feature_batch // _PARTS
    batches = augmented(data.labelled_batches(images, size, new_attributes=new_attributes))
    # All that decides the features names their folder, so only runs that agree on it share them.
    first = jax.jit(lambda batches: batches(jax.random.key(0)))(batches)
    network = recipe.channels, recipe.strided, recipe.features, recipe.dtype
    pooling = recipe.backbone and (recipe.backbone, recipe.grid, recipe.mirror)
    schedule = FLAGS.feature_steps, FLAGS.feature_rate
    decisive = [images.images, labels, first, network, pooling, schedule]
    if normalised or recipe.cosine or FLAGS.feature_decay != FLAGS["feature_decay"].default:
        decisive.append(
            (recipe.architecture, recipe.cosine, FLAGS.feature_decay, FLAGS.feature_batch)
        )
    name = data.checksum(decisive)
    print("Learning the features.", flush=True)
    workdir = _folder() / f"{FLAGS.seed}-{name}"
    # Another method's run may be learning the same features.
    with filelock.FileLock(f"{workdir}.{jax.process_index()}.lock"):
        params = training.train_features(
            features,
            batches,
            steps=FLAGS.feature_steps,
            batch_size=FLAGS.feature_batch // size,
            chunk_size=FLAGS.chunk_size,
            learning_rate=FLAGS.feature_rate,
            weight_decay=FLAGS.feature_decay,
            statistics="running" if normalised else "stored",
            devices=hardware.devices(),
            seed=FLAGS.seed,
            params=backbones.initial_params(lambda k, e: features.init(k, e.support.x), batches),
            workdir=workdir,
        )
    return cached(images, recipe, params), params


def cached(images: backbones.ImageSet, recipe: Recipe, params: Any) -> backbones.ImageSet:
    """`images` with the features that have these `params`, unless the learner changes them."""
    if not recipe.known or recipe.tune_features or recipe.adapt_features:
        return images
    network = recipe.feature_network()
    model = Model(network.init, network.apply)
    features = data.cached_features(model, params, _inputs(images), cache_dir=FLAGS.cache_dir)
    return dataclasses.replace(images, features=features)


def budget(recipe: Recipe) -> dict[str, Any]:
    """For `metrics.json`: what was learned before meta-training, and from what."""
    steps, size = (FLAGS.feature_steps, FLAGS.feature_batch) if recipe.known else (0, None)
    stages = recipe.backbone, f"{steps:,} steps of {size} training images" if steps else None
    pretraining = ", then ".join(filter(None, stages)) or None
    return {"pretraining": pretraining, "feature_steps": steps, "feature_batch": size}


def input_shape(images: backbones.ImageSet) -> tuple[int, ...]:
    """That of one input of the saved model: pixels or a backbone's tokens."""
    return _inputs(images).shape[1:]


def _has_batch_norm(recipe: Recipe) -> bool:
    return recipe.architecture != "convnet"


def _inputs(images: backbones.ImageSet) -> np.ndarray:
    return images.images if images.features is None else images.features


def _folder() -> Path:
    if FLAGS.features_dir:
        return Path(FLAGS.features_dir).expanduser()
    return (common.workdir() if FLAGS.workdir else common.workdir().parent) / "features"
