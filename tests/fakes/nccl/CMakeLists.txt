# A stand-in for NCCL, beside those for the driver and CUPTI.
add_library(fake_nccl SHARED nccl.cpp profiler.cpp)
target_link_libraries(fake_nccl PRIVATE fake_cuda ${CMAKE_DL_LIBS})
target_compile_options(fake_nccl PRIVATE -O0 -g0)
set_target_properties(fake_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${WG_FAKE_CUDA_HOME}/lib)
