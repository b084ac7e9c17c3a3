// What the passes of a recording wrote.
#pragma once

#include "capture/analysis/diff/value_error.h"

namespace wg::capture {

struct Result {
  ValuePlace place;
  Id value = 0;
  int64_t count = 0;  // Of elements.
  bool is_float = false;
  TensorStats stats;
  double rms = NAN;
  Id first_reader = 0;  // A pass.
  // Inductor leaves the bias of aten::addmm to the next kernel, so its aten::mm only resembles eager mode's result.
  enum class Product { None, WithoutBias, WithBias } product = Product::None;
};

// In order of pass.
std::vector<Result> list_results(const Reader& reader, std::vector<PassPairs::Step> steps, const Progress& progress);

// From 0 for equal statistics to about 1 for unlike ones. A change of scale alone counts a tenth.
double distance_between(const Result& one, const Result& other);

}  // namespace wg::capture
