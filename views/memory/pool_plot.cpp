#include "views/memory/pool_plot.h"

#include <QMouseEvent>
#include <QToolTip>

#include "engine/base/text.h"
#include "views/common/painting.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"
#include "views/memory/usage_plot.h"

namespace wg {

PoolPlot::PoolPlot() {
  setObjectName("pool");
  setMinimumWidth(170);
  make_saveable(this, "pool.png");
}

void PoolPlot::set(std::shared_ptr<const capture::Holdings> holdings, const capture::MemorySeries& series) {
  holdings_ = std::move(holdings);
  series_ = series;
  places_.clear();
  for (const capture::HeldMemory& held : holdings_->held) places_.push_back(series.place_of(held.owner));
  update();
}

QRectF PoolPlot::area() const { return QRectF(rect()).adjusted(10, 2 * fontMetrics().height() + 10, -10, -8); }

int PoolPlot::row_count() const { return std::clamp(static_cast<int>(area().height() / 12), 1, 32); }

void PoolPlot::fill_bytes(QPainter& painter, int64_t start, int64_t size, const QColor& colour) const {
  const QRectF plot = area();
  const double rows = row_count();
  const double from = double(start) / double(holdings_->reserved_bytes) * rows;
  const double to = double(start + size) / double(holdings_->reserved_bytes) * rows;
  for (auto row = static_cast<int>(from); row < std::min(to, rows); ++row) {
    const double left = std::round(plot.left() + std::max(from - row, 0.0) * plot.width());
    const double right = std::round(plot.left() + std::min(to - row, 1.0) * plot.width());
    const double top = std::round(plot.top() + row * plot.height() / rows);
    const double bottom = std::round(plot.top() + (row + 1) * plot.height() / rows);
    // Neighbours stay apart where there is room.
    const double parting = right - left > 3 && to - row <= 1 ? 1 : 0;
    painter.fillRect(QRectF(left, top, right - left - parting, bottom - top - 2), colour);
  }
}

void PoolPlot::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().base);
  const capture::Holdings& pool = *holdings_;
  if (pool.reserved_bytes == 0 || area().isEmpty()) return;
  const QRectF line(area().left(), 4, area().width(), fontMetrics().height());
  painter.setPen(theme().text);
  painter.drawText(line, qs("Pool of " + format_bytes(pool.reserved_bytes)));
  painter.setPen(theme().muted);
  QString gaps = qs(format_bytes(pool.gap_bytes()) + " in gaps");
  const QString longer = gaps + qs(", the largest " + format_bytes(pool.largest_gap));
  if (fontMetrics().horizontalAdvance(longer) <= line.width()) gaps = longer;
  painter.drawText(line.translated(0, line.height()), gaps);
  int64_t start = 0;
  for (const capture::PoolSegment& segment : pool.segments) {
    fill_bytes(painter, start, segment.size, blend(theme().base, theme().border, 0.55));
    for (const capture::PoolSegment::Block& block : segment.blocks)
      fill_bytes(painter, start + block.offset, block.size, series_colour(series_, places_[block.held]));
    start += segment.size;
  }
}

PoolPlot::Spot PoolPlot::spot_at(const QPointF& point) const {
  const QRectF plot = area();
  if (plot.isEmpty() || !plot.contains(point)) return {};
  const double row = std::floor((point.y() - plot.top()) / plot.height() * row_count());
  auto offset = static_cast<int64_t>((row + (point.x() - plot.left()) / plot.width()) / row_count() *
                                     double(holdings_->reserved_bytes));
  for (const capture::PoolSegment& segment : holdings_->segments) {
    if (offset >= segment.size) {
      offset -= segment.size;
      continue;
    }
    const auto after = std::ranges::upper_bound(segment.blocks, offset, {}, &capture::PoolSegment::Block::offset);
    const capture::PoolSegment::Block* before = after != segment.blocks.begin() ? &*std::prev(after) : nullptr;
    const int64_t end = before != nullptr ? before->offset + before->size : 0;
    if (before != nullptr && offset < end) return {&segment, before, before->size};
    return {&segment, nullptr, (after != segment.blocks.end() ? after->offset : segment.size) - end};
  }
  return {};
}

void PoolPlot::mouseDoubleClickEvent(QMouseEvent* event) {
  if (const Spot spot = spot_at(event->position()); spot.block != nullptr)
    on_double_click(holdings_->held[spot.block->held].owner.stack);
}

bool PoolPlot::event(QEvent* event) {
  if (event->type() != QEvent::ToolTip) return QWidget::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  const Spot spot = spot_at(help->pos());
  std::vector<std::string> lines;
  if (spot.block != nullptr) {
    const capture::MemoryOwner& owner = holdings_->held[spot.block->held].owner;
    lines = {format_bytes(spot.size) + ", " + std::string(name_of(owner.kind)), describe_scope(owner), owner.source};
  } else if (spot.segment != nullptr) {
    lines = {"A gap of " + format_bytes(spot.size)};
  }
  if (spot.segment != nullptr)
    lines.push_back("In a segment of " + format_bytes(spot.segment->size) + ", with " +
                    format_bytes(spot.segment->used_bytes) + " in use");
  std::erase(lines, "");
  QToolTip::showText(help->globalPos(), plain_tooltip(qs(join(lines, "\n"))), this);
  return true;
}

}  // namespace wg
