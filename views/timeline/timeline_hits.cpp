// What lies under the pointer on the timeline, what its tooltip says, and what a click on it selects.
#include <QScopedValueRollback>

#include "engine/base/text.h"
#include "views/common/widgets.h"
#include "views/timeline/timeline_view.h"

namespace wg {
namespace {

QString describe_mark(const capture::TimelineMark& mark) {
  const QString duration = qs(format_duration(double(mark.end_ns - mark.start_ns)));
  if (mark.count > 1) {
    return QString("%1 %2 in %3; the longest is\n")
               .arg(mark.count)
               .arg(mark.kind.empty() ? "labels" : "events", duration) +
           qs(mark.name);
  }
  QStringList facts{qs(mark.kind), duration, mark.bytes > 0 ? qs(format_bytes(mark.bytes)) : QString()};
  facts.removeAll(QString());
  return qs(mark.name) + "\n" + facts.join("  ·  ");
}

QString describe_span(const capture::ScopeSpan& span) {
  const bool has_path = span.scope->kind == capture::ScopeKind::Module && !span.scope->path.empty();
  QString text = qs(has_path ? span.scope->path : span.scope->name) + (span.is_backward ? ", backward\n" : "\n");
  if (span.totals.timed > 0) text += qs(format_duration(span.totals.total_ns)) + " in ";
  return text + qs(counted(span.totals.passes, "pass", "passes"));
}

QString describe_iteration(const capture::Iteration& iteration) {
  const QString which =
      iteration.count == 1
          ? QString("Iteration %1").arg(iteration.number)
          : QString("Iterations %1 to %2").arg(iteration.number).arg(iteration.number + iteration.count - 1);
  return which + ", " + qs(name_of(iteration.phase)) + "\n" + qs(format_duration(double(iteration.wall_ns))) + "  ·  " +
         qs(counted(iteration.pass_count, "pass", "passes")) + "\nClick to make it the range";
}

}  // namespace

// What is one pixel wide could hardly be hit, so a near miss counts where nothing is hit.
std::optional<TimelineView::Hit> TimelineView::hit_at(const QPointF& point) {
  const Band* band = band_at(point.y());
  if (band == nullptr || point.x() < gutter_ - 4) return std::nullopt;
  for (const int slack : {0, 3}) {
    const auto is_hit = [&](int64_t start_ns, int64_t end_ns) {
      if (double(end_ns) < visible_.start_ns || double(start_ns) > visible_.end_ns) return false;
      const QRectF box = span_rect(start_ns, end_ns, *band);
      return point.x() >= box.left() - slack && point.x() <= box.right() + 1 + slack;
    };
    if (std::optional<Hit> hit = hit_in(*band, is_hit)) return hit;
  }
  return std::nullopt;
}

std::optional<TimelineView::Hit> TimelineView::hit_in(const Band& band,
                                                      const std::function<bool(int64_t, int64_t)>& is_hit) {
  const capture::Timeline& timeline = shown()->timeline;
  if (band.kind == Band::Kind::Iterations) {
    for (size_t i = 0; i < iteration_spans_.size(); ++i) {
      const std::pair<int64_t, int64_t> span = iteration_spans_[i];
      if (!is_hit(span.first, span.second)) continue;
      return Hit{span.first, span.second, describe_iteration(shown()->iterations.all[i]),
                 [this, span] { session().set_range(TimeRange::inside(span.first, span.second)); }};
    }
    return std::nullopt;
  }
  if (band.kind == Band::Kind::Scopes) {
    for (const capture::ScopeSpan& span : visible_scopes(band)) {
      if (!is_hit(span.start_ns, span.end_ns)) continue;
      Selection selection = shown()->at_pass(span.totals.telling_pass());
      selection.scope_depth = span.scope->depth;
      return Hit{span.start_ns, span.end_ns, describe_span(span), [this, selection] { select_in_place(selection); }};
    }
    return std::nullopt;
  }
  if (band.kind == Band::Kind::Work) {
    for (const capture::TimelineBlock& block : timeline.blocks(viewport(), band.lane)) {
      if (is_hit(block.start_ns, block.end_ns)) return hit_of(block);
    }
  }
  for (const capture::TimelineMark& mark : band.kind == Band::Kind::Work
                                               ? timeline.events(viewport(), band.lane)
                                               : timeline.labels(viewport(), band.lane, band.depth)) {
    if (is_hit(mark.start_ns, mark.end_ns)) return hit_of(mark, band);
  }
  return std::nullopt;
}

TimelineView::Hit TimelineView::hit_of(const capture::TimelineBlock& block) {
  const capture::TimelinePass& pass = block.longest;
  const capture::Launch& launch = shown()->reader.launch(pass.launch);
  const int64_t duration_ns = block.end_ns - block.start_ns;
  const QString what =
      shown()->has_kinds ? qs(shown()->reader.group(launch.group).kind) : QString("pass %1").arg(pass.id);
  const QString description =
      block.count == 1
          ? qs(launch.name) + "\n" + what + "  ·  " + qs(capture::describe_time(duration_ns, pass.disturbed))
          : QString("%1 passes in %2; the longest, at %3, is\n")
                    .arg(block.count)
                    .arg(qs(format_duration(double(duration_ns))), qs(format_duration(double(pass.duration_ns)))) +
                qs(launch.name);
  return {block.start_ns, block.end_ns, description, [this, pass] { select_in_place({pass.launch, pass.id}); }};
}

TimelineView::Hit TimelineView::hit_of(const capture::TimelineMark& mark, const Band& band) {
  Hit hit{mark.start_ns, mark.end_ns, describe_mark(mark)};
  if (band.kind == Band::Kind::Work) {
    hit.choose = [this, correlation = mark.correlation] {
      if (const auto pass = shown()->timeline.first_pass_of_call(correlation))
        select_in_place({pass->launch, pass->id});
    };
    return hit;
  }
  hit.choose = [this, label = capture::LabelPlace{band.lane, band.depth, mark.start_ns, mark.end_ns}] {
    label_jobs_.start([capture = shown(), label,
                       before = session().selection()](const Progress&) { return capture->at_label(label, before); },
                      [this](const Selection& selection) { select_in_place(selection); });
  };
  return hit;
}

// What was clicked stays under the pointer, though its pass may be out of sight.
void TimelineView::select_in_place(const Selection& selection) {
  const QScopedValueRollback guard(stays_in_place_, true);
  if (shown() == session().capture()) session().select(selection);
}

QString TimelineView::tooltip_at(const QPointF& point) {
  if (const std::optional<Hit> hit = hit_at(point)) return hit->description;
  const Band* band = band_at(point.y());
  if (band != nullptr && point.x() < gutter_ - 4 && band->kind != Band::Kind::Iterations)
    return qs(shown()->timeline.lanes()[band->lane].queue.name);
  return "Wheel or W and S: zoom\nShift+wheel or A and D: pan\nDouble click: zoom to it\nDrag: filter every view\n"
         "Home: fit\nEnd: zoom to the selection\nE: show all depths";
}

}  // namespace wg
