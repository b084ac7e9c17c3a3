"""A Vulkan program to record, through wgpu."""

import numpy as np

DIVIDE = """
@group(0) @binding(0) var<storage, read> source: array<f32>;
@group(0) @binding(1) var<storage, read_write> result: array<f32>;

@compute @workgroup_size(64)
fn divide(@builtin(global_invocation_id) id: vec3<u32>) {
  result[id.x] = source[id.x] / (source[id.x] * source[id.x]);
}
"""

# It lacks the barrier between its two statements.
RACE = """
@group(0) @binding(0) var<storage, read> source: array<f32>;
@group(0) @binding(1) var<storage, read_write> result: array<f32>;
var<workgroup> tile: array<f32, 64>;

@compute @workgroup_size(64)
fn reverse(@builtin(local_invocation_index) lane: u32) {
  tile[lane] = source[lane];
  result[lane] = tile[63u - lane];
}
"""


class Gpu:
    def __init__(self) -> None:
        # The tests of CUDA run without it.
        import wgpu

        adapters = [one for one in wgpu.gpu.enumerate_adapters_sync() if one.info["backend_type"] == "Vulkan"]
        self.device = min(adapters, key=lambda one: one.info["adapter_type"] != "DiscreteGPU").request_device_sync()
        self.pipelines: dict[str, wgpu.GPUComputePipeline] = {}

    def run(self, shader: str, values: np.ndarray, times: int = 1, waits: bool = True) -> None:
        if shader not in self.pipelines:
            compute = {"module": self.device.create_shader_module(code=shader)}
            self.pipelines[shader] = self.device.create_compute_pipeline(layout="auto", compute=compute)
        pipeline = self.pipelines[shader]
        source = self.device.create_buffer_with_data(data=values.astype(np.float32), usage="STORAGE")
        result = self.device.create_buffer(size=source.size, usage="STORAGE|COPY_SRC")
        entries = [{"binding": slot, "resource": {"buffer": buffer}} for slot, buffer in enumerate([source, result])]
        encoder = self.device.create_command_encoder()
        commands = encoder.begin_compute_pass()
        commands.set_pipeline(pipeline)
        commands.set_bind_group(
            0, self.device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
        )
        for _ in range(times):
            commands.dispatch_workgroups(len(values) // 64)
        commands.end()
        self.device.queue.submit([encoder.finish()])
        if waits:
            self.device.queue.read_buffer(result)


POWERS = 2.0 ** (np.arange(64) % 8)
WITH_A_ZERO = np.where(np.arange(64) == 5, 0, POWERS)

if __name__ == "__main__":
    Gpu().run(DIVIDE, POWERS)
