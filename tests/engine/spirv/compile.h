// GLSL to SPIR-V, for the tests of the reader.
#pragma once

#include <gmock/gmock.h>

#include <shaderc/shaderc.hpp>

#include "engine/spirv/instructions.h"

namespace wg::spirv {

inline Words compile(const std::string& source, bool optimises = false) {
  static const shaderc::Compiler compiler;
  shaderc::CompileOptions options;
  options.SetTargetEnvironment(shaderc_target_env_vulkan, shaderc_env_version_vulkan_1_2);
  options.SetOptimizationLevel(optimises ? shaderc_optimization_level_performance : shaderc_optimization_level_zero);
  const auto result = compiler.CompileGlslToSpv(source, shaderc_compute_shader, "kernel", options);
  EXPECT_EQ(result.GetErrorMessage(), "");
  return {result.begin(), result.end()};
}

}  // namespace wg::spirv
