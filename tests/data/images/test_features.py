import numpy as np
import pytest

from metalearn import InputError, Model, data
from metalearn.data.images import features

IMAGES = np.random.default_rng(0).integers(0, 256, (11, 2, 2, 3), np.uint8)
MODEL = Model(None, lambda scale, x, key=None: scale * x.mean((1, 2)))
EXPECTED = IMAGES.mean((1, 2)) / 255


@pytest.fixture
def cached(tmp_path, monkeypatch):
    monkeypatch.setattr(features, "_PIXELS_A_BATCH", 16)  # Four images.
    return lambda scale=1.0, images=IMAGES: data.cached_features(
        MODEL, np.float32(scale), images, cache_dir=tmp_path
    )


def test_other_pixels_or_weights_are_not_served_from_the_cache(cached):
    np.testing.assert_allclose(cached(), EXPECTED, atol=1e-3)
    np.testing.assert_allclose(cached(2.0), 2 * EXPECTED, atol=1e-3)
    np.testing.assert_allclose(cached(images=IMAGES[::-1]), EXPECTED[::-1], atol=1e-3)


@pytest.mark.parametrize(("rows_lost", "kept"), [(0, 11), (2.5, 8), (7, 4), (20, 0)])
def test_a_stopped_pass_keeps_its_whole_batches(cached, tmp_path, rows_lost, kept):
    cached()
    (file,) = tmp_path.rglob("*.npy")
    marked = file.read_bytes()[: -EXPECTED.size * 2] + bytes(EXPECTED.size * 2)
    file.write_bytes(marked[: len(marked) - int(6 * rows_lost)])
    resumed = cached()
    assert not resumed[:kept].any()
    np.testing.assert_allclose(resumed[kept:], EXPECTED[kept:], atol=1e-3)


def test_outputs_too_large_for_the_cache_are_refused(cached):
    with pytest.raises(InputError, match="not finite in float16"):
        cached(1e6)
