#include "capture/code/spirv.h"

#include <spirv-tools/libspirv.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "engine/base/error.h"
#include "engine/spirv/instructions.h"

namespace wg::capture {
namespace {

using spirv::Instruction;
using spirv::kHeaderWords;
using spirv::Words;
using Context = std::unique_ptr<spv_context_t, void (*)(spv_context)>;

constexpr uint32_t kNewestVersion = 0x10600;
constexpr uint32_t kOperandsBeforeSourceText = 3;

bool has_source_text(const Instruction& at) {
  return at.op == spv::OpSource && at.operands.size() > kOperandsBeforeSourceText;
}

// Throws with the library's own words for what is wrong.
std::string to_text(const Context& context, const Words& words) {
  spv_text text = nullptr;
  spv_diagnostic diagnostic = nullptr;
  const spv_result_t result =
      spvBinaryToText(context.get(), words.data(), words.size(),
                      SPV_BINARY_TO_TEXT_OPTION_INDENT | SPV_BINARY_TO_TEXT_OPTION_FRIENDLY_NAMES, &text, &diagnostic);
  const std::unique_ptr<spv_text_t, void (*)(spv_text)> text_owner(text, spvTextDestroy);
  const std::unique_ptr<spv_diagnostic_t, void (*)(spv_diagnostic)> diagnostic_owner(diagnostic, spvDiagnosticDestroy);
  if (result != SPV_SUCCESS) throw bad_input("{}", diagnostic != nullptr ? diagnostic->error : "it is malformed");
  return {text->str, text->length};
}

// Tries instructions one at a time, after the few earlier ones that decide how others are read.
class Prober {
 public:
  Prober(const Context& context, Words header) : context_(context), known_(std::move(header)) {}

  bool can_read(const Instruction& instruction) {
    constexpr size_t kMostKnownWords = 512;
    const size_t size = known_.size();
    known_.insert(known_.end(), instruction.words.begin(), instruction.words.end());
    const bool readable =
        spvBinaryParse(context_.get(), nullptr, known_.data(), known_.size(), nullptr, nullptr, nullptr) == SPV_SUCCESS;
    const uint32_t opcode = instruction.op;
    const bool decides = opcode == spv::OpExtInstImport || opcode == spv::OpTypeInt || opcode == spv::OpTypeFloat;
    if (!readable || !decides || known_.size() > kMostKnownWords) known_.resize(size);
    return readable;
  }

 private:
  const Context& context_;
  Words known_;
};

// Operands are written as spirv-as takes raw words. Names are kept for the old instructions that tend to gain new
// operands, and for the cooperative matrices that inference engines lean on.
std::string raw_line(const Instruction& at) {
  struct Named {
    uint32_t opcode;
    std::string_view name;
  };
  static constexpr auto kNames =
      std::to_array<Named>({{spv::OpNop, "OpNop"},
                            {spv::OpSource, "OpSource"},
                            {spv::OpExtInstImport, "OpExtInstImport"},
                            {spv::OpExtInst, "OpExtInst"},
                            {spv::OpExecutionMode, "OpExecutionMode"},
                            {spv::OpCapability, "OpCapability"},
                            {spv::OpTypeFloat, "OpTypeFloat"},
                            {spv::OpTypePointer, "OpTypePointer"},
                            {spv::OpConstant, "OpConstant"},
                            {spv::OpSpecConstantOp, "OpSpecConstantOp"},
                            {spv::OpVariable, "OpVariable"},
                            {spv::OpDecorate, "OpDecorate"},
                            {spv::OpMemberDecorate, "OpMemberDecorate"},
                            {spv::OpSwitch, "OpSwitch"},
                            {spv::OpExecutionModeId, "OpExecutionModeId"},
                            {spirv::kOpTypeCooperativeMatrix, "OpTypeCooperativeMatrixKHR"},
                            {spirv::kOpCooperativeMatrixLoad, "OpCooperativeMatrixLoadKHR"},
                            {spirv::kOpCooperativeMatrixStore, "OpCooperativeMatrixStoreKHR"},
                            {spirv::kOpCooperativeMatrixMulAdd, "OpCooperativeMatrixMulAddKHR"},
                            {spirv::kOpCooperativeMatrixLength, "OpCooperativeMatrixLengthKHR"}});
  const auto* named = std::ranges::find(kNames, at.op, &Named::opcode);
  std::string text = named != kNames.end() ? std::string(named->name) : fmt::format("OpUnknown{}", at.op);
  if (at.type != 0) text += fmt::format(" !{}", at.type);
  for (const uint32_t word : at.operands) text += fmt::format(" !{}", word);
  return fmt::format("{:>15}{}", at.result != 0 ? fmt::format("%{} = ", at.result) : "", text);
}

// Each instruction that cannot be read gives way to a marker, whose line of the text is then replaced.
std::string to_text_in_part(const Context& context, const Words& header, const std::vector<Instruction>& instructions,
                            bool trusts_switches) {
  constexpr std::string_view kMarker = "\n               OpNop\n";
  Prober prober(context, header);
  Words words = header;
  std::vector<Instruction> unread;
  for (const Instruction& instruction : instructions) {
    // A switch is read by the type of its selector, which only the whole module knows.
    const uint32_t opcode = instruction.op;
    if (opcode == spv::OpSwitch ? trusts_switches : opcode != spv::OpNop && prober.can_read(instruction)) {
      words.insert(words.end(), instruction.words.begin(), instruction.words.end());
    } else {
      spirv::append(words, spv::OpNop, {});
      unread.push_back(instruction);
    }
  }
  const std::string marked = to_text(context, words);
  std::string text = fmt::format(
      "; This SPIR-V is newer than the disassembler. Raw words, as in !12, stand for what it cannot read ({} of {} "
      "instructions).\n",
      unread.size(), instructions.size());
  size_t done = 0;
  for (const Instruction& instruction : unread) {
    const size_t at = marked.find(kMarker, done);
    if (at == std::string::npos) break;
    text.append(marked, done, at + 1 - done).append(raw_line(instruction));
    done = at + kMarker.size() - 1;
  }
  return text.append(marked, done);
}

}  // namespace

std::string disassemble_spirv(std::string_view binary) {
  const Context context(spvContextCreate(SPV_ENV_UNIVERSAL_1_6), spvContextDestroy);
  const Words original = spirv::words_of(binary);
  const spirv::Instructions all = spirv::split(original);
  if (!all.is_whole) return to_text(context, original);

  Words header(original.begin(), original.begin() + kHeaderWords);
  header[1] = std::min(header[1], kNewestVersion);
  const std::string note = header[1] == original[1]
                               ? ""
                               : fmt::format("; Version {}.{}, read as if it were the one below.\n",
                                             original[1] >> 16 & 0xff, original[1] >> 8 & 0xff);
  // The source is a stage of its own, so the copy in OpSource would only push the instructions down.
  Words words = header;
  for (const Instruction& at : all.list) {
    if (has_source_text(at)) {
      spirv::append(words, spv::OpSource, {at[0], at[1], at[2]});
    } else if (at.op != spv::OpSourceContinued) {
      words.insert(words.end(), at.words.begin(), at.words.end());
    }
  }
  const std::vector<Instruction> kept = spirv::split(words).list;
  try {
    return note + to_text(context, words);
  } catch (const Error&) {
    // Tried again below, in part.
  }
  try {
    return note + to_text_in_part(context, header, kept, true);
  } catch (const Error&) {
    return note + to_text_in_part(context, header, kept, false);
  }
}

std::string embedded_source(std::string_view binary) {
  const Words words = spirv::words_of(binary);
  std::string source;
  for (const Instruction& at : spirv::split(words).list) {
    if (!source.empty() && at.op != spv::OpSourceContinued) break;
    if (has_source_text(at)) source = at.text(kOperandsBeforeSourceText);
    if (!source.empty() && at.op == spv::OpSourceContinued) source += at.text(0);
  }
  return source;
}

}  // namespace wg::capture
