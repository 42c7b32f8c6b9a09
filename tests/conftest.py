import os

import jax
import pytest

os.environ["MPLBACKEND"] = "Agg"
jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("METALEARN_CACHE", str(tmp_path_factory.mktemp("cache")))
