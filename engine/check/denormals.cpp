#include "engine/check/denormals.h"

#include <cfloat>
#include <cmath>

#include "engine/reference/numbers.h"

namespace wg {
namespace {

bool has_f32_range(DType dtype) { return dtype == DType::F32 || dtype == DType::BF16; }

Tensor as_computed(const Value& value, const Tensor& tensor, bool flushes) {
  if (!has_f32_range(value.dtype)) return tensor;
  std::vector<double> numbers = numbers_of<double>(tensor);
  for (double& x : numbers) x = flushes && std::abs(x) < FLT_MIN ? std::copysign(0, x) : static_cast<float>(x);
  return tensor_from_reals(DType::F32, tensor.shape, numbers);
}

Tensor run_steps(const Graph& graph, const TensorMap& inputs, ValueId output, bool flushes) {
  TensorMap values;
  for (const auto& [id, tensor] : inputs) values[id] = as_computed(graph[id], tensor, flushes);
  for (const ValueId id : steps_between(graph, inputs, output)) {
    std::vector<Tensor> operands;
    for (const ValueId input : graph[id].inputs) operands.push_back(values.at(input));
    values[id] = as_computed(graph[id], evaluate_value(graph, id, operands), flushes);
  }
  return values.at(output);
}

// NaNs are alike, and so are equal infinities.
double distance_between(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a - b) ? std::abs(a - b) : HUGE_VAL;
}

}  // namespace

bool holds_denormals(const Tensor& tensor) {
  if (!has_f32_range(tensor.dtype)) return false;
  std::vector<double> some;
  for (int64_t first = 0, count = tensor.count(); first < count; first += std::ssize(some)) {
    some.resize(std::min<int64_t>(count - first, 4096));
    read_reals(tensor, first, some);
    if (std::ranges::any_of(some, [](double x) { return x != 0 && std::abs(x) < FLT_MIN; })) return true;
  }
  return false;
}

Flushed find_flushed(const Graph& graph, const TensorMap& inputs, ValueId output, const Tensor& actual) {
  constexpr double kNoticeable = 1e-2;
  const Tensor exact = convert(run_steps(graph, inputs, output, false), actual.dtype);
  const Tensor flushed = convert(run_steps(graph, inputs, output, true), actual.dtype);
  const auto off_by_over = [&](double least) {
    return flag_where(actual.count(), [&](int64_t i) {
      const double right = exact.real(i);
      const double gap = distance_between(flushed.real(i), right);
      return gap > least && (std::isinf(gap) || gap > kNoticeable * std::abs(right)) &&
             distance_between(actual.real(i), flushed.real(i)) < distance_between(actual.real(i), right);
    });
  };
  if (Flags magnified = off_by_over(16 * FLT_MIN); !magnified.empty()) return {std::move(magnified), exact, true};
  return {relative_l2_error(actual, exact) > kNoticeable ? off_by_over(0) : Flags(), exact};
}

}  // namespace wg
