// How large an error rounding alone explains.
#pragma once

#include "capture/analysis/diff/value_error.h"

namespace wg::capture {

// What another order of the sums can cost in a type, as a relative error.
double rounding_of(DType dtype);

// That of the narrowest float type which only one of the captures holds, or else kRoundingError.
double rounding_between(const Readers& readers);
// That of the narrowest float type among its values.
double coarsest_rounding(const Reader& reader);

}  // namespace wg::capture
