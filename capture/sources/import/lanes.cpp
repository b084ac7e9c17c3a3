#include "capture/sources/import/lanes.h"

#include <algorithm>
#include <set>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/scan.h"

namespace wg::capture {
namespace {

// As in the toolkit's occupancy calculator. A trace gives the device's other limits, but not this.
int64_t blocks_per_multiprocessor(int64_t capability) {
  if (capability == 75 || (capability > 80 && capability < 89)) return 16;
  return capability == 89 || capability == 101 || capability == 110 || capability / 10 == 12 ? 24 : 32;
}

void write_limits(Writer& writer, const TraceEvent& device) {
  writer.set_info("device", device.argument({"name"}));
  const auto set = [&](std::string_view key, int64_t value) {
    if (value > 0) writer.set_info(key, std::to_string(value));
  };
  const auto number = [&](std::string_view name) { return whole_number(device.argument({name})) % (int64_t{1} << 40); };
  set("multiprocessors", number("numSms"));
  // The rest is for NVIDIA's way of filling a multiprocessor.
  if (number("warpSize") != 32) return;
  const int64_t capability = 10 * number("computeMajor") + number("computeMinor");
  set("threads_per_multiprocessor", number("maxThreadsPerMultiprocessor"));
  set("registers_per_multiprocessor", number("regsPerMultiprocessor"));
  set("shared_bytes_per_multiprocessor", number("sharedMemPerMultiprocessor"));
  set("blocks_per_multiprocessor", blocks_per_multiprocessor(capability));
  set("reserved_shared_bytes_per_block", capability >= 80 ? 1024 : 0);
}

// The default where the map lacks the key.
template <typename Map>
typename Map::mapped_type value_at(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : typename Map::mapped_type();
}

}  // namespace

size_t bytes_of(const TraceEvent& event) {
  size_t bytes = sizeof(event) + event.name.size() + event.category.size() + event.process.size() + event.thread.size();
  for (const auto& argument : event.arguments)
    bytes += sizeof(argument) + argument.first.size() + argument.second.size();
  for (const std::string& range : event.call_stack) bytes += sizeof(std::string) + range.size();
  return bytes;
}

void Lanes::describe(const TraceEvent& event) {
  const std::string name(scan::trimmed(event.argument({"name", "labels"})));
  bool is_new = false;
  if (event.phase == TraceEvent::kHeader) {
    if (const std::string_view host = event.argument({"host_name"}); !host.empty()) host_ = host;
    if (const std::string_view rank = event.argument({"rank"}); !rank.empty()) rank_ = whole_number(rank);
    world_size_ = std::max(world_size_, whole_number(event.argument({"world_size"})));
  } else if (event.phase == TraceEvent::kDevice) {
    is_new = device_properties_.insert_or_assign(canonical_id(event.argument({"id"})), event).second;
  } else if (event.name == "thread_name") {
    is_new = thread_names_.insert_or_assign({event.process, event.thread}, name).second;
  } else if (event.name == "process_name") {
    is_new = process_names_.insert_or_assign(event.process, name).second;
  } else if (event.name == "process_labels") {
    is_new = process_labels_.insert_or_assign(event.process, name).second;
  }
  if (is_new) held_bytes_ += bytes_of(event);
}

int64_t Lanes::number_of(const std::string& process, const std::string& thread, bool has_frames) {
  constexpr size_t kMostLanes = 20'000;
  for (const int64_t number : recent_lanes_) {
    if (number == std::ssize(lanes_)) break;
    const Lane& lane = lanes_[number];
    if (lane.has_frames == has_frames && lane.thread == thread && lane.process == process) return number;
  }
  const auto [place, is_new] = lane_numbers_.try_emplace({process, thread, has_frames}, std::ssize(lanes_));
  std::shift_right(recent_lanes_.begin(), recent_lanes_.end(), 1);
  recent_lanes_.front() = place->second;
  if (!is_new) return place->second;
  if (lanes_.size() == kMostLanes) throw bad_input("the trace has over {} threads and streams", kMostLanes);
  const int64_t thread_number = thread_numbers_.try_emplace({process, thread}, thread_count()).first->second;
  const int64_t process_number = process_numbers_.try_emplace(process, process_numbers_.size()).first->second;
  lanes_.push_back({process, thread, has_frames, thread_number, process_number});
  held_bytes_ += 4 * (process.size() + thread.size());
  return place->second;
}

int64_t Lanes::add_span(const TraceEvent& span, const SpanKind& kind) {
  // ONNX Runtime gives all streams the thread -1.
  const std::string stream = span.thread == "-1" || span.thread.empty() ? canonical_id(span.argument({"stream"})) : "";
  const int64_t number = number_of(span.process, stream.empty() ? span.thread : stream, kind.role == Role::Frame);
  Lane& lane = lanes_[number];
  if (!kind.is_on_device()) {
    (kind.role == Role::Event ? lane.has_calls : lane.has_other_spans) = true;
    return number;
  }
  if (!std::exchange(lane.is_device, true)) {
    lane.owner = span.argument({TraceEvent::kOwner});
    held_bytes_ += lane.owner.size();
  }
  if ((kind.role == Role::Kernel || !lane.owner.empty()) && lane.device.empty()) {
    // In PyTorch's oldest traces, the thread is the device.
    const std::string& otherwise = span.process == "CUDA functions" ? span.thread : span.process;
    const std::string_view stated = span.argument({"device"});
    lane.device = stated.empty() ? (otherwise.empty() ? "0" : otherwise) : canonical_id(stated);
    held_bytes_ += lane.device.size();
  }
  return number;
}

bool Lanes::find_devices_by_name() {
  bool found_any = false;
  for (Lane& lane : lanes_) {
    if (!lane.has_other_spans || lane.has_frames) continue;
    const bool is_named = names_device(lane.process) || names_device(value_at(process_names_, lane.process)) ||
                          names_device(value_at(process_labels_, lane.process)) || names_stream(lane.thread) ||
                          names_stream(value_at(thread_names_, {lane.process, lane.thread}));
    if (!is_named) continue;
    lane.is_device = found_any = true;
    lane.device = lane.process.empty() ? "0" : lane.process;
  }
  return found_any;
}

Lanes::Ids Lanes::write_processes(Writer& writer) const {
  Ids ids;
  for (const Lane& lane : lanes_) {
    const std::string& process = lane.is_device ? lane.owner : lane.process;
    const bool shows_process = lane.is_device ? whole_number(process) != 0 : lane.has_calls || lane.has_other_spans;
    if (!shows_process || ids.contains(process)) continue;
    ids[process] = writer.add_process(
        {.pid = whole_number(process), .host = host_, .rank = rank_, .command = value_at(process_names_, process)});
  }
  // A trace of the device alone still came from a process.
  if (ids.empty()) ids[""] = writer.add_process({.host = host_, .rank = rank_});
  return ids;
}

// A kernel does not say which process launched it, so this is 0 where several may have.
Id Lanes::owner_of_devices(const Ids& processes) const {
  std::set<Id> callers;
  for (const Lane& lane : lanes_) {
    if (lane.has_calls && !lane.is_device) callers.insert(processes.at(lane.process));
  }
  if (callers.size() == 1) return *callers.begin();
  return processes.size() == 1 ? processes.begin()->second : 0;
}

// ROCm numbers kernels' devices after the CPUs, and their properties from 0. Where all are alike, any will do.
const TraceEvent* Lanes::properties_of(const std::string& device) const {
  if (const auto found = device_properties_.find(device); found != device_properties_.end()) return &found->second;
  if (device_properties_.empty()) return nullptr;
  const TraceEvent& first = device_properties_.begin()->second;
  const auto is_alike = [&](const auto& other) { return other.second.argument({"name"}) == first.argument({"name"}); };
  return std::ranges::all_of(device_properties_, is_alike) ? &first : nullptr;
}

// By the owner and the device of their lanes.
std::map<Lanes::Thread, Id> Lanes::write_devices(Writer& writer, const Ids& processes, Id owner,
                                                 const std::string& api) const {
  std::map<Thread, Id> ids;
  for (const Lane& lane : lanes_) {
    if (lane.device.empty() || ids.contains({lane.owner, lane.device})) continue;
    const TraceEvent* properties = properties_of(lane.device);
    if (properties != nullptr && ids.empty()) write_limits(writer, *properties);
    const std::string name =
        properties != nullptr ? std::string(properties->argument({"name"})) : value_at(process_names_, lane.process);
    const Id process = whole_number(lane.owner) != 0 ? processes.at(lane.owner) : owner;
    ids[{lane.owner, lane.device}] = writer.add_device({.process = process, .name = name, .api = api});
  }
  return ids;
}

std::string Lanes::queue_name(const Lane& lane, bool names_process) const {
  std::string name = value_at(thread_names_, {lane.process, lane.thread});
  if (name.empty()) {
    const bool is_number = lane.thread.find_first_not_of("-0123456789") == std::string::npos;
    name = is_number ? fmt::format("{} {}", lane.is_device ? "stream" : "thread", lane.thread) : lane.thread;
  }
  if (names_process) {
    std::string process = value_at(process_names_, lane.process);
    if (process.empty() && !lane.process.starts_with('/')) process = lane.is_device ? "device" : "process";
    name = fmt::format("{}{}{}, {}", process, process.empty() ? "" : " ", lane.process, name);
  }
  return lane.has_frames ? name + ", Python" : name;
}

void Lanes::write(Writer& writer, const std::string& api) const {
  if (world_size_ > 0) writer.set_info("world_size", std::to_string(world_size_));
  const Ids processes = write_processes(writer);
  const Id owner = owner_of_devices(processes);
  const std::map<Thread, Id> devices = write_devices(writer, processes, owner, api);
  // A lane of copies names no device, so it takes that of the kernels beside it.
  Ids devices_by_process;
  std::set<std::string> device_processes;
  std::set<std::string> host_processes;
  for (const Lane& lane : lanes_) {
    if (!lane.device.empty()) devices_by_process[lane.process] = devices.at({lane.owner, lane.device});
    (lane.is_device ? device_processes : host_processes).insert(lane.process);
  }
  for (const Lane& lane : lanes_) {
    const bool is_one_of_several = (lane.is_device ? device_processes : host_processes).size() > 1;
    Queue queue{queue_name(lane, is_one_of_several), !lane.is_device, value_at(processes, lane.process)};
    if (lane.is_device) {
      queue.process = whole_number(lane.owner) != 0 ? processes.at(lane.owner) : owner;
      queue.device =
          lane.device.empty() ? value_at(devices_by_process, lane.process) : devices.at({lane.owner, lane.device});
    }
    writer.add_queue(queue);
  }
}

}  // namespace wg::capture
