#include "capture/code/listing.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "capture/code/ptx_module.h"
#include "capture/code/spirv.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

// Takes the next word off the front of the line.
std::string_view next_word(std::string_view& line) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  const std::string_view word = line.substr(0, line.find_first_of(" \t"));
  line.remove_prefix(word.size());
  return word;
}

std::string_view next_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

int next_number(std::string_view& line) {
  const std::string_view word = next_word(line);
  int number = 0;
  std::from_chars(word.data(), word.data() + word.size(), number);
  return number;
}

std::vector<InstructionCount> commonest_first(const std::map<std::string_view, int64_t>& counts) {
  std::vector<InstructionCount> mix;
  mix.reserve(counts.size());
  for (const auto& [name, count] : counts) mix.push_back({std::string(name), count});
  std::ranges::stable_sort(mix, std::greater{}, &InstructionCount::count);
  return mix;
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
    std::string_view line = next_line(rest);
    const bool continues_string = std::exchange(in_string, ends_in_string(line, in_string));
    std::string_view opcode = continues_string ? "" : next_word(line);
    if (opcode.starts_with('%')) {
      next_word(line);
      opcode = next_word(line);
    }
    if (opcode == "OpLine") {
      next_word(line);
      source_line = next_number(line);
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
  listing.instruction_mix = commonest_first(counts);
}

// "fma" of "fma.rn.f32". A load or store keeps its state space, which decides its cost.
std::string_view ptx_operation(std::string_view opcode) {
  const size_t from = opcode.starts_with("ld.") || opcode.starts_with("st.") ? 3 : 0;
  return opcode.substr(0, opcode.find_first_of(".;", from));
}

Listing link_ptx(const Code& code) {
  // Other files are the compiler's own headers, whose code stays with the line that called it.
  constexpr int kSourceFile = 1;
  Listing listing{.stage = code.stage, .text = code.content};
  std::map<std::string_view, int64_t> counts;
  int source_line = 0;
  bool in_instruction = false;
  for (std::string_view rest = code.content; !rest.empty();) {
    std::string_view line = next_line(rest);
    line = line.substr(0, line.find("//"));
    if (line == "}") source_line = 0;
    const bool ends_instruction = line.find(';') != std::string_view::npos;
    std::string_view word = next_word(line);
    if (word.starts_with('@')) word = next_word(line);
    if (word == ".loc") {
      if (next_number(line) == kSourceFile) source_line = next_number(line);
    } else if (!in_instruction && !word.empty() && word[0] >= 'a' && word[0] <= 'z' && !word.ends_with(':')) {
      ++counts[ptx_operation(word)];
      in_instruction = true;
    }
    if (ends_instruction) in_instruction = false;
    listing.source_lines.push_back(source_line);
  }
  listing.instruction_mix = commonest_first(counts);
  return listing;
}

Listing link_spirv(const Code& code) {
  Listing listing{.stage = code.stage};
  try {
    listing.text = disassemble_spirv(code.content);
  } catch (const Error& error) {
    listing.text = fmt::format("; This SPIR-V cannot be disassembled: {}\n", error.what());
    return listing;
  }
  link_and_count(listing);
  return listing;
}

}  // namespace

bool is_source_stage(std::string_view stage) {
  return stage == "glsl" || stage == "hlsl" || stage == "cuda" || stage == "source";
}

std::vector<Code> stages_of(const Reader& reader, Id kernel) {
  std::vector<Code> stages = reader.code(kernel);
  for (Code& code : stages) {
    if (code.stage == "ptx") code.content = ptx_of_kernel(code.content, reader.kernel(kernel).name);
  }
  const auto spirv = std::ranges::find(stages, "spirv", &Code::stage);
  if (spirv == stages.end() || std::ranges::any_of(stages, is_source_stage, &Code::stage)) return stages;
  std::string source = embedded_source(spirv->content);
  if (!source.empty()) stages.insert(stages.begin(), {"source", std::move(source)});
  return stages;
}

Listing make_listing(const Code& code) {
  if (!code.binary) return code.stage == "ptx" ? link_ptx(code) : Listing{.stage = code.stage, .text = code.content};
  if (code.stage == "spirv") return link_spirv(code);
  const std::string_view what =
      code.stage == "cubin" ? "NVIDIA machine code.\n// `nvdisasm FILE` lists its instructions" : "binary code";
  return {.stage = code.stage,
          .text = fmt::format("// {} of {}.\n// Save it from the Code view, or with\n// `warpglass code CAPTURE --pass "
                              "ID --stage {} -o FILE`.\n",
                              format_bytes(std::ssize(code.content)), what, code.stage),
          .opaque = true};
}

std::vector<std::string> describe_resources(const Kernel& kernel) {
  constexpr std::string_view kBytes = "_bytes";
  std::vector<std::string> parts;
  for (auto [name, value] : kernel.properties) {
    if (name == "registers") {
      parts.push_back(counted(value, "register", "registers"));
    } else if (name == "occupancy_percent") {
      parts.push_back(fmt::format("theoretical occupancy {}%", value));
    } else {
      const bool is_size = name.ends_with(kBytes);
      if (is_size) name.resize(name.size() - kBytes.size());
      std::ranges::replace(name, '_', ' ');
      parts.push_back(name + " " + (is_size ? format_bytes(value) : std::to_string(value)));
    }
  }
  return parts;
}

}  // namespace wg::capture
