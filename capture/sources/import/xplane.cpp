#include "capture/sources/import/xplane.h"

#include "capture/sources/import/event_maker.h"
#include "capture/sources/import/hlo_origins.h"
#include "capture/sources/import/wire_fields.h"
#include "engine/base/error.h"
#include "engine/base/file.h"
#include "engine/base/scan.h"

namespace wg::capture {
namespace {

// The numbers of fields in TSL's xplane.proto.
enum XSpaceField : uint64_t { kXPlane = 1, kXHost = 4 };
enum XPlaneField : uint64_t { kXPlaneName = 2, kXLine = 3, kXEventTypes = 4, kXStatTypes = 5, kXPlaneStat = 6 };
enum XLineField : uint64_t { kXLineId = 1, kXLineName = 2, kXLineStart = 3, kXEvent = 4 };
enum XEventField : uint64_t { kXEventType = 1, kXOffset = 2, kXDuration = 3, kXEventStat = 4 };
enum XStatField : uint64_t { kXStatType = 1, kXReference = 7 };
enum XMapField : uint64_t { kXKey = 1, kXValue = 2 };
enum XTypeField : uint64_t { kXTypeName = 2, kXTypeStat = 5 };

// Of "regs:32 grid:8,1,1".
std::string_view detail_of(std::string_view details, std::string_view name) {
  const std::string_view rest = scan::after(details, name);
  return rest.substr(0, rest.find(' '));
}

int64_t rounded_nanoseconds(int64_t picoseconds) { return picoseconds / 1000 + (picoseconds % 1000 >= 500 ? 1 : 0); }

// A plane is a device, the host, or the list of programs. Its events and their stats name their types by number.
class XPlane {
 public:
  explicit XPlane(std::string_view bytes) : bytes_(bytes) {
    for_each_wire_field(bytes, [&](const WireField& field) {
      if (field.number == kXPlaneName) name_ = field.bytes.substr(0, kLongestName);
      if (field.number != kXEventTypes && field.number != kXStatTypes) return;
      const std::string_view value = wire_field(field.bytes, kXValue).bytes;
      (field.number == kXEventTypes ? event_types : stat_types_)[wire_field(field.bytes, kXKey).bits] = {
          wire_field(value, kXTypeName).bytes, value};
    });
  }

  struct Type {
    std::string_view name;
    std::string_view bytes;
  };
  struct Stats {
    std::vector<std::pair<std::string_view, WireField>> all;

    const WireField* find(std::string_view name) const {
      const auto found = std::ranges::find(all, name, &decltype(all)::value_type::first);
      return found != all.end() ? &found->second : nullptr;
    }
    std::string_view text(std::string_view name) const {
      const WireField* stat = find(name);
      return stat != nullptr ? stat->bytes : "";
    }
    int64_t integer(std::string_view name) const {
      const WireField* stat = find(name);
      return stat != nullptr ? stat->integer() : 0;
    }
  };

  std::string_view bytes() const { return bytes_; }
  const std::string& name() const { return name_; }

  // Those in the message's fields of that number.
  Stats stats_in(std::string_view message, uint64_t number) const {
    constexpr size_t kMostStats = 64;
    Stats stats;
    for_each_wire_field(message, [&](const WireField& stat) {
      if (stat.number != number || stats.all.size() == kMostStats) return;
      auto& [name, value] = stats.all.emplace_back();
      for (std::string_view rest = stat.bytes; !rest.empty();) {
        const WireField field = next_wire_field(rest);
        if (field.number == kXStatType) {
          name = stat_name(field.bits);
        } else {
          value = field.number == kXReference ? WireField{.bytes = stat_name(field.bits)} : field;
        }
      }
    });
    return stats;
  }

  std::unordered_map<uint64_t, Type> event_types;

 private:
  static constexpr size_t kLongestName = 256;

  std::string_view stat_name(uint64_t id) const {
    const auto found = stat_types_.find(id);
    return found != stat_types_.end() ? found->second.name.substr(0, TraceEvent::kLongestText) : "";
  }

  std::string_view bytes_;
  std::string name_;
  std::unordered_map<uint64_t, Type> stat_types_;
};

class XSpaceReader {
 public:
  XSpaceReader(std::string_view file, const TraceVisitor& visit, const Progress& progress)
      : file_(file), events_(visit), progress_(progress) {}

  void read() {
    // The programs may follow the devices that ran them. Damage is met again below, once all before it is read.
    try {
      for_each_wire_field(file_, [&](const WireField& field) {
        if (field.number == kXPlane && wire_field(field.bytes, kXPlaneName).bytes == "/host:metadata")
          read_programs(XPlane(field.bytes));
      });
    } catch (const WireDamage&) {
    }
    for_each_wire_field(file_, [&](const WireField& field) {
      if (field.number == kXHost) events_.header().with("host_name", field.bytes).send();
      if (field.number == kXPlane) read_plane(XPlane(field.bytes));
    });
  }

 private:
  struct Span {
    std::string_view name;
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    XPlane::Stats stats;
  };
  struct Line {
    EventMaker::Place place;
    std::string_view name;
  };

  // A program's entry is named as "jit_step(7)", with its id.
  void read_programs(const XPlane& plane) {
    for (const auto& [key, type] : plane.event_types) {
      const int64_t id = whole_number(type.name.substr(type.name.rfind('(') + 1));
      origins_.add(id != 0 ? id : static_cast<int64_t>(key), plane.stats_in(type.bytes, kXTypeStat).text("Hlo Proto"));
    }
  }

  void describe_device(const XPlane& plane) {
    const XPlane::Stats stats = plane.stats_in(plane.bytes(), kXPlaneStat);
    const std::string_view vendor = stats.text("device_vendor");
    api_ = vendor == "AMD" ? "hip" : "cuda";
    std::string name(stats.text("gpu_device_name"));
    if (name.empty()) name = vendor.empty() ? plane.name() : fmt::format("{} GPU", vendor);
    events_.device(plane.name()).with("name", name).with("numSms", stats.integer("core_count")).send();
  }

  void read_plane(const XPlane& plane) {
    const bool is_device = plane.name().starts_with("/device:");
    if (is_device) describe_device(plane);
    for_each_wire_field(plane.bytes(), [&](const WireField& field) {
      if (field.number == kXLine) read_line(plane, field.bytes, is_device);
    });
  }

  void read_line(const XPlane& plane, std::string_view bytes, bool is_on_device) {
    constexpr int64_t kEventsPerReport = 16384;
    constexpr int64_t kLatestNs = int64_t{1} << 62;
    const Line line{{plane.name(), std::to_string(wire_field(bytes, kXLineId).bits)},
                    wire_field(bytes, kXLineName).bytes.substr(0, TraceEvent::kLongestText)};
    const int64_t line_start_ns = std::clamp(wire_field(bytes, kXLineStart).integer(), -kLatestNs, kLatestNs);
    events_.name_thread(line.place, line.name);
    for_each_wire_field(bytes, [&](const WireField& field) {
      if (field.number != kXEvent) return;
      if (event_count_++ % kEventsPerReport == 0)
        progress_("Reading the trace", field.bytes.data() - file_.data(), std::ssize(file_));
      Span span{.start_ns = line_start_ns, .stats = plane.stats_in(field.bytes, kXEventStat)};
      const auto type = plane.event_types.find(wire_field(field.bytes, kXEventType).bits);
      if (type != plane.event_types.end()) span.name = type->second.name.substr(0, TraceEvent::kLongestText);
      span.start_ns += rounded_nanoseconds(wire_field(field.bytes, kXOffset).integer());
      span.end_ns = span.start_ns + rounded_nanoseconds(wire_field(field.bytes, kXDuration).integer());
      is_on_device ? send_device_span(line, span) : send_host_span(line, span);
    });
  }

  void begin(std::string_view category, std::string_view name, const Line& line, const Span& span) {
    events_.span(category, name, line.place, span.start_ns, span.end_ns);
  }

  // Inside a CUDA graph, a kernel's stats may name the whole graph, while its own name is its instruction's.
  const HloOrigins::Origin& origin_of(std::string_view kernel, const XPlane::Stats& stats) {
    constexpr size_t kMostRemembered = 4096;
    const int64_t program = stats.integer("program_id");
    const std::string_view instruction = stats.text("hlo_op");
    if (known_origins_.size() == kMostRemembered) known_origins_.clear();
    const auto [place, is_new] = known_origins_.try_emplace({program, kernel, instruction});
    HloOrigins::Origin& origin = place->second;
    if (!is_new) return origin;
    const bool names_graph = instruction.starts_with("command_buffer") || instruction.starts_with("call");
    if (names_graph || instruction.empty()) origin = origins_.find(program, kernel);
    if (origin.instruction.empty()) origin = origins_.find(program, instruction);
    if (origin.instruction.empty()) origin.instruction = instruction;
    return origin;
  }

  void begin_kernel(const Line& line, const Span& span) {
    const std::string_view name = without_descriptor_ending(span.name);
    const std::string_view details = span.stats.text("kernel_details");
    begin("kernel", name, line, span);
    events_.with("api", api_).with("grid", detail_of(details, "grid:")).with("block", detail_of(details, "block:"));
    events_.with("registers per thread", detail_of(details, "regs:"));
    if (scan::contains(details, "static_shared:") || scan::contains(details, "group_mem:")) {
      const auto bytes = [&](std::string_view kind) { return whole_number(detail_of(details, kind)); };
      events_.with("shared memory", bytes("static_shared:") + bytes("dynamic_shared:") + bytes("group_mem:"));
    }
    const HloOrigins::Origin& origin = origin_of(name, span.stats);
    // TensorFlow's operators are named as "model/dense/MatMul:MatMul".
    const std::string_view eager = origin.instruction.empty() ? span.stats.text("tf_op") : "";
    events_.inside(span.stats.text("hlo_module")).with("Call stack", origin.frames);
    events_.with("module", origin.module.empty() ? module_of_op_name(eager.empty() ? span.stats.text("name") : eager)
                                                 : origin.module);
    events_.with("operator", eager.empty() ? origin.instruction : eager.substr(eager.rfind(':') + 1));
  }

  void send_device_span(const Line& line, const Span& span) {
    const XPlane::Stats& stats = span.stats;
    // The other lines repeat the streams' work by module, step and scope.
    const bool is_stream = line.name.starts_with("Stream");
    if (is_stream && stats.find("memcpy_details") != nullptr) {
      const std::string_view details = stats.text("memcpy_details");
      begin("gpu_memcpy", fmt::format("{}{}", span.name, scan::contains(details, "pageable") ? " (Pageable)" : ""),
            line, span);
      events_.with("bytes", detail_of(details, "size:"));
    } else if (is_stream && stats.find("memset_details") != nullptr) {
      begin("gpu_memset", span.name, line, span);
      events_.with("bytes", detail_of(stats.text("memset_details"), "num_bytes:"));
    } else if (is_stream && stats.find("kernel_details") != nullptr) {
      begin_kernel(line, span);
    } else {
      // A TPU has no kernels, so its innermost operations stand as the passes.
      const bool is_work = line.name == "XLA Ops" && !line.place.process.starts_with("/device:GPU");
      begin(is_work ? "" : "gpu_user_annotation", span.name, line, span);
    }
    events_.with("correlation", stats.integer("correlation_id")).send();
  }

  // Python's frames are named as "$model.py:41 forward".
  static std::string frame_text(std::string_view name) {
    const size_t space = name.rfind(' ');
    const size_t colon = name.substr(0, space).rfind(':');
    if (space == std::string_view::npos || colon == std::string_view::npos) return std::string(name);
    return fmt::format("{}({}): {}", name.substr(0, colon), name.substr(colon + 1, space - colon - 1),
                       name.substr(space + 1));
  }

  void send_host_span(const Line& line, const Span& span) {
    const std::string_view name = span.name;
    if (const int64_t correlation = span.stats.integer("correlation_id"); correlation != 0) {
      // A launch is often named after its kernel.
      const auto has_prefix = [&](std::string_view prefix) {
        return name.size() > prefix.size() && name.starts_with(prefix) &&
               std::isupper(static_cast<unsigned char>(name[prefix.size()])) != 0;
      };
      const bool is_call = std::ranges::any_of(std::array{"cu", "cuda", "hip"}, has_prefix) || name.starts_with("Mem");
      begin(is_call ? "cuda_runtime" : "host_call", name, line, span);
      events_.with("kind", "launch").with("correlation", correlation).send();
    } else if (span.end_ns == span.start_ns) {
      return;
    } else if (name.starts_with('$')) {
      begin("python_function", frame_text(name.substr(1)), line, span);
      events_.send();
    } else {
      const WireField* step = span.stats.find("step_num");
      begin("", step != nullptr ? fmt::format("{} step {}", name, step->integer()) : std::string(name), line, span);
      events_.send();
    }
  }

  std::string_view file_;
  EventMaker events_;
  const Progress& progress_;
  HloOrigins origins_;
  // By program, kernel and instruction.
  std::map<std::tuple<int64_t, std::string_view, std::string_view>, HloOrigins::Origin> known_origins_;
  std::string_view api_;  // Of the device that is being read.
  int64_t event_count_ = 0;
};

// Each of the file's own fields states its length, so a cut can be told from other damage.
std::string describe_damage(std::string_view file) {
  std::string_view rest = file;
  for (std::string_view next = rest; !next.empty(); rest = next) {
    try {
      next_wire_field(next);
    } catch (const WireDamage&) {
      const size_t start = file.size() - rest.size();
      if (!rest.starts_with('\n')) return fmt::format("it is damaged or cut short at byte {}", start);
      return fmt::format(
          "it is cut short: the plane that starts at byte {} does not end within its {} bytes, and a plane names its "
          "events at its end. Copy the .xplane.pb again, or let jax.profiler.stop_trace() finish",
          start, file.size());
    }
  }
  return "one of its planes is damaged";
}

}  // namespace

// The first plane, whose length follows its tag, starts with its name, or with its id and then its name.
bool is_xplane(std::string_view start) {
  if (!start.starts_with('\n')) return false;
  do {
    start.remove_prefix(1);
  } while (!start.empty() && static_cast<uint8_t>(start.front()) >= 0x80);
  start.remove_prefix(std::min<size_t>(start.size(), 1));
  try {
    WireField field = next_wire_field(start);
    if (field.number < kXPlaneName) field = next_wire_field(start);
    const std::string_view name = field.number == kXPlaneName ? field.bytes : "";
    return name.starts_with("/host:") || name.starts_with("/device:") || name == "Task Environment";
  } catch (const WireDamage&) {
    return false;
  }
}

std::optional<std::string> read_xplane(const std::string& path, const TraceVisitor& visit, const Progress& progress) {
  const SharedBytes file = map_file(path);
  try {
    XSpaceReader(as_text(file.span), visit, progress).read();
  } catch (const WireDamage&) {
    return describe_damage(as_text(file.span));
  }
  return std::nullopt;
}

}  // namespace wg::capture
