import numpy as np
import pytest
from flax import serialization
from safetensors.numpy import save

from metalearn._io.weights import arrange, dense_layout, read_arrays

KERNEL, BIAS = np.float32([[1, 2], [3, 4]]), np.float32([5, 6])
FLAX = {"kernel": KERNEL, "bias": BIAS}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("model.safetensors", save({"dense.weight": KERNEL.T.copy(), "dense.bias": BIAS})),
        ("model.safetensors", save({"dense.kernel": KERNEL, "dense.bias": BIAS})),
        ("flax_model.msgpack", serialization.msgpack_serialize({"dense": FLAX})),
    ],
    ids=["PyTorch's safetensors", "Flax's safetensors", "Flax's msgpack"],
)
def test_a_kernel_is_read_the_right_way_round(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    layout = dense_layout(("dense",), ["dense"], 2, 2)
    params = arrange(read_arrays(tmp_path, "text", ""), layout, tmp_path, "layer")
    np.testing.assert_equal(params, {"dense": FLAX})
