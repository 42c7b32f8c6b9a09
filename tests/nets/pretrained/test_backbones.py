"""The expected tokens are those of transformers' PyTorch models, in float32."""

import json
import shutil

import jax
import numpy as np
import pytest

from metalearn import InputError, nets

TOKENS = {  # [the class token and the last patch, the first three dimensions]
    ("dinov2", 8): [[0.88517, 1.60013, 0.16678], [0.60679, 0.25254, -1.01366]],
    ("dinov2", 12): [[0.94714, -0.34096, 0.40579], [0.86944, 1.12205, -1.2187]],
    ("dinov2", 20): [[0.8178, -0.87899, 0.53679], [-0.20654, 0.20639, -0.68627]],
    ("vit", 8): [[1.30502, 0.40528, -0.42312], [1.16153, 0.87466, -0.8373]],
    ("vit", 12): [[0.98947, -0.36724, 0.86378], [1.48547, 0.82934, -1.13959]],
    ("facebook/dinov2-small", 112): [[-0.89232, 0.86646, -2.64612], [1.09375, 2.5941, -2.34132]],
    ("google/vit-base-patch16-224", 224): [
        [0.52774, -0.71217, 0.64999],
        [0.34832, -0.84805, 0.28633],
    ],
}


def waves(size):
    return np.float32(np.cos(np.arange(size * size * 3) / 7) ** 2).reshape(1, size, size, 3)


def assert_parity(name, size, expected):
    model = nets.pretrained_backbone(name)
    tokens = np.asarray(jax.jit(model.apply)(model.init(), waves(size)))
    np.testing.assert_allclose(tokens[0, [0, -1], :3], expected, atol=1e-4)


@pytest.mark.parametrize(("kind", "size"), [key for key in TOKENS if "/" not in key[0]])
def test_tokens_equal_pytorchs_on_smaller_equal_and_larger_grids(tiny_backbones, kind, size):
    assert_parity(tiny_backbones[kind], size, TOKENS[kind, size])


@pytest.mark.hub
@pytest.mark.parametrize(("name", "size"), [key for key in TOKENS if "/" in key[0]])
def test_the_published_models_equal_pytorchs(name, size):
    assert_parity(name, size, TOKENS[name, size])


@pytest.mark.parametrize("cut", [0, -1, 2])
def test_the_two_parts_make_the_whole(tiny_backbones, cut):
    def run(x, **part):
        model = nets.pretrained_backbone(tiny_backbones["dinov2"], **part)
        return jax.jit(model.apply)(model.init(), x)

    np.testing.assert_allclose(run(run(waves(8), stop=cut), start=cut), run(waves(8)), atol=1e-5)


def test_grey_images_are_read_as_rgb(tiny_backbones):
    model, grey = nets.pretrained_backbone(tiny_backbones["vit"]), waves(8)[..., :1]
    apply = jax.jit(model.apply)
    expected = apply(model.init(), grey.repeat(3, 3))
    np.testing.assert_allclose(apply(model.init(), grey), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("images", "message"),
    [(waves(10), "Use 8 or 12"), (np.zeros((1, 8, 8, 3), np.uint8), "not uint8")],
)
def test_images_that_do_not_fit_are_refused(tiny_backbones, images, message):
    model = nets.pretrained_backbone(tiny_backbones["vit"])
    with pytest.raises(InputError, match=message):
        jax.eval_shape(model.apply, model.init(), images)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "roberta"}, "of type 'roberta'"),
        ({"use_swiglu_ffn": True}, "use_swiglu_ffn"),
        ({"patch_size": 0}, "damaged"),
        ({"num_attention_heads": 5}, "do not fit together"),
        ({"num_hidden_layers": 3}, "lack encoder.layer.2"),
        ({"mlp_ratio": 3}, r"has shape \(32, 16\)"),
        ("preprocessor_config.json", "how pixels are scaled"),
        ("model.safetensors", "has no model.safetensors"),
    ],
)
def test_a_bad_checkpoint_is_named(tiny_backbones, tmp_path, change, message):
    folder = shutil.copytree(tiny_backbones["dinov2"], tmp_path / "copy")
    config = folder / "config.json"
    if isinstance(change, str):
        (folder / change).unlink()
    else:
        config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(InputError, match=message):
        nets.pretrained_backbone(folder).init()


def test_more_layers_than_there_are_cannot_be_tuned(tiny_backbones):
    with pytest.raises(InputError, match="has 2 layers"):
        nets.pretrained_backbone(tiny_backbones["vit"], start=-3)
