// Brings calls that were numbered by their order into step. One rank's trace may begin later than another's, or lack
// some.
#pragma once

#include "capture/analysis/ranks/job.h"

namespace wg::capture {

void align_sequences(Job& job);

}  // namespace wg::capture
