"""A small convolutional network through ncnn's Vulkan backend. Saves its tensors in an .npz.

Usage: ncnn_program.py [packed] OUTPUT. With `packed`, it stores pairs of fp16 in uint.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

NETWORK = """7767517
4 4
Input image 0 1 image
Convolution convolution 1 1 image features 0=8 1=3 5=1 6=216 9=1
Pooling pooling 1 1 features pooled 0=1 4=1
InnerProduct classifier 1 1 pooled scores 0=12 1=1 2=96
"""


def main(output: str, is_packed: bool) -> None:
    # Given either of these, ncnn opens the driver itself, past every layer. The loader also takes a list to add.
    for name in ("VK_ICD_FILENAMES", "VK_DRIVER_FILES"):
        if name in os.environ:
            os.environ["VK_ADD_DRIVER_FILES"] = os.environ.pop(name)
    import ncnn

    random = np.random.default_rng(1)
    shapes = [(3, 96, 96), (8, 3, 3, 3), (8,), (12, 8), (12,)]
    image, filters, filter_bias, weights, bias = (random.standard_normal(shape, np.float32) for shape in shapes)
    plain_floats = bytes(4)  # the tag before a layer's weights
    model = [plain_floats, filters.tobytes(), filter_bias.tobytes(), plain_floats, weights.tobytes(), bias.tobytes()]

    if ncnn.get_gpu_count() == 0:
        sys.exit("ncnn finds no Vulkan device")
    with ncnn.Net() as net, tempfile.TemporaryDirectory() as folder:
        net.opt.use_vulkan_compute = True
        # In fp32, the device's bytes are those that this program holds.
        net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
        net.opt.use_fp16_packed = is_packed
        Path(folder, "net.param").write_text(NETWORK)
        Path(folder, "net.bin").write_bytes(b"".join(model))
        if net.load_param(f"{folder}/net.param") != 0 or net.load_model(f"{folder}/net.bin") != 0:
            sys.exit("ncnn cannot load the network")
        with net.create_extractor() as extractor:
            extractor.input("image", ncnn.Mat(image).clone())
            scores = np.array(extractor.extract("scores")[1])
    ncnn.destroy_gpu_instance()

    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), (1, 2))
    features = np.maximum(np.einsum("cyxij,ocij->oyx", windows, filters) + filter_bias[:, None, None], 0)
    np.testing.assert_allclose(scores, weights @ features.mean((1, 2)) + bias, atol=0.1 if is_packed else 1e-3)
    if is_packed:
        np.savez(output, after_scores=scores)
    else:
        np.savez(output, before_image=image, before_filter_bias=filter_bias, before_bias=bias, after_scores=scores)


if __name__ == "__main__":
    main(sys.argv[-1], sys.argv[1:-1] == ["packed"])
