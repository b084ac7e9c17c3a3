#include "engine/check/ranges.h"

#include <cmath>

#include "engine/check/steps.h"
#include "engine/reference/indices.h"
#include "engine/reference/reference.h"

namespace wg {
namespace {

// Every element is within these ends. NaN ends say that nothing is known, and that an element may be NaN.
struct Range {
  double low = NAN;
  double high = NAN;

  bool is_known() const { return low <= high; }
  bool holds(double x) const { return low <= x && x <= high; }
  double magnitude() const { return std::max(std::abs(low), std::abs(high)); }
};

Range around(std::initializer_list<double> points) {
  if (std::ranges::any_of(points, [](double x) { return std::isnan(x); })) return {};
  return {std::min(points), std::max(points)};
}

Range joined(const Range& a, const Range& b) { return around({a.low, a.high, b.low, b.high}); }

Range multiplied(const Range& a, const Range& b) {
  if ((a.holds(0) && std::isinf(b.magnitude())) || (b.holds(0) && std::isinf(a.magnitude()))) return {};
  return around({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
}

// Of a sum of up to so many terms.
Range summed(const Range& term, int64_t count) {
  if (count == 0) return {0, 0};
  if (term.low == -HUGE_VAL && term.high == HUGE_VAL) return {};
  return joined(term, multiplied(term, {static_cast<double>(count), static_cast<double>(count)}));
}

Range range_of_type(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  const double end = std::ldexp(1, bits_of(dtype) - (is_signed_integer(dtype) ? 1 : 0));
  return {is_signed_integer(dtype) ? -end : 0, end - 1};
}

// Statistics leave infinities out, and do not give their sign.
Range range_of_stats(const TensorStats& stats, const Infinities& intended) {
  const bool has_infinities = stats.inf_count > 0;
  if (stats.nan_count > 0 || (has_infinities && !intended.negative && !intended.positive)) return {};
  const double low = has_infinities && intended.negative ? -HUGE_VAL : stats.min;
  const double high = has_infinities && intended.positive ? HUGE_VAL : stats.max;
  return {std::fmin(low, high), std::fmax(low, high)};
}

// The operation on numbers, as the reference has it.
double compute(ScalarOp op, std::initializer_list<double> numbers) {
  Graph graph{.values = {{Input{}, {}, DType::F64}}};
  graph.values.push_back({Elementwise{op}, std::vector<ValueId>(numbers.size(), 0), DType::F64});
  std::vector<Tensor> operands;
  for (const double number : numbers) operands.push_back(tensor_from_reals(DType::F64, {}, {number}));
  return evaluate_value(graph, 1, operands).real(0);
}

Range powered(const Range& base, const Range& exponent) {
  const bool is_whole = exponent.low == exponent.high && exponent.low == std::floor(exponent.low);
  if ((base.low < 0 && !is_whole) || (base.holds(0) && exponent.low < 0)) return {};
  const Range corners = around({std::pow(base.low, exponent.low), std::pow(base.low, exponent.high),
                                std::pow(base.high, exponent.low), std::pow(base.high, exponent.high)});
  return base.holds(0) ? joined(corners, {0, 0}) : corners;
}

Range elementwise_range(const Value& value, const std::vector<Range>& operands) {
  using enum ScalarOp;
  const ScalarOp op = value.as<Elementwise>()->op;
  const Range& a = operands.front();
  const Range& b = operands.back();
  const auto at_corners = [&] {
    return around({compute(op, {a.low, b.low}), compute(op, {a.low, b.high}), compute(op, {a.high, b.low}),
                   compute(op, {a.high, b.high})});
  };
  if (value.dtype == DType::Bool) return {0, 1};
  switch (op) {
    case Cast: return a;
    case Bitcast:
    case And:
    case Or:
    case Xor: return {};
    case Abs: return {a.holds(0) ? 0 : std::min(std::abs(a.low), std::abs(a.high)), a.magnitude()};
    case Sin:
    case Cos: return std::isfinite(a.magnitude()) ? Range{-1, 1} : Range{};
    case Gelu:
    case GeluTanh: return std::isfinite(a.magnitude()) ? Range{-1, std::max(a.high, 0.0)} : Range{};
    case Reciprocal: return a.holds(0) ? Range{} : around({1 / a.low, 1 / a.high});
    case Mul: return value.inputs[0] == value.inputs[1] ? powered(a, {2, 2}) : multiplied(a, b);
    case Div: return b.holds(0) ? Range{} : at_corners();
    case Pow: return powered(a, b);
    case Mod:
    case Fmod: return b.holds(0) || std::isinf(a.magnitude()) ? Range{} : Range{-b.magnitude(), b.magnitude()};
    case Where: return joined(operands[1], b);
    case Dequantize: return multiplied({a.low - b.high, a.high - b.low}, operands[1]);
    // The others only rise or only fall with each operand.
    default: return arity_of(op) == 1 ? around({compute(op, {a.low}), compute(op, {a.high})}) : at_corners();
  }
}

Range reduced_range(const Reduce& reduce, const Range& operand) {
  const auto length = static_cast<double>(reduce.rows.length);
  if (reduce.kind == Reduce::Kind::Sum) return summed(operand, reduce.rows.length);
  if (reduce.kind >= Reduce::Kind::ArgMin) return {0, length - 1};
  if (reduce.kind != Reduce::Kind::Prod) return length > 0 ? operand : Range{};
  const double largest = std::pow(operand.magnitude(), length);
  return {-largest, largest};
}

Range step_range(const Graph& graph, const Value& value, const std::vector<Range>& operands) {
  const Range& first = operands.front();
  if (value.is<Elementwise>()) return elementwise_range(value, operands);
  if (value.is<View>() || value.is<Gather>()) return first;
  if (const auto* reduce = value.as<Reduce>()) return reduced_range(*reduce, first);
  if (const auto* scan = value.as<Scan>()) return summed(first, scan->rows.length);
  if (const auto* top = value.as<TopK>()) return {0, static_cast<double>(top->rows.length - 1)};
  if (value.is<MatMul>() || value.is<Conv>())
    return summed(multiplied(joined(first, {0, 0}), operands[1]), matmul_sizes(graph, value).k);
  if (const auto* softmax = value.as<Softmax>())
    return softmax->log ? Range{first.low - first.high - std::log(softmax->rows.length), 0} : Range{0, 1};
  if (const auto* norm = value.as<Normalize>()) return {-std::sqrt(norm->rows.length), std::sqrt(norm->rows.length)};
  if (!value.is<Concat>()) return {};
  Range all = first;
  for (const Range& part : operands) all = joined(all, part);
  return all;
}

class Screen {
 public:
  Screen(const Plan& plan, const std::vector<Infinities>& intended, const Group& group,
         const std::function<const TensorStats*(ValueId)>& stats_of)
      : plan_(plan), graph_(plan.definition), intended_(intended), group_(group), stats_of_(stats_of) {}

  Doubts run() {
    Doubts doubts;
    TensorMap inputs;
    for (const ValueId id : group_.inputs) {
      inputs[id] = {};
      ranges_[id] = stored_range(id);
      // A device that flushes gives 0 for both ends, but counts zeros by their bits.
      const TensorStats* stats = stats_of_(id);
      doubts.has_tiny_values |= is_tiny(id, ranges_[id]) && stats->zero_count < graph_[id].count();
    }
    bool skips_rounding = false;
    for (const ValueId id : steps_between(graph_, inputs, group_.output)) {
      const Value& value = graph_[id];
      const Range range = computed_range(id);
      const bool is_watched = is_float(value.dtype) && value.count() > 0 && is_node_result(graph_, id);
      doubts.has_tiny_values |= is_tiny(id, range) && range.magnitude() > 0 && !value.is<View>();
      if (takes_indices(value) && !has_valid_indices(value)) doubts.indexers.push_back(id);
      ranges_[id] = is_watched ? rounded(range, plan_.intended_dtypes[id]) : range;
      if (!is_watched) continue;
      if (id != group_.output) {
        doubts.hides_values |= !fits(id, range);
        skips_rounding |= is_narrow_float(plan_.intended_dtypes[id]);
        continue;
      }
      // The output was seen, but from steps that were not rounded: one of them might have become a divisor of zero.
      const bool may_meet_pole = !range.is_known() || (std::isinf(range.magnitude()) && !intended_[id].negative);
      doubts.hides_values |= !fits(id, stored_range(id)) || (skips_rounding && may_meet_pole);
    }
    return doubts;
  }

  bool keeps_finite() {
    TensorMap inputs;
    for (const ValueId id : group_.inputs) {
      inputs[id] = {};
      const TensorStats* stats = stats_of_(id);
      if (stats == nullptr || (stats->inf_count > 0 && (intended_[id].negative || intended_[id].positive)))
        return false;
      // An input with no finite element gives no result that counts, so any range will do.
      ranges_[id] =
          stats->nan_count + stats->inf_count == graph_[id].count() ? Range{1, 1} : Range{stats->min, stats->max};
    }
    return std::ranges::all_of(steps_between(graph_, inputs, group_.output), [&](ValueId id) {
      const Range range = ranges_[id] = computed_range(id);
      return !is_float(graph_[id].dtype) || fits(id, range);
    });
  }

 private:
  static Range rounded(const Range& range, DType dtype) {
    return {round_to(dtype, range.low), round_to(dtype, range.high)};
  }

  bool is_tiny(ValueId id, const Range& range) const {
    return is_float(graph_[id].dtype) && graph_[id].dtype != DType::F64 && range.magnitude() < 0x1p-116;
  }

  Range stored_range(ValueId id) const {
    const TensorStats* stats = stats_of_(id);
    return stats == nullptr ? Range{} : range_of_stats(*stats, intended_[id]);
  }

  Range computed_range(ValueId id) const {
    const Value& value = graph_[id];
    if (value.count() == 0) return {0, 0};
    if (const auto* literal = value.as<Constant>())
      return range_of_stats(compute_stats(literal->tensor), infinities_in(literal->tensor));
    std::vector<Range> operands;
    operands.reserve(value.inputs.size());
    for (const ValueId input : value.inputs) operands.push_back(ranges_.at(input));
    const bool is_known = !operands.empty() && std::ranges::all_of(operands, &Range::is_known);
    Range range = is_known ? step_range(graph_, value, operands) : Range{};
    // A norm that is spelled out is as bounded as the primitive that stands for it.
    if (is_known && plan_.graph[id].is<Normalize>()) range = step_range(graph_, plan_.graph[id], operands);
    if (is_float(value.dtype)) return value.is(ScalarOp::Cast) ? past_cast(range, value.dtype) : range;
    const Range whole = range_of_type(value.dtype);
    const bool may_wrap = !whole.holds(range.low) || !whole.holds(range.high);
    return may_wrap ? whole : Range{std::floor(range.low), std::ceil(range.high)};
  }

  static Infinities infinities_in(const Tensor& scalar) {
    return {scalar.real(0) == -HUGE_VAL, scalar.real(0) == HUGE_VAL};
  }

  // An end that overflows is kept, so that it is not taken for an intended infinity.
  static Range past_cast(const Range& range, DType dtype) {
    return overflows(dtype, range.low) || overflows(dtype, range.high) ? range : rounded(range, dtype);
  }

  bool fits(ValueId id, const Range& range) const {
    // The ends are exact, and the device's values are rounded.
    const double margin = id != group_.output && range.magnitude() < largest_of(DType::BF16) ? 1.001 : 1;
    const auto end_fits = [&](double end) {
      if (std::isinf(end)) return end < 0 ? intended_[id].negative : intended_[id].positive;
      const DType dtype = plan_.intended_dtypes[id];
      // A mask's lowest number is no sum's result, and needs no margin.
      return !overflows(dtype, end == -largest_of(dtype) ? end : end * margin);
    };
    return range.is_known() && end_fits(range.low) && end_fits(range.high);
  }

  bool has_valid_indices(const Value& value) const {
    const Range& indices = ranges_.at(value.inputs[1]);
    const auto length = static_cast<double>(indexed_length(graph_, value));
    return indices.low >= -length && indices.high < length;
  }

  const Plan& plan_;
  const Graph& graph_;
  const std::vector<Infinities>& intended_;
  const Group& group_;
  const std::function<const TensorStats*(ValueId)>& stats_of_;
  std::map<ValueId, Range> ranges_;
};

}  // namespace

Doubts doubts_about(const Plan& plan, const std::vector<Infinities>& intended, const Group& group,
                    const std::function<const TensorStats*(ValueId)>& stats_of) {
  return Screen(plan, intended, group, stats_of).run();
}

bool keeps_finite(const Plan& plan, const std::vector<Infinities>& intended, const Group& group,
                  const std::function<const TensorStats*(ValueId)>& stats_of) {
  return Screen(plan, intended, group, stats_of).keeps_finite();
}

}  // namespace wg
