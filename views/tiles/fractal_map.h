// Draws fractals twice: where they lie in the matrix in global memory, and in the slots of L0A that they land in.
#pragma once

#include <QWidget>
#include <functional>
#include <memory>

#include "capture/code/tiles/review.h"

namespace wg {

class FractalMap : public QWidget {
 public:
  FractalMap();

  // A null review shows an empty L0A. The fractals of `call` stand out.
  void show_block(std::shared_ptr<const tiles::Review> review, int64_t block, std::optional<size_t> call);
  std::function<void(size_t call)> on_click = [](size_t /*call*/) {};

  struct Square {
    QRectF box;
    QString text;
    QString tooltip;
    std::optional<size_t> call;
    bool wrong = false;
    bool highlighted = false;
  };
  // In order of slot.
  std::vector<Square> slot_squares() const;

 protected:
  bool event(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;

 private:
  // Of the 16 by 8 squares of global memory (0) or of L0A (1).
  QRectF square_at(int part, int64_t row, int64_t column) const;
  QRectF caption_of(int part) const;
  bool is_wide() const { return width() > height() * 3; }
  std::vector<Square> memory_squares() const;
  std::optional<Square> square_under(QPointF point) const;
  QString memory_caption() const;
  void place_window();
  void paint_square(QPainter& painter, const Square& square) const;

  std::shared_ptr<const tiles::Review> review_;
  std::optional<size_t> call_;
  tiles::Slots slots_;
  std::vector<tiles::Move> chosen_;  // The steps of `call_`.
  tiles::Tile origin_;               // Of the part of the operand that is drawn.
};

}  // namespace wg
