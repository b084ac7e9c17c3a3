#include "views/ranks/rank_map.h"

#include <QMouseEvent>
#include <QToolTip>
#include <algorithm>

#include "engine/base/text.h"
#include "views/common/painting.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

QString numbers_of(const IterationRange& column) {
  return column.count() > 1 ? QString("%1–%2").arg(column.first).arg(column.last) : QString::number(column.first);
}

}  // namespace

RankMap::RankMap() {
  setObjectName("rank map");
  setMinimumHeight(fontMetrics().height() * 5);
  make_saveable(this, "ranks.png");
}

QColor RankMap::compute_colour() { return numbered_colour(0); }
QColor RankMap::exposed_colour() { return numbered_colour(1); }
QColor RankMap::idle_colour() { return blend(theme().base, theme().muted, 0.55); }
QColor RankMap::waiting_colour(double share) {
  return blend(blend(theme().base, theme().muted, 0.12), theme().warning, std::clamp(share, 0.0, 1.0));
}

// Start-up takes far longer than the rest, and would leave all that pale.
void RankMap::set_content(Content content) {
  content_ = std::move(content);
  wanted_.clear();
  selected_row_ = selected_column_ = std::nullopt;
  const Job& job = *content_.job;
  std::vector<double> peaks_ns;
  for (size_t column = 0; column < map().columns.size(); ++column) {
    if (content_.is_of_iterations && job.steady.count() > 0 && !job.steady.holds(map().columns[column].first)) continue;
    double& peak_ns = peaks_ns.emplace_back();
    for (const auto& row : map().cells) peak_ns = std::max(peak_ns, row[column].waiting_ns);
  }
  std::ranges::sort(peaks_ns);
  scale_ns_ = peaks_ns.empty() ? 0 : peaks_ns[(peaks_ns.size() - 1) * 19 / 20];
  update();
}

void RankMap::set_selection(std::optional<size_t> rank, Id pass) {
  selected_row_ = selected_column_ = std::nullopt;
  if (const auto found = std::ranges::find(map().ranks, rank); found != map().ranks.end()) {
    selected_row_ = found - map().ranks.begin();
    const std::vector<WaitingMap::Cell>& cells = map().cells[*selected_row_];
    for (size_t column = 0; column < cells.size(); ++column) {
      const bool holds = content_.is_of_iterations ? cells[column].pass <= pass : cells[column].pass == pass;
      if (cells[column].pass != 0 && holds) selected_column_ = column;
    }
  }
  update();
}

void RankMap::set_wanted_columns(std::vector<bool> wanted) {
  wanted_ = std::move(wanted);
  update();
}

QRectF RankMap::cells_area() const {
  const double line = fontMetrics().height();
  const double left = fontMetrics().horizontalAdvance("▸ rank 0000") + 12;
  const double top = line + 8;
  const double tallest = 1.8 * line * static_cast<double>(map().ranks.size());
  return {left, top, std::max((width() - left) * 0.76, 1.0),
          std::clamp(height() - top - 8, 1.0, std::max(tallest, 1.0))};
}

QRectF RankMap::bars_area() const {
  const QRectF cells = cells_area();
  return {cells.right() + 14, cells.top(), std::max(width() - cells.right() - 24, 1.0), cells.height()};
}

QRectF RankMap::box_of(size_t row, size_t column) const {
  const QRectF area = cells_area();
  const QSizeF size(area.width() / static_cast<double>(std::max<size_t>(map().columns.size(), 1)),
                    area.height() / static_cast<double>(map().ranks.size()));
  return {
      area.topLeft() + QPointF(size.width() * static_cast<double>(column), size.height() * static_cast<double>(row)),
      size};
}

size_t RankMap::rows_together() const {
  constexpr double kThinnest = 2;
  return static_cast<size_t>(std::ceil(kThinnest / box_of(0, 0).height()));
}

bool RankMap::is_blamed(size_t row) const { return std::ranges::count(content_.blamed, map().ranks[row]) > 0; }

std::optional<size_t> RankMap::row_at(double y) const {
  const QRectF area = cells_area();
  if (map().ranks.empty() || y < area.top() || y >= area.bottom()) return std::nullopt;
  const size_t under = std::min(static_cast<size_t>((y - area.top()) / box_of(0, 0).height()), map().ranks.size() - 1);
  const size_t first = under / rows_together() * rows_together();
  const auto begin = map().ranks.begin();
  return std::ranges::min_element(begin + first, begin + std::min(first + rows_together(), map().ranks.size()), {},
                                  [&](size_t rank) { return content_.job->ranks[rank].steady.waiting_ns; }) -
         begin;
}

std::optional<size_t> RankMap::column_at(double x) const {
  const QRectF area = cells_area();
  if (map().columns.empty() || x < area.left() || x >= area.right()) return std::nullopt;
  return std::min(static_cast<size_t>((x - area.left()) / box_of(0, 0).width()), map().columns.size() - 1);
}

// Ranks that share a line of pixels show the least waiting among them, so that one straggler is never lost.
void RankMap::paint_cells(QPainter& painter) const {
  const size_t together = rows_together();
  const QSizeF size = box_of(0, 0).size();
  const QPoint gap(size.width() >= 8 ? 1 : 0, size.height() >= 8 ? 1 : 0);
  for (size_t first = 0; first < map().ranks.size(); first += together) {
    const size_t last = std::min(first + together, map().ranks.size()) - 1;
    for (size_t column = 0; column < map().columns.size(); ++column) {
      double waiting_ns = INFINITY;
      for (size_t row = first; row <= last; ++row) {
        if (const WaitingMap::Cell& cell = map().cells[row][column]; cell.pass != 0)
          waiting_ns = std::min(waiting_ns, cell.waiting_ns);
      }
      if (std::isinf(waiting_ns)) continue;
      const QColor colour = waiting_colour(scale_ns_ > 0 ? waiting_ns / scale_ns_ : 0);
      const QRect box(box_of(first, column).topLeft().toPoint(),
                      box_of(last, column).bottomRight().toPoint() - gap - QPoint(1, 1));
      painter.fillRect(box, wanted_.empty() || wanted_[column] ? colour : blend(theme().base, colour, 0.3));
    }
  }
}

void RankMap::paint_bars(QPainter& painter) const {
  const QRectF area = bars_area();
  int64_t longest_ns = 1;
  for (const size_t rank : map().ranks) longest_ns = std::max(longest_ns, content_.job->ranks[rank].steady.wall_ns);
  for (size_t first = 0; first < map().ranks.size(); first += rows_together()) {
    QRectF box = box_of(first, 0);
    const RankTime& time = content_.job->ranks[map().ranks[row_at(box.center().y()).value_or(first)]].steady;
    const double margin = box.height() >= 8 ? box.height() / 5 : 0;
    box = {area.left(), box.top() + margin, 0, box.height() * static_cast<double>(rows_together()) - 2 * margin};
    for (const auto& [time_ns, colour] : {std::pair(time.compute_ns, compute_colour()),
                                          {time.idle_ns(), idle_colour()},
                                          {time.exposed_ns, exposed_colour()}}) {
      box.setWidth(area.width() * static_cast<double>(time_ns) / static_cast<double>(longest_ns));
      painter.fillRect(box, colour);
      box.moveLeft(box.right());
    }
  }
}

void RankMap::paint_axes(QPainter& painter) const {
  const double line = fontMetrics().height();
  const QRectF area = cells_area();
  std::vector<QRectF> taken;
  const auto name_row = [&](size_t row, const QString& mark, const QColor& colour) {
    const QRectF box(0, box_of(row, 0).center().y() - line / 2, area.left() - 8, line);
    if (std::ranges::any_of(taken, [&](const QRectF& other) { return other.intersects(box); })) return;
    taken.push_back(box.adjusted(0, 1, 0, -1));
    painter.setPen(colour);
    painter.drawText(box, Qt::AlignRight | Qt::AlignVCenter,
                     mark + "rank " + QString::number(content_.job->ranks[map().ranks[row]].rank));
  };
  for (size_t row = 0; row < map().ranks.size(); ++row) {
    if (is_blamed(row)) name_row(row, "▸ ", theme().fault);
  }
  if (selected_row_) name_row(*selected_row_, {}, theme().text);
  const auto row_step =
      static_cast<size_t>(box_of(0, 0).height() >= line ? 1 : round_step(1.5 * line / box_of(0, 0).height()));
  for (size_t row = 0; row < map().ranks.size(); row += row_step) name_row(row, {}, theme().muted);

  painter.setPen(theme().muted);
  const QRectF heading(0, 2, area.left() - 8, line);
  painter.drawText(heading, Qt::AlignRight, content_.is_of_iterations ? "iteration" : "call");
  painter.drawText(QRectF(bars_area().left(), 2, bars_area().width(), line), Qt::AlignLeft,
                   content_.job->steady.count() > 0 ? "steady time" : "time");
  if (map().columns.empty()) return;
  const double widest = fontMetrics().horizontalAdvance(QString::number(map().columns.back().first)) + line;
  const auto step = static_cast<size_t>(round_step(std::max(widest / box_of(0, 0).width(), 1.0)));
  for (size_t column = 0; column < map().columns.size(); column += step) {
    const QRectF box(box_of(0, column).center().x() - widest / 2, 2, widest, line);
    if (box.right() < bars_area().left() + line / 2)
      painter.drawText(box, Qt::AlignHCenter, QString::number(map().columns[column].first));
  }
}

void RankMap::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().base);
  if (map().ranks.empty()) return;
  paint_cells(painter);
  paint_bars(painter);
  paint_axes(painter);
  if (!selected_row_ || !selected_column_) return;
  QRectF box = box_of(*selected_row_, *selected_column_);
  box.adjust(0, 0, std::max(4 - box.width(), -1.0), std::max(4 - box.height(), -1.0));
  painter.setPen(QPen(theme().accent, 2));
  painter.drawRect(box);
}

void RankMap::mousePressEvent(QMouseEvent* event) {
  const std::optional<size_t> row = row_at(event->position().y());
  if (event->button() != Qt::LeftButton || !row) return;
  const std::optional<size_t> column = column_at(event->position().x());
  on_chosen(map().ranks[*row], column ? map().cells[*row][*column].pass : 0);
}

QString RankMap::describe_at(const QPointF& point) const {
  const std::optional<size_t> row = row_at(point.y());
  if (!row) return {};
  const Job& job = *content_.job;
  const JobRank& rank = job.ranks[map().ranks[*row]];
  QStringList lines{"Rank " + QString::number(rank.rank) + (rank.host.empty() ? "" : " on " + qs(rank.host))};
  if (const std::optional<size_t> column = column_at(point.x())) {
    const WaitingMap::Cell& cell = map().cells[*row][*column];
    lines << (content_.is_of_iterations ? "Iteration " : "Call ") + numbers_of(map().columns[*column]) + ": " +
                 (cell.pass != 0 ? "waits " + qs(format_duration(cell.waiting_ns)) : "not recorded");
    return lines.join('\n');
  }
  const auto iterations = static_cast<double>(std::max<int64_t>(job.steady.count(), 1));
  if (job.steady.count() > 0) lines << "In one steady iteration:";
  const RankTime& time = rank.steady;
  for (const auto& [name, time_ns] : {std::pair("Compute", time.compute_ns),
                                      {"Idle", time.idle_ns()},
                                      {"Exposed communication", time.exposed_ns},
                                      {"Transfer", time.transfer_ns},
                                      {"Waiting", time.waiting_ns}})
    lines << QString(name) + ": " + qs(format_duration(static_cast<double>(time_ns) / iterations));
  lines << QString("Came last to %1 of %2 collectives").arg(time.last_arrivals).arg(time.calls);
  return lines.join('\n');
}

bool RankMap::event(QEvent* event) {
  if (event->type() != QEvent::ToolTip) return QWidget::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  const QString text = describe_at(help->pos());
  text.isEmpty() ? QToolTip::hideText() : QToolTip::showText(help->globalPos(), plain_tooltip(text), this);
  return true;
}

}  // namespace wg
