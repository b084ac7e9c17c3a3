# Programs to record, and the tests that record them, on the stand-in driver and on the real one.
set(kernels ${CMAKE_CURRENT_SOURCE_DIR}/scenarios/kernels.cu)
# The stand-in driver finds the cubin only where it is not compressed. The PTX serves other GPUs.
set(flags -fatbin -Xfatbin -compress=false -arch=compute_90 -code=sm_90 -gencode arch=compute_75,code=compute_75)
wg_nvcc(first.fatbin ${kernels} ${flags})
wg_nvcc(second.fatbin ${kernels} ${flags} -DWG_SECOND_VARIANT)
wg_nvcc(chase.fatbin ${CMAKE_CURRENT_SOURCE_DIR}/scenarios/chase.cu ${flags} -lineinfo)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
wg_executable(cuda_scenarios tests/capture/recorders/cuda_programs/scenarios wg_counters Threads::Threads)
set(fat_binaries ${CMAKE_CURRENT_BINARY_DIR}/first.fatbin ${CMAKE_CURRENT_BINARY_DIR}/second.fatbin
                 ${CMAKE_CURRENT_BINARY_DIR}/chase.fatbin)
set_source_files_properties(scenarios/main.cpp scenarios/sampling.cpp PROPERTIES OBJECT_DEPENDS "${fat_binaries}"
                            COMPILE_DEFINITIONS WG_FAT_BINARIES="${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(cuda_scenarios PRIVATE -O0 -g1 -Wno-psabi)
target_link_options(cuda_scenarios PRIVATE LINKER:--export-dynamic-symbol=find_host_kernel,--export-dynamic-symbol=find_host_variable)

# For `warpglass replay` on the stand-in driver.
add_library(host_kernels MODULE scenarios/host_kernels.cpp)
target_link_libraries(host_kernels PRIVATE wg::cupti_headers)
target_compile_options(host_kernels PRIVATE -O0 -Wno-psabi)
set_target_properties(host_kernels PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${WG_FAKE_CUDA_HOME})

add_library(guest_profiler MODULE guest/profiler.cpp)
target_link_libraries(guest_profiler PRIVATE fake_cupti wg::cupti_headers)
target_link_options(guest_profiler PRIVATE LINKER:-soname,libtorch_cpu.so)
set_target_properties(guest_profiler PROPERTIES OUTPUT_NAME torch_cpu LIBRARY_OUTPUT_DIRECTORY ${WG_FAKE_CUDA_HOME}/guest)

add_library(guest_reports SHARED guest/reports.cpp)
add_library(guest_pool MODULE guest/pool.cpp)
target_link_libraries(guest_pool PRIVATE guest_reports)
target_link_options(guest_pool PRIVATE LINKER:-soname,libc10_cuda.so)
set_target_properties(guest_reports PROPERTIES OUTPUT_NAME c10 LIBRARY_OUTPUT_DIRECTORY ${WG_FAKE_CUDA_HOME}/guest)
set_target_properties(guest_pool PROPERTIES OUTPUT_NAME c10_cuda LIBRARY_OUTPUT_DIRECTORY ${WG_FAKE_CUDA_HOME}/guest)

wg_tests(capture/recorders/cuda_programs FLAT SQLite::SQLite3 nlohmann_json::nlohmann_json)
target_sources(cuda_programs_tests PRIVATE ../vulkan/layer/recording.cpp)
target_compile_definitions(cuda_programs_tests PRIVATE WG_SCENARIOS="$<TARGET_FILE:cuda_scenarios>"
                                                       WG_FAKE_CUDA_HOME="${WG_FAKE_CUDA_HOME}")
add_dependencies(cuda_programs_tests warpglass cuda_scenarios fake_cupti fake_nccl host_kernels guest_profiler guest_pool)
