import os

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

    from metalearn.nets.roberta import RobertaConfig
    from metalearn.nets.roberta_files import write_config
    from metalearn.nets.roberta_weights import random_weights, write_weights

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
