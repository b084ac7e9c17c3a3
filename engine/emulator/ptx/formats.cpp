#include "engine/emulator/ptx/formats.h"

#include <map>

namespace wg::emulator::ptx {

std::optional<Format> format_named(std::string_view word) {
  using enum Type;
  static const std::map<std::string_view, Type> types{
      {"pred", Bool}, {"b8", U8},   {"b16", U16},   {"b32", U32},   {"b64", U64}, {"u8", U8},   {"u16", U16},
      {"u32", U32},   {"u64", U64}, {"s8", I8},     {"s16", I16},   {"s32", I32}, {"s64", I64}, {"e4m3", E4M3},
      {"e5m2", E5M2}, {"f16", F16}, {"bf16", BF16}, {"tf32", TF32}, {"f32", F32}, {"f64", F64}};
  const bool is_pair = word.ends_with("x2");
  const auto found = types.find(word.substr(0, word.size() - (is_pair ? 2 : 0)));
  if (found == types.end() || (is_pair && bytes_of(found->second) == 8)) return std::nullopt;
  return Format{found->second, is_pair ? 2 : 1};
}

std::optional<uint64_t> literal_bits(const PtxOperand& operand, Type type) {
  using enum PtxOperand::Kind;
  if (operand.kind == Integer) {
    if (type == Type::F32 || type == Type::F64) return from_real(type, to_real(Type::I64, operand.bits));
    return type == Type::Bool ? operand.bits != 0 : operand.bits & low_bits(bits_of(type));
  }
  if (operand.kind != Float32 && operand.kind != Float64) return std::nullopt;
  const Type written = operand.kind == Float32 ? Type::F32 : Type::F64;
  if (bytes_of(written) == bytes_of(type)) return operand.bits;
  const Type untyped = bytes_of(type) == 8 ? Type::F64 : Type::F32;
  return from_real(is_float(type) ? type : untyped, to_real(written, operand.bits));
}

}  // namespace wg::emulator::ptx
