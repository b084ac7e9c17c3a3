add_subdirectory(frameworks)
add_subdirectory(vulkan)
wg_tests(capture/recorders/vulkan_parts $<TARGET_OBJECTS:warpglass_vulkan> wg_frameworks wg_spirv wg_store wg_kit wg::shaderc)
add_dependencies(vulkan_parts_tests warpglass_vulkan)

# Compiles the source into the current binary folder. nvcc is called directly, so that the project needs CMake's CUDA
# language nowhere.
function(wg_nvcc output source)
  set(path ${CMAKE_CURRENT_BINARY_DIR}/${output})
  add_custom_command(
    OUTPUT ${path}
    COMMAND ${NVCC} -std=c++17 -I${PROJECT_SOURCE_DIR} ${ARGN} -MD -MF ${path}.d -o ${path} ${source}
    DEPENDS ${source}
    DEPFILE ${path}.d)
endfunction()

if(CUPTI_INCLUDE_DIR)
  find_program(NVCC nvcc HINTS ${cuda_roots} PATH_SUFFIXES bin)
  if(NVCC)
    add_subdirectory(${PROJECT_SOURCE_DIR}/tests/fakes/cuda ${PROJECT_BINARY_DIR}/tests/fakes/cuda)
    add_subdirectory(${PROJECT_SOURCE_DIR}/tests/fakes/nccl ${PROJECT_BINARY_DIR}/tests/fakes/nccl)
    add_subdirectory(cuda)
    add_subdirectory(cuda_programs)
  endif()
endif()
