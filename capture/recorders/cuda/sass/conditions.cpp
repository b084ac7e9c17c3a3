#include "capture/recorders/cuda/sass/conditions.h"

namespace wg::cuda_recorder::sass {
namespace {

using Truth = std::optional<bool>;

// The table has a bit for each of the eight combinations. An unknown input is tried both ways.
Truth look_up(uint32_t table, const std::array<Truth, 3>& inputs) {
  std::array<bool, 2> is_possible{};
  for (int row = 0; row < 8; ++row) {
    bool fits = true;
    for (int i = 0; i < 3; ++i) fits &= inputs[i] != ((row & (4 >> i)) == 0);
    if (fits) is_possible[table >> row & 1] = true;
  }
  return is_possible[0] == is_possible[1] ? Truth() : is_possible[1];
}

std::optional<uint32_t> apply_table(uint32_t table, const KnownOperands& operands) {
  uint32_t result = 0;
  for (int bit = 0; bit < 32; ++bit) {
    const auto bit_of = [&](std::optional<uint32_t> word) { return word ? Truth((*word >> bit & 1) != 0) : Truth(); };
    const Truth truth = look_up(table, {bit_of(operands.a), bit_of(operands.b), bit_of(operands.c)});
    if (!truth) return std::nullopt;
    result |= static_cast<uint32_t>(*truth) << bit;
  }
  return result;
}

// Each four bits of the selector choose a byte of c:a, or that byte's sign.
std::optional<uint32_t> permute(const KnownOperands& operands) {
  if (!operands.b) return std::nullopt;
  uint32_t result = 0;
  for (int byte = 0; byte < 4; ++byte) {
    const uint32_t choice = *operands.b >> (4 * byte);
    const std::optional<uint32_t> source = (choice & 4) == 0 ? operands.a : operands.c;
    if (!source) return std::nullopt;
    const uint32_t chosen = *source >> (8 * (choice & 3)) & 0xff;
    result |= ((choice & 8) == 0 ? chosen : (chosen >> 7) * 0xff) << (8 * byte);
  }
  return result;
}

Truth compare(const Comparison& comparison, const KnownOperands& operands, const Registers& registers) {
  if (!operands.a || !operands.b) return std::nullopt;
  const auto extended = [&](uint32_t word) {
    return comparison.is_signed ? int64_t{static_cast<int32_t>(word)} : int64_t{word};
  };
  const int64_t a = extended(*operands.a);
  const int64_t b = extended(*operands.b);
  if (a == b && comparison.lower_half) return registers.test(*comparison.lower_half);
  return a < b ? comparison.if_less : (a == b ? comparison.if_equal : comparison.if_greater);
}

Truth first_predicate(const Instruction& instruction, const KnownOperands& operands, const Registers& registers) {
  constexpr std::array<uint32_t, 4> kAndOrXor{0xc0, 0xfc, 0x3c, 0xaa};
  const Truth other = registers.test(instruction.condition());
  switch (instruction.logic()) {
    case Logic::Compare: {
      const Comparison comparison = instruction.comparison();
      return look_up(kAndOrXor[comparison.combination], {compare(comparison, operands, registers), other, {}});
    }
    case Logic::PredicateTable: {
      const std::array<Predicate, 3> inputs = instruction.predicate_operands();
      return look_up(instruction.table(), {other, registers.test(inputs[1]), registers.test(inputs[2])});
    }
    case Logic::Table: {
      const std::optional<uint32_t> bits = apply_table(instruction.table(), operands);
      return bits && other == false ? Truth(*bits != 0) : Truth();
    }
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<uint32_t> bitwise_result(const Instruction& instruction, const KnownOperands& operands) {
  if (instruction.logic() == Logic::Table) return apply_table(instruction.table(), operands);
  return instruction.logic() == Logic::Permute ? permute(operands) : std::nullopt;
}

void write_predicates(const Instruction& instruction, const KnownOperands& operands, Registers& registers) {
  const std::vector<int> written = instruction.written_predicates();
  if (written.empty()) return;
  const bool is_sure_to_run = registers.test(instruction.guard()) == true;
  const Truth first = is_sure_to_run ? first_predicate(instruction, operands, registers) : std::nullopt;
  for (size_t i = 0; i < written.size(); ++i) registers.set(written[i], i == 0 ? first : std::nullopt);
}

}  // namespace wg::cuda_recorder::sass
