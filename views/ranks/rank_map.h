// Ranks against iterations or collectives, coloured by waiting, with a bar of each rank's time beside them.
#pragma once

#include <QWidget>
#include <memory>

#include "capture/analysis/ranks/waiting_map.h"

namespace wg {

class RankMap : public QWidget {
 public:
  struct Content {
    std::shared_ptr<const capture::Job> job;
    capture::WaitingMap map;
    bool is_of_iterations = true;
    std::vector<size_t> blamed;  // Indices into Job::ranks.
  };

  RankMap();

  void set_content(Content content);
  const capture::WaitingMap& map() const { return content_.map; }
  // `rank` is an index into Job::ranks.
  void set_selection(std::optional<size_t> rank, capture::Id pass);
  // The others are dimmed. With none given, all are wanted.
  void set_wanted_columns(std::vector<bool> wanted);
  QRectF box_of(size_t row, size_t column) const;

  static QColor compute_colour();
  static QColor exposed_colour();
  static QColor idle_colour();
  static QColor waiting_colour(double share);
  // The waiting that has the full colour.
  double scale_ns() const { return scale_ns_; }

  std::function<void(size_t rank, capture::Id pass)> on_chosen;

 protected:
  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  bool event(QEvent* event) override;

 private:
  QRectF cells_area() const;
  QRectF bars_area() const;
  // The row, of those that share its pixel, whose rank waits least.
  std::optional<size_t> row_at(double y) const;
  std::optional<size_t> column_at(double x) const;
  size_t rows_together() const;
  bool is_blamed(size_t row) const;
  QString describe_at(const QPointF& point) const;
  void paint_cells(QPainter& painter) const;
  void paint_bars(QPainter& painter) const;
  void paint_axes(QPainter& painter) const;

  Content content_;
  double scale_ns_ = 0;
  std::vector<bool> wanted_;
  std::optional<size_t> selected_row_;
  std::optional<size_t> selected_column_;
};

}  // namespace wg
