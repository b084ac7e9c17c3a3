// Operators on the bits of integers.
#include <bit>

#include "engine/onnx/expr.h"

namespace wg {
namespace {

ValueId inverted_bits(Lowering& node, ValueId id) {
  return node.apply(ScalarOp::Xor, {id, node.constant(tensor_from_integers(node.dtype(id), {}, {-1}))});
}

auto bitwise(ScalarOp op) {
  return [op](Lowering& node) { return node.apply(op, {node[0], node[1]}); };
}

// A power of two wraps to 0 past the type's width, a negative one is 0, and so is a quotient by 0.
ValueId lower_bit_shift(Lowering& node) {
  const Expr x(node, node[0]);
  if (is_float(node.dtype(x))) throw bad_input("it shifts integers, not {}", name_of(node.dtype(x)));
  const Expr factor = combine(ScalarOp::Pow, 2.0, x.with(node[1]));
  if (node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT") return x * factor;
  if (!is_signed_integer(node.dtype(x))) return x / factor;
  return where(x < 0.0, inverted_bits(node, x.with(inverted_bits(node, x)) / factor), x / factor);
}

// Each number as `count` digits along the last axis, the lowest first.
struct Digits {
  int64_t radix;
  int64_t count;

  Expr place_values(Lowering& node) const {
    Shape values{1};
    while (std::ssize(values) < count) values.push_back(values.back() * radix);
    return {node, node.integers(values)};
  }

  Expr spread(Expr numbers) const {
    Shape shape = numbers.shape();
    shape.back() *= count;
    return (numbers.unsqueeze(-1) / place_values(*numbers.node) % radix).reshape(shape);
  }

  // Makes `length` numbers, from as many digits as that takes.
  Expr join(Expr digits, int64_t length) const {
    Lowering& node = *digits.node;
    Shape shape = digits.shape();
    const int64_t axis = std::ssize(shape) - 1;
    shape.back() = length;
    shape.push_back(count);
    const Expr rows = digits.with(node.resized(digits, axis, length * count)).reshape(shape);
    return digits.with(node.reduce(Reduce::Kind::Sum, rows * place_values(node), {axis + 1}, false));
  }
};

// How codes make a group, and how many bits a group takes.
std::pair<Digits, Digits> packing_of(const Lowering& node) {
  if (node.has("bits")) {
    const auto bits = node.attribute<int64_t>("bits");
    if (bits < 1 || bits > 8) throw bad_input("it has codes of {} bits, not 1 to 8", bits);
    return {{int64_t{1} << bits, 1}, {2, bits}};
  }
  const Digits codes{node.attribute<int64_t>("radix"), node.attribute<int64_t>("group_size")};
  int64_t choices = 1;
  bool fits = codes.radix >= 2 && codes.radix <= 256 && codes.count >= 1;
  for (int64_t i = 0; fits && i < codes.count; ++i) fits = !__builtin_mul_overflow(choices, codes.radix, &choices);
  if (!fits) throw bad_input("{} codes below {} make no group", codes.count, codes.radix);
  return {codes, {2, static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(choices - 1)))}};
}

Digits word_digits(DType dtype) {
  if (dtype != DType::U8 && dtype != DType::U32) throw bad_input("its words are {}, not u8 or u32", name_of(dtype));
  return {2, bits_of(dtype)};
}

Expr rows_to_pack(Lowering& node) { return Expr(node, node.move_axis(node[0], node.axis(-1), -1)).cast(DType::I64); }

ValueId lower_pack(Lowering& node) {
  const auto [codes, bits] = packing_of(node);
  const DType dtype = dtype_from_onnx(node.integer("output_type", onnx_code_of(DType::U8)));
  const Digits word = word_digits(dtype);
  const Expr rows = rows_to_pack(node);
  const int64_t groups = divide_up(rows.shape().back(), codes.count);
  const Expr words = word.join(bits.spread(codes.join(rows, groups)), divide_up(groups * bits.count, word.count));
  return node.move_axis(words.cast(dtype), -1, node.axis(-1));
}

ValueId lower_unpack(Lowering& node) {
  const auto [codes, bits] = packing_of(node);
  const Digits word = word_digits(node.dtype(node[0]));
  const Expr rows = rows_to_pack(node);
  const int64_t count = element_count(Shape{node.known_integer(1)});
  const int64_t groups = divide_up(count, codes.count);
  if (rows.shape().back() != divide_up(groups * bits.count, word.count))
    throw bad_input("{} words do not hold {} codes", rows.shape().back(), count);
  const Expr all = codes.spread(bits.join(word.spread(rows), groups)).cast(DType::U8);
  return node.move_axis(node.resized(all, node.rank(all) - 1, count), -1, node.axis(-1));
}

}  // namespace

std::vector<Operator> bit_operators() {
  return {
      {"BitShift", 11, lower_bit_shift},
      {"BitwiseAnd", 18, bitwise(ScalarOp::And)},
      {"BitwiseNot", 18, [](Lowering& node) { return inverted_bits(node, node[0]); }},
      {"BitwiseOr", 18, bitwise(ScalarOp::Or)},
      {"BitwiseXor", 18, bitwise(ScalarOp::Xor)},
      {"Pack", 29, lower_pack},
      {"Unpack", 29, lower_unpack},
  };
}

}  // namespace wg
