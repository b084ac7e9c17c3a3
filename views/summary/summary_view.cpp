#include "views/summary/summary_view.h"

#include <QGridLayout>
#include <QScrollArea>

#include "capture/analysis/memory/memory_words.h"
#include "engine/base/text.h"
#include "views/common/painting.h"
#include "views/common/profiles.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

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
    : View(shared, "Summary"),
      jobs_([this](const QString& message) {
        add_card(bottlenecks_)->addWidget(make_paragraph(as_sentence(message).toStdString(), "fault"));
      }),
      // Groups reads the same, and says what is wrong.
      range_jobs_([](const QString& /*message*/) {}),
      line_jobs_([](const QString& /*message*/) {}),
      leak_jobs_([this](const QString& /*message*/) { session().reveal("Memory"); }) {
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
  for (Jobs* jobs : {&range_jobs_, &line_jobs_, &leak_jobs_}) jobs->cancel();
  if (shown()->timing.steps.empty()) add_explanation();
  page_->addLayout(figures_ = make_column(nullptr, 8));
  // Wrong values and missing data matter more than speed.
  const bool is_urgent = std::ranges::any_of(shown()->findings, [](const Finding& finding) {
    return finding.severity != Severity::Note && finding.kind != "disturbance";
  });
  if (is_urgent) add_findings();
  page_->addLayout(lines_ = make_column());
  page_->addLayout(bottlenecks_ = make_column());
  if (!is_urgent) add_findings();
  offer_emulation();
  page_->addLayout(kernels_ = make_column());
  add_details();
  page_->addStretch();
  jobs_.start(
      [open = shown()](const Progress& progress) {
        return std::pair(list_bottlenecks(open->reader, open->timing, progress),
                         open->profiles->stacks_of_gaps(progress));
      },
      [this](const std::pair<std::vector<Bottleneck>, std::map<std::string, Id>>& found) {
        show_bottlenecks(found.first, found.second);
      });
}

void SummaryView::add_explanation() {
  QVBoxLayout* card = add_card(page_);
  card->addWidget(new ElidedLabel("No passes were captured", "title"));
  QLabel* explanation = make_paragraph(why_no_passes(shown()->reader), "");
  explanation->setObjectName("explanation");
  card->addWidget(explanation);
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
    words->addWidget(make_prose(title, finding.severity == Severity::Fault ? "fault" : ""));
    // These name the command that their links stand for.
    if (!finding.detail.empty() && finding.kind != "memory" && finding.kind != "more_faults")
      words->addWidget(
          make_prose(finding.kind == "loss" ? as_sentence(qs(finding.detail)).toStdString() : finding.detail, "muted"));
    words->addStretch();
    row->addLayout(words, 1);
    QVBoxLayout* links = make_column();
    for (QWidget* link : links_of(i)) links->addWidget(link, 0, Qt::AlignRight);
    links->addStretch();
    row->addLayout(links);
    card->addLayout(row);
  }
}

std::vector<QWidget*> SummaryView::links_of(size_t index) {
  const Finding& finding = shown()->findings[index];
  const Selection evidence = shown()->evidence[index];
  const ListedFault* listed = evidence.fault ? &shown()->faults[*evidence.fault] : nullptr;
  std::vector<QWidget*> links;
  const auto add = [&links](const char* text, const std::function<void()>& clicked) {
    links.push_back(make_link(text, clicked));
  };
  if (listed != nullptr && (listed->seen == ListedFault::Seen::Values ? shown()->has_stacks : !listed->source.empty()))
    add("Show line", [this, fault = evidence.fault.value_or(0)] { session().show_line_of_fault(fault); });
  if (finding.kind == "leak") add("Show line", [this, title = finding.title] { show_line_of_leak(title); });
  if (evidence.launch != 0 && evidence.slot) {
    add("Show values", [this, evidence] { session().show_element(evidence); });
  } else if (evidence.launch != 0) {
    add(listed != nullptr ? "Details" : "Select", [this, evidence] {
      session().select(evidence);
      session().reveal(evidence.fault ? "Faults" : "Groups");
    });
  }
  if (shown()->has_allocations &&
      (finding.kind == "out_of_memory" || finding.kind == "leak" || finding.kind == "memory"))
    add("Show memory", [this] { session().reveal("Memory"); });
  if (finding.kind == "more_faults") add("List them", [this] { session().reveal("Faults"); });
  return links;
}

void SummaryView::show_line_of_leak(const std::string& title) {
  leak_jobs_.start(
      [open = shown(), title](const Progress&) {
        for (const GrowingLine& leak : find_large_leaks(open->reader)) {
          if (headline(leak) == title && !leak.owner.source.empty()) return leak.owner.stack;
        }
        return Id{0};
      },
      [this](Id stack) {
        if (shown() == session().capture()) stack != 0 ? session().show_stack(stack) : session().reveal("Memory");
      });
}

// A model's kernels are Warpglass's own, and are judged by the reference.
void SummaryView::offer_emulation() {
  if (!shown()->could_emulate() || shown()->has_tensors()) return;
  auto* row = new QHBoxLayout;
  row->addWidget(make_paragraph("Races and overruns have not been looked for.", ""), 1);
  row->addWidget(make_link("Check the kernels", [this] { session().emulate(); }));
  add_card(page_)->addLayout(row);
}

void SummaryView::show_bottlenecks(const std::vector<Bottleneck>& bottlenecks,
                                   const std::map<std::string, Id>& stacks) {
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
    words->addWidget(make_prose(finding.title, finding.at_stake_ns > 0 ? "strong" : ""));
    if (const std::string stake = describe_stake(finding); !stake.empty()) words->addWidget(make_prose(stake, ""));
    words->addWidget(make_prose(finding.evidence + " " + finding.advice, "muted"));
    grid->addLayout(words, row, 1);
    const auto follow = [this, place = Selection{finding.launch, finding.pass}, is_plotted = finding.is_on_roofline] {
      session().select(place);
      session().reveal(is_plotted ? "Roofline" : "Timeline");
    };
    QPushButton* link = make_link(finding.is_on_roofline ? "Roofline" : "Select", follow);
    link->setObjectName(qs(finding.kind));
    QVBoxLayout* links = make_column();
    links->addWidget(link, 0, Qt::AlignRight);
    if (!finding.lines.empty()) {
      const auto known = finding.is_on_roofline ? stacks.end() : stacks.find(finding.lines.front().source);
      const auto show_line = [this, place = Selection{finding.launch, finding.pass},
                              stack = known == stacks.end() ? 0 : known->second] {
        session().select(place);
        stack != 0 ? session().show_stack(stack) : session().reveal("Source");
      };
      links->addWidget(make_link("Show line", show_line), 0, Qt::AlignRight);
    }
    links->addStretch();
    grid->addLayout(links, row++, 2);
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
