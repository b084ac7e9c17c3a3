#include "capture/recorders/vulkan/labels.h"

namespace wg::layer {

void Labels::open(Session& session, Owner owner, std::string_view name) {
  std::vector<Label>& stack = open_[owner];
  Label label{.name = std::string(name)};
  const spool::Request& request = session.request;
  label.is_chosen = request.snapshots && !request.only.empty() && request.chooses_names({label.name});
  // Some programs open a queue's label for every step and close none. Those follow each other; they do not nest.
  if (owner == kQueue && !stack.empty() && stack.back().name == name && stack.back().has_passes) {
    label.replaced = stack.back().replaced + 1;
    pop(session, owner);
  }
  session.gate.open_range(name);
  if (owner == kQueue && session.outlook.is_chosen(name)) session.outlook.note_range(false);
  chosen_count_ += label.is_chosen;
  stack.push_back(std::move(label));
  if (owner == kQueue) written_[kCommands] = 0;
}

void Labels::close(Session& session, Owner owner) {
  std::vector<Label>& stack = open_[owner];
  if (stack.empty()) return;
  written_[owner] = std::min(written_[owner], stack.size() - 1);
  if (stack.back().replaced-- == 0) pop(session, owner);
  if (owner == kQueue) written_[kCommands] = 0;
}

void Labels::pop(Session& session, Owner owner) {
  session.gate.close_range(open_[owner].back().name);
  chosen_count_ -= open_[owner].back().is_chosen;
  const bool has_passes = open_[owner].back().has_passes;
  open_[owner].pop_back();
  if (!open_[owner].empty()) open_[owner].back().has_passes |= has_passes;
  written_[owner] = std::min(written_[owner], open_[owner].size());
}

void Labels::note_pass() {
  if (!open_[kQueue].empty()) open_[kQueue].back().has_passes = true;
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
