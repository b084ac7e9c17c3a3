// Foresees whether a pass will run inside the part of the job that is recorded. That is settled when it is submitted,
// but its timestamps and snapshots must go into its command buffer before then.
#pragma once

#include <atomic>

#include "capture/recorders/spool/gate.h"

namespace wg::layer {

// For any number of threads.
class Outlook {
 public:
  Outlook(const spool::Request& request, spool::Gate& gate) : part_(request.part), gate_(gate) {}

  // Whether --range names the label.
  bool is_chosen(std::string_view label) const;
  // A chosen label was opened and closed in one primary command buffer, or was used in another way.
  void note_range(bool is_in_one_command_buffer);
  // Whether a command buffer that is recorded now, and soon submitted once, may run in the part. Its own labels aside.
  bool is_near();

 private:
  const spool::PartRequest& part_;
  spool::Gate& gate_;
  std::atomic<bool> has_enclosed_range_ = false;
  std::atomic<bool> has_other_range_ = false;
};

}  // namespace wg::layer
