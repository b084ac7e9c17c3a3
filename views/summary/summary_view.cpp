#include "views/summary/summary_view.h"

#include <QGridLayout>
#include <QScrollArea>

#include "capture/analysis/time/device.h"
#include "capture/analysis/time/roll_up.h"
#include "engine/base/text.h"
#include "views/common/painting.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

struct Share {
  std::string name;
  double share = 0;
  QColor colour;
};

// Ceilings and sizes are stored as plain numbers.
std::pair<std::string, std::string> readable(std::string_view key, const std::string& value) {
  bool is_number = false;
  const qint64 number = qs(value).toLongLong(&is_number);
  if (!is_number || number < 0) return {std::string(key), value};
  for (const auto& [stored, name, unit] : {std::tuple{"ceiling_bytes_per_second", "memory ceiling", "B/s"},
                                           {"ceiling_fp32_flops_per_second", "fp32 ceiling", "FLOP/s"},
                                           {"ceiling_tensor_flops_per_second", "tensor ceiling", "FLOP/s"}}) {
    if (key == stored) return {name, format_rate(static_cast<double>(number), unit)};
  }
  constexpr std::array kSizes{"shared_bytes_per_multiprocessor", "reserved_shared_bytes_per_block"};
  return {std::string(key), std::ranges::count(kSizes, key) == 0 ? value : format_bytes(number)};
}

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

class SeverityMark : public QWidget {
 public:
  explicit SeverityMark(Severity severity)
      : icon_(severity == Severity::Note
                  ? icon("info", &Theme::muted)
                  : icon("warning", severity == Severity::Fault ? &Theme::fault : &Theme::warning)) {
    setFixedSize(15, 15);
    setAccessibleName(qs(name_of(severity)));
  }

 protected:
  void paintEvent(QPaintEvent* /*event*/) override {
    QPainter painter(this);
    icon_.paint(&painter, rect());
  }

 private:
  QIcon icon_;
};

}  // namespace

SummaryView::SummaryView(Session& shared)
    : View(shared, "Summary"), jobs_([this](const QString& message) {
        add_card(bottlenecks_)->addWidget(make_paragraph(as_sentence(message).toStdString(), "fault"));
      }) {
  auto* content = new QWidget;
  page_ = make_column(content, 8);
  page_->setContentsMargins(10, 10, 10, 10);
  auto* scroll = new QScrollArea;
  scroll->setWidgetResizable(true);
  scroll->setWidget(content);
  make_column(this)->addWidget(scroll);
}

void SummaryView::capture_changed() {
  clear_layout(page_);
  if (shown()->timing.steps.empty()) {
    add_explanation();
  } else {
    add_figures();
  }
  if (shown()->has_kinds) add_breakdown();
  // Wrong values and missing data matter more than speed.
  const bool is_urgent = std::ranges::any_of(shown()->findings, [](const Finding& finding) {
    return finding.severity != Severity::Note && finding.kind != "disturbance";
  });
  if (is_urgent) add_findings();
  page_->addLayout(bottlenecks_ = make_column());
  if (!is_urgent) add_findings();
  if (!shown()->has_kinds) add_kernels();
  add_details();
  page_->addStretch();
  jobs_.start(
      [open = shown()](const Progress& progress) { return list_bottlenecks(open->reader, open->timing, progress); },
      [this](const std::vector<Bottleneck>& bottlenecks) { show_bottlenecks(bottlenecks); });
}

void SummaryView::add_explanation() {
  QVBoxLayout* card = add_card(page_);
  card->addWidget(new ElidedLabel("No passes were captured", "title"));
  QLabel* explanation = make_paragraph(why_no_passes(shown()->reader), "");
  explanation->setObjectName("explanation");
  card->addWidget(explanation);
}

void SummaryView::add_figures() {
  const Timing& timing = shown()->timing;
  auto* row = new QHBoxLayout;
  page_->addLayout(row);
  const auto add = [row](const QString& title, const std::string& figure, const std::string& note) {
    QVBoxLayout* card = add_card(row, 1);
    card->setSpacing(0);
    card->addWidget(new ElidedLabel(title, "heading"));
    card->addWidget(new ElidedLabel(qs(figure), "title"));
    card->addWidget(new ElidedLabel(qs(note), "muted"));
  };
  const int64_t bytes = shown()->buffer_bytes;
  if (!shown()->has_repeats() && timing.typical_run != 0) {
    const Totals& whole = timing.whole;
    const bool is_whole = whole.timed == whole.passes;
    if (whole.timed == 0) {
      add("GPU time", "Disturbed", "no pass has a true time");
    } else {
      add(has_only_spans(shown()->reader) ? "Time" : "GPU time", format_duration(whole.total_ns),
          is_whole ? "the sum of all passes" : "in " + counted(whole.timed, "undisturbed pass", "undisturbed passes"));
    }
    add("Span", format_duration(double(shown()->reader.run(timing.typical_run).duration_ns)),
        shown()->passes_with_values.empty() ? "first pass to last" : "with the snapshots");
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
}

void SummaryView::add_breakdown() {
  if (shown()->timing.total_ns <= 0) return;
  QVBoxLayout* card = add_card(page_);
  card->addWidget(make_label("Where the time goes", "heading"));
  std::vector<Share> shares;
  for (const RollUp& kind : roll_up(shown()->reader, shown()->timing, RollUpBy::Kind))
    shares.push_back({kind.name, kind.share, kind_colour(kind.name)});
  card->addWidget(new ShareBar(std::move(shares)));
}

void SummaryView::add_kernels() {
  constexpr size_t kMostRows = 8;
  constexpr double kLeastShare = 0.002;
  const std::vector<Bundle>& kernels = shown()->kernels;
  if (kernels.empty()) return;
  const double whole_ns = shown()->timing.whole.total_ns;
  QVBoxLayout* card = add_card(page_);
  card->addWidget(make_label(whole_ns > 0 ? "Slowest kernels" : "Commonest kernels", "heading"));
  std::vector<Share> shares;
  for (const Bundle& kernel : kernels) {
    if (whole_ns <= 0 || kernel.totals.total_ns < kLeastShare * whole_ns) break;
    shares.push_back({{}, kernel.totals.total_ns / whole_ns, shown()->colour_of(kernel.launches.front())});
  }
  if (!shares.empty()) card->addWidget(new ShareBar(std::move(shares)));

  auto* grid = new QGridLayout;
  grid->setColumnStretch(0, 1);
  grid->setHorizontalSpacing(18);
  grid->setVerticalSpacing(2);
  card->addLayout(grid);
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
      add(2, "mean " + qs(format_duration(totals.mean_ns())), "muted");
      add(3, qs(format_duration(totals.total_ns)), "");
      add(4, format_share(totals.total_ns / whole_ns), "");
    }
    ++row;
  }
  if (kernels.size() > kMostRows)
    card->addWidget(make_label(QString("and %1 more, in Groups").arg(kernels.size() - kMostRows), "muted"));
}

void SummaryView::add_findings() {
  // The other cards say these already.
  const auto is_said = [](const Finding& finding) {
    return finding.kind == "latency" || finding.kind == "breakdown" || finding.kind == "gpu_time" ||
           finding.kind == "empty";
  };
  if (std::ranges::all_of(shown()->findings, is_said)) return;
  QVBoxLayout* card = add_card(page_);
  card->addWidget(make_label("Findings", "heading"));
  for (size_t i = 0; i < shown()->findings.size(); ++i) {
    const Finding& finding = shown()->findings[i];
    if (is_said(finding)) continue;
    auto* row = new QHBoxLayout;
    row->addWidget(new SeverityMark(finding.severity), 0, Qt::AlignTop);
    auto* words = make_column(nullptr, 1);
    const std::string title = finding.kind == "notice" ? as_sentence(qs(finding.title)).toStdString() : finding.title;
    words->addWidget(make_paragraph(title, finding.severity == Severity::Fault ? "fault" : ""));
    if (!finding.detail.empty())
      words->addWidget(make_paragraph(
          finding.kind == "loss" ? as_sentence(qs(finding.detail)).toStdString() : finding.detail, "muted"));
    row->addLayout(words, 1);
    if (const Selection evidence = shown()->evidence[i]; evidence.launch != 0) {
      const auto follow = [this, evidence] {
        if (evidence.slot) return session().show_element(evidence);
        session().select(evidence);
        session().reveal("Groups");
      };
      row->addWidget(make_link(evidence.slot ? "Show values" : "Select", follow), 0, Qt::AlignTop);
    }
    if (finding.kind == "more_faults")
      row->addWidget(make_link("List them", [this] { session().reveal("Faults"); }), 0, Qt::AlignTop);
    card->addLayout(row);
  }
}

void SummaryView::show_bottlenecks(const std::vector<Bottleneck>& bottlenecks) {
  if (bottlenecks.empty()) return;
  auto* grid = new QGridLayout;
  add_card(bottlenecks_)->addLayout(grid);
  grid->setColumnStretch(1, 1);
  grid->setHorizontalSpacing(12);
  grid->addWidget(make_label("At stake", "heading"), 0, 0, Qt::AlignRight);
  grid->addWidget(make_label("What limits the speed", "heading"), 0, 1);
  for (int row = 1; const Bottleneck& finding : bottlenecks) {
    if (finding.at_stake_ns > 0)
      grid->addWidget(make_label(qs(format_duration(finding.at_stake_ns)), "strong"), row, 0,
                      Qt::AlignRight | Qt::AlignTop);
    QVBoxLayout* words = make_column(nullptr, 1);
    words->addWidget(make_paragraph(finding.title, finding.at_stake_ns > 0 ? "strong" : ""));
    if (const std::string stake = describe_stake(finding); !stake.empty()) words->addWidget(make_paragraph(stake, ""));
    words->addWidget(make_paragraph(finding.evidence + " " + finding.advice, "muted"));
    grid->addLayout(words, row, 1);
    const auto follow = [this, place = Selection{finding.launch, finding.pass}, is_plotted = finding.is_on_roofline] {
      session().select(place);
      session().reveal(is_plotted ? "Roofline" : "Timeline");
    };
    QPushButton* link = make_link(finding.is_on_roofline ? "Roofline" : "Select", follow);
    link->setObjectName(qs(finding.kind));
    grid->addWidget(link, row++, 2, Qt::AlignRight | Qt::AlignTop);
  }
}

void SummaryView::add_details() {
  QVBoxLayout* card = add_card(page_);
  card->addWidget(make_label("Capture", "heading"));
  auto* grid = new QGridLayout;
  grid->setColumnStretch(1, 1);
  grid->setHorizontalSpacing(16);
  grid->setVerticalSpacing(3);
  card->addLayout(grid);
  const auto add = [grid](std::string_view key, std::string_view value) {
    const int row = grid->rowCount();
    grid->addWidget(new ElidedLabel(qs(key).replace('_', ' '), "muted"), row, 0, Qt::AlignTop);
    grid->addWidget(make_paragraph(value, ""), row, 1);
  };
  add("file", shown()->reader.path());
  for (const auto& [key, value] : shown()->reader.info()) std::apply(add, readable(key, value));
}

}  // namespace wg
