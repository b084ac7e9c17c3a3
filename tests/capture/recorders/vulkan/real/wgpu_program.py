"""Two labelled passes through wgpu, with dynamic offsets and an indirect dispatch. Saves their tensors in an .npz."""

import sys

import numpy as np
import wgpu

COUNT = 1024
SHADER = """
@group(0) @binding(0) var<storage, read> source: array<f32>;
@group(0) @binding(1) var<storage, read_write> result: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) { result[id.x] = source[id.x] * source[id.x] + 1.0; }
"""


def main(output: str) -> None:
    adapters = [one for one in wgpu.gpu.enumerate_adapters_sync() if one.info["backend_type"] == "Vulkan"]
    device = min(adapters, key=lambda one: one.info["adapter_type"] != "DiscreteGPU").request_device_sync()
    values = np.random.default_rng(1).standard_normal((2, COUNT), np.float32)
    size = values[0].nbytes
    source = device.create_buffer_with_data(data=values, usage="STORAGE", label="source")
    result = device.create_buffer_with_data(data=np.zeros_like(values), usage="STORAGE|COPY_SRC", label="result")
    grid = device.create_buffer_with_data(data=np.array([COUNT // 64, 1, 1], np.uint32), usage="INDIRECT")

    layout = device.create_bind_group_layout(
        entries=[
            {"binding": i, "visibility": "COMPUTE", "buffer": {"type": kind, "has_dynamic_offset": True}}
            for i, kind in enumerate(["read-only-storage", "storage"])
        ]
    )
    group = device.create_bind_group(
        layout=layout,
        entries=[
            {"binding": i, "resource": {"buffer": buffer, "offset": 0, "size": size}}
            for i, buffer in enumerate([source, result])
        ],
    )
    pipeline = device.create_compute_pipeline(
        label="square",
        layout=device.create_pipeline_layout(bind_group_layouts=[layout]),
        compute={"module": device.create_shader_module(code=SHADER), "entry_point": "main"},
    )
    encoder = device.create_command_encoder()
    for half, label in enumerate(["direct", "indirect"]):
        commands = encoder.begin_compute_pass(label=label)
        commands.set_pipeline(pipeline)
        commands.set_bind_group(0, group, [half * size, (1 - half) * size])
        if label == "direct":
            commands.dispatch_workgroups(COUNT // 64)
        else:
            commands.dispatch_workgroups_indirect(grid, 0)
        commands.end()
    device.queue.submit([encoder.finish()])

    results = np.frombuffer(device.queue.read_buffer(result), np.float32).reshape(2, COUNT)
    np.testing.assert_allclose(results[::-1], values * values + 1, rtol=1e-6)
    np.savez(output, before_0=values[0], before_1=values[1], after_0=results[1], after_1=results[0])


if __name__ == "__main__":
    main(sys.argv[1])
