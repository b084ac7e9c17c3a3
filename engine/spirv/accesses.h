// Every load and store of a kernel's buffers: where it falls, when it runs, and what its bytes are.
#pragma once

#include "engine/spirv/byte_flow.h"
#include "engine/spirv/expressions.h"

namespace wg::spirv {

struct Access {
  struct Field {
    std::string_view dtype;  // empty for bytes that hold no float
    int64_t offset = 0;
    int64_t size = 0;
  };

  std::vector<size_t> ports;  // those that it may go through
  bool is_store = false;
  uint32_t id = 0;  // of a load whose result is a port
  Guard guard = 0;
  Expression offset = 0;      // in bytes, from the start of the binding or from the address
  int64_t size = 0;           // 0 where its place is not known, as in an image
  std::string_view declared;  // the one scalar type that the buffer is declared with, if it has only one
  std::vector<Field> fields;  // Bytes that are only moved, as integers, are in none.

  // Of a store.
  Facts not_finite = 0;  // the constants that can reach it
  bool is_computed = false;
  bool is_scrambled = false;
};

struct Accesses {
  bool is_whole = false;  // not so for a kernel that is too large to follow
  Expressions expressions;
  std::vector<Access> list;
};

// Follows the entry point through its calls, but not into branches that its constants rule out. It takes any module.
Accesses trace_accesses(const Module& module, const Reflection& reflection);

}  // namespace wg::spirv
