#include "capture/sources/program/merger.h"

#include <sys/stat.h>

#include <algorithm>
#include <system_error>

#include "engine/base/error.h"

namespace wg::capture {
namespace {

constexpr size_t kMostHeldBack = 65536;
constexpr size_t kDeepestLabel = 32;

// A process whose first thread has ended looks like a zombie while its others run on.
bool has_other_threads(int64_t process) {
  struct stat status {};
  return stat(fmt::format("/proc/{}/task", process).c_str(), &status) == 0 && status.st_nlink > 3;
}

}  // namespace

bool Merger::advance() {
  constexpr int kMostAtOnce = 4096;
  for (int taken = 0; taken < kMostAtOnce; ++taken) {
    const std::optional<spool::Record> record = spool_.next();
    if (!record) return taken > 0;
    try {
      std::visit([&](const auto& fields) { take(fields); }, *record);
    } catch (const std::out_of_range&) {
      recording_.writer.add_loss(
          {"malformed", 1, "records of a recorder referred to something that it never described"});
    }
    // Snapshots take long, and other processes may be waiting.
    if (std::holds_alternative<spool::Values>(*record)) break;
  }
  return true;
}

bool Merger::has_ended() const {
  const int64_t process = spool_.header().process;
  // An orphan may stay a zombie, and one of those has no program any more.
  struct stat status {};
  return process != 0 && stat(fmt::format("/proc/{}/exe", process).c_str(), &status) != 0 &&
         (errno == ENOENT || errno == ESRCH) && !has_other_threads(process);
}

void Merger::take(const spool::Lane& lane) {
  lanes_[lane.id].queue = recording_.writer.add_queue(
      {ordinal_ == 0 ? lane.name : fmt::format("process {}, {}", ordinal_ + 1, lane.name), lane.is_host});
}

void Merger::take(const spool::Kernel& kernel) {
  std::vector<const spool::Code*> code;
  code.reserve(kernel.code.size());
  for (const spool::Id id : kernel.code) code.push_back(&code_.at(id));
  kernels_[kernel.id] = {recording_.kernel(kernel, code), kernel.short_name.empty() ? kernel.name : kernel.short_name,
                         kernel.parameters};
}

void Merger::take(const spool::Scope& scope) {
  if (scope.id >= std::ssize(scopes_)) scopes_.resize(scope.id + 1);
  scopes_.at(scope.id) = {scope.parent < scope.id ? scope.parent : 0, &*scope_names_.insert(scope.name).first};
}

void Merger::take(const spool::Pass& pass) {
  if (pass.number <= next_number_) {
    next_number_ += pass.number == next_number_ ? 1 : 0;
    write(pass);
  } else {
    early_[pass.number] = pass;
  }
  while (!early_.empty() && (early_.begin()->first == next_number_ || early_.size() > kMostHeldBack)) {
    next_number_ = early_.begin()->first + 1;
    write(early_.extract(early_.begin()).mapped());
  }
  submitted_.erase(submitted_.begin(), submitted_.lower_bound(next_number_));
}

void Merger::take(const spool::Submitted& submitted) {
  if (!submitted.launches.empty()) submitted_[submitted.first_number + std::ssize(submitted.launches) - 1] = submitted;
}

void Merger::take(const spool::Event& event) {
  recording_.add_event({0, event.kind, event.name, lanes_.at(event.lane).queue, event.start_ns, event.duration_ns,
                        event.bytes, correlation_of(event.correlation)});
}

void Merger::take(const spool::Values& values) {
  values_[values.number] = recording_.snapshots.take(spool_, values, bindings_of(launches_.at(values.launch).record));
}

std::vector<Binding> Merger::bindings_of(const spool::Launch& launch) const {
  std::vector<Binding> bindings;
  bindings.reserve(launch.bindings.size());
  for (const spool::Binding& binding : launch.bindings) {
    bindings.push_back({std::ssize(bindings), binding.role, buffers_.at(binding.buffer), binding.offset, binding.size,
                        0, binding.role == "output" || binding.role == "inout", binding.place, binding.name});
  }
  return bindings;
}

Id Merger::launch_of(const spool::Pass& pass) {
  KnownLaunch& known = launches_.at(pass.launch);
  const spool::Launch& launch = known.record;
  const KnownKernel& kernel = kernels_.at(launch.kernel);
  const std::string* label = scopes_.at(pass.scope).name;
  // The passes under no label are those of the group 0 here.
  const Id labelled = label == nullptr ? 0 : recording_.group(*label, "label");
  Id& id = known.by_group[labelled];
  if (id == 0) {
    id = recording_.launch({0,
                            labelled != 0 ? labelled : recording_.group(kernel.name, "kernel"),
                            kernel.id,
                            kernel.name,
                            {launch.grid.x, launch.grid.y, launch.grid.z},
                            bindings_of(launch)},
                           kernel.parameters, launch.arguments);
  }
  return id;
}

Id Merger::write(const spool::Pass& pass) {
  KnownLane& lane = lanes_.at(pass.lane);
  const Id id = recording_.add_pass({.launch = launch_of(pass),
                                     .queue = lane.queue,
                                     .start_ns = pass.start_ns,
                                     .duration_ns = pass.duration_ns,
                                     .disturbed = pass.disturbed,
                                     .correlation = correlation_of(pass.correlation)});
  extend_labels(lane, pass);
  if (const auto values = values_.extract(pass.number)) recording_.snapshots.write(id, values.mapped());
  if (const auto counted = counted_.extract(pass.number)) {
    ++recording_.counted_passes;
    for (const spool::Counted::Counter& counter : counted.mapped())
      recording_.writer.add_counter(id, counter.name, counter.value);
  }
  return id;
}

void Merger::extend_labels(KnownLane& lane, const spool::Pass& pass) {
  std::vector<spool::Id> path;
  for (spool::Id scope = pass.scope; scopes_.at(scope).name != nullptr && path.size() < kDeepestLabel;
       scope = scopes_[scope].parent)
    path.insert(path.begin(), scope);
  size_t shared = 0;
  while (shared < std::min(path.size(), lane.labels.size()) && lane.labels[shared].scope == path[shared]) ++shared;
  close_labels(lane, shared);
  for (size_t depth = shared; depth < path.size(); ++depth)
    lane.labels.push_back(
        {path[depth], {0, *scopes_[path[depth]].name, static_cast<int64_t>(depth), pass.start_ns, 0, lane.queue}});
  for (OpenLabel& open : lane.labels)
    open.label.duration_ns = std::max(open.label.duration_ns, pass.start_ns + pass.duration_ns - open.label.start_ns);
}

void Merger::close_labels(KnownLane& lane, size_t depth) {
  for (size_t i = depth; i < lane.labels.size(); ++i) recording_.add_label(lane.labels[i].label);
  lane.labels.resize(depth);
}

bool Merger::finish() {
  std::set<int64_t> unfinished;
  const auto add_unfinished = [&](int64_t number, spool::Id launch, spool::Id lane) {
    const spool::Pass pass{
        .number = number, .launch = launch, .lane = lane, .start_ns = recording_.latest_ns(), .disturbed = true};
    if (number >= next_number_ && lanes_.contains(lane) && launches_.contains(launch) &&
        early_.emplace(number, pass).second)
      unfinished.insert(number);
  };
  for (const auto& entry : submitted_) {
    const spool::Submitted& batch = entry.second;
    for (int64_t i = 0; i < std::ssize(batch.launches); ++i)
      add_unfinished(batch.first_number + i, batch.launches[i], batch.lane);
  }
  std::string first;
  for (const auto& [number, pass] : early_) {
    const Id id = write(pass);
    if (first.empty() && unfinished.contains(number))
      first = fmt::format("pass {} ({})", id, kernels_.at(launches_.at(pass.launch).record.kernel).name);
  }
  if (!unfinished.empty()) {
    recording_.writer.add_loss(
        {"in_flight", std::ssize(unfinished),
         unfinished.size() == 1
             ? fmt::format("{} was in flight when its process ended or lost its device, so it has no time", first)
             : fmt::format("passes were in flight when their process ended or lost its device, so they have no times; "
                           "the first is {}",
                           first)});
  }
  for (auto& entry : lanes_) close_labels(entry.second, 0);

  const int64_t failure = spool_.header().failure;
  if (failure != 0) {
    recording_.writer.add_loss(
        {"spool", 1,
         fmt::format("a process stopped recording and ran on, since it could not write beside the capture: {}",
                     std::generic_category().message(static_cast<int>(failure)))});
  }
  return failure == 0;
}

}  // namespace wg::capture
