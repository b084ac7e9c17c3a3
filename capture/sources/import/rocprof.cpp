#include "capture/sources/import/rocprof.h"

#include <map>

#include "capture/sources/import/event_maker.h"
#include "capture/sources/import/numbered_texts.h"
#include "capture/sources/import/record_sorter.h"
#include "engine/base/error.h"
#include "engine/base/scan.h"

namespace wg::capture {
namespace {

// What is kept of an entry of "buffer_records", whichever list it is in.
struct RocprofRecord {
  enum class List { Dispatches, Copies, Markers, Calls, Other };

  List list = List::Other;
  int64_t kind = 0;
  int64_t operation = 0;
  int64_t thread = 0;
  int64_t correlation = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t agent = 0;  // Of a copy, its target.
  int64_t source_agent = 0;
  int64_t queue = 0;
  int64_t stream = 0;
  int64_t kernel = 0;
  int64_t bytes = 0;  // Of a dispatch, its shared memory.
  std::array<int64_t, 3> workgroup{};
  std::array<int64_t, 3> threads{};
};

RocprofRecord::List rocprof_list(std::string_view key) {
  using List = RocprofRecord::List;
  if (key == "kernel_dispatch") return List::Dispatches;
  if (key == "memory_copy") return List::Copies;
  if (key == "marker_api") return List::Markers;
  return key == "hip_api" || key == "hsa_api" || key == "rccl_api" ? List::Calls : List::Other;
}

std::string name_of_rocprof_copy(std::string_view operation) {
  if (!scan::contains(operation, "_TO_")) return "Memcpy";
  return fmt::format("Memcpy {}to{}", scan::contains(operation, "HOST_TO") ? 'H' : 'D',
                     operation.ends_with("HOST") ? 'H' : 'D');
}

// One process. Its records wait until its end, since the tables that explain them may come later.
class RocprofProcess {
 public:
  RocprofProcess(JsonScanner& json, const TraceVisitor& visit, int64_t number)
      : json_(json), events_(visit), number_(number) {}

  void read() {
    json_.for_each_member([&](std::string_view key) {
      if (key == "metadata") return read_metadata();
      if (key == "agents") return json_.for_each_element([&] { read_agent(); });
      if (key == "kernel_symbols") return json_.for_each_element([&] { read_symbol(); });
      if (key == "strings") return read_strings();
      if (key != "buffer_records" && key != "callback_records") return json_.skip();
      const bool is_buffered = key == "buffer_records";
      json_.for_each_member([&](std::string_view name) {
        read_records(is_buffered ? rocprof_list(name) : RocprofRecord::List::Other, std::string(name));
      });
    });
  }

  void send() {
    records_.for_each([&](const RecordSorter::Key&, RecordFields fields) {
      RocprofRecord record;
      fields(record);
      send_record(record);
    });
  }

 private:
  using List = RocprofRecord::List;

  // Ids are wrapped, as in {"handle": 7}. Of a correlation, the internal one links a call to its work.
  int64_t number() {
    if (json_.peek() != '{') return whole_number(json_.scalar_or_nothing());
    int64_t value = 0;
    json_.for_each_member([&](std::string_view key) {
      if (key != "handle" && key != "internal") return json_.skip();
      value = whole_number(json_.scalar_or_nothing());
    });
    return value;
  }

  std::string text() {
    std::string value;
    assign_text(value, json_.scalar_or_nothing());
    return value;
  }

  void read_metadata() {
    constexpr size_t kLongestCommand = 4096;
    std::string command;
    json_.for_each_member([&](std::string_view key) {
      if (key == "pid") {
        pid_ = number();
      } else if (key == "command") {
        json_.for_each_element([&] {
          const std::string word = text();
          if (command.size() < kLongestCommand) command += (command.empty() ? "" : " ") + word;
        });
      } else if (key == "node") {
        json_.for_each_member([&](std::string_view field) {
          field == "hostname" ? events_.header().with("host_name", text()).send() : json_.skip();
        });
      } else {
        json_.skip();
      }
    });
    events_.name_process(std::to_string(pid_), command);
  }

  void read_agent() {
    constexpr int64_t kGpu = 2;
    constexpr size_t kMostAgents = 4096;
    std::map<std::string, int64_t, std::less<>> numbers{{"id", 0}, {"type", 0}, {"gpu_index", 0}, {"cu_count", 0}};
    std::string name;
    json_.for_each_member([&](std::string_view key) {
      if (const auto found = numbers.find(key); found != numbers.end()) {
        found->second = number();
      } else if (key == "product_name" || (key == "name" && name.empty())) {
        if (std::string given = text(); !given.empty()) name = std::move(given);
      } else {
        json_.skip();
      }
    });
    if (numbers["type"] != kGpu) return;
    if (gpus_.size() == kMostAgents) throw bad_input("the trace has over {} GPUs", kMostAgents);
    gpus_[numbers["id"]] = numbers["gpu_index"];
    events_.device(std::to_string(numbers["gpu_index"])).with("name", name).with("numSms", numbers["cu_count"]).send();
  }

  void read_symbol() {
    int64_t id = 0;
    int64_t registers = 0;
    std::string name;
    json_.for_each_member([&](std::string_view key) {
      if (key == "kernel_id" || key == "arch_vgpr_count") {
        int64_t& field = key == "kernel_id" ? id : registers;
        field = number();
      } else if (key == "formatted_kernel_name" || (key == "kernel_name" && name.empty())) {
        if (std::string given = text(); !given.empty()) name = std::move(given);
      } else {
        json_.skip();
      }
    });
    kernels_.add(2 * id, without_descriptor_ending(name));
    kernels_.add(2 * id + 1, registers > 0 ? std::to_string(registers) : "");
  }

  // A record's kind and operation are places in these lists.
  static int64_t operation_number(int64_t kind, int64_t operation) {
    constexpr int64_t kMost = 1 << 20;
    return kind % kMost * kMost + operation % kMost;
  }

  void read_operations(int64_t kind) {
    json_.for_each_member([&](std::string_view key) {
      if (key != "operations") return json_.skip();
      int64_t operation = 0;
      json_.for_each_element([&] { operations_.add(operation_number(kind, operation++), text()); });
    });
  }

  void read_message() {
    int64_t correlation = 0;
    std::string message;
    json_.for_each_member([&](std::string_view key) {
      if (key == "key") {
        correlation = number();
      } else if (key == "value") {
        message = text();
      } else {
        json_.skip();
      }
    });
    messages_.add(correlation, message);
  }

  void read_strings() {
    json_.for_each_member([&](std::string_view key) {
      if (key == "marker_api") return json_.for_each_element([&] { read_message(); });
      if (key != "buffer_records") return json_.skip();
      int64_t kind = 0;
      json_.for_each_element([&] { read_operations(kind++); });
    });
  }

  void read_sides(std::array<int64_t, 3>& sides) {
    json_.for_each_member([&](std::string_view key) {
      if (key != "x" && key != "y" && key != "z") return json_.skip();
      int64_t& side = sides[key.front() - 'x'];
      side = number();
    });
  }

  void read_fields(RocprofRecord& record) {
    using Field = std::pair<std::string_view, int64_t RocprofRecord::*>;
    static constexpr auto kFields = std::to_array<Field>({{"kind", &RocprofRecord::kind},
                                                          {"operation", &RocprofRecord::operation},
                                                          {"thread_id", &RocprofRecord::thread},
                                                          {"correlation_id", &RocprofRecord::correlation},
                                                          {"start_timestamp", &RocprofRecord::start_ns},
                                                          {"end_timestamp", &RocprofRecord::end_ns},
                                                          {"agent_id", &RocprofRecord::agent},
                                                          {"dst_agent_id", &RocprofRecord::agent},
                                                          {"src_agent_id", &RocprofRecord::source_agent},
                                                          {"queue_id", &RocprofRecord::queue},
                                                          {"stream_id", &RocprofRecord::stream},
                                                          {"kernel_id", &RocprofRecord::kernel},
                                                          {"bytes", &RocprofRecord::bytes},
                                                          {"group_segment_size", &RocprofRecord::bytes}});
    json_.for_each_member([&](std::string_view key) {
      if (key == "dispatch_info") return read_fields(record);
      if (key == "workgroup_size") return read_sides(record.workgroup);
      if (key == "grid_size") return read_sides(record.threads);
      const auto* field = std::ranges::find(kFields, key, &Field::first);
      if (field == kFields.end()) return json_.skip();
      record.*field->second = number();
    });
  }

  void read_records(List list, const std::string& name) {
    constexpr size_t kLongestListName = 64;
    int64_t left_out = 0;
    json_.for_each_element([&] {
      if (list == List::Other) {
        ++left_out;
        return json_.skip();
      }
      RocprofRecord record{.list = list};
      read_fields(record);
      records_.add({})(record);
    });
    events_.count_loss("trace_events", left_out,
                       fmt::format("records of {} have no place in a capture", name.substr(0, kLongestListName)));
  }

  // The null stream has the number 0, as has any stream in a file of an older version. Its hardware queue stands in.
  EventMaker::Place stream_of(const RocprofRecord& record, const std::string& device) const {
    const std::string process = fmt::format("{} of process {}", device, pid_);
    if (record.stream != 0) return {process, std::to_string(record.stream)};
    return {process, record.list == List::Copies ? "copies" : fmt::format("queue {}", record.queue)};
  }

  void send_work(const RocprofRecord& record, int64_t correlation) {
    auto gpu = gpus_.find(record.agent);
    if (gpu == gpus_.end()) gpu = gpus_.find(record.source_agent);
    const std::string device = std::to_string(gpu != gpus_.end() ? gpu->second : 0);
    if (record.list == List::Copies) {
      events_.span("gpu_memcpy", name_of_rocprof_copy(operations_[operation_number(record.kind, record.operation)]),
                   stream_of(record, device), record.start_ns, record.end_ns);
      events_.with("bytes", record.bytes);
    } else {
      // AMD gives a grid in threads.
      std::array<int64_t, 3> grid{};
      for (size_t i = 0; i < grid.size(); ++i)
        grid[i] = record.workgroup[i] > 0 ? (record.threads[i] + record.workgroup[i] - 1) / record.workgroup[i] : 0;
      std::string name = kernels_[2 * record.kernel];
      if (name.empty()) name = fmt::format("kernel {}", record.kernel);
      events_.kernel(name, stream_of(record, device), record.start_ns, record.end_ns, grid, record.workgroup);
      events_.with("api", "hip").with("registers per thread", kernels_[2 * record.kernel + 1]);
      // Where calls are not traced, a dispatch has the correlation of the range around it.
      events_.with("shared memory", record.bytes).with("External id", correlation);
    }
    events_.with("device", device).with(TraceEvent::kOwner, pid_).with("correlation", correlation).send();
  }

  void send_record(const RocprofRecord& record) {
    const int64_t correlation = correlation_in_process(number_, record.correlation);
    if (record.list == List::Dispatches || record.list == List::Copies) return send_work(record, correlation);
    const EventMaker::Place thread{std::to_string(pid_), std::to_string(record.thread)};
    const std::string& operation = operations_[operation_number(record.kind, record.operation)];
    if (record.list == List::Calls) {
      events_.span("hip_runtime", operation, thread, record.start_ns, record.end_ns);
      events_.with("correlation", correlation).send();
    } else if (scan::contains(operation, "Range")) {
      const std::string& message = messages_[record.correlation];
      events_.span("user_annotation", message.empty() ? operation : message, thread, record.start_ns, record.end_ns);
      events_.with("External id", correlation).send();
    }
  }

  JsonScanner& json_;
  EventMaker events_;
  int64_t number_;
  int64_t pid_ = 0;
  std::map<int64_t, int64_t> gpus_;  // Their indices, by their agents' ids.
  NumberedTexts kernels_;            // Each one's name, and then its registers.
  NumberedTexts operations_;
  NumberedTexts messages_;  // By the correlation of their ranges.
  RecordSorter records_;
};

}  // namespace

void read_rocprof(JsonScanner& json, const TraceVisitor& visit) {
  constexpr int64_t kMostProcesses = 20'000;
  int64_t count = 0;
  json.for_each_element([&] {
    if (count == kMostProcesses) throw bad_input("the trace has over {} processes", kMostProcesses);
    RocprofProcess process(json, visit, count++);
    try {
      process.read();
    } catch (const JsonScanner::Damage&) {
      process.send();
      throw;
    }
    process.send();
  });
}

}  // namespace wg::capture
