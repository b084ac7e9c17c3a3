#include "capture/sources/replay/fixed_lengths.h"

#include <algorithm>

#include "engine/spirv/module.h"

namespace wg::capture {
namespace {

std::optional<uint32_t> length_of_array(const spirv::Module& module, const spirv::Instruction& query,
                                        const ForeignLaunch& launch) {
  const uint32_t variable = query[0];
  const auto is_its_own = [&](const ForeignBinding& binding) {
    return !binding.is_address &&
           binding.set == module.decoration(variable, spv::DecorationDescriptorSet).value_or(0) &&
           binding.binding == module.decoration(variable, spv::DecorationBinding);
  };
  const auto binding = std::ranges::find_if(launch.bindings, is_its_own);
  const uint32_t block = module.pointee_of(variable);
  const int64_t offset = module.decoration(block, spv::DecorationOffset, query[1]).value_or(0);
  const int64_t stride = module.decoration(module.definition(block)[query[1]], spv::DecorationArrayStride).value_or(0);
  if (binding == launch.bindings.end() || stride == 0) return std::nullopt;
  return std::max<int64_t>(binding->range.size - offset, 0) / stride;
}

}  // namespace

std::optional<std::string> with_fixed_lengths(const ForeignLaunch& launch) {
  constexpr size_t kPlaceOfBound = 3;
  const spirv::Words words = spirv::words_of(launch.code);
  const spirv::Module module(words, launch.constants);
  spirv::Words declarations(words.begin(), words.begin() + spirv::kHeaderWords);
  spirv::Words functions;
  for (const spirv::Instruction& at : module.instructions()) {
    if (at.op != spv::OpArrayLength) {
      spirv::Words& part = at.op == spv::OpFunction || !functions.empty() ? functions : declarations;
      part.insert(part.end(), at.words.begin(), at.words.end());
      continue;
    }
    const std::optional<uint32_t> length = length_of_array(module, at, launch);
    if (!length) return std::nullopt;
    const uint32_t constant = declarations[kPlaceOfBound]++;
    spirv::append(declarations, spv::OpConstant, {at.type, constant, *length});
    spirv::append(functions, spv::OpCopyObject, {at.type, at.result, constant});
  }
  declarations.insert(declarations.end(), functions.begin(), functions.end());
  return std::string(reinterpret_cast<const char*>(declarations.data()), declarations.size() * sizeof(uint32_t));
}

}  // namespace wg::capture
