// One element followed through its group's fused nodes, computed again from what the capture holds.
#pragma once

#include "capture/store/reader.h"
#include "engine/base/progress.h"

namespace wg::capture {

struct TraceLine {
  // "input", "constant", "view", or what it computes: "sqrt", "matmul". The last line may be "store", the rounding to
  // the type that the output is kept in.
  std::string operation;
  Id node = 0;
  std::string tensor;            // Empty for a step inside a node.
  Shape index;                   // In that tensor.
  Tensor value;                  // One element.
  std::vector<size_t> operands;  // Earlier lines.
  int64_t elements_read = 0;     // Of a matmul or a reduction, whose operands get no lines.
  // Where an input's element lies.
  Id stored_in = 0;
  int64_t element = 0;
};

struct Trace {
  Id group = 0;
  std::vector<TraceLine> lines;    // Operands come before their uses, and the output last.
  std::optional<Tensor> captured;  // What the device left there, if that was kept.
};

// Reads only the chunks that the element depends on. Each float step is rounded to f32, as kernels do, but a sum is
// taken exactly. Throws, saying why, where no group writes the tensor or too little was kept.
Trace trace_element(const Reader& reader, Id tensor, int64_t element, const Progress& progress = no_progress);

// "sqrt(#2)", "matmul of 128 elements": lines are numbered from 1.
std::string describe(const TraceLine& line);

}  // namespace wg::capture
