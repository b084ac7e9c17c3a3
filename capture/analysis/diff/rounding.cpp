#include "capture/analysis/diff/rounding.h"

#include <algorithm>

#include "capture/store/snapshot_passes.h"

namespace wg::capture {

double rounding_of(DType dtype) {
  if (!is_float(dtype)) return 0;
  if (bits_of(dtype) >= 32) return kRoundingError;
  return dtype == DType::F16 ? 2e-3 : 2e-2;
}

double coarsest_rounding(const Reader& reader) {
  double rounding = kRoundingError;
  for (const DType dtype : known_value_types(reader)) rounding = std::max(rounding, rounding_of(dtype));
  return rounding;
}

double rounding_between(const Readers& readers) {
  const Both<std::vector<DType>> types{known_value_types(*readers[kA]), known_value_types(*readers[kB])};
  double rounding = kRoundingError;
  for (const size_t side : {kA, kB}) {
    for (const DType dtype : types[side]) {
      if (std::ranges::count(types[1 - side], dtype) == 0) rounding = std::max(rounding, rounding_of(dtype));
    }
  }
  return rounding;
}

}  // namespace wg::capture
