// warpglass memory: the peak and what holds it, growth by iteration, and out-of-memory errors.
#include <algorithm>
#include <cmath>

#include "app/cli/breakdown.h"
#include "app/cli/command.h"
#include "app/cli/out_of_memory.h"
#include "app/cli/site_json.h"
#include "capture/analysis/memory/memory_words.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

struct MemoryFlags {
  std::string path;
  std::string by;
  std::optional<int64_t> top;
  std::string device;
  bool fold = false;

  size_t rows(size_t by_default) const {
    return !top ? by_default : (*top == 0 ? SIZE_MAX : static_cast<size_t>(*top));
  }
};

// Of a program's device, or of a model's plan. A recording without allocations may still have errors.
struct MemoryReport {
  std::vector<OutOfMemory> errors;
  std::vector<DevicePeaks> devices;
  const DevicePeaks* device = nullptr;
  std::optional<int64_t> step;
  std::optional<Holdings> at_peak;
  MemoryGrowth growth;
};

const DevicePeaks* choose_device(const Reader& reader, const MemoryReport& report, const MemoryFlags& flags) {
  if (flags.device.empty()) {
    const Id failed = report.errors.empty() ? 0 : report.errors.front().refusal.device;
    const auto found = std::ranges::find(report.devices, failed, &DevicePeaks::device);
    if (found != report.devices.end()) return &*found;
    return report.devices.empty() ? nullptr : &report.devices.front();
  }
  if (report.devices.empty()) throw bad_input("--device chooses among allocations, and {} holds none", flags.path);
  std::vector<std::string> known;
  for (const DevicePeaks& one : report.devices) {
    const std::string name = describe_device(reader, one.device);
    if (flags.device == std::to_string(one.device) || flags.device == name) return &one;
    known.push_back(fmt::format("{} for {}", one.device, name));
  }
  throw bad_input("--device takes a device's name or the capture's own id of it, which is {}", join(known, ", or "));
}

void fill_memory_report(MemoryReport& report, const Reader& reader, const MemoryFlags& flags,
                        const Progress& progress) {
  report.errors = find_out_of_memory(reader, progress);
  report.devices = find_peaks(reader, progress);
  report.device = choose_device(reader, report, flags);
  if (report.device != nullptr) {
    report.at_peak = holdings_at(reader, report.device->device, report.device->peak().time_ns);
    report.growth = find_growth(reader, report.device->device, progress);
  } else if (!reader.tensors().empty()) {
    PlannedPeak peak = find_planned_peak(reader);
    report.step = peak.step;
    report.at_peak = std::move(peak.holdings);
  } else if (report.errors.empty()) {
    throw bad_input("{} holds no allocations: record the program with --memory", flags.path);
  }
}

Json growth_json(const MemoryGrowth& growth, size_t top) {
  std::vector<Json> lines;
  for (const GrowingLine& line : std::span(growth.lines).first(std::min(growth.lines.size(), top))) {
    lines.push_back(with_owner(Json::object({{"leak", line.is_leak()},
                                             {"bytes_per_iteration", line.bytes_per_iteration},
                                             {"bytes", line.bytes},
                                             {"count", line.count}}),
                               line.owner));
  }
  std::vector<Json> iterations;
  iterations.reserve(growth.iterations.size());
  for (const IterationMemory& one : growth.iterations) {
    iterations.push_back(Json::object({{"iteration", one.number},
                                       {"live_bytes", one.live_bytes},
                                       {"peak_bytes", one.peak_bytes},
                                       {"outside_bytes", one.outside_bytes}}));
  }
  return Json::object({{"judged", growth.is_judged()},
                       {"lines", Json::first_of(lines, std::ssize(growth.lines))},

                       {"iterations", Json::array(iterations)}});
}

void print_memory_json(const Reader& reader, const MemoryReport& report, const MemoryFlags& flags) {
  const size_t top = flags.rows(100);
  std::vector<Json> devices;
  devices.reserve(report.devices.size());
  for (const DevicePeaks& one : report.devices) {
    devices.push_back(Json::object({{"id", one.device},
                                    {"name", describe_device(reader, one.device)},
                                    {"allocation_count", one.allocation_count},
                                    {"peak_bytes", one.peak().bytes},
                                    {"reserved_peak_bytes", one.has_pool() ? Json(one.reserved.bytes) : Json()},
                                    {"driver_peak_bytes", one.driver.bytes}}));
  }
  std::vector<Json> errors;
  errors.reserve(report.errors.size());
  for (const OutOfMemory& error : report.errors) errors.push_back(out_of_memory_json(reader, error));
  Json peak;
  const DevicePeaks* device = report.device;
  if (report.at_peak) {
    const auto iteration = device != nullptr ? iteration_at(report.growth, device->peak().time_ns) : std::nullopt;
    const char* level = device == nullptr ? "plan" : (device->has_pool() ? "framework" : "driver");
    peak = holdings_json(*report.at_peak, top, flags.fold)
               .with({{"level", level},
                      {"time_ns", device != nullptr ? Json(device->peak().time_ns) : Json()},
                      {"iteration", iteration ? Json(*iteration) : Json()},
                      {"step", report.step ? Json(*report.step) : Json()}});
  }
  Json::object({{"complete", reader.complete()},
                {"part", text_or_null(reader.info("part"))},
                {"devices", Json::array(devices)},
                {"device_id", device != nullptr ? Json(device->device) : Json()},
                {"peak", peak},
                {"growth", growth_json(report.growth, top)},
                {"out_of_memory", Json::array(errors)}})
      .print();
}

void print_peak(const Reader& reader, const MemoryReport& report, const Holdings& held) {
  const DevicePeaks* device = report.device;
  if (device == nullptr) {
    return print_line(fmt::format("Peak {}, at step {}. The plan's buffers take {}.", format_bytes(held.bytes),
                                  report.step.value_or(0), format_bytes(held.reserved_bytes)));
  }
  const std::optional<int64_t> iteration = iteration_at(report.growth, device->peak().time_ns);
  print_line(fmt::format("Peak {} ({} bytes){} on {}, at {}{}.", format_bytes(held.bytes), held.bytes,
                         device->has_pool() ? " in tensors" : "", describe_device(reader, device->device),
                         format_duration(double(device->peak().time_ns)),
                         iteration ? fmt::format(", in iteration {}", *iteration) : ""));
  if (!device->has_pool()) return;
  print_line(fmt::format("The pool then held {}, of which {} lay unused in gaps of at most {}. It held at most {}.",
                         format_bytes(held.reserved_bytes), format_bytes(held.gap_bytes()),
                         format_bytes(held.largest_gap), format_bytes(device->reserved.bytes)));
  if (device->driver.bytes > device->reserved.bytes)
    print_line(
        fmt::format("With what lay outside the pool, the driver gave at most {}.", format_bytes(device->driver.bytes)));
}

void print_growth(const MemoryGrowth& growth, size_t top) {
  const std::vector<IterationMemory>& all = growth.iterations;
  if (!growth.is_judged())
    return print_line(fmt::format("Growth is not judged: that takes {} iterations.", MemoryGrowth::kLeastIterations));
  if (growth.lines.empty())
    return print_line(fmt::format("No line grows from iteration {} to {}.", all.front().number, all.back().number));
  const size_t listed = std::min(growth.lines.size(), top);
  for (const GrowingLine& line : std::span(growth.lines).first(listed))
    print_line(fmt::format("{}. {}", headline(line), describe(line)));
  if (listed < growth.lines.size()) print_line(fmt::format("and {} more lines grow", growth.lines.size() - listed));
}

void print_memory_rest(size_t count, size_t top) {
  if (count > top) print_line(fmt::format("and {} more: --top 0 shows all", count - top));
}

void print_shares(const Holdings& held, MemoryBy by, size_t top, bool folds_numbers) {
  const std::vector<MemoryShare> shares = share_out(held, by, folds_numbers);
  const std::vector<MemoryShare> kinds = share_out(held, MemoryBy::Kind);
  std::vector<MemoryKind> columns;
  std::vector<std::string> headings{">At the peak", ">Share", ">Count"};
  for (const MemoryKind kind :
       {MemoryKind::Parameters, MemoryKind::Gradients, MemoryKind::OptimiserState, MemoryKind::Activations}) {
    if (by != MemoryBy::Module || std::ranges::count(kinds, name_of(kind), &MemoryShare::name) == 0) continue;
    columns.push_back(kind);
    headings.push_back(">" + std::string(name_of(kind)));
    headings.back()[1] = static_cast<char>(std::toupper(headings.back()[1]));
  }
  if (by == MemoryBy::Line) headings.emplace_back("Mostly");
  headings.emplace_back(by == MemoryBy::Kind ? "Kind" : (by == MemoryBy::Module ? "Module" : "Line"));
  Table table(headings);
  for (const MemoryShare& share : std::span(shares).first(std::min(shares.size(), top))) {
    const int64_t inside_bytes = share.bytes - share.by_kind[static_cast<size_t>(MemoryKind::Outside)];
    std::vector<std::string> row{format_bytes(share.bytes),
                                 inside_bytes > 0 ? format_percent(double(inside_bytes) / double(held.bytes)) : "-",
                                 std::to_string(share.count)};
    for (const MemoryKind kind : columns) {
      const int64_t bytes = share.by_kind[static_cast<size_t>(kind)];
      row.push_back(bytes > 0 ? format_bytes(bytes) : "-");
    }
    if (by == MemoryBy::Line)
      row.emplace_back(
          name_of(static_cast<MemoryKind>(std::ranges::max_element(share.by_kind) - share.by_kind.begin())));
    row.push_back(share.name);
    table.add(std::move(row));
  }
  print_line();
  table.print();
  print_memory_rest(shares.size(), top);
}

void print_memory_by_iteration(const MemoryGrowth& growth, size_t top) {
  Table table({">Iteration", ">Live at its end", ">Change", ">Peak", ">Outside a pool"});
  const std::vector<IterationMemory>& all = growth.iterations;
  for (size_t i = 0; i < std::min(all.size(), top); ++i) {
    const int64_t change = i == 0 ? 0 : all[i].live_bytes - all[i - 1].live_bytes;
    table.add({std::to_string(all[i].number), format_bytes(all[i].live_bytes),
               change == 0 ? "-" : (change < 0 ? "-" : "+") + format_bytes(std::abs(change)),
               format_bytes(all[i].peak_bytes), all[i].outside_bytes > 0 ? format_bytes(all[i].outside_bytes) : "-"});
  }
  print_line();
  table.print();
  print_memory_rest(all.size(), top);
}

void print_memory_devices(const Reader& reader, const MemoryReport& report) {
  Table table({">--device", ">Peak", ">From the driver", "Device"});
  for (const DevicePeaks& one : report.devices) {
    table.add({std::to_string(one.device), format_bytes(one.peak().bytes), format_bytes(one.driver.bytes),
               describe_device(reader, one.device) + (&one == report.device ? " (shown above)" : "")});
  }
  print_line();
  table.print();
}

void print_memory_text(const Reader& reader, const MemoryReport& report, const MemoryFlags& flags) {
  for (const OutOfMemory& error : report.errors) print_out_of_memory(error);
  if (!report.at_peak) return;
  const Holdings& held = *report.at_peak;
  const size_t top = flags.rows(flags.by.empty() ? 10 : 30);
  print_peak(reader, report, held);
  if (report.device != nullptr) print_growth(report.growth, top);
  if (flags.by == "iteration") return print_memory_by_iteration(report.growth, top);
  const auto has = [&](const auto& is_known) { return flags.by.empty() && std::ranges::any_of(held.held, is_known); };
  if (flags.by == "kind" || has([](const HeldMemory& one) { return one.owner.kind != MemoryKind::Other; }))
    print_shares(held, MemoryBy::Kind, SIZE_MAX, false);
  if (flags.by == "module" || has([](const HeldMemory& one) { return !one.owner.module.empty(); }))
    print_shares(held, MemoryBy::Module, top, flags.fold || flags.by.empty());
  if (flags.by == "line" || has([](const HeldMemory& one) { return !(one.owner.source + one.owner.library).empty(); }))
    print_shares(held, MemoryBy::Line, top, false);
  if (report.devices.size() > 1) print_memory_devices(reader, report);
}

void report_memory(const MemoryFlags& flags, const Context& context) {
  if (flags.top && *flags.top < 0) throw bad_input("--top takes a number of rows, or 0 for all");
  const Reader reader(flags.path);
  MemoryReport report;
  fill_memory_report(report, reader, flags, context.progress);
  if (flags.by == "iteration" && report.growth.iterations.empty())
    throw bad_input("{} holds no iterations with allocations", flags.path);
  context.json ? print_memory_json(reader, report, flags) : print_memory_text(reader, report, flags);
  if (report.device != nullptr && report.device->has_pool() && !has_purposes_of_kind(reader, Purpose::kParameters))
    print_note(
        "no block is stated to be a parameter, so kinds are inferred from stacks and lifetimes, and a library's "
        "workspace may be taken for a tensor");
  if (!reader.complete()) print_note("the capture is incomplete, so the peak may have been higher");
  if (const std::string part = reader.info("part"); !part.empty()) print_note("this covers only " + part);
  for (const Loss& loss : reader.losses()) {
    if (loss.kind == "allocations") print_note(loss.detail);
  }
}

}  // namespace

void print_memory(const std::string& path, const Context& context) {
  context.json ? print_report(path, context) : report_memory({.path = path}, context);
}

void add_memory_command(Commands& commands) {
  const auto flags = std::make_shared<MemoryFlags>();
  Command& command = commands.add("memory", "Show the peak of device memory, what holds it, and what leaks");
  command.required("FILE", flags->path, "The capture");
  command.choice("--by", flags->by, {"kind", "module", "line", "iteration"}, "Show only this table");
  command.flag("--fold", flags->fold, "With --by module, sum layers.0, layers.1 and so on in one row");
  command.option("--top", flags->top, "Rows in each table; 0 for all");
  command.option("--device", flags->device,
                 "The id or the name of the device to show (default: the one with the highest peak)");
  command.action([flags](const Context& context) {
    report_memory(*flags, context);
    return 0;
  });
}

}  // namespace wg::cli
