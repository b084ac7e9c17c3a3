# The tests are in Python, as most of the programs that they record are. tools/framework_tests.sh runs them under PyTorch.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_library(warpglass_stand_in SHARED stand_in_recorder.cpp)
target_link_libraries(warpglass_stand_in PRIVATE wg_frameworks)
target_link_options(warpglass_stand_in PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
set_target_properties(warpglass_stand_in PROPERTIES CXX_VISIBILITY_PRESET hidden)

add_library(torch_cpu SHARED unknown_torch.cpp)
set_target_properties(torch_cpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/unknown_torch)

add_executable(native_program native_program.cpp)
target_compile_options(native_program PRIVATE -g)
target_link_libraries(native_program PRIVATE warpglass_stand_in Threads::Threads)

add_custom_target(frameworks_tests ALL DEPENDS warpglass warpglass_stand_in torch_cpu native_program)
# Python cannot load a library that was built with a sanitizer.
set(cases Native)
if(NOT WARPGLASS_SANITIZE)
  list(APPEND cases Python PyTorch)
endif()
foreach(case IN LISTS cases)
  add_test(NAME Scopes.${case} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/scopes_test.py -v ${case})
  set_tests_properties(Scopes.${case} PROPERTIES ENVIRONMENT WARPGLASS_TEST_BUILD=${PROJECT_BINARY_DIR}
                                                 SKIP_REGULAR_EXPRESSION "has no PyTorch")
endforeach()
