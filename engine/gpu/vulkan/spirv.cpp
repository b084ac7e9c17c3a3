#include <shaderc/shaderc.hpp>

#include "engine/base/error.h"
#include "engine/gpu/cache.h"
#include "engine/gpu/vulkan/vulkan.h"
#include "engine/spirv/khr_matrices.h"

namespace wg::vulkan {

std::string compile_glsl(const std::string& text) {
  return cached("glsl for vulkan 1.2\n" + text, [&] {
    static const shaderc::Compiler compiler;
    // No optimisation: drivers do their own, and the SPIR-V stays close to the source.
    shaderc::CompileOptions options;
    options.SetTargetEnvironment(shaderc_target_env_vulkan, shaderc_env_version_vulkan_1_2);
    options.SetGenerateDebugInfo();
    const shaderc::SpvCompilationResult result =
        compiler.CompileGlslToSpv(text, shaderc_compute_shader, "kernel", options);
    if (result.GetCompilationStatus() != shaderc_compilation_status_success) {
      throw system_failure("a kernel did not compile: {}", result.GetErrorMessage());
    }
    return spirv::with_khr_matrices(std::string(as_text(std::as_bytes(std::span(result.cbegin(), result.cend())))));
  });
}

}  // namespace wg::vulkan
