#include "views/compare/value_pair.h"

#include "engine/base/error.h"
#include "views/common/widgets.h"
#include "views/tensor/scale_box.h"
#include "views/tensor/slice_picker.h"

namespace wg {
namespace {

using namespace capture;

constexpr std::array kPairTitles{"A", "B", "B − A"};

// It reads from its own capture, whichever reader is asked.
Value detached(const std::shared_ptr<const Reader>& reader, const Value& value) {
  Value flat = value;
  flat.shape = {element_count(value.shape)};
  const auto source = [reader, flat](int64_t offset, std::span<std::byte> out) {
    if (!flat.decoder) return reader->read_bytes(flat, offset, out);
    const int64_t first = offset / 4;
    const Region region{.column = first, .columns = divide_up(offset + std::ssize(out), 4) - first};
    const Tensor elements = read_region(*reader, flat, default_slice(flat.shape), region);
    std::ranges::copy(elements.bytes.span.subspan(offset - 4 * first, out.size()), out.begin());
  };
  return {.dtype = value.dtype,
          .shape = value.shape,
          .stats = value.stats,
          .has_bytes = true,
          .source = std::make_shared<const ByteSource>(source)};
}

// As the diff has compared them: codes are decoded, and elements that lie differently are put in the program's order.
std::array<Value, 3> load_pair(const Compared& compared, const TensorChange& change, const Progress& progress) {
  Both<HeldValue> held;
  for (const size_t side : {kA, kB}) {
    const Reader& reader = *compared.captures[side];
    const ValuePlace& place = change.places[side];
    const std::optional<Snapshot> snapshot = reader.snapshot(place.pass, place.slot, place.moment);
    if (!snapshot || !snapshot->value.has_bytes)
      throw bad_input("{} keeps only statistics of this tensor; make it again with --buffers all", kPairTitles[side]);
    held[side] = HeldValues(reader).at(place, snapshot->value.id);
    if (const Quantisation* packing = quantisation_at(reader, place.launch, place.slot))
      held[side].value = decoded(reader, held[side].value, *packing, progress);
  }
  const bool is_reordered = needs_program_order(held[kA], held[kB]);
  std::array<Value, 3> values;
  for (const size_t side : {kA, kB}) {
    const Reader& reader = *compared.captures[side];
    values[side] =
        detached(compared.captures[side], (is_reordered ? in_program_order(reader, held[side]) : held[side]).value);
  }
  if (element_count(values[kA].shape) != element_count(values[kB].shape) || element_count(values[kA].shape) == 0)
    throw bad_input("A is {} and B is {}", format_shape(values[kA].shape), format_shape(values[kB].shape));
  values[kB].shape = values[kA].shape;
  values[2] = difference(compared.open->reader, values[kB], values[kA], progress);
  return values;
}

}  // namespace

ValuePair::ValuePair()
    : value_jobs_([this](const QString& message) { body_->show_reason(message); }),
      element_jobs_([this](const QString& message) { body_->show_reason(message); }) {
  auto* content = new QWidget;
  auto* column = make_column(content);
  QHBoxLayout* bar = add_bar(column);
  bar->addWidget(picker_ = new SlicePicker([this] { show_slices(); }), 1);
  bar->addWidget(new ScaleBox([this](const ScaleChoice& choice) {
    choice_ = choice;
    apply_scale();
  }));
  auto* row = new QHBoxLayout;
  row->setSpacing(0);
  column->addLayout(row, 1);
  for (size_t i = 0; i < plots_.size(); ++i) {
    auto* one = make_column();
    row->addLayout(one, 1);
    one->addWidget(titles_[i] = new ElidedLabel(kPairTitles[i], "strong"));
    titles_[i]->setObjectName(QString("compared ") + kPairTitles[i]);
    titles_[i]->setAlignment(Qt::AlignCenter);
    plots_[i] = new TensorPlots([this](int64_t at_row, int64_t at_column) { pick(at_row, at_column); },
                                [this](const QString& message) { body_->show_reason(message); }, false);
    one->addWidget(plots_[i], 1);
  }
  make_column(this)->addWidget(body_ = new ContentOrReason(content));
}

void ValuePair::show_change(std::shared_ptr<const Compared> compared, const TensorChange* change) {
  if (change != nullptr && change == change_ && compared == compared_) return;
  compared_ = std::move(compared);
  change_ = change;
  values_.reset();
  value_jobs_.cancel();
  show_slices();
  if (change == nullptr) return body_->show_reason("Choose a tensor to see it as A, as B and as B − A.");
  value_jobs_.start(
      [compared = compared_, change](const Progress& progress) { return load_pair(*compared, *change, progress); },
      [this](Values values) { show_values(std::move(values), change_->index); });
}

void ValuePair::show_values(Values values, const Shape& index) {
  const Shape shape = values[0].shape;
  values_ = std::move(values);
  picker_->set_shape(shape, !compared_->open->has_tensors());
  // The index is in the program's shape, which may not be that of memory.
  const bool fits = std::ranges::equal(index, shape, std::less{});
  const int64_t flat = std::clamp<int64_t>(change_->flat_index.value_or(0), 0, element_count(shape) - 1);
  const Shape at = fits ? index : unravel(flat, shape);
  picker_->set_index(at);
  apply_scale();
  show_slices();
  body_->show_content();
  const Slice& slice = picker_->slice();
  slice.wrap > 0 ? pick(at[0] / slice.wrap, at[0] % slice.wrap)
                 : pick(slice.row_axis < 0 ? 0 : at[slice.row_axis], slice.column_axis < 0 ? 0 : at[slice.column_axis]);
}

// A and B share their colours, and a range that is typed is theirs alone.
void ValuePair::apply_scale() {
  if (!values_) return;
  ScaleChoice shared = choice_;
  const double low = std::fmin((*values_)[kA].stats.min, (*values_)[kB].stats.min);
  const double high = std::fmax((*values_)[kA].stats.max, (*values_)[kB].stats.max);
  if (shared.range == ScaleChoice::Range::Whole && low < high)
    shared = {ScaleChoice::Range::Given, low, high, choice_.is_log};
  for (const size_t side : {kA, kB}) plots_[side]->set_scale(shared);
  plots_[2]->set_scale(choice_.range == ScaleChoice::Range::Given ? ScaleChoice{.is_log = choice_.is_log} : choice_);
}

void ValuePair::show_slices() {
  element_jobs_.cancel();
  for (size_t i = 0; i < plots_.size(); ++i) {
    titles_[i]->setText(kPairTitles[i]);
    plots_[i]->set_slice(values_ ? ShownSlice{compared_->open, (*values_)[i], picker_->slice()} : ShownSlice());
  }
}

void ValuePair::pick(int64_t row, int64_t column) {
  if (!values_) return;
  const ShownSlice shown{compared_->open, values_->front(), picker_->slice()};
  if (row < 0 || column < 0 || row >= shown.rows() || column >= shown.columns() || !shown.has_cell(row, column)) return;
  for (TensorPlots* plot : plots_) plot->mark(row, column);
  element_jobs_.start(
      [shown, values = *values_, row, column](const Progress& progress) {
        QStringList index;
        for (const int64_t at : shown.coordinates(row, column)) index << QString::number(at);
        QStringList titles;
        for (const Value& value : values) {
          const Tensor element = read_region(shown.capture->reader, value, shown.slice, {row, column, 1, 1}, progress);
          titles << kPairTitles[titles.size()] + (titles.isEmpty() ? "[" + index.join(", ") + "]" : QString()) + " = " +
                        qs(format_element(element, 0));
        }
        return titles;
      },
      [this](const QStringList& titles) {
        for (size_t i = 0; i < titles_.size(); ++i) titles_[i]->setText(titles[static_cast<qsizetype>(i)]);
      });
}

}  // namespace wg
