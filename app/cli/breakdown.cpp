#include "app/cli/breakdown.h"

#include <fmt/core.h>

#include <algorithm>

#include "capture/analysis/time/module_tree.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

std::vector<RollUp> sum_with_iterations(const Reader& reader, const Timing& timing, RollUpBy by,
                                        const Progress& progress) {
  const Iterations iterations = find_iterations(reader, progress);
  return roll_up(reader, timing, by, {.iterations = &iterations}, progress);
}

Distribution spread_of(std::vector<int64_t> iterations_ns) { return distribution_of(iterations_ns); }

double weight_of(const auto& row) { return steady_weight(row.iterations_ns, row.total_ns); }

bool is_tree(RollUpBy by) {
  return by == RollUpBy::Module || by == RollUpBy::NestedOperator || by == RollUpBy::NestedLine;
}

// A table that has two more columns where there are iterations. Its shares are then of the steady ones.
class SumTable {
 public:
  SumTable(const std::vector<RollUp>& rows, std::vector<std::string> headings)
      : has_iterations_(!rows.empty() && !rows.front().iterations_ns.empty()),
        table_(with_iterations(std::move(headings), ">An iteration", ">Spread")) {
    for (const RollUp& row : rows) whole_ += weight_of(row);
  }

  std::string share_of(double weight) const { return format_percent(whole_ > 0 ? weight / whole_ : 0); }

  void add(std::vector<std::string> cells, const std::vector<int64_t>& iterations_ns) {
    const Distribution time = spread_of(iterations_ns);
    table_.add(with_iterations(std::move(cells), format_duration(time.median_ns),
                               time.count > 1 ? format_duration(time.spread_ns) : "-"));
  }

  void print() const { table_.print(); }

 private:
  // The name stays last.
  std::vector<std::string> with_iterations(std::vector<std::string> cells, const std::string& median,
                                           const std::string& spread) const {
    if (has_iterations_) cells.insert(cells.end() - 1, {median, spread});
    return cells;
  }

  bool has_iterations_;
  Table table_;
  double whole_ = 0;
};

// A step is shown by the pass that has its values.
std::string pass_to_show(const Reader& reader, const Timing& timing, const Totals& totals) {
  const Id pass = totals.telling_pass();
  if (pass == 0) return "-";
  return std::to_string(timing.has_repeats ? timing.step_of(reader.pass(pass).launch)->pass : pass);
}

// The slowest rows are kept, in the tree's order. No row is slower than the one that holds it.
size_t print_tree(const Reader& reader, const Timing& timing, const std::vector<RollUp>& modules, RollUpBy by,
                  const BreakdownOptions& options) {
  const std::vector<ModuleTime> tree = module_tree(modules, options.folds_numbers);
  std::vector<const ModuleTime*> shown;
  shown.reserve(tree.size());
  for (const ModuleTime& module : tree) shown.push_back(&module);
  std::ranges::stable_sort(shown, std::greater{}, [](const ModuleTime* row) { return weight_of(*row); });
  shown.resize(std::min(shown.size(), options.most_rows));
  std::ranges::sort(shown);
  SumTable table(modules,
                 {">Pass", ">Total", ">Share", ">Self", ">Passes", by == RollUpBy::Module ? "Module" : "Name"});
  for (const ModuleTime* module : shown) {
    table.add({pass_to_show(reader, timing, module->totals), format_duration(module->total_ns),
               table.share_of(weight_of(*module)), module->self_ns > 0 ? format_duration(module->self_ns) : "-",
               std::to_string(module->totals.passes), std::string(2 * module->depth, ' ') + module->name},
              module->iterations_ns);
  }
  table.print();
  return tree.size() - shown.size();
}

void note_what_is_missing(const std::vector<RollUp>& rows, RollUpBy by) {
  if (rows.size() != 1 || rows.front().name != kNoName) return;
  if (by == RollUpBy::Module)
    print_note("the capture names no modules; they come from PyTorch, and are in a trace that was taken with_stack");
  if (by == RollUpBy::Operator || by == RollUpBy::NestedOperator)
    print_note(
        "the capture names no operators; they come from a framework, and are in a trace that covers the CPU too");
  if (by == RollUpBy::Line || by == RollUpBy::NestedLine)
    print_note("the capture has none of your lines; a trace has them if it was taken with_stack");
}

}  // namespace

std::string format_percent(double share) { return fmt::format("{:.1f}%", share * 100); }

Json to_json(const Distribution& time) {
  if (time.count == 0) return {};
  return Json::object({{"count", time.count},
                       {"median_ns", time.median_ns},
                       {"spread_ns", time.count > 1 ? Json(time.spread_ns) : Json()},
                       {"min_ns", time.min_ns},
                       {"max_ns", time.max_ns}});
}

size_t print_roll_up(const Reader& reader, const Timing& timing, RollUpBy by, const BreakdownOptions& options,
                     const Progress& progress) {
  std::vector<RollUp> rows = sum_with_iterations(reader, timing, by, progress);
  note_what_is_missing(rows, by);
  if (is_tree(by)) return print_tree(reader, timing, rows, by, options);
  std::ranges::stable_sort(rows, std::greater{}, [](const RollUp& row) { return weight_of(row); });
  SumTable table(rows, {">Pass", ">Time", ">Share", ">Passes", "Name"});
  const size_t shown = std::min(rows.size(), options.most_rows);
  for (const RollUp& row : std::span(rows).first(shown)) {
    const Launch& launch = reader.launch(timing.steps[row.steps.front()].launch);
    table.add(
        {pass_to_show(reader, timing, row.totals), format_duration(row.total_ns), table.share_of(weight_of(row)),
         std::to_string(row.totals.passes), by == RollUpBy::Kernel ? short_kernel_name(reader, launch) : row.name},
        row.iterations_ns);
  }
  table.print();
  return rows.size() - shown;
}

JsonMembers roll_up_json(const Reader& reader, const Timing& timing, RollUpBy by, const BreakdownOptions& options,
                         const Progress& progress) {
  const std::vector<RollUp> sums = sum_with_iterations(reader, timing, by, progress);
  std::vector<Json> rows;
  for (const RollUp& row : sums) {
    rows.push_back(Json::object({{"name", row.name},
                                 {"steps", row.steps.size()},
                                 {"total_ns", row.total_ns},
                                 {"share", row.share},
                                 {"pass_count", row.totals.passes},
                                 {"per_iteration", to_json(spread_of(row.iterations_ns))}}));
  }
  if (!is_tree(by)) return {{"roll_up", Json::array(rows)}};
  std::vector<Json> tree;
  for (const ModuleTime& module : module_tree(sums, options.folds_numbers)) {
    tree.push_back(Json::object({{"path", module.path},
                                 {"name", module.name},
                                 {"depth", module.depth},
                                 {"self_ns", module.self_ns},
                                 {"total_ns", module.total_ns},
                                 {"pass_count", module.totals.passes},
                                 {"per_iteration", to_json(spread_of(module.iterations_ns))}}));
  }
  return {{"roll_up", Json::array(rows)}, {"tree", Json::array(tree)}};
}

}  // namespace wg::cli
