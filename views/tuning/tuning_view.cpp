#include "views/tuning/tuning_view.h"

#include <QScrollArea>
#include <QSplitter>
#include <QTreeView>

#include "capture/analysis/time/tuning.h"
#include "engine/base/text.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

std::vector<Row> variant_rows(const TunedGroup& tuning) {
  double longest_ns = 0;
  for (const TunedVariant& variant : tuning.variants) longest_ns = std::fmax(longest_ns, variant.duration_ns);
  std::vector<Row> rows;
  for (size_t i = 0; i < tuning.variants.size(); ++i) {
    const TunedVariant& variant = tuning.variants[i];
    const bool has_time = variant.duration_ns > 0;
    const bool is_faulty = variant.outcome == "wrong" || variant.outcome == "failed";
    Cell name{.text = qs(variant.name), .muted = variant.outcome == "untried", .alarming = is_faulty};
    // A clear swatch keeps the names in line.
    name.swatch = i == tuning.winner ? theme().good : QColor(Qt::transparent);
    Cell time{.text = has_time ? qs(format_duration(variant.duration_ns)) : "–", .muted = !has_time};
    if (has_time && variant.noise_ns >= 0) time.tooltip = time.text + " ± " + qs(format_duration(variant.noise_ns));
    Cell standing{.text = qs(standing_of(tuning, i)), .muted = i != tuning.winner, .alarming = is_faulty};
    if (has_time) standing.bar = variant.duration_ns / longest_ns;
    rows.push_back({{name, time, standing}});
  }
  return rows;
}

}  // namespace

TuningView::TuningView(Session& shared)
    : View(shared, "Tuning"),
      variants_(
          new TableModel({{"Variant, best guess first"}, {"Time", 9, true}, {"Beside the winner", 19, true}}, this)),
      table_(make_table(variants_, variants_->columns())),
      jobs_([this](const QString& message) { body_->show_reason(message); }) {
  table_->setTextElideMode(Qt::ElideMiddle);
  auto* words = new QWidget;
  auto* column = make_column(words, 6);
  column->setContentsMargins(10, 6, 10, 6);
  column->addWidget(why_ = make_paragraph("", ""));
  column->addWidget(details_ = make_paragraph("", "muted"));
  column->addStretch();
  why_->setObjectName("why it won");
  details_->setObjectName("tuning details");
  auto* scroll = new QScrollArea;
  scroll->setWidgetResizable(true);
  scroll->setWidget(words);
  auto* panes = new QSplitter;
  panes->addWidget(table_);
  panes->addWidget(scroll);
  panes->setSizes({6800, 3200});
  make_column(this)->addWidget(body_ = new ContentOrReason(panes));
}

void TuningView::capture_changed() {
  tunings_.reset();
  body_->show_reason("Reading the capture…");
  jobs_.start([capture = shown()](const Progress&) { return read_tunings(capture->reader); },
              [this](std::vector<TunedGroup> tunings) {
                tunings_ = std::move(tunings);
                // A hidden view may be a capture behind the selection.
                if (shown() == session().capture()) selection_changed();
              });
}

void TuningView::selection_changed() {
  if (!tunings_) return;
  if (tunings_->empty() && !shown()->has_tensors())
    return body_->show_reason("This program chose its own kernels.", "Warpglass tunes those of ONNX models.");
  const Id launch = session().selection().launch;
  if (tunings_->empty() || launch == 0) {
    body_->show_reason("No kernel in this capture was tuned.",
                       "Tuning times several variants of each matmul and convolution, and keeps the fastest. "
                       "By default only runs on a GPU are tuned.");
    if (shown()->reader.info("api") == "cpu") return;
    return body_->offer("Set up a run with --tune on", [this] { session().rerun({"--tune", "on"}); });
  }
  const auto tuning = std::ranges::find(*tunings_, shown()->reader.launch(launch).group, &TunedGroup::group);
  tuning == tunings_->end() ? show_no_choice() : show_tuning(*tuning);
}

void TuningView::show_tuning(const TunedGroup& tuning) {
  variants_->set_rows(variant_rows(tuning));
  why_->setText(qs(why_it_won(tuning)));
  QStringList details;
  if (const auto others = std::ranges::count(*tunings_, tuning.tuned_group, &TunedGroup::tuned_group) - 1; others > 0)
    details << qs("The choice is shared with " + counted(others, "group", "groups") + " of the same code.");
  for (const TunedVariant& variant : tuning.variants) {
    if (!variant.reason.empty()) details << qs(variant.name + ": " + variant.reason);
  }
  details_->setText(details.join("\n\n"));
  body_->show_content();
  table_->scrollTo(variants_->index(static_cast<int>(tuning.winner), 0));
}

void TuningView::show_no_choice() {
  body_->show_reason("This group's kernel has no variants to choose from.",
                     qs(counted(std::ssize(*tunings_), "group", "groups") + " in this capture had a choice."));
  const StepTiming* slowest = nullptr;
  for (const StepTiming& step : shown()->timing.steps) {
    const bool is_tuned =
        std::ranges::binary_search(*tunings_, shown()->reader.launch(step.launch).group, {}, &TunedGroup::group);
    if (is_tuned && (slowest == nullptr || step.total_ns > slowest->total_ns)) slowest = &step;
  }
  if (slowest != nullptr)
    body_->offer("Select the slowest of them", [this, launch = slowest->launch] { session().select({launch}); });
}

}  // namespace wg
