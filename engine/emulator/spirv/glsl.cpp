#include "engine/emulator/spirv/glsl.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <cmath>
#include <numbers>

#include "engine/emulator/spirv/pointers.h"

namespace wg::emulator {
namespace {

std::optional<Math> math_of(uint32_t number) {
  using enum Math;
  // clang-format off
  static const std::map<uint32_t, Math> kFunctions = {
      {GLSLstd450Round, RoundEven}, {GLSLstd450RoundEven, RoundEven}, {GLSLstd450Trunc, Trunc}, {GLSLstd450FSign, Sign},
      {GLSLstd450Floor, Floor}, {GLSLstd450Ceil, Ceil}, {GLSLstd450Sin, Sin}, {GLSLstd450Cos, Cos}, {GLSLstd450Tan, Tan},
      {GLSLstd450Asin, Asin}, {GLSLstd450Acos, Acos}, {GLSLstd450Atan, Atan}, {GLSLstd450Sinh, Sinh},
      {GLSLstd450Cosh, Cosh}, {GLSLstd450Tanh, Tanh}, {GLSLstd450Asinh, Asinh}, {GLSLstd450Acosh, Acosh},
      {GLSLstd450Atanh, Atanh}, {GLSLstd450Atan2, Atan2}, {GLSLstd450Pow, Pow}, {GLSLstd450Exp, Exp},
      {GLSLstd450Log, Log}, {GLSLstd450Exp2, Exp2}, {GLSLstd450Log2, Log2}, {GLSLstd450Sqrt, Sqrt},
      {GLSLstd450InverseSqrt, InverseSqrt}, {GLSLstd450Ldexp, Ldexp}};
  // clang-format on
  const auto found = kFunctions.find(number);
  return found == kFunctions.end() ? std::nullopt : std::optional(found->second);
}

// The immediate is the Type of a.
uint64_t exponent_of(uint64_t a, uint64_t /*b*/, uint64_t /*c*/, int64_t type) {
  int exponent = 0;
  std::frexp(to_real(static_cast<Type>(type), a), &exponent);
  return static_cast<uint32_t>(exponent);
}

// One call of a function, with arithmetic in the type of its first operand.
class Function {
 public:
  Function(SpirvContext& context, const Spirv& at)
      : context_(context), at_(at), number_(at[1]), type_(context.scalar_of(at[2])), x_(context.regs(at[2])) {
    const bool gives_through_pointer = number_ == GLSLstd450Modf || number_ == GLSLstd450Frexp;
    if (at.operands.size() > 3 && !gives_through_pointer) y_ = context.regs(at[3]);
    if (at.operands.size() > 4) z_ = context.regs(at[4]);
  }

  // Empty for a function that is not known.
  Regs lower() {
    switch (number_) {
      case GLSLstd450Length: return {length(x_)};
      case GLSLstd450Distance: return {length(map([&](Reg x, Reg y, Reg) { return subtract(x, y); }))};
      case GLSLstd450Normalize: return scaled(x_, Op::Divide, length(x_));
      case GLSLstd450Cross: return {minor(1, 2), minor(2, 0), minor(0, 1)};
      case GLSLstd450FaceForward: return face_forward();
      case GLSLstd450Reflect: return reflect();
      case GLSLstd450Refract: return refract();
      case GLSLstd450Determinant: return {determinant(x_)};
      case GLSLstd450MatrixInverse: return inverse();
      case GLSLstd450Modf:
      case GLSLstd450ModfStruct:
      case GLSLstd450Frexp:
      case GLSLstd450FrexpStruct: return split();
      case GLSLstd450PackSnorm4x8: return pack(Type::I8);
      case GLSLstd450PackUnorm4x8: return pack(Type::U8);
      case GLSLstd450PackSnorm2x16: return pack(Type::I16);
      case GLSLstd450PackUnorm2x16: return pack(Type::U16);
      case GLSLstd450PackHalf2x16: return pack(Type::F16);
      case GLSLstd450UnpackSnorm4x8: return unpack(Type::I8);
      case GLSLstd450UnpackUnorm4x8: return unpack(Type::U8);
      case GLSLstd450UnpackSnorm2x16: return unpack(Type::I16);
      case GLSLstd450UnpackUnorm2x16: return unpack(Type::U16);
      case GLSLstd450UnpackHalf2x16: return unpack(Type::F16);
      case GLSLstd450PackDouble2x32: return context_.repack(x_, Type::U32, Type::F64);
      case GLSLstd450UnpackDouble2x32: return context_.repack(x_, Type::F64, Type::U32);
      default: break;
    }
    const Regs result = map([&](Reg x, Reg y, Reg z) { return of_scalars(x, y, z); });
    return result.at(0) == kNone ? Regs() : result;
  }

 private:
  template <typename Compute>
  Regs map(const Compute& compute) {
    const auto at = [](const Regs& regs, size_t index) { return index < regs.size() ? regs[index] : 0; };
    Regs result;
    for (size_t index = 0; index < x_.size(); ++index)
      result.push_back(compute(x_[index], at(y_, index), at(z_, index)));
    return result;
  }

  Reg real(double number) { return context_.real(type_, number); }
  Reg subtract(Reg a, Reg b) { return context_.emit(Op::Subtract, type_, a, b); }
  Reg multiply(Reg a, Reg b) { return context_.emit(Op::Multiply, type_, a, b); }
  Reg negate(Reg a) { return context_.emit(Op::Negate, type_, a); }
  Reg clamp(Type type, Reg x, Reg low, Reg high) {
    return context_.emit(Op::Minimum, type, context_.emit(Op::Maximum, type, x, low), high);
  }
  Reg length(const Regs& vector) { return context_.math(Math::Sqrt, type_, context_.dot(type_, vector, vector)); }
  Reg minor(size_t first, size_t second) {
    const Reg product = multiply(x_.at(first), y_.at(second));
    return subtract(product, multiply(x_.at(second), y_.at(first)));
  }
  Regs scaled(Regs vector, Op op, Reg factor) {
    for (Reg& part : vector) part = context_.emit(op, type_, part, factor);
    return vector;
  }

  Reg of_scalars(Reg x, Reg y, Reg z) {
    if (const std::optional<Math> function = math_of(number_)) return context_.math(*function, type_, x, y);
    const Type signed_type = with_sign(type_, true);
    const Type unsigned_type = with_sign(type_, false);
    switch (number_) {
      case GLSLstd450FAbs:
      case GLSLstd450SAbs: return context_.emit(Op::Absolute, signed_type, x);
      case GLSLstd450SSign:
        return clamp(signed_type, x, context_.constant(low_bits(bits_of(type_))), context_.constant(1));
      case GLSLstd450Fract: return subtract(x, context_.math(Math::Floor, type_, x));
      case GLSLstd450Radians: return multiply(x, real(std::numbers::pi / 180));
      case GLSLstd450Degrees: return multiply(x, real(180 / std::numbers::pi));
      case GLSLstd450FMin:
      case GLSLstd450NMin:
      case GLSLstd450SMin: return context_.emit(Op::Minimum, signed_type, x, y);
      case GLSLstd450UMin: return context_.emit(Op::Minimum, unsigned_type, x, y);
      case GLSLstd450FMax:
      case GLSLstd450NMax:
      case GLSLstd450SMax: return context_.emit(Op::Maximum, signed_type, x, y);
      case GLSLstd450UMax: return context_.emit(Op::Maximum, unsigned_type, x, y);
      case GLSLstd450FClamp:
      case GLSLstd450NClamp:
      case GLSLstd450SClamp: return clamp(signed_type, x, y, z);
      case GLSLstd450UClamp: return clamp(unsigned_type, x, y, z);
      case GLSLstd450FMix: return context_.emit(Op::MultiplyAdd, type_, y, z, multiply(x, subtract(real(1), z)));
      case GLSLstd450Step: return context_.select(type_, context_.compare(type_, kLess, y, x), 0, real(1));
      case GLSLstd450SmoothStep: return smooth_step(x, y, z);
      case GLSLstd450Fma: return context_.emit(Op::MultiplyAdd, type_, x, y, z);
      case GLSLstd450FindILsb: return context_.emit(Op::LowestOne, type_, x);
      case GLSLstd450FindSMsb: return context_.emit(Op::HighestOne, signed_type, x);
      case GLSLstd450FindUMsb: return context_.emit(Op::HighestOne, unsigned_type, x);
      default: return kNone;
    }
  }

  Reg smooth_step(Reg low, Reg high, Reg x) {
    const Reg width = subtract(high, low);
    const Reg t = clamp(type_, context_.emit(Op::Divide, type_, subtract(x, low), width), 0, real(1));
    const Reg square = multiply(t, t);
    return multiply(square, context_.emit(Op::MultiplyAdd, type_, t, real(-2), real(3)));
  }

  Regs face_forward() {
    const Reg faces = context_.compare(type_, kLess, context_.dot(type_, z_, y_), 0);
    return map([&](Reg normal, Reg, Reg) { return context_.select(type_, faces, normal, negate(normal)); });
  }

  Regs reflect() {
    const Reg twice = multiply(context_.dot(type_, x_, y_), real(2));
    return map([&](Reg incident, Reg normal, Reg) { return subtract(incident, multiply(twice, normal)); });
  }

  Regs refract() {
    const Reg ratio = context_.convert(type_, context_.scalar_of(at_[4]), z_.at(0));
    const Reg cosine = context_.dot(type_, x_, y_);
    const Reg sine_squared = subtract(real(1), multiply(cosine, cosine));
    const Reg k = subtract(real(1), multiply(multiply(ratio, ratio), sine_squared));
    const Reg is_reflected = context_.compare(type_, kLess, k, 0);
    const Reg factor = context_.emit(Op::MultiplyAdd, type_, ratio, cosine, context_.math(Math::Sqrt, type_, k));
    return map([&](Reg incident, Reg normal, Reg) {
      const Reg along = multiply(ratio, incident);
      return context_.select(type_, is_reflected, 0, subtract(along, multiply(factor, normal)));
    });
  }

  static size_t side_of(const Regs& matrix) { return std::min<size_t>(std::lround(std::sqrt(matrix.size())), 4); }

  Reg cofactor(const Regs& matrix, size_t column, size_t row) {
    const size_t side = side_of(matrix);
    Regs rest;
    for (size_t index = 0; index < side * side; ++index) {
      if (index / side != column && index % side != row) rest.push_back(matrix.at(index));
    }
    return (column + row) % 2 == 0 ? determinant(rest) : negate(determinant(rest));
  }

  Reg determinant(const Regs& matrix) {
    if (matrix.size() <= 1) return matrix.at(0);
    Regs cofactors;
    for (size_t row = 0; row < side_of(matrix); ++row) cofactors.push_back(cofactor(matrix, 0, row));
    return context_.dot(type_, cofactors, matrix);
  }

  Regs inverse() {
    const size_t side = side_of(x_);
    Regs adjugate;
    for (size_t index = 0; index < side * side; ++index) adjugate.push_back(cofactor(x_, index % side, index / side));
    return scaled(adjugate, Op::Divide, determinant(x_));
  }

  // Into a fraction and a whole part, or an exponent.
  Regs split() {
    const bool is_modf = number_ == GLSLstd450Modf || number_ == GLSLstd450ModfStruct;
    Regs fractions;
    Regs others;
    for (const Reg x : x_) {
      if (is_modf) {
        others.push_back(context_.math(Math::Trunc, type_, x));
        fractions.push_back(subtract(x, others.back()));
        continue;
      }
      const uint32_t function = context_.add_function(exponent_of);
      others.push_back(context_.compute(
          {.op = Op::Function, .type = Type::I32, .a = x, .target = function, .immediate = mode_of(type_)}));
      fractions.push_back(context_.math(Math::Ldexp, type_, x, context_.emit(Op::Negate, Type::I32, others.back())));
    }
    if (number_ == GLSLstd450Modf || number_ == GLSLstd450Frexp) {
      store(context_, pointer_of(context_, at_[3]), others);
    } else {
      fractions.insert(fractions.end(), others.begin(), others.end());
    }
    return fractions;
  }

  Reg largest_of(Type part) {
    return context_.real(Type::F32, static_cast<double>(low_bits(bits_of(part) - is_signed(part))));
  }

  Regs pack(Type part) {
    const Regs parts = map([&](Reg x, Reg, Reg) {
      if (!is_float(part)) x = multiply(clamp(type_, x, real(is_signed(part) ? -1 : 0), real(1)), largest_of(part));
      return context_.convert(part, type_, x);
    });
    return context_.repack(parts, part, Type::U32);
  }

  Regs unpack(Type part) {
    Regs parts = context_.repack(x_, Type::U32, part);
    for (Reg& x : parts) {
      x = context_.convert(Type::F32, part, x);
      if (!is_float(part)) x = context_.emit(Op::Divide, Type::F32, x, largest_of(part));
      if (is_signed(part)) x = context_.emit(Op::Maximum, Type::F32, x, context_.real(Type::F32, -1));
    }
    return parts;
  }

  SpirvContext& context_;
  const Spirv& at_;
  uint32_t number_;
  Type type_;
  Regs x_;
  Regs y_;
  Regs z_;
};

}  // namespace

std::string_view glsl_function_name(uint32_t number) {
  // clang-format off
  constexpr std::string_view kNames[] = {
      "", "Round", "RoundEven", "Trunc", "FAbs", "SAbs", "FSign", "SSign", "Floor", "Ceil", "Fract", "Radians", "Degrees",
      "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh", "Atan2", "Pow", "Exp",
      "Log", "Exp2", "Log2", "Sqrt", "InverseSqrt", "Determinant", "MatrixInverse", "Modf", "ModfStruct", "FMin", "UMin",
      "SMin", "FMax", "UMax", "SMax", "FClamp", "UClamp", "SClamp", "FMix", "IMix", "Step", "SmoothStep", "Fma", "Frexp",
      "FrexpStruct", "Ldexp", "PackSnorm4x8", "PackUnorm4x8", "PackSnorm2x16", "PackUnorm2x16", "PackHalf2x16",
      "PackDouble2x32", "UnpackSnorm2x16", "UnpackUnorm2x16", "UnpackHalf2x16", "UnpackSnorm4x8", "UnpackUnorm4x8",
      "UnpackDouble2x32", "Length", "Distance", "Cross", "Normalize", "FaceForward", "Reflect", "Refract", "FindILsb",
      "FindSMsb", "FindUMsb", "InterpolateAtCentroid", "InterpolateAtSample", "InterpolateAtOffset", "NMin", "NMax",
      "NClamp"};
  // clang-format on
  static_assert(std::size(kNames) == GLSLstd450Count);
  return number < std::size(kNames) ? kNames[number] : "";
}

bool lower_glsl(SpirvContext& context, const Spirv& at) {
  Regs result = Function(context, at).lower();
  if (result.empty()) return false;
  context.define(at, std::move(result));
  return true;
}

}  // namespace wg::emulator
