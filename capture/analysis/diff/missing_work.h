// Whether a run did all of its work. One that did not is quicker, and must not pass for faster.
#pragma once

#include "capture/analysis/diff/alignment.h"

namespace wg::capture {

// A clause on the first capture that is incomplete or whose program failed. Empty where both ended well.
std::string why_ended_badly(const Readers& readers);

// A clause on what B leaves out of A's passes, with nothing in its place. Empty where that is little, and where the
// passes are not paired.
std::string missing_work(const Alignment& alignment, const PassPairs& passes);

}  // namespace wg::capture
