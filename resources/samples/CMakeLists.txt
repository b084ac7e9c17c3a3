# The sample models, written by the project's own code at build time.
add_library(wg_samples INTERFACE)
target_link_libraries(wg_samples INTERFACE wg_onnx)

add_executable(write_samples write_samples.cpp)
target_link_libraries(write_samples PRIVATE wg_samples)
set_target_properties(write_samples PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(folder ${PROJECT_BINARY_DIR}/share/warpglass/samples)
set(models ${folder}/transformer.onnx ${folder}/cnn.onnx ${folder}/overflow.onnx)
add_custom_command(
  OUTPUT ${models}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
  COMMAND write_samples ${folder}
  DEPENDS write_samples
  VERBATIM)
add_custom_target(samples ALL DEPENDS ${models})
