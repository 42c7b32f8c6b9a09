"""Loading a RoBERTa, its numbers against NumPy, its tokens and its cache."""

import dataclasses
import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import serialization, traverse_util
from huggingface_hub import errors
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax

from metalearn._io.cache import forget
from metalearn.nets.pretrained import roberta
from metalearn.nets.pretrained.roberta_files import text_extra
from metalearn.nets.pretrained.roberta_weights import read_weights
from metalearn.text.encoder import Encoder, load_encoder
from metalearn.text.tokens import MAX_CHARACTERS

TEXTS = ["def total(values):\n\treturn 0", "", "学生 🙂 \ud800", "x = y + 1\n" * 30, "x"]


@pytest.fixture(scope="module")
def encoder(tiny_roberta):
    return load_encoder(tiny_roberta, dtype="float32")


@pytest.fixture
def copy(tiny_roberta, tmp_path):
    return shutil.copytree(tiny_roberta, tmp_path / "model")


def numpy_roberta(folder, tokens):
    """The states [3, T, 32] and logits of one text, in float64 from the stored arrays."""
    stored = load_file(folder / "model.safetensors")
    w = {name.removeprefix("roberta."): array.astype(float) for name, array in stored.items()}

    def dense(x, name):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    def gelu(x):
        return x * (1 + erf(x / np.sqrt(2))) / 2

    words = w["embeddings.word_embeddings.weight"]
    x = words[tokens] + w["embeddings.position_embeddings.weight"][2 : 2 + len(tokens)]
    states = [norm(x + w["embeddings.token_type_embeddings.weight"][0], "embeddings.LayerNorm")]
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        x = states[-1]
        q, k, v = (dense(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value"))
        heads = [softmax(q[:, h] @ k[:, h].T / 4, 1) @ v[:, h] for h in np.s_[:16, 16:]]
        x = x + dense(np.hstack(heads), f"{layer}.attention.output.dense")
        x = norm(x, f"{layer}.attention.output.LayerNorm")
        x = x + dense(gelu(dense(x, f"{layer}.intermediate.dense")), f"{layer}.output.dense")
        states.append(norm(x, f"{layer}.output.LayerNorm"))
    x = norm(gelu(dense(states[-1], "lm_head.dense")), "lm_head.layer_norm")
    return np.stack(states), x @ words.T + w["lm_head.bias"]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 5e-2)])
def test_packed_embeddings_equal_numpy_on_each_window(encoder, tiny_roberta, dtype, tolerance):
    typed = dataclasses.replace(encoder, config=dataclasses.replace(encoder.config, dtype=dtype))
    expected = [
        np.hstack([numpy_roberta(tiny_roberta, w)[0] for w in encoder.tokenizer.windows(t)]).mean(1)
        for t in TEXTS
    ]
    embeddings = typed.embed(TEXTS * 2)
    assert embeddings.dtype == np.float32
    np.testing.assert_allclose(embeddings, expected * 2, atol=tolerance)
    assert typed.embed([]).shape == (0, 3, 32)


def test_an_accelerators_joined_blocks_give_the_same_means(encoder, monkeypatch):
    texts = [f"x = {i}\n" * (i % 9) + str(i) for i in range(80)] + [*map(str, range(80, 400))]
    expected, lengths, states = encoder.embed(texts), [], Encoder.states

    def recorded(self, block, depth):
        lengths.append(len(block.values))
        return states(self, block, depth)

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(Encoder, "states", recorded)
    np.testing.assert_allclose(encoder.embed(texts), expected, atol=1e-5)
    assert len(lengths) > 3
    assert set(lengths) == {8 * encoder.config.window}


def test_tokenizer_json_gives_the_same_tokens_without_transformers(encoder, copy, monkeypatch):
    text_extra("transformers").AutoTokenizer.from_pretrained(copy).save_pretrained(copy)
    monkeypatch.setitem(sys.modules, "transformers", None)
    read = load_encoder(copy, dtype="float32")
    assert read.identity == encoder.identity
    for text in [*TEXTS, "<s> a <mask>\n"]:
        np.testing.assert_equal(read.tokenizer.windows(text), encoder.tokenizer.windows(text))
    (copy / "tokenizer.json").write_text("{}")
    with pytest.raises(ValueError, match="cannot be read"):
        load_encoder(copy)


def test_the_masked_token_head_equals_numpy(encoder, tiny_roberta):
    (tokens,) = encoder.tokenizer.windows("return <mask> + 1")
    variables = {"params": read_weights(tiny_roberta, encoder.config, head=True)}
    apply = jax.jit(lambda *a: roberta.Roberta(encoder.config).apply(*a, method="logits"))
    places = np.arange(len(tokens))
    logits = apply(variables, tokens, 0 * places, places, places)
    np.testing.assert_allclose(logits, numpy_roberta(tiny_roberta, tokens)[1], atol=1e-4)


def test_products_have_the_usual_gradient_and_dropout_keeps_the_mean():
    a, b = np.random.default_rng(0).normal(size=(2, 3, 3))

    @jax.jit
    def compute(a, b):
        def gradients(product):
            return jax.grad(lambda a, b: jnp.sin(product(a, b)).sum(), (0, 1))(a, b)

        ones, seed = jnp.ones((99, 101)), jnp.zeros(2, jnp.uint32)
        dropped = jax.vmap(lambda site: roberta._drop(ones, 0.1, seed, site))(jnp.arange(2))
        return gradients(roberta._matmul), gradients(jnp.dot), dropped

    ours, usual, dropped = jax.device_get(compute(a, b))
    np.testing.assert_allclose(ours, usual, atol=1e-6)
    assert [dropped.mean(), (dropped == 0).mean()] == pytest.approx([1, 0.1], abs=0.015)
    assert (dropped == 0).all(0).mean() == pytest.approx(0.01, abs=0.004)


def test_texts_that_differ_only_after_the_first_window_differ(encoder):
    first, second = (TEXTS[3] + ending for ending in ("print(x)", "return x"))
    np.testing.assert_array_equal(*(encoder.tokenizer.windows(t)[0] for t in (first, second)))
    assert np.abs(np.subtract(*encoder.embed([first, second]))).max() > 1e-3


def test_only_the_mask_is_special_in_text_and_spaces_become_tabs(encoder):
    def tokens(text):
        return encoder.tokenizer.windows(text)[0].tolist()

    assert min(tokens("<s></s><pad><unk>")[1:-1]) > 4
    assert tokens("x <mask>") == [*tokens("x")[:-1], 4, 2]
    assert tokens("x\r\n        <mask>") == [*tokens("x\n\t\t")[:-1], 4, 2]


def test_texts_past_the_limits_are_refused(encoder):
    with pytest.raises(ValueError, match="characters; the limit is"):
        encoder.embed(["x", "x" * (MAX_CHARACTERS + 1)])
    with pytest.raises(TypeError, match="list of texts"):
        encoder.embed("x")


def test_the_cache_repeats_exactly_and_survives_damage(encoder, tmp_path, monkeypatch):
    with ThreadPoolExecutor(3) as pool:
        cold, *_ = pool.map(lambda _: encoder.embed(TEXTS, cache_dir=tmp_path), range(3))
    with monkeypatch.context() as patch:
        patch.delattr(Encoder, "states")
        np.testing.assert_allclose(encoder.embed(TEXTS, cache_dir=tmp_path), cold, atol=1e-6)
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    again = encoder.embed(TEXTS, cache_dir=tmp_path)
    np.testing.assert_allclose(again, cold, atol=1e-6)
    np.testing.assert_array_equal(encoder.embed(TEXTS[::-1], cache_dir=tmp_path), again[::-1])
    forget(tmp_path, keep=TEXTS[:1])
    assert len(list(tmp_path.iterdir())) == 1
    monkeypatch.delattr(Encoder, "states")
    np.testing.assert_array_equal(encoder.embed(TEXTS[:1], cache_dir=tmp_path), again[:1])


def test_the_identity_follows_the_weights_and_not_the_name(encoder, copy):
    def identity(**options):
        return load_encoder(copy, dtype="float32", **options).identity

    assert identity() == encoder.identity
    assert identity(pretrained=False) == identity(pretrained=False)
    others = [identity(layers=1), identity(pretrained=False)]
    stored = load_file(copy / "model.safetensors")
    stored["roberta.encoder.layer.1.output.dense.bias"] += 1
    save_file(stored, copy / "model.safetensors")
    assert len({encoder.identity, identity(), *others}) == 4


@pytest.mark.parametrize("form", ["shards", "msgpack"])
def test_other_formats_give_the_same_weights(encoder, copy, form):
    stored = load_file(copy / "model.safetensors")
    (copy / "model.safetensors").unlink()
    if form == "shards":
        index = {name: f"model-{i % 2}.safetensors" for i, name in enumerate(stored)}
        for shard in set(index.values()):
            names = [name for name in stored if index[name] == shard]
            save_file({name.removeprefix("roberta."): stored[name] for name in names}, copy / shard)
        (copy / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))
    else:
        flat = {}
        for name, array in stored.items():
            leaf = "embedding" if "_embeddings" in name else ["scale", "kernel"][array.ndim - 1]
            flat[name.replace("weight", leaf)] = array.T if leaf == "kernel" else array
        tree = traverse_util.unflatten_dict(flat, sep=".")
        (copy / "flax_model.msgpack").write_bytes(serialization.msgpack_serialize(tree))
    assert load_encoder(copy, dtype="float32").identity == encoder.identity


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "gpt2"}, "type 'gpt2'"),
        ({"hidden_act": "relu"}, "hidden_act"),
        ({"intermediate_size": 16}, "has shape"),
        ({"num_hidden_layers": 3}, "lack encoder.layer.2"),
        ({"num_attention_heads": 5}, "do not fit|not a valid"),
    ],
)
def test_another_architecture_is_refused(copy, change, message):
    path = copy / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        load_encoder(copy)


def test_bad_files_and_arguments_are_named(copy):
    with pytest.raises(ValueError, match="layers must be from 0 to 2"):
        load_encoder(copy, layers=3)
    with pytest.raises(ValueError, match="dtype must be"):
        load_encoder(copy, dtype="float16")
    with pytest.raises(FileNotFoundError, match="no model folder"):
        load_encoder(str(copy / "absent"))
    weights = copy / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(ValueError, match=r"model\.safetensors is missing, cut short"):
        load_encoder(copy)
    weights.rename(copy / "pytorch_model.bin")
    with pytest.raises(ValueError, match="Pickled weights"):
        load_encoder(copy)
    (copy / "pytorch_model.bin").rename(weights)
    (copy / "merges.txt").unlink()
    with pytest.raises(ValueError, match="has no tokenizer"):
        load_encoder(copy)


def test_the_hub_is_asked_only_when_needed_and_its_failures_are_explained(copy, monkeypatch):
    class UnknownError(errors.RepositoryNotFoundError):
        def __init__(self):
            OSError.__init__(self, "404")

    class GatedError(UnknownError, errors.GatedRepoError):
        pass

    def download(name, allow_patterns):
        raise {
            "a/unknown": UnknownError(),
            "a/gated": GatedError(),
            "a/offline": errors.LocalEntryNotFoundError("offline"),
            "a/broken": errors.XetDownloadError("cut off"),
        }[name]

    cached = {"a/cached": str(copy / "config.json")}
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda name, _: cached.get(name))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert load_encoder("a/cached").config.layers == 2
    with pytest.raises(ValueError, match="neither a folder nor a model"):
        load_encoder("a/unknown")
    with pytest.raises(ValueError, match="is a gated model"):
        load_encoder("a/gated")
    for name in ("a/offline", "a/broken"):
        with pytest.raises(OSError, match="could not be downloaded"):
            load_encoder(name)


@pytest.mark.parametrize("module", ["transformers", "huggingface_hub", "safetensors", "tokenizers"])
def test_a_missing_extra_says_what_to_install(tiny_roberta, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"{module} cannot .*metalearn-jax\[text\] @ git"):
        load_encoder(tiny_roberta)
