// A GLSL kernel on the emulator, with an input `x` at binding 0 and an output `y` at binding 1, side by side in memory.
#pragma once

#include <cstring>
#include <numeric>
#include <shaderc/shaderc.hpp>
#include <stdexcept>

#include "engine/emulator/grid.h"
#include "engine/emulator/spirv/lower.h"

namespace wg::emulator {

struct Kernel {
  static constexpr uint64_t kX = 1 << 20;

  // The body's first line is line 1. By default x holds the floats 0, 1, 2 and so on.
  explicit Kernel(std::string its_body, uint64_t its_count = 256) : body(std::move(its_body)), count(its_count) {
    launch.subgroup_size = 8;
    launch.memory.add({kX, std::vector<std::byte>(8 * count)});
    launch.bindings = {{"x", 0, kX, 4 * count, {{0, 0, 0}}}, {"y", 1, y_address(), 4 * count, {{0, 1, 0}}}};
    std::vector<float> x(count);
    std::iota(x.begin(), x.end(), 0.0F);
    set_x(x);
  }

  uint64_t y_address() const { return kX + 4 * count; }

  template <typename Element>
  void set_x(const std::vector<Element>& values) {
    std::memcpy(launch.memory.bytes_at(kX, 1).data(), values.data(), values.size() * sizeof(Element));
  }

  template <typename Element = float>
  std::vector<Element> y(size_t length) {
    std::vector<Element> values(length);
    std::memcpy(values.data(), launch.memory.bytes_at(y_address(), 1).data(), length * sizeof(Element));
    return values;
  }

  std::string compile() const {
    std::string source = "#version 460\n";
    for (const char* extension :
         {"EXT_shader_explicit_arithmetic_types", "EXT_buffer_reference", "NV_cooperative_matrix",
          "KHR_memory_scope_semantics", "KHR_shader_subgroup_arithmetic", "KHR_shader_subgroup_ballot",
          "KHR_shader_subgroup_shuffle", "KHR_shader_subgroup_clustered", "KHR_shader_subgroup_vote"})
      source += std::string("#extension GL_") + extension + " : enable\n";
    source += "layout(local_size_x = " + std::to_string(threads) + ") in;\n" +
              "layout(binding = 0) buffer X { float x[]; }; layout(binding = 0) buffer XU { uint xu[]; };\n"
              "layout(binding = 1) buffer Y { float y[]; }; layout(binding = 1) buffer YU { uint yu[]; };\n"
              "#define i gl_GlobalInvocationID.x\n#define l gl_LocalInvocationID.x\n#line 1\n" +
              body;
    static const shaderc::Compiler compiler;
    shaderc::CompileOptions options;
    options.SetTargetEnvironment(shaderc_target_env_vulkan, shaderc_env_version_vulkan_1_2);
    options.SetGenerateDebugInfo();
    if (is_optimised) options.SetOptimizationLevel(shaderc_optimization_level_performance);
    const auto result = compiler.CompileGlslToSpv(source, shaderc_compute_shader, "kernel", options);
    if (result.GetNumErrors() > 0) throw std::runtime_error(result.GetErrorMessage());
    return {reinterpret_cast<const char*>(result.begin()), reinterpret_cast<const char*>(result.end())};
  }

  const Program& lower() { return program = lower_spirv(compile(), launch); }

  Kernel& run() {
    if (run_grid(lower(), launch).kind != Ending::Kind::Finished) throw std::runtime_error("the kernel did not finish");
    return *this;
  }

  uint32_t line_of(Pc pc) const { return pc == kNone ? 0 : program.place_of(pc).line; }

  std::string body;
  uint64_t count;
  uint32_t threads = 16;
  bool is_optimised = false;
  Launch launch;
  Program program;
};

}  // namespace wg::emulator
