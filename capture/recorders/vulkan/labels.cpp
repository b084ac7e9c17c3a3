#include "capture/recorders/vulkan/labels.h"

#include <algorithm>

namespace wg::layer {
namespace {

constexpr size_t kMostDepth = 32;

}  // namespace

void Labels::open(const Session& session, Owner owner, std::string_view name) {
  std::vector<Label>& stack = open_[owner];
  Label label{.name = std::string(name)};
  const spool::Request& request = session.request;
  label.is_chosen = request.snapshots && !request.only.empty() && request.chooses_names({label.name});
  // Some programs open a queue's label for every step and close none. Those follow each other; they do not nest.
  if (stack.size() >= kMostDepth || (owner == kQueue && !stack.empty() && stack.back().name == name)) {
    label.replaced = stack.back().replaced + 1;
    stack.pop_back();
  }
  stack.push_back(std::move(label));
  changed(owner);
}

void Labels::close(Owner owner) {
  std::vector<Label>& stack = open_[owner];
  if (stack.empty()) return;
  stack.back().id = 0;
  if (stack.back().replaced-- == 0) stack.pop_back();
  changed(owner);
}

void Labels::changed(Owner owner) {
  if (owner == kQueue) {
    for (Label& label : open_[kCommands]) label.id = 0;
  }
  is_chosen_.store(
      std::ranges::any_of(open_[kQueue], &Label::is_chosen) || std::ranges::any_of(open_[kCommands], &Label::is_chosen),
      std::memory_order_relaxed);
}

Id Labels::scope(Session& session) {
  Id parent = 0;
  for (std::vector<Label>& stack : open_) {
    for (Label& label : stack) {
      if (label.id == 0) label.id = session.add_numbered(spool::Scope{.parent = parent, .name = label.name});
      parent = label.id;
    }
  }
  return parent;
}

}  // namespace wg::layer
