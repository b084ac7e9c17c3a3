// `warpglass report --by iteration`.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "app/cli/breakdown.h"
#include "capture/analysis/time/wall_time.h"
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
constexpr std::array<PartWords, kTimeUses.size()> kParts{
    {{"compute", "Compute", "kernels compute"},
     {"communication", "Collectives", "collectives that no computing hides"},
     {"copies", "Copies", "copies and fills that no kernel hides"},
     {"after_wait", "After waits", "idle after the host waited for the device"},
     {"host_late", "Host late", "idle, as the host had not yet launched the next pass"},
     {"queued", "Queued", "idle between passes that were launched already"},
     {"disturbed", "Disturbed", "snapshots and counters, with their passes"}}};

const PartWords& words_of(TimeUse use) { return kParts.at(static_cast<size_t>(use)); }

double sum_of(const TimeParts& parts) { return std::accumulate(parts.begin(), parts.end(), 0.0); }

struct Account {
  Account(const Reader& reader, const Timing& timing, const Progress& progress)
      : iterations(find_iterations(reader, timing, progress)) {
    if (timing.has_steps)
      throw bad_input("this capture has runs in place of iterations, and `report` gives their median");
    if (iterations.all.empty()) {
      throw bad_input(
          "no iterations were found: there are no two steps of an optimiser or ranges such as 'step 7', and "
          "the launches do not repeat");
    }
    wall = account_wall_time(reader, timing.typical_run, iterations, progress);
    steady_count = iterations.steady().size();
    std::vector<int64_t> walls_ns;
    for (const TimeParts& parts : std::span(wall.parts).last(steady_count)) {
      walls_ns.push_back(static_cast<int64_t>(std::min(sum_of(parts), 1e18)));
      for (size_t part = 0; part < parts.size(); ++part) mean[part] += per_iteration(parts[part]);
    }
    steady_wall = distribution_of(walls_ns);
  }

  double per_iteration(double total_ns) const { return total_ns / static_cast<double>(steady_count); }

  Iterations iterations;
  WallTime wall;
  size_t steady_count = 0;
  Distribution steady_wall;
  TimeParts mean{};  // Of the steady iterations.
};

void print_mean(const Account& account) {
  const int64_t count = std::ssize(account.iterations.all);
  print_line(fmt::format("{}, found from {}; {} of warm-up. A steady one takes {}, and the middle half lies within {}.",
                         counted(count, "iteration", "iterations"), describe(account.iterations.basis),
                         count - account.steady_wall.count, format_duration(account.steady_wall.median_ns),
                         format_duration(account.steady_wall.spread_ns)));
  print_line();
  Table table({">Mean", ">Share", "Where a steady iteration goes"});
  for (size_t part = 0; part < kParts.size(); ++part) {
    if (account.mean[part] > 0)
      table.add({format_duration(account.mean[part]), format_percent(account.mean[part] / sum_of(account.mean)),
                 kParts[part].meaning});
  }
  table.print();
}

void print_idle_lines(const Account& account) {
  constexpr size_t kMostLines = 5;
  const std::span lines(account.wall.idle);
  if (lines.empty()) return;
  Table table({">Pass", ">Mean", "Cause", "The device idles until this launches"});
  for (const IdleLine& line : lines.first(std::min(lines.size(), kMostLines)))
    table.add({std::to_string(line.pass), format_duration(account.per_iteration(line.total_ns)),
               words_of(line.cause).heading, line.line});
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
  print_mean(account);
  print_idle_lines(account);

  const size_t shown = std::min(account.iterations.all.size(), most_rows);
  std::vector<size_t> columns;
  std::vector<std::string> headings{">Iteration", ">Pass", ">Passes", ">Wall"};
  for (size_t part = 0; part < kParts.size(); ++part) {
    const auto has_time = [&](const TimeParts& parts) { return parts[part] > 0; };
    if (std::ranges::none_of(std::span(account.wall.parts).first(shown), has_time)) continue;
    columns.push_back(part);
    headings.push_back(">" + std::string(kParts[part].heading));
  }
  headings.emplace_back();
  Table table(headings);
  for (size_t index = 0; index < shown; ++index) {
    const Iteration& iteration = account.iterations.all[index];
    const TimeParts& parts = account.wall.parts[index];
    std::vector<std::string> row{std::to_string(index + 1), std::to_string(iteration.first_pass),
                                 std::to_string(iteration.pass_count), format_duration(sum_of(parts))};
    for (const size_t part : columns) row.push_back(parts[part] > 0 ? format_duration(parts[part]) : "-");
    row.emplace_back(iteration.is_warm_up ? "warm-up" : "");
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
    rows.push_back(parts_json(Json::object({{"iteration", index + 1},
                                            {"first_pass", iteration.first_pass},
                                            {"last_pass", iteration.last_pass},
                                            {"pass_count", iteration.pass_count},
                                            {"warm_up", iteration.is_warm_up}}),
                              account.wall.parts[index]));
  }
  std::vector<Json> idle;
  for (const IdleLine& line : account.wall.idle) {
    idle.push_back(Json::object({{"cause", words_of(line.cause).key},
                                 {"before", line.line},
                                 {"pass", line.pass},
                                 {"mean_ns", account.per_iteration(line.total_ns)}}));
  }
  const Json steady =
      parts_json(Json::object({{"time", to_json(account.steady_wall)}, {"idle", Json::array(idle)}}), account.mean);
  return {{"iterations", Json::array(rows)}, {"steady_iteration", steady}};
}

}  // namespace wg::cli
