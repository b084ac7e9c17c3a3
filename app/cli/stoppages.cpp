#include "app/cli/stoppages.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "app/cli/actions.h"
#include "app/cli/site_json.h"

namespace wg::cli {
namespace {

void add_front_rows(const capture::FrontLaunch& front, Table& table) {
  const auto row = [&](const std::string& name, const std::string& text) {
    if (!text.empty()) table.add({"", name, text});
  };
  const capture::UnfinishedLaunch& launch = front.launch;
  row(launch.is_kernel() ? "kernel" : "work", fmt::format("{} {}", launch.name, front.status));
  row("  pass", launch.pass != 0 ? std::to_string(launch.pass) : "");
  row("  scope", front.site.scope);
  row(front.site.is_backward ? "  forward" : "  source", front.site.source);
  row("  iteration", front.site.iteration ? std::to_string(*front.site.iteration) : "");
  if (launch.state == capture::UnfinishedLaunch::State::Waiting || !launch.is_kernel()) return;
  row("  grid", fmt::format("{}×{}×{}", launch.grid.x, launch.grid.y, launch.grid.z));
  for (bool is_first = true; const auto& [name, value] : front.arguments)
    row(std::exchange(is_first, false) ? "  arguments" : "", fmt::format("{} = {}", name, value));
}

Json front_json(const capture::FrontLaunch& front) {
  const capture::UnfinishedLaunch& launch = front.launch;
  std::vector<Json> arguments;
  arguments.reserve(front.arguments.size());
  for (const auto& [name, value] : front.arguments)
    arguments.push_back(Json::object({{"name", name}, {"value", value}}));
  return with_site(Json::object({{"kernel", launch.name},
                                 {"pass", launch.pass != 0 ? Json(launch.pass) : Json()},
                                 {"queue", front.queue},
                                 {"state", name_of(launch.state)},
                                 {"in_graph", launch.is_in_graph},
                                 {"grid", Json::array(std::vector{launch.grid.x, launch.grid.y, launch.grid.z})},
                                 {"arguments", Json::array(arguments)},
                                 {"running_ns", front.running_ns > 0 ? Json(front.running_ns) : Json()},
                                 {"queued_behind", launch.behind}}),
                   front.site);
}

}  // namespace

void print_stoppages(const std::vector<capture::Stoppage>& stoppages) {
  constexpr size_t kMostFronts = 8;
  for (const capture::Stoppage& stoppage : stoppages) {
    print_line(fmt::format("{} ({}): {}", name_of(stoppage.severity), stoppage.kind, stoppage.title));
    Table table({"", "", ""});
    const size_t listed = std::min(stoppage.fronts.size(), kMostFronts);
    for (const capture::FrontLaunch& front : std::span(stoppage.fronts).first(listed)) add_front_rows(front, table);
    if (listed < stoppage.fronts.size())
      table.add({"", "", fmt::format("and {} more, which --json lists", stoppage.fronts.size() - listed)});
    if (!stoppage.detail.empty()) table.add({"", "why", stoppage.detail});
    if (!stoppage.advice.empty()) table.add({"", "try", stoppage.advice});
    table.print();
    print_line();
  }
}

Json stoppage_json(const capture::Reader& reader, const capture::Stoppage& stoppage) {
  std::vector<Json> launches;
  launches.reserve(stoppage.fronts.size());
  std::ranges::transform(stoppage.fronts, std::back_inserter(launches), front_json);
  const capture::FrontLaunch none;
  const capture::FrontLaunch& first = stoppage.fronts.empty() ? none : stoppage.fronts.front();
  const Json nothing;
  return with_site(Json::object({{"kind", stoppage.kind},
                                 {"severity", name_of(stoppage.severity)},
                                 {"title", stoppage.title},
                                 {"pass", first.launch.pass != 0 ? Json(first.launch.pass) : nothing},
                                 {"kernel", text_or_null(first.launch.name)},
                                 {"node", nothing},
                                 {"tensor", ""},
                                 {"index", nothing},
                                 {"count", stoppage.unfinished_count},
                                 {"op", nothing},
                                 {"group", first.launch.name},
                                 {"step", first.launch.pass != 0 ? Json(first.launch.pass - 1) : nothing},
                                 {"slot", nothing},
                                 {"operands", Json::array(std::vector<Json>())},
                                 {"detail", stoppage.detail},
                                 {"advice", stoppage.advice},
                                 {"actions", actions_json(reader, stoppage)},
                                 {"origin", nothing},
                                 {"process", stoppage.process},
                                 {"cause", name_of(stoppage.cause)},
                                 {"error", text_or_null(stoppage.error)},
                                 {"launches", Json::array(launches)}}),
                   first.site);
}

Json stoppages_json(const capture::Reader& reader, const std::vector<capture::Stoppage>& stoppages) {
  std::vector<Json> list;
  list.reserve(stoppages.size());
  for (const capture::Stoppage& stoppage : stoppages) list.push_back(stoppage_json(reader, stoppage));
  return Json::array(list);
}

}  // namespace wg::cli
