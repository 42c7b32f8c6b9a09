"""This library's forms, through its public API."""

import json
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.tree_util import Partial

import metalearn
from metalearn import Episode, Examples, Learner, Recipe, data, from_linen, nets, ops

from . import arithmetic, networks
from .worker import Job
from .workloads import (
    BACKBONE,
    CHANNELS,
    CLASSES,
    ENCODER,
    FEATURES,
    HEAD_LR,
    HIDDEN,
    IMAGES_PER_CLASS,
    INNER_LR,
    KL_WEIGHT,
    LABELS,
    LATENT,
    OUTER_LR,
    SIZES,
    TEMPERATURE,
    TRIES,
)

Sampler = Callable[[jax.Array], Episode]

_VMAML = Recipe(
    method="vmaml_info",
    ways=SIZES["vmaml"].ways,
    labels=LABELS,
    channels=CHANNELS,
    features=FEATURES,
    joined_shots=SIZES["vmaml"].shots,
    latent=LATENT,
    inner_lr=HEAD_LR,
    kl_weight=KL_WEIGHT,
    label_dropout=0,
    max_tries=TRIES,
)


def sinusoids(shots: int = SIZES["sinusoid"].shots) -> Sampler:
    """The tasks of Finn et al. (2017), with `x` and `y` [n, 1]."""

    def sample(key: jax.Array) -> Episode:
        u = jax.random.uniform(key, (2 + shots + SIZES["sinusoid"].queries, 1))
        x = 10 * u[2:] - 5
        y = (0.1 + 4.9 * u[:1]) * jnp.sin(x - jnp.pi * u[1:2])
        return Episode(Examples(x[:shots], y[:shots]), Examples(x[shots:], y[shots:]))

    return sample


def sinusoid_maml(inner_steps: int = 1, inner_lr: float = INNER_LR) -> Learner:
    """MAML on a 1-40-40-1 network."""
    model = from_linen(nets.MLP((*HIDDEN, 1)))
    return metalearn.maml(model, ops.squared_error, inner_lr, inner_steps)


def problem(
    workload: str, network: str = "ours", dtype: str = "float32"
) -> tuple[Learner, Sampler]:
    """The learner and the sampler of a workload. Its images are noise."""
    if workload.startswith("sinusoid"):
        return sinusoid_maml(), sinusoids()
    _, shots, queries, image, ways = SIZES[workload]
    labels = np.arange(CLASSES).repeat(IMAGES_PER_CLASS)
    images = np.random.default_rng(0).integers(256, size=(len(labels), *image), dtype=np.uint8)
    sampler = data.class_episodes(images, labels, ways=ways, shots=shots, queries=queries)
    if workload == "vmaml":
        return _VMAML.build(), Partial(_with_label, sampler)
    model = (
        networks.conv4(network, ways)
        if workload == "omniglot"
        else from_linen(nets.ConvNet(CHANNELS))
    )
    model = model if dtype == "float32" else metalearn.mixed_precision(model, dtype)
    if workload == "omniglot":
        return metalearn.maml(model, ops.cross_entropy, INNER_LR), sampler
    return metalearn.protonet(model, ops.cross_entropy, ways=ways, temperature=TEMPERATURE), sampler


def train(job: Job, network: str = "ours", dtype: str = "float32") -> None:
    """A step of `metalearn.train`: sampling, the meta-gradient and Adam."""
    sizes = SIZES[job.workload]
    job.notes["flops"] = arithmetic.step_flops(job.workload)
    lap = 1000 if not sizes.image else 2 if jax.default_backend() == "cpu" else 50
    devices = jax.devices()[:1]  # PyTorch uses one GPU.
    _train(
        job, *problem(job.workload, network, dtype), lap, batch_size=sizes.tasks, devices=devices
    )


def scaled(job: Job, tasks: int = 25, shots: int = 10, inner_steps: int = 1) -> None:
    """The sinusoid's step at other sizes. A small step size keeps long inner loops stable."""
    learner = sinusoid_maml(inner_steps, INNER_LR / inner_steps)
    _train(job, learner, sinusoids(shots), 1000 // inner_steps, batch_size=tasks)


def embed(job: Job, dtype: str) -> None:
    """`Encoder.embed` from text, so with the tokenizer, and with the means of every layer."""
    from metalearn.prototransformer import load_encoder

    programs = json.loads((job.folder / "programs.json").read_text())
    encoder = load_encoder(ENCODER, dtype=dtype)
    job.notes["flops"] = arithmetic.roberta_flops(programs["windows"])
    job.notes["tokens"] = sum(len(window) for text in programs["windows"] for window in text)
    job.start()
    job.check(means=encoder.embed(programs["texts"])[:, -1])
    while True:
        job.lap()
        encoder.embed(programs["texts"])


def features(job: Job) -> None:
    """DINOv2's tokens from pixels, in the batches that `data.cached_features` takes."""
    images, model = job.arrays("pictures")["images"], nets.pretrained_backbone(BACKBONE)
    params = jax.device_put(model.init())
    extract = jax.jit(lambda params, pixels: model.apply(params, pixels / 255))

    def tokens() -> np.ndarray:
        return np.concatenate([extract(params, batch) for batch in np.split(images, 2)])

    job.notes["flops"] = arithmetic.dinov2_flops()
    job.start()
    job.check(tokens=tokens())
    while True:
        job.lap()
        tokens()


def _with_label(sampler: Sampler, key: jax.Array) -> Episode:
    task_key, label_key = jax.random.split(key)
    label = jax.nn.one_hot(jax.random.randint(label_key, (), 0, LABELS), LABELS)
    return sampler(task_key)._replace(side=label)


def _train(job: Job, learner: Learner, sampler: Sampler, lap: int, **options: Any) -> None:
    """Trains until the job ends, with a validation that only counts a lap of `lap` steps."""
    started = False

    def validate(params: Any) -> dict[str, float]:
        nonlocal started
        if started:
            job.lap(lap)
        started = True
        return {"loss": 0.0}

    job.start()
    metalearn.train(
        learner,
        sampler,
        optax.adam(OUTER_LR),
        steps=2**30,
        validate=validate,
        validate_every=lap,
        progress=False,
        **options,
    )
