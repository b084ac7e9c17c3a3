// Says why a group's kernel is the variant that it is.
#pragma once

#include "capture/store/tuning.h"

namespace wg::capture {

// A few sentences: the winner's margin, the variants that were out of the running, and where the times come from.
std::string why_it_won(const TunedGroup& tuning);

// "chosen", "+2.5%" or "×3.0" beside the winner, or the outcome of a variant that could not win.
std::string standing_of(const TunedGroup& tuning, size_t variant);

}  // namespace wg::capture
