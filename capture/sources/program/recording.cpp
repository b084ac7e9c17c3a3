#include "capture/sources/program/recording.h"

#include <xxhash.h>

#include <algorithm>
#include <array>

#include "capture/sources/program/kernel_source.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

template <typename... Fields>
void append(std::string& key, const Fields&... fields) {
  (spool::encode(key, fields), ...);
}

uint64_t hash_of(const std::string& key) { return XXH3_64bits(key.data(), key.size()); }

}  // namespace

Recording::Recording(Writer& to, const ValueOptions& options, int64_t origin_ns, const PartOptions& part,
                     const Parts::Tell& tell)
    : writer(to),
      snapshots(std::make_unique<SnapshotTaker>(to, options)),
      parts(to, part, tell),
      options_(options),
      origin_ns_(origin_ns),
      run_(to.add_run(RunKind::Recorded, 0)) {}

Id Recording::kernel(const spool::Kernel& kernel, const std::vector<const spool::Code*>& code) {
  std::string key;
  append(key, kernel.name, kernel.api, kernel.workgroup, kernel.properties, kernel.entry, kernel.constants);
  for (const spool::Code* stage : code) append(key, hash_of(stage->content));
  Id& id = kernels_[hash_of(key)];
  if (id != 0) return id;
  Kernel record{0, kernel.name, kernel.api, {kernel.workgroup.x, kernel.workgroup.y, kernel.workgroup.z}};
  record.short_name = kernel.short_name;
  record.entry = kernel.entry;
  for (const spool::Constant& constant : kernel.constants) record.constants[constant.id] = constant.bytes;
  for (const spool::Property& property : kernel.properties)
    record.properties.emplace_back(property.name, property.value);
  id = writer.add_kernel(record);
  for (const spool::Code* stage : code) {
    if (stage->stage == "cubin") keep_kernel_source(writer, id, stage->content, kernel.entry);
  }
  for (const spool::Code* stage : code) writer.add_code(id, {stage->stage, stage->content, stage->binary});
  return id;
}

Id Recording::group(const std::string& name, const std::string& kind) {
  Id& id = groups_[{name, kind}];
  if (id == 0) id = writer.add_group({.name = name, .kind = kind});
  return id;
}

// Labels such as "frame 1234" would otherwise give every turn of a loop launches of its own, which readers hold.
Id Recording::label_group(const std::string& name) {
  constexpr size_t kMostLaunches = 20'000;
  return launches_.size() < kMostLaunches || groups_.contains({name, "label"}) ? group(name, "label") : 0;
}

// Passes with and without arguments stay apart, since a pass that names none has those of its launch.
Id Recording::launch(Launch launch, const std::string& name, int64_t slot_count) {
  const Extent& grid = launch.grid;
  const std::array<int64_t, 7> key{launch.group, launch.kernel,        grid.x, grid.y, grid.z,
                                   slot_count,   launch.arguments != 0};
  Id& id = launches_[XXH3_64bits(key.data(), sizeof key)];
  if (id != 0) return id;
  launch.name = name;
  return id = writer.add_launch(launch);
}

Id Recording::add_device(Id process, const spool::Device& device) {
  devices_.push_back(device);
  const auto set_info = [&](const char* key, std::string spool::Device::*field) {
    std::vector<std::string> texts;
    for (const spool::Device& each : devices_) {
      if (!(each.*field).empty() && std::ranges::count(texts, each.*field) == 0) texts.push_back(each.*field);
    }
    writer.set_info(key, join(texts, ", "));
  };
  set_info("device", &spool::Device::name);
  set_info("api", &spool::Device::api);
  set_info("driver", &spool::Device::driver);
  return writer.add_device({.process = process, .name = device.name, .api = device.api, .driver = device.driver});
}

Id Recording::add_pass(Pass pass, std::optional<Event> call) {
  has_true_times |= !pass.disturbed;
  pass.run = run_;
  pass.step = pass_count_++;
  pass.start_ns -= origin_ns_;
  start_ns_ = std::min(start_ns_.value_or(pass.start_ns), pass.start_ns);
  end_ns_ = std::max(end_ns_, pass.start_ns + pass.duration_ns);
  if (call) call->start_ns -= origin_ns_;
  return writer.add_pass(pass, call ? &*call : nullptr);
}

void Recording::add_label(Label label) {
  label.run = run_;
  label.start_ns -= origin_ns_;
  writer.add_label(label);
}

void Recording::add_event(Event event) {
  event.run = run_;
  event.start_ns -= origin_ns_;
  writer.add_event(event);
}

void Recording::commit() {
  snapshots->flush();
  writer.set_run_duration(run_, end_ns_ - start_ns_.value_or(end_ns_));
  writer.commit();
}

void Recording::restart() {
  commit();
  snapshots.reset();
  writer.restart();
  snapshots = std::make_unique<SnapshotTaker>(writer, options_);
  parts.restart();
  sources.keep_again(writer);
  run_ = writer.add_run(RunKind::Recorded, 0);
  has_true_times = false;
  start_ns_.reset();
  counted_passes = end_ns_ = pass_count_ = 0;
  devices_.clear();
  kernels_.clear();
  launches_.clear();
  groups_.clear();
}

}  // namespace wg::capture
