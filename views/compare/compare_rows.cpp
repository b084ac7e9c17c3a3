#include "views/compare/compare_rows.h"

#include <QPainter>
#include <QStyledItemDelegate>

#include "capture/analysis/diff/value_words.h"
#include "capture/analysis/time/iterations.h"
#include "engine/base/text.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

Cell number_cell(size_t index) {
  return {.text = QString::number(index), .number = static_cast<double>(index), .muted = true};
}

Cell error_cell(const ValueError& error, double tolerance) {
  return {.text = qs(format_error(error)),
          .number = error.error,
          .tooltip = error.evidence == Evidence::Statistics ? "The bytes differ, and only statistics were kept"
                                                            : "Relative L2 error of B against A",
          .muted = error.within(tolerance),
          .alarming = std::isinf(error.error)};
}

QString change_tip(const TimeChange& time) {
  if (time.verdict == TimeVerdict::Unknown) return "Too few undisturbed samples to tell this from noise";
  if (std::isnan(time.change())) return qs(format_time_change(time.change_ns()));
  return QString("%1, %2 the noise of %3")
      .arg(qs(format_time_change(time.change_ns())), time.is_significant() ? "beyond" : "within",
           qs(format_duration(time.noise_ns)));
}

Row match_row(const Compared& compared, size_t index, double longest_ns) {
  const Match& match = compared.diff.alignment.matches[index];
  const TimeChange& time = compared.diff.time.matches[index];
  const auto duration = [&](size_t side) {
    return Cell{.text = time.time_ns[side] > 0 ? qs(format_duration(time.time_ns[side])) : "–",
                .number = time.time_ns[side]};
  };
  const std::vector<Id>& own = match.launches[compared.own_side];
  const size_t side = own.empty() ? 1 - compared.own_side : compared.own_side;
  const Reader& reader = *compared.captures[side];
  const std::optional<ValueError>& error = compared.diff.values.by_match[index];
  const CodeVerdict code = compared.diff.code[index];
  const double significant_ns = time.is_significant() ? time.change_ns() : 0;
  return {{number_cell(index),
           {.text = qs(match.name),
            .swatch = reader.nodes().empty()
                          ? QColor()
                          : kind_colour(reader.group(reader.launch(match.launches[side].front()).group).kind)},
           duration(kA),
           duration(kB),
           {.number = std::ranges::max(time.time_ns), .bar = std::ranges::max(time.time_ns) / longest_ns},
           {.text = qs(match.is_shared() ? format_change(time.change()) : name_of(time.verdict)),
            .number = significant_ns,
            .tooltip = change_tip(time),
            .muted = significant_ns == 0,
            .alarming = significant_ns > 0},
           {.text = qs(format_passes(match)),
            .number = static_cast<double>(match.added() - match.removed()),
            .muted = match.added() + match.removed() == 0},
           error ? error_cell(*error, compared.diff.values.tolerance) : Cell{.number = -1},
           {.text = code == CodeVerdict::Same || code == CodeVerdict::Changed ? qs(name_of(code)) : "",
            .muted = code == CodeVerdict::Same}},
          {own.empty() ? 0 : own.front()}};
}

Row value_row(const Compared& compared, const TensorChange& change, size_t index, bool shows_site) {
  // From fp32's last bit to no likeness at all.
  constexpr double kDecades = 8;
  const TensorChange::Place& place = change.places[compared.own_side];
  const std::string site = describe_site(change);
  const double bar = change.error > 0 ? std::clamp(1 + std::log10(change.error) / kDecades, 0.0, 1.0) : 0;
  return {
      {number_cell(index),
       {.text = qs(change.name + (site.empty() || !shows_site ? "" : "  ·  " + site))},
       {.text = qs(change.kind), .muted = true},
       {.number = change.error, .bar = bar},
       error_cell(change, compared.diff.values.tolerance),
       {.text = change.added() > 0 ? qs(format_error({change.evidence, change.added()})) : QString(),
        .number = change.added(),
        .tooltip = "The error, less the largest among the pass's inputs",
        .muted = change.added() <= change.inherited},
       {.text = qs(format_largest_difference(change)), .number = std::abs(change.elements[kB] - change.elements[kA])}},
      {place.launch, place.pass, place.slot, place.moment, change.flat_index}};
}

std::optional<std::pair<int64_t, int64_t>> steady_iteration(const Reader& reader, const Timeline& timeline,
                                                            const Progress& progress) {
  std::vector<Iteration> steady = find_iterations(reader, progress).all;
  std::erase_if(steady, [](const Iteration& one) { return !one.is_steady(); });
  if (steady.size() < 2) return std::nullopt;
  const Iteration& middle = steady[steady.size() / 2];
  const Id length = (middle.last_pass - middle.first_pass + 1) / std::max<int64_t>(middle.count, 1);
  const std::optional<TimelinePass> first = timeline.find_pass(middle.first_pass);
  const std::optional<TimelinePass> last = timeline.find_pass(middle.first_pass + length - 1);
  if (!first || !last) return std::nullopt;
  return std::pair(first->start_ns, last->start_ns + last->duration_ns);
}

void find_stretches(Compared& compared, const Progress& progress) {
  Both<std::optional<std::pair<int64_t, int64_t>>> iterations;
  for (const size_t side : {kA, kB}) {
    const Reader& reader = *compared.captures[side];
    Timeline timeline =
        side == compared.own_side ? compared.open->timeline : Timeline(reader, typical_run(reader), progress);
    iterations[side] = steady_iteration(reader, timeline, progress);
    compared.stretches[side] = {.start_ns = timeline.start_ns(), .end_ns = timeline.end_ns()};
    compared.stretches[side].timeline = std::move(timeline);
  }
  compared.stretch_name = iterations[kA] && iterations[kB] ? "one iteration" : "one run";
  if (!iterations[kA] || !iterations[kB]) return;
  for (const size_t side : {kA, kB})
    std::tie(compared.stretches[side].start_ns, compared.stretches[side].end_ns) =
        iterations[side].value_or(std::pair<int64_t, int64_t>());
}

class Bars : public QStyledItemDelegate {
 public:
  using Draw = std::function<void(QPainter&, const QRectF& area, const QModelIndex&)>;

  Bars(QObject* parent, Draw draw) : QStyledItemDelegate(parent), draw_(std::move(draw)) {}

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    QStyleOptionViewItem plain = option;
    plain.state &= ~QStyle::State_HasFocus;
    QStyledItemDelegate::paint(painter, plain, index);
    QRectF area = option.rect.adjusted(10, 4, -2, -4);
    area.setWidth(std::max(1.0, area.width() * index.data(TableModel::kBarRole).toDouble()));
    draw_(*painter, area, index);
  }

 private:
  Draw draw_;
};

double number_at(const QModelIndex& index, int column) {
  return index.siblingAtColumn(column).data(TableModel::kSortRole).toDouble();
}

}  // namespace

Compared::Compared(std::shared_ptr<const OpenCapture> own_capture, const std::string& other_path, size_t own,
                   std::optional<double> tolerance, const Progress& progress)
    : open(std::move(own_capture)), own_side(own) {
  captures.at(own) = {open, &open->reader};
  captures.at(1 - own) = std::make_shared<const Reader>(other_path);
  diff = diff_captures(readers(), tolerance, progress);
  find_stretches(*this, progress);
  summary = summarise(readers(), diff);
  double longest_ns = 1;
  for (const TimeChange& time : diff.time.matches) longest_ns = std::max(longest_ns, std::ranges::max(time.time_ns));
  for (size_t i = 0; i < diff.alignment.matches.size(); ++i) match_rows.push_back(match_row(*this, i, longest_ns));
  const auto add = [&](ChangeRows& list, const TensorChange& change) {
    list.rows.push_back(value_row(*this, change, list.rows.size(), &list == &by_added_error));
    list.changes.push_back(&change);
  };
  for (const TensorChange& change : diff.values.ranked) add(by_added_error, change);
  // Packed weights all differ, and would bury the computed tensors.
  const auto add_given = [&](std::string_view kind) {
    for (const TensorChange& change : diff.values.given) {
      if (change.kind == kind) add(in_order, change);
    }
  };
  add_given("input");
  for (const TensorChange& change : diff.values.changes) add(in_order, change);
  add_given("weight");
}

std::vector<Column> match_columns() {
  return {{"#", 4, true},         {"Name"},
          {"A", 8, true},         {"B", 8, true},
          {"", 11, true, 2},      {"Change", 9, true},
          {"Passes", 8, true, 3}, {"Error", 10, true},
          {"Code", 8, false, 1}};
}

// The pictures below the table have the largest difference too.
std::vector<Column> value_columns() {
  return {{"#", 4, true},
          {"Tensor"},
          {"Kind", 9, false, 2},
          {"", 11, true},
          {"Error", 10, true},
          {"Adds", 10, true},
          {"Largest difference", 32, true, 1}};
}

RowsInRange::RowsInRange(const Compared& compared, const TimeRange& range, const Progress& progress)
    : matches(compared.match_rows.size()) {
  const std::vector<Id> launches = compared.open->timeline.launches_between(range.start_ns, range.end_ns);
  const auto runs = [&](Id launch) { return std::ranges::binary_search(launches, launch); };
  for (size_t i = 0; i < matches.size(); ++i) {
    const std::vector<Id>& own = compared.diff.alignment.matches[i].launches[compared.own_side];
    // What only the other capture has goes with what comes before it.
    matches[i] = own.empty() ? i > 0 && matches[i - 1] : std::ranges::any_of(own, runs);
  }
  for (const auto& [list, wanted] :
       {std::pair{&compared.in_order, &in_order}, {&compared.by_added_error, &by_added_error}}) {
    for (const Row& row : list->rows) {
      progress("Filtering", 0, 0);
      wanted->push_back(compared.open->lies_in(row.target, range));
    }
  }
}

QAbstractItemDelegate* make_time_bars(QObject* parent) {
  return new Bars(parent, [](QPainter& painter, const QRectF& area, const QModelIndex& index) {
    const double change_ns = number_at(index, kChangeColumn);
    const QColor changed = change_ns > 0 ? theme().fault : theme().good;
    const Both<QColor> colours{blend(theme().muted, theme().base, 0.45), change_ns == 0 ? theme().accent : changed};
    const double height = std::floor((area.height() - 1) / 2);
    for (const size_t side : {kA, kB}) {
      const double time_ns = number_at(index, kTimeBarsColumn - (side == kA ? 2 : 1));
      if (time_ns <= 0) continue;
      painter.fillRect(QRectF(area.left(), area.top() + (side == kA ? 0 : height + 1),
                              std::max(1.0, area.width() * time_ns / number_at(index, kTimeBarsColumn)), height),
                       colours[side]);
    }
  });
}

QAbstractItemDelegate* make_error_bars(QObject* parent) {
  return new Bars(parent, [](QPainter& painter, const QRectF& area, const QModelIndex& index) {
    const bool parts = index.siblingAtColumn(kErrorBarColumn + 1).data(Qt::ForegroundRole) != QVariant(theme().muted);
    painter.fillRect(area.adjusted(0, 2, 0, -2), parts ? theme().warning : theme().accent);
  });
}

}  // namespace wg
