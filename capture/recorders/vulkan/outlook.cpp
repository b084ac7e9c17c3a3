#include "capture/recorders/vulkan/outlook.h"

#include <fnmatch.h>

namespace wg::layer {
namespace {

using Kind = spool::PartRequest::Kind;

// The longest that a program is expected to take from beginning a command buffer to submitting it.
constexpr int64_t kLeadNs = 2'000'000'000;

}  // namespace

bool Outlook::is_chosen(std::string_view label) const {
  return part_.kind == Kind::Range &&
         (label == part_.range || fnmatch(part_.range.c_str(), std::string(label).c_str(), 0) == 0);
}

void Outlook::note_range(bool is_in_one_command_buffer) {
  (is_in_one_command_buffer ? has_enclosed_range_ : has_other_range_) = true;
}

bool Outlook::is_near() {
  gate_.poll();
  if (gate_.is_open() || gate_.is_about_to_open()) return true;
  if (part_.kind == Kind::Time) return spool::now_ns() + kLeadNs >= part_.first;
  // A queue's label may be opened at any moment, so only the program's habit tells.
  return part_.kind == Kind::Range && (!has_enclosed_range_ || has_other_range_);
}

}  // namespace wg::layer
