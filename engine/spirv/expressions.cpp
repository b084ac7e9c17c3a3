#include "engine/spirv/expressions.h"

#include <algorithm>
#include <cstring>

namespace wg::spirv {
namespace {

constexpr int kMostDepth = 100;
constexpr int kMostAssumptions = 128;  // for one guard

Range choose(const Range& condition, const Range& if_true, const Range& if_false) {
  if (condition.is_exact()) return condition.is(0) ? if_false : if_true;
  return apply(Operation::Either, {}, if_true, if_false);
}

}  // namespace

Expressions::Expressions() : nodes_(1), guards_(1) {}

Expression Expressions::add(const Node& node) {
  nodes_.push_back(node);
  return nodes_.size() - 1;
}

Expression Expressions::intern(const Node& node) {
  if (node.depth > kMostDepth) return unknown(node.is_address ? Range() : node.range);
  const int64_t kind = static_cast<int>(node.source) << 24 | static_cast<int>(node.operation) << 16 |
                       node.type.bits << 8 | node.type.is_signed << 1 | node.is_address;
  const int64_t third = node.source == Source::Given ? node.range.low : node.condition;
  Expression& known = known_[{kind, node.left, node.right, third}];
  if (known == 0) known = add(node);
  return known;
}

Expression Expressions::constant(int64_t value) {
  const Range range = Range::exactly(value);
  return range.is_exact() ? intern({.range = range}) : unknown();
}

Expression Expressions::unknown(const Range& range) { return add({.range = range}); }

Expression Expressions::address() { return intern({.is_address = true, .range = Range::exactly(0)}); }

Expression Expressions::push_constant(int64_t offset, IntegerType type) {
  return intern({.source = Source::PushConstant, .type = type, .left = static_cast<Expression>(offset)});
}

Expression Expressions::apply(Operation operation, Expression left, Expression right, IntegerType type) {
  using enum Operation;
  const Node a = nodes_[left];
  const Node b = nodes_[right];
  if (operation == Either && left == right) return left;
  if (operation == Not && a.source == Source::Operation && a.operation == Not) return a.left;
  const bool is_address = a.is_address || b.is_address;
  const bool stays_address = (operation == Add && a.is_address != b.is_address) ||
                             (operation == Subtract && !b.is_address) ||
                             (operation == Either && a.is_address == b.is_address);
  if (is_address && !stays_address)
    return unknown(operation == Less || operation == Equal ? Range::between(0, 1) : Range());

  const Node node{.source = Source::Operation,
                  .operation = operation,
                  .type = type,
                  .is_address = is_address,
                  .depth = static_cast<uint8_t>(std::max(a.depth, b.depth) + 1),
                  .left = left,
                  .right = right,
                  .range = spirv::apply(operation, type, a.range, b.range)};
  if (node.range.is_exact() && !is_address) return constant(node.range.low);
  // Two choices between the same operands need not fall alike.
  return operation == Either && node.depth <= kMostDepth ? add(node) : intern(node);
}

Expression Expressions::select(Expression condition, Expression if_true, Expression if_false) {
  const Node test = nodes_[condition];
  if (test.range.is_exact() || if_true == if_false) return test.range.is(0) ? if_false : if_true;
  if (test.source == Source::Operation && test.operation == Operation::Not) return select(test.left, if_false, if_true);
  // This is how `a || b` and `a && b` are compiled.
  if (if_true == condition) return apply(Operation::Max, condition, if_false);
  if (if_false == condition) return apply(Operation::Min, condition, if_true);
  const Node a = nodes_[if_true];
  const Node b = nodes_[if_false];
  if (a.is_address != b.is_address) return unknown();
  return intern({.source = Source::Select,
                 .is_address = a.is_address,
                 .depth = static_cast<uint8_t>(std::max({a.depth, b.depth, test.depth}) + 1),
                 .left = if_true,
                 .right = if_false,
                 .condition = condition,
                 .range = choose(test.range, a.range, b.range)});
}

Guard Expressions::guard(Guard outer, Expression condition) {
  guards_.push_back({outer, condition});
  return guards_.size() - 1;
}

Range Bounds::range_of(Expression expression, Guard guard) {
  const auto [entry, is_new] = guarded_.try_emplace(guard);
  Context& context = entry->second;
  for (int steps_left = kMostAssumptions; is_new && guard != 0 && steps_left > 0;) {
    const Expressions::Link& link = expressions_.guards_[guard];
    assume(link.condition, true, context, steps_left);
    guard = link.outer;
  }
  return context.is_reached ? evaluate(expression, context) : Range::between(1, 0);
}

void Bounds::assume(Expression condition, bool holds, Context& context, int& steps_left) {
  using enum Operation;
  const Expressions::Node& node = expressions_.nodes_[condition];
  if (evaluate(condition, unguarded_).is(holds ? 0 : 1)) context.is_reached = false;
  if (--steps_left < 0 || node.source != Expressions::Source::Operation) return;
  if (node.operation == Not) return assume(node.left, !holds, context, steps_left);
  if (node.operation == (holds ? Min : Max)) {
    assume(node.left, holds, context, steps_left);
    assume(node.right, holds, context, steps_left);
    return;
  }
  const Range left = as_type(evaluate(node.left, unguarded_), node.type);
  const Range right = as_type(evaluate(node.right, unguarded_), node.type);
  const auto limit = [&](Expression expression, int64_t least, int64_t most) {
    if (expression != 0) context.limits.emplace(expression, Limit{node.type, least, most});
  };
  if (node.operation == Less && holds) {
    limit(node.left, -Range::kEndless, right.high == Range::kEndless ? Range::kEndless : right.high - 1);
    limit(node.right, left.low == -Range::kEndless ? -Range::kEndless : left.low + 1, Range::kEndless);
  } else if (node.operation == Less) {
    limit(node.left, right.low, Range::kEndless);
    limit(node.right, -Range::kEndless, left.high);
  } else if (node.operation == Equal && holds) {
    limit(node.left, right.low, right.high);
    limit(node.right, left.low, left.high);
  }
}

Range Bounds::evaluate(Expression expression, Context& context) {
  if (const auto known = context.ranges.find(expression); known != context.ranges.end()) return known->second;
  Range range = evaluate_node(expressions_.nodes_[expression], context);
  const auto [first, end] = context.limits.equal_range(expression);
  for (auto entry = first; entry != end; ++entry) {
    const Limit& limit = entry->second;
    range = as_type(range, limit.type).within(limit.least, limit.most);
  }
  return context.ranges[expression] = range;
}

Range Bounds::evaluate_node(const Expressions::Node& node, Context& context) {
  using Source = Expressions::Source;
  switch (node.source) {
    case Source::Given: return node.range;
    case Source::PushConstant: {
      int64_t value = 0;
      const size_t size = std::min<size_t>(node.type.bits / 8, sizeof value);
      if (node.left + size > dispatch_.push_constants.size()) return {};
      std::memcpy(&value, dispatch_.push_constants.data() + node.left, size);
      return as_type(Range::exactly(value), node.type);
    }
    case Source::WorkgroupId:
      return Range::between(dispatch_.base[node.left], dispatch_.base[node.left] + dispatch_.grid[node.left] - 1);
    case Source::GridSize: return Range::exactly(dispatch_.grid[node.left]);
    case Source::Operation:
      return apply(node.operation, node.type, evaluate(node.left, context), evaluate(node.right, context));
    case Source::Select:
      return choose(evaluate(node.condition, context), evaluate(node.left, context), evaluate(node.right, context));
  }
  return {};
}

}  // namespace wg::spirv
