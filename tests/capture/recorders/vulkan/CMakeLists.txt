# Programs to record, and the tests that record them. Their SPIR-V is compiled in, so a copy of them runs anywhere.
file(GLOB shaders CONFIGURE_DEPENDS shaders/*.comp)
set(entries "")
set(compiled "")
foreach(shader IN LISTS shaders)
  cmake_path(GET shader STEM name)
  set(words ${CMAKE_CURRENT_BINARY_DIR}/${name}.inc)
  # The oldest SPIR-V and a later one declare storage buffers differently, so both are used.
  set(environment vulkan1.2)
  if(name MATCHES "^(add|mark)$")
    set(environment vulkan1.0)
  endif()
  add_custom_command(
    OUTPUT ${words}
    COMMAND ${GLSLANG_VALIDATOR} --target-env ${environment} --quiet -x -o ${words} ${shader}
    DEPENDS ${shader})
  list(APPEND compiled ${words})
  string(APPEND entries "  if (name == \"${name}\") return {\n#include \"${words}\"\n  };\n")
endforeach()
file(CONFIGURE OUTPUT shaders.cpp CONTENT [[
#include "tests/capture/recorders/vulkan/kit/gpu.h"
std::vector<uint32_t> wg::kit::spirv(const std::string& name) {
@entries@  throw std::logic_error("no shader " + name);
}
]] @ONLY)

wg_library(tests/capture/recorders/vulkan/kit PUBLIC Vulkan::Vulkan Threads::Threads)
target_sources(wg_kit PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/shaders.cpp ${compiled})

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
wg_executable(vulkan_scenarios tests/capture/recorders/vulkan/scenarios wg_kit)
target_compile_options(vulkan_scenarios PRIVATE -O0)

wg_tests(capture/recorders/vulkan/layer SQLite::SQLite3 nlohmann_json::nlohmann_json)
target_compile_definitions(layer_tests PRIVATE WG_SCENARIOS="$<TARGET_FILE:vulkan_scenarios>")
add_dependencies(layer_tests warpglass vulkan_scenarios)

add_executable(vulkan_overhead ${PROJECT_SOURCE_DIR}/benchmarks/vulkan_overhead.cpp)
target_link_libraries(vulkan_overhead PRIVATE wg_kit)

# Only tools/real_programs.sh builds this, once it has installed VkFFT.
add_executable(vkfft_program EXCLUDE_FROM_ALL real/vkfft_program.cpp)
target_link_libraries(vkfft_program PRIVATE wg_kit glslang::glslang glslang::SPIRV SPIRV-Tools-opt
                                            glslang-default-resource-limits)
target_compile_options(vkfft_program PRIVATE -O0)
