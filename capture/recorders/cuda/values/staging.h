// The recorder's own stream and pinned memory in one context, through which it reads and writes device memory.
#pragma once

#include <cupti.h>

#include <functional>
#include <span>

namespace wg::cuda_recorder {

// Both end with the context. Each call throws std::runtime_error.
class Staging {
 public:
  explicit Staging(CUcontext context);

  CUstream stream() const { return stream_; }
  // As CUPTI's records name it.
  uint32_t stream_id() const { return stream_id_; }

  // Visits `size` bytes in parts, which end at multiples of a power of two, counted from `origin` bytes before them.
  using Visit = std::function<void(int64_t offset, std::span<std::byte> part)>;
  void read(uint64_t address, int64_t size, int64_t origin, const Visit& visit);
  // Of a part that is being visited.
  void write(uint64_t address, std::span<const std::byte> part);

 private:
  CUstream stream_ = nullptr;
  uint32_t stream_id_ = 0;
  void* memory_ = nullptr;
};

}  // namespace wg::cuda_recorder
