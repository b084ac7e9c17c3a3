#include "capture/sources/import/nsight_systems.h"

#include <algorithm>
#include <map>
#include <set>

#include "capture/sources/import/event_maker.h"
#include "capture/sources/import/file_kinds.h"
#include "capture/sources/import/numbered_texts.h"
#include "engine/base/error.h"
#include "engine/base/scan.h"
#include "engine/base/text.h"
#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

// A global id holds the machine, the process and the thread, the last two in 24 bits each.
constexpr int kGlobalIdBits = 24;
int64_t thread_in(int64_t global) { return global & ((int64_t{1} << kGlobalIdBits) - 1); }
int64_t pid_in(int64_t global) { return thread_in(global >> kGlobalIdBits); }

// "cudaMalloc" of "cudaMalloc_v3020". The driver's "_v2" is part of a name.
std::string_view without_api_version(std::string_view call) {
  const size_t mark = call.rfind("_v");
  const bool has_version = mark != std::string_view::npos && call.size() - mark > 5 &&
                           call.find_first_not_of("0123456789", mark + 2) == std::string_view::npos;
  return has_version ? call.substr(0, mark) : call;
}

// As torch.profiler names a copy, from CUPTI's numbers for its direction and its kinds of memory.
std::string name_of_copy(int64_t direction, std::optional<int64_t> source, std::optional<int64_t> target) {
  constexpr std::array kDirections{"",      " HtoD", " DtoH", " HtoA", " AtoH", " AtoA", " AtoD",
                                   " DtoA", " DtoD", " HtoH", " PtoP", " HtoD", " DtoH", " DtoD"};
  constexpr std::array kMemories{"Pageable", "Pinned", "Device", "Array", "Managed", "Device Static", "Managed Static"};
  const auto memory = [&](int64_t kind) { return kind >= 0 && kind < std::ssize(kMemories) ? kMemories[kind] : "?"; };
  std::string name = "Memcpy";
  if (direction >= 0 && direction < std::ssize(kDirections)) name += kDirections[direction];
  return source && target ? fmt::format("{} ({} -> {})", name, memory(*source), memory(*target)) : name;
}

class NsightReader {
 public:
  NsightReader(const std::string& path, const TraceVisitor& visit, const Progress& progress)
      : database_(path, Database::Mode::Read, true), events_(visit), progress_(progress) {}

  void read() {
    for (Statement row = database_.query("SELECT name, type = 'table' AND rootpage != 0 FROM sqlite_master "
                                         "WHERE type IN ('table', 'view')");
         row.step();) {
      is_plain_[lower_case(row.text(0))] = row.integer(1) != 0;
    }
    if (!is_plain_.contains("stringids")) refuse_other_database();
    for_each_row("StringIds", {"id", "value"}, [&](Statement& row) { texts_.add(row.integer(0), row.text(1)); });
    read_kernels();
    read_graphs();
    read_transfers();
    read_calls();
    read_ranges();
    read_names();
    read_devices();
    count_the_rest();
  }

 private:
  using Columns = std::vector<std::string_view>;

  [[noreturn]] void refuse_other_database() const {
    std::vector<std::string> tables;
    tables.reserve(is_plain_.size());
    for (const auto& table : is_plain_) tables.push_back(table.first);
    throw refusal_of_database(database_.path(), tables);
  }

  // Versions differ in their columns. One that is missing reads as NULL.
  void for_each_row(std::string_view table, const Columns& columns, const std::function<void(Statement&)>& visit) {
    constexpr int64_t kRowsPerReport = 16384;
    const auto found = is_plain_.find(lower_case(table));
    if (found == is_plain_.end()) return;
    const auto refusal = [&] {
      return bad_input("{} is not as Nsight Systems exports it: {} is not a plain table", database_.path(), table);
    };
    if (!found->second) throw refusal();
    std::set<std::string> present;
    for (Statement row = database_.query("SELECT name, hidden FROM pragma_table_xinfo(?)", table); row.step();) {
      if (row.integer(1) != 0) throw refusal();
      present.insert(lower_case(row.text(0)));
    }
    std::vector<std::string> selected;
    for (const std::string_view column : columns) {
      const bool is_present = present.contains(lower_case(column));
      if (!is_present && (column == "start" || column == "end"))
        throw bad_input("{} is not as Nsight Systems exports it: {} has no column {}", database_.path(), table, column);
      selected.push_back(is_present ? fmt::format("\"{}\"", column) : "NULL");
    }
    const std::string sql = fmt::format("SELECT {} FROM {} NOT INDEXED", join(selected, ", "), table);
    for (Statement row(database_, sql.c_str()); row.step();) {
      if (rows_++ % kRowsPerReport == 0) progress_("Reading the trace", 0, 0);
      visit(row);
    }
  }

  static std::optional<int64_t> if_given(const Statement& row, int column) {
    return row.type(column) == Statement::Type::Null ? std::nullopt : std::optional(row.integer(column));
  }

  std::string text_at(const Statement& row, int column) {
    const std::optional<int64_t> number = if_given(row, column);
    return number ? texts_[*number] : std::string();
  }

  int64_t correlation_at(const Statement& row, int column, int64_t global) {
    constexpr size_t kMostProcesses = 20'000;
    // Where the device's records name no process, there is only one.
    if (names_no_process_) return row.integer(column);
    const int64_t number = processes_.try_emplace(pid_in(global), std::ssize(processes_)).first->second;
    if (processes_.size() > kMostProcesses) throw bad_input("the trace has over {} processes", kMostProcesses);
    return correlation_in_process(number, row.integer(column));
  }

  // All work on the device starts with these columns. `begin` starts its event, on the given stream.
  void for_each_work(std::string_view table, Columns more,
                     const std::function<void(Statement&, const EventMaker::Place&)>& begin) {
    more.insert(more.begin(), {"start", "end", "deviceId", "streamId", "correlationId", "globalPid"});
    for_each_row(table, more, [&](Statement& row) {
      const int64_t global = row.integer(5);
      names_no_process_ |= global == 0 && processes_.empty();
      const std::string device = std::to_string(row.integer(2));
      begin(row, {fmt::format("{} of process {}", device, pid_in(global)), std::to_string(row.integer(3))});
      events_.with("device", device).with(TraceEvent::kOwner, pid_in(global));
      events_.with("correlation", correlation_at(row, 4, global)).send();
    });
  }

  void read_kernels() {
    const Columns columns{"gridX",
                          "gridY",
                          "gridZ",
                          "blockX",
                          "blockY",
                          "blockZ",
                          "demangledName",
                          "shortName",
                          "registersPerThread",
                          "staticSharedMemory",
                          "dynamicSharedMemory"};
    for_each_work("CUPTI_ACTIVITY_KIND_KERNEL", columns, [&](Statement& row, const EventMaker::Place& stream) {
      std::string name = text_at(row, 12);
      if (name.empty()) name = text_at(row, 13);
      events_.kernel(name.empty() ? "unnamed kernel" : name, stream, row.integer(0), row.integer(1),
                     {row.integer(6), row.integer(7), row.integer(8)},
                     {row.integer(9), row.integer(10), row.integer(11)});
      if (if_given(row, 14)) events_.with("registers per thread", row.integer(14));
      if (if_given(row, 15)) events_.with("shared memory", row.integer(15) % INT32_MAX + row.integer(16) % INT32_MAX);
    });
  }

  void read_graphs() {
    int64_t count = 0;
    for_each_work("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", {"graphId"}, [&](Statement& row, const EventMaker::Place& stream) {
      events_.kernel(fmt::format("CUDA graph {}", row.integer(6)), stream, row.integer(0), row.integer(1), {}, {});
      ++count;
    });
    events_.count_loss("graph_kernels", count,
                       "launches of CUDA graphs were traced whole, so each is one pass; `nsys profile "
                       "--cuda-graph-trace=node` traces their kernels");
  }

  void read_transfers() {
    for_each_work("CUPTI_ACTIVITY_KIND_MEMCPY", {"bytes", "copyKind", "srcKind", "dstKind"},
                  [&](Statement& row, const EventMaker::Place& stream) {
                    const std::string name = name_of_copy(row.integer(7), if_given(row, 8), if_given(row, 9));
                    events_.span("gpu_memcpy", name, stream, row.integer(0), row.integer(1));
                    events_.with("bytes", row.integer(6));
                  });
    for_each_work("CUPTI_ACTIVITY_KIND_MEMSET", {"bytes"}, [&](Statement& row, const EventMaker::Place& stream) {
      events_.span("gpu_memset", "Memset", stream, row.integer(0), row.integer(1)).with("bytes", row.integer(6));
    });
  }

  static EventMaker::Place thread_of(int64_t global) {
    return {std::to_string(pid_in(global)), std::to_string(thread_in(global))};
  }

  void read_calls() {
    for_each_row("CUPTI_ACTIVITY_KIND_RUNTIME", {"start", "end", "globalTid", "correlationId", "nameId"},
                 [&](Statement& row) {
                   const int64_t global = row.integer(2);
                   events_.span("cuda_runtime", without_api_version(text_at(row, 4)), thread_of(global), row.integer(0),
                                row.integer(1));
                   events_.with("correlation", correlation_at(row, 3, global)).send();
                 });
  }

  // PyTorch's emit_nvtx writes "aten::mm, seq = 7, op_id = 31, sizes = [[2, 3], [3, 4]], input_op_ids = [...]".
  void send_range(std::string_view title, const EventMaker::Place& thread, int64_t start_ns, int64_t end_ns) {
    const std::string_view name =
        title.substr(0, std::min({title.find(", seq = "), title.find(", op_id = "), title.find(", sizes = ")}));
    const std::string_view rest = title.substr(name.size());
    const std::string_view sequence = scan::after(rest, ", seq = ");
    const size_t library_end = name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_");
    const bool has_library = library_end != std::string_view::npos && name.substr(library_end).starts_with("::");
    const bool is_operator = !sequence.empty() || (has_library && !rest.empty());
    events_.span(is_operator ? "cpu_op" : "user_annotation", name, thread, start_ns, end_ns);
    events_.with("Sequence number", sequence.substr(0, sequence.find(',')));
    if (!sequence.empty() && !has_library && scan::contains(name, "Backward")) events_.with("Fwd thread id", 1);
    const std::string_view sizes = scan::after(rest, ", sizes = ");
    events_.with("Input Dims", sizes.substr(0, sizes.find(", input_op_ids"))).send();
  }

  void read_ranges() {
    // Pushed and popped, or started and ended; each by a program or from a text file.
    constexpr std::array<int64_t, 4> kRangeTypes{59, 60, 70, 71};
    int64_t unfinished = 0;
    for_each_row("NVTX_EVENTS", {"start", "end", "eventType", "globalTid", "endGlobalTid", "text", "textId"},
                 [&](Statement& row) {
                   if (std::ranges::find(kRangeTypes, row.integer(2)) == kRangeTypes.end()) return;
                   if (!if_given(row, 1)) {
                     ++unfinished;
                     return;
                   }
                   const int64_t global = row.integer(3);
                   EventMaker::Place thread = thread_of(global);
                   if (if_given(row, 4).value_or(global) != global) thread.thread = "ranges across threads";
                   const std::string title = row.bytes(5).empty() ? text_at(row, 6) : row.text(5);
                   send_range(title, thread, row.integer(0), row.integer(1));
                 });
    events_.count_loss("in_flight", unfinished, "spans of the trace begin and never end");
  }

  // The export lists every process and thread of the machine.
  void read_names() {
    const auto is_traced = [&](int64_t global) { return processes_.contains(pid_in(global)); };
    for_each_row("PROCESSES", {"globalPid", "name"}, [&](Statement& row) {
      if (is_traced(row.integer(0))) events_.name_process(thread_of(row.integer(0)).process, row.text(1));
    });
    for_each_row("ThreadNames", {"globalTid", "nameId"}, [&](Statement& row) {
      if (!is_traced(row.integer(0))) return;
      const EventMaker::Place thread = thread_of(row.integer(0));
      events_.name_thread(thread, fmt::format("thread {} ({})", thread.thread, text_at(row, 1)));
    });
    for_each_row("TARGET_INFO_SYSTEM_ENV", {"name", "value"}, [&](Statement& row) {
      if (row.text(0) == "Hostname") events_.header().with("host_name", row.text(1)).send();
    });
  }

  void read_devices() {
    const Columns columns{"id",           "name",         "smCount",           "threadsPerWarp", "maxWarpsPerSm",
                          "computeMajor", "computeMinor", "maxRegistersPerSm", "maxShmemPerSm",  "cuDevice"};
    for_each_row("TARGET_INFO_GPU", columns, [&](Statement& row) {
      // CUDA numbers the GPUs in an order of its own.
      events_.device(std::to_string(if_given(row, 9).value_or(row.integer(0)))).with("name", row.text(1));
      events_.with("numSms", row.integer(2)).with("warpSize", row.integer(3));
      events_.with("maxThreadsPerMultiprocessor", 32 * (row.integer(4) % INT32_MAX));
      events_.with("computeMajor", row.integer(5)).with("computeMinor", row.integer(6));
      events_.with("regsPerMultiprocessor", row.integer(7)).with("sharedMemPerMultiprocessor", row.integer(8)).send();
    });
  }

  void count_the_rest() {
    for (const char* table : {"OSRT_API", "COMPOSITE_EVENTS", "GPU_METRICS", "CUDA_GPU_MEMORY_USAGE_EVENTS",
                              "CUBLAS_EVENTS", "CUDNN_EVENTS", "VULKAN_WORKLOAD", "OPENGL_WORKLOAD", "DX12_WORKLOAD"}) {
      int64_t count = 0;
      for_each_row(table, {"none"}, [&](Statement&) { ++count; });
      events_.count_loss("trace_events", count, fmt::format("rows of the table {} have no place in a capture", table));
    }
  }

  Database database_;
  EventMaker events_;
  const Progress& progress_;
  NumberedTexts texts_;
  std::map<std::string, bool> is_plain_;  // By the table's name in lower case.
  std::map<int64_t, int64_t> processes_;  // Their numbers, by pid.
  int64_t rows_ = 0;
  bool names_no_process_ = false;
};

}  // namespace

void read_nsight_systems(const std::string& path, const TraceVisitor& visit, const Progress& progress) {
  NsightReader(path, visit, progress).read();
}

}  // namespace wg::capture
