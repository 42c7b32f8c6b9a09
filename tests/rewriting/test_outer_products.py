import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from metalearn._rewriting.outer_products import with_outer_products


@pytest.mark.parametrize(("rows", "exchanged"), [(1, True), (10, True), (40, False)])
def test_the_gradient_and_its_derivative_are_those_of_the_product(rows, exchanged):
    draw = np.random.default_rng(rows).standard_normal
    x, w = draw((2, rows, 3), "f"), (draw((3, 4), "f"), draw((4, 2), "f"))
    plain = jax.grad(lambda w, x: jnp.sin(jnp.tanh(x @ w[0]) @ w[1]).mean())

    def twice(gradient):
        each = jax.vmap(gradient, (None, 0))
        return each(w, x), jax.grad(lambda w: jnp.square(each(w, x)[0]).sum())(w)

    def fast(w, x):
        return with_outer_products(plain, w, x)

    chex.assert_trees_all_close(jax.jit(lambda: twice(fast))(), twice(plain), rtol=1e-4, atol=1e-6)
    found = "_summed" in str(jax.make_jaxpr(fast)(w, x[0]))
    assert found == (exchanged and jax.default_backend() == "cpu")


def test_it_is_exported_for_any_number_of_rows():
    gradient = jax.grad(lambda w, x: (x @ w).sum())
    function = jax.jit(lambda x: with_outer_products(gradient, jnp.ones((3, 2)), x))
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3"), "f")
    assert (jax.export.export(function)(rows).call(np.ones((5, 3), "f")) == 5).all()


def test_a_function_that_reads_its_values_still_runs_outside_jit():
    assert with_outer_products(jax.grad(lambda w: w if w > 0 else -w), -2.0) == -1
