#include "capture/export/page.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "capture/analysis/findings.h"
#include "capture/analysis/time/bottlenecks.h"
#include "capture/analysis/time/gaps.h"
#include "capture/analysis/time/module_tree.h"
#include "capture/analysis/time/timeline.h"
#include "capture/analysis/values/fault_list.h"
#include "capture/analysis/values/faults.h"
#include "capture/analysis/values/site.h"
#include "capture/export/html.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

class ReportPage {
 public:
  ReportPage(const Reader& reader, size_t most_rows, const Progress& progress)
      : reader_(reader),
        most_rows_(most_rows),
        progress_(progress),
        timing_(analyse_timing(reader, progress)),
        iterations_(find_iterations(reader, progress)),
        faults_(list_faults(reader, progress)),
        findings_(list_findings(reader, timing_)) {
    for (const Iteration& one : iterations_.all) {
      if (one.is_steady()) steady_.push_back(&one);
    }
    std::ranges::sort(steady_, {}, [](const Iteration* one) { return wall_ns_of(*one); });
  }

  std::string text() const {
    std::string body = heading() + html::figures(figures()) + problems();
    if (timing_.total_ns > 0) body += bottlenecks() + iteration_chart() + timeline() + tables();
    return html::page(std::filesystem::path(reader_.path()).filename().string(), body + notes());
  }

 private:
  static double wall_ns_of(const Iteration& one) {
    return static_cast<double>(one.wall_ns) / static_cast<double>(std::max<int64_t>(one.count, 1));
  }

  std::string heading() const {
    std::vector<std::string> parts;
    for (const char* key : {"model", "program", "trace", "host", "device", "api", "precision", "weights"}) {
      if (std::string value = reader_.info(key); !value.empty()) parts.push_back(std::move(value));
    }
    return html::paragraph(join(parts, " · "), "muted");
  }

  // "No fault" is said only of what was seen.
  html::Figure verdict() const {
    // The findings add such things as a crash, or running out of memory.
    const auto count = [&](Severity severity) {
      const auto adds = [&](const Finding& one) { return one.severity == severity && !is_listed_fault(one); };
      return faults_.count(severity) + std::ranges::count_if(findings_, adds);
    };
    const int64_t faults = count(Severity::Fault);
    const int64_t warnings = count(Severity::Warning);
    const std::string caption = counted(warnings, "warning", "warnings");
    if (faults > 0) return {counted(faults, "fault", "faults"), caption, "fault"};
    if (!faults_.coverage.has_looked) return {"Not checked", "no values were kept"};
    if (!faults_.coverage.shortfall.empty()) return {"Partly checked", "no fault in that part, " + caption, "warning"};
    return {"No fault", caption, warnings > 0 ? "warning" : "good"};
  }

  std::vector<html::Figure> figures() const {
    std::vector<html::Figure> all{verdict()};
    if (const Distribution& runs = timing_.uninstrumented; runs.count > 0)
      all.push_back({format_duration(runs.median_ns), "a run, the median of " + std::to_string(runs.count)});
    if (!steady_.empty()) {
      const double median_ns =
          (wall_ns_of(*steady_[steady_.size() / 2]) + wall_ns_of(*steady_[(steady_.size() - 1) / 2])) / 2;
      all.push_back({format_duration(median_ns),
                     fmt::format("an iteration, the median of {}", iterations_.count(Iteration::Phase::Steady))});
    }
    if (timing_.has_repeats && timing_.total_ns > 0) {
      all.push_back({format_duration(timing_.total_ns), "in passes, timed one by one"});
    } else if (timing_.whole.timed > 0) {
      all.push_back({format_duration(find_gaps(reader_, timing_.typical_run).busy_ns),
                     "of work, in a span of " + format_duration(timing_.timed.median_ns)});
    }
    all.push_back(
        {std::to_string(timing_.whole.passes),
         fmt::format("{} of {}", timing_.whole.passes == 1 ? "pass" : "passes",
                     counted(std::ssize(bundle_launches(reader_, timing_.by_launch, BundleBy::Kernel, SIZE_MAX)),
                             "kernel", "kernels"))});
    return all;
  }

  // Whether problems() gives it in full.
  bool is_listed_fault(const Finding& finding) const {
    const auto is_same = [&](const Fault& fault) { return fault.kind == finding.kind && fault.pass == finding.pass; };
    return finding.kind == "more_faults" || std::ranges::any_of(faults_.faults, is_same);
  }

  std::string problems() const {
    constexpr size_t kMostFaults = 10;
    std::string text;
    for (const Finding& finding : findings_) {
      if (finding.severity == Severity::Note || is_listed_fault(finding)) continue;
      text += html::card({std::string(name_of(finding.severity)), finding.title, "", "", {finding.detail}});
    }
    PassSites sites(reader_);
    size_t listed = 0;
    for (const Severity severity : {Severity::Fault, Severity::Warning}) {
      for (const Fault& fault : faults_.faults) {
        if (fault.severity != severity || listed == kMostFaults) continue;
        ++listed;
        const std::string operands = fault.operands.empty() ? "" : fmt::format(" There, {}.", format_operands(fault));
        text += html::card({std::string(name_of(severity)),
                            headline(reader_, fault),
                            fmt::format("{}, pass {}", name_of(severity), fault.pass),
                            describe(sites.of(fault.pass, fault.node)),
                            {fault.detail + operands, fault.advice}});
      }
    }
    const int64_t rest =
        faults_.count(Severity::Fault) + faults_.count(Severity::Warning) - static_cast<int64_t>(listed);
    if (rest > 0) text += html::paragraph(fmt::format("and {} more, which `warpglass check` lists", rest), "muted");
    if (faults_.coverage.has_looked && !faults_.coverage.shortfall.empty())
      text += html::paragraph("There may be faults that were not seen: " + faults_.coverage.shortfall, "muted");
    return text.empty() ? text : "<h2>What went wrong</h2>\n" + text;
  }

  std::string bottlenecks() const {
    std::string text;
    for (const Bottleneck& finding : list_bottlenecks(reader_, timing_, progress_)) {
      text += html::card({"",
                          finding.title,
                          finding.at_stake_ns > 0 ? format_duration(finding.at_stake_ns) + " at stake" : "",
                          "",
                          {describe_stake(finding), finding.evidence, finding.advice}});
    }
    return text.empty() ? text : "<h2>What limits the speed</h2>\n" + text;
  }

  // Scaled to the steady ones, which a warm-up would flatten. Of several in one bar, the slowest is shown.
  std::string iteration_chart() const {
    constexpr size_t kMostBars = 250;
    const std::vector<Iteration>& all = iterations_.all;
    if (steady_.empty() || all.size() < 2) return {};
    const double top_ns = std::max(1.25 * wall_ns_of(*steady_.back()), 1.0);
    const size_t stride = (all.size() + kMostBars - 1) / kMostBars;
    const double width = static_cast<double>(stride) / static_cast<double>(all.size());
    std::vector<html::Bar> bars;
    for (size_t first = 0; first < all.size(); first += stride) {
      const std::span some = std::span(all).subspan(first, std::min(stride, all.size() - first));
      const Iteration& one = *std::ranges::max_element(some, {}, wall_ns_of);
      bars.push_back({static_cast<double>(bars.size()) * width + 0.1 * width, 0.8 * width, wall_ns_of(one) / top_ns,
                      fmt::format("{}: {}, {}", one.number, format_duration(wall_ns_of(one)), name_of(one.phase)),
                      !one.is_steady()});
    }
    return "<h2>Iterations</h2>\n" +
           html::paragraph(
               fmt::format("Steady ones take {} to {}.{}", format_duration(wall_ns_of(*steady_.front())),
                           format_duration(wall_ns_of(*steady_.back())),
                           steady_.size() < all.size() ? " Grey ones are set apart, and may be cut off." : ""),
               "muted") +
           html::chart(bars, 90) + html::axis("1", std::to_string(iterations_.count()));
  }

  std::string lane_of(const Timeline& timeline, const Viewport& view, size_t lane) const {
    const double span_ns = view.end_ns - view.start_ns;
    std::vector<html::Bar> bars;
    const auto add = [&](const auto& block, const std::string& name, bool is_muted) {
      const double left = std::max((static_cast<double>(block.start_ns) - view.start_ns) / span_ns, 0.0);
      const double right = std::min((static_cast<double>(block.end_ns) - view.start_ns) / span_ns, 1.0);
      if (right < left) return;
      // A gap parts wide neighbours.
      constexpr double kGap = 0.001;
      bars.push_back({left, right - left - (right - left > 3 * kGap ? kGap : 0), 1,
                      fmt::format("{}{}, {}", name, block.count > 1 ? fmt::format(" and {} more", block.count - 1) : "",
                                  format_duration(static_cast<double>(block.end_ns - block.start_ns))),
                      is_muted});
    };
    for (const TimelineBlock& block : timeline.blocks(view, lane))
      add(block, reader_.launch(block.longest.launch).name, false);
    for (const TimelineMark& mark : timeline.events(view, lane)) add(mark, std::string(mark.name), true);
    if (bars.empty()) return {};
    return fmt::format("<div class=\"lane\"><span>{}</span>{}</div>\n",
                       html::escaped(timeline.lanes()[lane].queue.name), html::chart(bars, 22));
  }

  std::string timeline() const {
    constexpr size_t kMostLanes = 8;
    constexpr int kPixels = 800;
    const Timeline timeline(reader_, timing_.typical_run, progress_);
    std::string title = timing_.has_repeats ? "A timed run" : "The timeline";
    Viewport view{static_cast<double>(timeline.start_ns()), static_cast<double>(timeline.end_ns()), kPixels};
    if (!steady_.empty()) {
      const Iteration& typical = *steady_[steady_.size() / 2];
      const Pass last = reader_.pass(typical.last_pass);
      view.end_ns = static_cast<double>(last.start_ns + last.duration_ns);
      view.start_ns = view.end_ns - wall_ns_of(typical);
      title = fmt::format("Iteration {}, a typical one", typical.number + typical.count - 1);
    }
    if (view.end_ns <= view.start_ns) return {};
    std::vector<std::string> lanes;
    for (size_t lane = 0; lane < timeline.lanes().size(); ++lane) {
      if (timeline.lanes()[lane].queue.is_host) continue;
      if (std::string text = lane_of(timeline, view, lane); !text.empty()) lanes.push_back(std::move(text));
    }
    if (lanes.empty()) return {};
    // The fullest lanes have the longest text.
    const size_t count = lanes.size();
    if (count > kMostLanes) std::ranges::stable_sort(lanes, std::greater{}, &std::string::size);
    lanes.resize(std::min(count, kMostLanes));
    return fmt::format("<h2>{}</h2>\n{}<div class=\"lane\"><span></span>{}</div>\n", title, join(lanes, ""),
                       html::axis("0", format_duration(view.end_ns - view.start_ns))) +
           (count > kMostLanes ? html::paragraph(fmt::format("and {} more queues", count - kMostLanes), "muted") : "");
  }

  static double weight_of(const auto& row) { return steady_weight(row.iterations_ns, row.total_ns); }

  static html::Row row_of(std::string name, int64_t depth, const auto& sum, double whole) {
    html::Row row{std::move(name), depth, whole > 0 ? weight_of(sum) / whole : 0};
    if (std::vector<int64_t> samples_ns = sum.iterations_ns; !samples_ns.empty())
      row.cells.push_back(format_duration(distribution_of(samples_ns).median_ns));
    row.cells.insert(row.cells.end(), {format_duration(sum.total_ns), std::to_string(sum.totals.passes)});
    return row;
  }

  // The heaviest modules at any depth. A parent weighs no less than its child, so it is always among them.
  std::vector<html::Row> heaviest_modules(const std::vector<ModuleTime>& tree, double whole) const {
    std::vector<const ModuleTime*> kept;
    kept.reserve(tree.size());
    for (const ModuleTime& module : tree) kept.push_back(&module);
    std::ranges::stable_sort(kept, std::greater{}, [](const ModuleTime* module) { return weight_of(*module); });
    kept.resize(std::min(kept.size(), most_rows_));
    std::ranges::sort(kept);
    std::vector<html::Row> rows;
    rows.reserve(kept.size());
    for (const ModuleTime* module : kept) rows.push_back(row_of(module->name, module->depth, *module, whole));
    return rows;
  }

  std::string table_by(RollUpBy by, const std::string& name, bool is_open) const {
    std::vector<RollUp> sums = roll_up(reader_, timing_, by, {.iterations = &iterations_}, progress_);
    if (sums.empty() || (sums.size() == 1 && sums.front().name == kNoName)) return {};
    double whole = 0;
    for (const RollUp& sum : sums) whole += weight_of(sum);
    std::vector<std::string> headings{"", "Time", "Passes"};
    if (!sums.front().iterations_ns.empty()) headings.insert(headings.begin() + 1, "An iteration");
    if (by == RollUpBy::Module) {
      const std::vector<ModuleTime> tree = module_tree(sums, false);
      return html::table("Time by " + name, headings, heaviest_modules(tree, whole), tree.size(), is_open);
    }
    std::ranges::stable_sort(sums, std::greater{}, [](const RollUp& sum) { return weight_of(sum); });
    std::vector<html::Row> rows;
    for (const RollUp& sum : std::span(sums).first(std::min(sums.size(), most_rows_))) {
      const Launch& launch = reader_.launch(timing_.steps[sum.steps.front()].launch);
      rows.push_back(row_of(by == RollUpBy::Kernel ? short_kernel_name(reader_, launch) : sum.name, 0, sum, whole));
    }
    return html::table("Time by " + name, headings, rows, sums.size(), is_open);
  }

  std::string table_of_groups() const {
    std::vector<GroupTiming> groups = timing_.groups;
    std::ranges::stable_sort(groups, std::greater{}, &GroupTiming::share);
    const auto rate = [](double figure, const char* unit) { return figure > 0 ? format_rate(figure, unit) : "-"; };
    std::vector<html::Row> rows;
    for (const GroupTiming& group : std::span(groups).first(std::min(groups.size(), most_rows_))) {
      rows.push_back({reader_.group(group.group).name,
                      0,
                      group.share,
                      {format_duration(group.time.median_ns), rate(group.bytes_per_second, "B/s"),
                       rate(group.flops_per_second, "FLOP/s")}});
    }
    return html::table("Time by group", {"", "Median", "Memory", "Arithmetic"}, rows, groups.size(), true);
  }

  std::string tables() const {
    std::string text = table_by(RollUpBy::Module, "module", true);
    text += table_by(RollUpBy::Line, "line", true);
    text += table_by(RollUpBy::Operator, "operator", text.empty());
    return text + (timing_.has_repeats ? table_of_groups() : table_by(RollUpBy::Kernel, "kernel", true));
  }

  std::string notes() const {
    // The figures and the tables show these.
    const std::set<std::string_view> shown{"latency", "gpu_time", "breakdown", "slow_group"};
    std::string text;
    for (const Finding& finding : findings_) {
      if (finding.severity != Severity::Note || shown.contains(finding.kind)) continue;
      text += "<li>" + html::paragraph(finding.title + (finding.detail.empty() ? "" : ". " + finding.detail)) + "</li>";
    }
    if (!text.empty()) text = "<h2>Notes</h2>\n<ul>" + text + "</ul>\n";
    return text;
  }

  const Reader& reader_;
  size_t most_rows_;
  const Progress& progress_;
  Timing timing_;
  Iterations iterations_;
  FaultList faults_;
  std::vector<Finding> findings_;
  std::vector<const Iteration*> steady_;  // The quickest first.
};

}  // namespace

std::string report_page(const Reader& reader, size_t most_rows, const Progress& progress) {
  return ReportPage(reader, most_rows, progress).text();
}

}  // namespace wg::capture
