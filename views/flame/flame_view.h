// A flame graph: a box to each scope or line, as wide as its time, under the one that holds it.
#pragma once

#include "views/common/jobs.h"
#include "views/common/profiles.h"

class QButtonGroup;

namespace wg {

class ContentOrReason;

class FlameCanvas : public QWidget {
 public:
  explicit FlameCanvas(Session& session);

  void set_tree(std::shared_ptr<const OpenCapture> capture, std::shared_ptr<const ShownTree> tree);
  void follow_selection();
  // Where the first box of that name is drawn, if one is.
  QRectF place_of(const QString& name) const;

 protected:
  bool event(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;

 private:
  struct Box {
    size_t node = 0;
    QRectF area;
  };

  int row_height() const { return fontMetrics().height() + 4; }
  std::vector<Box> boxes() const;
  std::optional<size_t> node_at(const QPointF& point) const;
  QString caption_of(size_t node) const;
  void zoom_to(size_t node);

  Session& session_;
  std::shared_ptr<const OpenCapture> capture_;
  std::shared_ptr<const ShownTree> tree_;
  size_t zoomed_ = 0;  // The node that fills the width.
  std::optional<size_t> selected_;
};

class FlameView : public View {
 public:
  explicit FlameView(Session& session);

 protected:
  void capture_changed() override;
  void range_changed() override { load_tree(); }
  void selection_changed() override { canvas_->follow_selection(); }

 private:
  void load_tree();

  QButtonGroup* subjects_;
  FlameCanvas* canvas_;
  ContentOrReason* body_ = nullptr;
  Jobs jobs_;
};

}  // namespace wg
