// How the timeline is drawn.
#include <QPaintEvent>

#include "engine/base/text.h"
#include "views/common/painting.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"
#include "views/timeline/timeline_view.h"

namespace wg {
namespace {

// Beside the groups that run before and after its own, which has at most two passes in a model.
QString short_name(const capture::Reader& reader, const capture::Launch& launch) {
  const auto neighbour = [&](Id distance) {
    for (const Id id : {launch.id + distance, launch.id + 2 * distance}) {
      if (id >= 1 && id <= std::ssize(reader.launches()) && reader.launch(id).group != launch.group)
        return qs(reader.launch(id).name);
    }
    return QString();
  };
  return telling_parts(qs(launch.name), neighbour(-1), neighbour(1));
}

// Far longer than is usual for its launch. It gets a tick, since it may be much narrower than a pixel.
bool is_spike(const capture::Timing& timing, const capture::TimelinePass& pass) {
  const capture::StepTiming* step = timing.step_of(pass.launch);
  return step != nullptr && !pass.disturbed &&
         double(pass.duration_ns) > 4 * step->time.median_ns + 10 * step->time.spread_ns;
}

}  // namespace

void TimelineView::paintEvent(QPaintEvent* event) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().base);
  painter.setPen(theme().muted);
  if (!shown() || lane_count() == 0) return painter.drawText(rect(), Qt::AlignCenter, "No pass was timed.");
  std::vector<size_t> lanes;
  for (size_t lane = 0; lane < lane_count(); ++lane) {
    if (labels_top(lane) > event->rect().bottom() || lane_tops_[lane] + lane_height() < event->rect().top()) continue;
    lanes.push_back(lane);
    const int depths = shown()->timeline.lanes()[lane].label_depths;
    if (depths > 0) painter.drawText(QRect(8, labels_top(lane), gutter_, row_height()), Qt::AlignVCenter, "labels");
    if (depths > label_depths(lane)) {
      painter.drawText(QRect(8, labels_top(lane) + row_height(), gutter_, row_height()), Qt::AlignVCenter,
                       QString("%1 of %2").arg(label_depths(lane)).arg(depths));
    }
    painter.drawText(QRect(8, lane_tops_[lane], gutter_ - 10, lane_height() - 2), Qt::AlignVCenter | Qt::TextSingleLine,
                     lane_name(lane));
  }
  painter.setClipRect(gutter_ - 2, 0, width(), height());
  paint_ruler(painter);
  for (const size_t lane : lanes) {
    paint_marks(painter, lane);
    paint_blocks(painter, lane);
  }
  paint_selection(painter);
  paint_range(painter);
  if (!shown()->timeline.is_damaged()) return;
  painter.setPen(theme().fault);
  painter.drawText(rect(), Qt::AlignCenter, "The capture's index is damaged. `warpglass index` makes it anew.");
}

void TimelineView::paint_ruler(QPainter& painter) const {
  const auto origin_ns = static_cast<double>(shown()->origin_ns());
  const double step_ns = std::max(1.0, round_step(time_at(gutter_ + 90) - visible_.start_ns));
  // The unit follows the step, so that neighbouring ticks differ however deep the zoom.
  const auto [unit_ns, unit] = step_ns >= 1e8   ? std::pair{1e9, " s"}
                               : step_ns >= 1e5 ? std::pair{1e6, " ms"}
                               : step_ns >= 1e2 ? std::pair{1e3, " µs"}
                                                : std::pair{1.0, " ns"};
  painter.setPen(theme().muted);
  const double first = std::ceil((visible_.start_ns - origin_ns) / step_ns);
  for (int tick = 0; tick * 90 < width(); ++tick) {
    const double time_ns = (first + tick) * step_ns;
    const int x = qRound(x_of(origin_ns + time_ns));
    const QString text = QString::number(time_ns / unit_ns, 'g', 12) + unit;
    painter.fillRect(x, 3, 1, height(), blend(theme().base, theme().border, 0.6));
    if (x + 4 + fontMetrics().horizontalAdvance(text) < width())
      painter.drawText(x + 4, fontMetrics().ascent() + 3, text);
  }
}

void TimelineView::paint_marks(QPainter& painter, size_t lane) const {
  const capture::Timeline& timeline = shown()->timeline;
  for (int depth = 0; depth < label_depths(lane); ++depth) {
    for (const capture::TimelineMark& label : timeline.labels(viewport(), lane, depth)) {
      const QRectF box = label_rect(label, depth);
      painter.fillRect(box, blend(theme().base, theme().muted, 0.2));
      if (has_room_for_name(painter, box))
        draw_name(painter, box, !shown()->reader.nodes().empty() ? last_part(qs(label.name)) : qs(label.name),
                  theme().text);
    }
  }
  for (const capture::TimelineMark& event : timeline.events(viewport(), lane)) {
    const QRectF box = lane_rect(event.start_ns, event.end_ns, lane).adjusted(0, 3, 0, -3);
    const bool starts_work = event.kind == "submit" || event.kind == "launch";
    const double strength = event.kind == "wait" ? 0.2 : (has_room_for_name(painter, box) ? 0.4 : 0.8);
    painter.fillRect(box, blend(theme().base, starts_work ? theme().accent : theme().muted, strength));
    if (has_room_for_name(painter, box)) draw_name(painter, box, qs(event.name), theme().text);
  }
}

void TimelineView::paint_blocks(QPainter& painter, size_t lane) const {
  const capture::Reader& reader = shown()->reader;
  for (const capture::TimelineBlock& block : shown()->timeline.blocks(viewport(), lane)) {
    const capture::Launch& launch = reader.launch(block.longest.launch);
    const QRectF box = lane_rect(block.start_ns, block.end_ns, lane);
    const QColor colour = shown()->colour_of(launch.id);
    painter.fillRect(box, block.count == 1 ? colour : blend(colour, theme().muted, 0.6));
    if (!shown()->has_repeats() && block.longest.disturbed)
      painter.fillRect(box, QBrush(blend(colour, kInk, 0.25), Qt::BDiagPattern));
    if (block.count > 1 && is_spike(shown()->timing, block.longest))
      painter.fillRect(QRectF(x_of(double(block.longest.start_ns)) - 1, box.top() - 1, 2, 9), theme().text);
    if (has_room_for_name(painter, box))
      draw_name(painter, box, !reader.nodes().empty() ? short_name(reader, launch) : qs(launch.name), kInk);
  }
}

// Each is drawn by itself, so that folding hides neither a fault nor the selection.
void TimelineView::paint_selection(QPainter& painter) const {
  const auto box_of = [this](const std::optional<capture::TimelinePass>& pass) {
    const bool is_shown =
        pass && pass->lane < lane_count() && capture::lies_between(*pass, visible_.start_ns, visible_.end_ns);
    return is_shown ? lane_rect(pass->start_ns, pass->start_ns + pass->duration_ns, pass->lane) : QRectF();
  };
  for (const ListedFault& listed : shown()->faults) {
    const QRectF box = box_of(listed.on_timeline);
    if (!box.isNull())
      painter.fillRect(QRectF(box.left(), box.bottom() - 3, std::max(box.width(), 3.0), 3), theme().fault);
  }
  const auto pass = shown()->on_timeline(session().selection());
  if (!pass || pass->lane >= lane_count()) return;
  if (const auto call = shown()->timeline.call_of(*pass); call && call->lane < lane_count()) {
    // Far enough out that the line still leaves the view in the right direction.
    const auto x = [this](int64_t time_ns) { return std::clamp(x_of(double(time_ns)), -1e4, 1e4); };
    painter.setPen(QPen(theme().accent, 1.5));
    painter.setRenderHint(QPainter::Antialiasing);
    painter.drawLine(QLineF(x(call->start_ns), lane_tops_[call->lane] + 3, x(pass->start_ns),
                            lane_tops_[pass->lane] + lane_height() - 2));
    painter.setRenderHint(QPainter::Antialiasing, false);
    if (double(call->end_ns) >= visible_.start_ns && double(call->start_ns) <= visible_.end_ns)
      painter.drawRect(lane_rect(call->start_ns, call->end_ns, call->lane).adjusted(0, 3, 0, -3));
  }
  painter.setPen(QPen(theme().text, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
  if (const QRectF box = box_of(pass); !box.isNull()) painter.drawRect(box);
}

void TimelineView::paint_range(QPainter& painter) const {
  const std::optional<TimeRange> range = dragged_ ? dragged_ : session().range();
  if (!range) return;
  const double left = std::max(x_of(range->start_ns), 0.0);
  const double right = std::min<double>(x_of(range->end_ns), width());
  if (left >= right) return;
  QColor tint = theme().accent;
  tint.setAlpha(48);
  painter.fillRect(QRectF(left, 0, right - left, height()), tint);
  painter.fillRect(QRectF(left, 0, right - left, row_height()), theme().accent);
  painter.setPen(theme().base);
  painter.drawText(QRectF(left, 0, right - left, row_height()), Qt::AlignCenter,
                   qs(format_duration(range->end_ns - range->start_ns)));
}

}  // namespace wg
