# Stand-ins for NVIDIA's driver and CUPTI, under the real ones' file names. LD_LIBRARY_PATH and CUDA_HOME lead to them.
set(WG_FAKE_CUDA_HOME ${PROJECT_BINARY_DIR}/tests/fake_cuda CACHE INTERNAL "")
set(libraries ${WG_FAKE_CUDA_HOME}/lib)

add_library(fake_cuda SHARED contexts.cpp memory.cpp kernels.cpp graphs.cpp engine_calls.cpp recorder_kernels.cpp
                             waits.cpp)
target_link_libraries(fake_cuda PUBLIC wg::cupti_headers PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${libraries})
set_source_files_properties(recorder_kernels.cpp PROPERTIES COMPILE_OPTIONS -Wno-unknown-pragmas)

add_library(fake_cupti SHARED cupti.cpp cupti_counters.cpp cupti_sampling.cpp)
target_link_libraries(fake_cupti PRIVATE fake_cuda)
set_target_properties(fake_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION 13 LIBRARY_OUTPUT_DIRECTORY ${libraries})

# Counters need these beside CUPTI. Any library will do.
file(MAKE_DIRECTORY ${libraries})
foreach(name libnvperf_host.so libnvperf_target.so)
  file(CREATE_LINK libcupti.so.13 ${libraries}/${name} SYMBOLIC)
endforeach()
