// `warpglass report --by iteration`.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "app/cli/breakdown.h"
#include "capture/analysis/scopes.h"
#include "capture/analysis/time/gaps.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

struct PartWords {
  const char* key;
  const char* heading;
  const char* meaning;
};

// By TimeUse.
constexpr std::array<PartWords, kTimeUseCount> kParts{
    {{"compute", "Compute", "kernels compute"},
     {"communication", "Collectives", "collectives that no computing hides"},
     {"copies", "Copies", "copies and fills that no kernel hides"},
     {"after_wait", "After waits", "idle after the host waited for the device"},
     {"data_loading", "Data loading", "idle while the host fetches a batch"},
     {"allocating", "Allocating", "idle while the host allocates or frees memory"},
     {"compiling", "Compiling", "idle while the host compiles or loads new kernels"},
     {"host_late", "Host late", "idle, as the host had not yet launched the next pass"},
     {"queued", "Queued", "idle between passes that were launched already"},
     {"disturbed", "Disturbed", "snapshots and counters, with their passes"}}};

const PartWords& words_of(TimeUse use) { return kParts.at(static_cast<size_t>(use)); }

double sum_of(const TimeParts& parts) { return std::accumulate(parts.begin(), parts.end(), 0.0); }

// The time of one use that one line is to blame for.
struct LineTime {
  TimeUse use = TimeUse::HostLate;
  std::string source;  // Or else the name of a call, a copy or a kernel.
  bool is_bounded = false;
  Stretches time;
};

struct Account {
  Account(const Reader& reader, const Timing& timing, const Progress& progress)
      : iterations(find_iterations(reader, progress)) {
    if (timing.has_repeats && iterations.all.empty())
      throw bad_input("this capture has runs in place of iterations, and `report` gives their median");
    if (iterations.all.empty()) {
      throw bad_input(
          "no iterations were found: there is no step of an optimiser and no range such as 'step 7', and "
          "the launches do not repeat");
    }
    gaps = find_gaps(reader, timing.typical_run, iterations, progress);
    std::vector<int64_t> walls_ns;
    for (size_t index = 0; index < iterations.all.size(); ++index) {
      if (!iterations.all[index].is_steady()) continue;
      // The mean of several would narrow the spread.
      if (iterations.all[index].count == 1)
        walls_ns.push_back(static_cast<int64_t>(std::clamp(sum_of(parts_of(index)), 0.0, 1e18)));
      for (size_t part = 0; part < mean.size(); ++part) mean[part] += per_iteration(gaps.parts[index][part]);
    }
    steady_wall = distribution_of(walls_ns);
    sum_by_line(reader);
  }

  double per_iteration(double total_ns) const { return total_ns / static_cast<double>(steady_count); }

  // Where the row stands for several iterations, their mean.
  TimeParts parts_of(size_t index) const {
    TimeParts parts = gaps.parts[index];
    for (double& part : parts) part /= static_cast<double>(iterations.all[index].count);
    return parts;
  }

  void sum_by_line(const Reader& reader) {
    std::map<std::tuple<TimeUse, std::string, bool>, Stretches> sums;
    for (const TimeSink& sink : gaps.sinks) {
      const std::string source = source_of(reader, sink);
      sums[{sink.use, source.empty() ? sink.name : source, sink.is_bounded}].add(sink.time);
    }
    for (const auto& [key, time] : sums) lines.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key), time});
    std::ranges::stable_sort(lines, std::greater{}, [](const LineTime& line) { return line.time.total_ns; });
  }

  Iterations iterations;
  int64_t steady_count = iterations.count(Iteration::Phase::Steady);
  Gaps gaps;
  Distribution steady_wall;
  TimeParts mean{};  // Of the steady iterations.
  std::vector<LineTime> lines;
};

bool may_be_layers(const Reader& reader, const Iterations& iterations) {
  if (iterations.basis != capture::IterationBasis::LaunchOrder) return false;
  const Iteration& middle = iterations.all[iterations.all.size() / 2];
  constexpr capture::Id kMostPasses = 256;
  for (const capture::Pass& pass :
       reader.passes(middle.first_pass, std::min(middle.last_pass, middle.first_pass + kMostPasses))) {
    if (std::ranges::count(scopes_around(reader, pass), capture::ScopeKind::Module, &capture::Scope::kind) > 0)
      return false;
  }
  return true;
}

void print_mean(const Reader& reader, const Account& account) {
  const Iterations& iterations = account.iterations;
  std::string counts = fmt::format("{} of warm-up", iterations.count(Iteration::Phase::WarmUp));
  for (const Iteration::Phase phase :
       {Iteration::Phase::Compiling, Iteration::Phase::Disturbed, Iteration::Phase::Unfinished}) {
    if (iterations.count(phase) > 0) counts += fmt::format(", {} {}", iterations.count(phase), name_of(phase));
  }
  const bool has_others = reader.processes().size() > 1;
  print_line(fmt::format("{}{}, found from {}; {}. A steady one takes {}, and the middle half lies within {}.",
                         counted(iterations.count(), "iteration", "iterations"),
                         has_others ? fmt::format(" of process {}", iterations.process) : "",
                         describe(iterations.basis), counts, format_duration(account.steady_wall.median_ns),
                         format_duration(account.steady_wall.spread_ns)));
  if (may_be_layers(reader, iterations))
    print_line("No modules or numbered ranges tell these from the repeated layers of one network.");
  print_line();
  Table table({">Mean", ">Share", "Where a steady iteration goes"});
  for (size_t part = 0; part < kParts.size(); ++part) {
    if (account.mean[part] > 0)
      table.add({format_duration(account.mean[part]), format_percent(account.mean[part] / sum_of(account.mean)),
                 kParts[part].meaning});
  }
  table.print();
}

void print_lines_to_blame(const Account& account) {
  constexpr size_t kMostLines = 8;
  const std::span lines(account.lines);
  if (lines.empty()) return;
  Table table({">Pass", ">Mean", "Not computing", "Where"});
  for (const LineTime& line : lines.first(std::min(lines.size(), kMostLines)))
    table.add({std::to_string(line.time.pass), format_duration(account.per_iteration(line.time.total_ns)),
               words_of(line.use).heading, (line.is_bounded ? "before " : "") + line.source});
  print_line();
  table.print();
}

Json parts_json(const Json& object, const TimeParts& parts) {
  JsonMembers members{{"wall_ns", sum_of(parts)}};
  for (size_t part = 0; part < parts.size(); ++part)
    members.emplace_back(kParts[part].key + std::string("_ns"), parts[part]);
  return object.with(members);
}

}  // namespace

size_t print_iterations(const Reader& reader, const Timing& timing, size_t most_rows, const Progress& progress) {
  const Account account(reader, timing, progress);
  print_mean(reader, account);
  print_lines_to_blame(account);

  const size_t shown = std::min(account.iterations.all.size(), most_rows);
  std::vector<size_t> columns;
  std::vector<std::string> headings{">Iteration", ">Pass", ">Passes", ">Wall"};
  for (size_t part = 0; part < kParts.size(); ++part) {
    const auto has_time = [&](const TimeParts& parts) { return parts[part] > 0; };
    if (std::ranges::none_of(std::span(account.gaps.parts).first(shown), has_time)) continue;
    columns.push_back(part);
    headings.push_back(">" + std::string(kParts[part].heading));
  }
  headings.emplace_back();
  Table table(headings);
  for (size_t index = 0; index < shown; ++index) {
    const Iteration& iteration = account.iterations.all[index];
    const TimeParts parts = account.parts_of(index);
    std::vector<std::string> row{std::to_string(iteration.number), std::to_string(iteration.first_pass),
                                 std::to_string(iteration.pass_count / iteration.count),
                                 format_duration(sum_of(parts))};
    for (const size_t part : columns) row.push_back(parts[part] > 0 ? format_duration(parts[part]) : "-");
    row.emplace_back(iteration.is_steady() ? "" : name_of(iteration.phase));
    if (iteration.count > 1) row.back() += fmt::format(" (the mean of {})", iteration.count);
    table.add(std::move(row));
  }
  print_line();
  table.print();
  return account.iterations.all.size() - shown;
}

JsonMembers iterations_json(const Reader& reader, const Timing& timing, const Progress& progress) {
  const Account account(reader, timing, progress);
  std::vector<Json> rows;
  for (size_t index = 0; index < account.iterations.all.size(); ++index) {
    const Iteration& iteration = account.iterations.all[index];
    rows.push_back(parts_json(Json::object({{"iteration", iteration.number},
                                            {"count", iteration.count},
                                            {"first_pass", iteration.first_pass},
                                            {"last_pass", iteration.last_pass},
                                            {"pass_count", iteration.pass_count / iteration.count},
                                            {"phase", name_of(iteration.phase)},
                                            {"warm_up", iteration.phase == Iteration::Phase::WarmUp}}),
                              account.parts_of(index)));
  }
  std::vector<Json> lines;
  lines.reserve(account.lines.size());
  for (const LineTime& line : account.lines) {
    lines.push_back(Json::object({{"cause", words_of(line.use).key},
                                  {"source", line.source},
                                  {"lies_before", line.is_bounded},
                                  {"pass", line.time.pass},
                                  {"mean_ns", account.per_iteration(line.time.total_ns)}}));
  }
  const Json steady =
      parts_json(Json::object({{"time", to_json(account.steady_wall)}, {"lines", Json::array(lines)}}), account.mean);
  return {{"iterations", Json::array(rows)}, {"steady_iteration", steady}};
}

}  // namespace wg::cli
