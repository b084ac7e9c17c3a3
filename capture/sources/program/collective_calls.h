// Writes one process's collectives as they are entered, and gives each its pass once that is written.
#pragma once

#include <map>

#include "capture/recorders/spool/collectives.h"
#include "capture/store/writer.h"

namespace wg::capture {

class CollectiveCalls {
 public:
  explicit CollectiveCalls(Writer& writer) : writer_(writer) {}

  // `stated_rank` is the one in the process's environment, or -1.
  void take(const spool::Communicator& communicator, Id process, int64_t stated_rank);
  void take(const spool::Collective& collective, int64_t entered_ns, Id stack);
  void take(const spool::CollectiveLaunch& launch);
  // `correlation` and `origin` are the recorder's own.
  void take_pass(Id pass, std::string_view kernel, int64_t correlation, int64_t origin);

 private:
  struct Awaited {
    Id collective = 0;
    int64_t origin = 0;
  };

  Writer& writer_;
  int64_t largest_size_ = -1;
  std::map<int64_t, Id> communicators_;
  // Each of these holds only the recent ones.
  std::map<int64_t, Id> collectives_;
  std::multimap<int64_t, Awaited> awaited_;  // by correlation, as is the next
  std::map<int64_t, Id> unclaimed_passes_;
};

}  // namespace wg::capture
