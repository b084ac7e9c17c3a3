#include "capture/code/listing.h"

#include <fmt/core.h>
#include <spirv-tools/libspirv.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <map>
#include <memory>

#include "engine/base/text.h"

namespace wg::capture {
namespace {

// Takes the next word off the front of the line.
std::string_view next_word(std::string_view& line) {
  line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  const std::string_view word = line.substr(0, line.find(' '));
  line.remove_prefix(word.size());
  return word;
}

// A string can run over several lines.
bool ends_in_string(std::string_view line, bool in_string) {
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '\\') {
      ++i;
    } else if (line[i] == '"') {
      in_string = !in_string;
    }
  }
  return in_string;
}

void link_and_count(Listing& listing) {
  std::map<std::string_view, int64_t> counts;
  int source_line = 0;
  bool in_function = false;
  bool in_string = false;
  for (std::string_view rest = listing.text; !rest.empty();) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const bool continues_string = std::exchange(in_string, ends_in_string(line, in_string));
    std::string_view opcode = continues_string ? "" : next_word(line);
    if (opcode.starts_with('%')) {
      next_word(line);
      opcode = next_word(line);
    }
    if (opcode == "OpLine") {
      next_word(line);
      const std::string_view number = next_word(line);
      std::from_chars(number.data(), number.data() + number.size(), source_line);
    } else if (opcode == "OpNoLine" || opcode == "OpLabel") {
      source_line = 0;  // An OpLine reaches to the end of its block.
    } else if (opcode == "OpFunction" || opcode == "OpFunctionEnd") {
      in_function = opcode == "OpFunction";
      if (!in_function) source_line = 0;
    } else if (in_function && opcode.starts_with("Op")) {
      ++counts[opcode];
    }
    listing.source_lines.push_back(source_line);
  }
  for (const auto& [name, count] : counts) listing.instruction_mix.push_back({std::string(name), count});
  std::ranges::stable_sort(listing.instruction_mix, std::greater{}, &InstructionCount::count);
}

// The source is a stage of its own, so the copy in OpSource would only push the instructions down.
std::vector<uint32_t> without_source_text(std::span<const uint32_t> words) {
  constexpr size_t kHeaderWords = 5;
  constexpr uint32_t kOpSourceContinued = 2;
  constexpr uint32_t kOpSource = 3;
  constexpr uint32_t kWordsBeforeText = 4;
  std::vector<uint32_t> kept;
  for (size_t at = 0; at < words.size();) {
    const size_t length = at == 0 ? kHeaderWords : words[at] >> 16;
    // The disassembler says what is wrong with it.
    if (length == 0 || length > words.size() - at) return {words.begin(), words.end()};
    const auto instruction = words.subspan(at, length);
    const uint32_t opcode = at == 0 ? 0 : instruction[0] & 0xffff;
    if (opcode == kOpSource && length > kWordsBeforeText) {
      kept.insert(kept.end(), {kWordsBeforeText << 16 | kOpSource, instruction[1], instruction[2], instruction[3]});
    } else if (opcode != kOpSourceContinued) {
      kept.insert(kept.end(), instruction.begin(), instruction.end());
    }
    at += length;
  }
  return kept;
}

Listing disassemble_spirv(const Code& code) {
  std::vector<uint32_t> words(code.content.size() / sizeof(uint32_t));
  if (!words.empty()) std::memcpy(words.data(), code.content.data(), words.size() * sizeof(uint32_t));
  words = without_source_text(words);
  const std::unique_ptr<spv_context_t, void (*)(spv_context)> context(spvContextCreate(SPV_ENV_UNIVERSAL_1_6),
                                                                      spvContextDestroy);
  spv_text text = nullptr;
  spv_diagnostic diagnostic = nullptr;
  const spv_result_t result =
      spvBinaryToText(context.get(), words.data(), words.size(),
                      SPV_BINARY_TO_TEXT_OPTION_INDENT | SPV_BINARY_TO_TEXT_OPTION_FRIENDLY_NAMES, &text, &diagnostic);
  const std::unique_ptr<spv_text_t, void (*)(spv_text)> text_owner(text, spvTextDestroy);
  const std::unique_ptr<spv_diagnostic_t, void (*)(spv_diagnostic)> diagnostic_owner(diagnostic, spvDiagnosticDestroy);
  if (result != SPV_SUCCESS) {
    return {.stage = code.stage,
            .text = fmt::format("; This SPIR-V cannot be disassembled: {}\n",
                                diagnostic != nullptr ? diagnostic->error : "it is malformed")};
  }
  Listing listing{.stage = code.stage, .text = std::string(text->str, text->length)};
  link_and_count(listing);
  return listing;
}

}  // namespace

Listing make_listing(const Code& code) {
  if (!code.binary) return {.stage = code.stage, .text = code.content};
  if (code.stage == "spirv") return disassemble_spirv(code);
  return {.stage = code.stage,
          .text = fmt::format("; {} of binary code. Save it with `warpglass code --stage {} --raw -o FILE`.\n",
                              format_bytes(std::ssize(code.content)), code.stage)};
}

}  // namespace wg::capture
