"""All that is needed to build a learner again, as plain values."""

import copy
import dataclasses
import difflib
import json
from collections.abc import Mapping
from typing import Any

from metalearn.base import Learner, Loss, Model, PyTree
from metalearn.errors import InputError, as_input_error
from metalearn.learners.building.batch_norm import batch_norm
from metalearn.learners.building.features import Features, over_features
from metalearn.learners.building.float64 import in_float64
from metalearn.ops import cross_entropy
from metalearn.recipes import networks
from metalearn.recipes.registry import built_in_settings, find_method, registered, settings_of
from metalearn.recipes.settings import checked, declared
from metalearn.wrappers import mixed_precision


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Recipe:
    """A method's name and its settings, from which `build` makes the learner.

    A method's settings are the plain arguments of its learner's function, such as `vmaml`'s
    `kl_weight`, with those of its builder in `recipes.built_in` and of its network in
    `recipes.networks`. `recipes.settings_of` lists them, and each is an attribute.

    >>> recipe = Recipe(method="maml", inner_steps=5, hidden=[32, 32])
    >>> recipe.inner_lr, recipe.replace(test_steps=10).test_steps
    (0.01, 10)

    Defaults are filled in at once. So `replace` with another method keeps the values
    of all the settings that both methods read.

    Args:
        method: One of `METHODS`, or a name that was given to `register`.
        options: Values that JSON can hold, for a registered method to read as `recipe.options`.
        **settings: None stands for the default.

    Raises:
        InputError: For a bad value, or a setting that the method or its network does not read,
            unless it is left off: None, or a default of False or 0.
    """

    method: str
    options: Mapping[str, Any] = dataclasses.field(hash=False)
    _values: Mapping[str, Any] = dataclasses.field(hash=False)
    _body = None  # What `network` builds on, in the copy that `_over` gives to a builder.

    def __init__(
        self,
        *,
        method: str,
        options: Mapping[str, Any] | None = None,
        _values: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        found, values = find_method(method), {**(_values or {}), **settings}
        task = "regression" if values.get("ways") is None else "classification"
        if found.only not in (None, task):
            raise InputError(f"{method} is for {found.only}: it cannot do {task}")
        read = found.settings([networks.chosen(values.get("ways"), values.get("backbone"))])
        for name, value in settings.items():
            if name not in read and not _is_off(name, value):
                raise InputError(_not_read(method, name))
        if options and found.is_built_in:
            raise InputError(f"{method} does not read options, which are for your own methods")
        with as_input_error("options must be values that JSON can hold", TypeError):
            options = json.loads(json.dumps(dict(options or {})))

        given = {k: v for k, v in values.items() if k in read and v is not None}
        given = networks.completed(method, given)
        if given.get("candidates") == 1 and (found.is_built_in or not found.own):
            del given["candidates"]  # One candidate needs no critic, and None says so.
        vars(self).update(method=method, options=options, _values=checked(read, given, method))
        for name, value in self._values.items() if found.is_built_in else ():
            if isinstance(value, int | float) and value < 0:
                raise InputError(f"{method}: {name} is {value}, but it cannot be negative")
        if self.by_regions and self.ways != 2:
            raise InputError(f"{method} weighs regions, so ways must be 2, not {self.ways}")
        if self.known and (self.ways is None or self.tuned_layers):
            raise InputError("known is for images, so it needs ways, and no tuned_layers")
        if not self.known and (self.tune_features or self.symmetric):
            raise InputError("tune_features and symmetric are about the features of known")
        if self.symmetric and self.backbone:
            raise InputError("symmetric is for pixels. A backbone's regions have mirror")
        networks.check(self)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_"):
            if name in self._values:
                return self._values[name]
            # The builder of a method of your own must not read a default that it cannot be given.
            found = find_method(self.method)
            known = built_in_settings() if found.is_built_in else found.settings(networks.NEEDS)
            if name in known:
                return known[name].default
        raise AttributeError(f"This recipe has no setting {name!r}. A builder must declare its own")

    def __repr__(self) -> str:
        return f"Recipe({', '.join(f'{k}={v!r}' for k, v in self.stored().items())})"

    @property
    def uses_labels(self) -> bool:
        """Whether the learner reads the weak label."""
        return find_method(self.method).uses_labels

    @property
    def by_regions(self) -> bool:
        """Whether the learner chooses weights for regions, as in `ops.by_regions`."""
        always = self.method in ("protonet_info", "ridge_info")
        return always or (find_method(self.method).is_built_in and self.regions)

    def build(self, features: PyTree = None) -> Learner:
        """The learner. With `known`, its `init` starts from these params of `feature_network`."""
        if features is not None and not self.known:
            raise InputError("Only a recipe with known starts from the params of features")
        learner = self._learner(features)
        return in_float64(learner) if self.dtype == "float64" else learner

    def _learner(self, features: PyTree) -> Learner:
        if self.adapt_features:
            return self._over(self.feature_network().as_model(features))
        if self.known:
            network = self.feature_network()
            return over_features(self._over(None), network, features, tuned=self.tune_features)
        if networks.has_batch_norm(self):
            return batch_norm(self._over, self.network(head=False)[0], networks.statistics(self))
        return self._over(None)

    def _over(self, body: Model | None) -> Learner:
        """The method's own learner, whose network has this `body` if one is given."""
        recipe = copy.copy(self)
        vars(recipe)["_body"] = body
        return find_method(self.method).build(recipe)

    def network(self, *, head: bool = True) -> tuple[Model, Loss]:
        """The task's network and its loss. Without `head`, the network stops at its features."""
        if self._body is not None:
            ways = self.ways if head else None
            return networks.over_body(self._body, ways, self.head_scale), cross_entropy
        if self.known:
            return networks.on_features(self, self.ways if head else None), cross_entropy
        network = networks.chosen(self.ways, self.backbone)
        settings = {name: getattr(self, name) for name in declared(network)}
        model, loss = network((self.ways or True) if head else None, **settings)
        return self._in_dtype(model), loss

    def feature_network(self) -> Features:
        """What a recipe with `known` gives to `train_features`."""
        body = self._in_dtype(networks.feature_body(self))
        return Features(body, self.known, mirror=self.symmetric, cosine=self.cosine)

    def _in_dtype(self, model: Model) -> Model:
        return mixed_precision(model, self.dtype) if self.dtype == "bfloat16" else model

    def replace(self, **settings: Any) -> "Recipe":
        """This recipe with other `settings`, as `dataclasses.replace` gives it."""
        return dataclasses.replace(self, **settings)

    def stored(self) -> dict[str, Any]:
        """The method and every setting that it reads, as values that JSON can hold."""
        options = {"options": self.options} if self.options else {}
        return json.loads(json.dumps({"method": self.method, **self._values, **options}))

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Recipe":
        """The recipe whose `stored` form this is.

        Model formats 1 and 2 hold the settings of all methods. Those that it does not read are
        dropped.
        """
        if not isinstance(stored, Mapping) or not isinstance(stored.get("method"), str):
            raise InputError("The stored recipe names no method")
        values = dict(stored)
        method, options = values.pop("method"), values.pop("options", None)
        found = find_method(method)
        if unknown := sorted(values.keys() - {*built_in_settings(), *settings_of(method)}):
            raise InputError(
                f"The stored recipe has settings that this {method} does not know: "
                f"{', '.join(unknown)}. Upgrade metalearn, or pass the learner."
            )
        return cls(method=method, options=None if found.is_built_in else options, _values=values)


def _is_off(name: str, value: Any) -> bool:
    field = built_in_settings().get(name)
    return field is not None and (value is None or (not field.default and value == field.default))


def _not_read(method: str, name: str) -> str:
    """Why the setting `name` is refused, and where it belongs."""
    if needs := [text for network, text in networks.NEEDS.items() if name in declared(network)]:
        return f"{name} is a setting of the network for {', or for '.join(needs)}"
    if readers := [other for other in registered() if name in find_method(other).own]:
        return f"{method} does not read {name}, which is a setting of {', '.join(readers)}"
    names = list(settings_of(method))
    close = difflib.get_close_matches(name, names, 1)
    advice = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(names)}"
    return f"{method} has no setting {name!r}. {advice}"
