cmake_minimum_required(VERSION 3.25)
project(Warpglass VERSION 0.1.0 LANGUAGES C CXX)

option(WARPGLASS_GUI "Build the window, which needs Qt 6" ON)
option(WARPGLASS_TESTS "Build the tests and benchmarks" ON)
option(WARPGLASS_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# Each folder is a library. A library links only what stands above it here: app -> views -> capture -> engine.
wg_library(engine/base PUBLIC fmt::fmt Threads::Threads)
wg_library(engine/tensor PUBLIC wg_base)
wg_library(engine/graph PUBLIC wg_tensor)
wg_library(engine/reference PUBLIC wg_graph PRIVATE Eigen3::Eigen)
wg_library(engine/onnx PUBLIC wg_reference PRIVATE wg::onnx_proto)
wg_library(engine/plan PUBLIC wg_reference)
wg_library(engine/kernels PUBLIC wg_plan)
wg_embed(wg_kernels kernel_resource resources/kernels)
wg_library(engine/gpu PUBLIC wg_kernels PRIVATE wg::shaderc Vulkan::Headers PkgConfig::xxhash ${CMAKE_DL_LIBS})

wg_library(capture/store PUBLIC wg_tensor PRIVATE SQLite::SQLite3 PkgConfig::zstd PkgConfig::xxhash)
wg_embed(wg_store schema_resource resources/schema)
wg_library(capture/code PUBLIC wg_store PRIVATE SPIRV-Tools-static)
wg_library(capture/analysis PUBLIC wg_store wg_reference)
wg_library(capture/model PUBLIC wg_store wg_onnx wg_gpu)

wg_program(warpglass app/cli wg_model wg_analysis wg_code CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(app/cli/main.cpp PROPERTIES COMPILE_DEFINITIONS WG_VERSION="${PROJECT_VERSION}")
add_subdirectory(resources/samples)

if(WARPGLASS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(WARPGLASS_GUI)
  include(cmake/Window.cmake)
endif()
