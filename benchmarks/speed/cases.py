"""Writes the inputs that a workload's forms share, and the results that they must reproduce."""

import json
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from flax import traverse_util

import metalearn
from metalearn import data, nets, training
from metalearn.prototransformer import load_encoder

from . import adaptation, ours
from .workloads import BACKBONE, ENCODER, INNER_STEPS, LATENT, PICTURES, SIZES, WORKLOADS

PROGRAMS = 32
_VMAML_STEPS = 2000


def episodes(workload: str, folder: Path, data_dir: str) -> None:
    """Weights and a batch of tasks, with this library's loss and gradient for them."""
    learner, sampler = ours.problem(workload)
    batch = training.sample_tasks(sampler, SIZES[workload].tasks)
    key, noise = jax.random.key(0), np.random.default_rng(0)
    params = jax.jit(learner.init)(key, jax.tree.map(lambda leaf: leaf[0], batch))
    # Weights that start at zero would hide parts of the gradient.
    params = jax.tree.map(lambda p: np.array(p + noise.normal(0, 0.02, p.shape), "f4"), params)
    if workload == "vmaml":  # The libraries draw other noise, so its scale is made the least.
        params["encoder"]["params"]["MLP_0"]["head"]["bias"][LATENT:] = -30
    recorder = optax.trace(0.0)
    step = jax.jit(training.meta_step(learner, recorder))
    _, state, info = step(params, recorder.init(params), key, batch)
    gradient = np.concatenate([leaf.ravel() for leaf in _named(state.trace).values()])
    np.savez(folder / "weights.npz", **_named(params))
    np.savez(folder / "batch.npz", *jax.tree.leaves(batch))
    np.savez(folder / "expected.npz", loss=info["loss"], gradient=gradient)


def adapted(workload: str, folder: Path, data_dir: str) -> None:
    """The sinusoid's weights and tasks, with the weights that the inner loop gives each task."""
    episodes(workload, folder, data_dir)
    with np.load(folder / "weights.npz") as weights, np.load(folder / "batch.npz") as batch:
        params = {"model": {"params": traverse_util.unflatten_dict(dict(weights), sep="/")}}
        support = metalearn.Examples(*list(batch.values())[:2])
    adapt = jax.vmap(ours.sinusoid_maml(INNER_STEPS).adapt, (None, None, 0))
    solutions, _ = jax.jit(adapt)(params, jax.random.key(0), support)
    flat = np.concatenate([leaf.ravel() for leaf in _named(solutions).values()])
    np.savez(folder / "expected.npz", weights=flat)


def pictures(workload: str, folder: Path, data_dir: str) -> None:
    """Drawn faces, with DINOv2's tokens for them."""
    images = data.draw_faces(PICTURES[0], image_size=PICTURES[1]).images
    model = nets.pretrained_backbone(BACKBONE)
    np.savez(folder / "pictures.npz", images=images)
    np.savez(folder / "expected.npz", tokens=jax.jit(model.apply)(model.init(), images / 255))


def programs(workload: str, folder: Path, data_dir: str) -> None:
    """A fixed sample of distinct programs, their tokens, and their mean last states in float32."""
    course = data.read_rubric_set(data_dir) if data_dir else data.generate_course()
    texts = sorted({s.text for q in course.questions.values() for s in q.submissions})
    texts = [texts[i] for i in np.random.default_rng(0).permutation(len(texts))[:PROGRAMS]]
    encoder = load_encoder(ENCODER, dtype="float32")
    windows = [[w.tolist() for w in encoder.tokenizer.windows(text)] for text in texts]
    (folder / "programs.json").write_text(json.dumps({"texts": texts, "windows": windows}))
    np.savez(folder / "expected.npz", means=encoder.embed(texts)[:, -1])


def trained_vmaml(workload: str, folder: Path, data_dir: str) -> None:
    """A briefly trained VMAML-info, since its classifier decides how many draws are rejected."""
    trained = metalearn.train(
        adaptation.recipe().build(),
        data.function_episodes(queries=25),
        optax.chain(optax.clip_by_global_norm(1.0), optax.adam(3e-3)),
        steps=_VMAML_STEPS,
        batch_size=25,
        progress=False,
    )
    metalearn.save(folder / "model", trained.params, recipe=adaptation.recipe())


def _named(params: Any) -> dict[str, Any]:
    """Names such as "Conv_0/kernel", without the keys that only wrap the task's network."""
    return {
        "/".join(e.key for e in path if e.key not in ("model", "params", "features")): np.asarray(
            leaf
        )
        for path, leaf in jax.tree.leaves_with_path(params)
    }


if __name__ == "__main__":
    name, directory, source = sys.argv[1:]
    globals()[str(WORKLOADS[name].case)](WORKLOADS[name].problem or name, Path(directory), source)
