#include "capture/sources/replay/shader_prints.h"

#include <algorithm>
#include <utility>

#include "engine/spirv/module.h"

namespace wg::capture {
namespace {

using spirv::Instruction;
using spirv::Words;

constexpr std::string_view kPrintSet = "NonSemantic.DebugPrintf";
constexpr size_t kVersionWord = 1;
constexpr size_t kBoundWord = 3;

std::string binary_of(const Words& words) { return std::string(as_text(std::as_bytes(std::span(words)))); }

class Rewriter {
 public:
  Rewriter(const Words& words, const spirv::Module& module, uint32_t print_set)
      : words_(words), module_(module), print_set_(print_set), next_id_(words[kBoundWord]) {}

  ShaderPrints run() && {
    for (const Instruction& at : module_.instructions()) note(at);
    declare_buffer();
    std::vector<Words> calls;
    for (const Instruction& at : module_.instructions()) {
      if (is_print(at)) calls.push_back(code_of_call(at, calls.size()));
    }
    prints_.silent = binary_of(assemble(nullptr));
    prints_.printing = binary_of(assemble(&calls));
    return std::move(prints_);
  }

 private:
  bool is_print(const Instruction& at) const { return at.op == spv::OpExtInst && at[0] == print_set_; }

  const Instruction& scalar_type_of(uint32_t value) const {
    const Instruction& type = module_.type_of(value);
    return type.op == spv::OpTypeVector ? module_.definition(type[0]) : type;
  }

  ShaderPrints::Argument describe(uint32_t value) const {
    const Instruction& type = module_.type_of(value);
    const Instruction& scalar = scalar_type_of(value);
    if (!spirv::is_within(scalar.op, spv::OpTypeBool, spv::OpTypeFloat)) return {};
    return {type.op == spv::OpTypeVector ? std::min(type[1], 4U) : 1, scalar[0] == 64, scalar.op == spv::OpTypeFloat,
            scalar.op == spv::OpTypeInt && scalar[1] != 0};
  }

  void note(const Instruction& at) {
    if (spirv::is_within(at.op, spv::OpTypeBool, spv::OpTypeVector))
      declared_[{at.op, Words(at.operands.begin(), at.operands.end())}] = at.result;
    if (at.op == spv::OpDecorate && at[1] == spv::DecorationBinding)
      prints_.binding = std::max(prints_.binding, at[2] + 1);
    if (at.op == spv::OpMemoryModel && at[1] == spv::MemoryModelVulkan) scope_ = spv::ScopeQueueFamily;
    if (at.op == spv::OpExtInstImport && at.result != print_set_)
      has_other_non_semantic_set_ |= at.text(0).starts_with("NonSemantic.");
    if (!is_print(at)) return;
    ShaderPrints::Call& call = prints_.calls.emplace_back();
    call.format = module_.definition(at[2]).text(0);
    uint32_t words = 1;
    for (const uint32_t value : at.from(3)) {
      const ShaderPrints::Argument& argument = call.arguments.emplace_back(describe(value));
      words += argument.components * (argument.is_wide ? 2 : 1);
    }
    prints_.message_words = std::max(prints_.message_words, words);
  }

  // A module may declare a scalar or a vector type only once.
  uint32_t type(uint32_t op, Words operands) {
    uint32_t& id = declared_[{op, operands}];
    if (id == 0) {
      operands.insert(operands.begin(), id = next_id_++);
      spirv::append(declarations_, op, operands);
    }
    return id;
  }
  uint32_t word_type() { return type(spv::OpTypeInt, {32, 0}); }

  uint32_t emit(Words& code, uint32_t op, uint32_t result_type, Words operands) {
    operands.insert(operands.begin(), {result_type, next_id_});
    spirv::append(code, op, operands);
    return next_id_++;
  }

  uint32_t constant(uint32_t value) {
    uint32_t& id = declared_[{spv::OpConstant, {value}}];
    if (id == 0) id = emit(declarations_, spv::OpConstant, word_type(), {value});
    return id;
  }

  void declare_buffer() {
    const bool has_storage_class = words_[kVersionWord] >= 0x10300;
    const uint32_t storage = has_storage_class ? spv::StorageClassStorageBuffer : spv::StorageClassUniform;
    const uint32_t array = type(spv::OpTypeRuntimeArray, {word_type()});
    const uint32_t block = type(spv::OpTypeStruct, {array});
    word_pointer_ = type(spv::OpTypePointer, {storage, word_type()});
    buffer_ = emit(declarations_, spv::OpVariable, type(spv::OpTypePointer, {storage, block}), {storage});
    spirv::append(decorations_, spv::OpDecorate, {array, spv::DecorationArrayStride, 4});
    spirv::append(decorations_, spv::OpDecorate,
                  {block, has_storage_class ? spv::DecorationBlock : spv::DecorationBufferBlock});
    spirv::append(decorations_, spv::OpMemberDecorate, {block, 0, spv::DecorationOffset, 0});
    spirv::append(decorations_, spv::OpDecorate, {buffer_, spv::DecorationDescriptorSet, 0});
    spirv::append(decorations_, spv::OpDecorate, {buffer_, spv::DecorationBinding, prints_.binding});
  }

  // Narrow numbers are widened to a word.
  Words words_of_scalar(Words& code, uint32_t value, const Instruction& scalar) {
    const uint32_t word = word_type();
    if (scalar.op == spv::OpTypeBool) return {emit(code, spv::OpSelect, word, {value, constant(1), constant(0)})};
    if (scalar[0] == 64) {
      const uint32_t pair = emit(code, spv::OpBitcast, type(spv::OpTypeVector, {word, 2}), {value});
      return {emit(code, spv::OpCompositeExtract, word, {pair, 0}),
              emit(code, spv::OpCompositeExtract, word, {pair, 1})};
    }
    if (scalar[0] < 32 && scalar.op == spv::OpTypeInt)
      return {emit(code, scalar[1] != 0 ? spv::OpSConvert : spv::OpUConvert, word, {value})};
    if (scalar[0] < 32) value = emit(code, spv::OpFConvert, type(spv::OpTypeFloat, {32}), {value});
    return {scalar.result == word ? value : emit(code, spv::OpBitcast, word, {value})};
  }

  // It has no branch, so the shader's blocks stay as they are.
  Words code_of_call(const Instruction& call, uint32_t index) {
    Words code;
    Words message{constant(index)};
    for (const uint32_t value : call.from(3)) {
      const Instruction& scalar = scalar_type_of(value);
      const uint32_t count = describe(value).components;
      for (uint32_t component = 0; component < count; ++component) {
        const uint32_t part =
            count == 1 ? value : emit(code, spv::OpCompositeExtract, scalar.result, {value, component});
        std::ranges::copy(words_of_scalar(code, part, scalar), std::back_inserter(message));
      }
    }
    const uint32_t word = word_type();
    const auto pointer_to = [&](uint32_t at) {
      return emit(code, spv::OpAccessChain, word_pointer_, {buffer_, constant(0), at});
    };
    const uint32_t most = constant(ShaderPrints::kMostMessages);
    const uint32_t taken =
        emit(code, spv::OpAtomicIAdd, word, {pointer_to(constant(0)), constant(scope_), constant(0), constant(1)});
    const uint32_t fits = emit(code, spv::OpULessThan, type(spv::OpTypeBool, {}), {taken, most});
    const uint32_t place = emit(code, spv::OpSelect, word, {fits, taken, most});
    const uint32_t start = emit(code, spv::OpIMul, word, {place, constant(prints_.message_words)});
    for (uint32_t at = 0; at < message.size(); ++at)
      spirv::append(code, spv::OpStore,
                    {pointer_to(emit(code, spv::OpIAdd, word, {start, constant(1 + at)})), message[at]});
    return code;
  }

  bool is_only_for_prints(const Instruction& at) const {
    if (at.op == spv::OpExtension) return !has_other_non_semantic_set_ && at.text(0) == "SPV_KHR_non_semantic_info";
    return is_print(at) || (at.op == spv::OpExtInstImport && at.result == print_set_);
  }

  // With the code that takes each call's place, or with none.
  Words assemble(const std::vector<Words>* calls) {
    Words out(words_.begin(), words_.begin() + spirv::kHeaderWords);
    out[kBoundWord] = next_id_;
    const auto add = [&](const Words& more) { out.insert(out.end(), more.begin(), more.end()); };
    size_t call_count = 0;
    for (const Instruction& at : module_.instructions()) {
      if (calls != nullptr && is_print(at)) add((*calls)[call_count++]);
      if (calls != nullptr && at.op == spv::OpDecorate) add(std::exchange(decorations_, {}));
      if (calls != nullptr && at.op == spv::OpFunction) add(std::exchange(declarations_, {}));
      if (is_only_for_prints(at)) continue;
      Words operands(at.words.begin() + 1, at.words.end());
      // From SPIR-V 1.4 on, an entry point lists every global that it uses.
      if (calls != nullptr && at.op == spv::OpEntryPoint && words_[kVersionWord] >= 0x10400)
        operands.push_back(buffer_);
      spirv::append(out, at.op, operands);
    }
    return out;
  }

  const Words& words_;
  const spirv::Module& module_;
  uint32_t print_set_;
  uint32_t next_id_;
  uint32_t scope_ = spv::ScopeDevice;
  bool has_other_non_semantic_set_ = false;
  std::map<std::pair<uint32_t, Words>, uint32_t> declared_;  // Types and constants, by opcode and operands.
  Words decorations_;
  Words declarations_;
  uint32_t buffer_ = 0;
  uint32_t word_pointer_ = 0;
  ShaderPrints prints_;
};

}  // namespace

std::optional<ShaderPrints> find_prints(std::string_view spirv) {
  const Words words = spirv::words_of(spirv);
  const spirv::Module module(words);
  for (const Instruction& at : module.instructions()) {
    if (at.op == spv::OpExtInstImport && at.text(0) == kPrintSet) return Rewriter(words, module, at.result).run();
  }
  return std::nullopt;
}

}  // namespace wg::capture
