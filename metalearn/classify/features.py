"""Frozen pretrained networks as scikit-learn transformers. Their `fit` learns nothing."""

import functools
import os
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from PIL import Image, ImageOps
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from tqdm.auto import tqdm

from metalearn import nets
from metalearn.base import PyTree
from metalearn.classify.batches import in_batches
from metalearn.data.images.decoding import central_square, checked_size
from metalearn.data.images.loading import load_images
from metalearn.errors import InputError
from metalearn.text.encoder import Encoder
from metalearn.text.sentences import sentence_encoder
from metalearn.text.tokens import check_text

BACKBONE = "facebook/dinov2-small"
ENCODER = "sentence-transformers/all-mpnet-base-v2"
_PATCHES = 12
"""Along a side, by default. DINOv2's own 16 are slower, and 10 are less accurate."""
_TOKENS_A_BATCH = 1_024
_TEXTS_AT_ONCE = 2_048

Name = str | os.PathLike[str]


class _Frozen(TransformerMixin, BaseEstimator):
    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class ImageFeatures(_Frozen):
    """Describes an image by a backbone's first token and its patches' means.

    The means are of the last two layers, and of the middle one, which keeps more of the colours
    and textures. It needs the `vision` extra.

    Args:
        backbone: As in `nets.pretrained_backbone`.
        image_size: The side to which an image's central square is resized, a multiple of the
            backbone's patch. By default it is twelve patches, which for DINOv2 is 168 pixels.
    """

    def __init__(self, backbone: Name = BACKBONE, *, image_size: int | None = None) -> None:
        self.backbone = backbone
        self.image_size = image_size

    @property
    def size(self) -> int:
        """The side in pixels at which the images are read."""
        config = nets.backbone_config(self.backbone)
        size = _PATCHES * config.patch if self.image_size is None else self.image_size
        return config.patches(checked_size(size)) * config.patch

    def transform(self, X: Iterable[Any]) -> np.ndarray:
        """Float32 [n, features] for `n` image files, or uint8 arrays [h, w] or [h, w, channels].

        Raises:
            InputError: If a file cannot be read. `data.load_images` passes over such files.
        """
        images, size, config = _listed(X, "images"), self.size, nets.backbone_config(self.backbone)
        tokens = config.patches(size) ** 2
        batch = next((n for n in (64, 32, 16, 8, 4, 2) if n * tokens <= _TOKENS_A_BATCH), 1)
        describe = _image_network(os.fspath(self.backbone))

        def read(part: list[Any]) -> np.ndarray:
            return np.stack([_pixels(image, size) for image in part])

        # A blank image gives an empty result its width.
        rows = images or [np.zeros((size, size), np.uint8)]
        return in_batches(describe, rows, batch, read)[: len(images)]


class TextFeatures(_Frozen):
    """Describes a text by the means of its tokens' states, in an encoder's middle and last layers.

    A text is read in windows of the length that the encoder was trained on. It needs the `text`
    extra.

    Args:
        encoder: The hub name or folder of a BERT, RoBERTa or MPNet, such as
            "intfloat/e5-small-v2". The default reads English.
        prefix: What the encoder expects before a text. By default it is the prompt that its files
            name, or "query: " for E5.
        progress: Whether long work shows a progress bar.
    """

    def __init__(
        self, encoder: Name = ENCODER, *, prefix: str | None = None, progress: bool = False
    ) -> None:
        self.encoder = encoder
        self.prefix = prefix
        self.progress = progress

    def transform(self, X: Iterable[str]) -> np.ndarray:
        """Float32 [n, 2 × width] for `n` texts, of up to a million characters each."""
        texts, encoder = _listed(X, "texts"), self._network()
        layers = [encoder.config.layers // 2, encoder.config.layers]
        features = np.empty((len(texts), 2 * encoder.config.width), np.float32)
        with tqdm(total=len(texts), unit="text", delay=1, disable=not self.progress) as bar:
            for start in range(0, len(texts), _TEXTS_AT_ONCE):
                means = encoder.embed(texts[start : start + _TEXTS_AT_ONCE])[:, layers]
                features[start : start + len(means)] = means.reshape(len(means), -1)
                bar.update(len(means))
        return features

    def problem(self, text: str) -> str | None:
        """Why `text` cannot be described, if it is too long or the encoder lacks its tokens."""
        try:
            check_text(text)
        except InputError as error:
            return str(error)
        if self._network().tokenizer.is_unknown(text):
            return "the encoder cannot read it. For other scripts or emoji, give another --encoder"
        return None

    def _network(self) -> Encoder:
        return _text_network(os.fspath(self.encoder), self.prefix)


def _listed(X: Any, what: str) -> list[Any]:
    if isinstance(X, str | os.PathLike) or hasattr(X, "columns"):
        raise InputError(f"X must be a list of {what}, not a {type(X).__name__}")
    return list(X)


def _pixels(image: Any, size: int) -> np.ndarray:
    """uint8 [size, size, 3] for a file, a PIL image or an array."""
    if isinstance(image, str | os.PathLike):
        loaded = load_images([image], image_size=size)
        for name, why in loaded.unreadable.items():
            raise InputError(f"Cannot read the image {name}: {why}")
        return loaded.pixels[0]
    if isinstance(image, Image.Image):
        return central_square(ImageOps.exif_transpose(image), size)
    image = np.asarray(image)
    if image.dtype != np.uint8 or image.ndim not in (2, 3) or image.shape[2:] > (4,):
        raise InputError(
            "An image must be a file, or uint8 [height, width] or [height, width, channels], not "
            f"{image.dtype} of shape {image.shape}"
        )
    return central_square(
        Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image), size
    )


# Cross-validation makes a copy of a transformer for each fold, and the copies share these.
_text_network = functools.lru_cache(1)(sentence_encoder)


@functools.lru_cache(1)
def _image_network(backbone: str) -> Callable[[np.ndarray], Array]:
    layers = nets.backbone_config(backbone).layers
    cuts = [None, *sorted({layers // 2, layers - 1}), None]
    *lower, upper = (
        nets.pretrained_backbone(backbone, start=start, stop=stop) for start, stop in pairwise(cuts)
    )

    @jax.jit
    def describe(weights: PyTree, pixels: Array) -> Array:
        states, means = pixels / 255, []
        for part in lower:
            own = jax.nn.standardize(states := part.apply(weights, states))
            # A ResNet's states are maps, with no class token.
            means.append(own.mean((1, 2)) if own.ndim == 4 else own[:, 1:].mean(1))
        tokens = upper.apply(weights, states)
        return jnp.concatenate([tokens[:, 0], tokens[:, 1:].mean(1), *means], 1)

    return functools.partial(describe, jax.device_put(nets.pretrained_backbone(backbone).init()))
