#include "engine/gpu/vulkan/khr_matrices.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <spirv/unified1/spirv.hpp>
#include <vector>

#include "engine/base/file.h"

namespace wg::vulkan {
namespace {

using Words = std::vector<uint32_t>;
using Instruction = std::span<const uint32_t>;

// From SPV_KHR_cooperative_matrix.
constexpr uint32_t kKhrCapability = 6022;
constexpr uint32_t kKhrType = 4456;
constexpr uint32_t kKhrLoad = 4457;
constexpr uint32_t kKhrStore = 4458;
constexpr uint32_t kKhrMulAdd = 4459;
constexpr char kKhrExtension[28] = "SPV_KHR_cooperative_matrix";

constexpr size_t kHeaderWords = 5;
constexpr size_t kBoundWord = 3;

spv::Op opcode(Instruction instruction) { return static_cast<spv::Op>(instruction[0] & spv::OpCodeMask); }

// For each matrix type: 0 for a left operand, 1 for a right one and 2 for sums.
std::optional<std::map<uint32_t, uint32_t>> find_uses(const std::vector<Instruction>& instructions) {
  std::map<uint32_t, uint32_t> uses;
  std::map<uint32_t, uint32_t> types_of_loaded;
  Words types;
  for (const Instruction words : instructions) {
    const spv::Op op = opcode(words);
    if (op == spv::OpTypeCooperativeMatrixNV) types.push_back(words[1]);
    if ((op == spv::OpSpecConstantOp ? words[3] : uint32_t{op}) == spv::OpCooperativeMatrixLengthNV) return {};
    if (op == spv::OpFConvert && std::ranges::count(types, words[1]) != 0) return {};
    if (op == spv::OpLoad || op == spv::OpFunctionCall) types_of_loaded[words[2]] = words[1];
    if (op != spv::OpCooperativeMatrixMulAddNV) continue;
    const uint32_t operands[] = {types_of_loaded[words[3]], types_of_loaded[words[4]], words[1]};
    for (uint32_t use = 0; use < 3; ++use) {
      if (operands[use] == 0 || uses.emplace(operands[use], use).first->second != use) return {};
    }
  }
  if (types.empty() || uses.size() != types.size()) return {};
  return uses;
}

void append(Words& module, uint32_t op, const Words& operands) {
  module.push_back(static_cast<uint32_t>(operands.size() + 1) << spv::WordCountShift | op);
  module.insert(module.end(), operands.begin(), operands.end());
}

}  // namespace

std::string with_khr_matrices(const std::string& spirv) {
  Words source(spirv.size() / sizeof(uint32_t));
  std::memcpy(source.data(), spirv.data(), source.size() * sizeof(uint32_t));
  std::vector<Instruction> instructions;
  for (size_t at = kHeaderWords; at < source.size(); at += instructions.back().size())
    instructions.push_back(std::span(source).subspan(at, source[at] >> spv::WordCountShift));
  const auto uses = find_uses(instructions);
  if (!uses) return spirv;

  Words module(source.begin(), source.begin() + kHeaderWords);
  // Three new constants, 0, 1 and 2, name both the uses and the layouts.
  const uint32_t zero = module[kBoundWord];
  module[kBoundWord] += 3;
  bool has_constants = false;
  std::map<uint32_t, uint32_t> types_of_constants;
  std::map<uint32_t, uint32_t> layouts;  // by the constant that says whether a matrix is column-major
  for (const Instruction words : instructions) {
    uint32_t op = opcode(words);
    Words operands(words.begin() + 1, words.end());
    if (op == spv::OpCapability && operands[0] == spv::CapabilityCooperativeMatrixNV) operands[0] = kKhrCapability;
    if (op == spv::OpExtension && as_text(std::as_bytes(words.subspan(1))).starts_with("SPV_NV_cooperative_matrix")) {
      operands.resize(sizeof(kKhrExtension) / sizeof(uint32_t));
      std::memcpy(operands.data(), kKhrExtension, sizeof(kKhrExtension));
    }
    if (op == spv::OpConstant) types_of_constants[operands[1]] = operands[0];
    if (op == spv::OpConstantFalse || op == spv::OpConstantTrue)
      layouts[operands[1]] = zero + (op == spv::OpConstantTrue ? 1 : 0);
    if (op == spv::OpTypeCooperativeMatrixNV) {
      // They have the type of the scope.
      for (uint32_t i = 0; i < 3 && !has_constants; ++i)
        append(module, spv::OpConstant, {types_of_constants[operands[2]], zero + i, i});
      has_constants = true;
      op = kKhrType;
      operands.push_back(zero + uses->at(operands[0]));
    } else if (op == spv::OpCooperativeMatrixLoadNV || op == spv::OpCooperativeMatrixStoreNV) {
      const size_t stride = op == spv::OpCooperativeMatrixLoadNV ? 3 : 2;
      if (!layouts.contains(operands[stride + 1])) return spirv;
      op = op == spv::OpCooperativeMatrixLoadNV ? kKhrLoad : kKhrStore;
      operands[stride + 1] = layouts[operands[stride + 1]];
      std::swap(operands[stride], operands[stride + 1]);
    } else if (op == spv::OpCooperativeMatrixMulAddNV) {
      op = kKhrMulAdd;
    }
    append(module, op, operands);
  }
  return std::string(as_text(std::as_bytes(std::span(module))));
}

}  // namespace wg::vulkan
