"""The expected tokens are those of transformers' PyTorch models, in float32."""

import json
import zlib

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

from metalearn import Episode, Examples, InputError, Recipe, nets
from metalearn.nets.pretrained import resnet_files

TOKENS = {  # [the mean and the last patch, each summed over the even and the odd channels]
    "basic": [[34.6904, 422.5367], [13.1842, 207.5074]],
    "bottleneck": [[13.4939, 12.6843], [13.4517, 13.5316]],
    "microsoft/resnet-18": [[216.4203, 232.0002], [208.6959, 230.5188]],
    "microsoft/resnet-50": [[72.9005, 79.9855], [86.4353, 98.0818]],
}
WAVES = np.float32(np.cos(np.arange(2 * 64 * 61 * 3) / 7) ** 2).reshape(2, 64, 61, 3)


def tiny(folder, kind, **changes):
    config = {"model_type": "resnet", "layer_type": kind, "embedding_size": 8}
    config |= {"hidden_sizes": [8, 16], "depths": [2, 1]}
    (folder / "config.json").write_text(json.dumps(config | changes))
    pixels = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
    (folder / "preprocessor_config.json").write_text(json.dumps(pixels))
    arrays = {}
    for (name,), shape in resnet_files.layout(resnet_files.read_config(folder, config)).values():
        waves = np.cos(np.arange(np.prod(shape)) ** 2 + zlib.crc32(name.encode()))
        offset = name.endswith(("normalization.weight", "running_var"))
        arrays[name] = np.float32(0.3 * waves + offset).reshape(shape)
    save_file(arrays, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


def run(name, x, **part):
    model = nets.pretrained_backbone(name, **part)
    return np.asarray(jax.jit(model.apply)(model.init(), x))


def summary(tokens):
    return tokens[1, [0, -1]].reshape(2, -1, 2).sum(1)


@pytest.mark.parametrize("kind", ["basic", "bottleneck"])
def test_tokens_equal_pytorchs_whole_and_in_two_parts(tmp_path, kind):
    tokens = run(tiny(tmp_path, kind), WAVES)
    assert tokens.shape == (2, 1 + 8 * 8, 16)
    np.testing.assert_allclose(summary(tokens), TOKENS[kind], rtol=1e-4)
    parts = run(tmp_path, run(tmp_path, WAVES, stop=-1), start=-1)
    np.testing.assert_allclose(parts, tokens, atol=1e-4)


@pytest.mark.hub
@pytest.mark.parametrize("name", [name for name in TOKENS if "/" in name])
def test_the_published_models_equal_pytorchs(name):
    np.testing.assert_allclose(summary(run(name, WAVES)), TOKENS[name], rtol=1e-4)


def test_fine_tuning_changes_the_top_stage_and_keeps_its_statistics(tmp_path):
    name, key = str(tiny(tmp_path, "basic")), jax.random.key(0)
    recipe = Recipe(
        method="fine_tune", ways=2, backbone=name, tuned_layers=1, grid=0, logit_scale=1
    )
    learner, support = recipe.build(), Examples(run(name, WAVES, stop=-1), np.arange(2))
    params = jax.jit(learner.init)(key, Episode(support, support))
    tuned = jax.jit(learner.adapt)(params, key, support)[0]["model"]["backbone"]
    moved = jax.tree.map(lambda a, b: (a != b).any(), tuned, params["model"]["backbone"])
    assert list(moved["params"]) == ["layer_1"]
    assert all(jax.tree.leaves(moved["params"]))
    assert not any(jax.tree.leaves(moved["batch_stats"]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"downsample_in_bottleneck": True}, "Only False is supported"),
        ({"layer_type": "wide"}, "damaged"),
        ({"depths": [2]}, "do not fit together"),
        ({"depths": [2, 2]}, "lack encoder.stages.1.layers.1"),
    ],
)
def test_a_bad_checkpoint_is_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        nets.pretrained_backbone(tiny(tmp_path, "basic", **changes)).init()
