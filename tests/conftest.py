import json
import os
import zlib

import jax
import numpy as np
import pytest

# Tests spend most of their time compiling. The variables reach the scripts that they start.
if jax.__version_info__[:2] == (0, 10):  # Later versions abort on this flag.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
jax.config.update("jax_disable_most_optimizations", True)
jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("METALEARN_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def tiny_roberta(tmp_path_factory):
    """The folder of a random RoBERTa: 2 layers of width 32, and windows of 64 tokens."""
    from tokenizers import ByteLevelBPETokenizer

    from metalearn.nets.pretrained.roberta import RobertaConfig
    from metalearn.nets.pretrained.roberta_files import write_config
    from metalearn.nets.pretrained.roberta_weights import random_weights, write_weights

    folder = tmp_path_factory.mktemp("tiny-roberta")
    corpus = [
        "def total(values):\n\tresult = 0\n\tfor i in range(len(values)):\n\t\tresult += values[i]",
        "\twhile x < n:\n\t\tif x == y and not z:\n\t\t\tprint(x)\n\t\telse:\n\t\t\treturn x - 1",
        '#include <stdio.h>\nint main() {\n\tscanf("%d", &n);\n\tprintf("%d", n);\n\treturn 0;\n}',
        "The answer is that it is true because the water and the air are warm.",
    ]
    tokenizer = ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokenizer.train_from_iterator(corpus, 400, 1, show_progress=False, special_tokens=special)
    tokenizer.save_model(str(folder))
    config = RobertaConfig(tokenizer.get_vocab_size(), 32, 2, heads=2, hidden=64, positions=66)
    (folder / "config.json").write_text('{"model_type": "roberta"}')
    write_config(folder, config, folder)
    noise = np.random.default_rng(0)
    params = jax.tree.map(
        lambda leaf: leaf + noise.normal(0, 0.1, leaf.shape), random_weights(config, head=True)
    )
    write_weights(folder, config, params)
    return folder


@pytest.fixture(scope="session")
def tiny_backbones(tmp_path_factory):
    """The folders of a random DINOv2 and ViT: 2 layers of width 16, and 3 × 3 patches of 4 px."""
    from safetensors.numpy import save_file

    from metalearn.nets.pretrained import vit_files

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"patch_size": 4, "image_size": 12, "intermediate_size": 24, "mlp_ratio": 2}
    pixels = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
    folders = {}
    for kind, prefix in (("dinov2", ""), ("vit", "vit.")):
        folder = folders[kind] = tmp_path_factory.mktemp(kind)
        (folder / "config.json").write_text(json.dumps({"model_type": kind, **sizes}))
        (folder / "preprocessor_config.json").write_text(json.dumps(pixels))
        arrays = {}
        for names, shape in vit_files.layout(
            vit_files.read_config(folder, {"model_type": kind, **sizes})
        ).values():
            for name in names:
                waves = np.cos(np.arange(np.prod(shape)) ** 2 + zlib.crc32(name.encode()))
                offset = "norm" in name and name.endswith("weight")
                arrays[prefix + name] = np.float32(0.3 * waves + offset).reshape(shape)
        save_file(arrays, folder / "model.safetensors", metadata={"format": "pt"})
    return folders
