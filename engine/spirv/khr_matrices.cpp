#include "engine/spirv/khr_matrices.h"

#include <map>
#include <optional>

#include "engine/spirv/module.h"

namespace wg::spirv {
namespace {

// From SPV_KHR_cooperative_matrix.
constexpr uint32_t kKhrCapability = 6022;
constexpr char kKhrExtension[28] = "SPV_KHR_cooperative_matrix";

constexpr size_t kBoundWord = 3;

// For each matrix type: 0 for a left operand, 1 for a right one and 2 for sums.
std::optional<std::map<uint32_t, uint32_t>> find_uses(const Module& module) {
  std::map<uint32_t, uint32_t> uses;
  size_t type_count = 0;
  for (const Instruction& at : module.instructions()) {
    if (at.op == spv::OpTypeCooperativeMatrixNV) ++type_count;
    if ((at.op == spv::OpSpecConstantOp ? at[0] : at.op) == spv::OpCooperativeMatrixLengthNV) return {};
    if (at.op == spv::OpFConvert && module.definition(at.type).op == spv::OpTypeCooperativeMatrixNV) return {};
    if (at.op != spv::OpCooperativeMatrixMulAddNV) continue;
    const uint32_t types[] = {module.definition(at[0]).type, module.definition(at[1]).type, at.type};
    for (uint32_t use = 0; use < 3; ++use) {
      if (uses.emplace(types[use], use).first->second != use) return {};
    }
  }
  if (type_count == 0 || uses.size() != type_count) return {};
  return uses;
}

}  // namespace

bool asks_for_khr_matrices(std::string_view binary) {
  // With its ending, which tells the name from the text of a source.
  constexpr char kName[] = "KHR_RIGHT_ROWS";
  return binary.find(std::string_view(kName, sizeof kName)) != std::string_view::npos;
}

std::string with_khr_matrices(const std::string& binary) {
  if (!asks_for_khr_matrices(binary)) return binary;
  const Words source = words_of(binary);
  const Module module(source);
  const auto uses = find_uses(module);
  if (!uses) return binary;

  Words changed(source.begin(), source.begin() + kHeaderWords);
  // Three new constants, 0, 1 and 2, name both the uses and the layouts.
  const uint32_t zero = changed[kBoundWord];
  changed[kBoundWord] += 3;
  bool has_constants = false;
  for (const Instruction& at : module.instructions()) {
    uint32_t op = at.op;
    Words words(at.words.begin() + 1, at.words.end());
    if (op == spv::OpCapability && at[0] == spv::CapabilityCooperativeMatrixNV) words[0] = kKhrCapability;
    if (op == spv::OpExtension && at.text(0) == "SPV_NV_cooperative_matrix")
      words = words_of({kKhrExtension, sizeof kKhrExtension});
    if (op == spv::OpTypeCooperativeMatrixNV) {
      // They have the type of the scope.
      for (uint32_t value = 0; value < 3 && !has_constants; ++value)
        append(changed, spv::OpConstant, {module.definition(at[1]).type, zero + value, value});
      has_constants = true;
      op = kOpTypeCooperativeMatrix;
      words.push_back(zero + uses->at(at.result));
    } else if (op == spv::OpCooperativeMatrixLoadNV || op == spv::OpCooperativeMatrixStoreNV) {
      // A stride and "is column-major" become a layout and a stride.
      const size_t stride = op == spv::OpCooperativeMatrixLoadNV ? 3 : 2;
      const uint32_t is_by_columns = module.definition(words[stride + 1]).op;
      if (is_by_columns != spv::OpConstantTrue && is_by_columns != spv::OpConstantFalse) return binary;
      op = op == spv::OpCooperativeMatrixLoadNV ? kOpCooperativeMatrixLoad : kOpCooperativeMatrixStore;
      words[stride + 1] = words[stride];
      words[stride] = zero + (is_by_columns == spv::OpConstantTrue ? 1 : 0);
    } else if (op == spv::OpCooperativeMatrixMulAddNV) {
      op = kOpCooperativeMatrixMulAdd;
    }
    append(changed, op, words);
  }
  return {reinterpret_cast<const char*>(changed.data()), std::span(changed).size_bytes()};
}

}  // namespace wg::spirv
