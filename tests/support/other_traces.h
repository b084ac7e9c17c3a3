// Small traces in the formats of Nsight Systems, rocprofv3 and XLA.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace wg {

// As SQL. The processes 11 and 12 each launch a kernel with the correlation 5, on a GPU of their own.
inline constexpr std::string_view kNsightExport = R"(
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value);
INSERT INTO StringIds VALUES (0, 'void gemm<float>(float *)'), (1, 'cudaLaunchKernel_v7000'), (2, 'other rank');
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, streamId, correlationId, globalPid, demangledName,
  gridX, gridY, gridZ, blockX, blockY, blockZ, registersPerThread, staticSharedMemory, dynamicSharedMemory);
INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES
  (5000, 6001, 0, 7, 5, 1 << 48 | 11 << 24, 0, 8, 1, 1, 128, 1, 1, 40, 1024, 512),
  (6000, 8003, 1, 7, 5, 1 << 48 | 12 << 24, 0, 16, 1, 1, 128, 1, 1, 40, 1024, 512);
CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start, end, deviceId, streamId, correlationId, globalPid, bytes, copyKind,
  srcKind, dstKind);
INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (3000, 3700, 0, 7, 4, 1 << 48 | 11 << 24, 4096, 1, 0, 2);
CREATE TABLE CUPTI_ACTIVITY_KIND_MEMSET (start, end, deviceId, streamId, correlationId, globalPid, bytes);
INSERT INTO CUPTI_ACTIVITY_KIND_MEMSET VALUES (4000, 4050, 0, 7, 3, 1 << 48 | 11 << 24, 64);
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId);
INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (300, 400, 1 << 48 | 11 << 24 | 11, 5, 1), (310, 410, 1 << 48 | 12 << 24 | 12, 5, 1);
CREATE TABLE NVTX_EVENTS (start, end, eventType, text, globalTid, endGlobalTid, textId);
INSERT INTO NVTX_EVENTS VALUES
  (200, 500, 59, 'aten::mm, seq = 1, op_id = 9, sizes = [[2, 3], [3, 4]], input_op_ids = []', 1 << 48 | 11 << 24 | 11, NULL, NULL),
  (200, 500, 59, NULL, 1 << 48 | 12 << 24 | 12, NULL, 2),
  (250, NULL, 34, 'a mark', 1 << 48 | 11 << 24 | 11, NULL, NULL),
  (900, NULL, 59, 'never popped', 1 << 48 | 11 << 24 | 11, NULL, NULL);
CREATE TABLE PROCESSES (globalPid, pid, name);
INSERT INTO PROCESSES VALUES (1 << 48 | 11 << 24, 11, 'python'), (1 << 48 | 12 << 24, 12, 'python'), (1 << 48 | 1 << 24, 1, 'init');
CREATE TABLE TARGET_INFO_SYSTEM_ENV (name, value);
INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('Hostname', 'node7');
CREATE TABLE TARGET_INFO_GPU (id, name, cuDevice);
INSERT INTO TARGET_INFO_GPU VALUES (0, 'Second GPU', 1), (1, 'Test GPU', 0);
)";

// The names of the calls come last, as they do once a tool has sorted the keys.
inline constexpr std::string_view kRocprofResults = R"json({"rocprofiler-sdk-tool": [{
"metadata": {"node": {"hostname": "node7"}, "pid": 908, "command": ["python", "train.py"]},
"agents": [{"id": {"handle": 70}, "type": 1, "name": "CPU", "gpu_index": -1},
  {"id": {"handle": 71}, "type": 2, "cu_count": 256, "name": "gfx950", "product_name": "Test Instinct", "gpu_index": 0}],
"kernel_symbols": [{"kernel_id": 1, "kernel_name": "_Z4gemmPf.kd", "formatted_kernel_name": "gemm(float*)", "arch_vgpr_count": 16},
  {"kernel_id": 2, "kernel_name": "bias.kd"}],
"buffer_records": {
  "kernel_dispatch": [
    {"kind": 4, "thread_id": 908, "correlation_id": {"internal": 2, "external": 0}, "start_timestamp": 63872976934414,
     "end_timestamp": 63872976935415, "stream_id": {"handle": 3},
     "dispatch_info": {"agent_id": {"handle": 71}, "queue_id": {"handle": 16}, "kernel_id": 1, "group_segment_size": 512,
       "workgroup_size": {"x": 256, "y": 1, "z": 1}, "grid_size": {"x": 1025, "y": 1, "z": 1}}},
    {"kind": 4, "thread_id": 908, "correlation_id": {"internal": 4, "external": 0}, "start_timestamp": 63872976940000,
     "end_timestamp": 63872976940007,
     "dispatch_info": {"agent_id": {"handle": 71}, "queue_id": {"handle": 16}, "kernel_id": 2,
       "workgroup_size": {"x": 64, "y": 1, "z": 1}, "grid_size": {"x": 64, "y": 1, "z": 1}}}],
  "hip_api": [{"kind": 1, "operation": 1, "thread_id": 908, "correlation_id": {"internal": 2},
     "start_timestamp": 63872976930100, "end_timestamp": 63872976930200}],
  "marker_api": [{"kind": 2, "operation": 1, "thread_id": 908, "correlation_id": {"internal": 1},
     "start_timestamp": 63872976930000, "end_timestamp": 63872976930900}],
  "memory_copy": [{"kind": 3, "operation": 1, "correlation_id": {"internal": 3}, "start_timestamp": 63872976931000,
     "end_timestamp": 63872976931300, "dst_agent_id": {"handle": 71}, "src_agent_id": {"handle": 70}, "bytes": 4096}],
  "scratch_memory": [{"kind": 5}]},
"strings": {"marker_api": [{"key": 1, "value": "forward"}], "buffer_records": [{"kind": "NONE", "operations": []},
  {"kind": "HIP_RUNTIME_API", "operations": ["hipFree", "hipLaunchKernel"]},
  {"kind": "MARKER_CORE_API", "operations": ["roctxMarkA", "roctxRangePushA"]},
  {"kind": "MEMORY_COPY", "operations": ["MEMORY_COPY_NONE", "MEMORY_COPY_HOST_TO_DEVICE"]}]}}]})json";

namespace wire {

inline std::string varint(uint64_t bits) {
  std::string bytes;
  for (; bits >= 0x80; bits >>= 7U) bytes += static_cast<char>(bits | 0x80U);
  return bytes + static_cast<char>(bits);
}
inline std::string number(uint64_t field, uint64_t value) { return varint(field << 3U) + varint(value); }
inline std::string bytes(uint64_t field, const std::string& value) {
  return varint(field << 3U | 2U) + varint(value.size()) + value;
}

}  // namespace wire

// One kernel of a CUDA graph, which JAX traced at model.py:41, and one copy.
inline std::string jax_xplane() {
  using wire::bytes;
  using wire::number;
  const auto types = [](uint64_t field, std::initializer_list<std::string> names, const std::string& more = "") {
    std::string all;
    for (uint64_t id = 1; const std::string& name : names) {
      all += bytes(field, number(1, id) + bytes(2, number(1, id) + bytes(2, name).append(more)));
      ++id;
    }
    return all;
  };
  const auto event = [](uint64_t type, uint64_t offset_ps, uint64_t duration_ps, const std::string& stats = "") {
    return bytes(4, number(1, type) + number(2, offset_ps) + number(3, duration_ps) + stats);
  };
  const auto stat = [](uint64_t type, const std::string& value) { return bytes(4, number(1, type) + value); };
  const auto line = [](uint64_t id, const std::string& name, uint64_t start_ns, const std::string& events) {
    return bytes(3, number(1, id) + bytes(2, name) + number(3, start_ns) + events);
  };
  const std::string stats = types(5, {"correlation_id", "kernel_details", "hlo_op", "hlo_module", "program_id",
                                      "memcpy_details", "gpu_device_name", "step_num", "jit_step", "Hlo Proto"});
  const std::string kernel =
      event(1, 5'000'000, 1'500'600,
            stat(1, number(3, 12)) + stat(2, bytes(5, "regs:32 grid:8,1,1 block:128,1,1")) +
                stat(3, bytes(5, "command_buffer")) + stat(4, number(7, 9)) + stat(5, number(4, 7)));
  const std::string copy =
      event(2, 1'000'000, 300'000, stat(6, bytes(5, "kind_src:pageable kind_dst:device size:4096")));
  const std::string device =
      number(1, 1) + bytes(2, "/device:GPU:0") + line(13, "Stream #13(Compute)", 3000, copy + kernel) +
      line(99, "XLA Modules", 3000, event(3, 5'000'000, 1'500'600)) +
      types(4, {"loop_add_fusion_1", "MemcpyH2D", "jit_step"}) + stats + bytes(6, number(1, 7) + bytes(5, "Test GPU"));
  const std::string host = bytes(2, "/host:CPU") +
                           line(5, "python", 1000,
                                event(1, 0, 9'000'000) + event(2, 100'000, 8'000'000, stat(8, number(4, 3))) +
                                    event(3, 1'000'000, 100'000, stat(1, number(3, 12)))) +
                           types(4, {"$train.py:7 main", "train", "cuGraphLaunch"}) + stats;
  const std::string metadata = bytes(2, "jit(step)/transpose(jvp(encoder))/dense/add") + number(15, 2);
  const std::string frames = bytes(1, "model.py") + bytes(2, "step") + bytes(2, "dense") +
                             bytes(3, number(1, 1) + number(2, 1) + number(3, 90)) +
                             bytes(3, number(1, 1) + number(2, 2) + number(3, 41)) + bytes(4, number(1, 1)) +
                             bytes(4, number(1, 2) + number(2, 1));
  const std::string program =
      bytes(1, bytes(3, bytes(2, bytes(1, "loop_add_fusion.1") + bytes(7, metadata))) + bytes(17, frames));
  const std::string programs =
      bytes(2, "/host:metadata") + types(4, {"jit_step(7)"}, bytes(5, number(1, 10) + bytes(6, program))) + stats;
  return bytes(1, device) + bytes(1, host) + bytes(1, programs) + bytes(4, "node7");
}

}  // namespace wg
