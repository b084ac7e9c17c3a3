// The calls by which a process exchanges data with the other ranks of its job.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>

namespace wg::spool {

// As capture::Communicator has it.
struct Communicator {
  int64_t id = 0;
  std::string name;
  int64_t size = 0;
  int64_t rank = 0;
  std::string parent;
  int64_t peer = -1;
  static auto fields(auto& r) { return std::tie(r.id, r.name, r.size, r.rank, r.parent, r.peer); }
};

// It is sent before the library does anything, since that may never end. One made of sends and receives is sent again
// once its peers are known.
struct Collective {
  int64_t id = 0;
  int64_t after_number = 0;  // of the last pass that was submitted before it
  int64_t communicator = 0;
  int64_t sequence = 0;
  std::string function;
  int64_t bytes = 0;
  int64_t time_ns = 0;
  int64_t origin = 0;
  static auto fields(auto& r) {
    return std::tie(r.id, r.after_number, r.communicator, r.sequence, r.function, r.bytes, r.time_ns, r.origin);
  }
};

// The call of the driver that runs a collective's kernel. A graph's has several, in order, and each with its node's
// origin. The collective is 0 for a kernel that only continues the one before.
struct CollectiveLaunch {
  int64_t collective = 0;
  int64_t correlation = 0;
  int64_t origin = 0;
  static auto fields(auto& r) { return std::tie(r.collective, r.correlation, r.origin); }
};

}  // namespace wg::spool
