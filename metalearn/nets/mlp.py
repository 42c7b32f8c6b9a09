"""The multilayer perceptron."""

from collections.abc import Callable, Sequence

from flax import linen as nn
from jax import Array


class MLP(nn.Module):
    """Maps [..., in] to [..., sizes[-1]]. The last layer is named "head".

    Attributes:
        sizes: The width of each layer, the output included.
        activation: Applied between layers.
        activate_last: Whether to apply it to the outputs too, as for features.
    """

    sizes: Sequence[int]
    activation: Callable[[Array], Array] = nn.relu
    activate_last: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for size in self.sizes[:-1]:
            x = self.activation(nn.Dense(size)(x))
        x = nn.Dense(self.sizes[-1], name="head")(x)
        return self.activation(x) if self.activate_last else x
