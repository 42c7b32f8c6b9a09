"""Mixture VMAML: VMAML with a learned mixture prior, and a posterior that sees the query set."""

import jax
import jax.numpy as jnp
from jax import Array

from metalearn.base import Episode, Examples, Info, Learner, Loss, Model, PyTree
from metalearn.ops.descent import check_steps
from metalearn.ops.gaussians import Gaussian, gaussian_kl
from metalearn.ops.labels import hide_label, weak_label
from metalearn.ops.masking import masked_mean
from metalearn.ops.task_network import TaskNetwork

_GATE = 6.0
_CANDIDATES = 4


def vmaml_mixture(
    model: Model,
    loss: Loss,
    prior: Model,
    posterior: Model,
    generator: Model,
    *,
    ways: int | None = None,
    label_input: bool = True,
    inner_lr: float = 0.01,
    inner_steps: int = 1,
    first_order: bool = False,
    kl_weight: float = 0.004,
    label_dropout: float = 0.2,
    temperature: float = 1.0,
    fit_weight: float = 0.0,
) -> Learner:
    """Samples a latent from a mixture, generates weights from it, and takes a gradient step.

    VMAML averages the query loss over its samples, which rewards a narrow distribution. Here
    training takes its latent from a second encoder that sees the query set, and the mixture
    that the support set predicts pays for every such latent that it does not cover.

    The label goes to the mixture and to the generator. In the N-way form all classes share one
    component, and the generator starts from each class's centred prototype. There the label also
    gates the features: at first each of its entries owns an equal share of them, which count for
    the class if it is set and against it if not. `info` reports the `component`.

    Args:
        model: The task's network or, with `ways`, the feature extractor under its head.
        loss: `(outputs, y) -> [n]`.
        prior: `(examples, label or None) -> (logits [components], (mean, log_scale))`, the last
            two [components, latent].
        posterior: `(examples, None) -> (mean, log_scale)`, each [latent].
        generator: `(code, base weights) -> weights` like the base. The code is the latent,
            followed by an embedding of the label if that is used.
        ways: The number of classes, for the N-way form.
        label_input: Whether `side`, a weak label [labels], is used.
        inner_lr: The size of the gradient step.
        inner_steps: The number of gradient steps.
        first_order: Whether to drop the second derivatives from the meta-gradient.
        kl_weight: The weight of the KL term. If `loss` is a negative log-likelihood, one over the
            number of queries makes the objective a bound on it.
        label_dropout: How often training hides the label, so that the model works without one.
        temperature: `adapt` divides the components' log weights by it and multiplies their
            variances by it. Below 1 that trades recall for precision. Training does not use it.
        fit_weight: If positive, `adapt` draws four solutions and keeps one with probability
            ∝ exp(−fit_weight × support loss), which weeds out those that miss the support set.
    """
    check_steps(inner_steps)
    if not 0 <= label_dropout <= 1:
        raise ValueError(f"label_dropout is a probability, not {label_dropout}")
    if temperature <= 0:
        raise ValueError(f"temperature must be positive, not {temperature}")
    network = TaskNetwork(model, loss, ways)

    def mixture(params: PyTree, support: Examples, label: Array | None) -> tuple[Array, Gaussian]:
        """Log weights [components], and Gaussians [groups, components, latent]."""
        logits, gaussians = network.encode(prior, params["prior"], support, label)
        return jax.nn.log_softmax(masked_mean(logits, network.present(support))), Gaussian(
            *gaussians
        )

    def bases(params: PyTree, support: Examples, label: Array | None) -> PyTree:
        """The weights that the generator starts from [groups, ...]."""
        if ways is None:
            return jax.tree.map(lambda w: w[None], network.base(params, support))
        prototypes = network.prototypes(support)
        centre = masked_mean(prototypes, network.present(support))
        kernel = (prototypes - centre[None]) / jnp.sqrt(len(centre))
        if label is not None:
            kernel *= 1 + ((label - label.mean()) @ params["label_gates"])[None]
        return {"kernel": kernel, "bias": -kernel @ centre}

    def code(params: PyTree, z: Array, label: Array | None) -> Array:
        """What the generator reads of one group's `z` [latent]."""
        if not label_input:
            return z
        embedding = jnp.zeros_like(z) if label is None else label @ params["label_embedding"]
        return jnp.concatenate([z, embedding])

    def solve(
        params: PyTree, z: Array, label: Array | None, support: Examples, key: Array | None
    ) -> PyTree:
        def generate(z: Array, base: PyTree) -> PyTree:
            return generator.apply(params["generator"], (code(params, z, label), base))

        return network.refine(
            params,
            jax.vmap(generate)(z, bases(params, support, label)),
            support,
            key,
            steps=inner_steps,
            step_size=inner_lr,
            first_order=first_order,
        )

    def init(key: Array, episode: Episode) -> PyTree:
        label = weak_label(episode.side, required=True) if label_input else None
        keys = jax.random.split(key, 5)
        params, support = network.init(keys[0], episode.support)
        examples = network.groups(support)._replace(mask=None)
        params["prior"] = prior.init(keys[1], (examples, label))
        params["posterior"] = posterior.init(keys[2], (examples, None))
        z = mixture(params, support, label)[1].mean[0, 0]
        if label is not None:
            params["label_embedding"] = jax.random.normal(keys[3], (len(label), len(z)))
        if label is not None and ways is not None:
            owners = jnp.arange(support.x.shape[1]) % len(label)
            params["label_gates"] = _GATE * jax.nn.one_hot(owners, len(label)).T
        base = jax.tree.map(lambda w: w[0], bases(params, support, label))
        return params | {"generator": generator.init(keys[4], (code(params, z, label), base))}

    def adapt(
        params: PyTree, key: Array, support: Examples, side: PyTree = None
    ) -> tuple[PyTree, Info]:
        label = weak_label(side) if label_input else None
        support = network.embed(params, support)
        log_weights, gaussians = mixture(params, support, label)

        def draw(key: Array) -> tuple[PyTree, Info]:
            component_key, draw_key = jax.random.split(key)
            component = jax.random.categorical(component_key, log_weights / temperature)
            mean, log_scale = (part[:, component] for part in gaussians)
            z = Gaussian(mean, log_scale + jnp.log(temperature) / 2).sample(draw_key)
            return solve(params, z, label, support, None), {"component": component}

        if not fit_weight:
            return draw(key)
        keys = jax.random.split(key, _CANDIDATES + 1)
        solutions, info = jax.vmap(draw)(keys[1:])
        losses = jax.vmap(network.score, (0, None))(solutions, support)
        chosen = jax.random.categorical(keys[0], -fit_weight * losses)
        return jax.tree.map(lambda leaf: leaf[chosen], (solutions, info))

    def meta_loss(params: PyTree, key: Array, episode: Episode) -> tuple[Array, Info]:
        hide_key, draw_key, support_key, query_key = jax.random.split(key, 4)
        label = (
            hide_label(hide_key, weak_label(episode.side), label_dropout) if label_input else None
        )
        support = network.embed(params, episode.support, support_key)
        query = network.embed(params, episode.query, query_key)

        inferred = Gaussian(*network.encode(posterior, params["posterior"], query, None))
        solution = solve(params, inferred.sample(draw_key), label, support, support_key)
        query_loss = network.score(solution, query, query_key)

        # The KL to a mixture has no closed form. This upper bound is tight if its parts are apart.
        log_weights, gaussians = mixture(params, support, label)
        each = gaussian_kl(Gaussian(*(part[:, None] for part in inferred)), gaussians).sum(-1)
        kl = -jax.nn.logsumexp(log_weights - network.present(support).astype(each.dtype) @ each)
        return query_loss + kl_weight * kl, {"query_loss": query_loss, "kl": kl}

    return Learner(init, adapt, network.predict, meta_loss)
