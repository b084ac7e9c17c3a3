// The recorder's kernels and memory in one context, and the host's rings into which they write.
#pragma once

#include "capture/recorders/cuda/values/staging.h"
#include "capture/recorders/cuda/values/steps.h"

namespace wg {
// The build makes this of "kernels.ptx".
std::string_view recorder_resource(std::string_view name);
}  // namespace wg

namespace wg::cuda_recorder {

// Host memory that the device can write. It is the recorder's own, so it can be read after the context has ended.
class SharedMemory {
 public:
  explicit SharedMemory(size_t size);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  std::byte* host = nullptr;
  CUdeviceptr device = 0;

 private:
  size_t size_;
};

// Where a schedule's results go: to a fixed place, or in a graph to the one that is set before each replay.
struct Target {
  CUstream stream = nullptr;
  Origin origin;
  uint64_t graph_origin = 0;
};

// In a graph, results may stay on the device until a later launch sends them.
struct Holding {
  bool holds_back = false;
  Places released;
};

// It is made on a thread whose context is current. Calls throw std::runtime_error, and none but the constructor waits.
class Device {
 public:
  static constexpr uint64_t kByteRingSize = uint64_t{512} << 20;
  static constexpr uint64_t kMostFlightBytes = kByteRingSize / 2 + 16;
  static constexpr uint64_t kShadowSize = uint64_t{128} << 20;
  static constexpr uint64_t kMostGraphs = 65536;

  Device(CUcontext own_context, const spool::Request& request, const std::function<void(uint32_t)>& hide_stream);

  // The probes have serials in a row.
  void measure(std::span<const ProbePtr> probes, const Target& target, Holding holding = {}) const;
  void rescue(const RescueJob& job, const Target& target) const;
  // `to` counts from shadow().
  void copy_to_shadow(std::span<const Copy> copies, const Target& target) const;
  void set_graph_origin(uint64_t address, const Origin& origin, CUstream stream) const;

  uint64_t graph_origin(uint64_t index) const { return origins_ + index * sizeof(Origin); }
  uint64_t shadow() const { return shadow_; }
  // Nothing until all of it has arrived.
  std::optional<Totals> result(uint64_t serial) const;
  const SharedMemory* bytes() const { return bytes_ ? &*bytes_ : nullptr; }
  void release_rescued(uint64_t size);

  const CUcontext context;
  Staging staging;
  std::atomic<bool> has_failed = false;  // No more results will come.

 private:
  Destination destination(const Target& target) const;
  void copy(std::span<const Copy> copies, uint64_t base, const Target& target) const;
  void fill(uint64_t address, uint64_t count, const Origin& value, CUstream stream) const;

  SharedMemory results_;  // and after them, the count of rescued bytes that were released
  std::optional<SharedMemory> bytes_;
  CUfunction measure_ = nullptr;
  CUfunction copy_ = nullptr;
  CUfunction rescue_ = nullptr;
  CUfunction set_ = nullptr;
  uint64_t most_blocks_ = 1;
  CUdeviceptr totals_ = 0;
  CUdeviceptr alarms_ = 0;
  CUdeviceptr origins_ = 0;
  CUdeviceptr rescued_ = 0;
  CUdeviceptr shadow_ = 0;
};

}  // namespace wg::cuda_recorder
