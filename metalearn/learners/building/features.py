"""Features that are learned by ordinary training, and learners that then start from them.

An episode tells a network one bit an image, and a table of labels tells it many. So features come
far sooner from the table. Only what to do with them is left to meta-training.
"""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from metalearn._checks import check_counts
from metalearn._rewriting.exchange import fast_convolutions
from metalearn.adapters.batches import Batch
from metalearn.base import Episode, Examples, Info, Learner, Model, PyTree
from metalearn.errors import InputError
from metalearn.ops.masking import clear_padding

_WHITENING = 0.35
"""The power of its spread by which each principal axis is divided. At 1, noise takes over."""
_FLOOR = 0.02
"""Added to each spread, as a share of the largest."""
_COSINE_SCALE, _COSINE_WHITENING = 10.0, 0.15
_ROOT_OFFSET = 0.02
"""Added under the square root, which keeps its slope finite."""


@dataclasses.dataclass(frozen=True)
class Features:
    """A network with a linear probe for each known attribute or class. It serves as a `Model`.

    Its output is flat, [n, features + known]: the body's features, centred and slightly whitened,
    and then the probes' logits. `train_features` gives its params.

    Attributes:
        body: Maps inputs [n, ...] of rank 3 or more to features [n, ..., channels], or to a tuple
            of such parts. The probes read the last part, which so forgets all else: earlier ones
            keep what new labels may need. Each is whitened along its last axis, on at most as many
            principal axes as the last part has channels, and all get the same weight.
        known: The number of probes.
        mirror: Whether an image's features are averaged with its mirror image's.
        cosine: Whether each probe gives ten times a cosine, and each example's whitened features
            are scaled to one length, with a mean square of 1. They are whitened less, and a part
            that is never negative is first replaced by its square root. It suits classes.
    """

    body: Model
    known: int
    mirror: bool = False
    cosine: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "body", fast_convolutions(self.body))
        check_counts(known=self.known)

    def init(self, key: Array, x: Array) -> PyTree:
        """Untrained params, which whiten nothing."""
        body = self.body.init(key, x)
        parts = self._parts({"body": body}, x, None)
        probes = {"kernel": jnp.zeros((parts[-1][0].size, self.known))}
        if self.cosine:  # A direction cannot start at zero.
            draw = jax.nn.initializers.lecun_normal()
            probes["kernel"] = draw(jax.random.fold_in(key, 1), probes["kernel"].shape)
        roots = {"rooted": jnp.zeros(())} if self.cosine else {}
        whitening = {
            str(i): {
                "mean": jnp.zeros(part.shape[1:]),
                "axes": jnp.eye(*_axes(part, parts)),
                **roots,
            }
            for i, part in enumerate(parts)
        }
        probes["bias"] = jnp.zeros(self.known)
        return {"body": body, "probes": probes, "fixed_collections": whitening}

    def apply(self, params: PyTree, x: Array, key: Array | None = None) -> Array:
        """[n, features + known]."""
        parts = self._averaged(params, x, key)
        return _flat([self._white(params, parts), self._probed(params, parts)])

    def logits(self, params: PyTree, x: Array | Batch, key: Array | None = None) -> Array:
        """The probes alone [n, known], without the mirror image, as they are trained."""
        return self._probed(params, self._parts(params, x, key))

    def as_model(self, start: PyTree) -> Model:
        """The features alone [n, features], as a `Model` whose `init` gives the trained `start`.

        A learner that takes it as its network adapts them, as `maml` and `fine_tune` do.
        """

        def init(key: Array, x: Array) -> PyTree:
            if start is None:
                raise InputError("Features that are adapted need their params from train_features")
            return {name: start[name] for name in ("body", "fixed_collections")}

        def apply(params: PyTree, x: Array, key: Array | None = None) -> Array:
            return self._white(params, self._averaged(params, x, key))

        return Model(init, apply)

    def whitened(self, params: PyTree, x: Array) -> PyTree:
        """`params` that centre and whiten the features of `x` [n, ...], to a mean variance of 1."""
        parts = jax.lax.map(lambda one: self._averaged(params, one[None], None), x, batch_size=32)
        axes = [_axes(part, parts) for part in parts]
        share = sum(p[0].size // old * new for p, (old, new) in zip(parts, axes, strict=True))
        power, fitted = _COSINE_WHITENING if self.cosine else _WHITENING, {}
        for i, part in enumerate(parts):
            own = {"rooted": jnp.float32((part >= 0).all())} if self.cosine else {}
            rows = _rooted(part[:, 0], own)
            fitted[str(i)] = own | _whitening(rows, axes[i][1], share / len(parts), power)
        return params | {"fixed_collections": fitted}

    def _parts(self, params: PyTree, x: Array | Batch, key: Array | None) -> list[Array]:
        outputs = self.body.apply(params["body"], x, key=key)
        return jax.tree.leaves(outputs[0] if isinstance(x, Batch) else outputs)

    def _white(self, params: PyTree, parts: list[Array]) -> Array:
        fixed = (params["fixed_collections"][str(i)] for i in range(len(parts)))
        pairs = zip(parts, fixed, strict=True)
        white = _flat([(_rooted(p, own) - own["mean"][None]) @ own["axes"] for p, own in pairs])
        return unit_rows(white) * white.shape[1] ** 0.5 if self.cosine else white

    def _probed(self, params: PyTree, parts: list[Array]) -> Array:
        x, kernel = _flat(parts[-1:]), params["probes"]["kernel"]
        if self.cosine:
            # Rectified features all point one way until their mean is taken off.
            x = _COSINE_SCALE * unit_rows(x - x.mean(1, keepdims=True))
            kernel = unit_rows(kernel.T).T
        return x @ kernel + params["probes"]["bias"][None]

    def _averaged(self, params: PyTree, x: Array, key: Array | None) -> list[Array]:
        parts = self._parts(params, x, key)
        if not self.mirror:
            return parts
        mirrored = self._parts(params, x[:, :, ::-1], key)
        return [(part + other) / 2 for part, other in zip(parts, mirrored, strict=True)]


def over_features(
    learner: Learner, features: Features, start: PyTree = None, *, tuned: bool = False
) -> Learner:
    """`learner` on the outputs of `features`, whose params travel with its own.

    It takes the network's inputs, such as pixels. Inputs of rank 2 are taken to be its outputs
    already, as `data.cached_features` gives them, so frozen features are computed only once.

    Args:
        learner: Its inputs are [n, features + known]. Its params are under "learner".
        features: The network.
        start: The params that `init` gives it, from `train_features`. Only tuned features can
            start without them.
        tuned: Whether meta-training changes them too. The inner loop never does.
    """
    if start is not None and (probes := len(start["probes"]["bias"])) != features.known:
        raise InputError(f"These params have {probes} probes, but known is {features.known}")
    place = "tuned" if tuned else "fixed_collections"

    def outputs(params: PyTree, x: Array, key: Array | None = None) -> Array:
        own = params["features"][place]
        if x.ndim != 2:
            return features.apply(own, x, key if tuned else None)
        parts = own["fixed_collections"].values()
        width = sum(p["mean"].size // len(p["axes"]) * p["axes"].shape[1] for p in parts)
        if x.shape[1] != width + features.known:
            raise InputError(
                f"These features have {width + features.known} columns, not {x.shape[1]}"
            )
        return x.astype(float)

    def embed(params: PyTree, examples: Examples, key: Array | None = None) -> Examples:
        return examples._replace(x=outputs(params, clear_padding(examples).x, key))

    def embed_both(params: PyTree, episode: Episode, key: Array | None = None) -> Episode:
        if tuned and episode.support.x.ndim == 2:
            raise InputError("Features that are tuned need their inputs, and not cached outputs")
        keys = (None, None) if key is None else jax.random.split(key)
        support, query = (embed(params, *pair) for pair in zip(episode[:2], keys, strict=True))
        side = episode.side
        return Episode(support, query, embed(params, side) if isinstance(side, Examples) else side)

    def init(key: Array, episode: Episode) -> PyTree:
        own_key, inner_key = jax.random.split(key)
        x = clear_padding(episode.support).x
        if start is None and (x.ndim == 2 or not tuned):
            raise InputError("Frozen or cached features need their params from train_features")
        params = {"features": {place: features.init(own_key, x) if start is None else start}}
        return params | {"learner": learner.init(inner_key, embed_both(params, episode))}

    def adapt(
        params: PyTree, key: Array, support: Examples, side: PyTree = None
    ) -> tuple[PyTree, Info]:
        side = embed(params, side) if isinstance(side, Examples) else side
        return learner.adapt(params["learner"], key, embed(params, support), side)

    def predict(params: PyTree, solution: PyTree, x: Array) -> PyTree:
        return learner.predict(params["learner"], solution, outputs(params, x))

    def meta_loss(params: PyTree, key: Array, episode: Episode) -> tuple[Array, Info]:
        own_key, inner_key = jax.random.split(key)
        return learner.loss(params["learner"], inner_key, embed_both(params, episode, own_key))

    return Learner(init, adapt, predict, meta_loss)


def unit_rows(x: Array) -> Array:
    """`x` [n, ...] as rows [n, size] of length 1. A row of zeros stays, with a finite gradient."""
    x = x.reshape(len(x), -1)
    squared = jnp.square(x).sum(1, keepdims=True)
    return x * jax.lax.rsqrt(jnp.where(squared == 0, 1, squared))


def _flat(parts: list[Array]) -> Array:
    return jnp.concatenate([part.reshape(len(part), -1) for part in parts], 1)


def _axes(part: Array, parts: list[Array]) -> tuple[int, int]:
    """A part's channels before and after whitening."""
    return part.shape[-1], min(part.shape[-1], parts[-1].shape[-1])


def _rooted(part: Array, fitted: PyTree) -> Array:
    """√(part + c) − √c if it is marked so. A few large features then no longer rule a distance."""
    if "rooted" not in fitted:
        return part
    divisor = jnp.sqrt(jnp.abs(part) + _ROOT_OFFSET) + _ROOT_OFFSET**0.5
    return jnp.where(fitted["rooted"], part / divisor, part)


def _whitening(part: Array, count: int, total: float, power: float) -> PyTree:
    """The mean and `count` axes that give `part` [n, ..., channels] a variance of `total`."""
    mean = part.mean(0)
    rows = (part - mean[None]).reshape(-1, part.shape[-1])
    with jax.default_matmul_precision("highest"):
        # A few rounds of subspace iteration find the main axes, in time linear in the channels.
        size = min(2 * count, rows.shape[1])
        basis = jax.random.normal(jax.random.key(0), (rows.shape[1], size))
        for _ in range(3):
            basis, _ = jnp.linalg.qr(rows.T @ (rows @ basis))
        reduced = rows @ basis
        variances, axes = jnp.linalg.eigh(reduced.T @ reduced / len(part))
        variances, axes = variances[-count:].clip(min=1e-20), basis @ axes[:, -count:]
    # Rounding decides an axis's sign, and a run must find the same ones when it resumes elsewhere.
    axes *= jnp.where(jnp.cos(jnp.arange(len(axes))) @ axes < 0, -1, 1)[None]
    factors = (jnp.sqrt(variances / variances.max()) + _FLOOR) ** -power
    factors *= jnp.sqrt(total / (variances * factors**2).sum())
    return {"mean": mean, "axes": axes * factors[None]}
