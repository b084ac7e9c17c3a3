// The rows of Groups for a capture with no steps, which may have millions of passes.
#include <algorithm>

#include "engine/base/text.h"
#include "views/common/widgets.h"
#include "views/groups/groups_view.h"

namespace wg {
namespace {

using namespace capture;

constexpr size_t kMostRows = 2000;
constexpr size_t kMostChildren = 100;
constexpr size_t kMostChildrenInAll = 20'000;
constexpr ptrdiff_t kPassesAround = 1000;

Cell time_cell(double duration_ns, bool is_known) {
  if (is_known) return {qs(format_duration(duration_ns)), duration_ns};
  return {.text = "disturbed", .tooltip = "Snapshots were taken, or the pass never finished.", .muted = true};
}

// From the column "Passes" on.
void add_totals(std::vector<Cell>& cells, const Totals& totals, double whole_ns, double longest_row_ns) {
  const int64_t disturbed = totals.passes - totals.timed;
  cells.push_back({.text = QString::number(totals.passes),
                   .number = totals.passes,
                   .tooltip = disturbed == 0
                                  ? QString()
                                  : QString("%1 of them are disturbed, and count in no time.").arg(disturbed)});
  cells.push_back(time_cell(totals.total_ns, totals.timed > 0));
  if (totals.timed == 0) return;
  const double share = whole_ns > 0 ? totals.total_ns / whole_ns : 0;
  cells.push_back({.text = format_share(share), .number = share, .bar = totals.total_ns / longest_row_ns});
  cells.push_back(time_cell(totals.mean_ns(), true));
  cells.push_back(time_cell(double(totals.longest_ns), true));
}

// By launch id.
std::vector<bool> matching_launches(const Reader& reader, const QString& text) {
  const auto matches_of = [&](const auto& records) {
    std::vector<bool> matches{false};
    for (const auto& record : records) matches.push_back(qs(record.name).contains(text, Qt::CaseInsensitive));
    return matches;
  };
  const std::vector<bool> groups = matches_of(reader.groups());
  const std::vector<bool> kernels = matches_of(reader.kernels());
  std::vector<bool> matches{false};
  for (const Launch& launch : reader.launches()) matches.push_back(groups[launch.group] || kernels[launch.kernel]);
  return matches;
}

class BundleRows {
 public:
  BundleRows(const OpenCapture& capture, const GroupsQuery& query)
      : capture_(capture),
        by_(query.roll_up ? BundleBy::Kernel : BundleBy::Group),
        totals_(query.range ? capture.timeline.totals_between(query.range->start_ns, query.range->end_ns)
                            : capture.timing.by_launch) {
    const std::vector<bool> matches = matching_launches(capture.reader, query.text);
    for (size_t i = 0; i < totals_.size(); ++i) {
      whole_ns_ += totals_[i].total_ns;
      if (!matches[i + 1]) totals_[i] = {};
    }
  }

  std::vector<Row> rows() {
    const Reader& reader = capture_.reader;
    std::vector<Bundle> bundles = bundle_launches(reader, totals_, by_, kMostRows);
    for (const Bundle& bundle : bundles) longest_ns_ = std::max(longest_ns_, bundle.totals.total_ns);
    const size_t most_children = std::min(kMostChildren, kMostChildrenInAll / std::max<size_t>(bundles.size(), 1));
    std::vector<Row> rows;
    for (Bundle& bundle : bundles) {
      const bool has_one_kernel = bundle.folded == 0 && std::ranges::all_of(bundle.launches, [&](Id launch) {
                                    return rank_of(launch) == rank_of(bundle.launches.front());
                                  });
      const BundleBy inner = has_one_kernel ? BundleBy::Grid : BundleBy::Kernel;
      std::vector<Bundle> parts;
      if (bundle.folded == 0) parts = bundle_launches(reader, totals_, bundle.launches, inner, most_children);
      if (parts.size() == 1) parts.clear();
      Row row = make_row(std::move(bundle), by_, has_one_kernel);
      for (Bundle& part : parts) {
        const bool is_coloured = part.folded == 0 && !has_one_kernel;
        row.children.push_back(make_row(std::move(part), inner, is_coloured));
      }
      rows.push_back(std::move(row));
    }
    return rows;
  }

 private:
  size_t rank_of(Id launch) const { return capture_.kernel_ranks[capture_.reader.launch(launch).kernel]; }

  Row make_row(Bundle bundle, BundleBy by, bool is_coloured) const {
    const Reader& reader = capture_.reader;
    const Launch& first = reader.launch(bundle.launches.front());
    const bool is_rest = bundle.folded > 0;
    const QString name = by == BundleBy::Grid && !is_rest
                             ? (first.grid == kNoExtent ? "no grid" : "grid " + format_extent(first.grid))
                             : qs(name_of(reader, bundle, by));
    const Totals& totals = bundle.totals;
    const auto is_faulty = [&](Id launch) { return capture_.faulty_launches.contains(launch); };
    std::vector<Cell> cells{
        {.text = is_rest ? QString() : QString::number(totals.first_pass),
         .number = is_rest ? INFINITY : double(totals.first_pass),
         .tooltip = QString("Its first pass is %1.").arg(totals.first_pass),
         .muted = true},
        {.text = name,
         .tooltip = by == BundleBy::Group || is_rest ? QString() : qs(reader.kernel(first.kernel).name),
         .muted = is_rest,
         .alarming = std::ranges::any_of(bundle.launches, is_faulty),
         .swatch = is_coloured ? capture_.colour_of(bundle.launches.front()) : QColor()}};
    add_totals(cells, totals, whole_ns_, longest_ns_);
    return {std::move(cells), capture_.at_pass(totals.telling_pass()), {}, std::move(bundle.launches)};
  }

  const OpenCapture& capture_;
  BundleBy by_;
  LaunchTotals totals_;
  double whole_ns_ = 0;
  double longest_ns_ = 1;
};

Row pass_row(const OpenCapture& capture, const TimelinePass& pass) {
  const Launch& launch = capture.reader.launch(pass.launch);
  const Group& group = capture.reader.group(launch.group);
  const bool has_values = std::ranges::binary_search(capture.passes_with_values, pass.id);
  return {{{.text = QString::number(pass.id), .number = pass.id, .muted = true},
           {.text = qs(launch.name),
            .tooltip =
                qs(capture.reader.kernel(launch.kernel).name + (group.name == launch.name ? "" : "\nin " + group.name)),
            .alarming = capture.is_faulty(pass.launch, pass.id),
            .swatch = capture.colour_of(pass.launch)},
           {.text = format_extent(launch.grid), .muted = true},
           pass.disturbed && pass.duration_ns == 0
               ? Cell{.text = "no time", .tooltip = "The pass never finished.", .muted = true}
               : time_cell(double(pass.duration_ns), !pass.disturbed),
           {.text = has_values ? "kept" : "", .muted = true},
           {.text = group.name == launch.name ? QString() : qs(group.name), .muted = true}},
          {pass.launch, pass.id}};
}

std::vector<Row> pass_rows(const OpenCapture& capture, const GroupsQuery& query, Id around) {
  const std::vector<bool> matches = matching_launches(capture.reader, query.text);
  const Timeline& timeline = capture.timeline;
  Timeline::Filter filter{.least_number = timeline.first_pass(), .greatest_number = timeline.last_pass()};
  if (query.range) std::tie(filter.start_ns, filter.end_ns) = std::pair(query.range->start_ns, query.range->end_ns);
  std::vector<bool> is_listed(timeline.last_pass() - timeline.first_pass() + 1);
  ptrdiff_t count = 0;
  ptrdiff_t middle = 0;
  timeline.for_each_pass(filter, [&](const TimelinePass& pass) {
    if (!matches[pass.launch]) return;
    is_listed[pass.id - timeline.first_pass()] = true;
    ++count;
    middle += pass.id < around ? 1 : 0;
  });
  const ptrdiff_t end = std::min(count, std::max(middle, kPassesAround) + kPassesAround);
  const ptrdiff_t first = std::max<ptrdiff_t>(end - 2 * kPassesAround, 0);
  std::vector<Row> rows;
  for (ptrdiff_t at = 0, place = -1; at < std::ssize(is_listed) && place < end; ++at) {
    if (!is_listed[at] || ++place < first - 1) continue;
    const auto pass = timeline.find_pass(timeline.first_pass() + at);
    if (!pass) continue;
    // A row at either end leads on to the passes that are left out.
    const QString rest = place < first ? QString("%1 earlier").arg(first) : QString("%1 later").arg(count - end);
    rows.push_back(place >= first && place < end
                       ? pass_row(capture, *pass)
                       : Row{{{.number = pass->id}, {.text = rest, .muted = true}}, {pass->launch, pass->id}});
  }
  return rows;
}

}  // namespace

std::vector<Column> summed_columns(const OpenCapture& capture, const GroupsQuery& query) {
  const int digits = std::max(3, static_cast<int>(QString::number(capture.timing.whole.passes).size()) + 1);
  if (query.around_pass)
    return {{"#", digits, true}, {"Kernel"}, {"Grid", 10}, {"Time", 9, true}, {"Values", 6}, {"Label", 18}};
  std::vector<Column> columns{{"#", digits, true}, {"Name"}, {"Passes", std::max(digits, 7), true}, {"Time", 9, true}};
  if (capture.timing.whole.timed > 0)
    columns.insert(columns.end(), {{"Share", 10, true}, {"Mean", 8, true}, {"Longest", 8, true}});
  return columns;
}

std::vector<Row> summed_rows(const OpenCapture& capture, const GroupsQuery& query) {
  return query.around_pass ? pass_rows(capture, query, *query.around_pass) : BundleRows(capture, query).rows();
}

}  // namespace wg
