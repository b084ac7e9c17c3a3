# The CUDA recorder's own kernels are built into it as PTX, so it needs no toolkit where it runs.
set(source ${PROJECT_SOURCE_DIR}/capture/recorders/cuda/values/kernels.cu)
set(ptx ${PROJECT_BINARY_DIR}/generated/kernels.ptx)
set(embedded ${PROJECT_BINARY_DIR}/generated/recorder_resource.cpp)
add_custom_command(
  OUTPUT ${embedded}
  BYPRODUCTS ${ptx}
  COMMAND ${NVCC} -std=c++17 -I${PROJECT_SOURCE_DIR} -ptx -arch=compute_75 -o ${ptx} ${source}
  COMMAND ${CMAKE_COMMAND} -DFUNCTION=recorder_resource -DFILES=${ptx} -DOUTPUT=${embedded} -P
          ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${source} ${PROJECT_SOURCE_DIR}/capture/recorders/cuda/values/kernels.h
  VERBATIM)
target_sources(warpglass_cuda PRIVATE ${embedded})
target_sources(warpglass_cuda_coverage PRIVATE ${embedded})
# Only one target may run the command.
add_dependencies(warpglass_cuda_coverage warpglass_cuda)
