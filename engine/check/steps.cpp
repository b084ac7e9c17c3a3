#include "engine/check/steps.h"

#include <cmath>
#include <set>

#include "engine/plan/rewrites.h"

namespace wg {

std::vector<ValueId> steps_between(const Graph& graph, const TensorMap& known, ValueId output) {
  std::set<ValueId> steps;
  for (std::vector<ValueId> open{output}; !open.empty();) {
    const ValueId id = open.back();
    open.pop_back();
    if (!known.contains(id) && steps.insert(id).second)
      open.insert(open.end(), graph[id].inputs.begin(), graph[id].inputs.end());
  }
  return {steps.begin(), steps.end()};
}

Flags non_finite(const Tensor& tensor, const Infinities& intended) {
  return flag_where(is_float(tensor.dtype) ? tensor.count() : 0, [&](int64_t i) {
    const double x = tensor.real(i);
    return std::isnan(x) || (std::isinf(x) && !(x < 0 ? intended.negative : intended.positive));
  });
}

bool overflows(DType dtype, double number) {
  return is_float(dtype) && std::isfinite(number) && std::abs(number) > largest_of(dtype) &&
         std::isinf(round_to(dtype, number));
}

Flags too_large_for(DType dtype, const Tensor& tensor, const Infinities& intended) {
  return flag_where(is_float(tensor.dtype) ? tensor.count() : 0, [&](int64_t i) {
    const double x = tensor.real(i);
    return overflows(dtype, x) && !(x < 0 && intended.negative);
  });
}

bool is_node_result(const Graph& graph, ValueId id) {
  const Value& source = graph[under_views(graph, id)];
  return !graph[id].name.empty() && !source.inputs.empty() && source.nodes == graph[id].nodes;
}

const Rows* whole_rows(const Value& value) {
  if (const auto* softmax = value.as<Softmax>()) return &softmax->rows;
  const auto* norm = value.as<Normalize>();
  return norm == nullptr ? nullptr : &norm->rows;
}

}  // namespace wg
