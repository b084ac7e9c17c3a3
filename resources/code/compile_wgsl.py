"""Has wgpu-py compile a WGSL file, and dispatches no workgroups of it, so that a recording holds its SPIR-V."""

import re
import sys
from pathlib import Path

import wgpu

DECLARATION = re.compile(r"((?:@(?:group|binding)\s*\([^)]*\)\s*){2})var\s*<([^>]*)>")


def number_of(attribute: str, text: str) -> int:
    return int(re.findall(attribute + r"\s*\(\s*(\d+)", text)[0])


def buffer_types(source: str) -> dict[int, dict[int, str]]:
    """By group and binding."""
    groups: dict[int, dict[int, str]] = {}
    for attributes, space in DECLARATION.findall(re.sub(r"//.*|/\*[\s\S]*?\*/", "", source)):
        kind = "uniform" if "uniform" in space else "storage" if "read_write" in space else "read-only-storage"
        groups.setdefault(number_of("group", attributes), {})[number_of("binding", attributes)] = kind
    return groups


def dispatch_nothing(source: str) -> None:
    adapter = next(one for one in wgpu.gpu.enumerate_adapters_sync() if one.info["backend_type"] == "Vulkan")
    features = [name for name in ("shader-f16", "shader-f64", "shader-int64", "subgroup") if name in adapter.features]
    device = adapter.request_device_sync(required_features=features)
    module = device.create_shader_module(code=source)
    groups = buffer_types(source)
    layouts = []
    bind_groups = []
    for group in range(max(groups, default=-1) + 1):
        types = groups.get(group, {})
        entries = [{"binding": at, "visibility": "COMPUTE", "buffer": {"type": kind}} for at, kind in types.items()]
        layouts.append(device.create_bind_group_layout(entries=entries))
        sizes = {at: 1 << 16 if kind == "uniform" else 1 << 22 for at, kind in types.items()}
        buffers = {at: device.create_buffer(size=size, usage="STORAGE|UNIFORM") for at, size in sizes.items()}
        resources = [{"binding": at, "resource": {"buffer": buffer}} for at, buffer in buffers.items()]
        bind_groups.append(device.create_bind_group(layout=layouts[-1], entries=resources))
    entries = re.findall(r"@compute[^{]*?\bfn\s+(\w+)", source)
    entry = sys.argv[2] if sys.argv[2] in entries or not entries else entries[0]
    pipeline = device.create_compute_pipeline(
        layout=device.create_pipeline_layout(bind_group_layouts=layouts),
        compute={"module": module, "entry_point": entry},
    )
    encoder = device.create_command_encoder()
    commands = encoder.begin_compute_pass()
    commands.set_pipeline(pipeline)
    for group, bind_group in enumerate(bind_groups):
        commands.set_bind_group(group, bind_group)
    commands.dispatch_workgroups(0)
    commands.end()
    device.queue.submit([encoder.finish()])


if __name__ == "__main__":
    try:
        dispatch_nothing(Path(sys.argv[1]).read_text())
    except wgpu.GPUError as error:
        sys.exit(str(error.message))
