// A kernel's integers and conditions as formulas of its grid and push constants, and their bounds for one dispatch.
#pragma once

#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/spirv/ranges.h"
#include "engine/spirv/reflection.h"

namespace wg::spirv {

struct Dispatch {
  Extent grid{1, 1, 1};
  Extent base{0, 0, 0};  // the first workgroup's id
  std::string_view push_constants;
};

// Equal formulas have one number, so that what a condition says of one holds wherever it is used. 0 is any value.
using Expression = uint32_t;
// The innermost of a chain of conditions that all hold at some point of the code. 0 is none.
using Guard = uint32_t;

class Expressions {
 public:
  Expressions();

  Expression constant(int64_t value);
  // Each call gives another value.
  Expression unknown(const Range& range = {});
  // A device address. It counts as 0, so that sums with it are offsets from it.
  Expression address();
  Expression push_constant(int64_t offset, IntegerType type);
  Expression workgroup_id(int axis) { return intern({.source = Source::WorkgroupId, .left = Expression(axis)}); }
  Expression grid_size(int axis) { return intern({.source = Source::GridSize, .left = Expression(axis)}); }
  Expression apply(Operation operation, Expression left, Expression right = 0, IntegerType type = {});
  Expression select(Expression condition, Expression if_true, Expression if_false);
  Guard guard(Guard outer, Expression condition);

  // For any dispatch.
  const Range& range_of(Expression expression) const { return nodes_[expression].range; }
  bool is_address(Expression expression) const { return nodes_[expression].is_address; }
  size_t size() const { return nodes_.size(); }
  // Frees what only the making of new ones needs.
  void finish() { known_.clear(); }

 private:
  friend class Bounds;
  enum class Source : uint8_t { Given, PushConstant, WorkgroupId, GridSize, Operation, Select };

  struct Node {
    Source source = Source::Given;
    Operation operation = Operation::Add;
    IntegerType type;
    bool is_address = false;
    uint8_t depth = 0;
    Expression left = 0;  // or the offset, or the axis
    Expression right = 0;
    Expression condition = 0;
    Range range;
  };
  struct Link {
    Guard outer;
    Expression condition;
  };

  Expression intern(const Node& node);
  Expression add(const Node& node);

  std::vector<Node> nodes_;
  std::vector<Link> guards_;
  std::map<std::array<int64_t, 4>, Expression> known_;
};

// The ranges of expressions in one dispatch.
class Bounds {
 public:
  Bounds(const Expressions& expressions, const Dispatch& dispatch) : expressions_(expressions), dispatch_(dispatch) {}

  // Where the guard's conditions hold. It is empty if they never do.
  Range range_of(Expression expression, Guard guard);

 private:
  struct Limit {
    IntegerType type;
    int64_t least;
    int64_t most;
  };
  struct Context {
    bool is_reached = true;
    std::unordered_multimap<Expression, Limit> limits;
    std::unordered_map<Expression, Range> ranges;
  };

  void assume(Expression condition, bool holds, Context& context, int& steps_left);
  Range evaluate(Expression expression, Context& context);
  Range evaluate_node(const Expressions::Node& node, Context& context);

  const Expressions& expressions_;
  const Dispatch& dispatch_;
  Context unguarded_;
  std::unordered_map<Guard, Context> guarded_;
};

}  // namespace wg::spirv
