#include <algorithm>

#include "engine/base/text.h"
#include "views/common/widgets.h"
#include "views/groups/groups_view.h"

namespace wg {
namespace {

using namespace capture;

Cell duration_cell(double duration_ns) { return {qs(format_duration(duration_ns)), duration_ns}; }

Cell rate_cell(double per_second, std::string_view unit) {
  return {per_second > 0 ? qs(format_rate(per_second, unit)) : QString(), per_second};
}

class RowMaker {
 public:
  RowMaker(const OpenCapture& capture, const GroupsQuery& query) : capture_(capture), query_(query) {
    if (query.range) in_range_ = capture.timeline.launches_between(query.range->start_ns, query.range->end_ns);
  }

  std::vector<Row> rows() {
    std::vector<Row> rows = query_.roll_up ? rolled_up() : by_group();
    // Bars are scaled to the longest, or a model of many groups would show none.
    double longest = 1e-9;
    for (const Row& row : rows) longest = std::max(longest, *row.cells[kShare].bar);
    for (Row& row : rows) {
      *row.cells[kShare].bar /= longest;
      for (Row& child : row.children) child.cells[kShare].bar = std::min(1.0, *child.cells[kShare].bar / longest);
    }
    return rows;
  }

 private:
  enum { kStep, kName, kKind, kTime, kShare };

  Row make_row(const StepTiming& first, std::string_view name, double time_ns, double share) const {
    const Group& group = capture_.reader.group(first.group);
    return {{{.text = QString::number(first.step), .number = first.step, .muted = true},
             {.text = qs(name),
              .tooltip = describe_group(capture_.reader, group),
              .alarming = capture_.faulty_launches.contains(first.launch)},
             {.text = qs(group.kind), .muted = true, .swatch = capture_.colour_of(first.launch)},
             duration_cell(time_ns),
             {.text = format_share(share), .number = share, .bar = share}},
            {first.launch}};
  }

  std::vector<Row> step_rows(const std::vector<size_t>& steps) const {
    std::vector<Row> rows;
    for (size_t index : steps) {
      const StepTiming& step = capture_.timing.steps[index];
      if (query_.range && !std::ranges::binary_search(in_range_, step.launch)) continue;
      const Launch& launch = capture_.reader.launch(step.launch);
      Row row = make_row(step, launch.name, step.total_ns, step.share);
      const QString words = QStringList{row.cells[kName].text, row.cells[kName].tooltip, row.cells[kKind].text,
                                        qs(capture_.reader.kernel(launch.kernel).name)}
                                .join('\n');
      if (!words.contains(query_.text, Qt::CaseInsensitive)) continue;
      row.cells.push_back(step.time.count > 1 ? duration_cell(step.time.spread_ns) : Cell());
      rows.push_back(std::move(row));
    }
    return rows;
  }

  static void adopt(Row& parent, std::vector<Row> children) {
    parent.target = children.front().target;
    parent.cells[kName].alarming =
        std::ranges::any_of(children, [](const Row& row) { return row.cells[kName].alarming; });
    parent.children = std::move(children);
  }

  std::vector<Row> by_group() const {
    std::vector<Row> rows;
    for (const GroupTiming& group : capture_.timing.groups) {
      std::vector<Row> passes = step_rows(group.steps);
      if (passes.empty()) continue;
      Row row = make_row(capture_.timing.steps[group.steps.front()], capture_.reader.group(group.group).name,
                         group.time.median_ns, group.share);
      row.cells.push_back(group.time.count > 1 ? duration_cell(group.time.spread_ns) : Cell());
      row.cells.push_back(rate_cell(group.bytes_per_second, "B/s"));
      row.cells.push_back(rate_cell(group.flops_per_second, "FLOP/s"));
      if (group.steps.size() > 1) adopt(row, std::move(passes));
      rows.push_back(std::move(row));
    }
    return rows;
  }

  std::vector<Row> rolled_up() const {
    std::vector<Row> rows;
    for (const RollUp& roll : roll_up(capture_.reader, capture_.timing, *query_.roll_up)) {
      std::vector<Row> passes = step_rows(roll.steps);
      if (passes.empty()) continue;
      double total_ns = 0;
      double share = 0;
      for (const Row& pass : passes) {
        total_ns += *pass.cells[kTime].number;
        share += *pass.cells[kShare].number;
      }
      Row row = make_row(capture_.timing.steps[roll.steps.front()], roll.name, total_ns, share);
      row.cells[kStep] = {.number = std::ssize(rows)};
      row.cells[kName].tooltip.clear();
      row.cells[kKind] = {.text = qs(counted(std::ssize(passes), "pass", "passes")), .muted = true};
      adopt(row, std::move(passes));
      rows.push_back(std::move(row));
    }
    return rows;
  }

  const OpenCapture& capture_;
  const GroupsQuery& query_;
  std::vector<Id> in_range_;
};

}  // namespace

std::vector<Column> group_columns() {
  return {{"#", 3, true},
          {"Name"},
          {"Kind", 12},
          {"Time", 7, true},
          {"Share", 10, true},
          {"Spread", 8, true},
          {"Bandwidth", 10, true},
          {"Compute", 12, true}};
}

std::vector<Row> group_rows(const OpenCapture& capture, const GroupsQuery& query) {
  return RowMaker(capture, query).rows();
}

}  // namespace wg
