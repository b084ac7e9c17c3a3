// Launches that are kept out of the capture, in a temporary file, until a pass that is kept turns out to need them.
#pragma once

#include <optional>

#include "capture/recorders/spool/records.h"
#include "capture/sources/program/id_table.h"

namespace wg::capture {

class ParkedLaunches {
 public:
  void park(const spool::Launch& launch);
  // Nothing for one that was never parked, or has been taken.
  std::optional<spool::Launch> take(spool::Id id);

 private:
  struct Place {
    int64_t position = 0;
    int64_t size = 0;
  };

  IdTable<Place> places_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_{nullptr, std::fclose};
  int64_t size_ = 0;
};

}  // namespace wg::capture
