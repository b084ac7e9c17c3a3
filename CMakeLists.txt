cmake_minimum_required(VERSION 3.25)
project(Warpglass VERSION 0.1.0 LANGUAGES C CXX)

option(WARPGLASS_GUI "Build the window, which needs Qt 6" ON)
option(WARPGLASS_TESTS "Build the tests and benchmarks" ON)
option(WARPGLASS_WERROR "Treat compiler warnings as errors" OFF)

set(WARPGLASS_SANITIZE "" CACHE STRING "Build with sanitizers: address (with undefined behaviour) or thread")

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# Each folder is a library. A library links only what stands above it here: app -> views -> capture -> engine.
wg_library(engine/base PUBLIC fmt::fmt Threads::Threads PRIVATE ZLIB::ZLIB)
wg_library(engine/spirv PUBLIC wg::spirv_headers)
wg_library(engine/ptx PUBLIC wg_base)
wg_embed(wg_ptx ptx_resource resources/ptx)
wg_library(engine/cubin PRIVATE wg::static_elf)
wg_library(engine/nvidia PRIVATE ${CMAKE_DL_LIBS})
wg_library(engine/emulator PUBLIC wg_base PRIVATE wg_spirv wg_ptx SPIRV-Tools-static Vulkan::Headers)
wg_library(engine/tensor PUBLIC wg_base)
wg_library(engine/graph PUBLIC wg_tensor)
wg_library(engine/reference PUBLIC wg_graph PRIVATE Eigen3::Eigen)
wg_library(engine/onnx PUBLIC wg_reference PRIVATE wg::onnx_proto)
wg_library(engine/plan PUBLIC wg_reference)
wg_library(engine/kernels PUBLIC wg_plan)
wg_embed(wg_kernels kernel_resource resources/kernels)
wg_library(engine/gpu PUBLIC wg_kernels PRIVATE wg_nvidia wg_spirv wg::shaderc Vulkan::Headers PkgConfig::xxhash ${CMAKE_DL_LIBS})
if(CUPTI_INCLUDE_DIR)
  wg_library(engine/counters PUBLIC wg::cupti_headers wg_nvidia ${CMAKE_DL_LIBS})
  target_link_libraries(wg_gpu PRIVATE wg_counters)
  target_compile_definitions(wg_gpu PRIVATE WG_HAS_CUPTI)
endif()
wg_library(engine/check PUBLIC wg_gpu)

wg_library(capture/store PUBLIC wg_tensor PRIVATE wg_spirv SQLite::SQLite3 PkgConfig::zstd PkgConfig::xxhash)
wg_embed(wg_store schema_resource resources/schema)
wg_library(capture/recorders/spool PUBLIC Threads::Threads)
# A recorder finds a loop of launches as a report does.
target_sources(wg_spool PRIVATE capture/analysis/time/period.cpp)
wg_library(capture/analysis PUBLIC wg_store wg_reference wg_emulator PRIVATE wg_ptx wg_cubin)
wg_library(capture/code FLAT PUBLIC wg_store wg_cubin wg_ptx wg_spirv PRIVATE SPIRV-Tools-static)
wg_embed(wg_code code_resource resources/code)
wg_library(capture/code/compilers PRIVATE wg_code wg_gpu wg::shaderc Vulkan::Headers)
wg_library(capture/code/tiles PUBLIC wg_analysis)
wg_library(capture/code/debugger PUBLIC wg_analysis wg_code)
wg_library(capture/export PRIVATE wg_analysis nlohmann_json::nlohmann_json)

wg_library(capture/sources/flags PUBLIC wg_base)
wg_library(capture/sources/model PUBLIC wg_store wg_onnx wg_check)
wg_library(capture/sources/program PUBLIC wg_store wg_spool PRIVATE wg_cubin wg_model wg_analysis PkgConfig::xxhash)
wg_library(capture/sources/replay PUBLIC wg_code wg_gpu PRIVATE wg_analysis)
wg_library(capture/sources/import PRIVATE wg_analysis nlohmann_json::nlohmann_json)
# Kernels' names are shortened as the CUDA recorder shortens them.
target_sources(wg_import PRIVATE capture/recorders/cuda/signature.cpp)

# These go into other people's processes with the recorders.
set_target_properties(wg_spool wg_spirv PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

wg_executable(warpglass app/cli wg_flags wg_model wg_program wg_replay wg_import wg_analysis wg_export wg_tiles wg_debugger wg_code
           wg_compilers PkgConfig::xxhash CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(app/cli/main.cpp PROPERTIES COMPILE_DEFINITIONS WG_VERSION="${PROJECT_VERSION}")
include(cmake/Recorders.cmake)
add_subdirectory(resources/samples)

if(WARPGLASS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(WARPGLASS_GUI)
  include(cmake/Window.cmake)
endif()
include(cmake/Install.cmake)
