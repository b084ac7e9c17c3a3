// How the stand-in libnccl tells its profiler plugin of its work, in the order in which the real one does.
// FAKE_NCCL_PROFILER names the newest version of the interface that it knows, which is 5 by default.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace wg::fake {

struct NcclOperation {
  const char* function = nullptr;
  const float* from = nullptr;
  float* to = nullptr;
  size_t count = 0;
  int peer = -1;  // of a send or a receive
};

class NcclProfiler {
 public:
  NcclProfiler(uint64_t hash, int size, int rank);

  void tell_calls(const std::vector<NcclOperation>& group, bool is_captured) const;
  void tell_launch() const;
  void tell_tasks(const std::vector<NcclOperation>& group) const;

 private:
  template <typename Event>
  void* begin(Event event) const;
  template <typename Event>
  void tell_tasks_as(const std::vector<NcclOperation>& group) const;

  uint64_t hash_;
  int rank_;
  int version_ = 0;  // 0 without a plugin
  void* plugin_ = nullptr;
  void* context_ = nullptr;
  int mask_ = 0;
};

}  // namespace wg::fake
