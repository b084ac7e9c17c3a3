# The libraries that the headless program needs. The window's are in Window.cmake.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(SQLite3 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Vulkan REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(dw REQUIRED IMPORTED_TARGET libdw)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

# The CUDA recorder reads cubins, and brings no shared library into the program.
pkg_check_modules(elf REQUIRED libelf)
list(TRANSFORM elf_STATIC_LIBRARIES REPLACE "^(elf|z|zstd)$" "-l:lib\\1.a")
add_library(wg::static_elf INTERFACE IMPORTED)
target_link_libraries(wg::static_elf INTERFACE ${elf_STATIC_LIBRARIES})

find_path(SPIRV_HEADERS_DIR spirv/unified1/spirv.hpp REQUIRED)
add_library(wg::spirv_headers INTERFACE IMPORTED)
target_include_directories(wg::spirv_headers INTERFACE ${SPIRV_HEADERS_DIR})

# shaderc's pkg-config files do not link on Debian 12, so its static library is linked with its parts.
find_package(SPIRV-Tools REQUIRED)
find_package(SPIRV-Tools-opt REQUIRED)
find_package(glslang REQUIRED)
find_library(SHADERC_LIBRARY shaderc_combined REQUIRED)
add_library(wg::shaderc INTERFACE IMPORTED)
target_link_libraries(wg::shaderc INTERFACE ${SHADERC_LIBRARY} glslang::glslang glslang::SPIRV SPIRV-Tools-opt)

# Only ONNX's protobuf classes are used: its checker and shape inference are older than today's models.
find_package(Protobuf REQUIRED)
find_library(ONNX_PROTO_LIBRARY onnx_proto REQUIRED)
add_library(wg::onnx_proto INTERFACE IMPORTED)
target_link_libraries(wg::onnx_proto INTERFACE ${ONNX_PROTO_LIBRARY} protobuf::libprotobuf)
target_compile_definitions(wg::onnx_proto INTERFACE ONNX_ML=1 ONNX_NAMESPACE=onnx)

# The CUDA recorder and the counters need the headers and the nvcc of a toolkit from 12.6 on. Its libraries are opened only when used.
set(cuda_roots ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} /usr/local/cuda)
find_path(CUPTI_INCLUDE_DIR cupti_range_profiler.h HINTS ${cuda_roots} PATH_SUFFIXES include extras/CUPTI/include)
find_program(NVCC nvcc HINTS ${cuda_roots} PATH_SUFFIXES bin)
if(NOT NVCC)
  set(CUPTI_INCLUDE_DIR "")
endif()
if(CUPTI_INCLUDE_DIR)
  find_path(CUDA_INCLUDE_DIR cuda.h HINTS ${CUPTI_INCLUDE_DIR} ${cuda_roots} PATH_SUFFIXES include REQUIRED)
  add_library(wg::cupti_headers INTERFACE IMPORTED)
  target_include_directories(wg::cupti_headers INTERFACE ${CUPTI_INCLUDE_DIR} ${CUDA_INCLUDE_DIR})
else()
  message(STATUS "No CUPTI headers or no nvcc were found, so this build cannot record CUDA programs or read counters")
endif()
