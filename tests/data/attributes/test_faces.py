import jax
import numpy as np
import pytest

from metalearn.data import attribute_episodes, draw_faces


@pytest.fixture(scope="module")
def faces():
    return draw_faces(1500, image_size=16)


def test_every_attribute_can_be_read_from_the_pixels_at_the_smallest_size(faces):
    x = faces.images.reshape(len(faces.images), -1) / 255 - 0.5
    train, signs = faces.image_split == 0, 2.0 * faces.values - 1
    weights = np.linalg.solve(x[train].T @ x[train] + np.eye(x.shape[1]), x[train].T @ signs[train])
    assert ((x[~train] @ weights > 0) == faces.values[~train]).mean(0).min() > 0.95


def test_attributes_are_balanced_and_independent(faces):
    np.testing.assert_allclose(faces.values.mean(0), 0.5, atol=0.05)
    np.testing.assert_allclose(np.corrcoef(faces.values.T), np.eye(12), atol=0.1)


def test_every_split_gives_conflicting_episodes(faces):
    assert np.bincount(faces.image_split).tolist() == [900, 300, 300]
    assert np.bincount(faces.attribute_split).tolist() == [6, 0, 6]
    for split in ("train", "validation", "test"):
        sampler = attribute_episodes(faces, split, protocol="conflicting")
        episode = jax.eval_shape(sampler, jax.random.key(0))
        assert (episode.query.x.shape, episode.side.shape) == ((30, 16, 16, 3), (5,))


def test_a_seed_repeats_the_faces():
    first, again, other = (draw_faces(3, seed=seed).images for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.parametrize(("count", "size", "message"), [(0, 32, "count"), (5, 8, "at least 16")])
def test_bad_input(count, size, message):
    with pytest.raises(ValueError, match=message):
        draw_faces(count, image_size=size)
