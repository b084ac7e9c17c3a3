// How much of a capture was searched for faults. "No fault" is said only of that much.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

// Memory that passes may have written, and that could not be examined.
struct CoverageGap {
  Id first_pass = 0;  // 0 where no pass can be named.
  int64_t count = 0;  // Of passes, or else of whatever the reason names.
  std::string kernel;
  std::optional<int64_t> slot;
  std::string binding;  // The slot's name.
  std::string reason;   // A clause.
};

struct Coverage {
  // "values", "reference" or "replay": how the passes were examined. Empty unless some were, and the run was whole.
  std::string method;
  int64_t examined_passes = 0;
  int64_t unexamined_passes = 0;  // Wholly or in part.
  int64_t left_out_passes = 0;    // Those among the unexamined that the user did not choose.
  std::string part;               // What was recorded, where that is not the whole run: "iterations 3 to 5".
  std::vector<CoverageGap> gaps;
  // Why finding no fault proves nothing, and what to do about it. Empty where it does prove something.
  std::string shortfall;
  // What was left out of a sample, as a clause. Unlike a shortfall, it does not make the answer void.
  std::string unsampled;
  bool has_looked = false;  // At anything at all.
};

// "slot 1 (y) of softmax, in 3 passes from pass 7: its element type is unknown".
std::string describe(const CoverageGap& gap);
// The kernel's own name for it, or else where it is bound.
std::string name_or_place(const Binding& binding);

// Whether values were taken of every pass from the program's start.
bool sees_all_writes(const Reader& reader);

class FactReader;

// `doubts` are the gaps that the rules found, and `doubtful_passes` counts the passes that have no other gap.
Coverage find_coverage(const Reader& reader, const FactReader& facts, std::vector<CoverageGap> doubts,
                       int64_t doubtful_passes);

}  // namespace wg::capture
