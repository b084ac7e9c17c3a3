// The operators of models that arrive quantised.
#include <algorithm>

#include "engine/graph/decoding.h"
#include "engine/onnx/held_types.h"
#include "engine/onnx/lowering.h"

namespace wg {
namespace {

using enum ScalarOp;

// The scale is the second operand of both QuantizeLinear and DequantizeLinear.
Blocks blocks_of(const Lowering& node) {
  if (element_count(node.shape(node[1])) == 1) return {};
  const Blocks blocks{node.axis(1), node.integer("block_size", 0)};
  if (blocks.size != 0 && node.rank(node[1]) != node.rank(node[0]))
    throw bad_input("with a block size, its scales need the rank of its input");
  return blocks;
}

ValueId zero_points_of(Lowering& node, DType dtype) {
  if (!node.has(2)) return node.scalar(dtype, 0);
  const Shape shape = node.shape(node[2]);
  if (element_count(shape) != 1 && shape != node.shape(node[1])) {
    throw bad_input("zero points of {} do not fit scales of {}", format_shape(shape),
                    format_shape(node.shape(node[1])));
  }
  if (node.dtype(node[2]) != dtype)
    throw bad_input("its zero points are {} and its codes {}", name_of(node.dtype(node[2])), name_of(dtype));
  return node[2];
}

DType output_dtype(Lowering& node, DType fallback) {
  const int64_t code = node.integer("output_dtype", 0);
  return code == 0 ? fallback : dtype_from_onnx(code);
}

ValueId lower_dequantize(Lowering& node) {
  const ValueId decoded = decode(node, {node[0], node[1], zero_points_of(node, node.dtype(node[0])), blocks_of(node)});
  return node.cast(decoded, output_dtype(node, node.dtype(node[1])));
}

ValueId lower_quantize(Lowering& node) {
  int64_t type = node.integer("output_dtype", 0);
  if (type == 0) type = node.has(2) ? node.type_code(node[2]) : onnx_code_of(DType::U8);
  const DType dtype = dtype_from_onnx(type);
  const HeldType* held = find_held_type(type);
  const int bits = held != nullptr ? held->bits : bits_of(dtype);
  if (bits > 16 || dtype == DType::Bool) throw bad_input("{} is no type for codes", name_of(dtype));
  const DType precision = node.flag("precision") ? dtype_from_onnx(node.integer("precision", 0)) : DType::F32;
  if (!is_float(precision)) throw bad_input("it cannot divide in {}", name_of(precision));
  const Shape shape = node.shape(node[0]);
  // Which way a tie goes depends on the last bits of both operands.
  const auto operand = [&](ValueId id) {
    return node.widened(node.dtype(id) == precision ? node.rounded(id) : node.cast(id, precision));
  };
  const auto spread = [&](ValueId id) { return spread_over_blocks(node, id, shape, blocks_of(node)); };
  const ValueId dividend = operand(node[0]);
  ValueId code = node.apply(Div, {dividend, spread(operand(node[1]))});
  code = node.widened(node.cast(code, precision));
  if (!is_float(dtype)) code = node.apply(Round, {code});
  if (node.has(2)) code = node.apply(Add, {code, spread(node.cast(zero_points_of(node, dtype), node.dtype(code)))});
  if (is_float(dtype)) return node.expand("Cast", {code}, {{"to", type}, {"saturate", node.integer("saturate", 1)}});
  const int count = 1 << bits;
  const int lowest = is_signed_integer(dtype) ? -count / 2 : 0;
  code = node.apply_number(Min, node.apply_number(Max, code, lowest), lowest + count - 1);
  return node.of_type(node.cast(code, dtype), type);
}

// The first `columns` codes of each row of bytes, which hold their first code in their lowest bits.
ValueId unpack(Lowering& node, ValueId bytes, int64_t bits, int64_t rows, int64_t columns) {
  const int64_t row_bytes = divide_up(columns * bits, 8);
  if (node.dtype(bytes) != DType::U8 || element_count(node.shape(bytes)) != element_count(Shape{rows, row_bytes})) {
    throw bad_input("{} rows of {} codes of {} bits need u8 {}x{}, not {} {}", rows, columns, bits, rows, row_bytes,
                    name_of(node.dtype(bytes)), format_shape(node.shape(bytes)));
  }
  if (bits == 8) return node.reshape(bytes, {rows, columns});
  // Four-bit codes are packed as they are here, so a weight needs no copy.
  if (const Constant* stored = node.constant_at(bytes); stored != nullptr && bits == 4 && columns % 2 == 0)
    return node.constant({DType::U4, {rows, columns}, stored->tensor.bytes});
  bytes = node.reshape(bytes, {rows, row_bytes, 1});
  std::vector<ValueId> parts{bytes};
  for (int64_t shift = bits; shift < 8; shift += bits) parts.push_back(node.apply_number(Div, bytes, 1 << shift));
  ValueId codes = node.slice(node.reshape(node.concat(parts, 2), {rows, row_bytes * 8 / bits}), 1, 0, columns);
  if (bits == 2) codes = node.apply_number(Mod, codes, 4);
  return node.cast(codes, DType::U4);
}

// A by the transpose of B, which is N rows of K codes, each row padded to whole blocks.
ValueId lower_matmul_nbits(Lowering& node) {
  constexpr int64_t kLongest = int64_t{1} << 31;
  const auto depth = node.attribute<int64_t>("K");
  const auto rows = node.attribute<int64_t>("N");
  const auto block = node.attribute<int64_t>("block_size");
  const int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) throw bad_input("it has codes of {} bits, not 2, 4 or 8", bits);
  if (std::min({depth, rows, block}) < 1 || std::max({depth, rows, block}) > kLongest || block % 8 != 0)
    throw bad_input("K = {}, N = {} and block_size = {} describe no weight", depth, rows, block);

  const int64_t block_count = divide_up(depth, block);
  const ValueId codes = unpack(node, node[1], bits, rows, block_count * block);
  ValueId zero_points = node.scalar(node.dtype(codes), 1 << (bits - 1));
  if (node.has(3)) {
    zero_points = is_float(node.dtype(node[3])) ? node.reshape(node[3], {rows, block_count})
                                                : unpack(node, node[3], bits, rows, block_count);
  }
  Decoding weight{codes, node.reshape(node[2], {rows, block_count}), zero_points, {1, block}};
  // g_idx names the block of each column.
  if (node.has(4)) {
    const ValueId blocks = node.slice(node[4], 0, 0, depth);
    weight = {node.slice(codes, 1, 0, depth),
              node.take(weight.scales, blocks, 1),
              node.has(3) ? node.take(zero_points, blocks, 1) : zero_points,
              {1, 1}};
  }
  const ValueId decoded = decode(node, weight);
  const ValueId product = node.matmul(node[0], node.transpose(node.slice(decoded, 1, 0, depth), {1, 0}));
  return node.has(5) ? node.apply(Add, {product, node.broadcast(node[5], node.shape(product))}) : product;
}

// Where it can, it gathers first, so that only the rows which are asked for are decoded.
ValueId lower_gather_block_quantized(Lowering& node) {
  const int64_t rank = node.rank(node[0]);
  const int64_t axis = resolve_axis(node.integer("gather_axis", 0), rank);
  Decoding table{node[0],
                 node[2],
                 node.optional(3),
                 {resolve_axis(node.integer("quantize_axis", 1), rank), node.integer("block_size", 128)}};
  if (table.blocks.size == 0) table.blocks.size = node.shape(node[0])[table.blocks.axis];
  const bool is_packed = node.dtype(node[0]) == DType::U8;
  const int64_t bits = node.integer("bits", 4);
  if (is_packed) {
    if (bits != 2 && bits != 4 && bits != 8) throw bad_input("it has codes of {} bits, not 2, 4 or 8", bits);
    const auto unpacked = [&](ValueId bytes, const Shape& shape) {
      const Rows rows = rows_of(shape, rank - 1, rank);
      return node.reshape(unpack(node, bytes, bits, rows.outer, rows.length), shape);
    };
    Shape shape = node.shape(node[0]);
    shape.back() *= 8 / bits;
    table.codes = unpacked(node[0], shape);
    if (node.has(3)) table.zero_points = unpacked(node[3], node.shape_of_rank(node[2], rank));
  }
  if (!node.has(3)) table.zero_points = node.scalar(node.dtype(table.codes), is_packed ? 1 << (bits - 1) : 0);
  if (axis == table.blocks.axis) return node.take(decode(node, table), node[1], axis);
  table.codes = node.take(table.codes, node[1], axis);
  table.scales = node.take(table.scales, node[1], axis);
  if (node.has(3)) table.zero_points = node.take(table.zero_points, node[1], axis);
  if (table.blocks.axis > axis) table.blocks.axis += node.rank(node[1]) - 1;
  return decode(node, table);
}

}  // namespace

std::vector<Operator> quantised_operators() {
  return {
      {"DequantizeLinear", 10, lower_dequantize},
      {"QuantizeLinear", 10, lower_quantize},
      {"com.microsoft.DequantizeLinear", 1, lower_dequantize},
      {"com.microsoft.GatherBlockQuantized", 1, lower_gather_block_quantized},
      {"com.microsoft.MatMulNBits", 1, lower_matmul_nbits, "2, 4 or 8 bits"},
      {"com.microsoft.QuantizeLinear", 1, lower_quantize},
  };
}

}  // namespace wg
