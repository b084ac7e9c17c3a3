// Lowers SPIR-V's arithmetic, comparisons and conversions, a scalar at a time.
#include <cmath>
#include <functional>

#include "engine/emulator/spirv/context.h"

namespace wg::emulator {
namespace {

// How an instruction reads its integer operands, whatever their types say.
enum class Sign { AsDeclared, Signed, Unsigned };

struct Form {
  Op op = Op::Nop;
  Sign sign = Sign::AsDeclared;
  int relations = 0;
};

constexpr int kUnequal = kLess | kGreater;

std::optional<Form> form_of(uint32_t opcode) {
  using enum Op;
  using enum Sign;
  static const std::unordered_map<uint32_t, Form> kForms = {
      {spv::OpIAdd, {Add}},
      {spv::OpFAdd, {Add}},
      {spv::OpISub, {Subtract}},
      {spv::OpFSub, {Subtract}},
      {spv::OpIMul, {Multiply}},
      {spv::OpFMul, {Multiply}},
      {spv::OpVectorTimesScalar, {Multiply}},
      {spv::OpMatrixTimesScalar, {Multiply}},
      {spv::OpUDiv, {Divide, Unsigned}},
      {spv::OpSDiv, {Divide, Signed}},
      {spv::OpFDiv, {Divide}},
      {spv::OpUMod, {Remainder, Unsigned}},
      {spv::OpSRem, {Remainder, Signed}},
      {spv::OpFRem, {Remainder}},
      {spv::OpSMod, {Modulo, Signed}},
      {spv::OpFMod, {Modulo}},
      {spv::OpSNegate, {Negate}},
      {spv::OpFNegate, {Negate}},
      {spv::OpBitwiseAnd, {And}},
      {spv::OpLogicalAnd, {And}},
      {spv::OpBitwiseOr, {Or}},
      {spv::OpLogicalOr, {Or}},
      {spv::OpBitwiseXor, {Xor}},
      {spv::OpLogicalNotEqual, {Xor}},
      {spv::OpNot, {Not}},
      {spv::OpLogicalNot, {Not}},
      {spv::OpBitReverse, {ReverseBits}},
      {spv::OpBitCount, {CountOnes}},
      {spv::OpBitFieldSExtract, {Extract, Signed}},
      {spv::OpBitFieldUExtract, {Extract, Unsigned}},
      {spv::OpShiftLeftLogical, {ShiftLeft}},
      {spv::OpShiftRightLogical, {ShiftRight, Unsigned}},
      {spv::OpShiftRightArithmetic, {ShiftRight, Signed}},
      {spv::OpLogicalEqual, {Compare, AsDeclared, kEqual}},
      {spv::OpIEqual, {Compare, AsDeclared, kEqual}},
      {spv::OpPtrEqual, {Compare, AsDeclared, kEqual}},
      {spv::OpINotEqual, {Compare, AsDeclared, kUnequal}},
      {spv::OpPtrNotEqual, {Compare, AsDeclared, kUnequal}},
      {spv::OpULessThan, {Compare, Unsigned, kLess}},
      {spv::OpSLessThan, {Compare, Signed, kLess}},
      {spv::OpULessThanEqual, {Compare, Unsigned, kLess | kEqual}},
      {spv::OpSLessThanEqual, {Compare, Signed, kLess | kEqual}},
      {spv::OpUGreaterThan, {Compare, Unsigned, kGreater}},
      {spv::OpSGreaterThan, {Compare, Signed, kGreater}},
      {spv::OpUGreaterThanEqual, {Compare, Unsigned, kGreater | kEqual}},
      {spv::OpSGreaterThanEqual, {Compare, Signed, kGreater | kEqual}},
  };
  // The comparisons of floats come in pairs: ordered, then unordered.
  if (spirv::is_within(opcode, spv::OpFOrdEqual, spv::OpFUnordGreaterThanEqual)) {
    constexpr int kRelations[] = {kEqual, kUnequal, kLess, kGreater, kLess | kEqual, kGreater | kEqual};
    const uint32_t index = opcode - spv::OpFOrdEqual;
    return Form{Compare, AsDeclared, kRelations[index / 2] | (index % 2 == 1 ? kUnordered : 0)};
  }
  const auto found = kForms.find(opcode);
  return found == kForms.end() ? std::nullopt : std::optional(found->second);
}

using Scalars = std::array<Reg, 4>;

// Defines the result a scalar at a time. An operand that is one scalar serves them all.
void map_scalars(SpirvContext& context, const Spirv& at, const std::function<Reg(const Scalars&)>& compute) {
  std::vector<Regs> operands;
  for (const uint32_t id : at.operands.first(std::min<size_t>(at.operands.size(), 4)))
    operands.push_back(context.regs(id));
  Regs result(context.types.scalars(at.type).size());
  for (size_t index = 0; index < result.size(); ++index) {
    Scalars scalars{};
    for (size_t operand = 0; operand < operands.size(); ++operand)
      scalars[operand] = operands[operand].at(operands[operand].size() == 1 ? 0 : index);
    result[index] = compute(scalars);
  }
  context.define(at, std::move(result));
}

void lower_form(SpirvContext& context, const Spirv& at, const Form& form) {
  const Type declared = context.scalar_of(at[0]);
  const Type type = form.sign == Sign::AsDeclared ? declared : with_sign(declared, form.sign == Sign::Signed);
  const bool is_shift = form.op == Op::ShiftLeft || form.op == Op::ShiftRight;
  map_scalars(context, at, [&](Scalars x) {
    // A count past the width is undefined. GPUs take its low bits.
    if (is_shift) x[1] = context.emit(Op::And, Type::U32, x[1], context.constant(bits_of(type) - 1));
    return context.emit(
        {.op = form.op, .type = type, .mode = static_cast<uint8_t>(form.relations), .a = x[0], .b = x[1], .c = x[2]});
  });
}

void lower_conversion(SpirvContext& context, const Spirv& at) {
  constexpr auto kSaturatedToLargestFloat8 = static_cast<spv::Decoration>(4216);
  const bool has_sign = at.op == spv::OpConvertFToS || at.op == spv::OpConvertSToF || at.op == spv::OpSConvert;
  Instruction conversion{Op::Convert, with_sign(context.types[at.type].scalar, has_sign),
                         with_sign(context.scalar_of(at[0]), has_sign)};
  if (!is_float(conversion.type) && is_float(conversion.from)) conversion.rounding = Rounding::Zero;
  constexpr Rounding kRoundings[] = {Rounding::NearestEven, Rounding::Zero, Rounding::Up, Rounding::Down};
  if (const auto mode = context.module.decoration(at.result, spv::DecorationFPRoundingMode))
    conversion.rounding = kRoundings[*mode % 4];
  if (context.module.decoration(at.result, kSaturatedToLargestFloat8)) conversion.flags = kFinite;
  map_scalars(context, at, [&](const Scalars& x) {
    conversion.a = x[0];
    return context.emit(conversion);
  });
}

// The result is a structure of two.
void lower_extended(SpirvContext& context, const Spirv& at) {
  const Type type = with_sign(context.scalar_of(at[0]), at.op == spv::OpSMulExtended);
  const Regs a = context.regs(at[0]);
  const Regs b = context.regs(at[1]);
  Regs result(2 * a.size());
  for (size_t index = 0; index < a.size(); ++index) {
    Reg& low = result[index];
    Reg& high = result[a.size() + index];
    if (at.op == spv::OpIAddCarry) {
      low = context.emit(Op::Add, type, a[index], b.at(index));
      high = context.compare(type, kLess, low, a[index]);
    } else if (at.op == spv::OpISubBorrow) {
      low = context.emit(Op::Subtract, type, a[index], b.at(index));
      high = context.compare(type, kLess, a[index], b[index]);
    } else {
      low = context.emit(Op::Multiply, type, a[index], b.at(index));
      high = context.emit(Op::MultiplyHigh, type, a[index], b[index]);
    }
  }
  context.define(at, std::move(result));
}

void lower_integer_dot(SpirvContext& context, const Spirv& at) {
  const uint32_t variant = (at.op - spv::OpSDot) % 3;  // signed, unsigned, or signed times unsigned
  const Type type = with_sign(context.types[at.type].scalar, variant != 1);
  const auto widened = [&](uint32_t id, bool has_sign) {
    Regs parts = context.regs(id);
    const bool is_packed = parts.size() == 1;
    if (is_packed) parts = context.repack(parts, Type::U32, Type::U8);
    const Type from = with_sign(is_packed ? Type::U8 : context.scalar_of(id), has_sign);
    for (Reg& part : parts) part = context.convert(type, from, part);
    return parts;
  };
  const Regs a = widened(at[0], variant != 1);
  Reg sum = context.dot(type, a, widened(at[1], variant == 0));
  if (at.op >= spv::OpSDotAccSat)
    sum = context.emit({.op = Op::Add, .type = type, .flags = kSaturate, .a = sum, .b = context.reg(at[2])});
  context.define(at, Regs{sum});
}

// A vector on the left is one row, and on the right one column. Scalars run down each column in turn.
void lower_product(SpirvContext& context, const Spirv& at) {
  const Regs left = context.regs(at[0]);
  const Regs right = context.regs(at[1]);
  const size_t inner = at.op == spv::OpOuterProduct ? 1 : std::max(context.type_of(at[0]).length, 1U);
  const size_t rows = left.size() / inner;
  Regs result;
  for (size_t column = 0; column < right.size() / inner; ++column) {
    for (size_t row = 0; row < rows; ++row) {
      Regs across;
      Regs down;
      for (size_t k = 0; k < inner; ++k) {
        across.push_back(left[k * rows + row]);
        down.push_back(right[column * inner + k]);
      }
      result.push_back(context.dot(context.scalar_of(at[0]), across, down));
    }
  }
  context.define(at, std::move(result));
}

void lower_select(SpirvContext& context, const Spirv& at) {
  const std::vector<Scalar> scalars = context.types.scalars(at.type);
  size_t index = 0;
  map_scalars(context, at, [&](const Scalars& x) { return context.select(scalars[index++].type, x[0], x[1], x[2]); });
}

Reg insert_field(SpirvContext& context, Type type, const Scalars& x) {
  const Reg past_count = context.emit(Op::ShiftLeft, type, context.constant(low_bits(bits_of(type))), x[3]);
  const Reg field = context.emit(Op::ShiftLeft, type, context.emit(Op::Not, type, past_count), x[2]);
  const Reg kept = context.emit(Op::And, type, x[0], context.emit(Op::Not, type, field));
  const Reg inserted = context.emit(Op::And, type, context.emit(Op::ShiftLeft, type, x[1], x[2]), field);
  return context.emit(Op::Or, type, kept, inserted);
}

Reg lower_scalar(SpirvContext& context, const Spirv& at, const Scalars& x) {
  const Type type = context.scalar_of(at[0]);
  switch (at.op) {
    case spv::OpIsNan: return context.compare(type, kUnordered, x[0], x[0]);
    case spv::OpIsInf:
      return context.compare(type, kEqual, context.emit(Op::Absolute, type, x[0]), context.real(type, INFINITY));
    case spv::OpQuantizeToF16: {
      const Reg half = context.emit({.op = Op::Convert, .type = Type::F16, .from = type, .flags = kFlush, .a = x[0]});
      return context.convert(type, Type::F16, half);
    }
    default: return insert_field(context, type, x);
  }
}

}  // namespace

bool lower_arithmetic(SpirvContext& context, const Spirv& at) {
  if (const std::optional<Form> form = form_of(at.op)) {
    lower_form(context, at, *form);
    return true;
  }
  switch (at.op) {
    case spv::OpConvertFToU:
    case spv::OpConvertFToS:
    case spv::OpConvertSToF:
    case spv::OpConvertUToF:
    case spv::OpUConvert:
    case spv::OpSConvert:
    case spv::OpFConvert:
    case spv::OpConvertPtrToU:
    case spv::OpConvertUToPtr: lower_conversion(context, at); break;
    case spv::OpBitcast:
      context.define(at, context.repack(context.regs(at[0]), context.scalar_of(at[0]), context.types[at.type].scalar));
      break;
    case spv::OpIAddCarry:
    case spv::OpISubBorrow:
    case spv::OpUMulExtended:
    case spv::OpSMulExtended: lower_extended(context, at); break;
    case spv::OpSDot:
    case spv::OpUDot:
    case spv::OpSUDot:
    case spv::OpSDotAccSat:
    case spv::OpUDotAccSat:
    case spv::OpSUDotAccSat: lower_integer_dot(context, at); break;
    case spv::OpDot:
    case spv::OpOuterProduct:
    case spv::OpVectorTimesMatrix:
    case spv::OpMatrixTimesVector:
    case spv::OpMatrixTimesMatrix: lower_product(context, at); break;
    case spv::OpSelect: lower_select(context, at); break;
    case spv::OpAny:
    case spv::OpAll: {
      Reg result = context.constant(at.op == spv::OpAll);
      for (const Reg part : context.regs(at[0]))
        result = context.emit(at.op == spv::OpAll ? Op::And : Op::Or, Type::Bool, result, part);
      context.define(at, Regs{result});
      break;
    }
    case spv::OpIsNan:
    case spv::OpIsInf:
    case spv::OpQuantizeToF16:
    case spv::OpBitFieldInsert:
      map_scalars(context, at, [&](const Scalars& x) { return lower_scalar(context, at, x); });
      break;
    default: return false;
  }
  return true;
}

}  // namespace wg::emulator
