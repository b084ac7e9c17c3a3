#include "capture/analysis/diff/value_error.h"

#include <algorithm>

#include "capture/analysis/values/slices.h"
#include "capture/analysis/values/values.h"
#include "capture/store/fact_reader.h"
#include "engine/tensor/relative_error.h"

namespace wg::capture {
namespace {

bool same_bytes(const Value& a, const Value& b) {
  return a.dtype == b.dtype && a.size() == b.size() && (same_hash(a.stats.hash, b.stats.hash) || a.size() == 0);
}

// The L2 distance is at least the move of either extreme, and √n times that of the mean or of the RMS. The norm is √n
// times the RMS, which is at most the largest magnitude.
double least_error(const Both<HeldValue>& values) {
  // A device sums in fp32.
  constexpr double kSumPrecision = 1e-5;
  const TensorStats& a = values[kA].value.stats;
  const TensorStats& b = values[kB].value.stats;
  if (a.nan_count != b.nan_count || a.inf_count != b.inf_count) return INFINITY;
  const double root = std::sqrt(static_cast<double>(values[kA].count() - a.nan_count - a.inf_count));
  const double largest = std::max(std::abs(a.min), std::abs(a.max));
  const double rms = std::isnan(values[kA].rms) ? largest : values[kA].rms;
  const double moved =
      std::fmax(std::abs(a.mean - b.mean), std::abs(values[kA].rms - values[kB].rms)) - kSumPrecision * rms;
  const double distance = std::max({std::abs(a.min - b.min), std::abs(a.max - b.max), root * moved});
  const double bound = rms > 0 ? distance / (root * rms) : distance;
  return std::isnan(bound) ? 0 : bound;
}

Tensor read_elements(const Reader& reader, Value value, int64_t start, int64_t count) {
  if (value.decoder) {
    value.shape = {element_count(value.shape)};
    return read_region(reader, value, default_slice(value.shape), {.column = start, .columns = count});
  }
  std::vector<std::byte> bytes(static_cast<size_t>(size_in_bytes(value.dtype, count)));
  reader.read_bytes(value, size_in_bytes(value.dtype, start), bytes);
  return tensor_from_bytes(value.dtype, {count}, std::move(bytes));
}

// Flat indices, as [first, end). In order of their starts.
using Stretches = std::vector<std::pair<int64_t, int64_t>>;

ValueError measure(const Readers& readers, const Both<Value>& values, const Stretches& stretches,
                   const Progress& progress) {
  const int64_t count = element_count(values[kA].shape);
  ValueError result{.evidence = Evidence::Bytes};
  RelativeError error;
  double largest = 0;
  auto stretch = stretches.begin();
  for (int64_t start = 0; stretch != stretches.end() && std::max(start, stretch->first) < count;
       start += Reader::kChunkSize) {
    start = std::max(start, stretch->first / Reader::kChunkSize * Reader::kChunkSize);
    progress(kComparingStage, start, count);
    const int64_t length = std::min(Reader::kChunkSize, count - start);
    const Tensor piece_a = read_elements(*readers[kA], values[kA], start, length);
    const Tensor piece_b = read_elements(*readers[kB], values[kB], start, length);
    for (int64_t i = 0; i < length; ++i) {
      while (stretch != stretches.end() && stretch->second <= start + i) ++stretch;
      if (stretch == stretches.end() || start + i < stretch->first) continue;
      const double gap = error.add(piece_b, piece_a, i);
      if (gap <= largest) continue;
      largest = gap;
      result.flat_index = start + i;
      result.elements = {piece_a.real(i), piece_b.real(i)};
    }
  }
  result.error = error.of_all();
  if (result.flat_index) result.index = unravel(*result.flat_index, values[kA].shape);
  return result;
}

// What the pass changed, or in a steady loop, which changes nothing, the bytes to which its code bounds its stores.
std::vector<ByteRange> written_ranges(const SlotFacts& slot) {
  const CodeUse& use = slot.use;
  if (slot.changes.empty() && use.writes == Access::Yes && use.written_begin >= 0 &&
      use.written_end > use.written_begin)
    return {{use.written_begin, use.written_end - use.written_begin}};
  return slot.changes;
}

Stretches written_by_either(const Both<HeldValue>& values) {
  if (!values[kA].written || !values[kB].written) return {{0, INT64_MAX}};
  Stretches stretches;
  for (const HeldValue& held : values) {
    const int64_t width = size_in_bytes(held.value.dtype, 1);
    for (const ByteRange& range : held.written.value_or(std::vector<ByteRange>()))
      stretches.emplace_back(range.offset / width, divide_up(range.offset + range.size, width));
  }
  std::ranges::sort(stretches);
  return stretches;
}

std::optional<Value> kept_value(const Reader& reader, Id tensor) {
  const std::optional<Snapshot> snapshot = reader.tensor_snapshot(tensor);
  return snapshot ? std::optional(snapshot->value) : std::nullopt;
}

bool same_parameter(const Readers& readers, const Quantisation::Parameter& a, const Quantisation::Parameter& b) {
  if (a.tensor == 0 || b.tensor == 0) return a.tensor == b.tensor && a.number == b.number;
  const std::optional<Value> first = kept_value(*readers[kA], a.tensor);
  const std::optional<Value> second = kept_value(*readers[kB], b.tensor);
  return first && second && same_bytes(*first, *second);
}

bool can_decode(const Reader& reader, const Value& codes, const Quantisation& quantisation) {
  const auto is_kept = [&](Id tensor) { return tensor == 0 || kept_value(reader, tensor).value_or(Value{}).has_bytes; };
  return codes.has_bytes && is_kept(quantisation.scales.tensor) && is_kept(quantisation.zero_points.tensor);
}

}  // namespace

std::string_view name_of(Evidence evidence) {
  constexpr std::array kNames{"hash", "bytes", "statistics", "shape"};
  return kNames.at(static_cast<size_t>(evidence));
}

bool HeldValue::is_strided() const {
  if (!view) return false;
  const Shape dense = strides_of(view->shape);
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (view->shape[axis] > 1 && view->strides[axis] != dense[axis]) return true;
  }
  return false;
}

HeldValues::HeldValues(const Reader& reader) : reader_(reader), facts_(std::make_shared<FactReader>(reader)) {}

HeldValue HeldValues::at(const ValuePlace& place, Id value) {
  if (!last_ || last_->pass != place.pass)
    last_ = std::make_shared<const PassFacts>(facts_->facts(place.pass).value_or(PassFacts{place.pass}));
  for (const SlotFacts& slot : last_->slots) {
    const std::shared_ptr<const Contents>& contents = place.moment == Moment::After ? slot.after : slot.before;
    if (slot.binding.slot != place.slot || !contents) continue;
    HeldValue held{contents->value, contents->rms, slot.view};
    if (slot.is_compared && place.moment == Moment::After) held.written = written_ranges(slot);
    return held;
  }
  return {reader_.value(value)};
}

Value value_of(const Tensor& tensor) {
  const auto read = [tensor](int64_t offset, std::span<std::byte> out) {
    std::ranges::copy(tensor.bytes.span.subspan(offset, out.size()), out.begin());
  };
  return {.dtype = tensor.dtype,
          .shape = tensor.shape,
          .stats = compute_stats(tensor),
          .has_bytes = true,
          .source = std::make_shared<const ByteSource>(read)};
}

HeldValue in_program_order(const Reader& reader, const HeldValue& held) {
  const int64_t width = bits_of(held.value.dtype) / 8;
  if (!held.view || !held.is_strided() || !held.value.has_bytes || width == 0) return held;
  TensorView view = *held.view;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.strides[axis] == 0) view.shape[axis] = std::min<int64_t>(view.shape[axis], 1);
  }
  const Tensor stored = read_tensor(reader, held.value);
  if (view.span() > stored.count() || element_count(view.shape) > stored.count()) return held;
  std::vector<std::byte> bytes(static_cast<size_t>(element_count(view.shape) * width));
  Shape index(view.shape.size(), 0);
  for (auto out = bytes.begin(); out != bytes.end(); out += width) {
    std::copy_n(&stored.bytes.span[view.element_at(index) * width], width, out);
    for (size_t axis = index.size(); axis-- > 0 && ++index[axis] == view.shape[axis];) index[axis] = 0;
  }
  return {value_of(tensor_from_bytes(stored.dtype, view.shape, std::move(bytes))), held.rms};
}

ValueError compare_values(const Readers& readers, Both<HeldValue> values, const Progress& progress) {
  const Stretches stretches = written_by_either(values);
  if (stretches.empty()) return {};
  if (values[kA].count() != values[kB].count()) return {Evidence::Shape, INFINITY};
  const bool is_decoded = values[kA].value.decoder || values[kB].value.decoder;
  if (!is_decoded && same_bytes(values[kA].value, values[kB].value)) return {};
  if (!values[kA].value.has_bytes || !values[kB].value.has_bytes) return {Evidence::Statistics, least_error(values)};

  const std::optional<TensorView> view = values[kA].view;
  const bool is_reordered = needs_program_order(values[kA], values[kB]);
  for (const size_t side : {kA, kB}) {
    if (is_reordered) values[side] = in_program_order(*readers[side], values[side]);
  }
  if (element_count(values[kA].value.shape) != element_count(values[kB].value.shape))
    return {Evidence::Shape, INFINITY};
  ValueError error = measure(readers, {values[kA].value, values[kB].value}, stretches, progress);
  if (!view || !error.flat_index) return error;
  if (is_reordered && error.index.size() == view->shape.size()) error.flat_index = view->element_at(error.index);
  error.index = view->index_of(*error.flat_index).value_or(error.index);
  return error;
}

bool needs_program_order(const HeldValue& a, const HeldValue& b) {
  const auto shape_of = [](const HeldValue& held) { return held.view ? held.view->shape : held.value.shape; };
  const auto has_gaps = [](const HeldValue& held) { return held.view && held.view->has_gaps(); };
  const bool is_laid_out_alike =
      a.view && b.view ? a.view->strides == b.view->strides : !a.is_strided() && !b.is_strided();
  return has_gaps(a) || has_gaps(b) || (shape_of(a) == shape_of(b) && !is_laid_out_alike);
}

ValueError compare_planned(const Readers& readers, const Both<Id>& tensors, Both<Value> values,
                           const Progress& progress) {
  const Both<const Quantisation*> packing{readers[kA]->quantisation(tensors[kA]),
                                          readers[kB]->quantisation(tensors[kB])};
  if (packing[kA] != nullptr && packing[kB] != nullptr) {
    if (same_bytes(values[kA], values[kB]) && same_parameter(readers, packing[kA]->scales, packing[kB]->scales) &&
        same_parameter(readers, packing[kA]->zero_points, packing[kB]->zero_points))
      return {};
  } else if (values[kA].dtype == values[kB].dtype) {
    // Both are codes or neither is, whether or not both captures know.
    return compare_values(readers, {{{values[kA]}, {values[kB]}}}, progress);
  }
  for (const size_t side : {kA, kB}) {
    if (packing[side] == nullptr) continue;
    if (!can_decode(*readers[side], values[side], *packing[side])) return {Evidence::Statistics};
    values[side] = decoded(*readers[side], values[side], *packing[side], progress);
  }
  return compare_values(readers, {{{values[kA]}, {values[kB]}}}, progress);
}

}  // namespace wg::capture
