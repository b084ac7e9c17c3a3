# Libraries for LD_PRELOAD that make this machine behave as another does. Each becomes tests/libfake_NAME.so.
foreach(name network_folder old_kernel)
  add_library(fake_${name} MODULE ${name}.cpp)
  target_link_libraries(fake_${name} PRIVATE ${CMAKE_DL_LIBS})
  # They are also loaded into programs that have no sanitizer's runtime.
  target_compile_options(fake_${name} PRIVATE -fno-sanitize=all)
  target_link_options(fake_${name} PRIVATE -fno-sanitize=all)
  set_target_properties(fake_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(wg_support fake_${name})
endforeach()

add_executable(sql_client sql_client.cpp)
target_link_libraries(sql_client PRIVATE SQLite::SQLite3)
set_target_properties(sql_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(wg_support sql_client)
