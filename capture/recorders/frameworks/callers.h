// Says which module a launch comes from, at little cost, for telling a program's iterations apart.
#pragma once

#include "capture/recorders/spool/launch_order.h"

namespace wg::frameworks {

// It needs neither PyTorch's callbacks nor the GIL.
spool::Caller find_caller();

}  // namespace wg::frameworks
