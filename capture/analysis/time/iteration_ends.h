// Where the iterations of each process end.
#pragma once

#include <map>

#include "capture/store/reader.h"
#include "engine/base/progress.h"

namespace wg::capture {

enum class IterationBasis { None, Optimiser, Ranges, LaunchOrder };

struct IterationEnds {
  IterationBasis basis = IterationBasis::None;
  Id first_pass = 0;
  std::vector<Id> last_passes;  // Of each iteration, in order.
  bool is_last_unfinished = false;
  int64_t pass_count = 0;  // Of the process.
};

// By process. The first of these that gives two or more is taken: the optimiser's steps, ranges such as "step 7", or
// the repeating order of launches.
std::map<Id, IterationEnds> find_iteration_ends(const Reader& reader, Id run, const Progress& progress);

// 0 where the capture does not say.
Id process_of(const Reader& reader, int64_t queue);

// As Reader::for_each_pass, with reports of the stage.
void scan_passes(const Reader& reader, Id run, std::string_view stage, const Progress& progress,
                 const std::function<void(const Pass&)>& visit);

}  // namespace wg::capture
