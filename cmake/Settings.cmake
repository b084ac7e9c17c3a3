# Compiler settings for every target.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# -O3 takes much longer to compile, and the hot loops are on the GPU.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Designated initialisers leave fields out on purpose, and GCC 12 reports false -Wrestrict in std::string (bug 105329).
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
# In a unity build GCC takes each source for a header, which several objects might include.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
if(WARPGLASS_WERROR)
  add_compile_options(-Werror)
endif()
if(WARPGLASS_SANITIZE)
  string(REPLACE "address" "address,undefined" sanitizers ${WARPGLASS_SANITIZE})
  # Asserts are on, and so are libstdc++'s own checks of indices.
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -fno-omit-frame-pointer")
  add_compile_definitions(_GLIBCXX_ASSERTIONS WG_SANITIZED)
  # A recorder has a C++ runtime of its own, whose type information the check of virtual tables cannot follow.
  add_compile_options(-fsanitize=${sanitizers} -fno-sanitize=vptr -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${sanitizers})
endif()
include_directories(${PROJECT_SOURCE_DIR})
