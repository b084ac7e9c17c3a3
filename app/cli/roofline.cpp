// `warpglass roofline`: each pass against the device's ceilings, with its hardware counters.
#include "capture/analysis/time/roofline.h"

#include <algorithm>

#include "app/cli/command.h"
#include "app/cli/describe.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

struct RooflineFlags {
  std::string path;
  int64_t top = 20;
};

std::string percent(double hundredths) { return std::isnan(hundredths) ? "-" : fmt::format("{:.1f}%", hundredths); }
std::string rate(double per_second, std::string_view unit) {
  return per_second > 0 ? format_rate(per_second, unit) : "-";
}
std::string size(double bytes) { return std::isnan(bytes) ? "-" : format_bytes(std::llround(bytes)); }
Json known(double figure) { return figure > 0 ? Json(figure) : Json(); }
Json known(std::string_view word) { return word.empty() ? Json() : Json(word); }

Json point_json(const Reader& reader, const Roofline& roofline, const Workload& point) {
  const Work& work = point.work;
  const Launch& launch = reader.launch(point.launch);
  std::vector<std::pair<std::string, Json>> counters;
  counters.reserve(kCounterFields.size());
  for (const CounterField& field : kCounterFields) counters.emplace_back(field.name, work.counters.*field.value);
  const std::optional<Occupancy> occupancy = occupancy_of(roofline.device, reader.kernel(launch.kernel));
  return Json::object({{"name", name_of(reader, point)},
                       {"pass", point.pass},
                       {"grid", to_json(launch.grid)},
                       {"pass_count", point.passes},
                       {"counted_passes", point.counted},
                       {"total_ns", point.total_ns},
                       {"basis", name_of(work.basis)},
                       {"duration_ns", work.duration_ns},
                       {"bytes", work.bytes},
                       {"flops", work.flops},
                       {"flops_per_byte", work.flops_per_byte()},
                       {"bytes_per_second", work.bytes_per_second()},
                       {"flops_per_second", work.flops_per_second()},
                       {"memory_share", work.memory_share},
                       {"fp32_share", work.fp32_share},
                       {"tensor_share", work.tensor_share},
                       {"bound", known(name_of(work.bound))},
                       {"theoretical_occupancy", occupancy ? Json(occupancy->share) : Json()},
                       {"occupancy_limit", occupancy ? known(name_of(occupancy->limit)) : Json()},
                       {"counters", work.basis == Basis::Counters ? Json::object(counters) : Json()}});
}

void print_json(const Reader& reader, const Roofline& roofline) {
  std::vector<Json> points;
  for (const Workload* point : roofline.points()) points.push_back(point_json(reader, roofline, *point));
  const DeviceFacts& device = roofline.device;
  Json::object({{"ceilings", Json::object({{"bytes_per_second", known(device.bytes_per_second)},
                                           {"fp32_flops_per_second", known(device.fp32_flops_per_second)},
                                           {"tensor_flops_per_second", known(device.tensor_flops_per_second)}})},
                {"total_ns", roofline.total_ns},
                {"points", Json::array(points)}})
      .print();
}

void print_ceilings(const DeviceFacts& device) {
  std::vector<std::string> parts;
  if (device.bytes_per_second > 0) parts.push_back("memory " + rate(device.bytes_per_second, "B/s"));
  if (device.fp32_flops_per_second > 0) parts.push_back("fp32 " + rate(device.fp32_flops_per_second, "FLOP/s"));
  if (device.tensor_flops_per_second > 0) parts.push_back("tensor " + rate(device.tensor_flops_per_second, "FLOP/s"));
  print_line(parts.empty() ? "The capture holds no ceilings of its device." : "Ceilings: " + join(parts, " · "));
}

void print_points(const Reader& reader, std::span<const Workload* const> points) {
  Table table({">Pass", ">Passes", ">Time", ">FLOP/B", ">Memory", ">Ceiling", ">Arithmetic", ">Ceiling", "Bound",
               "From", "Name"});
  for (const Workload* point : points) {
    const Work& work = point->work;
    const double intensity = work.flops_per_byte();
    table.add({std::to_string(point->pass), std::to_string(point->passes), format_duration(point->total_ns),
               std::isfinite(intensity) ? fmt::format("{:.{}f}", intensity, intensity < 10 ? 2 : 0) : "-",
               rate(work.bytes_per_second(), "B/s"), percent(work.memory_share * 100),
               rate(work.flops_per_second(), "FLOP/s"), percent(work.arithmetic_share() * 100),
               std::string(work.bound == Bound::Unknown ? "-" : name_of(work.bound)), std::string(name_of(work.basis)),
               name_of(reader, *point)});
  }
  table.print();
}

void print_counters(const Reader& reader, std::span<const Workload* const> points) {
  Table table({">Pass", ">Counted", ">Mean time", ">DRAM read", ">DRAM written", ">L2 hits", ">Occupancy", ">SM",
               ">Tensor", "Name"});
  for (const Workload* point : points) {
    if (point->counted == 0) continue;
    const Counters& counters = point->work.counters;
    table.add({std::to_string(point->pass), std::to_string(point->counted),
               std::isnan(counters.duration_ns) ? "-" : format_duration(counters.duration_ns),
               size(counters.dram_read_bytes), size(counters.dram_write_bytes), percent(counters.l2_hit_percent),
               percent(counters.occupancy_percent), percent(counters.sm_percent), percent(counters.tensor_percent),
               name_of(reader, *point)});
  }
  table.print();
}

void show_roofline(const RooflineFlags& options, const Context& context) {
  if (options.top < 0) throw bad_input("--top takes a number of rows, or 0 for all");
  const Reader reader(options.path);
  const Roofline roofline = analyse_roofline(reader, analyse_timing(reader, context.progress), context.progress);
  if (context.json) return print_json(reader, roofline);

  print_ceilings(roofline.device);
  print_line(describe_basis(roofline));
  std::vector<const Workload*> points = roofline.points();
  if (points.empty()) return print_line(kHowToGetPoints);
  const size_t all = points.size();
  if (options.top > 0) points.resize(std::min(all, static_cast<size_t>(options.top)));
  print_line();
  print_points(reader, points);
  if (std::ranges::any_of(points, [](const Workload* point) { return point->counted > 0; })) {
    print_line();
    print_counters(reader, points);
  }
  if (all > points.size())
    print_line(fmt::format("and {} more: `warpglass roofline --top 0` shows all", all - points.size()));
}

}  // namespace

void add_roofline_command(Commands& commands) {
  const auto options = std::make_shared<RooflineFlags>();
  Command& command = commands.add("roofline", "Show each pass against the device's ceilings, with its counters");
  command.required("FILE", options->path, "The capture");
  command.option("--top", options->top, "Rows in the tables; 0 for all (default 20)");
  command.action([options](const Context& context) {
    show_roofline(*options, context);
    return 0;
  });
}

}  // namespace wg::cli
