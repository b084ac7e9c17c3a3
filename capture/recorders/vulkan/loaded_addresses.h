// Finds the buffers that a pass reached through addresses that lay in other buffers.
// Those addresses are known only once it has run, so every buffer that has one was copied, and is chosen from here.
#pragma once

#include "capture/recorders/vulkan/values.h"

namespace wg::layer {

struct FinishedPass {
  const spirv::Reflection& reflection;
  spirv::DispatchContents& code;
  const Addresses& addresses;
  const PassDetail& detail;
  const Staging& results;
};

// Adds a slot for each address that the code loads from `slots`, those that it adds included.
// Returns why some may be missing, or null.
const Gap* follow_addresses(const FinishedPass& pass, std::vector<CopiedSlot>& slots);

}  // namespace wg::layer
