"""Sums 256 numbers in a compute shader, which gives the right answer on some devices and not on others."""

import array

from wgpu.backends.wgpu_native.extras import set_instance_extras
from wgpu.utils.compute import compute_with_buffers

SHADER = """@group(0) @binding(0) var<storage, read> numbers: array<f32>;
@group(0) @binding(1) var<storage, read_write> total: array<f32>;
var<workgroup> sums: array<f32, 256>;

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) i: u32) {
    sums[i] = numbers[i];
    workgroupBarrier();
    for (var stride = 128u; stride > 0u; stride /= 2u) {
        if i < stride {
            sums[i] += sums[i + stride];
        }
    }
    if i == 0u {
        total[0] = sums[0];
    }
}
"""

# This makes wgpu keep the shader's lines.
set_instance_extras(flags=["Debug"])
results = compute_with_buffers({0: array.array("f", range(256))}, {1: (1, "f")}, SHADER, n=1)
print(f"{results[1][0]:.0f}, and it should be 32640")
