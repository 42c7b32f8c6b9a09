import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageEnhance

from metalearn import Episode, Examples
from metalearn.data import with_crops, with_flips, with_jitter, with_shifts, with_warps

IMAGE = np.arange(4.0).reshape(2, 2)
MIRRORED = [IMAGE, IMAGE[:, ::-1]]


@pytest.mark.parametrize(
    ("flips", "expected"),
    [
        ("none", [IMAGE]),
        ("horizontal", MIRRORED),
        ("dihedral", [np.rot90(image, k) for image in MIRRORED for k in range(4)]),
    ],
)
def test_the_flips_are_exactly_those_named(flips, expected):
    examples = Examples(jnp.tile(IMAGE[None, ..., None], (100, 1, 1, 1)), jnp.arange(100))
    sampler = with_flips(lambda key: Episode(examples, examples), flips)
    for x, y, _ in jax.jit(sampler)(jax.random.key(0))[:2]:
        assert {tuple(image.ravel()) for image in np.asarray(x)} == {
            tuple(e.ravel()) for e in expected
        }
        np.testing.assert_array_equal(y, examples.y)


def test_shifts_reach_every_offset_and_repeat_the_edge():
    image = np.arange(25.0).reshape(1, 5, 5, 1)
    examples = Examples(image, np.zeros(1))
    sampler = with_shifts(lambda key: Episode(examples, examples), 1)
    drawn = jax.vmap(sampler)(jax.random.split(jax.random.key(0), 100)).query.x[:, 0, ..., 0]
    padded = np.pad(image[0, ..., 0], 1, "edge")
    expected = {tuple(padded[i : i + 5, j : j + 5].ravel()) for i in range(3) for j in range(3)}
    assert {tuple(x.ravel()) for x in np.asarray(drawn)} == expected


def test_each_image_gets_its_own_crop_of_its_reflection():
    image = np.arange(20.0).reshape(4, 5)
    examples = Examples(np.tile(image[None, ..., None], (100, 1, 1, 1)), np.zeros(100))
    drawn = jax.jit(with_crops(lambda key: Episode(examples, examples), 1))(jax.random.key(0))
    padded = np.pad(image, 1, "reflect")
    expected = {tuple(padded[i : i + 4, j : j + 5].ravel()) for i in range(3) for j in range(3)}
    assert {tuple(x.ravel()) for x in np.asarray(drawn.query.x)} == expected


def test_jitter_is_pillows_brightness_contrast_and_colour(monkeypatch):
    factors = np.float32([1.3, 0.7, 1.4])
    monkeypatch.setattr(jax.random, "uniform", lambda key, shape, *_: factors.reshape(shape))
    pixels = np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8)
    examples, image = Examples(pixels[None] / 255, np.zeros(1)), Image.fromarray(pixels)
    drawn = jax.jit(with_jitter(lambda key: Episode(examples, examples), 0.4))(jax.random.key(0))
    changes = ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color
    for change, factor in zip(changes, factors, strict=True):
        image = change(image).enhance(factor)
    np.testing.assert_allclose(255 * drawn.query.x[0], image, atol=3)


def test_each_image_gets_its_own_affine_warp_within_the_amount():
    # An image whose two channels are its coordinates shows where each pixel was read from.
    grid = np.stack(np.meshgrid(np.linspace(-1, 1, 9), np.linspace(-1, 1, 13), indexing="ij"), -1)
    examples = Examples(np.tile(grid.astype(np.float32), (50, 1, 1, 1)), np.zeros(50))
    warped = with_warps(lambda key: Episode(examples, examples), 0.2)(jax.random.key(0)).query.x
    middle = (slice(2, 7), slice(3, 10))
    points = np.c_[grid[middle].reshape(-1, 2), np.ones(35)]
    changes = []
    for image in np.asarray(warped):
        moves = (image - grid)[middle].reshape(-1, 2)
        changes.append(np.linalg.lstsq(points, moves, rcond=None)[0])
        np.testing.assert_allclose(points @ changes[-1], moves, atol=1e-5)
    assert np.abs(changes).max() <= 0.2
    np.testing.assert_allclose(np.std(changes, 0), 0.2 / np.sqrt(3), atol=0.03)
