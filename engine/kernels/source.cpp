#include "engine/kernels/source.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/base/text.h"

namespace wg {

std::string_view kernel_resource(std::string_view name);

namespace {

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + separator.size(), text.size()));
  }
  return parts;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

std::string expand(std::string_view text, const Draft& draft) {
  std::string expanded;
  std::vector<bool> taken;
  for (const std::string_view line : split(text, "\n")) {
    if (line.starts_with("@if ")) {
      taken.push_back(draft.flags.contains(line.substr(4)));
    } else if (line == "@else") {
      taken.back() = !taken.back();
    } else if (line == "@end") {
      taken.pop_back();
    } else if (std::ranges::find(taken, false) == taken.end()) {
      expanded += line.starts_with("@use ") ? expand(kernel_resource(line.substr(5)), draft) : std::string(line) + "\n";
    }
  }
  for (const auto& [name, word] : draft.words) expanded = replaced(std::move(expanded), "${" + name + "}", word);
  return expanded;
}

bool calls(std::string_view code, const std::string& function) {
  for (size_t at = code.find(function); at != std::string::npos; at = code.find(function, at + 1)) {
    if (at == 0 || (std::isalnum(code[at - 1]) == 0 && code[at - 1] != '_')) return true;
  }
  return false;
}

// The library functions that the code needs. Each is a paragraph that calls only earlier ones, and one that mentions $T
// is there for every integer type.
std::string library_for(const std::string& code, const Draft& draft, Language language) {
  std::vector<std::string> paragraphs;
  const bool is_glsl = language == Language::Glsl;
  for (const char* file : {"bits.kernel", is_glsl ? "glsl.kernel" : "cuda.kernel", "math.kernel",
                           is_glsl ? "glsl_f64.kernel" : "cuda_f64.kernel", "math_f64.kernel"}) {
    for (const std::string_view paragraph : split(kernel_resource(file), "\n\n")) {
      for (const char* type : {"int", "uint", "int64_t", "uint64_t"}) {
        paragraphs.push_back(replaced(std::string(paragraph), "$T", type));
        if (paragraph.find("$T") == std::string::npos) break;
      }
    }
  }
  std::string callers = without_comments(code);
  std::string library;
  for (auto paragraph = paragraphs.rbegin(); paragraph != paragraphs.rend(); ++paragraph) {
    const size_t bracket = paragraph->find('(', paragraph->find("FN "));
    const size_t name = paragraph->rfind(' ', bracket) + 1;
    if (!calls(callers, paragraph->substr(name, bracket + 1 - name))) continue;
    const std::string text = expand(*paragraph, draft) + "\n";
    callers += text;
    library.insert(0, text);
  }
  return library;
}

// A kernel's parts, in no language yet.
struct Parts {
  std::string globals;  // constants and shared memory
  std::string functions;
  bool waits_itself = false;
};

Parts gather_parts(const Draft& draft, Language language) {
  const std::string own = draft.functions + expand(kernel_resource(draft.template_file), draft);
  Parts parts{fmt::format("const uint WORKGROUP_SIZE = {}u;\n", draft.workgroup_size), {}};
  if (draft.workgroups > 0) parts.globals += fmt::format("const uint WORKGROUPS = {}u;\n", draft.workgroups);
  for (const auto& [name, value] : draft.constants) parts.globals += fmt::format("const uint {} = {}u;\n", name, value);
  parts.waits_itself = calls(without_comments(own), "wait_for_inputs(");
  const std::string all =
      library_for(language == Language::Cuda ? own + "wait_for_inputs()" : own, draft, language) + own;
  for (const std::string_view line : split(all, "\n")) {
    (line.starts_with("shared ") || line.starts_with("const ") ? parts.globals : parts.functions)
        .append(line)
        .append("\n");
  }
  parts.functions = replaced(std::move(parts.functions), "\n\n\n", "\n\n");
  return parts;
}

// Respells the code of each line, leaving its comment alone.
std::string respelled(std::string_view text,
                      std::initializer_list<std::pair<std::string_view, std::string_view>> spellings) {
  std::string result;
  for (const std::string_view line : split(text, "\n")) {
    std::string code(line.substr(0, line.find("//")));
    const std::string_view remark = line.substr(code.size());
    for (const auto& [from, to] : spellings) code = replaced(std::move(code), from, to);
    result.append(code).append(remark).append("\n");
  }
  return result;
}

std::string_view wide_type(int words) { return words == 1 ? "uint" : (words == 2 ? "uvec2" : "uvec4"); }

std::string glsl_text(const Draft& draft, const Parts& parts) {
  std::string body = fmt::format("layout(local_size_x = {}) in;\n", draft.workgroup_size);
  for (size_t binding = 0; binding < draft.buffers.size(); ++binding) {
    const Draft::Buffer& buffer = draft.buffers[binding];
    const bool is_ordered = draft.ordered_reads.contains(buffer.slot.value);
    const char* access =
        is_ordered || buffer.slot.reads == buffer.slot.writes ? "" : (buffer.slot.reads ? "readonly " : "writeonly ");
    const std::string contents = buffer.slot.pages == 1
                                     ? fmt::format("{}[]; }}", buffer.name)
                                     : fmt::format("page[]; }} {}[{}]", buffer.name, buffer.slot.pages);
    const char* alone = is_ordered || (buffer.slot.writes && !buffer.wide_words.empty()) ? "" : "restrict ";
    const std::string head = fmt::format("layout(std430, binding = {0}) {1}{2}buffer Slot{0}", binding, alone, access);
    body += fmt::format("{} {{ {} {};  {}\n", head, buffer.entry_type, contents, comment(buffer.comment));
    for (const int words : buffer.wide_words)
      body += fmt::format("{0}x{1} {{ {2} {3}_x{1}[]; }};\n", head, words, wide_type(words), buffer.name);
  }
  if (!draft.arguments.empty()) {
    body += "layout(push_constant) uniform Arguments {";
    for (const std::string& argument : draft.arguments) body += fmt::format(" uint {};", argument);
    body += " };\n";
  }
  body += "\n" + parts.globals + "\n" +
          respelled(parts.functions,
                    {{"FN ", ""}, {"OUT ", "out "}, {"ROLLED ", "[[dont_unroll]] "}, {"UNROLL ", "[[unroll]] "}});
  body += fmt::format(
      "\nvoid main() {{\n  uint workgroup = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;\n"
      "  if (workgroup < {}) run(workgroup, gl_LocalInvocationID.x);\n}}\n",
      draft.workgroups > 0 ? "WORKGROUPS" : "workgroups");

  // A device need have only the features that its kernels use.
  const std::string code = without_comments(body);
  std::string head = "#version 450\n#extension GL_EXT_control_flow_attributes : require\n";
  for (const auto& [sign, extension] : {std::pair{"subgroup", "GL_KHR_shader_subgroup_arithmetic"},
                                        {"subgroupShuffle", "GL_KHR_shader_subgroup_shuffle"},
                                        {"int64_t", "GL_EXT_shader_explicit_arithmetic_types_int64"},
                                        {"double", "GL_EXT_shader_explicit_arithmetic_types_float64"},
                                        {"uint16_t", "GL_EXT_shader_16bit_storage"},
                                        {"uint8_t", "GL_EXT_shader_8bit_storage"},
                                        {"coopMat", "GL_KHR_memory_scope_semantics"},
                                        {"coopMat", "GL_EXT_shader_explicit_arithmetic_types_float16"},
                                        {"coopMat", "GL_KHR_shader_subgroup_basic"},
                                        {"coopMat", "GL_NV_cooperative_matrix"}}) {
    if (code.find(sign) != std::string::npos) head += fmt::format("#extension {} : require\n", extension);
  }
  if (code.find("coopMat") != std::string::npos) head += "#pragma use_vulkan_memory_model\n";
  return head + "\n" + body;
}

// What the launch is to make and do, as engine/base/tensor_map_shape.h has it.
std::string launch_variables(const Draft& draft) {
  std::string text;
  for (const auto& [name, buffer, shape] : draft.maps) {
    const auto slot = std::ranges::find(draft.buffers, buffer, &Draft::Buffer::name) - draft.buffers.begin();
    std::vector<std::string> lists{
        fmt::format("{}, {}, {}, {}", slot, shape.offset_bytes, shape.element_bytes, shape.axes)};
    for (const TensorMapShape::Axes& axes : {shape.sizes, shape.stride_bytes, shape.box})
      lists.push_back(fmt::format("{}, {}, {}, {}, {}", axes[0], axes[1], axes[2], axes[3], axes[4]));
    text += fmt::format("    {},  {}\n", join(lists, ",   "), comment(name));
  }
  if (!text.empty()) {
    text = fmt::format(
        "struct __align__(64) TensorMap {{ uint64_t words[16]; }};\n"
        "// The launch makes a map from each line: slot, offset in bytes, bytes to an element, axes; sizes; strides in "
        "bytes; box.\nextern \"C\" {{ __device__ uint64_t {}[] = {{\n{}}}; }}\n",
        kTensorMapsSymbol, text);
  }
  if (draft.cluster_size > 1)
    text += fmt::format("extern \"C\" {{ __device__ uint64_t {} = {}; }}\n", kClusterSizeSymbol, draft.cluster_size);
  return text;
}

// The functions are members of a struct that holds the parameters, so that they reach buffers as GLSL's do.
std::string cuda_text(const Draft& draft, const Parts& parts, const std::string& name) {
  std::string members;
  std::vector<std::string> parameters;
  std::vector<std::string> names;
  // Compilers move the reads of a restricted buffer across the wait for inputs, either way.
  const char* alone = draft.flags.contains("STARTS_EARLY") ? "" : "__restrict__ ";
  for (const Draft::Buffer& buffer : draft.buffers) {
    const std::string type = fmt::format("{}{}*", buffer.slot.writes ? "" : "const ", buffer.entry_type);
    members += fmt::format("{} {};  {}\n", type, buffer.name, comment(buffer.comment));
    parameters.push_back(fmt::format("{} {}{}", type, alone, buffer.name));
    names.push_back(buffer.name);
    for (const int words : buffer.wide_words) {
      const std::string wide = fmt::format("{}{}*", buffer.slot.writes ? "" : "const ", wide_type(words));
      members += fmt::format("{} {}_x{};\n", wide, buffer.name, words);
      names.push_back(fmt::format("({}){}", wide, buffer.name));
    }
  }
  for (const std::string& argument : draft.arguments) {
    members += fmt::format("uint {};\n", argument);
    parameters.push_back("uint " + argument);
    names.push_back(argument);
  }
  for (const Draft::Map& map : draft.maps) {
    members += fmt::format("const TensorMap* {};\n", map.name);
    parameters.push_back("const __grid_constant__ TensorMap " + map.name);
    names.push_back("&" + map.name);
  }
  members += "\n" + respelled(parts.functions, {{"FN ", "__device__ __forceinline__ "},
                                                {"UNROLL ", "_Pragma(\"unroll\") "},
                                                {"precise ", ""},
                                                {"OUT ", ""},
                                                {"ROLLED ", "_Pragma(\"unroll 1\") "},
                                                {"barrier()", "__syncthreads()"},
                                                {"floatBitsToUint", "__float_as_uint"},
                                                {"uintBitsToFloat", "__uint_as_float"},
                                                {"doubleBitsToUint64", "(uint64_t)__double_as_longlong"},
                                                {"uint64BitsToDouble", "__longlong_as_double"},
                                                {"roundEven", "rintf"}});

  std::string text =
      "using uint = unsigned;\nusing uint8_t = unsigned char;\nusing uint16_t = unsigned short;\n"
      "using int64_t = long;\nusing uint64_t = unsigned long;\nusing uvec2 = uint2;\nusing uvec4 = uint4;\n\n";
  text += respelled(parts.globals, {{"shared ", "__shared__ "}}) + "\nstruct Kernel {\n";
  for (const std::string_view line : split(members, "\n"))
    text.append(line.empty() ? "" : "  ").append(line).append("\n");
  // The test of the workgroup also keeps compilers from lifting a read above the wait.
  return text + fmt::format(
                    "}};\n\nextern \"C\" __global__ __launch_bounds__(WORKGROUP_SIZE{}) void {}(\n    {}) {{\n"
                    "  __builtin_assume(threadIdx.x < WORKGROUP_SIZE);\n  Kernel kernel{{{}}};\n{}"
                    "  uint workgroup = blockIdx.y * gridDim.x + blockIdx.x;\n"
                    "  if (workgroup < {}) kernel.run(workgroup, threadIdx.x);\n}}\n",
                    draft.resident_workgroups > 0 ? fmt::format(", {}", draft.resident_workgroups) : "", name,
                    join(parameters, ",\n    "), join(names, ", "),
                    parts.waits_itself ? "" : "  kernel.wait_for_inputs();\n",
                    draft.workgroups > 0 ? "WORKGROUPS" : "workgroups");
}

// FNV-1a, folded to 24 bits: enough to tell a model's kernels apart by name.
uint32_t short_hash(std::string_view text) {
  uint32_t hash = 0x811c9dc5;
  for (const char c : text) hash = (hash ^ static_cast<uint8_t>(c)) * 0x01000193;
  return (hash >> 24) ^ (hash & 0xffffff);
}

}  // namespace

std::string comment(std::string_view text) {
  std::string safe(text);
  // A backslash would join the next line to the comment.
  std::ranges::replace_if(
      safe, [](char c) { return static_cast<uint8_t>(c) < ' ' || c == '\\'; }, '?');
  return "// " + safe;
}

std::string without_comments(std::string_view text) {
  std::string code;
  for (const std::string_view line : split(text, "\n")) code.append(line.substr(0, line.find("//"))).append("\n");
  return code;
}

KernelSource assemble(Draft draft, const Target& target) {
  draft.flag("APPROXIMATE_DIVISION", !target.is_cpu);
  draft.words["UNROLL_IF_FAST"] = target.is_cpu ? "" : "UNROLL ";
  draft.flag("COMPILER_KEEPS_NANS", target.language == Language::Cuda);
  // Started early, the workgroups of the next convolution crowd onto whichever multiprocessors are idle.
  draft.flag("HOLDS_BACK_NEXT", draft.name == "conv");
  Parts parts = gather_parts(draft, target.language);
  parts.globals += launch_variables(draft);
  KernelSource kernel{.workgroup_size = draft.workgroup_size,
                      .argument_count = static_cast<int>(draft.arguments.size())};
  kernel.name = fmt::format("{}_{:06x}", draft.name, short_hash(without_comments(parts.globals + parts.functions)));
  for (const std::string& line : draft.heading) kernel.text += comment(line) + "\n";
  kernel.text += target.language == Language::Glsl ? glsl_text(draft, parts) : cuda_text(draft, parts, kernel.name);
  for (const Draft::Buffer& buffer : draft.buffers) kernel.slots.push_back(buffer.slot);
  return kernel;
}

}  // namespace wg
