#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "capture/analysis/time/device.h"
#include "capture/analysis/time/timeline.h"
#include "capture/export/export.h"
#include "engine/base/gzip.h"

namespace wg::capture {
namespace {

std::string json_text(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string microseconds(int64_t time_ns) { return fmt::format("{}.{:03}", time_ns / 1000, time_ns % 1000); }
std::string json_list(const Extent& extent) { return fmt::format("[{},{},{}]", extent.x, extent.y, extent.z); }

// The ranges, module and operator of a scope, as arguments of a kernel's event.
std::string scope_fields(const Reader& reader, Id innermost) {
  std::vector<std::string> ranges;
  std::string module;
  std::string operator_name;
  for (Id id = innermost; id != 0;) {
    const Scope scope = reader.scope(id);
    if (scope.kind == ScopeKind::Range) ranges.push_back(json_text(scope.name));
    if (scope.kind == ScopeKind::Operator && operator_name.empty()) operator_name = scope.name;
    if (scope.kind == ScopeKind::Module && module.empty()) module = scope.path;
    if (scope.forward != 0 && module.empty()) module = reader.scope(scope.forward).path;
    id = scope.parent;
  }
  std::string fields;
  if (!ranges.empty()) fields += fmt::format(R"(,"call_stack":[{}])", fmt::join(ranges.rbegin(), ranges.rend(), ","));
  if (!module.empty()) fields += R"(,"module":)" + json_text(module);
  if (!operator_name.empty()) fields += R"(,"operator":)" + json_text(operator_name);
  return fields;
}

// Every kernel's event repeats it, so the outer frames are left out.
std::string stack_field(const Reader& reader, Id id) {
  constexpr size_t kMostFrames = 16;
  Stack stack = reader.stack(id);
  stack.resize(std::min(stack.size(), kMostFrames));
  std::string text;
  for (const Frame& frame : stack) text += fmt::format("{}({}): {};", frame.file, frame.line, frame.function);
  return R"(,"Call stack":)" + json_text(text);
}

// The fields that say where each pass comes from. The timeline does not hold these, so they are read in blocks.
class SourceFields {
 public:
  SourceFields(const Reader& reader, const Timeline& timeline) : reader_(reader), timeline_(timeline) {}

  const std::string& of(Id id) {
    constexpr int64_t kBlock = 256;
    constexpr size_t kMostRemembered = 8192;
    if (id < first_ || id >= first_ + std::ssize(block_)) {
      first_ = std::max(id - id % kBlock, timeline_.first_pass());
      block_ = reader_.passes(first_, std::min(first_ + kBlock - 1, timeline_.last_pass()));
    }
    const Pass pass = id - first_ < std::ssize(block_) ? block_[id - first_] : Pass();
    if (fields_.size() == kMostRemembered) fields_.clear();
    const auto [place, is_new] = fields_.try_emplace({pass.scope, pass.stack});
    if (is_new)
      place->second = scope_fields(reader_, pass.scope) + (pass.stack != 0 ? stack_field(reader_, pass.stack) : "");
    return place->second;
  }

 private:
  const Reader& reader_;
  const Timeline& timeline_;
  Id first_ = 0;
  std::vector<Pass> block_;
  std::map<std::pair<Id, Id>, std::string> fields_;  // By scope and stack.
};

// The fields are named as torch.profiler names them.
class TraceWriter {
 public:
  TraceWriter(const Reader& reader, const Timeline& timeline, const std::string& path, const Progress& progress)
      : reader_(reader),
        timeline_(timeline),
        progress_(progress),
        file_(path),
        source_fields_(reader, timeline),
        launch_fields_(reader.launches().size()) {}

  int64_t write() {
    write_header();
    for (size_t lane = 0; lane < timeline_.lanes().size(); ++lane) {
      queue_ = &timeline_.lanes()[lane].queue;
      rows_.clear();
      timeline_.walk_lane(
          lane, [&](const TimelinePass& pass) { add(pass); }, [&](const TimelineMark& mark) { add(mark); });
    }
    timeline_.require_whole();
    file_.write("\n]}\n");
    file_.finish();
    return pass_count_;
  }

 private:
  struct Row {
    int thread = 0;
    std::vector<int64_t> open_ends_ns;
    int64_t pass_end_ns = INT64_MIN;
  };

  // Each device is a process of the trace, numbered from 1, and the host's processes follow.
  int64_t device_count() const { return std::max<int64_t>(std::ssize(reader_.devices()), 1); }
  int64_t process() const {
    return queue_->is_host ? device_count() + std::max<Id>(queue_->process, 1) : std::max<Id>(queue_->device, 1);
  }

  void write_header() {
    std::vector<std::string> names(device_count(), reader_.info("device"));
    for (const auto& device : reader_.devices()) {
      if (!device.name.empty()) names[device.id - 1] = device.name;
    }
    std::vector<std::string> properties;
    for (std::string& name : names) {
      if (name.empty()) name = "Device";
      properties.push_back(fmt::format(R"({{"id":{},"name":{}}})", properties.size(), json_text(name)));
    }
    file_.write(
        fmt::format(R"({{"displayTimeUnit":"ns","deviceProperties":[{}],"traceEvents":[)", fmt::join(properties, ",")));
    if (reader_.processes().size() < 2) {
      names.emplace_back("Host");
    } else {
      for (const Process& host : reader_.processes()) names.push_back(fmt::format("Host process {}", host.pid));
    }
    for (int64_t number = 0; const std::string& name : names) add_name("process_name", ++number, 0, json_text(name));
  }

  void add_event(const std::string& fields) {
    constexpr int64_t kEventsPerReport = 16384;
    if (event_count_ % kEventsPerReport == 0) progress_("Exporting", event_count_, 0);
    file_.write((event_count_++ == 0 ? "\n{" : ",\n{") + fields + "}");
  }

  void add_name(std::string_view kind, int64_t process, int thread, const std::string& name) {
    add_event(
        fmt::format(R"("ph":"M","name":"{}","pid":{},"tid":{},"args":{{"name":{}}})", kind, process, thread, name));
  }

  // Perfetto drops a span that overlaps another of its thread without lying inside it, so that one gets a further row.
  // So does a pass inside another, which no single stream could run.
  int thread_for(int64_t start_ns, int64_t end_ns, bool is_pass) {
    constexpr size_t kMostRows = 1024;
    for (size_t place = 0;; ++place) {
      if (place == rows_.size()) {
        rows_.push_back({++thread_count_});
        add_name("thread_name", process(), thread_count_,
                 json_text(place == 0 ? queue_->name : fmt::format("{} ({})", queue_->name, place + 1)));
      }
      std::vector<int64_t>& open = rows_[place].open_ends_ns;
      while (!open.empty() && open.back() <= start_ns) open.pop_back();
      const bool collides = (!open.empty() && open.back() < end_ns) || (is_pass && start_ns < rows_[place].pass_end_ns);
      if (collides && place < kMostRows) continue;
      if (is_pass) rows_[place].pass_end_ns = end_ns;
      open.push_back(end_ns);
      return rows_[place].thread;
    }
  }

  void add_span(int64_t start_ns, int64_t end_ns, const std::string& fields, bool is_pass = false) {
    const int thread = thread_for(start_ns, end_ns, is_pass);
    add_event(fmt::format(R"("ph":"X","pid":{},"tid":{},"ts":{},"dur":{},{})", process(), thread,
                          microseconds(start_ns - std::min<int64_t>(timeline_.start_ns(), 0)),
                          microseconds(end_ns - start_ns), fields));
  }

  std::string flow(int64_t correlation) const {
    if (correlation == 0) return {};
    return fmt::format(R"("bind_id":"0x{:x}","flow_{}":true,)", static_cast<uint64_t>(correlation),
                       queue_->is_host ? "out" : "in");
  }

  const std::string& fields_of(const Launch& launch) {
    std::string& fields = launch_fields_[launch.id - 1];
    if (!fields.empty()) return fields;
    const Kernel& kernel = reader_.kernel(launch.kernel);
    const Group& group = reader_.group(launch.group);
    // A model's kernels share a few names, and it is its groups that tell them apart.
    const bool has_own_name = launch.name != short_kernel_name(reader_, launch);
    fields = fmt::format(R"("cat":"kernel","name":{},"args":{{"api":{},"grid":{},"block":{})",
                         json_text(has_own_name ? launch.name : kernel.name), json_text(kernel.api),
                         json_list(launch.grid), json_list(kernel.workgroup));
    if (has_own_name) fields += R"(,"kernel":)" + json_text(kernel.name);
    if (group.name != short_kernel_name(reader_, launch)) fields += R"(,"group":)" + json_text(group.name);
    if (const int64_t registers = property_of(kernel, "registers"); registers > 0)
      fields += fmt::format(R"(,"registers per thread":{},"shared memory":{})", registers,
                            property_of(kernel, "shared_bytes"));
    return fields;
  }

  void add(const TimelinePass& pass) {
    ++pass_count_;
    add_span(pass.start_ns, pass.start_ns + pass.duration_ns,
             fmt::format(R"({}{},"device":{},"pass":{},"correlation":{}{}{}}})", flow(pass.correlation),
                         fields_of(reader_.launch(pass.launch)), process() - 1, pass.id, pass.correlation,
                         source_fields_.of(pass.id), pass.disturbed ? R"(,"disturbed":true)" : ""),
             true);
  }

  void add(const TimelineMark& mark) {
    const std::string name = json_text(mark.name);
    if (mark.kind.empty()) {
      return add_span(mark.start_ns, mark.end_ns,
                      fmt::format(R"("cat":"{}user_annotation","name":{})", queue_->is_host ? "" : "gpu_", name));
    }
    const char* category = mark.kind == "copy" ? "gpu_memcpy" : (mark.kind == "fill" ? "gpu_memset" : "host_call");
    add_span(mark.start_ns, mark.end_ns,
             fmt::format(R"({}"cat":"{}","name":{},"args":{{"kind":{},"bytes":{},"correlation":{}}})",
                         flow(mark.correlation), category, name, json_text(mark.kind), mark.bytes, mark.correlation));
  }

  const Reader& reader_;
  const Timeline& timeline_;
  const Progress& progress_;
  GzipWriter file_;
  SourceFields source_fields_;
  std::vector<std::string> launch_fields_;
  const Queue* queue_ = nullptr;
  std::vector<Row> rows_;
  int thread_count_ = 0;
  int64_t event_count_ = 0;
  int64_t pass_count_ = 0;
};

}  // namespace

int64_t export_trace(const Reader& reader, Id run, const std::string& path, const Progress& progress) {
  const Timeline timeline(reader, run, progress);
  return TraceWriter(reader, timeline, path, progress).write();
}

}  // namespace wg::capture
