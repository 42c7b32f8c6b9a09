"""Sharing a pile out among the classes, in a few rounds whose settings the task itself chooses.

In a round, each anchor has a belief q over the classes, which for an example is its label. An
input's logits are then a weighted sum of

    examples    a Gaussian process on the labels alone,
    process     a Gaussian process on every anchor's belief,
    centres     its mean kernel with each class's members, less half of theirs with each other,
    votes       its nearest anchors' beliefs,
    shares      the logarithm of each class's share of the pile,
    pull        how near the pile as a whole lies to each class's examples.

The weights come from a small network, the *gate*, which reads how well the classes part, how often
neighbours agree, and how uneven the pile is. A second one gives the odds that an input is of no
class, from how much further it lies from the classes than the examples do. These two are all that
is meta-learned, so neither the features nor the classes need be those of training.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy import linalg

from metalearn.base import PyTree
from metalearn.learners.building.pile.space import NEIGHBOURS, Graph, View, copy_of
from metalearn.ops.masking import masked_mean

_ROUNDS = 7
_FACTS, _SIGNS, _HIDDEN, _NONE_HIDDEN = 17, 11, 16, 8
_NOISE = 0.3
_ABSENT = -1e9
_TINY = 1e-6


class Settings(NamedTuple):
    """What the gate chooses for a round. Each is [].

    Attributes:
        trust: The weight of a pile's row, where an example has 1.
        levelling: From 0 to 1, how far the process takes the classes as equal in size.
        sharpness: How much more a nearer neighbour's vote counts.
        memory: From 0 to 1, how much of the last round's term for the shares stays.
        shares: It may be negative, which holds back a class that has drawn in too much.
    """

    examples: Array
    process: Array
    centres: Array
    votes: Array
    trust: Array
    sharpness: Array
    levelling: Array
    memory: Array
    shares: Array
    pull: Array

    @classmethod
    def from_gate(cls, outputs: Array) -> "Settings":
        """At zero, they are the untrained head's."""
        positive = jnp.array([6.0, 4.0, 3.0, 1.0, 0.5, 5.0], outputs.dtype) * jnp.exp(outputs[:6])
        return cls(*jnp.concatenate([positive, jax.nn.sigmoid(outputs[6:8]), outputs[8:]]))


class Rule(NamedTuple):
    """All that scores an input, given its `View`.

    Attributes:
        coefficients: [N, classes] of the kernel.
        bias: [classes].
        members: [N, classes], each class's weights on the anchors, which add up to 1.
        beliefs: [N, classes + 1], with no class last.
        labelled: [N] bool.
        radius: [N], as in the anchors' own `View`.
        usual: [2, 4], the mean and the deviation of an example's `_closeness`.
        context: The gate's hidden layer.
    """

    settings: Settings
    coefficients: Array
    bias: Array
    members: Array
    beliefs: Array
    labelled: Array
    radius: Array
    usual: Array
    context: Array


def untrained(key: Array) -> PyTree:
    """The two networks, with outputs that ignore their inputs."""
    keys, normal = jax.random.split(key, 3), jax.nn.initializers.lecun_normal()
    return {
        "gate": {
            "facts": normal(keys[0], (_FACTS + 1, _HIDDEN)),
            "settings": jnp.zeros((_HIDDEN + 1, len(Settings._fields))),
        },
        "none": {
            "signs": normal(keys[1], (_SIGNS + _HIDDEN + 1, _NONE_HIDDEN)),
            "odds": jnp.zeros(_NONE_HIDDEN + _SIGNS + 1).at[-1].set(-4),
        },
        "ranks": jnp.zeros(NEIGHBOURS),
    }


def infer(params: PyTree, graph: Graph, labels: Array) -> tuple[Rule, Array]:
    """The last round's rule, and its `log_probabilities` [N, classes + 1] of the anchors.

    Args:
        labels: [n, classes] one-hot for the first n anchors. With a row of zeros, the anchor is
            one of the pile.
    """
    view, n, size = graph.view, len(labels), len(graph.present)
    plain, plain_bias = _process(view.kernel[:n, :n], labels)
    labels, plain = (jnp.pad(each, ((0, size - n), (0, 0))) for each in (labels, plain))
    labelled, sizes = labels.any(1), labels.sum(0)
    pile, exists = graph.present & ~labelled, sizes > 0
    known, ways = jnp.pad(labels, ((0, 0), (0, 1))), jnp.maximum(exists.sum(), 2)
    distinct = graph.present & (copy_of(view, labelled) < 0)  # Copies show no variation.
    with_mates = distinct & (labels @ sizes > 1)
    # Examples say what is usual. The pile counts as one more, for classes that have only one.
    typical = with_mates + (distinct & ~with_mates) / jnp.maximum(graph.present.sum(), 1)
    typical = (typical / jnp.maximum(typical.sum(), _TINY)).astype(labels.dtype)
    pull = _pull(view, labels, pile)
    fixed = _fixed_facts(graph, labels, pile, with_mates, ways, pull)
    plain_scores = view.kernel[:, :n] @ plain[:n]

    def advance(carry: PyTree, progress: Array) -> tuple[PyTree, None]:
        _, logs, tilt = carry
        beliefs = jnp.where(labelled[:, None], known, jnp.exp(logs) * pile[:, None])
        guesses = beliefs[:, :-1] * pile[:, None]
        shares = (guesses.sum(0) + 0.5) * exists
        shares /= jnp.maximum(shares.sum(), _TINY)
        excess = jnp.log(jnp.where(exists, shares * ways, 1))
        facts = _round_facts(view, beliefs[:, :-1], labelled, pile, shares, excess)
        context = jnp.tanh(_affine(params["gate"]["facts"], jnp.stack([*fixed, *facts, progress])))
        s = Settings.from_gate(_affine(params["gate"]["settings"], context))

        weights = labels + s.trust * guesses
        masses = jnp.where(exists, weights.sum(0), 1)
        members = weights / masses[None]
        targets = weights * ((weights.sum() / ways + _TINY) / masses)[None] ** s.levelling
        targets = (targets - masked_mean(targets, graph.present)[None]) * graph.present[:, None]
        process = s.process * graph.precision @ targets
        affinity = view.kernel @ members
        cohesion = _cohesion(members, affinity, exists)
        affinity /= jnp.maximum(1 - members, 0.1)  # An anchor is not one of its own classmates.

        tilt = s.memory * tilt + s.shares * excess
        bias = s.examples * plain_bias - s.centres * cohesion / 2 + tilt + s.pull * pull
        closeness = _closeness(view, affinity, labelled, view.radius, exists)
        mean = typical @ closeness
        usual = jnp.stack([mean, jnp.sqrt(typical @ jnp.square(closeness - mean[None]) + 1e-4)])
        coefficients, bias = s.examples * plain + process, jnp.where(exists, bias, _ABSENT)
        rule = Rule(s, coefficients, bias, members, beliefs, labelled, view.radius, usual, context)
        scores = view.kernel @ coefficients + graph.own[:, None] * process
        return (rule, _judge(params, rule, view, scores, affinity), tilt), None

    first = jax.nn.log_softmax(
        jnp.where(exists[None], 8 * (plain_scores + plain_bias[None]), _ABSENT)
    )
    first, tilt = jnp.pad(first, ((0, 0), (0, 1)), constant_values=-4), jnp.zeros_like(sizes)
    progress = jnp.linspace(-1, 1, _ROUNDS, dtype=labels.dtype)
    blank = jax.eval_shape(advance, (None, first, tilt), progress[0])[0][0]
    start = jax.tree.map(jnp.zeros_like, blank), first, tilt
    (rule, logs, _), _ = lax.scan(advance, start, progress)
    return rule, logs


def log_probabilities(params: PyTree, rule: Rule, view: View) -> Array:
    """[m, classes + 1] for inputs that are not anchors. The last column is no class."""
    return _judge(params, rule, view, view.kernel @ rule.coefficients, view.kernel @ rule.members)


def _judge(params: PyTree, rule: Rule, view: View, scores: Array, affinity: Array) -> Array:
    s, ranks = rule.settings, params["ranks"][None, : view.near.shape[1]]
    attention = jax.nn.softmax(
        jnp.where(view.cosines > -1, s.sharpness * view.cosines + ranks, _ABSENT)
    )
    votes = (attention[:, :, None] * rule.beliefs[view.near]).sum(1)
    logits = scores + s.centres * affinity + s.votes * votes[:, :-1] + rule.bias[None]
    logs = jax.nn.log_softmax(logits)

    closeness = _closeness(view, affinity, rule.labelled, rule.radius, rule.members.any(0))
    further = rule.usual[:1] - closeness
    strays = rule.beliefs[:, -1].sum() / jnp.maximum(rule.beliefs.sum(), 1)
    others = (
        votes[:, -1],
        jnp.exp(_largest(logs)),
        jnp.full(len(logs), jnp.log(strays + 0.005) / 3 + 1),
    )
    signs = jnp.concatenate(
        [4 * further, jnp.arcsinh(further / rule.usual[1:]), jnp.stack(others, 1)], 1
    )
    context = jnp.broadcast_to(rule.context, (len(logs), _HIDDEN))
    hidden = jnp.tanh(_affine(params["none"]["signs"], jnp.concatenate([signs, context], 1)))
    odds = _affine(params["none"]["odds"], jnp.concatenate([hidden, signs], 1))[:, None]
    return jnp.concatenate([logs + jax.nn.log_sigmoid(-odds), jax.nn.log_sigmoid(odds)], 1)


def _closeness(view: View, affinity: Array, labelled: Array, radius: Array, exists: Array) -> Array:
    """[m, 4]: to the nearest example, the nearest class, the nearest anchor, and the mean.

    The last is counted from the nearest example's `radius` [N], since a rare class lies far out.
    """
    likeness = jnp.where(labelled[None], view.kernel, -1)
    example = jnp.log1p(_largest(likeness).clip(0))
    centre = _largest(jnp.where(exists[None], affinity, -0.5))
    inside = radius[likeness.argmax(1)] - view.radius
    return jnp.stack([example, centre, view.cosines[:, 0], inside], 1)


def _process(kernel: Array, labels: Array) -> tuple[Array, Array]:
    """Coefficients [n, classes] and a bias [classes], with which all classes are equally likely.

    A new input is far less like the examples than each is like itself. Unless the bias allows for
    that, its scores fall back towards the classes' sizes, and a small class is never chosen.
    """
    sizes, labelled = labels.sum(0), labels.any(1)
    ways = jnp.maximum((sizes > 0).sum(), 1)
    kernel = (kernel + 1) * labelled[None] * labelled[:, None] * (1 - jnp.eye(len(kernel)))
    noise = _NOISE * (labels @ sizes) * ways / jnp.maximum(sizes.sum(), 1)  # Classes weigh alike.
    factor = linalg.cho_factor(kernel + jnp.diag(jnp.e + noise), lower=True)
    coefficients = linalg.cho_solve(factor, labels - labelled[:, None] / ways)

    counts = sizes[None] - labels
    means = kernel @ labels / jnp.maximum(counts, 1) - 1
    mates = labels * (counts > 0)
    alone = (means * mates).sum() / jnp.maximum(mates.sum(), 1)
    expected = jnp.where(counts > 0, means, alone * labels).sum(1) / ways
    return coefficients, -expected @ coefficients


def _cohesion(members: Array, affinity: Array, exists: Array) -> Array:
    """[classes]: the mean kernel of two members. A class with few takes that of the others."""
    sums, pairs = (members * affinity).sum(0), (1 - jnp.square(members).sum(0)) * exists
    return sums + (1 - pairs) * sums.sum() / (pairs.sum() + 0.01)


def _pull(view: View, labels: Array, pile: Array) -> Array:
    """[classes]: how much nearer the pile as a whole lies to a class's examples than to others'.

    It hints at the shares, and unlike a count of beliefs, it cannot be misled by an earlier round.
    """
    sizes = labels.sum(0)
    near = 10 * masked_mean(view.kernel, pile) @ labels / jnp.maximum(sizes, 1)
    return jnp.arcsinh(near - masked_mean(near, sizes > 0)) * (sizes > 0)


def _fixed_facts(
    graph: Graph, labels: Array, pile: Array, with_mates: Array, ways: Array, pull: Array
) -> list[Array]:
    """The task's size, how its anchors spread, and how well the examples' classes part."""
    view, count, sizes = graph.view, jnp.maximum(graph.present.sum(), 2), labels.sum(0)
    spread = jnp.sqrt(jnp.square(view.kernel).sum() / (count * (count - 1)) + 1e-4)
    means = view.kernel @ labels / jnp.maximum(sizes[None] - labels, 1)
    own = (means * labels).sum(1)
    margin = own - (means.sum(1) - own) / (ways - 1)
    lead = own - _largest(jnp.where((labels == 0) & (sizes > 0)[None], means, -1))
    facts = [
        jnp.log(ways) / 2 - 1,
        jnp.log1p(sizes.sum() / ways) - 1.5,
        jnp.log1p(pile.sum() / ways) / 1.5 - 1.5,
        masked_mean(with_mates * 1.0, labels.any(1)) - 0.5,
        jnp.log(spread) * 1.5 + 2.5,
        jnp.arcsinh(masked_mean(margin, with_mates) / spread),
        masked_mean(jnp.tanh(4 * lead / spread), with_mates),
        4 * masked_mean(view.cosines[:, 0], graph.present) - 2,
        2 * _largest(pull[None])[0] - 1,
        jnp.arcsinh(2 * masked_mean(masked_mean(view.kernel, pile), pile) / spread),
        5 * (masked_mean(view.radius, labels.any(1)) - masked_mean(view.radius, graph.present)),
    ]
    return [fact.astype(labels.dtype) for fact in facts]


def _round_facts(
    view: View, beliefs: Array, labelled: Array, pile: Array, shares: Array, excess: Array
) -> list[Array]:
    """How sure and how uneven the beliefs are, and how often neighbours share them."""
    sharp = beliefs**4 / (jnp.sum(beliefs**4, 1, keepdims=True) + 1e-12)
    seen = (view.cosines > -1)[:, :, None]
    around = (sharp[view.near] * seen).sum(1) / jnp.maximum(seen.sum(1), 1)
    agreement, chance = (sharp * around).sum(1), jnp.square(masked_mean(sharp, pile)).sum()
    return [
        3 * masked_mean(_largest(beliefs), pile) - 2,
        3 * (masked_mean(agreement, pile) - chance) / (1.05 - chance) - 1.5,
        3 * masked_mean(agreement, labelled) - 1.5,
        jnp.log(shares @ excess + 0.005) / 2 + 1.5,
        3 * (1 - masked_mean(beliefs.sum(1), pile)) * pile.any(),
    ]


def _largest(x: Array) -> Array:
    """[m] from [m, n]. The gradient of `max` is NaN if XLA computes `x` twice, rounded apart."""
    return jnp.take_along_axis(x, x.argmax(1)[:, None], 1)[:, 0]


def _affine(weights: Array, x: Array) -> Array:
    """The last of the `weights` is the bias."""
    product = x @ weights[:-1]
    return product + jnp.broadcast_to(weights[-1], product.shape)
