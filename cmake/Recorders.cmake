# The libraries that `warpglass record` loads into other programs. They lie in ../lib/warpglass from the programs.
set(WG_RECORDER_DIR ${PROJECT_BINARY_DIR}/lib/warpglass)

# Every recorder holds this, which finds each launch's scopes and stack. `record` turns its addresses into lines.
wg_library(capture/recorders/frameworks PUBLIC wg_spool ${CMAKE_DL_LIBS})
set_target_properties(wg_frameworks PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(wg_program PRIVATE PkgConfig::dw)

# A library of the folder's sources. It exports only what the folder's exports.map lists, brings no shared library of
# its own into the program, and stays loaded, since it has threads and exit handlers.
function(wg_injected_library target folder)
  set(exports ${PROJECT_SOURCE_DIR}/${folder}/exports.map)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  add_library(${target} MODULE ${sources})
  wg_group_sources(${target})
  target_link_libraries(${target} PRIVATE wg_frameworks ${ARGN})
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc
                      LINKER:--version-script=${exports},--gc-sections,--as-needed,-z,nodelete)
  set_target_properties(
    ${target} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON LINK_DEPENDS ${exports}
                         LIBRARY_OUTPUT_DIRECTORY ${WG_RECORDER_DIR})
endfunction()

# The library libwarpglass_<last part of folder>.so.
function(wg_recorder folder)
  cmake_path(GET folder FILENAME name)
  wg_injected_library(warpglass_${name} ${folder} ${ARGN})
  add_dependencies(warpglass warpglass_${name})
endfunction()

wg_recorder(capture/recorders/vulkan wg_spirv Vulkan::Headers)
# The layer's shader for statistics, as a list of words that its source includes.
set(statistics ${PROJECT_SOURCE_DIR}/capture/recorders/vulkan/statistics)
set(summary_words ${PROJECT_BINARY_DIR}/generated/summary.comp.inc)
add_custom_command(
  OUTPUT ${summary_words}
  COMMAND ${GLSLANG_VALIDATOR} --target-env vulkan1.0 --quiet -x -o ${summary_words} ${statistics}/summary.comp
  DEPENDS ${statistics}/summary.comp ${statistics}/elements.glsl ${statistics}/totals.glsl)
target_sources(warpglass_vulkan PRIVATE ${summary_words})
set_source_files_properties(${statistics}/summariser.cpp PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(warpglass_vulkan PRIVATE VK_NO_PROTOTYPES)
configure_file(${PROJECT_SOURCE_DIR}/capture/recorders/vulkan/warpglass_layer.json ${WG_RECORDER_DIR}/warpglass_layer.json
               COPYONLY)

if(CUPTI_INCLUDE_DIR)
  set(cuda_recorder capture/recorders/cuda wg_counters wg_cubin)
  wg_recorder(${cuda_recorder})

  # For tools/cuda_coverage.py.
  wg_injected_library(warpglass_cuda_coverage ${cuda_recorder})
  target_compile_options(warpglass_cuda_coverage PRIVATE -O0 --coverage -fprofile-update=atomic)
  target_link_options(warpglass_cuda_coverage PRIVATE --coverage)
  set_target_properties(
    warpglass_cuda_coverage PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF OUTPUT_NAME warpglass_cuda
                                       LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/coverage/lib/warpglass)
  include(${CMAKE_CURRENT_LIST_DIR}/RecorderKernels.cmake)
endif()
