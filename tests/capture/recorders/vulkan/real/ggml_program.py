"""A small graph through the ggml libraries in the given folder, on Vulkan. Saves its tensors in an .npz."""

import ctypes
import os
import sys
from ctypes import c_bool, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np


class InitParams(ctypes.Structure):
    _fields_ = [("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool)]


def main(libraries: str, output: str) -> None:
    os.environ.setdefault("GGML_VK_VISIBLE_DEVICES", "0")  # or it passes over lavapipe
    os.environ["GGML_VK_DEBUG_MARKERS"] = "1"
    ggml = ctypes.CDLL(f"{libraries}/libggml-vulkan.so.0")

    def call(name: str, *arguments: Any, returns: Any = c_void_p) -> Any:
        function = getattr(ggml, f"ggml_{name}")
        function.restype = returns
        return returns(function(*arguments))

    def transfer(direction: str, tensor: c_void_p, array: np.ndarray) -> np.ndarray:
        call(f"backend_tensor_{direction}", tensor, c_void_p(array.ctypes.data), c_size_t(0), c_size_t(array.nbytes))
        return array

    random = np.random.default_rng(1)
    weights, rows = random.standard_normal((96, 64), np.float32), random.standard_normal((4, 64), np.float32)
    backend = call("backend_vk_init", c_size_t(0))
    context = call("init", InitParams(1 << 20, None, True))
    f32 = 0
    given = [call("new_tensor_2d", context, f32, c_int64(one.shape[1]), c_int64(len(one))) for one in (weights, rows)]
    normal = call("rms_norm", context, given[1], c_float(1e-6))
    logits = call("mul_mat", context, given[0], normal)
    shares = call("soft_max", context, logits)
    graph = call("new_graph", context)
    call("build_forward_expand", graph, shares)
    memory = call("backend_alloc_ctx_tensors", context, backend)
    transfer("set", given[0], weights)
    transfer("set", given[1], rows)
    if call("backend_graph_compute", backend, graph, returns=c_int).value != 0:
        sys.exit("ggml cannot compute the graph")
    results = {
        f"after_{name}": transfer("get", tensor, np.empty((4, width), np.float32))
        for name, tensor, width in [("normal", normal, 64), ("logits", logits, 96), ("shares", shares, 96)]
    }
    call("backend_buffer_free", memory)
    call("backend_free", backend)

    expected = rows / np.sqrt((rows * rows).mean(1, keepdims=True)) @ weights.T
    np.testing.assert_allclose(results["after_logits"], expected, atol=0.1)
    np.savez(output, before_weights=weights, before_rows=rows, **results)


if __name__ == "__main__":
    main(*sys.argv[1:])
