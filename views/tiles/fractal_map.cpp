#include "views/tiles/fractal_map.h"

#include <QHelpEvent>
#include <QToolTip>
#include <map>

#include "views/common/painting.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace tiles;

constexpr int64_t kRows = 8;
constexpr int64_t kColumns = 16;
constexpr double kMargin = 8;

}  // namespace

FractalMap::FractalMap() {
  setObjectName("fractal map");
  setMinimumSize(240, 120);
  make_saveable(this, "tiles.png");
}

void FractalMap::show_block(std::shared_ptr<const Review> review, int64_t block, std::optional<size_t> call) {
  review_ = std::move(review);
  call_ = call;
  slots_ = review_ ? review_->slots_after(block) : Slots();
  chosen_ = review_ && call ? review_->moves(*call) : std::vector<Move>();
  place_window();
  update();
}

// At the corner of what the block reads, unless that hides where the chosen call starts.
void FractalMap::place_window() {
  origin_ = {};
  if (!review_ || !review_->operand) return;
  const Operand& operand = *review_->operand;
  std::optional<Tile> corner;
  for (const std::optional<Move>& move : slots_) {
    if (!move || move->out_of_range) continue;
    const Tile place = operand.place_of(move->fractal);
    corner = corner ? Tile{std::min(corner->row, place.row), std::min(corner->column, place.column)} : place;
  }
  origin_ = corner.value_or(Tile());
  if (!chosen_.empty() && !chosen_[0].out_of_range) {
    const Tile start = operand.place_of(chosen_[0].fractal);
    if (start.row < origin_.row || start.row >= origin_.row + kRows) origin_.row = start.row;
    if (start.column < origin_.column || start.column >= origin_.column + kColumns) origin_.column = start.column;
  }
  origin_.row = std::clamp<int64_t>(operand.batch * operand.grid.row - kRows, 0, origin_.row);
  origin_.column = std::clamp<int64_t>(operand.grid.column - kColumns, 0, origin_.column);
}

QRectF FractalMap::caption_of(int part) const {
  const QSizeF room(is_wide() ? width() / 2.0 : width(), is_wide() ? height() : height() / 2.0);
  return {kMargin + (is_wide() ? part * room.width() : 0), is_wide() ? 0 : part * room.height(),
          room.width() - 2 * kMargin, fontMetrics().height() + 5.0};
}

QRectF FractalMap::square_at(int part, int64_t row, int64_t column) const {
  const QRectF caption = caption_of(part);
  const double across = std::floor(caption.width() / kColumns);
  const double down =
      std::min(across, std::floor(((is_wide() ? height() : height() / 2.0) - caption.height() - 2) / kRows));
  return {caption.left() + across * static_cast<double>(column),
          std::floor(caption.bottom()) + down * static_cast<double>(row), across, down};
}

std::vector<FractalMap::Square> FractalMap::slot_squares() const {
  std::vector<Square> squares;
  for (int64_t slot = 0; slot < kSlots; ++slot) {
    Square square{square_at(1, slot / kColumns, slot % kColumns), {}, QString("Slot %1: empty").arg(slot)};
    if (const std::optional<Move>& move = slots_.at(slot)) {
      square.text = QString::number(move->fractal);
      square.tooltip = QString("Slot %1: fractal %2, from line %3")
                           .arg(slot)
                           .arg(move->fractal)
                           .arg(review_->calls[move->call].line);
      if (move->overwrites) square.tooltip += "\nIt overwrote another.";
      if (move->out_of_range) square.tooltip += "\nIt is outside the operand.";
      square.call = move->call;
      square.wrong = move->overwrites || move->out_of_range;
    }
    square.highlighted = std::ranges::count(chosen_, slot, &Move::slot) > 0;
    squares.push_back(square);
  }
  return squares;
}

std::vector<FractalMap::Square> FractalMap::memory_squares() const {
  std::vector<Square> squares;
  if (!review_ || !review_->operand) return squares;
  const Operand& operand = *review_->operand;
  std::map<int64_t, Move> landed;
  for (const std::optional<Move>& move : slots_) {
    if (move) landed[move->fractal] = *move;
  }
  for (const Move& move : chosen_) landed[move.fractal] = move;
  const int64_t width = fractal_columns(operand.dtype);
  for (int64_t row = 0; row < std::min(kRows, operand.batch * operand.grid.row); ++row) {
    for (int64_t column = 0; column < std::min(kColumns, operand.grid.column); ++column) {
      const Tile place{origin_.row + row, origin_.column + column};
      const int64_t fractal = operand.fractal_at(place);
      Square square{square_at(0, row, column), QString::number(fractal),
                    QString("Fractal %1: from row %2, column %3")
                        .arg(fractal)
                        .arg(place.row % operand.grid.row * kFractalRows)
                        .arg(place.column * width)};
      if (operand.batch > 1) square.tooltip += QString(" of matrix %1").arg(place.row / operand.grid.row);
      if (const auto move = landed.find(fractal); move != landed.end()) {
        square.tooltip += QString("\nInto slot %1").arg(move->second.slot);
        square.call = move->second.call;
        square.highlighted = square.call == call_;
      }
      squares.push_back(square);
    }
  }
  return squares;
}

QString FractalMap::memory_caption() const {
  if (!review_ || !review_->operand) return "Global memory: give a shape to see the matrix";
  const Operand& operand = *review_->operand;
  if (operand.batch * operand.grid.row <= kRows && operand.grid.column <= kColumns) return "Global memory, by fractal";
  return QString("Part of global memory, from %1row %2, column %3")
      .arg(operand.batch > 1 ? QString("matrix %1, ").arg(origin_.row / operand.grid.row) : "")
      .arg(origin_.row % operand.grid.row * kFractalRows)
      .arg(origin_.column * fractal_columns(operand.dtype));
}

void FractalMap::paint_square(QPainter& painter, const Square& square) const {
  const QRectF box = square.box.adjusted(0, 0, -1, -1);
  // An error is hollow, so that it differs from every call's colour in more than hue.
  const bool is_strong = square.call && !square.wrong && (square.highlighted || !call_);
  QColor fill = blend(theme().base, theme().border, 0.45);
  if (square.call) fill = blend(theme().base, numbered_colour(*square.call), square.wrong ? 0 : is_strong ? 1 : 0.3);
  painter.fillRect(box, fill);
  if (square.wrong || square.highlighted) {
    painter.setPen(square.wrong ? theme().fault : theme().text);
    painter.drawRect(box.adjusted(0, 0, -1, -1));
  }
  painter.setPen(square.wrong ? theme().fault : is_strong ? QColor(kInk) : square.call ? theme().text : theme().muted);
  // A number's last digits are what tell it from its neighbours'.
  if (box.height() >= 8)
    painter.drawText(box, Qt::AlignCenter | Qt::TextDontClip,
                     painter.fontMetrics().elidedText(square.text, Qt::ElideLeft, qRound(box.width())));
}

void FractalMap::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().base);
  const auto used = std::ranges::count_if(slots_, [](const auto& move) { return move.has_value(); });
  const std::array captions = {memory_caption(),
                               QString("L0A: the fractal in each slot, %1 of %2 filled").arg(used).arg(kSlots)};
  painter.setPen(theme().muted);
  for (const int part : {0, 1}) {
    painter.drawText(caption_of(part), Qt::AlignVCenter,
                     fontMetrics().elidedText(captions.at(part), Qt::ElideRight, qRound(caption_of(part).width())));
  }

  std::vector<Square> squares = memory_squares();
  for (Square& square : slot_squares()) squares.push_back(std::move(square));
  qsizetype digits = 1;
  for (const Square& square : squares) digits = std::max(digits, square.text.size());
  const QSizeF size = squares.back().box.size();
  QFont small = font();
  small.setPixelSize(std::clamp(
      static_cast<int>(std::min(size.height() - 3, (size.width() - 3) * 1.5 / static_cast<double>(digits))), 8, 13));
  painter.setFont(small);
  for (const Square& square : squares) paint_square(painter, square);
}

std::optional<FractalMap::Square> FractalMap::square_under(QPointF point) const {
  for (const std::vector<Square>& squares : {memory_squares(), slot_squares()}) {
    const auto found =
        std::ranges::find_if(squares, [point](const Square& square) { return square.box.contains(point); });
    if (found != squares.end()) return *found;
  }
  return std::nullopt;
}

void FractalMap::mousePressEvent(QMouseEvent* event) {
  const std::optional<Square> square = square_under(event->position());
  if (event->button() == Qt::LeftButton && square && square->call) on_click(*square->call);
}

bool FractalMap::event(QEvent* event) {
  if (event->type() != QEvent::ToolTip) return QWidget::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  const std::optional<Square> square = square_under(help->pos());
  QToolTip::showText(help->globalPos(), square ? plain_tooltip(square->tooltip) : QString(), this);
  return true;
}

}  // namespace wg
