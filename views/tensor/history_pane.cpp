#include "views/tensor/history_pane.h"

#include "engine/base/text.h"
#include "views/common/widgets.h"
#include "views/tensor/band_plot.h"
#include "views/tensor/scale_box.h"

namespace wg {
namespace {

// No table is ordered by launch, but the timeline's index is quick to go through.
std::vector<Id> history_candidates(const OpenCapture& capture, Id launch, const Progress& progress) {
  constexpr int64_t kPassesPerLookup = 64;
  constexpr int64_t kPassesPerReport = 65536;
  if (capture.has_repeats() || std::ssize(capture.passes_with_values) * kPassesPerLookup < capture.timing.whole.passes)
    return capture.passes_with_values;
  std::vector<Id> passes;
  int64_t seen = 0;
  capture.timeline.for_each_pass({}, [&](const capture::TimelinePass& pass) {
    if (++seen % kPassesPerReport == 0) progress("Finding the passes", 0, 0);
    if (pass.launch == launch) passes.push_back(pass.id);
  });
  std::ranges::sort(passes);
  return passes;
}

}  // namespace

HistoryPane::HistoryPane(Session& session)
    : session_(session),
      note_(new ElidedLabel({}, "muted")),
      plot_(new BandPlot("history plot")),
      jobs_([this](const QString& message) { note_->setText(message); }) {
  auto* column = make_column(this);
  QHBoxLayout* bar = add_bar(column);
  bar->addWidget(new ScaleBox([this](const ScaleChoice& choice) { plot_->set_scale(choice); }));
  bar->addWidget(note_, 1);
  note_->setObjectName("history note");
  column->addWidget(plot_, 1);
}

void HistoryPane::load() {
  const Selection selection = session_.selection();
  jobs_.cancel();
  // Another of its own points needs no reading.
  const bool is_same_slot = selection.slot == plotted_.slot && selection.moment == plotted_.moment;
  if (plotted_capture_.lock() == session_.capture() && is_same_slot && mark_selection()) return;
  places_.clear();
  plotted_capture_ = session_.capture();
  plotted_ = selection;
  if (!selection.slot) return show_profile({});
  plot_->on_pick = [this, capture = session_.capture(), selection](const capture::ProfilePoint& point) {
    if (capture == session_.capture())
      session_.select({selection.launch, point.pass, selection.slot, selection.moment});
  };
  jobs_.start(
      [capture = session_.capture(), selection](const Progress& progress) {
        return profile_slot(capture->reader, selection.pass, *selection.slot, selection.moment,
                            history_candidates(*capture, selection.launch, progress), progress);
      },
      [this](capture::SlotProfile profile) { show_profile(std::move(profile)); });
}

bool HistoryPane::mark_selection() {
  const auto own = std::ranges::find(places_, session_.selection().pass, &std::pair<Id, int64_t>::first);
  plot_->mark(own != places_.end() ? std::optional(own->second) : std::nullopt);
  return own != places_.end();
}

void HistoryPane::show_profile(capture::SlotProfile profile) {
  const std::vector<capture::ProfilePoint>& points = profile.points;
  const std::string unit = profile.is_by_iteration ? "iteration" : "pass";
  std::string note = "Minimum, mean and maximum in " +
                     counted(std::ssize(points), unit, profile.is_by_iteration ? "iterations" : "passes") + ".";
  const auto faulty = std::ranges::find_if(points, [](const auto& point) { return point.has_nan || point.has_inf; });
  if (faulty != points.end())
    note += std::string(" The first ") + (faulty->has_nan ? "NaN" : "Inf") + " is in " + unit + " " +
            std::to_string(faulty->place) + ".";
  note_->setText(points.empty() ? "No statistics of this slot were kept." : qs(note + " Click one to go there."));
  plot_->set_axis(qs(unit), points.empty() ? 0 : points.front().place, points.empty() ? 0 : points.back().place);
  for (const capture::ProfilePoint& point : points) places_.emplace_back(point.pass, point.place);
  mark_selection();
  plot_->set_points(std::move(profile.points));
}

}  // namespace wg
