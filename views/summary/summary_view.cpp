#include "views/summary/summary_view.h"

#include <QGridLayout>
#include <QScrollArea>

#include "engine/base/text.h"
#include "views/common/painting.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

// One bar split by kind, over a legend of as many kinds as fit.
class ShareBar : public QWidget {
 public:
  explicit ShareBar(std::vector<RollUp> parts) : parts_(std::move(parts)) {
    setFixedHeight(kBarHeight + 6 + fontMetrics().height());
    make_saveable(this, "time.png");
  }

 protected:
  void paintEvent(QPaintEvent* /*event*/) override {
    QPainter painter(this);
    double start = 0;
    int legend_x = 0;
    for (const RollUp& part : parts_) {
      const int left = qRound(start * width());
      start += part.share;
      painter.fillRect(left, 0, std::max(1, qRound(start * width()) - left - 1), kBarHeight, kind_colour(part.name));

      const QString name = qs(part.name) + " ";
      const QString share = format_share(part.share);
      const QRect entry(legend_x + 13, kBarHeight + 6, fontMetrics().horizontalAdvance(name + share) + 2,
                        fontMetrics().height());
      legend_x = entry.right() + 16;
      if (entry.right() > width()) continue;
      painter.fillRect(entry.left() - 13, entry.center().y() - 3, 8, 8, kind_colour(part.name));
      painter.setPen(theme().text);
      painter.drawText(entry, Qt::AlignLeft, name);
      painter.setPen(theme().muted);
      painter.drawText(entry, Qt::AlignRight, share);
    }
  }

 private:
  static constexpr int kBarHeight = 14;
  std::vector<RollUp> parts_;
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

SummaryView::SummaryView(Session& shared) : View(shared, "Summary") {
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
  add_figures();
  add_breakdown();
  add_findings();
  add_details();
  page_->addStretch();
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
  if (timing.bare.count > 0) {
    add("Latency", format_duration(timing.bare.median_ns),
        "median of " + counted(timing.bare.count, "bare run", "bare runs"));
  }
  if (timing.total_ns > 0)
    add("Time in passes", format_duration(timing.total_ns),
        "over " + counted(timing.timed.count, "timed run", "timed runs"));
  const auto& nodes = shown()->reader.nodes();
  add("Passes", std::to_string(timing.steps.size()),
      counted(std::ssize(timing.groups), "group", "groups") +
          (nodes.empty() ? "" : ", " + counted(std::ssize(nodes), "node", "nodes")));
  const auto& buffers = shown()->reader.buffers();
  int64_t bytes = 0;
  for (const Buffer& buffer : buffers) bytes += buffer.size;
  if (bytes > 0) add("Memory", format_bytes(bytes), "in " + counted(std::ssize(buffers), "buffer", "buffers"));
}

void SummaryView::add_breakdown() {
  if (shown()->timing.total_ns <= 0) return;
  QVBoxLayout* card = add_card(page_);
  card->addWidget(make_label("Where the time goes", "heading"));
  card->addWidget(new ShareBar(roll_up(shown()->reader, shown()->timing, RollUpBy::Kind)));
}

void SummaryView::add_findings() {
  QVBoxLayout* card = add_card(page_);
  card->addWidget(make_label("Findings", "heading"));
  for (size_t i = 0; i < shown()->findings.size(); ++i) {
    const Finding& finding = shown()->findings[i];
    // The figures and the bar above say these already.
    if (finding.kind == "latency" || finding.kind == "breakdown") continue;
    auto* row = new QHBoxLayout;
    row->addWidget(new SeverityMark(finding.severity), 0, Qt::AlignTop);
    auto* words = make_column(nullptr, 1);
    const std::string title = finding.kind == "notice" ? as_sentence(qs(finding.title)).toStdString() : finding.title;
    words->addWidget(make_paragraph(title, finding.severity == Severity::Fault ? "fault" : ""));
    if (!finding.detail.empty()) words->addWidget(make_paragraph(finding.detail, "muted"));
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
  if (card->count() == 1) card->addWidget(make_label("Nothing stands out.", "muted"));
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
  for (const auto& [key, value] : shown()->reader.info()) add(key, value);
}

}  // namespace wg
