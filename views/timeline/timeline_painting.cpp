// How the timeline is drawn.
#include <QPaintEvent>

#include "engine/base/text.h"
#include "views/common/painting.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"
#include "views/timeline/timeline_view.h"

namespace wg {
namespace {

constexpr int kLeastTickGap = 90;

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
  if (!shown() || lanes_.empty()) return painter.drawText(rect(), Qt::AlignCenter, "No pass was timed.");
  for (const double time_ns : tick_times_ns())
    painter.fillRect(qRound(x_of(time_ns)), 0, 1, height(), blend(theme().base, theme().border, 0.6));
  for (const Band& band : bands_) {
    if (band.top > event->rect().bottom() || band.top + band.height < event->rect().top()) continue;
    const bool is_work = band.kind == Band::Kind::Work;
    painter.setPen(band.folds ? theme().accent : is_work ? theme().text : theme().muted);
    painter.drawText(QRect(8, band.top, gutter_ - 10, band.height - 2), Qt::AlignVCenter | Qt::TextSingleLine,
                     band.title);
    switch (band.kind) {
      case Band::Kind::Iterations: paint_iterations(painter, band); break;
      case Band::Kind::Labels: paint_labels(painter, band); break;
      case Band::Kind::Scopes: paint_scopes(painter, band); break;
      case Band::Kind::Work: paint_events(painter, band); paint_blocks(painter, band);
    }
  }
  painter.setClipRect(gutter_ - 2, 0, width(), height());
  paint_selection(painter);
  painter.setClipping(false);
  paint_ruler(painter);
  paint_range(painter);
  if (!shown()->timeline.is_damaged()) return;
  painter.setPen(theme().fault);
  painter.drawText(rect(), Qt::AlignCenter, "The capture's index is damaged. `warpglass index` makes it anew.");
}

double TimelineView::tick_step_ns() const {
  return std::max(1.0, round_step(time_at(gutter_ + kLeastTickGap) - visible_.start_ns));
}

std::vector<double> TimelineView::tick_times_ns() const {
  const auto origin_ns = static_cast<double>(shown()->origin_ns());
  const double first = std::ceil((visible_.start_ns - origin_ns) / tick_step_ns());
  std::vector<double> times_ns;
  for (int tick = 0; tick * kLeastTickGap < width(); ++tick) {
    if (const double time_ns = origin_ns + (first + tick) * tick_step_ns(); time_ns <= visible_.end_ns)
      times_ns.push_back(time_ns);
  }
  return times_ns;
}

void TimelineView::paint_ruler(QPainter& painter) const {
  const double step_ns = tick_step_ns();
  // The unit follows the step, unless the times would then have more digits before the point than can be read.
  const double scale_ns = std::max(step_ns, (visible_.end_ns - double(shown()->origin_ns())) / 1000);
  const auto [unit_ns, unit] = scale_ns >= 1e8   ? std::pair{1e9, " s"}
                               : scale_ns >= 1e5 ? std::pair{1e6, " ms"}
                               : scale_ns >= 1e2 ? std::pair{1e3, " µs"}
                                                 : std::pair{1.0, " ns"};
  painter.fillRect(0, ruler_top(), width(), row_height() + 1, theme().base);
  painter.setPen(theme().muted);
  int free_x = 0;
  for (const double time_ns : tick_times_ns()) {
    const int x = qRound(x_of(time_ns));
    const QString text = QString::number((time_ns - double(shown()->origin_ns())) / unit_ns, 'g', 15) + unit;
    const int right = x + 4 + fontMetrics().horizontalAdvance(text);
    if (x < free_x) continue;
    painter.fillRect(x, ruler_top() + 3, 1, row_height() - 2, theme().border);
    if (right < width()) painter.drawText(x + 4, ruler_top() + fontMetrics().ascent() + 2, text);
    free_x = right + 4;
  }
}

void TimelineView::paint_iterations(QPainter& painter, const Band& band) const {
  double painted_x = 0;
  for (size_t i = 0; i < iteration_spans_.size(); ++i) {
    const auto [start_ns, end_ns] = iteration_spans_[i];
    if (double(end_ns) <= visible_.start_ns || double(start_ns) >= visible_.end_ns) continue;
    const QRectF box = span_rect(start_ns, end_ns, band);
    if (box.right() <= painted_x) continue;
    painted_x = box.right();
    const capture::Iteration& iteration = shown()->iterations.all[i];
    painter.fillRect(box, blend(theme().base, iteration.is_steady() ? theme().good : theme().warning, 0.2));
    if (!has_room_for_name(painter, box)) continue;
    QStringList facts{QString::number(iteration.number)};
    if (iteration.count > 1) facts[0] += QString("–%1").arg(iteration.number + iteration.count - 1);
    facts << qs(format_duration(double(iteration.wall_ns))) << qs(name_of(iteration.phase));
    painter.setPen(theme().text);
    painter.drawText(box.adjusted(4, 0, 0, 0), Qt::AlignVCenter,
                     shortened(facts.join("  ·  "), fontMetrics(), qRound(box.width()) - 6));
  }
}

void TimelineView::paint_labels(QPainter& painter, const Band& band) const {
  // A graph's labels are the paths of its modules.
  const bool are_paths = shown()->has_tensors();
  for (const capture::TimelineMark& label : shown()->timeline.labels(viewport(), band.lane, band.depth)) {
    const QRectF box = span_rect(label.start_ns, label.end_ns, band);
    painter.fillRect(box, blend(theme().base, theme().muted, 0.2));
    if (has_room_for_name(painter, box))
      draw_name(painter, box, are_paths ? last_part(qs(label.name)) : qs(label.name), theme().text);
  }
}

void TimelineView::paint_scopes(QPainter& painter, const Band& band) const {
  if (has_too_many_for_scopes_ && band.depth == lanes_[band.lane].first_scope) {
    painter.setPen(theme().muted);
    painter.drawText(QRect(gutter_ + 4, band.top, width(), band.height), Qt::AlignVCenter, "Zoom in to see them");
  }
  double painted_x = 0;
  for (const capture::ScopeSpan& span : visible_scopes(band)) {
    const QRectF box = span_rect(span.start_ns, span.end_ns, band);
    if (box.right() <= painted_x) continue;
    painted_x = box.right();
    const bool is_module = span.scope->kind == capture::ScopeKind::Module;
    const QColor hue = span.scope->kind == capture::ScopeKind::Range ? theme().muted
                       : span.is_backward                            ? theme().keyword
                                                                     : theme().accent;
    painter.fillRect(box, blend(theme().base, hue, is_module ? 0.26 : 0.14));
    if (has_room_for_name(painter, box)) draw_name(painter, box, qs(span.scope->name), theme().text);
  }
}

void TimelineView::paint_events(QPainter& painter, const Band& band) const {
  for (const capture::TimelineMark& event : shown()->timeline.events(viewport(), band.lane)) {
    const QRectF box = span_rect(event.start_ns, event.end_ns, band).adjusted(0, 3, 0, -3);
    const bool starts_work = event.kind == "submit" || event.kind == "launch";
    const double strength = event.kind == "wait" ? 0.2 : (has_room_for_name(painter, box) ? 0.4 : 0.8);
    painter.fillRect(box, blend(theme().base, starts_work ? theme().accent : theme().muted, strength));
    if (has_room_for_name(painter, box)) draw_name(painter, box, qs(event.name), theme().text);
  }
}

void TimelineView::paint_blocks(QPainter& painter, const Band& band) const {
  const capture::Reader& reader = shown()->reader;
  for (const capture::TimelineBlock& block : shown()->timeline.blocks(viewport(), band.lane)) {
    const capture::Launch& launch = reader.launch(block.longest.launch);
    const QRectF box = span_rect(block.start_ns, block.end_ns, band);
    const QColor colour = shown()->colour_of(launch.id);
    painter.fillRect(box, block.count == 1 ? colour : blend(colour, theme().muted, 0.6));
    if (!shown()->has_repeats() && block.longest.disturbed)
      painter.fillRect(box, QBrush(blend(colour, kInk, 0.25), Qt::BDiagPattern));
    if (block.count > 1 && is_spike(shown()->timing, block.longest))
      painter.fillRect(QRectF(x_of(double(block.longest.start_ns)) - 1, box.top() - 1, 2, 9), theme().text);
    if (has_room_for_name(painter, box))
      draw_name(painter, box, shown()->has_tensors() ? short_name(reader, launch) : qs(launch.name), kInk);
  }
}

// Each is drawn by itself, so that folding hides neither a fault nor the selection.
void TimelineView::paint_selection(QPainter& painter) const {
  const auto box_in = [this](const Band* band, int64_t start_ns, int64_t end_ns) {
    const bool is_shown = band != nullptr && double(end_ns) >= visible_.start_ns && double(start_ns) <= visible_.end_ns;
    return is_shown ? span_rect(start_ns, end_ns, *band) : QRectF();
  };
  const auto box_of = [&](const std::optional<capture::TimelinePass>& pass) {
    return pass ? box_in(find_band(Band::Kind::Work, pass->lane), pass->start_ns, pass->start_ns + pass->duration_ns)
                : QRectF();
  };
  const auto outline = [&](const QRectF& box) {
    if (!box.isNull()) painter.drawRect(box);
  };
  for (const ListedFault& listed : shown()->faults) {
    const QRectF box = box_of(listed.on_timeline);
    if (!box.isNull())
      painter.fillRect(QRectF(box.left(), box.bottom() - 3, std::max(box.width(), 3.0), 3), theme().fault);
  }
  const Selection& selection = session().selection();
  const auto pass = shown()->on_timeline(selection);
  if (!pass || pass->lane >= lanes_.size()) return;
  if (const auto call = shown()->timeline.call_of(*pass); call && call->lane < lanes_.size()) {
    // Far enough out that the line still leaves the view in the right direction.
    const auto x = [this](int64_t time_ns) { return std::clamp(x_of(double(time_ns)), -1e4, 1e4); };
    const Band* caller = find_band(Band::Kind::Work, call->lane);
    const Band* queue = find_band(Band::Kind::Work, pass->lane);
    painter.setPen(QPen(theme().accent, 1.5));
    painter.setRenderHint(QPainter::Antialiasing);
    painter.drawLine(QLineF(x(call->start_ns), caller->top + 3, x(pass->start_ns), queue->top + queue->height - 3));
    painter.setRenderHint(QPainter::Antialiasing, false);
    if (const QRectF box = box_in(caller, call->start_ns, call->end_ns); !box.isNull())
      painter.drawRect(box.adjusted(0, 3, 0, -3));
  }
  painter.setPen(QPen(theme().text, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
  outline(box_of(pass));
  if (const auto span = selected_span(); span && (selection.label || selection.scope_depth)) {
    const Band* band = selection.label
                           ? find_band(Band::Kind::Labels, selection.label->lane, selection.label->depth)
                           : find_band(Band::Kind::Scopes, pass->lane, static_cast<int>(*selection.scope_depth));
    outline(box_in(band, span->first, span->second));
  }
}

void TimelineView::paint_range(QPainter& painter) const {
  const std::optional<TimeRange> range = dragged_ ? dragged_ : session().range();
  if (!range) return;
  const double left = std::max<double>(x_of(range->start_ns), gutter_);
  const double right = std::min<double>(x_of(range->end_ns), width());
  if (left >= right) return;
  QColor tint = theme().accent;
  tint.setAlpha(40);
  painter.fillRect(QRectF(left, 0, right - left, height()), tint);
  // A narrow range's length still stands in full.
  const QString length = qs(format_duration(range->end_ns - range->start_ns));
  const double room = std::max<double>(right - left, fontMetrics().horizontalAdvance(length) + 8);
  const QRectF tag(std::min((left + right - room) / 2, width() - room), ruler_top(), room, row_height());
  painter.fillRect(tag, theme().accent);
  painter.setPen(theme().base);
  painter.drawText(tag, Qt::AlignCenter, length);
}

}  // namespace wg
