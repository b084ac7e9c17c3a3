// Summary's cards on time, which follow the range.
#include <fmt/core.h>

#include <QGridLayout>

#include "capture/analysis/time/device.h"
#include "capture/analysis/time/roll_up.h"
#include "engine/base/text.h"
#include "views/common/painting.h"
#include "views/common/profiles.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"
#include "views/summary/summary_view.h"

namespace wg {
namespace {

using namespace capture;

struct Share {
  std::string name;
  double share = 0;
  QColor colour;
};

// One bar split into shares, over a legend of as many as have a name and fit.
class ShareBar : public QWidget {
 public:
  explicit ShareBar(std::vector<Share> parts) : parts_(std::move(parts)) {
    const bool has_legend = !parts_.empty() && !parts_.front().name.empty();
    setFixedHeight(kBarHeight + (has_legend ? 6 + fontMetrics().height() : 0));
    make_saveable(this, "time.png");
  }

 protected:
  void paintEvent(QPaintEvent* /*event*/) override {
    QPainter painter(this);
    double start = 0;
    int legend_x = 0;
    for (const Share& part : parts_) {
      const int left = qRound(start * width());
      start += part.share;
      painter.fillRect(left, 0, std::max(1, qRound(start * width()) - left - 1), kBarHeight, part.colour);

      const QString name = qs(part.name) + " ";
      const QString share = format_share(part.share);
      const QRect entry(legend_x + 13, kBarHeight + 6, fontMetrics().horizontalAdvance(name + share) + 2,
                        fontMetrics().height());
      legend_x = entry.right() + 16;
      if (part.name.empty() || entry.right() > width()) continue;
      painter.fillRect(entry.left() - 13, entry.center().y() - 3, 8, 8, part.colour);
      painter.setPen(theme().text);
      painter.drawText(entry, Qt::AlignLeft, name);
      painter.setPen(theme().muted);
      painter.drawText(entry, Qt::AlignRight, share);
    }
  }

 private:
  static constexpr int kBarHeight = 14;
  std::vector<Share> parts_;
};

QHBoxLayout* add_figure_row(QBoxLayout* column) {
  auto* row = new QHBoxLayout;
  column->addLayout(row);
  return row;
}

void add_figure(QBoxLayout* row, const QString& title, const std::string& figure, const std::string& note) {
  QVBoxLayout* card = add_card(row, 1);
  card->setSpacing(0);
  card->addWidget(new ElidedLabel(title, "heading"));
  card->addWidget(make_label(qs(figure), "title"));
  card->addWidget(new ElidedLabel(qs(note), "muted"));
}

QGridLayout* add_figure_grid(QBoxLayout* card, int stretched_column) {
  auto* grid = new QGridLayout;
  grid->setColumnStretch(stretched_column, 1);
  grid->setHorizontalSpacing(18);
  grid->setVerticalSpacing(2);
  card->addLayout(grid);
  return grid;
}

}  // namespace

void SummaryView::range_changed() {
  if (shown()->timing.steps.empty()) return;
  if (session().range()) {
    range_jobs_.start(
        [open = shown(), range = *session().range()](const Progress&) {
          return bundle_launches(open->reader, open->timeline.totals_between(range.start_ns, range.end_ns),
                                 BundleBy::Kernel, SIZE_MAX);
        },
        [this](const std::vector<Bundle>& kernels) {
          show_range_figures(kernels);
          show_kernels(kernels);
        });
  } else {
    range_jobs_.cancel();
    show_figures();
    show_kernels(shown()->has_kinds ? std::vector<Bundle>() : shown()->kernels);
  }
  if (!shown()->has_stacks || shown()->timing.whole.timed == 0) return line_jobs_.cancel();
  line_jobs_.start([open = shown(), range = session().range()](
                       const Progress& progress) { return slowest_lines(*open, range, progress); },
                   [this](const SlowLines& lines) { show_lines(lines); });
}

void SummaryView::show_figures() {
  const Timing& timing = shown()->timing;
  clear_layout(figures_);
  QHBoxLayout* row = add_figure_row(figures_);
  const auto add = [row](const QString& title, const std::string& figure, const std::string& note) {
    add_figure(row, title, figure, note);
  };
  // Allocations come and go, so their buffers' sum says nothing.
  const int64_t bytes = shown()->has_allocations ? 0 : shown()->buffer_bytes;
  if (!shown()->has_repeats() && timing.typical_run != 0) {
    const Totals& whole = timing.whole;
    const bool is_whole = whole.timed == whole.passes;
    const Iteration* steady = shown()->steady;
    if (steady != nullptr) {
      add("Median iteration", format_duration(double(steady->wall_ns) / double(steady->count)),
          whole.timed == 0 ? "with snapshots"
                           : fmt::format("{} of {} steady", shown()->iterations.count(Iteration::Phase::Steady),
                                         shown()->iterations.count()));
    }
    if (whole.timed == 0) {
      add("GPU time", "Disturbed", "in every pass");
    } else {
      add(has_only_spans(shown()->reader) ? "Time" : "GPU time", format_duration(whole.total_ns),
          is_whole ? "of all passes" : "in " + counted(whole.timed, "undisturbed pass", "undisturbed passes"));
    }
    if (steady == nullptr || bytes == 0)
      add("Span", format_duration(double(shown()->reader.run(timing.typical_run).duration_ns)),
          shown()->passes_with_values.empty() ? "first pass to last" : "with snapshots");
    add("Passes", std::to_string(whole.passes), "of " + counted(std::ssize(shown()->kernels), "kernel", "kernels"));
    if (bytes > 0) add("Buffers", std::to_string(shown()->buffer_count), format_bytes(bytes) + " in all");
    return;
  }
  if (timing.uninstrumented.count > 0) {
    add("Latency", format_duration(timing.uninstrumented.median_ns),
        "median of " + counted(timing.uninstrumented.count, "uninstrumented run", "uninstrumented runs"));
  }
  if (timing.total_ns > 0)
    add("Time in passes", format_duration(timing.total_ns),
        "singly, in " + counted(timing.timed.count, "timed run", "timed runs"));
  const auto& nodes = shown()->reader.nodes();
  add("Passes", std::to_string(timing.steps.size()),
      counted(std::ssize(timing.groups), "group", "groups") +
          (nodes.empty() ? "" : ", " + counted(std::ssize(nodes), "node", "nodes")));
  if (bytes > 0) add("Memory", format_bytes(bytes), "in " + counted(shown()->buffer_count, "buffer", "buffers"));
  if (!shown()->has_kinds || timing.total_ns <= 0) return;
  QVBoxLayout* card = add_card(figures_);
  card->addWidget(make_label("Where the time goes", "heading"));
  std::vector<Share> shares;
  for (const RollUp& kind : roll_up(shown()->reader, timing, RollUpBy::Kind))
    shares.push_back({kind.name, kind.share, kind_colour(kind.name)});
  card->addWidget(new ShareBar(std::move(shares)));
}

void SummaryView::show_range_figures(const std::vector<Bundle>& kernels) {
  Totals whole;
  for (const Bundle& kernel : kernels) whole.add(kernel.totals);
  const TimeRange range = session().range().value_or(TimeRange());
  clear_layout(figures_);
  QHBoxLayout* row = add_figure_row(figures_);
  add_figure(row, "Range", format_duration(range.end_ns - range.start_ns), "the findings are on the whole capture");
  if (whole.timed > 0) add_figure(row, "Time in passes", format_duration(whole.total_ns), "of those in the range");
  add_figure(row, "Passes", std::to_string(whole.passes), "of " + counted(std::ssize(kernels), "kernel", "kernels"));
}

void SummaryView::show_kernels(const std::vector<Bundle>& kernels) {
  constexpr size_t kMostRows = 8;
  constexpr double kLeastShare = 0.002;
  clear_layout(kernels_);
  if (kernels.empty()) return;
  double whole_ns = 0;
  for (const Bundle& kernel : kernels) whole_ns += kernel.totals.total_ns;
  QVBoxLayout* card = add_card(kernels_);
  card->addWidget(make_label(whole_ns > 0 ? "Slowest kernels" : "Commonest kernels", "heading"));
  std::vector<Share> shares;
  for (const Bundle& kernel : kernels) {
    if (whole_ns <= 0 || kernel.totals.total_ns < kLeastShare * whole_ns) break;
    shares.push_back({{}, kernel.totals.total_ns / whole_ns, shown()->colour_of(kernel.launches.front())});
  }
  if (!shares.empty()) card->addWidget(new ShareBar(std::move(shares)));

  QGridLayout* grid = add_figure_grid(card, 0);
  const bool has_room_for_means = window()->width() >= 1200;
  for (int row = 0; const Bundle& kernel : std::span(kernels).first(std::min(kernels.size(), kMostRows))) {
    const Totals& totals = kernel.totals;
    auto* name = new QHBoxLayout;
    add_legend_entry(name, shown()->colour_of(kernel.launches.front()), {});
    name->addWidget(
        make_link(qs(name_of(shown()->reader, kernel, BundleBy::Kernel)), [this, pass = totals.telling_pass()] {
          session().select(shown()->at_pass(pass));
          session().reveal("Groups");
        }));
    name->addStretch();
    grid->addLayout(name, row, 0);
    const auto add = [&](int column, const QString& text, const char* look) {
      grid->addWidget(make_label(text, look), row, column, Qt::AlignRight);
    };
    add(1, qs(counted(totals.passes, "pass", "passes")), "muted");
    if (totals.timed > 0 && whole_ns > 0) {
      if (has_room_for_means) add(2, "mean " + qs(format_duration(totals.mean_ns())), "muted");
      add(3, qs(format_duration(totals.total_ns)), "");
      add(4, format_share(totals.total_ns / whole_ns), "");
    }
    ++row;
  }
  if (kernels.size() > kMostRows)
    card->addWidget(make_label(QString("and %1 more, in Groups").arg(kernels.size() - kMostRows), "muted"));
}

SummaryView::SlowLines SummaryView::slowest_lines(const OpenCapture& capture, const std::optional<TimeRange>& range,
                                                  const Progress& progress) {
  constexpr size_t kMostLines = 5;
  const ShownTree shown(capture, TreeOf::LineCallers, range, {}, progress);
  SlowLines slow{qs(describe_extent(*shown.profile))};
  for (const size_t index : shown.tree.nodes[0].children) {
    const TimeNode& node = shown.tree.nodes[index];
    if (slow.lines.size() == kMostLines || node.kind != TimeNode::Kind::Line || node.total_ns <= 0) continue;
    const ShownScope* scope = capture.profiles->places().path_of(node.sum.scope).innermost;
    std::set<std::string_view> modules;
    for (const auto& [key, leaf] : shown.tree.leaves) {
      size_t top = leaf;
      while (shown.tree.nodes[top].parent != 0) top = shown.tree.nodes[top].parent;
      const ShownScope* own = top == index ? capture.profiles->places().path_of(key[0]).innermost : nullptr;
      if (own != nullptr && !own->path.empty()) modules.insert(own->path);
    }
    const QString where =
        modules.size() > 1 ? QString("%1 modules").arg(modules.size()) : qs(scope == nullptr ? "" : scope->path);
    slow.lines.push_back(
        {qs(node.name), where, node.total_ns, node.total_ns / shown.profile->total_ns, shown.selection_of(index)});
  }
  return slow;
}

void SummaryView::show_lines(const SlowLines& slow) {
  clear_layout(lines_);
  if (slow.lines.empty()) return;
  QVBoxLayout* card = add_card(lines_);
  auto* heading = new QHBoxLayout;
  heading->addWidget(make_label("Slowest lines", "heading"));
  heading->addWidget(new ElidedLabel("in " + slow.extent, "muted"), 1);
  card->addLayout(heading);
  QGridLayout* grid = add_figure_grid(card, 1);
  for (int row = 0; const SlowLines::Line& line : slow.lines) {
    const auto follow = [this, target = line.target] {
      session().select(target);
      session().reveal("Source");
    };
    grid->addWidget(make_link(line.name, follow), row, 0, Qt::AlignLeft);
    grid->addWidget(new ElidedLabel(line.module, "muted"), row, 1);
    grid->addWidget(make_label(qs(format_duration(line.time_ns))), row, 2, Qt::AlignRight);
    grid->addWidget(make_label(format_share(line.share)), row++, 3, Qt::AlignRight);
  }
}

}  // namespace wg
