"""What the image scripts do for --backbone: cache its features, and start the learner on them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from absl import flags

from metalearn import Episode, Examples, Model, Recipe, data, in_chunks, nets

FLAGS = flags.FLAGS
ImageSet = TypeVar("ImageSet", data.AttributeSet, data.ClassSet)

_FITTED_IMAGES = 1000
"""Training images from which `nets.RegionFeatures` takes its mean and principal components."""
_ENLARGED_AT_ONCE = 14


@functools.cache
def image_size() -> int:
    """--image_size, raised if need be to a whole number of the backbone's patches."""
    if not FLAGS.backbone:
        return FLAGS.image_size
    patch = nets.backbone_config(FLAGS.backbone).patch
    size = -(-FLAGS.image_size // patch) * patch
    if size != FLAGS.image_size:
        print(f"The images are read at {size} pixels, a multiple of the backbone's {patch}.")
    return size


def with_features(images: ImageSet, recipe: Recipe, side: Any = None) -> ImageSet:
    """`images` with the outputs of the backbone's frozen layers, if there is a --backbone.

    The `recipe` is first tried on their shapes and a weak label `side`, so that a setting which
    does not fit is refused before the long work.
    """
    if not FLAGS.backbone:
        return images
    frozen = _frozen(recipe, images.images.shape[1])
    # Only features that are tuned can start untrained.
    trial = (
        recipe.replace(known=None, cosine=False, adapt_features=False, head_scale=1)
        if recipe.adapt_features
        else recipe
    )
    learner, weights = trial.replace(tune_features=bool(trial.known)).build(), frozen.init()

    def start(weights: Any, pixels: jax.Array) -> Any:
        examples = Examples(frozen.apply(weights, pixels / 255), jnp.arange(2))
        return learner.init(jax.random.key(0), Episode(examples, examples, side))

    jax.eval_shape(start, weights, images.images[:2])
    features = data.cached_features(frozen, weights, images.images, cache_dir=FLAGS.cache_dir)
    return dataclasses.replace(images, features=features)


def _frozen(recipe: Recipe, side: int) -> Model:
    """The layers that are cached, for images of this `side`, which are enlarged if need be."""
    layers = nets.pretrained_backbone(recipe.backbone, stop=-recipe.tuned_layers or None)
    size, is_pooled = image_size(), recipe.grid == 0 and not recipe.tuned_layers

    def apply(weights: Any, x: jax.Array, key: jax.Array | None = None) -> jax.Array:
        if side != size:
            x = jax.image.resize(x, (len(x), size, size, x.shape[3]), "lanczos3").clip(0, 1)
        tokens = layers.apply(weights, x)
        return tokens[:, :1] if is_pooled else tokens

    model = Model(layers.init, apply)
    return model if side == size else in_chunks(model, _ENLARGED_AT_ONCE)


def initial_params(
    start: Callable[[jax.Array, Episode], Any], episodes: Callable[[jax.Array], Episode]
) -> Any:
    """With a --backbone, what `start` gives for the images of many `episodes`. Else None."""
    if not FLAGS.backbone:
        return None

    @jax.jit
    def init(episodes: Callable[[jax.Array], Episode], key: jax.Array) -> Any:
        one = jax.eval_shape(episodes, key)
        keys = jax.random.split(key, -(-_FITTED_IMAGES // len(one.query.y)))
        many = jax.vmap(episodes)(keys)
        joined = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), many.query)
        return start(key, jax.tree.map(lambda leaf: leaf[0], many)._replace(support=joined))

    return init(episodes, jax.random.key(FLAGS.seed))
