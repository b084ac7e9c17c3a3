# Each reader of other people's files, driven by any bytes: by libFuzzer where Clang builds with ASan, and in every build
# by the cases that it has found.
wg_library(tests/fuzz/readers PUBLIC wg_support PRIVATE wg_onnx wg_kernels wg_code wg_import wg_export wg_tiles wg_samples
           wg::shaderc SQLite::SQLite3)
target_compile_options(wg_readers PRIVATE -O0)
wg_tests(fuzz/kept wg_readers)

add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cpp)
target_link_libraries(fuzzer PRIVATE wg_readers)
if(WARPGLASS_SANITIZE STREQUAL "address" AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  foreach(library IN ITEMS tensor graph onnx spirv ptx emulator store code analysis import)
    target_compile_options(wg_${library} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
endif()
