#include "capture/code/spirv.h"

#include <spirv-tools/libspirv.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/base/error.h"

namespace wg::capture {
namespace {

using Words = std::vector<uint32_t>;
using Instruction = std::span<const uint32_t>;
using Context = std::unique_ptr<spv_context_t, void (*)(spv_context)>;

constexpr size_t kHeaderWords = 5;
constexpr uint32_t kNewestVersion = 0x10600;
enum Opcode : uint32_t {
  kNop = 0,
  kSourceContinued = 2,
  kSource = 3,
  kExtInstImport = 11,
  kTypeInt = 21,
  kTypeFloat = 22,
  kSwitch = 251
};
constexpr uint32_t kWordsBeforeSourceText = 4;

uint32_t opcode_of(Instruction instruction) { return instruction[0] & 0xffff; }

Words words_of(std::string_view binary) {
  Words words(binary.size() / sizeof(uint32_t));
  if (!words.empty()) std::memcpy(words.data(), binary.data(), words.size() * sizeof(uint32_t));
  return words;
}

// Nothing where the lengths do not add up.
std::optional<std::vector<Instruction>> split(const Words& words) {
  if (words.size() < kHeaderWords) return std::nullopt;
  std::vector<Instruction> instructions;
  for (Instruction rest = Instruction(words).subspan(kHeaderWords); !rest.empty();) {
    const size_t length = rest[0] >> 16;
    if (length == 0 || length > rest.size()) return std::nullopt;
    instructions.push_back(rest.first(length));
    rest = rest.subspan(length);
  }
  return instructions;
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

  bool can_read(Instruction instruction) {
    constexpr size_t kMostKnownWords = 512;
    const size_t size = known_.size();
    known_.insert(known_.end(), instruction.begin(), instruction.end());
    const bool readable =
        spvBinaryParse(context_.get(), nullptr, known_.data(), known_.size(), nullptr, nullptr, nullptr) == SPV_SUCCESS;
    const uint32_t opcode = opcode_of(instruction);
    const bool decides = opcode == kExtInstImport || opcode == kTypeInt || opcode == kTypeFloat;
    if (!readable || !decides || known_.size() > kMostKnownWords) known_.resize(size);
    return readable;
  }

 private:
  const Context& context_;
  Words known_;
};

// Operands are written as spirv-as takes raw words. Names are kept for the old instructions that tend to gain new
// operands, and for the cooperative matrices that inference engines lean on.
std::string raw_line(Instruction instruction) {
  struct Named {
    uint32_t opcode;
    std::string_view name;
    size_t result = 0;  // The word that holds its id.
  };
  static constexpr auto kNames = std::to_array<Named>({{kNop, "OpNop"},
                                                       {kSource, "OpSource"},
                                                       {kExtInstImport, "OpExtInstImport", 1},
                                                       {12, "OpExtInst", 2},
                                                       {16, "OpExecutionMode"},
                                                       {17, "OpCapability"},
                                                       {kTypeFloat, "OpTypeFloat", 1},
                                                       {32, "OpTypePointer", 1},
                                                       {43, "OpConstant", 2},
                                                       {52, "OpSpecConstantOp", 2},
                                                       {59, "OpVariable", 2},
                                                       {71, "OpDecorate"},
                                                       {72, "OpMemberDecorate"},
                                                       {kSwitch, "OpSwitch"},
                                                       {331, "OpExecutionModeId"},
                                                       {4456, "OpTypeCooperativeMatrixKHR", 1},
                                                       {4457, "OpCooperativeMatrixLoadKHR", 2},
                                                       {4458, "OpCooperativeMatrixStoreKHR"},
                                                       {4459, "OpCooperativeMatrixMulAddKHR", 2},
                                                       {4460, "OpCooperativeMatrixLengthKHR", 2}});
  const auto* named = std::ranges::find(kNames, opcode_of(instruction), &Named::opcode);
  std::string text =
      named != kNames.end() ? std::string(named->name) : fmt::format("OpUnknown{}", opcode_of(instruction));
  const size_t result = named != kNames.end() && named->result < instruction.size() ? named->result : 0;
  for (size_t i = 1; i < instruction.size(); ++i) {
    if (i != result) text += fmt::format(" !{}", instruction[i]);
  }
  return fmt::format("{:>15}{}", result != 0 ? fmt::format("%{} = ", instruction[result]) : "", text);
}

// Each instruction that cannot be read gives way to a marker, whose line of the text is then replaced.
std::string to_text_in_part(const Context& context, const Words& header, const std::vector<Instruction>& instructions,
                            bool trusts_switches) {
  constexpr std::string_view kMarker = "\n               OpNop\n";
  Prober prober(context, header);
  Words words = header;
  std::vector<Instruction> unread;
  for (const Instruction instruction : instructions) {
    // A switch is read by the type of its selector, which only the whole module knows.
    const uint32_t opcode = opcode_of(instruction);
    if (opcode == kSwitch ? trusts_switches : opcode != kNop && prober.can_read(instruction)) {
      words.insert(words.end(), instruction.begin(), instruction.end());
    } else {
      words.push_back(1 << 16 | kNop);
      unread.push_back(instruction);
    }
  }
  const std::string marked = to_text(context, words);
  std::string text = fmt::format(
      "; This SPIR-V is newer than the disassembler. Raw words, as in !12, stand for what it cannot read ({} of {} "
      "instructions).\n",
      unread.size(), instructions.size());
  size_t done = 0;
  for (const Instruction instruction : unread) {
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
  const Words original = words_of(binary);
  const std::optional<std::vector<Instruction>> all = split(original);
  if (!all) return to_text(context, original);

  Words header(original.begin(), original.begin() + kHeaderWords);
  header[1] = std::min(header[1], kNewestVersion);
  const std::string note = header[1] == original[1]
                               ? ""
                               : fmt::format("; Version {}.{}, read as if it were the one below.\n",
                                             original[1] >> 16 & 0xff, original[1] >> 8 & 0xff);
  // The source is a stage of its own, so the copy in OpSource would only push the instructions down.
  Words words = header;
  for (const Instruction instruction : *all) {
    if (opcode_of(instruction) == kSource && instruction.size() > kWordsBeforeSourceText) {
      words.insert(words.end(),
                   {kWordsBeforeSourceText << 16 | kSource, instruction[1], instruction[2], instruction[3]});
    } else if (opcode_of(instruction) != kSourceContinued) {
      words.insert(words.end(), instruction.begin(), instruction.end());
    }
  }
  const std::vector<Instruction> kept = split(words).value_or(std::vector<Instruction>());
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
  const Words words = words_of(binary);
  std::string source;
  for (const Instruction instruction : split(words).value_or(std::vector<Instruction>())) {
    const bool starts = opcode_of(instruction) == kSource && instruction.size() > kWordsBeforeSourceText;
    if (!source.empty() && opcode_of(instruction) != kSourceContinued) break;
    if (source.empty() && !starts) continue;
    const Instruction literal = instruction.subspan(starts ? kWordsBeforeSourceText : 1);
    const std::string_view text(reinterpret_cast<const char*>(literal.data()), literal.size_bytes());
    source += text.substr(0, text.find('\0'));
  }
  return source;
}

}  // namespace wg::capture
