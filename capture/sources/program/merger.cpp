#include "capture/sources/program/merger.h"

#include <algorithm>
#include <system_error>

#include "capture/sources/program/arguments.h"
#include "capture/store/addresses.h"
#include "capture/store/module_variables.h"
#include "capture/store/own_process.h"
#include "capture/store/placements.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

constexpr size_t kMostHeldBack = 65536;

bool has_bytes(const spool::SlotValues& slot) { return !slot.before.pieces.empty() || !slot.after.pieces.empty(); }

}  // namespace

Merger::Merger(Recording& recording, const std::string& spool_path, int64_t ordinal)
    : recording_(recording), filter_(spool_path, recording.parts.options().request.has_surplus()), ordinal_(ordinal) {}

Merger::Merger(Recording& recording, LastSeconds& recent, int64_t ordinal)
    : recording_(recording), filter_(recent.filter(), PartFilter::Following()), earlier_(recent), ordinal_(ordinal) {
  earlier_->replay([this](const spool::Record& record) { take_any(record); });
}

void Merger::take_any(const spool::Record& record) {
  try {
    std::visit([&](const auto& fields) { take(fields); }, record);
  } catch (const std::out_of_range&) {
    note_malformed();
  }
}

bool Merger::advance() {
  const bool has_read_ahead = filter_.read_ahead();
  constexpr int kMostAtOnce = 4096;
  for (int taken = 0; taken < kMostAtOnce; ++taken) {
    const std::optional<spool::Record> record = filter_.next();
    if (!record) return taken > 0 || has_read_ahead || filter_.is_busy();
    if (earlier_) earlier_->describe_for(*record, [this](const spool::Record& description) { take_any(description); });
    take_any(*record);
    // Bytes take long, and other processes may be waiting.
    const auto* values = std::get_if<spool::Values>(&*record);
    if (values != nullptr && std::ranges::any_of(values->slots, has_bytes)) break;
  }
  return true;
}

void Merger::note_malformed() {
  recording_.writer.add_loss({"malformed", 1, "records of a recorder referred to something that it never described"});
}

void Merger::drain() {
  if (filter_.end())
    while (advance()) continue;
}

Id Merger::process() {
  if (process_ != 0) return process_;
  const spool::Identity& identity = spool_.identity();
  process_ = recording_.writer.add_process({.pid = spool_.header().process,
                                            .host = host_name(),
                                            .rank = identity.rank >= 0 ? std::optional(identity.rank) : std::nullopt,
                                            .command = shell_line(identity.command)});
  return process_;
}

void Merger::take(const spool::Lane& lane) {
  queues_[lane.id] = recording_.writer.add_queue(
      {.name = ordinal_ == 0 ? lane.name : fmt::format("process {}, {}", ordinal_ + 1, lane.name),
       .is_host = lane.is_host,
       .process = process(),
       .device = lane.is_host ? 0 : devices_[lane.device]});
}

void Merger::take(const spool::Buffer& buffer) {
  const Id id = recording_.writer.add_buffer({0, buffer.name, buffer.size});
  set_buffer_address(recording_.writer.next_record(), id, buffer.address);
  buffers_.set(buffer.id, id);
}

void Merger::take(const spool::Loss& loss) {
  has_stopped_early_ |= loss.kind == spool::Loss::kStopped;
  recording_.writer.add_loss({loss.kind, loss.count, loss.detail});
}

void Merger::take(const spool::Kernel& kernel) {
  std::vector<const spool::Code*> code;
  code.reserve(kernel.code.size());
  for (const spool::Id id : kernel.code) code.push_back(&code_.at(id));
  kernels_[kernel.id] = {recording_.kernel(kernel, code),
                         kernel.short_name.empty() ? kernel.name : kernel.short_name,
                         kernel.parameters,
                         {kernel.workgroup.x, kernel.workgroup.y, kernel.workgroup.z}};
  like_kernels_[likeness_of(kernel)] = kernel.id;
  stalls_.add_kernel(kernel, kernels_[kernel.id].id);
}

void Merger::take(const spool::Launch& launch) {
  Writer& writer = recording_.writer;
  Arguments arguments = decode_arguments(kernels_.at(launch.kernel).parameters, launch.arguments);
  for (const spool::Property& attribute : launch.attributes) arguments.attributes[attribute.name] = attribute.value;
  launches_.set(launch.id, {.kernel = launch.kernel,
                            .grid = {launch.grid.x, launch.grid.y, launch.grid.z},
                            .arguments = writer.add_arguments(arguments),
                            .bindings = writer.add_bindings(bindings_of(launch)),
                            .slot_count = std::ssize(launch.bindings)});
}

void Merger::take(const spool::Pass& pass) {
  in_flight_.take(pass);
  write_in_turn(pass);
}

void Merger::take(const spool::Withdrawn& withdrawn) {
  in_flight_.take(withdrawn);
  for (int64_t number = withdrawn.number; number < withdrawn.number + withdrawn.count; ++number) {
    if (!early_.contains(number)) write_in_turn({.number = number});
  }
}

void Merger::write_in_turn(const spool::Pass& pass) {
  if (pass.number <= next_number_) {
    next_number_ += pass.number == next_number_ ? 1 : 0;
    if (pass.lane != 0) write(pass, launches_.at(pass.launch));
  } else {
    early_[pass.number] = pass;
  }
  while (!early_.empty() && (early_.begin()->first == next_number_ || early_.size() > kMostHeldBack))
    write_next_early();
}

void Merger::write_next_early() {
  const spool::Pass pass = early_.extract(early_.begin()).mapped();
  next_number_ = pass.number + 1;
  if (pass.lane != 0) write(pass, launches_.at(pass.launch));
}

void Merger::take(const spool::Event& event) {
  if (event.kind == "copy" || event.kind == "fill") in_flight_.take(event);
  const LaunchOrigins::Context context =
      origins_.add_to({.scope = labels_.scope_of(event.scope)}, event.origin, LaunchOrigins::For::Event);
  calls_.add({0, event.kind, event.name, queues_.at(event.lane), event.start_ns, event.duration_ns, event.bytes,
              correlation_of(event.correlation), context.scope, context.stack, event.is_pageable});
}

void Merger::take(const spool::Collective& collective) {
  collectives_.take(collective, collective.time_ns - recording_.origin_ns(),
                    origins_.add_to({}, collective.origin, LaunchOrigins::For::Event).stack);
}

void Merger::take(const spool::Part& part) {
  recording_.parts.take(part);
  if (part.end_ns == 0) part_starts_ns_[part.begin.next_number] = part.begin.time_ns;
}

// What lies between two parts is not known to be idle.
void Merger::add_pause_before(const spool::Pass& pass, int64_t queue) {
  while (!part_starts_ns_.empty() && part_starts_ns_.begin()->first <= pass.number) {
    const int64_t end_ns = std::min(part_starts_ns_.extract(part_starts_ns_.begin()).mapped(), pass.start_ns);
    if (latest_end_ns_) iterations_.begin_part();
    if (latest_end_ns_ && *latest_end_ns_ < end_ns)
      recording_.add_event({0, "pause", "not recorded", queue, *latest_end_ns_, end_ns - *latest_end_ns_});
  }
  latest_end_ns_ = std::max(latest_end_ns_.value_or(INT64_MIN), pass.start_ns + pass.duration_ns);
}

const InspectedLaunch& Merger::inspected(spool::Id launch) {
  constexpr size_t kMostRemembered = 8192;
  if (const auto known = inspected_.find(launch); known != inspected_.end()) return known->second;
  if (inspected_.size() >= kMostRemembered) inspected_.clear();
  const KnownLaunch known = launches_.at(launch);
  const KnownKernel& kernel = kernels_.at(known.kernel);
  const Writer& writer = recording_.writer;
  return inspected_[launch] = {kernel.id, known.grid, kernel.workgroup, writer.argument_bytes(known.arguments),
                               writer.bindings(known.bindings)};
}

void Merger::take(const spool::Values& values) {
  value_launches_[values.number] = values.launch;
  values_[values.number] = recording_.snapshots->take(spool_, values, inspected(values.launch));
}

void Merger::take(const spool::Placement& placement) {
  if (placement.buffer == 0 && !placement.is_mapped) {
    placed_.erase(placement.memory);
    return;
  }
  Database& database = recording_.writer.next_record();
  if (placement.memory == 0) return set_buffer_place(database, buffers_.at(placement.buffer), {});
  PlacedMemory& memory = placed_[placement.memory];
  memory.is_mapped |= placement.is_mapped;
  if (placement.buffer == 0) return set_memory_mapped(database, memory.first_buffer);
  const Id buffer = buffers_.at(placement.buffer);
  if (memory.first_buffer == 0) memory.first_buffer = buffer;
  set_buffer_place(database, buffer, {memory.first_buffer, placement.offset, memory.is_mapped});
}

void Merger::take(const spool::Transfer& transfer) {
  const auto buffer = [&](spool::Id id) { return id == 0 ? 0 : buffers_.at(id); };
  transfers_.emplace(transfer.after_number,
                     Transfer{0, transfer.is_fill, buffer(transfer.to_buffer), transfer.to_offset,
                              buffer(transfer.from_buffer), transfer.from_offset, transfer.size});
  if (transfer.after_number < next_number_) write_transfers_before(transfer.after_number + 1);
}

void Merger::write_transfers_before(int64_t number) {
  while (!transfers_.empty() && transfers_.begin()->first < number) {
    Transfer transfer = transfers_.extract(transfers_.begin()).mapped();
    transfer.after_pass = last_pass_;
    recording_.snapshots->write(transfer);
  }
}

std::vector<Binding> Merger::bindings_of(const spool::Launch& launch) {
  std::vector<Binding> bindings;
  bindings.reserve(launch.bindings.size());
  for (const spool::Binding& binding : launch.bindings) {
    bindings.push_back({std::ssize(bindings), binding.role, binding.buffer == 0 ? 0 : buffers_.at(binding.buffer),
                        binding.offset, binding.size, 0, binding.role == "output" || binding.role == "inout",
                        binding.location, binding.name});
  }
  return bindings;
}

Id Merger::launch_of(const KnownLaunch& known, Id label_group) {
  KnownKernel& kernel = kernels_.at(known.kernel);
  if (label_group == 0 && kernel.group == 0) kernel.group = recording_.group(kernel.name, "kernel");
  return recording_.launch({.group = label_group != 0 ? label_group : kernel.group,
                            .kernel = kernel.id,
                            .grid = known.grid,
                            .arguments = known.arguments,
                            .bindings = known.bindings},
                           kernel.name, known.slot_count);
}

Id Merger::write(const spool::Pass& pass, KnownLaunch known) {
  const int64_t queue = queues_.at(pass.lane);
  add_pause_before(pass, queue);
  write_transfers_before(pass.number);
  const Labels::Innermost label = labels_.enter(queue, pass);
  const LaunchOrigins::Context context =
      origins_.add_to({.scope = label.scope, .group = label.group, .arguments = known.arguments}, pass.origin);
  known.arguments = context.arguments;
  const Id id = recording_.add_pass({.launch = launch_of(known, context.group),
                                     .queue = queue,
                                     .start_ns = pass.start_ns,
                                     .duration_ns = pass.duration_ns,
                                     .disturbed = pass.disturbed,
                                     .correlation = correlation_of(pass.correlation),
                                     .scope = context.scope,
                                     .stack = context.stack,
                                     .arguments = known.arguments,
                                     .bindings = known.bindings},
                                    calls_.take_launch(correlation_of(pass.correlation)));
  last_pass_ = id;
  iterations_.take_pass(process_, pass.number, id);
  collectives_.take_pass(id, kernels_.at(known.kernel).name, pass.correlation, pass.origin);
  value_launches_.erase(pass.number);
  if (auto values = values_.extract(pass.number))
    recording_.snapshots->write(id, std::move(values.mapped()), context.scope, context.stack);
  if (const auto counted = counted_.extract(pass.number)) {
    ++recording_.counted_passes;
    for (const spool::Counted::Counter& counter : counted.mapped())
      recording_.writer.add_counter(id, counter.name, counter.value);
  }
  if (const auto variables = variables_.extract(pass.number)) {
    for (const spool::Variables::Value& value : variables.mapped())
      add_module_variable(recording_.writer.next_record(), id, value.symbol, value.bytes);
  }
  return id;
}

bool Merger::finish(Halt::Cause cause) {
  write_last_passes(cause);
  write_transfers_before(INT64_MAX);
  labels_.close_all();
  calls_.finish();
  recording_.parts.note_end(filter_.is_holding());
  stalls_.write(recording_.writer, code_);

  const int64_t failure = spool_.header().failure;
  if (failure != 0) {
    recording_.writer.add_loss(
        {"spool", 1,
         fmt::format("a process stopped recording and ran on, since it could not write beside the capture: {}",
                     std::generic_category().message(static_cast<int>(failure)))});
  }
  return failure == 0 && !has_stopped_early_;
}

}  // namespace wg::capture
