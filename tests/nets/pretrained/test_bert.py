"""BERT checkpoints, and tokenizers that drop white space."""

import dataclasses
import shutil
import string

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

from metalearn.classify import TextFeatures
from metalearn.nets.pretrained.roberta import Embeddings, Layer, RobertaConfig
from metalearn.nets.pretrained.roberta_files import find_checkpoint, read_config, write_config
from metalearn.nets.pretrained.roberta_weights import random_weights, read_weights, write_weights
from metalearn.text.encoder import load_encoder
from metalearn.text.sentences import sentence_encoder
from metalearn.text.tokens import Tokenizer

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"»·:", *string.ascii_lowercase]
CONFIG = RobertaConfig(len(WORDS), 8, 1, 2, 16, positions=16, token_types=2, pad_id=0, bert=True)
PROGRAMS = [f"a:\n{one}b:\n{one * 2}c\n{one * n}d" for one in ("    ", "  ") for n in (0, 1, 2)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    (folder / "vocab.txt").write_text("\n".join(WORDS), "utf-8")
    (folder / "config.json").write_text('{"model_type": "bert"}')
    write_config(folder, CONFIG, folder)
    write_weights(folder, CONFIG, random_weights(CONFIG, 1, head=True))
    return folder


def test_a_bert_is_written_and_read_under_berts_names(folder):
    names = {"bert.embeddings.LayerNorm.weight", "cls.predictions.transform.dense.weight"}
    assert names <= load_file(folder / "model.safetensors").keys()
    assert read_config(folder) == CONFIG
    read, written = read_weights(folder, CONFIG, head=True), random_weights(CONFIG, 1, head=True)
    assert jax.tree.all(jax.tree.map(np.array_equal, read, written))


def test_berts_positions_start_at_the_first_row(folder):
    encoder = load_encoder(folder)
    (tokens,) = encoder.tokenizer.windows("A <mask>")
    assert [WORDS[token] for token in tokens] == ["[CLS]", "a", "[MASK]", "[SEP]"]
    own = jax.device_get(encoder.params["embeddings"])
    states = jax.jit(Embeddings(CONFIG).apply)({"params": own}, tokens, np.arange(4))
    sums = own["words"][tokens] + own["positions"][:4] + own["types"][:1]
    expected = (sums - sums.mean(1, keepdims=True)) / np.sqrt(sums.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(states, expected, atol=1e-5)
    assert (CONFIG.window, dataclasses.replace(CONFIG, bert=False).window) == (16, 15)


def assert_indentation_counts(tokenizer):
    tokens = [tuple(np.concatenate(tokenizer.windows(program))) for program in PROGRAMS]
    assert len(set(tokens)) == len(PROGRAMS)
    assert not set(tokens[-1][1:-1]) & set(tokenizer.special_ids)  # No mark is unknown.
    lines = tokenizer.lines(PROGRAMS[0])[0]
    assert list(dict.fromkeys(lines[lines >= 0])) == [0, 1, 2, 3]


def test_programs_that_differ_in_indentation_have_other_tokens(folder):
    assert_indentation_counts(Tokenizer(folder, CONFIG))


@pytest.mark.hub
@pytest.mark.parametrize("name", ["FacebookAI/xlm-roberta-base", "intfloat/e5-small-v2"])
def test_real_tokenizers_keep_indentation(name):
    folder = find_checkpoint(name, weights=False)
    assert_indentation_counts(Tokenizer(folder, read_config(folder)))


def test_a_text_that_the_vocabulary_lacks_is_a_problem(folder):
    texts = ["a b", "a b c 👍", "👎", "ไม่ดี!", "😡 a 😡 😡"]
    problems = [TextFeatures(folder).problem(text) for text in texts]
    assert problems[:2] == [None, None]
    assert all("--encoder" in problem for problem in problems[2:])


def test_a_sentence_encoder_has_its_own_length_and_prefix(folder, tmp_path):
    def windows(name, prefix=None):
        found = sentence_encoder(name, prefix).tokenizer.windows("a b c d e f")
        return [" ".join(WORDS[token] for token in window[1:-1]) for window in found]

    own = shutil.copytree(folder, tmp_path / "own")
    (own / "sentence_bert_config.json").write_text('{"max_seq_length": 6}')
    assert windows(folder) == ["a b c d e f"]
    assert max(len(window.split()) for window in windows(own)) <= 4
    prompts = '{"prompts": {"one": "q: "}, "default_prompt_name": "one"}'
    (own / "config_sentence_transformers.json").write_text(prompts)
    assert all(window.startswith("q : ") for window in windows(own))
    assert windows(own, "z")[0].startswith("z a")


def test_mpnets_attention_has_a_bias_for_each_bucket_of_distances():
    config = RobertaConfig(9, 8, 1, 2, 16, mpnet=True)
    layer, states, segments = Layer(config), np.zeros((140, 8), np.float32), np.zeros(140, int)
    params = layer.init(jax.random.key(0), states, segments)["params"]
    table = np.random.default_rng(0).normal(size=(32, 2)).astype(np.float32)
    found = layer.apply(
        {"params": params | {"distances": table}}, states, segments, method="attention"
    )

    ahead = (
        np.arange(140)[None] - np.arange(140)[:, None]
    )  # The buckets of T5 (Raffel et al. 2020).
    far = 8 + np.log2(abs(ahead).clip(1) / 8) * 2 + 1e-6
    buckets = np.where(abs(ahead) < 8, abs(ahead), far.astype(int).clip(max=15)) + 16 * (ahead > 0)
    np.testing.assert_allclose(found, jax.nn.softmax(table[buckets], 1).mean(2), atol=1e-6)
