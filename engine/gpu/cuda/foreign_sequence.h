// One launch of a kernel that the engine did not generate, outside any graph.
#pragma once

#include "engine/gpu/cuda/library.h"
#include "engine/gpu/foreign.h"

namespace wg::cuda {

// Without activity records it is timed by events. Throws where the kernel takes more than the launch gives it.
std::unique_ptr<Sequence> make_foreign_sequence(Handle stream, Handle function, const std::vector<Address>& buffers,
                                                const ForeignLaunch& launch, bool has_activity_records);

}  // namespace wg::cuda
