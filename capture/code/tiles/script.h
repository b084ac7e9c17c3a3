// Reads calls of load_gm_to_ca from the C-like text that a user types.
#pragma once

#include <vector>

#include "capture/code/tiles/call.h"

namespace wg::tiles {

struct Problem {
  enum class Kind { Syntax, Type, Field, Sid, Misaligned, Overflow, OutOfRange, Overwritten };
  int line = 0;
  Kind kind = Kind::Syntax;
  std::string message;
};
std::string_view name_of(Problem::Kind kind);

struct TypedCall {
  Call call;
  int line = 0;  // Where it starts, from 1.
  int last_line = 0;
  int64_t block = 0;  // A mad(...) ends a block: the matmul has read L0A, and its slots are free again.
};

struct Script {
  std::vector<TypedCall> calls;
  std::vector<Problem> problems;  // Of the statements that could not be read, which are left out.
};

// `dtype` is what a pointer points to where no cast or declaration says. Throws only on text of over 4 MiB.
Script read_calls(std::string_view text, DType dtype);

}  // namespace wg::tiles
