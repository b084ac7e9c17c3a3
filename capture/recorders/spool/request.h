// What `warpglass record` asks of the recorders, through the environment of the program that it starts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "capture/recorders/spool/part.h"

namespace wg::spool {

struct Request {
  // The most that is read of one binding, and of all of a pass's at one moment.
  static constexpr int64_t kMostBindingBytes = int64_t{256} << 20;
  static constexpr int64_t kMostPassBytes = int64_t{512} << 20;

  // Without a reader that listens, a spool is left in the folder.
  static constexpr int64_t kUnattended = 0;

  std::string folder;        // for the spools
  int64_t id = kUnattended;  // of this recording, which anyone on the machine can see
  uint64_t secret = 0;       // which only the program's processes know
  uint32_t user = 0;         // who records
  int process = 0;           // the only one to be recorded, unless it is 0
  bool snapshots = false;
  bool keeps_bytes = false;       // and not only statistics
  bool stops_on_fault = false;    // so the bytes of a faulty pass are wanted
  std::vector<std::string> only;  // globs
  int64_t first_pass = 1;
  int64_t last_pass = INT64_MAX;
  int64_t budget_bytes = 0;
  bool code = false;  // where it is large and has to be asked for
  bool counters = false;
  bool sample = false;
  bool memory = false;
  PartRequest part;

  static auto fields(auto& r) {
    return std::tie(r.folder, r.id, r.secret, r.user, r.process, r.snapshots, r.only, r.first_pass, r.last_pass,
                    r.budget_bytes, r.part, r.code, r.counters, r.sample, r.memory, r.keeps_bytes, r.stops_on_fault);
  }

  bool chooses_number(int64_t number) const { return number >= first_pass && number <= last_pass; }
  // `names` are a pass's kernel's and its labels'.
  bool chooses_names(const std::vector<std::string>& names) const;
};

inline constexpr const char* kRequestVariable = "WARPGLASS_RECORD";

// "NAME=VALUE", and back from this process's environment. Nothing where the process is not being recorded.
std::string to_environment(const Request& request);
std::optional<Request> request_from_environment();

}  // namespace wg::spool
