#include "capture/sources/program/last_seconds.h"

namespace wg::capture {
namespace {

template <typename... Kinds>
bool is_any_of(const spool::Record& record) {
  return (std::holds_alternative<Kinds>(record) || ...);
}

}  // namespace

bool LastSeconds::advance(int64_t ahead_up_to, int64_t up_to) {
  constexpr int kMostKeptAtOnce = 4096;
  const int64_t before = expired_bytes();
  const bool has_read_ahead = filter_.read_ahead(ahead_up_to);
  for (int kept = 0; kept < kMostKeptAtOnce; ++kept) {
    const std::optional<spool::Record> record = filter_.next(up_to);
    if (!record) break;
    keep(*record);
  }
  return has_read_ahead || expired_bytes() != before;
}

void LastSeconds::finish(int64_t position) {
  while (advance(position, position)) continue;
  filter_.expire_by_all();
  while (advance(position, position)) continue;
}

void LastSeconds::keep(const spool::Record& record) {
  if (const auto* launch = std::get_if<spool::Launch>(&record)) {
    launches_.park(launch->id, record);
  } else if (const auto* scope = std::get_if<spool::Scope>(&record)) {
    scopes_.park(scope->id, record);
  } else if (const auto* events = std::get_if<spool::MemoryEvents>(&record)) {
    memory_.take(*events);
  } else if (const auto* loss = std::get_if<spool::Loss>(&record)) {
    losses_[{loss->kind, loss->detail}] += loss->count;
  } else if (const auto* start = std::get_if<spool::IterationStart>(&record)) {
    iteration_ = *start;
  } else if (const auto* graph = std::get_if<spool::GraphOutline>(&record)) {
    graphs_[graph->id] = *graph;
    if (graph->nodes.empty()) graphs_.erase(graph->id);
  } else if (!is_any_of<spool::Looked, spool::Submitted, spool::CollectiveLaunch, spool::OperationEnded>(record)) {
    descriptions_.add(record);
  }
}

void LastSeconds::Earlier::replay(const Take& take) {
  for (int64_t position = 0; position < owner_.descriptions_.size();) take(owner_.descriptions_.read(position));
  for (const auto& [what, count] : owner_.losses_) take(spool::Loss{what.first, count, what.second});
  for (const auto& entry : owner_.graphs_) take(entry.second);
  if (owner_.iteration_) take(*owner_.iteration_);
  const spool::Record memory = owner_.memory_.events();
  describe_for(memory, take);
  take(memory);
}

void LastSeconds::Earlier::describe_for(const spool::Record& record, const Take& take) {
  const auto describe = [&](const auto& fields) {
    if constexpr (requires { fields.launch; }) describe_launch(fields.launch, take);
    if constexpr (requires { fields.scope; }) describe_scope(fields.scope, take);
  };
  std::visit(describe, record);
  if (const auto* submitted = std::get_if<spool::Submitted>(&record)) {
    for (const spool::Id launch : submitted->launches) describe_launch(launch, take);
    for (const spool::Submitted::Place& place : submitted->places) describe(place);
  } else if (const auto* batch = std::get_if<spool::MemoryEvents>(&record)) {
    for (const spool::MemoryEvent& event : batch->events) describe(event);
  } else if (const auto* refusal = std::get_if<spool::MemoryRefusal>(&record)) {
    describe(refusal->request);
  } else if (const auto* scope = std::get_if<spool::Scope>(&record)) {
    describe_scope(scope->parent, take);
  }
}

std::optional<spool::Record> LastSeconds::Earlier::Parked::give(spool::Id id) {
  if (id == 0 || given.contains(id)) return std::nullopt;
  std::optional<spool::Record> record = records.find(id, size);
  if (record) given.insert(id);
  return record;
}

void LastSeconds::Earlier::describe_launch(spool::Id id, const Take& take) {
  if (const std::optional<spool::Record> launch = launches_.give(id)) take(*launch);
}

void LastSeconds::Earlier::describe_scope(spool::Id id, const Take& take) {
  std::vector<spool::Record> scopes;  // The innermost first.
  while (std::optional<spool::Record> scope = scopes_.give(id)) {
    id = std::get<spool::Scope>(*scope).parent;
    scopes.push_back(std::move(*scope));
  }
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) take(*scope);
}

}  // namespace wg::capture
