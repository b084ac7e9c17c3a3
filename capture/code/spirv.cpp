#include "capture/code/spirv.h"

#include <spirv-tools/libspirv.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "engine/base/error.h"
#include "engine/base/scan.h"
#include "engine/spirv/module.h"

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

std::vector<EmbeddedFile> embedded_files(std::string_view binary) {
  // Of the set NonSemantic.Shader.DebugInfo.100.
  constexpr uint32_t kDebugSource = 35;
  constexpr uint32_t kDebugSourceContinued = 102;
  const Words words = spirv::words_of(binary);
  const spirv::Module module(words);
  const auto text_of = [&](uint32_t id) { return module.definition(id).text(0); };
  std::vector<EmbeddedFile> files;
  size_t room = 2 * binary.size();  // Many instructions may name one long string.
  for (const Instruction& at : module.instructions()) {
    const bool is_debug_info = at.op == spv::OpExtInst && (at[1] == kDebugSource || at[1] == kDebugSourceContinued) &&
                               room > 0 && text_of(at[0]).starts_with("NonSemantic.Shader.DebugInfo");
    EmbeddedFile part;
    if (has_source_text(at) && room > 0) part = {text_of(at[2]), at.text(kOperandsBeforeSourceText)};
    if (at.op == spv::OpSourceContinued) part.text = at.text(0);
    if (is_debug_info)
      part = at[1] == kDebugSource ? EmbeddedFile{text_of(at[2]), text_of(at[3])} : EmbeddedFile{"", text_of(at[2])};
    room -= std::min(room, part.name.size() + part.text.size());
    const bool continues = at.op == spv::OpSourceContinued || (is_debug_info && at[1] == kDebugSourceContinued);
    if (continues && !files.empty()) files.back().text += part.text;
    if (!continues && !part.text.empty()) files.push_back(std::move(part));
  }
  return files;
}

std::string embedded_source(std::string_view binary) {
  std::vector<EmbeddedFile> files = embedded_files(binary);
  return files.empty() ? "" : std::move(files.front().text);
}

std::vector<std::string> embedded_macros(std::string_view binary) {
  // SPIR-V 1.0 lacks the instruction, so glslang writes it as a comment ahead of the source.
  constexpr std::string_view kComment = "// OpModuleProcessed ";
  constexpr std::string_view kDefine = "define-macro ";
  std::vector<std::string> steps;
  const std::string source = embedded_source(binary);
  for (std::string_view rest = source; rest.starts_with(kComment);)
    steps.emplace_back(scan::next_line(rest).substr(kComment.size()));
  const Words words = spirv::words_of(binary);
  for (const Instruction& at : spirv::split(words).list) {
    if (at.op == spv::OpModuleProcessed) steps.push_back(at.text(0));
  }
  std::vector<std::string> macros;
  for (const std::string& step : steps) {
    if (step.starts_with(kDefine)) macros.push_back(step.substr(kDefine.size()));
  }
  return macros;
}

bool is_from_slang(std::string_view binary) {
  constexpr uint32_t kSlang = 11;
  const Words words = spirv::words_of(binary);
  return std::ranges::any_of(spirv::split(words).list,
                             [](const Instruction& at) { return at.op == spv::OpSource && at[0] == kSlang; });
}

}  // namespace wg::capture
