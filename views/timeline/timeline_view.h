// The passes of a typical run: a lane to a queue or a thread under its labels and scopes, zoomed with the wheel or
// WASD.
#pragma once

#include "capture/analysis/profile/scope_spans.h"
#include "views/common/jobs.h"
#include "views/common/session.h"

namespace wg {

class TimelineView : public View {
 public:
  // The callback follows a new capture, and a lane's folding and unfolding, which set the minimum height.
  TimelineView(Session& session, std::function<void()> height_changed);

  const TimeRange& visible() const { return visible_; }
  // Where the first label or scope of that name is drawn, if one is.
  QRectF place_of(std::string_view name) const;

 protected:
  void capture_changed() override;
  void range_changed() override { update(); }
  void selection_changed() override;

  bool event(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;
  void wheelEvent(QWheelEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseReleaseEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;

 private:
  // A strip across the timeline. `Work` is a lane's own passes and events.
  struct Band {
    enum class Kind { Iterations, Labels, Scopes, Work };

    Kind kind = Kind::Work;
    size_t lane = 0;
    int depth = 0;
    int top = 0;
    int height = 0;
    QString title;       // In the gutter.
    bool folds = false;  // Whether a click on the title folds or unfolds the lane.
  };

  struct LaneState {
    bool is_unfolded = false;
    int first_scope = INT_MAX;  // The depths of scopes that have been met, less those that only repeat the labels.
    int end_scope = 0;
  };

  // What lies under the pointer.
  struct Hit {
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    QString description;
    std::function<void()> choose;
  };

  // Places, in timeline_bands.cpp.
  capture::Viewport viewport() const;
  double x_of(double time_ns) const;
  double time_at(double x) const;
  int row_height() const { return fontMetrics().height() + 3; }
  int ruler_top() const { return std::max(0, -y()); }
  void place_bands();
  void add_rows(Band::Kind kind, size_t lane, int first, int end, int& top);
  const Band* find_band(Band::Kind kind, size_t lane, int depth = 0) const;
  const Band* band_at(double y) const;
  void unfold_to(Band::Kind kind, size_t lane, int depth);
  void scroll_to_pass();
  void set_unfolded(size_t lane, bool is_unfolded);
  QRectF span_rect(int64_t start_ns, int64_t end_ns, const Band& band) const;
  bool has_scope_rows() const;
  void load_scopes();
  void take_scopes(capture::ScopeSpans spans, const TimeRange& range);
  std::span<const capture::ScopeSpan> visible_scopes(const Band& band) const;

  // Hits, in timeline_hits.cpp.
  std::optional<Hit> hit_at(const QPointF& point);
  std::optional<Hit> hit_in(const Band& band, const std::function<bool(int64_t, int64_t)>& is_hit);
  Hit hit_of(const capture::TimelineBlock& block);
  Hit hit_of(const capture::TimelineMark& mark, const Band& band);
  void select_in_place(const Selection& selection);
  QString tooltip_at(const QPointF& point);

  void show_span(double start_ns, double length_ns);
  void fit();
  void show_iteration(const capture::Iteration* iteration);
  void frame(int64_t start_ns, int64_t end_ns, double margin);
  std::optional<std::pair<int64_t, int64_t>> selected_span() const;
  void close_in(bool with_call);
  void zoom(double factor, double x);
  void pan(double pixels);

  // Drawing, in timeline_painting.cpp.
  double tick_step_ns() const;
  std::vector<double> tick_times_ns() const;
  void paint_ruler(QPainter& painter) const;
  void paint_iterations(QPainter& painter, const Band& band) const;
  void paint_labels(QPainter& painter, const Band& band) const;
  void paint_scopes(QPainter& painter, const Band& band) const;
  void paint_events(QPainter& painter, const Band& band) const;
  void paint_blocks(QPainter& painter, const Band& band) const;
  void paint_selection(QPainter& painter) const;
  void paint_range(QPainter& painter) const;

  std::function<void()> height_changed_;
  int gutter_ = 0;
  std::vector<LaneState> lanes_;
  std::vector<Band> bands_;  // From the top down.
  TimeRange visible_;
  std::vector<std::pair<int64_t, int64_t>> iteration_spans_;
  capture::ScopeSpans scopes_;
  TimeRange scopes_asked_;  // The time that they cover, or will once their job is done.
  bool has_too_many_for_scopes_ = false;
  bool stays_in_place_ = false;
  QPointF pressed_at_;
  bool ignores_release_ = false;
  std::optional<TimeRange> dragged_;
  Jobs iteration_jobs_, scope_jobs_, label_jobs_;
};

}  // namespace wg
