# nvcc is called directly, so that the project needs CMake's CUDA language nowhere.
set(scenarios ${PROJECT_BINARY_DIR}/tests/cuda_scenarios)
add_custom_command(
  OUTPUT ${scenarios}
  COMMAND ${NVCC} -std=c++17 -arch=compute_75 -code=compute_75,sm_90 -o ${scenarios}
          ${CMAKE_CURRENT_SOURCE_DIR}/scenarios.cu
  DEPENDS scenarios.cu)
add_custom_target(cuda_scenarios DEPENDS ${scenarios})

wg_tests(capture/recorders/cuda_programs SQLite::SQLite3 nlohmann_json::nlohmann_json)
target_sources(cuda_programs_tests PRIVATE ../vulkan/layer/recording.cpp)
target_compile_definitions(cuda_programs_tests PRIVATE WG_SCENARIOS="${scenarios}")
add_dependencies(cuda_programs_tests warpglass cuda_scenarios)
