"""The multilayer perceptron."""

from collections.abc import Callable, Sequence

from flax import linen as nn
from jax import Array


class MLP(nn.Module):
    """Maps [..., in] to [..., sizes[-1]]. The last layer is linear, and is named "head".

    Attributes:
        sizes: The width of each layer, the output included.
        activation: Applied between layers.
    """

    sizes: Sequence[int]
    activation: Callable[[Array], Array] = nn.relu

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for size in self.sizes[:-1]:
            x = self.activation(nn.Dense(size)(x))
        return nn.Dense(self.sizes[-1], name="head")(x)
