// Reaches into a library of the program, whose headers the recorder was not built with.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstring>

namespace wg::frameworks {

// Sets `pointer` to the function or variable, and returns whether the library has it.
template <typename Pointer>
bool load_symbol(void* library, const char* name, Pointer& pointer) {
  pointer = reinterpret_cast<Pointer>(dlsym(library, name));
  return pointer != nullptr;
}

// The field that lies `offset` bytes into an object.
template <typename Field = void*>
Field field_at(const void* object, size_t offset) {
  Field field;
  std::memcpy(&field, static_cast<const std::byte*>(object) + offset, sizeof field);
  return field;
}

}  // namespace wg::frameworks
