#include "capture/code/listing.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "capture/code/spirv.h"
#include "engine/base/error.h"
#include "engine/base/scan.h"
#include "engine/base/text.h"
#include "engine/ptx/module.h"

namespace wg::capture {
namespace {

using namespace scan;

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
  std::string_view source_file;  // The others are included by it.
  for (std::string_view rest = listing.text; !rest.empty();) {
    std::string_view line = next_line(rest);
    const bool continues_string = std::exchange(in_string, ends_in_string(line, in_string));
    std::string_view opcode = continues_string ? "" : next_word(line);
    if (opcode.starts_with('%')) {
      next_word(line);
      opcode = next_word(line);
    }
    if (opcode == "OpSource" && source_file.empty()) {
      line = line.substr(std::min(line.find('%'), line.size()));
      source_file = next_word(line);
    } else if (opcode == "OpLine") {
      const std::string_view file = next_word(line);
      source_line = file == source_file || source_file.empty() ? next_number(line) : 0;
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

// Other files are headers, whose code stays with the line that called it.
int ptx_source_file(std::string_view ptx, const std::string& source_path) {
  const std::string name = source_path.empty() ? "kernel.cu" : source_path.substr(source_path.rfind('/') + 1);
  while (!ptx.empty()) {
    std::string_view line = next_line(ptx);
    if (next_word(line) == ".file" && (contains(line, '"' + name + '"') || contains(line, '/' + name + '"')))
      return next_number(line);
  }
  return 1;
}

Listing link_ptx(const Code& code, const std::string& source_path) {
  const int source_file = ptx_source_file(code.content, source_path);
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
      if (next_number(line) == source_file) source_line = next_number(line);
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

// Each gives the operation on a line, or nothing.
using ReadOperation = std::string_view (*)(std::string_view line);

// "vec1 32 ssa_7 = fmul ...", "intrinsic store_ssbo (...)"; from Mesa 23.2 on, "32 %7 = fmul ...", "@store_ssbo (...)".
std::string_view nir_operation(std::string_view line) {
  const std::string_view head = line.substr(0, line.find_first_of("(/"));
  const std::string_view result = head.substr(0, head.find(" = "));
  const bool assigns = result.size() < head.size() && (contains(result, "ssa_") || contains(result, "%"));
  line = assigns ? after(head, " = ") : head;
  std::string_view word = next_word(line);
  if (word == "intrinsic") return next_word(line);
  if (word.starts_with('@')) return word.substr(1);
  return assigns ? word.substr(0, word.find('!')) : "";
}

// "v1: %9:v[0] = v_mul_f32 ..." in ACO's IR, and "v_mul_f32_e32 v0, ..." in machine code.
std::string_view amd_operation(std::string_view line) {
  if (contains(line, " = ")) line = after(line, " = ");
  const std::string_view word = next_word(line);
  const bool is_operation = contains(word, "_") && word[0] >= 'a' && word[0] <= 'z' && !word.ends_with(':');
  return is_operation && word != "s_code_end" ? word : "";
}

// "/*00e0*/ @!P0 LDG.E R0, ...". NOPs pad a kernel's end.
std::string_view sass_operation(std::string_view line) {
  if (!next_word(line).starts_with("/*")) return "";
  std::string_view word = next_word(line);
  if (word == "{") word = next_word(line);
  if (word.starts_with('@')) word = next_word(line);
  word = word.substr(0, word.find_first_of(".;"));
  return word != "NOP" ? word : "";
}

// "%5 = fmul fast float ...", "call void @dx.op.bufferStore.f32(...)".
std::string_view dxil_operation(std::string_view line) {
  if (!line.starts_with("  ") || trimmed(line).starts_with(';')) return "";
  if (const std::string_view call = after(line, "@dx.op."); !call.empty())
    return call.substr(0, call.find_first_of(".("));
  if (trimmed(line).starts_with('%')) line = after(line, " = ");
  return next_word(line);
}

// A recording on RADV holds its stages under the driver's own names.
ReadOperation reader_for(std::string_view stage) {
  if (stage == "nir" || stage == "NIR Shader(s)") return nir_operation;
  if (stage == "aco" || stage == "amd" || stage == "ACO IR" || stage == "Assembly") return amd_operation;
  if (stage == "sass") return sass_operation;
  return stage == "dxil-ir" ? dxil_operation : nullptr;
}

// An instruction ends in "!dbg !45", and a later line reads "!45 = !DILocation(line: 11, ...".
std::vector<int> dxil_source_lines(std::string_view text) {
  std::map<int, int> places;
  std::vector<int> lines;
  while (!text.empty()) {
    const std::string_view line = next_line(text);
    if (line.starts_with('!')) places[number_after(line, "!")] = number_after(line, "!DILocation(line: ");
    lines.push_back(contains(line, "!dbg !") ? number_after(line, "!dbg !") : -1);
  }
  for (int& line : lines) line = places[line];
  return lines;
}

Listing count_operations(const Code& code) {
  std::map<std::string_view, int64_t> counts;
  if (const ReadOperation operation_of = reader_for(code.stage)) {
    for (std::string_view rest = code.content; !rest.empty();) {
      if (const std::string_view operation = operation_of(next_line(rest)); !operation.empty()) ++counts[operation];
    }
  }
  return {.stage = code.stage,
          .text = code.content,
          .source_lines = code.stage == "dxil-ir" ? dxil_source_lines(code.content) : std::vector<int>(),
          .instruction_mix = commonest_first(counts)};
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
  return stage == "glsl" || stage == "hlsl" || stage == "wgsl" || stage == "cuda" || stage == "source";
}

std::vector<Code> stages_of(const Reader& reader, Id kernel) {
  std::vector<Code> stages = reader.code(kernel);
  for (Code& code : stages) {
    if (code.stage == "ptx") code.content = ptx_of_kernel(code.content, reader.kernel(kernel).name);
  }
  return with_embedded_source(std::move(stages));
}

std::vector<Code> with_embedded_source(std::vector<Code> stages) {
  const auto spirv = std::ranges::find(stages, "spirv", &Code::stage);
  if (spirv == stages.end() || std::ranges::any_of(stages, is_source_stage, &Code::stage)) return stages;
  std::string source = embedded_source(spirv->content);
  // For SPIR-V 1.0, glslang puts its options ahead of the text, and does not count those lines.
  if (source.starts_with("// OpModuleProcessed") && contains(source, "\n#line 1\n"))
    source = std::string(after(source, "\n#line 1\n"));
  if (!source.empty()) stages.insert(stages.begin(), {"source", std::move(source)});
  return stages;
}

Listing make_listing(const Code& code, const std::string& source_path) {
  if (!code.binary) return code.stage == "ptx" ? link_ptx(code, source_path) : count_operations(code);
  if (code.stage == "spirv") return link_spirv(code);
  const std::string_view what =
      code.stage == "cubin" ? "NVIDIA machine code.\n// The stage SASS lists its instructions" : "binary code";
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
    } else if (name == "matrix_units") {
      parts.emplace_back("uses matrix units");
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
