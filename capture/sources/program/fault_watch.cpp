#include "capture/sources/program/fault_watch.h"

#include "capture/store/database.h"
#include "capture/store/format.h"

namespace wg::capture {

void FaultWatch::examine(const PassFacts& pass, Id scope, Id stack) {
  if (has_fault_) return;
  const PassRole role = role_at(pass.kernel, scope, stack);
  xla_trials_left_ = role.is_xla_tuner ? kMostXlaTrials : (role.has_users_line ? 0 : xla_trials_left_ - 1);
  if (xla_trials_left_ > 0) return;
  has_fault_ = rules_.lineages().has_lasted(pass.kernel, role);
  rules_.examine(pass, role);
}

void FaultWatch::follow(const Transfer& transfer) {
  if (has_fault_) return;
  rules_.follow(transfer);
  has_fault_ = transfer.to_buffer == 0 && rules_.lineages().has_reached_host();
}

PassRole FaultWatch::role_at(Id kernel, Id scope, Id stack) {
  constexpr size_t kMostRemembered = 16384;
  if (roles_.size() > kMostRemembered) roles_.clear();
  const auto [entry, is_new] = roles_.try_emplace({kernel, scope, stack});
  if (!is_new) return entry->second;

  const Database& database = writer_.next_record();
  Kernel names;
  if (Statement row = database.query("SELECT name, short_name FROM kernel WHERE id = ?", kernel); row.step())
    names = {.name = row.text(0), .short_name = row.text(1)};
  std::vector<Scope> scopes;
  Statement scope_row(database, "SELECT parent, kind, name, forward FROM scope WHERE id = ?");
  for (Id id = scope; scope_row.with(id).step(); id = scope_row.integer(0)) {
    scopes.insert(scopes.begin(), {.id = id,
                                   .kind = decode_scope_kind(scope_row.text(1)),
                                   .name = scope_row.text(2),
                                   .forward = scope_row.integer(3)});
  }
  Stack frames;
  for (Statement row = database.query(
           "SELECT file, line, function FROM stack s JOIN frame f ON f.id = s.frame WHERE s.id = ?", stack);
       row.step();)
    frames.push_back({row.text(0), row.integer(1), row.text(2)});
  // The pass is not stored yet. A launch that is new is the kernel's latest.
  std::map<std::string, int64_t> attributes;
  for (Statement row = database.query("SELECT name, value FROM attribute WHERE list = "
                                      "(SELECT arguments FROM launch WHERE kernel = ? ORDER BY id DESC LIMIT 1)",
                                      kernel);
       row.step();)
    attributes[row.text(0)] = row.integer(1);
  return entry->second = role_of(names, scopes, stack, frames, attributes);
}

}  // namespace wg::capture
