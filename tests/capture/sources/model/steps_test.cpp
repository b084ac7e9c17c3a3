// Where flagged elements and gradients go through one step, against the reference's own arithmetic.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "engine/check/gradients.h"
#include "engine/check/reach.h"
#include "engine/graph/builder.h"
#include "engine/reference/numbers.h"

namespace wg {
namespace {

// A step of each kind, on inputs.
class EachStep : public testing::Test {
 protected:
  EachStep() {
    const Rows rows{2, 3, 2};
    const auto block = [&] { return input({2, 3, 2}); };
    const ValueId indices = builder.constant(tensor_from_integers(DType::I64, {3}, {2, 0, 2}));
    const Conv conv{{2}, {1}, {1}, 2};
    Conv transposed = conv;
    transposed.transposed = true;
    steps = {builder.apply(ScalarOp::Div, {block(), block()}),
             builder.transpose(block(), {2, 0, 1}),
             builder.broadcast(input({3, 1}), {2, 3, 2}),
             builder.concat({block(), block()}, 1),
             add(Gather{0}, {input({4}), indices}, {3}),
             add(Scatter{0, Scatter::Combine::Add}, {input({4}), indices, input({3})}, {4}),
             add(Reduce{Reduce::Kind::Max, rows}, {block()}, {4}),
             add(Reduce{Reduce::Kind::Prod, rows}, {block()}, {4}),
             add(Scan{rows}, {block()}, {2, 3, 2}),
             add(Softmax{rows, false}, {block()}, {2, 3, 2}),
             add(Softmax{rows, true}, {block()}, {2, 3, 2}),
             add(Normalize{rows, true, 0.1}, {block()}, {2, 3, 2}),
             add(MatMul{}, {block(), input({2, 2, 4})}, {2, 3, 4}),
             add(conv, {input({2, 4, 6}), input({6, 2, 3})}, {2, 6, 3}),
             add(transposed, {input({2, 4, 3}), input({4, 3, 3})}, {2, 6, 5})};
  }

  // Its numbers are distinct and positive.
  ValueId input(const Shape& shape) {
    std::vector<double> numbers(element_count(shape));
    for (double& number : numbers) number = 2 + std::sin(++drawn);
    const ValueId id = builder.input("", DType::F64, shape);
    known[id] = tensor_from_reals(DType::F64, shape, numbers);
    return id;
  }
  ValueId add(const Primitive& primitive, const std::vector<ValueId>& inputs, const Shape& shape) {
    return builder.add(primitive, inputs, DType::F64, shape);
  }
  std::vector<double> result_after_adding(ValueId step, ValueId operand, int64_t element, double change) const {
    std::vector<double> numbers = numbers_of<double>(known.at(operand));
    numbers[element] += change;
    TensorMap changed = known;
    changed[operand] = tensor_from_reals(DType::F64, graph[operand].shape, numbers);
    return numbers_of<double>(evaluate(graph, changed, {step})[0]);
  }

  Graph graph;
  Builder builder{graph};
  TensorMap known;
  std::vector<ValueId> steps;
  int drawn = 0;
};

TEST_F(EachStep, AFlagReachesWhatANanWould) {
  for (const ValueId step : steps) {
    for (const ValueId operand : graph[step].inputs) {
      for (int64_t element = 0; known.contains(operand) && element < graph[operand].count(); ++element) {
        const std::vector<double> result = result_after_adding(step, operand, element, NAN);
        const Flags given = flag_where(graph[operand].count(), [&](int64_t i) { return i == element; });
        ASSERT_EQ(reached(graph, known, step, {{operand, given}}),
                  flag_where(std::ssize(result), [&](int64_t i) { return std::isnan(result[i]); }))
            << "value " << step << ", element " << element;
      }
    }
  }
}

TEST_F(EachStep, GradientsAreTheSlopesOfTheResult) {
  for (const ValueId step : steps) {
    const std::vector<ValueId>& inputs = graph[step].inputs;
    Gradient weights(graph[step].count());
    std::iota(weights.begin(), weights.end(), -2);
    const std::vector<Gradient> found =
        operand_gradients(graph, step, evaluate(graph, known, inputs), evaluate(graph, known, {step})[0], weights);
    for (size_t slot = 0; slot < (graph[step].is<Conv>() ? 1 : inputs.size()); ++slot) {
      for (int64_t element = 0; known.contains(inputs[slot]) && element < graph[inputs[slot]].count(); ++element) {
        const auto total = [&](double change) {
          return std::inner_product(weights.begin(), weights.end(),
                                    result_after_adding(step, inputs[slot], element, change).begin(), 0.0);
        };
        ASSERT_NEAR(found[slot].at(element), (total(1e-5) - total(-1e-5)) / 2e-5, 1e-5) << "value " << step;
      }
    }
  }
}

}  // namespace
}  // namespace wg
