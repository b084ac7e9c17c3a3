#include "capture/recorders/vulkan/labels.h"

namespace wg::layer {

void Labels::open(const Session& session, Owner owner, std::string_view name) {
  std::vector<Label>& stack = open_[owner];
  Label label{.name = std::string(name)};
  const spool::Request& request = session.request;
  label.is_chosen = request.snapshots && !request.only.empty() && request.chooses_names({label.name});
  // Some programs open a queue's label for every step and close none. Those follow each other; they do not nest.
  if (owner == kQueue && !stack.empty() && stack.back().name == name && written_[kQueue] == stack.size()) {
    label.replaced = stack.back().replaced + 1;
    pop(owner);
  }
  chosen_count_ += label.is_chosen;
  stack.push_back(std::move(label));
  if (owner == kQueue) written_[kCommands] = 0;
}

void Labels::close(Owner owner) {
  std::vector<Label>& stack = open_[owner];
  if (stack.empty()) return;
  written_[owner] = std::min(written_[owner], stack.size() - 1);
  if (stack.back().replaced-- == 0) pop(owner);
  if (owner == kQueue) written_[kCommands] = 0;
}

void Labels::pop(Owner owner) {
  chosen_count_ -= open_[owner].back().is_chosen;
  open_[owner].pop_back();
  written_[owner] = std::min(written_[owner], open_[owner].size());
}

Id Labels::scope(Session& session) {
  Id parent = 0;
  for (const Owner owner : {kQueue, kCommands}) {
    std::vector<Label>& stack = open_[owner];
    size_t& written = written_[owner];
    if (written > 0) parent = stack[written - 1].id;
    for (; written < stack.size(); ++written)
      parent = stack[written].id = session.add_numbered(spool::Scope{.parent = parent, .name = stack[written].name});
  }
  return parent;
}

}  // namespace wg::layer
