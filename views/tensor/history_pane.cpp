#include "views/tensor/history_pane.h"

#include "engine/base/text.h"
#include "views/common/widgets.h"
#include "views/tensor/band_plot.h"
#include "views/tensor/scale_box.h"

namespace wg {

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
  if (!selection.slot) return show_profile({});
  plot_->on_pick = [this, capture = session_.capture(), selection](const capture::ProfilePoint& point) {
    if (capture == session_.capture())
      session_.select({selection.launch, point.pass, selection.slot, selection.moment});
  };
  jobs_.start(
      [capture = session_.capture(), selection](const Progress& progress) {
        return profile_slot(capture->reader, selection.pass, *selection.slot, selection.moment, progress);
      },
      [this](capture::SlotProfile profile) { show_profile(std::move(profile)); });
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
  const auto own = std::ranges::find(points, session_.selection().pass, &capture::ProfilePoint::pass);
  plot_->mark(own != points.end() ? std::optional(own->place) : std::nullopt);
  plot_->set_points(std::move(profile.points));
}

}  // namespace wg
