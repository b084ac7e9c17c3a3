# Run by wg_embed: writes FILES into OUTPUT as the C++ function FUNCTION.
set(body "")
foreach(path IN LISTS FILES)
  get_filename_component(name "${path}" NAME)
  file(READ "${path}" text)
  string(APPEND body "  if (name == \"${name}\") return R\"embedded(${text})embedded\";\n")
endforeach()
file(WRITE "${OUTPUT}"
     "#include <stdexcept>\n#include <string>\n#include <string_view>\nnamespace wg {\n"
     "std::string_view ${FUNCTION}(std::string_view name) {\n${body}"
     "  throw std::logic_error(\"no embedded file \" + std::string(name));\n}\n}\n")
