"""The latent neural process (Garnelo et al. 2018b)."""

import jax
import jax.numpy as jnp
from jax import Array

from metalearn._checks import check_probability, check_unused
from metalearn._rewriting.exchange import fast_convolutions
from metalearn.base import Episode, Examples, Info, Learner, Loss, Model, PyTree
from metalearn.learners.building.conditioning import beside
from metalearn.ops.gaussians import Gaussian, gaussian_kl
from metalearn.ops.labels import hide_label, weak_label
from metalearn.ops.masking import clear_padding, mean_loss, row_mask


def latent_process(
    model: Model,
    loss: Loss,
    encoder: Model,
    *,
    label_input: bool = False,
    kl_weight: float = 0.01,
    label_dropout: float = 0.2,
) -> Learner:
    """Regression from each input and a latent z, which is drawn once for the task.

        L = E_q(z | support, query) [query loss] + β KL(q(z | support, query) ‖ q(z | support))

    One encoder gives both Gaussians. A solution is a draw of z [latent]. There is no inner step.

    Args:
        model: The decoder, from [n, in + latent] to the outputs.
        loss: `(outputs, y) -> [n]`. The paper's is `ops.gaussian_nll`.
        encoder: `(examples, label or None) -> (mean, log_scale)`, each [latent].
        label_input: Whether the encoder also reads `side`, a weak label [labels].
        kl_weight: β. If `loss` is a negative log-likelihood, the paper's is one over the queries.
        label_dropout: How often training hides the label, so that the model works without one.
    """
    model = fast_convolutions(model)
    check_probability(label_dropout=label_dropout)
    if not label_input:
        check_unused(latent_process, "where no label is read", label_dropout=label_dropout)

    def masked(examples: Examples) -> Examples:
        examples = clear_padding(examples)
        return examples._replace(mask=row_mask(examples))

    def infer(params: PyTree, examples: Examples, label: Array | None) -> Gaussian:
        return Gaussian(*encoder.apply(params["encoder"], (examples, label)))

    def init(key: Array, episode: Episode) -> PyTree:
        encoder_key, model_key = jax.random.split(key)
        label = weak_label(episode.side, required=True) if label_input else None
        support = masked(episode.support)
        params = {"encoder": encoder.init(encoder_key, (support, label))}
        inputs = beside(support.x, infer(params, support, label).mean)
        return params | {"model": model.init(model_key, inputs)}

    def adapt(
        params: PyTree, key: Array, support: Examples, side: PyTree = None
    ) -> tuple[PyTree, Info]:
        label = weak_label(side) if label_input else None
        return infer(params, masked(support), label).sample(key), {}

    def predict(params: PyTree, z: Array, x: Array, key: Array | None = None) -> PyTree:
        return model.apply(params["model"], beside(x, z), key=key)

    def meta_loss(params: PyTree, key: Array, episode: Episode) -> tuple[Array, Info]:
        hide_key, draw_key, dropout_key = jax.random.split(key, 3)
        label = hide_label(
            hide_key, weak_label(episode.side if label_input else None), label_dropout
        )
        support, query = masked(episode.support), masked(episode.query)
        both = jax.tree.map(lambda *parts: jnp.concatenate(parts), support, query)
        posterior = infer(params, both, label)
        outputs = predict(params, posterior.sample(draw_key), query.x, dropout_key)
        query_loss = mean_loss(loss, outputs, query)
        kl = gaussian_kl(posterior, infer(params, support, label)).sum()
        return query_loss + kl_weight * kl, {"query_loss": query_loss, "kl": kl}

    return Learner(init, adapt, predict, meta_loss)
