#include "tests/fuzz/readers/readers.h"

#include <unistd.h>

#include <algorithm>
#include <shaderc/shaderc.hpp>

#include "capture/analysis/findings.h"
#include "capture/code/listing.h"
#include "capture/code/shader_interface.h"
#include "capture/code/spirv.h"
#include "capture/export/export.h"
#include "capture/sources/import/import.h"
#include "engine/base/error.h"
#include "engine/cubin/cubin.h"
#include "engine/emulator/ptx/lower.h"
#include "engine/onnx/import.h"
#include "engine/ptx/module.h"
#include "engine/ptx/versions.h"
#include "engine/spirv/contents.h"
#include "engine/tensor/npy.h"
#include "resources/samples/model_writer.h"
#include "tests/support/other_traces.h"
#include "tests/support/temp_dir.h"
#include "tests/support/traces.h"

namespace wg::fuzz {
namespace {

using namespace capture;

std::string contents(const std::string& path) { return std::string(as_text(map_file(path).span)); }

void read_model(std::string_view input) {
  // Making up a large input takes as long as it should.
  constexpr double kMostElements = 1 << 18;
  const std::string path = scratch_file("model.onnx", input);
  for (const ModelInput& each : read_model_inputs(path)) {
    double count = 1;
    for (const std::string& dim : each.dims) count *= std::max(1.0, std::atof(dim.c_str()));
    if (count > kMostElements && count < 1e12) return;
  }
  import_model(path, {});
}

std::vector<std::string> model_seeds() {
  const Shape two{2, 2};
  const std::vector<NodeSpec> nodes{
      {"Conv", {"x", "w"}, {"y"}, {{"strides", two}, {"pads", Shape{1, 0, 1, 0}}, {"group", int64_t{1}}}},
      {"ConvTranspose", {"x", "w"}, {"y"}, {{"strides", two}, {"dilations", two}}},
      {"MaxPool", {"x"}, {"y"}, {{"kernel_shape", two}, {"ceil_mode", int64_t{1}}}},
      {"AveragePool", {"x"}, {"y"}, {{"kernel_shape", two}, {"auto_pad", std::string("SAME_UPPER")}}},
      {"Softmax", {"x"}, {"y"}, {{"axis", int64_t{1}}}},
      {"Transpose", {"x"}, {"y"}, {{"perm", Shape{0, 2, 1, 3}}}},
      {"Reshape", {"x", "shape"}, {"y"}},
      {"Expand", {"x", "shape"}, {"y"}},
      {"Tile", {"x", "shape"}, {"y"}},
      {"Resize", {"x", "", "", "shape"}, {"y"}, {{"mode", std::string("linear")}}},
      {"Slice", {"x", "one", "one", "one", "one"}, {"y"}},
      {"Gather", {"x", "one"}, {"y"}, {{"axis", int64_t{2}}}},
      {"Split", {"x"}, {"y", "z"}, {{"axis", int64_t{1}}, {"num_outputs", int64_t{2}}}},
      {"ReduceSum", {"x", "one"}, {"y"}, {{"keepdims", int64_t{0}}}},
      {"MatMul", {"x", "x"}, {"y"}},
      {"Einsum", {"x", "x"}, {"y"}, {{"equation", std::string("abij,abjk->aik")}}}};
  std::vector<std::string> seeds;
  for (const NodeSpec& node : nodes) {
    ModelWriter model;
    model.input("x", DType::F32, {"n", int64_t{2}, int64_t{4}, int64_t{4}});
    model.weights("w", {2, 2, 1, 1}, 1);
    model.integers("shape", {1, 2, 4, 4});
    model.integers("one", {1});
    model.add(node);
    model.output("y");
    model.save(scratch_path("seed"));
    seeds.push_back(contents(scratch_path("seed")));
  }
  return seeds;
}

void read_array(std::string_view input) { compute_stats(read_npy(scratch_file("input.npy", input))); }

std::vector<std::string> array_seeds() {
  write_npy(scratch_path("seed"), tensor_from_reals(DType::F64, {2, 3}, {1, 2, 3, 4, 5, 6}));
  const std::string plain = contents(scratch_path("seed"));
  std::string turned = plain;
  turned.replace(turned.find("False"), 5, "True ").replace(turned.find('<'), 1, ">");
  return {plain, turned};
}

void read_spirv(std::string_view input) {
  const spirv::Words words = spirv::words_of(input);
  const spirv::Module module(words, {{0, std::string(4, '\1')}});
  const spirv::Reflection reflection = spirv::reflect(module, "main");
  const spirv::Accesses accesses = spirv::trace_accesses(module, reflection);
  const spirv::Dispatch dispatch{.push_constants = input};
  spirv::DispatchContents contents(reflection, accesses, dispatch);
  for (size_t port = 0; port < reflection.ports.size(); ++port) contents.of({&port, 1});
  describe_interface(input, "main", {});
  embedded_source(input);
  make_listing({"spirv", std::string(input), true});
}

std::vector<std::string> spirv_seeds() {
  constexpr const char* kSource = R"(#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int n = 2;
layout(buffer_reference) buffer Far { uint words[]; };
layout(push_constant) uniform Push { Far far; mat2 turn; int steps[2]; };
layout(binding = 0) buffer Near { vec4 first; float rest[]; } near[n + 1];
layout(binding = 1, r32f) uniform image2D picture;
float twice(int at) { return 2 * near[1].rest[at]; }
void main() { imageStore(picture, ivec2(steps[1]), vec4(twice(n))); atomicAdd(far.words[0], 1); })";
  std::vector<std::string> seeds;
  for (const bool has_lines : {false, true}) {
    shaderc::CompileOptions options;
    options.SetTargetEnvironment(shaderc_target_env_vulkan, shaderc_env_version_vulkan_1_2);
    if (has_lines) options.SetGenerateDebugInfo();
    const auto words = shaderc::Compiler().CompileGlslToSpv(kSource, shaderc_compute_shader, "seed", options);
    if (words.GetNumErrors() > 0) throw std::logic_error(words.GetErrorMessage());
    seeds.emplace_back(as_text(std::as_bytes(std::span(words.begin(), words.end()))));
  }
  return seeds;
}

void read_ptx(std::string_view input) {
  const PtxNeeds needs = ptx_needs(input);
  describe_declared(needs);
  for (const PtxUse& use : needs.uses) describe(use.need);
  for (const PtxKernelNeed& kernel : needs.kernels) summarise(kernel.need);
  ptx_of_kernel(input, needs.kernels.empty() ? "k" : needs.kernels.back().name);
  make_listing({"ptx", std::string(input)});
  cubin_kernels(input);
  emulator::Launch launch{.entry = needs.kernels.empty() ? "k" : needs.kernels.back().name};
  launch.parameters.resize(256);
  try {
    emulator::lower_ptx(input, launch);
  } catch (const Error&) {
    // Text that the emulator refuses still has a listing.
  }
}

std::vector<std::string> ptx_seeds() {
  return {R"(.version 8.0
.target sm_90a
.address_size 64
.file 1 "k.cu"
.func (.param .b32 r) f(.param .b32 a) { ret; }
.visible .entry _Z1kPf(.param .u64 p) .maxntid 32, 1, 1
{
  .reg .b32 %r<4>; /* a comment */
  .loc 1 3 0
L: @%p1 mov.u32 %r1, %clusterid.x; // another
  cp.async.cg.shared.global [%r1], [%rd1], 16;
  call.uni (r), f, (a);
  mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%f1, %f2}, {%r1}, {%r2}, {%f1, %f2};
}
.entry other() { .pragma "nounroll"; bra L; }
)"};
}

void read_trace(std::string_view input) {
  const std::string path = scratch_path("trace.wgcap");
  unlink(path.c_str());
  import_trace({.trace_path = scratch_file("trace.json", input), .capture_path = path});
  try {
    const Reader reader(path);
    const Timing timing = analyse_timing(reader);
    list_findings(reader, timing);
    if (timing.typical_run != 0) export_trace(reader, timing.typical_run, scratch_path("exported.json"));
  } catch (const Error& error) {
    throw std::logic_error(fmt::format("an imported capture is refused: {}", error.what()));
  }
}

std::vector<std::string> trace_seeds() {
  return {std::string(kTorchTrace), std::string(kPlainTrace), std::string(kRocprofResults), jax_xplane()};
}

}  // namespace

const std::vector<Subject>& subjects() {
  static const std::vector<Subject> all{
      {"onnx", read_model, model_seeds},  {"npy", read_array, array_seeds}, {"capture", read_capture, capture_seeds},
      {"spirv", read_spirv, spirv_seeds}, {"ptx", read_ptx, ptx_seeds},     {"trace", read_trace, trace_seeds}};
  return all;
}

const Subject& subject_named(std::string_view name) {
  const auto found = std::ranges::find(subjects(), name, &Subject::name);
  if (found == subjects().end()) throw bad_input("there is no reader '{}'", name);
  return *found;
}

std::string refusal_of(const Subject& subject, std::string_view input) {
  try {
    subject.read(input);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

std::string scratch_path(const std::string& name) {
  static const TempDir folder;
  return folder / name;
}

std::string scratch_file(const std::string& name, std::string_view content) {
  write_file(scratch_path(name), as_bytes(content));
  return scratch_path(name);
}

}  // namespace wg::fuzz
