import os

import jax
import pytest

# Tests spend most of their time compiling. The variable reaches the scripts that they start.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
jax.config.update("jax_disable_most_optimizations", True)
jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("METALEARN_CACHE", str(tmp_path_factory.mktemp("cache")))
