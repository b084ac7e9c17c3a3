#include "tests/engine/gpu/random_graph.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/graph/builder.h"

namespace wg {
namespace {

using enum ScalarOp;

class Grower {
 public:
  Grower(Graph& graph, std::mt19937& generator, const std::function<ValueId(const Shape&)>& make_input)
      : graph_(graph), b_(graph), generator_(generator), make_input_(make_input) {}

  std::vector<ValueId> grow() {
    pool_ = {make_input_({size(), size(), size()})};
    for (int step = 0; step < 14; ++step) {
      graph_.nodes.push_back({.name = fmt::format("node{}", step)});
      b_.set_nodes({step});
      // Mostly a chain, which fuses, with branches back to earlier values.
      const ValueId x = below(4) == 0 ? pick(pool_) : pool_.back();
      const ValueId made = next(x);
      if (made == x) continue;
      graph_.values[made].name = graph_.nodes.back().name;
      pool_.push_back(made);
      if (graph_[made].count() == 0 || graph_[made].count() > 20'000) {
        outputs_.push_back(made);
        pool_.pop_back();
      }
    }
    for (const ValueId id : {pool_.back(), pick(pool_)}) {
      if (std::ranges::find(outputs_, id) == outputs_.end()) outputs_.push_back(id);
    }
    return outputs_;
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(generator_() % limit); }
  template <typename Item>
  Item pick(const std::vector<Item>& items) {
    return items[below(std::ssize(items))];
  }
  int64_t size() { return pick<int64_t>({1, 2, 3, 5, 7, 12, 37}); }

  // An earlier value of the same shape where there is one, or a new input that broadcasts to it.
  ValueId partner(ValueId x) {
    Shape shape = b_.shape(x);
    if (const ValueId other = pick(pool_); b_.shape(other) == shape) return other;
    for (int64_t& length : shape) length = below(2) == 0 ? 1 : length;
    return make_input_(shape);
  }

  ValueId softmax(ValueId x, int64_t axis) {
    return b_.add(Softmax{rows_of(b_.shape(x), axis, axis + 1), false}, {x}, DType::F32, b_.shape(x));
  }

  ValueId next(ValueId x) {
    Shape shape = b_.shape(x);
    const int64_t axis = below(3);
    const int64_t length = shape[axis];
    switch (below(15)) {
      case 0:
      case 1: return b_.apply(pick<ScalarOp>({Tanh, Sigmoid, Relu, Neg, Abs, Erf, Gelu, Sin, Softplus}), {x});
      case 2:
      case 3: {
        // In a statement of its own, so that a seed gives the same graph with every compiler.
        const ValueId other = partner(x);
        return b_.apply(pick<ScalarOp>({Add, Sub, Mul, Min, Max}), {x, other});
      }
      case 4: return b_.transpose(x, pick<Shape>({{0, 2, 1}, {2, 0, 1}, {1, 0, 2}, {2, 1, 0}}));
      case 5: return b_.reshape(x, pick<Shape>({{shape[2], shape[0], shape[1]}, {1, shape[0] * shape[1], shape[2]}}));
      case 6:
        return below(2) == 0 ? b_.slice(x, axis, length - 1, (length + 1) / 2, -2)
                             : b_.slice(x, axis, length / 3, length - length / 3 - below(2));
      case 7: {
        shape[axis] = below(3);
        const ValueId other = make_input_(shape);
        return b_.concat({other, x, b_.apply(Neg, {x})}, axis);
      }
      case 8: return b_.pad(x, axis, 1, 2, b_.scalar(DType::F32, 0.5));
      case 9:
        return b_.apply(Tanh, {b_.reduce(pick<Reduce::Kind>({Reduce::Kind::Sum, Reduce::Kind::Max}), x, {axis}, true)});
      case 10: return softmax(x, axis);
      case 11: return b_.add(Normalize{rows_of(shape, axis, axis + 1), below(2) == 0, 0.1}, {x}, DType::F32, shape);
      case 12: return b_.apply(Tanh, {b_.matmul(x, make_input_({shape[2], size()}))});
      case 13: return b_.take(x, b_.constant(tensor_from_integers(DType::I32, {3}, {-1, length / 2, 0})), axis);
      default: {
        const ValueId scores = b_.matmul(x, b_.transpose(x, {0, 2, 1}));
        return b_.matmul(softmax(b_.apply(Tanh, {b_.apply(Add, {scores, partner(scores)})}), 2), x);
      }
    }
  }

  Graph& graph_;
  Builder b_;
  std::mt19937& generator_;
  const std::function<ValueId(const Shape&)>& make_input_;
  std::vector<ValueId> pool_;
  std::vector<ValueId> outputs_;
};

}  // namespace

std::vector<ValueId> grow_random_graph(Graph& graph, std::mt19937& generator,
                                       const std::function<ValueId(const Shape&)>& make_input) {
  return Grower(graph, generator, make_input).grow();
}

}  // namespace wg
