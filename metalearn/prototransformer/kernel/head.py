"""The models' shared head: a Gaussian process, plus one pattern that may decide the label."""

import dataclasses
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from metalearn.base import Episode, Examples, Info, Learner, PyTree
from metalearn.ops import cross_entropy
from metalearn.ops.masking import clear_padding, mean_loss
from metalearn.prototransformer.kernel.features import DEPTHS, OWN_TRAITS, TRAITS, Features
from metalearn.prototransformer.kernel.patterns import VIEWS

# The untrained prior. Meta-training learns a factor or an offset for each value but the last three.
# They came with the model, and no search for them is recorded.
# Code, then prose, in which only two of the pattern views vary and the encoder tells more.
_WEIGHTS = [[0.18] * len(VIEWS) + [0.04] * len(DEPTHS), [0.45] * len(VIEWS) + [0.2] * len(DEPTHS)]
_BANDWIDTH = 0.35
_NOISE, _EFFECT, _SHARPNESS, _VARIANCE_WEIGHT = 0.3, 2, 3, 1
_COMMONNESS = 0.5  # A pattern's prior odds follow this power of the share that has it.
_INTERCEPT = 4.0
_SIDE_SCALE = 0.5
LEAST_NOISE = 1e-3
# Where meta-training starts the pattern kernels from. Untrained, they have no weight.
_TRAIT_SCALES = [1.0] * len(VIEWS) + [0.5] * 3 + [1.0] * (TRAITS - OWN_TRAITS)
_NEIGHBOUR_TRAIT, _NEIGHBOUR_POWERS = OWN_TRAITS + 1, (1.5, 0.5)

# For several options at once. These were chosen in replays of training and validation questions.
_EVIDENCE_WEIGHTS = 1.0, 1.0, 0.2  # At first, of the verdicts, the output and the references.
_VIEW_STEPS, _VIEW_DAMPING = 2, 0.5
_SCALE_MARKS = 2  # An option's scale starts at 1, with the weight of so many labels.
_JOINT_SHARPNESS = 0.68, 0.6  # For code, and for prose.
# Pattern kernels are learned on small balanced tasks. In a whole pile of programs they are too sure
# that an answer has no rare fault, so each unit of their weight divides the logits by this more.
# Tests do show such faults, so the caution falls with the share of the weight that evidence earns.
_JOINT_CAUTION = 1.0, 0.0

_TABLE_ROWS = 256


class Context(NamedTuple):
    """What is known of a task besides its examples.

    Attributes:
        prose: [] int32, 1 unless the submissions are parsed programs.
        traits: [patterns, traits], as `features.describe` gives them.
        text: [2 * width] embeddings of the option's name and the prompt, or zeros.
        tests: [patterns] bool, which are tests' verdicts, if the features have evidence.
    """

    prose: Array | np.ndarray
    traits: Array | np.ndarray
    text: Array | np.ndarray
    tests: Array | np.ndarray | None = None


class Prior(NamedTuple):
    """One task's prior, with the symbols of `kernel_head`."""

    weights: Array  # w [views + pattern kernels]
    bandwidths: Array  # b [views + pattern kernels]
    relevance: Array  # m [pattern kernels, patterns]
    patterns: Array  # log p(j) [patterns], up to a constant
    noise: Array  # s
    effect: Array  # e
    sharpness: Array  # a
    variance_weight: Array  # u


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Tabled:
    """`Features` of the `rows` [n] of a class, whose kernels are looked up in its `table`."""

    views: np.ndarray
    patterns: np.ndarray
    rows: np.ndarray
    table: np.ndarray = dataclasses.field(metadata={"static": True})  # From `kernel_table`.


def kernel_head(pattern_kernels: int = 0) -> Learner:
    """A binary learner on `Features`, whose `side` is a `Context`. It is solved in closed form.

    The label y, as ±1, is a smooth function, plus the effect of one pattern j, plus noise. A fault
    is often a few tokens, which a smooth function alone washes out. With z_j(x) = 1 where x has j:

        y(x) = f(x) + β z_j(x) + ε,     f ~ GP(0, k),  j ~ p,  β ~ N(0, e),  ε ~ N(0, s)
        k(x, x') = intercept + Σ_v w_v exp(-b_v |x_v - x'_v|²),     over the views v

    A pattern kernel is one more term of that sum, whose squared distance is Σ_j m_j |z_j - z'_j|.
    The relevance m_j is the exponential of a linear function of pattern j's traits.

    Let A = (K + s I)⁻¹ on the support. Pattern j adds e z_j z_jᵀ to the covariance, so by the
    Sherman-Morrison formula and the matrix determinant lemma, j is summed out with one inverse:

        r_j = yᵀ A z_j,     c_j = 1 / e + z_jᵀ A z_j
        p(j | y) ∝ p(j) exp(r_j² / (2 c_j)) / √c_j
        g_j = p(j | y) r_j / c_j,     the expected effect of pattern j

    For a query x, with k_x its kernel against the support, and Z the support's patterns:

        mean = k_xᵀ A (y - Z g) + z(x)ᵀ g,     variance = k(x, x) - k_xᵀ A k_x
        logit = a mean / √(1 + u variance)

    Meta-training learns the prior, apart for code and prose: the kernels' weights and widths, the
    traits that make a pattern likely or relevant, and how the option's name and the prompt shift
    the weights. It works untrained too. For labels [n], `predict` gives logits [n, 2].

    For labels [n, options], it gives [n, options, 2], with one A for all. A column of -1 is
    padding. A question's options tend to have the same causes, so together they also say which
    views matter. Twice, with α = A y and each option counted by how evenly it divides the support,

        w_v ← w_v (mean of αᵀ K_v α / t) / tr(A K_v),     t = yᵀ A y / n

    which is a step up the marginal likelihood. Each logit is then divided by √t, taken of y - Z g,
    so that an option which the model explains well gets surer logits.

    Given only NumPy arrays, `adapt` and `predict` compute in NumPy. So the instructor's tool, whose
    support grows with every label, runs these very functions and compiles nothing.
    """

    def init(key: Array, episode: Episode) -> PyTree:
        return initial_params(len(episode.side.text), pattern_kernels)

    @jax.default_matmul_precision("highest")
    def adapt(params: PyTree, key: Array, support: Examples, side: Context) -> tuple[PyTree, Info]:
        support, prior = clear_padding(support), task_prior(params, side)
        solution, info = condition(prior, support)
        if support.y.ndim == 2:
            xp, views = _namespace(solution), support.x.views.shape[1]
            learned, prior = prior.weights[views:].sum(), solution["prior"]
            unit, caution = xp.asarray([_JOINT_SHARPNESS, _JOINT_CAUTION], "float32")[:, side.prose]
            share = _evidence_share(prior.weights * varying(prior, support.x), views)
            solution["spread"] /= unit / (1 + caution * learned * (1 - share))
        return solution, info

    def predict(params: PyTree, solution: PyTree, x: Features) -> Array:
        logit = log_odds(solution, x)
        xp = _namespace(logit)
        return xp.stack([xp.zeros_like(logit), logit], -1)

    def loss(params: PyTree, key: Array, episode: Episode) -> tuple[Array, Info]:
        solution, info = adapt(params, key, episode.support, episode.side)
        query = clear_padding(episode.query)
        query_loss = mean_loss(_surprise, predict(params, solution, query.x), query)
        return query_loss, {**info, "query_loss": query_loss}

    return Learner(init, adapt, predict, loss)


@jax.default_matmul_precision("highest")
def condition(
    prior: Prior, support: Examples, *, mean: Any = None, focus: Any = 1
) -> tuple[PyTree, Info]:
    """The posterior of `kernel_head`, for a `support` with finite padding.

    `mean` [n] is the labels' prior mean, and the patterns' likelihoods are raised to `focus`.
    """
    xp, x, n = _namespace(prior, support), support.x, len(support.y)
    mask = xp.ones(n, "float32") if support.mask is None else support.mask.astype("float32")
    y = xp.where(support.y.reshape(n, -1) > 0, mask[:, None], -mask[:, None])
    y = y if mean is None else y - (mean * mask)[:, None]
    present, pairs = x.patterns * mask[:, None], xp.outer(mask, mask)
    by_view = _radial(prior, x, x)

    def inverse(weights: Array) -> Array:
        kernel = (xp.tensordot(weights, by_view, 1) + _INTERCEPT) * pairs
        return xp.linalg.inv(kernel + prior.noise * xp.eye(n, dtype="float32")) * pairs

    if support.y.ndim == 2:
        varies = varying(prior, x)
        for _ in range(_VIEW_STEPS):
            weights = _reweighed(prior.weights, varies, by_view, inverse(prior.weights), y)
            prior = prior._replace(weights=weights)
    precision = inverse(prior.weights)  # A
    whitened = precision @ present
    fit = y.T @ whitened  # r
    certainty = 1 / prior.effect + (present * whitened).sum(0, keepdims=True)  # c
    evidence = prior.patterns[None] + focus * (fit**2 / certainty - xp.log(certainty)) / 2
    belief = xp.exp(evidence - _log_total(evidence))
    effects = (belief * fit / certainty).T  # g
    rest = y - present @ effects
    weights = precision @ rest
    shape = -1, *support.y.shape[1:]
    solution = {
        "prior": prior,
        "support": x,
        "weights": (weights * mask[:, None]).reshape(shape),
        "precision": precision,
        "effects": effects.reshape(shape),
    }
    if support.y.ndim == 2:
        solution["spread"] = xp.sqrt(_scale((rest * weights).sum(0), mask.sum()))
    return solution, {"top_pattern_belief": belief.max()}


@jax.default_matmul_precision("highest")
def log_odds(solution: PyTree, x: Features, *, mean: Any = 0) -> Array:
    """[n] or [n, options] under what `condition` gave. `mean` [n] is as it was there."""
    prior, xp = solution["prior"], _namespace(solution, x)
    kernel = covariance(prior, x, solution["support"]) + _INTERCEPT
    mean = mean + kernel @ solution["weights"] + x.patterns.astype("float32") @ solution["effects"]
    explained = (kernel @ solution["precision"] * kernel).sum(1)
    variance = xp.maximum(prior.weights.sum() + _INTERCEPT - explained, 0)
    spread = xp.sqrt(1 + prior.variance_weight * variance)
    if "spread" in solution:
        spread = xp.outer(spread, solution["spread"])
    return prior.sharpness * mean / spread


def initial_params(text: int, pattern_kernels: int = 0) -> PyTree:
    """Zeros, which stand for the untrained prior. `text` is the length of `Context.text`."""
    views = len(VIEWS) + len(DEPTHS)
    shapes = {
        "weights": (views,),
        "bandwidths": (views,),
        "traits": (OWN_TRAITS,),
        "scalars": (4,),
        "side": (text, views),
    }
    if pattern_kernels:  # For each, its weight, its bandwidth and a factor for each trait.
        shapes["pattern_kernels"] = pattern_kernels, 2 + TRAITS
    return jax.device_put(
        {name: np.zeros((2, *shape), "float32") for name, shape in shapes.items()}
    )


def task_prior(params: PyTree, context: Context) -> Prior:
    """The prior that the head gives a task."""
    xp, own = _namespace(params, context), jax.tree.map(lambda leaf: leaf[context.prose], params)
    shift = _SIDE_SCALE * context.text @ own["side"]
    weights = xp.asarray(_WEIGHTS, "float32")[context.prose] * xp.exp(own["weights"] + shift)
    log_share = context.traits[:, len(VIEWS)]
    logits = context.traits[:, :OWN_TRAITS] @ own["traits"] + _COMMONNESS * log_share
    patterns = xp.where(context.traits.any(1), logits, -1e9)
    bandwidths = _BANDWIDTH * xp.exp(own["bandwidths"])
    if context.tests is not None:
        added = xp.asarray(_EVIDENCE_WEIGHTS, "float32")
        weights = xp.concatenate([weights, added])
        bandwidths = xp.concatenate([bandwidths, xp.full_like(added, _BANDWIDTH)])
        # That some test decides an option is as likely as that some pattern of the text does.
        each = -xp.log(xp.maximum(context.tests.sum(dtype="float32"), 1))
        patterns = xp.where(context.tests, each + xp.maximum(_log_total(patterns), 0), patterns)
    kernels = own.get("pattern_kernels", xp.zeros((0, 2 + TRAITS), "float32"))
    weights = xp.concatenate([weights, xp.abs(kernels[:, 0])])
    bandwidths = xp.concatenate([bandwidths, _BANDWIDTH * xp.exp(kernels[:, 1])])
    relevance = _relevance(kernels[:, 2:], context.traits)
    scalars = xp.asarray([_NOISE, _EFFECT, _SHARPNESS, _VARIANCE_WEIGHT], "float32")
    noise, effect, sharpness, variance_weight = scalars * xp.exp(own["scalars"])
    noise += LEAST_NOISE
    return Prior(
        weights, bandwidths, relevance, patterns, noise, effect, sharpness, variance_weight
    )


def covariance(prior: Prior, a: Features, b: Features) -> Array:
    """[n, m] between n and m submissions, with no intercept."""
    return _namespace(prior, a, b).tensordot(prior.weights, _radial(prior, a, b), 1)


def kernel_table(prior: Prior, x: Features) -> np.ndarray:
    """[n, n, views + pattern kernels]: each one's kernel on `x`. No label changes them."""
    n = len(x.views)
    table = np.empty((n, n, len(prior.weights)), np.float32)
    for start in range(0, n, _TABLE_ROWS):
        rows, rest = slice(start, start + _TABLE_ROWS), slice(start, n)
        part = _radial(prior, *(Features(x.views[i], x.patterns[i]) for i in (rest, rows)))
        table[rest, rows], table[rows, rest] = part.transpose(1, 2, 0), part.T
    return table


def varying(prior: Prior, x: Features) -> Array:
    """Bool [views + pattern kernels]: which of them tell any of `x` apart."""
    patterns = prior.relevance @ (x.patterns != x.patterns[:1]).any(0).astype("float32") > 0
    return _namespace(prior, x).concatenate([(x.views != x.views[:1]).any((0, 2)), patterns])


def _evidence_share(weights: Array, views: int) -> Array:
    """The share of `weights` [views + pattern kernels] that is on an `Evidence`'s views."""
    return weights[len(VIEWS) + len(DEPTHS) : views].sum() / (weights.sum() + 1e-9)


def _relevance(factors: Array, traits: Array | np.ndarray) -> Array:
    """[kernels, patterns], such that a mean squared distance is 2, as in a view."""
    xp = _namespace(factors, traits)
    powers = np.linspace(*_NEIGHBOUR_POWERS, len(factors), dtype=np.float32)
    logits = factors @ (traits * xp.asarray(_TRAIT_SCALES, "float32")[None]).T
    logits += xp.outer(powers, traits[:, _NEIGHBOUR_TRAIT])
    relevance = xp.where(traits.any(1, keepdims=True).T, xp.exp(logits - _peak(logits)), 0)
    variances = xp.exp(traits[:, len(VIEWS)] + traits[:, len(VIEWS) + 1])
    return relevance / ((relevance @ variances)[:, None] + 1e-12)


def _radial(prior: Prior, a: Features, b: Features) -> Array:
    """[views + pattern kernels, n, m]: each one's kernel."""
    if isinstance(a, Tabled) and isinstance(b, Tabled):
        n, _, kernels = a.table.shape
        pairs = a.table.reshape(-1, kernels).take(n * a.rows[:, None] + b.rows, 0)
        return pairs.transpose(2, 0, 1)
    xp, views = _namespace(prior, a, b), a.views.shape[1]
    root = (2 * prior.bandwidths[:views, None, None]) ** 0.5
    left, right = (x.views.transpose(1, 0, 2) * root for x in (a, b))
    exponent = left @ right.transpose(0, 2, 1)
    exponent -= xp.square(left).sum(2)[:, :, None] / 2
    exponent -= xp.square(right).sum(2)[:, None] / 2
    exponents, present = [exponent], a.patterns.astype("float32")
    for costs in prior.bandwidths[views:, None] * prior.relevance:
        weighted = b.patterns * costs[None]
        alone = (present @ costs)[:, None] + weighted.sum(1)[None]
        exponents.append((2 * (present @ weighted.T) - alone)[None])
    return xp.exp(xp.concatenate(exponents))


def _reweighed(weights: Array, varies: Array, by_view: Array, precision: Array, y: Array) -> Array:
    """The `weights` [views] after one step. Those of the views that vary keep their sum."""
    xp = _namespace(by_view, precision, y)
    yes, no = (y > 0).sum(0, dtype="float32"), (y < 0).sum(0, dtype="float32")
    alpha, shares = precision @ y, xp.sqrt(yes * no) + 1e-6
    shares = shares / shares.sum() / _scale((y * alpha).sum(0), yes + no)
    seen = (alpha * shares[None]) @ alpha.T
    seen, expected = (xp.tensordot(by_view, each) + _VIEW_DAMPING for each in (seen, precision))
    moved = weights * seen / expected
    return xp.where(varies, moved * (weights @ varies) / (moved @ varies + 1e-9), weights)


def _scale(squares: Array, count: Array) -> Array:
    return (squares + _SCALE_MARKS) / (count + _SCALE_MARKS)


def _log_total(logits: Array) -> Array:
    """log Σ exp over the last axis, which is kept."""
    xp, top = _namespace(logits), _peak(logits)
    return top + xp.log(xp.exp(logits - top).sum(-1, keepdims=True))


def _peak(logits: Array) -> Array:
    """The maximum over the last axis, which is kept, as a constant.

    Its gradient would be 0 / 0 wherever XLA computes `logits` twice and rounds them differently.
    """
    return (lax.stop_gradient(logits) if isinstance(logits, Array) else logits).max(-1)[..., None]


def _surprise(logits: Array, y: Array) -> Array:
    """[n]: the cross-entropy of `y` [n], or its mean over the real options of `y` [n, options]."""
    if y.ndim == 1:
        return cross_entropy(logits, y)
    losses = jax.vmap(cross_entropy)(logits, jnp.maximum(y, 0))
    return losses.mean(1, where=y >= 0)


def _namespace(*trees: PyTree) -> ModuleType:
    return jnp if any(isinstance(leaf, Array) for leaf in jax.tree.leaves(trees)) else np
