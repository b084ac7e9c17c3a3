// A capture of one small shader whose every value is known, for the tests of the debugger.
#pragma once

#include <cmath>
#include <cstdlib>
#include <fstream>

#include "capture/store/writer.h"

namespace wg::capture {

// In each workgroup of 4, a thread divides its mirror's square by its own element.
inline constexpr std::string_view kMirrorShader = R"(#version 450
layout(local_size_x = 4) in;
layout(binding = 0) readonly buffer In { float src[]; };
layout(binding = 1) writeonly buffer Out { float dst[]; };
shared float tile[4];
float square(float x) {
  return x * x;
}
void main() {
  uint i = gl_GlobalInvocationID.x;
  float own = src[i];
  tile[i % 4] = square(own);
  barrier();
  float sum = 0;
  for (int turn = 0; turn < 3; ++turn)
    sum += tile[3 - i % 4];
  dst[i] = sum / own;
}
)";

// Pass 2 of two runs it on {1, 2, 3, 4, 0, 2, 4, 0}. Elements 4 and 7 come out as 0 / 0.
inline void write_debugged_example(const std::string& path, double first_output = 48,
                                   std::string_view shader = kMirrorShader) {
  std::ofstream(path + ".comp") << shader;
  const std::string compile =
      "glslangValidator --quiet -V -g --target-env vulkan1.1 '" + path + ".comp' -o '" + path + ".spv'";
  if (std::system(compile.c_str()) != 0) throw std::runtime_error("glslangValidator failed");
  Writer writer(path);
  const Id run = writer.add_run(RunKind::Recorded, 0);
  const Id source = writer.add_buffer({.name = "source", .size = 32});
  const Id target = writer.add_buffer({.name = "target", .size = 32});
  const auto at = [](int64_t number) {
    return Location{.kind = Location::Kind::Descriptor, .set = 0, .number = number};
  };
  const Id bindings = writer.add_bindings(
      {{0, "input", source, 0, 32, 0, false, at(0), "src"}, {1, "output", target, 0, 32, 0, true, at(1), "dst"}});
  for (const std::string name : {"earlier", "mirror"}) {
    const Id kernel = writer.add_kernel({.name = name, .api = "vulkan", .workgroup = {4, 1, 1}, .entry = "main"});
    writer.add_code(kernel, {"spirv", std::string(as_text(map_file(path + ".spv").span)), true});
    const Id group = writer.add_group({.name = name, .kind = "kernel"});
    const Id launch = writer.add_launch({0, group, kernel, name, {2, 1, 1}, 0, bindings});
    writer.add_pass({.run = run, .step = launch - 1, .launch = launch, .start_ns = 100 * launch, .duration_ns = 50});
  }
  const auto keep = [&](int64_t slot, Moment moment, const std::vector<double>& values) {
    writer.add_snapshot(2, slot, moment, writer.add_value(tensor_from_reals(DType::F32, {8}, values)));
  };
  keep(0, Moment::Before, {1, 2, 3, 4, 0, 2, 4, 0});
  keep(1, Moment::Before, std::vector<double>(8));
  keep(1, Moment::After, {first_output, 13.5, 4, 0.75, NAN, 24, 3, NAN});
  writer.finish();
}

}  // namespace wg::capture
