find_package(GTest REQUIRED)
include(GoogleTest)
add_custom_target(recorder_tests)

wg_library(tests/support PUBLIC wg_tensor PRIVATE SQLite::SQLite3)
target_compile_definitions(wg_support PUBLIC WG_PROGRAM="$<TARGET_FILE:warpglass>"
                                             WG_SAMPLES="${PROJECT_BINARY_DIR}/share/warpglass/samples"
                                             WG_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
set_source_files_properties(support/ssh_host.cpp PROPERTIES COMPILE_DEFINITIONS
                            WG_UNPACKED_SSHD="${PROJECT_SOURCE_DIR}/build/openssh-server/usr/sbin/sshd")
add_subdirectory(fakes/system)

wg_tests(engine/tensor wg_tensor)
wg_tests(engine/reference wg_reference)
wg_tests(engine/onnx wg_onnx wg_gpu wg_samples wg::onnx_proto)
wg_tests(engine/gpu wg_gpu)
wg_tests(engine/ptx wg_ptx wg_code)
wg_tests(capture/store wg_store wg_analysis SQLite::SQLite3)
wg_tests(capture/analysis wg_analysis wg_code SQLite::SQLite3)
wg_tests(capture/code FLAT wg_code)
wg_tests(capture/code/tiles wg_tiles)
wg_tests(capture/sources/import wg_import wg_export wg_analysis ZLIB::ZLIB nlohmann_json::nlohmann_json)
wg_tests(capture/sources/model wg_model wg_samples wg::onnx_proto)
wg_tests(app/cli wg_store wg_code wg_samples SQLite::SQLite3 nlohmann_json::nlohmann_json)
add_dependencies(cli_tests warpglass)
add_dependencies(model_tests samples)
add_dependencies(onnx_tests samples)
add_subdirectory(capture/recorders)
add_subdirectory(fuzz)
