#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "capture/analysis/time/device.h"
#include "capture/analysis/time/timeline.h"
#include "capture/export/export.h"
#include "engine/base/gzip.h"

namespace wg::capture {
namespace {

constexpr int kDeviceProcess = 1;
constexpr int kHostProcess = 2;

std::string json_text(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string microseconds(int64_t time_ns) { return fmt::format("{}.{:03}", time_ns / 1000, time_ns % 1000); }
std::string json_list(const Extent& extent) { return fmt::format("[{},{},{}]", extent.x, extent.y, extent.z); }

// The fields are named as torch.profiler names them.
class TraceWriter {
 public:
  TraceWriter(const Reader& reader, const Timeline& timeline, const std::string& path, const Progress& progress)
      : reader_(reader),
        timeline_(timeline),
        progress_(progress),
        file_(path),
        launch_fields_(reader.launches().size()) {}

  int64_t write() {
    const std::string device = json_text(reader_.info("device").empty() ? "Device" : reader_.info("device"));
    file_.write(
        fmt::format(R"({{"displayTimeUnit":"ns","deviceProperties":[{{"id":0,"name":{}}}],"traceEvents":[)", device));
    add_name("process_name", kDeviceProcess, 0, device);
    add_name("process_name", kHostProcess, 0, R"("Host")");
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
  };

  int process() const { return queue_->is_host ? kHostProcess : kDeviceProcess; }

  void add_event(const std::string& fields) {
    constexpr int64_t kEventsPerReport = 16384;
    if (event_count_ % kEventsPerReport == 0) progress_("Exporting", event_count_, 0);
    file_.write((event_count_++ == 0 ? "\n{" : ",\n{") + fields + "}");
  }

  void add_name(std::string_view kind, int process, int thread, const std::string& name) {
    add_event(
        fmt::format(R"("ph":"M","name":"{}","pid":{},"tid":{},"args":{{"name":{}}})", kind, process, thread, name));
  }

  // Perfetto drops a span that overlaps another of its thread without lying inside it, so that one gets a further row.
  int thread_for(int64_t start_ns, int64_t end_ns) {
    constexpr size_t kMostRows = 1024;
    for (size_t place = 0;; ++place) {
      if (place == rows_.size()) {
        rows_.push_back({++thread_count_});
        add_name("thread_name", process(), thread_count_,
                 json_text(place == 0 ? queue_->name : fmt::format("{} ({})", queue_->name, place + 1)));
      }
      std::vector<int64_t>& open = rows_[place].open_ends_ns;
      while (!open.empty() && open.back() <= start_ns) open.pop_back();
      if (!open.empty() && open.back() < end_ns && place < kMostRows) continue;
      open.push_back(end_ns);
      return rows_[place].thread;
    }
  }

  void add_span(int64_t start_ns, int64_t end_ns, const std::string& fields) {
    const int thread = thread_for(start_ns, end_ns);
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
    fields = fmt::format(R"("cat":"kernel","name":{},"args":{{"device":0,"api":{},"grid":{},"block":{})",
                         json_text(has_own_name ? launch.name : kernel.name), json_text(kernel.api),
                         json_list(launch.grid), json_list(kernel.workgroup));
    if (has_own_name) fields += R"(,"kernel":)" + json_text(kernel.name);
    if (group.kind != "kernel") fields += R"(,"group":)" + json_text(group.name);
    if (const int64_t registers = property_of(kernel, "registers"); registers > 0)
      fields += fmt::format(R"(,"registers per thread":{},"shared memory":{})", registers,
                            property_of(kernel, "shared_bytes"));
    return fields;
  }

  void add(const TimelinePass& pass) {
    ++pass_count_;
    add_span(pass.start_ns, pass.start_ns + pass.duration_ns,
             fmt::format(R"({}{},"pass":{},"correlation":{}{}}})", flow(pass.correlation),
                         fields_of(reader_.launch(pass.launch)), pass.id, pass.correlation,
                         pass.disturbed ? R"(,"disturbed":true)" : ""));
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
