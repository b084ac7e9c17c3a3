// The matmuls in a captured group, and the left operand of each.
#pragma once

#include "capture/store/reader.h"

namespace wg::tiles {

struct Matmul {
  std::string name;  // Of its node.
  Shape shape;       // Of the left operand: any batch axes, rows and columns.
  DType dtype = DType::F32;
  std::string note;  // What is assumed to make the operand a matrix in global memory, if anything.
};

// In order of execution. Throws, saying why, where there is none.
std::vector<Matmul> matmuls_of(const capture::Reader& reader, capture::Id group);

}  // namespace wg::tiles
