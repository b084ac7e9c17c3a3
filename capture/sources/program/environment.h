// The environment that loads the recorders into a program and its children, and into nothing else.
#pragma once

#include "capture/recorders/spool/request.h"

namespace wg::capture {

// The variables to set, as NAME=VALUE. Throws if the recorders are not beside this program.
std::vector<std::string> recording_environment(const spool::Request& request);

// A build with no CUDA toolkit has none.
bool has_cuda_recorder();

}  // namespace wg::capture
