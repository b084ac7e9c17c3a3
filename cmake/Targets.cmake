# Functions that turn a folder of sources into a target.

# Gives the target the folder's sources. FLAT leaves its subfolders out. The other arguments go to target_link_libraries.
function(wg_fill target folder)
  cmake_parse_arguments(PARSE_ARGV 2 option FLAT "" "")
  set(search GLOB_RECURSE)
  if(option_FLAT)
    set(search GLOB)
  endif()
  file(${search} sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  target_sources(${target} PRIVATE ${sources})
  wg_group_sources(${target})
  target_link_libraries(${target} ${option_UNPARSED_ARGUMENTS})
endfunction()

# The library wg_<last part of folder>.
function(wg_library folder)
  cmake_path(GET folder FILENAME name)
  add_library(wg_${name} STATIC)
  wg_fill(wg_${name} ${folder} ${ARGN})
endfunction()

function(wg_executable name folder)
  add_executable(${name})
  wg_fill(${name} ${folder} PRIVATE ${ARGN})
endfunction()

# The GoogleTest program <last part of folder>_tests. Tests are not optimised, which halves their build.
function(wg_tests folder)
  cmake_path(GET folder FILENAME name)
  wg_executable(${name}_tests tests/${folder} GTest::gmock GTest::gtest_main wg_support ${ARGN})
  target_compile_options(${name}_tests PRIVATE -O0)
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  set(label other)
  if(folder MATCHES "^capture/recorders/")
    set(label recorder)
    add_dependencies(recorder_tests ${name}_tests)
  endif()
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES LABELS ${label})
endfunction()

# Compiles a folder's text files into the target, behind `std::string_view wg::<function>(std::string_view file_name)`.
function(wg_embed target function folder)
  file(GLOB files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*)
  set(output ${PROJECT_BINARY_DIR}/generated/${function}.cpp)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DFUNCTION=${function} "-DFILES=${files}" -DOUTPUT=${output} -P
            ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${files} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()
