// Work other than a kernel that can hold a stream or a thread up, so that a hang in it is blamed on no kernel.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace wg::spool {

// It is sent before the driver or the library gets it.
struct Operation {
  enum class Kind : uint8_t {
    Transfer,  // A copy or a fill. The Event with its correlation ends it.
    Marked,    // A host function or a wait. Its stream tells the host when it is past it.
    HostCall   // A call that waits for other ranks. Its lane is a thread's, and these nest.
  };
  int64_t serial = 0;
  Kind kind = Kind::Transfer;
  std::string name;
  int64_t lane = 0;
  int64_t after_number = 0;  // of the last pass that was launched before it
  int64_t correlation = 0;
  int64_t time_ns = 0;
  int64_t scope = 0;
  int64_t origin = 0;
  // What must finish first: passes, by how far their numbers lie before the next one's, and other operations.
  std::vector<int64_t> awaits;
  std::vector<int64_t> awaited_operations;
  static auto fields(auto& r) {
    return std::tie(r.serial, r.kind, r.name, r.lane, r.after_number, r.correlation, r.time_ns, r.scope, r.origin,
                    r.awaits, r.awaited_operations);
  }
};

// On a stream, so have the operations before it.
struct OperationEnded {
  int64_t serial = 0;
  int64_t time_ns = 0;  // when that was seen
  static auto fields(auto& r) { return std::tie(r.serial, r.time_ns); }
};

}  // namespace wg::spool
