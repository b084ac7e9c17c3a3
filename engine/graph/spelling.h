// A primitive as a name and a list of numbers, which is how a file holds it.
#pragma once

#include "engine/graph/primitives.h"

namespace wg {

struct Spelling {
  std::string name;  // "view", "matmul", or that of a ScalarOp
  std::vector<int64_t> numbers;
};

// A Constant's tensor is not part of it.
Spelling spell(const Primitive& primitive);

// Throws on an unknown name, or numbers that do not fit it. The rest is for validate_value() to judge.
Primitive read_primitive(const Spelling& spelling);

}  // namespace wg
