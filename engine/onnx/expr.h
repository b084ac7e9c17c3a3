// Elementwise arithmetic in a lowering, written with C++'s operators.
#pragma once

#include <concepts>

#include "engine/onnx/lowering.h"

namespace wg {

// A ValueId is an int, so a number must be a double or an int64_t, and an operator on an Expr and an int is an error.
struct Expr {
  Lowering* node;
  ValueId id;

  Expr(Lowering& lowering, ValueId value) : node(&lowering), id(value) {}
  operator ValueId() const { return id; }  // NOLINT(google-explicit-constructor)

  Expr with(ValueId other) const { return {*node, other}; }
  Expr operator()(ScalarOp op) const { return with(node->apply(op, {id})); }
  Expr operator-() const { return (*this)(ScalarOp::Neg); }
  Expr cast(DType dtype) const { return with(node->cast(id, dtype)); }
  Expr reshape(Shape shape) const { return with(node->reshape(id, std::move(shape))); }
  Expr unsqueeze(int64_t axis) const { return with(node->unsqueeze(id, axis)); }
  Expr number(double value) const { return with(node->scalar(node->dtype(id), value)); }
  Shape shape() const { return node->shape(id); }
};

template <typename Left, typename Right>
concept HasExpr = std::same_as<Left, Expr> || std::same_as<Right, Expr>;

template <typename Left, typename Right>
Expr combine(ScalarOp op, Left left, Right right) {
  static_assert(!std::same_as<Left, ValueId> && !std::same_as<Right, ValueId>);
  if constexpr (!std::same_as<Left, Expr>) {
    return combine(op, right.number(static_cast<double>(left)), right);
  } else if constexpr (!std::same_as<Right, Expr>) {
    return left.with(left.node->apply_number(op, left, static_cast<double>(right)));
  } else {
    return left.with(left.node->apply(op, {left, right}));
  }
}

// clang-format off
template <typename L, typename R> requires HasExpr<L, R> Expr operator+(L a, R b) { return combine(ScalarOp::Add, a, b); }
template <typename L, typename R> requires HasExpr<L, R> Expr operator-(L a, R b) { return combine(ScalarOp::Sub, a, b); }
template <typename L, typename R> requires HasExpr<L, R> Expr operator*(L a, R b) { return combine(ScalarOp::Mul, a, b); }
template <typename L, typename R> requires HasExpr<L, R> Expr operator/(L a, R b) { return combine(ScalarOp::Div, a, b); }
template <typename L, typename R> requires HasExpr<L, R> Expr operator%(L a, R b) { return combine(ScalarOp::Mod, a, b); }
template <typename L, typename R> requires HasExpr<L, R> Expr operator&(L a, R b) { return combine(ScalarOp::And, a, b); }
template <typename L, typename R> requires HasExpr<L, R> Expr operator<(L a, R b) { return combine(ScalarOp::Less, a, b); }
template <typename L, typename R> requires HasExpr<L, R> Expr operator<=(L a, R b) { return combine(ScalarOp::LessEqual, a, b); }
template <typename L, typename R> requires HasExpr<L, R> Expr equal(L a, R b) { return combine(ScalarOp::Equal, a, b); }
template <typename L, typename R> requires HasExpr<L, R> Expr lesser(L a, R b) { return combine(ScalarOp::Min, a, b); }
template <typename L, typename R> requires HasExpr<L, R> Expr greater(L a, R b) { return combine(ScalarOp::Max, a, b); }
// clang-format on

template <typename Number>
Expr clamped(Expr x, Number lowest, Number highest) {
  return lesser(greater(x, lowest), highest);
}

inline Expr where(Expr condition, ValueId if_true, ValueId if_false) {
  return condition.with(condition.node->apply(ScalarOp::Where, {condition, if_true, if_false}));
}

inline Expr zero_unless(Expr condition, Expr x) { return where(condition, x, x.number(0)); }

// The i64 numbers below `count`.
inline Expr positions(Lowering& node, int64_t count) { return {node, node.integers(range(0, count))}; }

// The operand, with narrow floats as f32.
inline Expr wide_operand(Lowering& node, int64_t index) { return {node, node.widened(node[index])}; }

}  // namespace wg
