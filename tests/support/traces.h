// Two small traces in Chrome's format.
#pragma once

#include <string_view>

namespace wg {

// As torch.profiler writes one. In "step", aten::linear holds aten::addmm, which launches gemm (2.5 µs), and aten::relu
// launches clamp (1.001 µs) on another stream. A third kernel (0.75 µs) has no call. Times start at 7361888684000 µs.
inline constexpr std::string_view kTorchTrace = R"json({"schemaVersion": 1,
"deviceProperties": [{"id": 0, "name": "Test GPU", "computeMajor": 9, "computeMinor": 0, "warpSize": 32, "numSms": 132,
  "maxThreadsPerMultiprocessor": 2048, "regsPerMultiprocessor": 65536, "sharedMemPerMultiprocessor": 233472}],
"traceEvents": [
{"ph": "X", "cat": "kernel", "name": "void ns::clamp<float>(float*)", "pid": 0, "tid": 9, "ts": 7361888684060.007,
  "dur": 1.001, "args": {"External id": 4, "device": 0, "correlation": 12, "grid": [8, 1, 1], "block": [64, 1, 1]}},
{"ph": "X", "cat": "user_annotation", "name": "step", "pid": 5, "tid": 5, "ts": 7361888684000, "dur": 100,
  "args": {"External id": 1}},
{"ph": "X", "cat": "cpu_op", "name": "aten::linear", "pid": 5, "tid": 5, "ts": 7361888684001, "dur": 30,
  "args": {"External id": 2}},
{"ph": "X", "cat": "cpu_op", "name": "aten::addmm", "pid": 5, "tid": 5, "ts": 7361888684002, "dur": 20,
  "args": {"External id": 3, "Input Dims": [[4], [2, 3], []]}},
{"ph": "X", "cat": "cpu_op", "name": "aten::relu", "pid": 5, "tid": 5, "ts": 7361888684040, "dur": 15,
  "args": {"External id": 4}},
{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 5, "tid": 5, "ts": 7361888684010, "dur": 5,
  "args": {"External id": 3, "correlation": 11}},
{"ph": "X", "cat": "cuda_driver", "name": "cuLaunchKernel", "pid": 5, "tid": 5, "ts": 7361888684045, "dur": 4,
  "args": {"External id": 4, "correlation": 12}},
{"ph": "X", "cat": "kernel", "name": "gemm", "pid": 0, "tid": 7, "ts": 7361888684020.25, "dur": 2.5,
  "args": {"External id": 3, "device": 0, "correlation": 11, "registers per thread": 92, "shared memory": 2304,
  "grid": [392, 2, 1], "block": [8, 8, 1]}},
{"ph": "s", "id": 11, "pid": 5, "tid": 5, "ts": 7361888684010, "cat": "ac2g", "name": "ac2g"},
{"ph": "f", "id": 11, "pid": 0, "tid": 7, "ts": 7361888684020.25, "cat": "ac2g", "name": "ac2g", "bp": "e"},
{"ph": "X", "cat": "kernel", "name": "=π, \"größe\"", "pid": 0, "tid": 7, "ts": 7361888684070, "dur": 0.75},
{"ph": "X", "cat": "gpu_memcpy", "name": "Memcpy DtoH", "pid": 0, "tid": 7, "ts": 7361888684080, "dur": 3,
  "args": {"bytes": 4096, "correlation": 13}},
{"ph": "M", "name": "thread_name", "pid": 0, "tid": 7, "args": {"name": "stream 7 "}}
]})json";

// A bare list that is left open, with no kernels: "frame" holds "blur" (3 µs) and "sum" (2 µs).
inline constexpr std::string_view kPlainTrace = R"json([
{"ph": "B", "name": "frame", "pid": 1, "tid": "main", "ts": 10},
{"ph": "B", "name": "blur", "pid": 1, "tid": "main", "ts": 11}, {"ph": "E", "pid": 1, "tid": "main", "ts": 14},
{"ph": "X", "name": "sum", "pid": 1, "tid": "main", "ts": 1.5e1, "dur": "2"},
{"ph": "C", "name": "heap", "pid": 1, "ts": 16, "args": {"bytes": 3}},
{"ph": "E", "pid": 1, "tid": "main", "ts": 20},
)json";

}  // namespace wg
