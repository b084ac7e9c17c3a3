// The merger's part that writes the launches which have not finished: while a process is stuck, and at its end.
#include <algorithm>

#include "capture/sources/program/arguments.h"
#include "capture/sources/program/merger.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

// From here on, a capture that is being written names the launch.
constexpr int64_t kStuckNs = 1'000'000'000;
// And the passes of other lanes wait no longer for their turn.
constexpr int64_t kOvertakenNs = 2'000'000'000;
constexpr int64_t kRewriteNs = 1'000'000'000;

}  // namespace

std::string Merger::likeness_of(const spool::Kernel& kernel) {
  std::string key = kernel.entry;
  spool::encode(key, kernel.workgroup);
  spool::encode(key, kernel.code);
  for (const spool::Property& property : kernel.properties) {
    if (property.name == "shared_bytes") spool::encode(key, property.value);
  }
  return key;
}

// Its kernel is written only now, since few launches ever need this.
Merger::KnownLaunch Merger::known_launch(const InFlight::Missing& missing) {
  if (missing.start == nullptr) return launches_.at(missing.pass.launch);
  const spool::KernelStart& start = *missing.start;
  spool::Kernel kernel = functions_.at(start.function);
  kernel.id = -std::ssize(like_kernels_) - 1;
  kernel.workgroup = start.block;
  for (spool::Property& property : kernel.properties)
    property.value += property.name == "shared_bytes" ? start.dynamic_shared_bytes : 0;
  const std::string likeness = likeness_of(kernel);
  if (!like_kernels_.contains(likeness)) take(kernel);
  // The bytes are only parts of the arguments.
  Arguments arguments = decode_arguments(kernel.parameters, start.arguments);
  arguments.bytes.clear();
  if (start.dynamic_shared_bytes > 0) arguments.attributes["dynamic_shared_bytes"] = start.dynamic_shared_bytes;
  return {.kernel = like_kernels_.at(likeness),
          .grid = {start.grid.x, start.grid.y, start.grid.z},
          .arguments = recording_.writer.add_arguments(arguments)};
}

void Merger::add_to_halt(Halt& halt, const InFlight::Missing& missing, Id pass) {
  if (missing.is_operation()) return add_operation_to_halt(halt, missing);
  if (++halt.count > Halt::kMostQueued && missing.state == InFlight::State::Queued) return;
  const KnownLaunch known = known_launch(missing);
  const LaunchOrigins::Context context =
      origins_.add_to({.scope = labels_.scope_of(missing.pass.scope), .arguments = known.arguments},
                      missing.pass.origin, LaunchOrigins::For::Event);
  halt.launches.push_back({.pass = pass,
                           .queue = queues_.at(missing.pass.lane),
                           .state = missing.state,
                           .name = kernels_.at(known.kernel).name,
                           .grid = known.grid,
                           .is_in_graph = missing.is_in_graph,
                           .correlation = correlation_of(missing.pass.correlation),
                           .scope = context.scope,
                           .stack = context.stack,
                           .arguments = context.arguments,
                           .launched_ns = missing.launched_ns - recording_.origin_ns(),
                           .since_ns = std::max<int64_t>(missing.since_ns - recording_.origin_ns(), 0),
                           .behind = missing.behind});
}

void Merger::add_operation_to_halt(Halt& halt, const InFlight::Missing& missing) {
  // What a program leaves behind as it exits holds nothing up, and only a copy can fail the device.
  if (halt.cause == Halt::Cause::Exit || (halt.cause == Halt::Cause::Failure && !missing.is_transfer)) return;
  const LaunchOrigins::Context context =
      origins_.add_to({.scope = labels_.scope_of(missing.pass.scope)}, missing.pass.origin, LaunchOrigins::For::Event);
  halt.launches.push_back({.queue = queues_.at(missing.pass.lane),
                           .state = missing.state,
                           .name = std::string(missing.operation),
                           .grid = {0, 0, 0},
                           .is_in_graph = missing.is_in_graph,
                           .correlation = correlation_of(missing.pass.correlation),
                           .scope = context.scope,
                           .stack = context.stack,
                           .launched_ns = missing.launched_ns - recording_.origin_ns(),
                           .since_ns = std::max<int64_t>(missing.since_ns - recording_.origin_ns(), 0)});
}

Halt Merger::begin_halt(Halt::Cause cause) {
  return {.id = ordinal_ + 1,
          .process = failure_ ? process() : process_,
          .cause = failure_ ? Halt::Cause::Failure : cause,
          .failure = failure_.value_or(Halt::Failure()),
          .seen_ns = std::max<int64_t>(in_flight_.seen_ns() - recording_.origin_ns(), 0)};
}

void Merger::take(const spool::Failed& failed) {
  const Id stack = origins_.add_to({}, failed.origin, LaunchOrigins::For::Event).stack;
  failure_ = {failed.kind, failed.error, failed.call, failed.device != 0 ? devices_[failed.device] : 0, stack};
  write_live_halt();
}

void Merger::take(const spool::Looked& looked) {
  in_flight_.take(looked);
  const int64_t stay_ns = in_flight_.longest_stay_ns();
  while (!early_.empty() && stay_ns >= kOvertakenNs && !looked.is_last && !failure_) write_next_early();
  if (stay_ns < kStuckNs && !failure_) {
    if (std::exchange(live_halt_, std::nullopt)) remove_halt(recording_.writer.next_record(), ordinal_ + 1);
  } else if (!live_halt_ ||
             (live_halt_->version != in_flight_.version() && looked.time_ns - live_halt_->seen_ns >= kRewriteNs)) {
    write_live_halt();
  } else if (!failure_ && live_halt_->version == in_flight_.version()) {
    prolong_halt(recording_.writer.next_record(), ordinal_ + 1, looked.time_ns - recording_.origin_ns());
  }
}

void Merger::write_live_halt() {
  Halt halt = begin_halt(Halt::Cause::Live);
  for (const InFlight::Missing& missing : in_flight_.missing()) {
    if (!missing.has_finished) add_to_halt(halt, missing, 0);
  }
  write_halt(recording_.writer.next_record(), halt);
  live_halt_ = {in_flight_.version(), in_flight_.seen_ns()};
}

Id Merger::write_missing(const InFlight::Missing& missing) {
  spool::Pass pass = missing.pass;
  if (pass.duration_ns == 0) pass.start_ns = std::max(recording_.latest_ns(), missing.launched_ns);
  // Its snapshots are of the bindings of the launch that came with them.
  const auto values = value_launches_.find(pass.number);
  return write(pass, values != value_launches_.end() ? launches_.at(values->second) : known_launch(missing));
}

void Merger::write_last_passes(Halt::Cause cause) {
  Halt halt = begin_halt(cause);
  int64_t untimed_count = 0;
  for (const InFlight::Missing& missing : in_flight_.missing()) {
    while (!early_.empty() && early_.begin()->first < missing.pass.number) write_next_early();
    try {
      const Id id = missing.is_operation() ? 0 : write_missing(missing);
      if (!missing.has_finished) add_to_halt(halt, missing, id);
      untimed_count += missing.has_finished && missing.pass.duration_ns == 0 ? 1 : 0;
    } catch (const std::out_of_range&) {
      note_malformed();
    }
  }
  while (!early_.empty()) write_next_early();

  Writer& writer = recording_.writer;
  !halt.launches.empty() || failure_ ? write_halt(writer.next_record(), halt)
                                     : remove_halt(writer.next_record(), halt.id);
  if (untimed_count > 0)
    writer.add_loss(
        {"untimed", untimed_count, "passes finished, but their process ended before their times could be read"});
  had_passes_in_flight_ = halt.count > 0;
  const auto launch = std::ranges::find_if(halt.launches, [](const UnfinishedLaunch& one) { return one.pass != 0; });
  if (launch == halt.launches.end()) return;
  const std::string first = fmt::format("pass {} ({})", launch->pass, launch->name);
  writer.add_loss(
      {"in_flight", halt.count,
       halt.count == 1
           ? fmt::format("{} was in flight when its process ended or lost its device, so it has no time", first)
           : fmt::format("passes were in flight when their process ended or lost its device, so they have no times; "
                         "the first is {}",
                         first)});
}

}  // namespace wg::capture
