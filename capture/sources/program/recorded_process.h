// Watches a process that has a recorder in it, and that need not be a child of this one, to learn how it ends.
#pragma once

#include "capture/recorders/spool/encoding.h"
#include "capture/sources/program/child.h"
#include "capture/sources/program/spool_listener.h"

namespace wg::capture {

class RecordedProcess {
 public:
  explicit RecordedProcess(Arrival arrival) : arrival_(std::move(arrival)) {}

  int id() const;
  const Descriptor& spool() const { return arrival_.spool; }
  // All zeros but the exit code, if the recorder could not write it.
  spool::Header header() const;

  void set_signal_count(int64_t count) const;
  // Once it has ended: adds what it had not yet written to its spool.
  void complete_spool();

  bool is_running() const;
  // Whether its parent has also waited for it, which is when the kernel tells others how it ended.
  bool is_reaped() const;
  // Before Linux 6.15, nothing for one that is neither the program nor an orphan and that ran no exit handlers.
  std::optional<Ending> ending(const Child& child) const;

 private:
  Arrival arrival_;
};

}  // namespace wg::capture
