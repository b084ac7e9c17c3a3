// Finds the collectives that no library stated, as in a trace, from their kernels' names and arguments.
#pragma once

#include "capture/store/collectives.h"
#include "engine/base/progress.h"

namespace wg::capture {

struct InferredCollectives {
  std::vector<Communicator> communicators;  // Their ids count from 1.
  std::vector<Collective> collectives;
};

// `stored` are the capture's own communicators. There are none to find where it has the result already.
InferredCollectives infer_collectives(const Reader& reader, const std::vector<Communicator>& stored,
                                      const Progress& progress);

// The passes of the same call on the capture's other ranks, by stated or inferred collectives.
std::vector<Pass> peer_passes(const Reader& reader, Id pass, const Progress& progress);

// Adds them to the view `collectives` of a finished capture of the newest format.
void write_inferred_collectives(const std::string& path, const Progress& progress = no_progress);

}  // namespace wg::capture
