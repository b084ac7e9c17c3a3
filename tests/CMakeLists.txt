find_package(GTest REQUIRED)
include(GoogleTest)

wg_library(tests/support PUBLIC wg_tensor)
target_compile_definitions(wg_support PUBLIC WG_PROGRAM="$<TARGET_FILE:warpglass>"
                                             WG_SAMPLES="${PROJECT_BINARY_DIR}/share/warpglass/samples")

wg_tests(engine/tensor wg_tensor)
wg_tests(engine/reference wg_reference)
wg_tests(engine/onnx wg_onnx wg_samples wg::onnx_proto)
wg_tests(engine/gpu wg_gpu)
wg_tests(capture/store wg_store wg_analysis wg_code SQLite::SQLite3)
wg_tests(capture/model wg_model wg_samples wg::onnx_proto)
wg_tests(app/cli wg_store wg_samples nlohmann_json::nlohmann_json)
add_dependencies(cli_tests warpglass)
add_dependencies(model_tests samples)
add_dependencies(onnx_tests samples)
add_subdirectory(capture/vulkan)

if(CUPTI_INCLUDE_DIR)
  wg_tests(capture/cuda $<TARGET_OBJECTS:warpglass_cuda> wg_record wg_counters)
  add_dependencies(cuda_tests warpglass_cuda)
endif()
