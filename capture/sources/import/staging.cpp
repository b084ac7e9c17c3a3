#include "capture/sources/import/staging.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "capture/analysis/packing.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

constexpr size_t kMostThreads = 20'000;
constexpr size_t kMostHeldBytes = size_t{128} << 20;

// A long double holds the nanoseconds since 1970, which some profilers count from.
std::optional<int64_t> nanoseconds(std::string_view microseconds) {
  constexpr long double kLimitNs = 0x1p61L;
  int64_t whole = 0;
  const char* const end = microseconds.data() + microseconds.size();
  const auto [point, overflow] = std::from_chars(microseconds.data(), end, whole);
  double fraction = 0;
  long double time_ns = 0;
  if (overflow == std::errc() && microseconds.find_first_of("eE") == std::string_view::npos) {
    if (point != end && (*point != '.' || std::from_chars(point, end, fraction).ptr != end)) return std::nullopt;
    time_ns = (static_cast<long double>(whole) + (microseconds[0] == '-' ? -fraction : fraction)) * 1000;
  } else {
    const auto [stop, error] = std::from_chars(microseconds.data(), end, fraction);
    if (error != std::errc() || stop != end) return std::nullopt;
    time_ns = fraction * 1000.0L;
  }
  return std::abs(time_ns) < kLimitNs ? std::optional<int64_t>(std::llround(time_ns)) : std::nullopt;
}

std::string lower(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lowered;
}

// At a whole character.
std::string_view cut_name(std::string_view name) {
  size_t size = std::min<size_t>(name.size(), 512);
  while (size > 0 && size < name.size() && (name[size] & 0xC0) == 0x80) --size;
  return name.substr(0, size);
}

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// "[392, 2, 1]" or "392,2,1", or else the three arguments NAME_x, NAME_y and NAME_z.
Extent extent_of(const TraceEvent& event, const std::string& name) {
  std::string_view list = event.argument({name});
  // XLA puts all of a launch in one text: "regs:32 grid:8,1,1 block:128,1,1".
  if (const std::string_view details = event.argument({"kernel_details"}); has(details, name + ":"))
    list = details.substr(details.find(name + ":"));
  Extent extent;
  for (const auto& [side, suffix] : {std::pair{&extent.x, "_x"}, {&extent.y, "_y"}, {&extent.z, "_z"}}) {
    list.remove_prefix(std::min(list.find_first_of("0123456789"), list.size()));
    *side = whole_number(list.empty() ? event.argument({name + suffix}) : list);
    list.remove_prefix(std::min(list.find_first_not_of("0123456789."), list.size()));
  }
  if (std::max({extent.x, extent.y, extent.z}) < 1) return kNoExtent;
  return {std::max<int64_t>(extent.x, 1), std::max<int64_t>(extent.y, 1), std::max<int64_t>(extent.z, 1)};
}

// Those of the named arguments that it has, a name and a value to a line.
std::string lines_of(const TraceEvent& event, std::initializer_list<std::string_view> names) {
  std::string lines;
  for (const std::string_view name : names) {
    std::string value(event.argument({name}));
    std::ranges::replace(value, '\n', ' ');
    if (!value.empty()) lines += fmt::format("{}\t{}\n", name, value);
  }
  return lines;
}

// The kind of the capture's event, or nothing for a label.
std::string_view event_kind(const TraceEvent& event, std::string_view category) {
  if (category == "gpu_memcpy" || category == "memcpy" || !event.argument({"memcpy_details"}).empty()) return "copy";
  if (category == "gpu_memset" || category == "memset" || !event.argument({"memset_details"}).empty()) return "fill";
  if (category == "kernel" && event.name.starts_with("Memcpy") && has(event.name, "To")) return "copy";
  if (category == "host_call") return event.argument({"kind"});
  if (category != "runtime" && !category.ends_with("_runtime") && !category.ends_with("_driver")) return {};
  if (has(event.name, "Launch")) return "launch";
  if (has(event.name, "Synchronize")) return "wait";
  if (has(event.name, "Malloc") || has(event.name, "Alloc")) return "allocate";
  return has(event.name, "Free") ? "free" : "call";
}

int64_t correlation_of(const TraceEvent& event) {
  return whole_number(event.argument({"correlation", "correlation_id"}));
}
int64_t external_id_of(const TraceEvent& event) { return whole_number(event.argument({"External id", "external id"})); }

size_t bytes_of(const TraceEvent& event) {
  size_t bytes = sizeof(event) + event.name.size() + event.category.size() + event.process.size() + event.thread.size();
  for (const auto& argument : event.arguments)
    bytes += sizeof(argument) + argument.first.size() + argument.second.size();
  return bytes;
}

}  // namespace

int64_t whole_number(std::string_view text) {
  constexpr int64_t kLimit = int64_t{1} << 60;
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number > 0 && number < kLimit ? number : 0;
}

Staging::Staging() {
  database.execute(
      "CREATE TABLE span (lane, start, duration, role, kind, name, correlation, external, bytes, inputs);"
      "CREATE TABLE kernel_run (lane, start, duration, kernel, x, y, z, correlation, external, operator, figures,"
      "  disturbed);"
      "CREATE TABLE edge (lane, time, event);"
      "CREATE TABLE flow_end (lane, start, flow, PRIMARY KEY (lane, start)) WITHOUT ROWID");
}

void Staging::add(const TraceEvent& event) {
  require_room();
  const std::string_view phase = event.phase;
  if (phase == "M" || phase == TraceEvent::kDevice) return add_names(event);
  // Instants take no time, and some writers close their list with an empty event.
  if (phase.empty() || phase == "i" || phase == "I" || phase == "R" || phase == "t") return;
  if (phase != "X" && phase != "B" && phase != "E" && phase != "s" && phase != "f") {
    const char* what = phase == "C" ? "counter samples" : "asynchronous, object and other special events";
    ++losses[{"trace_events", fmt::format("the trace's {} have no place in a capture", what)}];
    return;
  }
  const std::optional<int64_t> start_ns = nanoseconds(event.start_us);
  const std::optional<int64_t> duration_ns = phase == "X" ? nanoseconds(event.duration_us) : 0;
  if (!start_ns || !duration_ns || *start_ns < 0 || *duration_ns < 0) {
    ++losses[{"malformed", "events of the trace have a time that is missing, negative or no number"}];
  } else if (phase == "X") {
    add_span(event, *start_ns, *duration_ns);
  } else if (phase == "B" || phase == "E") {
    Packer packer;
    packer(event.phase, event.category, event.name, int64_t{std::ssize(event.arguments)});
    for (const auto& [name, value] : event.arguments) packer(name, value);
    database.write("INSERT INTO edge VALUES (?, ?, ?)", lane_of(event.process, event.thread), *start_ns,
                   as_bytes(packer.bytes()));
  } else {
    add_flow(event, *start_ns);
  }
}

void Staging::add_names(const TraceEvent& event) {
  std::string name(event.argument({"name"}));
  name.erase(name.find_last_not_of(' ') + 1);
  if (event.phase != "M") {
    held_bytes_ += bytes_of(event);
    devices[std::string(event.argument({"id"}))] = event;
  } else if (event.name == "thread_name") {
    if (thread_names_.insert_or_assign({event.process, event.thread}, name).second) held_bytes_ += bytes_of(event);
  } else if (event.name == "process_name") {
    if (process_names_.insert_or_assign(event.process, name).second) held_bytes_ += bytes_of(event);
  }
}

int64_t Staging::lane_of(const std::string& process, const std::string& thread, bool has_frames) {
  const auto [place, is_new] = lane_places_.try_emplace({process, thread, has_frames}, std::ssize(lanes));
  if (is_new) {
    if (lanes.size() == kMostThreads) throw bad_input("the trace has over {} threads and streams", kMostThreads);
    lanes.push_back({process, thread, has_frames});
    held_bytes_ += 2 * (process.size() + thread.size());
  }
  return place->second;
}

Queue Staging::queue_of(const Lane& lane) const {
  const auto named = thread_names_.find({lane.process, lane.thread});
  std::string name = named != thread_names_.end() ? named->second : "";
  if (name.empty()) {
    const bool is_number = lane.thread.find_first_not_of("-0123456789") == std::string::npos;
    name = !is_number ? lane.thread : fmt::format("{} {}", lane.is_device ? "stream" : "thread", lane.thread);
  }
  const bool has_other_process = std::ranges::any_of(
      lanes, [&](const Lane& other) { return other.is_device == lane.is_device && other.process != lane.process; });
  if (has_other_process) {
    const auto process = process_names_.find(lane.process);
    name = process != process_names_.end()
               ? fmt::format("{} {}, {}", process->second, lane.process, name)
               : fmt::format("{} {}, {}", lane.is_device ? "device" : "process", lane.process, name);
  }
  return {lane.has_frames ? name + ", Python" : name, !lane.is_device};
}

void Staging::finish() {
  std::vector<std::pair<TraceEvent, int64_t>> begun;
  const auto give_up_begun = [&] {
    if (!begun.empty()) losses[{"in_flight", "spans of the trace begin and never end"}] += std::ssize(begun);
    for (; !begun.empty(); begun.pop_back()) held_bytes_ -= bytes_of(begun.back().first);
  };
  int64_t lane = -1;
  for (Statement row = database.query("SELECT lane, time, event FROM edge ORDER BY lane, time, rowid"); row.step();) {
    require_room();
    if (std::exchange(lane, row.integer(0)) != row.integer(0)) give_up_begun();
    TraceEvent event{.process = lanes[lane].process, .thread = lanes[lane].thread};
    Unpacker unpacker(row.text(2));
    unpacker(event.phase, event.category, event.name);
    event.arguments.resize(unpacker.count());
    for (auto& [name, value] : event.arguments) unpacker(name, value);
    if (event.phase == "B") {
      held_bytes_ += bytes_of(event);
      begun.emplace_back(std::move(event), row.integer(1));
    } else if (begun.empty()) {
      ++losses[{"malformed", "events of the trace end a span that had not begun"}];
    } else {
      auto& [whole, start_ns] = begun.back();
      held_bytes_ -= bytes_of(whole);
      whole.arguments.insert(whole.arguments.begin(), event.arguments.begin(), event.arguments.end());
      add_span(whole, start_ns, row.integer(1) - start_ns);
      begun.pop_back();
    }
  }
  give_up_begun();
}

void Staging::require_room() const {
  if (held_bytes_ > kMostHeldBytes)
    throw bad_input("the trace's distinct kernels, names of threads and unfinished spans take over 128 MiB");
}

void Staging::add_flow(const TraceEvent& event, int64_t start_ns) {
  if (has_correlations_ && event.category == "ac2g") return;
  const auto flow = static_cast<int64_t>(std::hash<std::string>()(event.category + '\n' + event.id) >> 4);
  if (event.phase == "f") {
    database.write("INSERT OR IGNORE INTO flow_end VALUES (?, ?, ?)", lane_of(event.process, event.thread), start_ns,
                   flow);
  } else {
    // Its duration sorts it after the spans that start with it.
    database.write("INSERT INTO span VALUES (?, ?, -1, ?, '', '', ?, 0, 0, '')", lane_of(event.process, event.thread),
                   start_ns, int64_t{kFlowStart}, flow);
  }
}

void Staging::add_span(const TraceEvent& event, int64_t start_ns, int64_t duration_ns) {
  // torch.profiler's notes on itself lie in threads that do not exist.
  if (event.process == "Spans" || (event.category == "overhead" && event.process == "-1")) return;
  const std::string category = lower(event.category);
  // ONNX Runtime gives all streams the thread -1.
  const std::string stream(event.thread == "-1" ? event.argument({"stream"}) : "");
  // Python's frames would push the operators too deep to be seen.
  const int64_t lane = lane_of(event.process, stream.empty() ? event.thread : stream, category == "python_function");
  const std::string_view kind = event_kind(event, category);
  origin_ns = std::min(origin_ns, start_ns);
  if (kind.empty() && (category == "kernel" || !event.argument({"kernel_details"}).empty()))
    return add_kernel_run(event, lane, start_ns, duration_ns);
  lanes[lane].is_device |=
      kind == "copy" || kind == "fill" || category == "gpu_user_annotation" || category == "cuda_sync";
  const Role role =
      !kind.empty() ? kEvent : (category == "python_function" || category.starts_with("gpu_") ? kFrame : kOperator);
  database.write("INSERT INTO span VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", lane, start_ns, duration_ns, int64_t{role},
                 kind, cut_name(event.name), correlation_of(event),
                 role == kOperator && category != "cuda_sync" ? external_id_of(event) : 0,
                 whole_number(event.argument({"bytes"})), lines_of(event, {"Input Dims", "Input type"}));
}

int64_t Staging::kernel_of(Kernel kernel) {
  std::string key = fmt::format("{} {} {}", kernel.workgroup.x, kernel.workgroup.y, kernel.workgroup.z);
  for (const auto& [name, value] : kernel.properties) key += fmt::format(" {}{}", name.front(), value);
  const auto [place, is_new] = kernel_places_.try_emplace(key + ':' + kernel.name, std::ssize(kernels));
  if (is_new) {
    held_bytes_ += 2 * (sizeof(kernel) + kernel.name.size());
    kernels.push_back(std::move(kernel));
  }
  return place->second;
}

void Staging::add_kernel_run(const TraceEvent& event, int64_t lane, int64_t start_ns, int64_t duration_ns) {
  lanes[lane].is_device = true;
  if (device_in_use.empty()) device_in_use = event.argument({"device"});
  const std::string_view api = event.argument({"api"});
  Kernel kernel{
      .name = event.name, .api = api.empty() ? "cuda" : std::string(api), .workgroup = extent_of(event, "block")};
  for (const auto& [ours, theirs] :
       {std::pair{"registers", "registers per thread"}, {"shared_bytes", "shared memory"}}) {
    if (const std::string_view value = event.argument({theirs}); !value.empty())
      kernel.properties.emplace_back(ours, whole_number(value));
  }
  const Extent grid = extent_of(event, "grid");
  has_correlations_ |= correlation_of(event) != 0;
  database.write("INSERT INTO kernel_run VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", lane, start_ns, duration_ns,
                 kernel_of(std::move(kernel)), grid.x, grid.y, grid.z, correlation_of(event), external_id_of(event),
                 cut_name(event.argument({"group", "op_name", "hlo_op"})),
                 lines_of(event, {"blocks per SM", "warps per SM", "est. achieved occupancy %"}),
                 event.argument({"disturbed"}) == "true");
}

void Staging::add_leaf(int64_t lane, int64_t start_ns, int64_t duration_ns, const std::string& name,
                       const std::string& parent) {
  require_room();
  database.write("INSERT INTO kernel_run VALUES (?, ?, ?, ?, 0, 0, 0, 0, 0, ?, '', 0)", lane, start_ns, duration_ns,
                 kernel_of({.name = name, .api = std::string(kSpanApi), .workgroup = kNoExtent}), parent);
}

}  // namespace wg::capture
