"""An accelerator rounds the operands of a product unless it is asked not to."""

import re

import jax
import jax.numpy as jnp
import pytest

from metalearn.ops.least_squares import ridge_head


@pytest.mark.parametrize("rows", [3, 9])
def test_the_ridge_solve_and_its_gradient_ask_for_full_precision(rows):
    def size(x):
        return ridge_head(x, x[:, :2], jnp.ones(rows, bool), 0.0)["kernel"].sum()

    program = jax.jit(jax.grad(size)).lower(jnp.ones((rows, 5))).as_text()
    products = re.findall(r"dot_general.*", program)
    assert products
    assert all("HIGHEST, HIGHEST" in product for product in products)
