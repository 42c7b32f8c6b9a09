"""VMAML (Ghadirzadeh et al., "Few-shot learning with weak supervision")."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from metalearn.base import Episode, Examples, Info, Learner, Loss, Model, PyTree
from metalearn.ops.gaussians import Gaussian, gaussian_kl
from metalearn.ops.generation import Generation
from metalearn.ops.masking import clear_padding
from metalearn.ops.rejection import label_margin, rejection_sample


def vmaml(
    model: Model,
    loss: Loss,
    encoder: Model,
    generator: Model,
    classifier: Model | None = None,
    *,
    ways: int | None = None,
    label_input: bool = True,
    inner_lr: float = 0.01,
    inner_steps: int = 1,
    first_order: bool = False,
    kl_weight: float = 0.01,
    classifier_weight: float = 1.0,
    label_dropout: float = 0.2,
    max_tries: int = 64,
    candidates: int = 8,
) -> Learner:
    """Samples a latent for the task, generates weights from it, and takes a gradient step.

    `side` is the weak label, one-hot or multi-hot [labels]; None or all zeros means unknown.
    The paper's variants are two switches. VMAML-wo has `label_input=False` and no classifier,
    VMAML-info* has the label as input, and VMAML-info has a classifier as well. With one,
    `info` reports `accepted` and `tries`.

    The gradient passes through the accepted sample, and ignores that the boundary of acceptance
    moves with the parameters.

    Args:
        model: The task's network or, with `ways`, the feature extractor under its head.
        loss: `(outputs, y) -> [n]`.
        encoder: `(examples, label or None) -> (mean, log_scale)`, each [latent].
        generator: `(z [latent], base weights) -> weights` like the base.
        classifier: `z [groups × latent] -> logits [labels]`. It switches rejection sampling on.
        ways: The number of classes, for the N-way form of appendix A.4.
        label_input: Whether the encoder sees the label.
        inner_lr: The size of the gradient step, α.
        inner_steps: The number of gradient steps.
        first_order: Whether to drop the second derivatives from the meta-gradient.
        kl_weight: β, the weight of the KL term. More of it gives more varied samples.
        classifier_weight: The weight of the classifier's cross-entropy.
        label_dropout: How often training hides the label, so that the model works without one.
        max_tries: The cap on latent draws, at which the best one seen is used.
        candidates: The draws judged in each iteration of the rejection loop.
    """
    if not 0 <= label_dropout <= 1:
        raise ValueError(f"label_dropout is a probability, not {label_dropout}")
    generation = Generation(model, generator, loss, ways, inner_lr, inner_steps, first_order)

    def encode(params: PyTree, support: Examples, label: Array | None) -> tuple[Gaussian, Array]:
        """The posterior [groups, latent], and which groups have examples [groups, 1]."""
        groups = generation.groups(support)

        def one(mask: Array) -> Gaussian:
            inputs = (groups._replace(mask=mask), label if label_input else None)
            return Gaussian(*encoder.apply(params["encoder"], inputs))

        return jax.vmap(one)(groups.mask), jnp.any(groups.mask, 1, keepdims=True)

    def classify(params: PyTree, z: Array, present: Array, label: Array) -> Array:
        assert classifier is not None
        logits = classifier.apply(params["classifier"], (z * present).ravel())
        if logits.shape != label.shape:
            raise ValueError(
                f"The weak label has shape {label.shape}, but the classifier gives {logits.shape}"
            )
        return logits

    def draw(
        params: PyTree, key: Array, posterior: Gaussian, present: Array, label: Array | None
    ) -> tuple[Array, Info]:
        if classifier is None:
            return posterior.sample(key), {}
        fixed_params, fixed_posterior = lax.stop_gradient((params, posterior))

        def margin(noise: Array) -> Array:
            if label is None:
                return jnp.array(jnp.inf)
            logits = classify(fixed_params, fixed_posterior.at(noise), present, label)
            return label_margin(logits, label)

        noise, accepted, tries = rejection_sample(
            key,
            lambda key: jax.random.normal(key, posterior.mean.shape),
            margin,
            max_tries=max_tries,
            candidates=candidates,
        )
        return posterior.at(noise), {"accepted": accepted, "tries": tries}

    def as_label(side: PyTree) -> Array | None:
        if side is None or not (label_input or classifier):
            return None
        if jnp.ndim(side) != 1:
            raise ValueError(
                f"The weak label must be a one-hot or multi-hot vector, not shape {jnp.shape(side)}"
            )
        return lax.stop_gradient(jnp.asarray(side, float))

    def init(key: Array, episode: Episode) -> PyTree:
        label = as_label(episode.side)
        if label is None and (label_input or classifier):
            raise ValueError(
                "This VMAML uses weak labels, but episode.side is None. To train without them, "
                "pass label_input=False and no classifier."
            )
        keys = jax.random.split(key, 4)
        params = {"model": model.init(keys[0], clear_padding(episode.support).x)}
        support = generation.embed(params, episode.support)
        example = (generation.groups(support)._replace(mask=None), label if label_input else None)
        params["encoder"] = encoder.init(keys[1], example)
        z = encode(params, support, label)[0].mean
        params["generator"] = generator.init(keys[2], (z[0], generation.base(params, support)))
        if classifier is not None:
            params["classifier"] = classifier.init(keys[3], z.ravel())
        return params

    def adapt(
        params: PyTree, key: Array, support: Examples, side: PyTree = None
    ) -> tuple[PyTree, Info]:
        label = as_label(side)
        support = generation.embed(params, support)
        z, info = draw(params, key, *encode(params, support, label), label)
        return generation.solve(params, z, support), info

    def meta_loss(params: PyTree, key: Array, episode: Episode) -> tuple[Array, Info]:
        """Equation 1, with the KL term added rather than subtracted."""
        hide_key, draw_key, free_key, support_key, query_key = jax.random.split(key, 5)
        label = as_label(episode.side)
        shown = None if label is None else label * ~jax.random.bernoulli(hide_key, label_dropout)
        support = generation.embed(params, episode.support, support_key)
        query = generation.embed(params, episode.query, query_key)

        posterior, present = encode(params, support, shown)
        z, info = draw(params, draw_key, posterior, present, shown)
        solution = generation.solve(params, z, support, support_key)
        info["query_loss"] = generation.score(solution, query, query_key)
        info["kl"] = (gaussian_kl(posterior) * present).sum()
        total = info["query_loss"] + kl_weight * info["kl"]

        if classifier is not None and label is not None:
            # An unfiltered draw: on accepted ones, the classifier would only see its successes.
            logits = classify(params, posterior.sample(free_key), present, label)
            target = label / jnp.where(label.any(), label.sum(), 1)
            info["classifier_loss"] = -target @ jax.nn.log_softmax(logits)
            total += classifier_weight * info["classifier_loss"]
        return total, info

    return Learner(init, adapt, generation.predict, meta_loss)
