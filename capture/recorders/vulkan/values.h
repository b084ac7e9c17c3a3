// Turns a finished pass's copies into its record of values, with what its code says of each buffer.
#pragma once

#include "capture/recorders/vulkan/recording.h"
#include "engine/spirv/contents.h"

namespace wg::layer {

// One slot of a pass, with its bytes.
struct CopiedSlot {
  Slot slot;
  std::vector<size_t> ports;  // all that lead to it
  std::span<const std::byte> before;
  std::span<const std::byte> after;
  const Gap* gap = nullptr;  // why the bytes are missing or short
  bool is_sure = true;       // The kernel's accesses of these ports are of this buffer, and not only perhaps.
};

struct PassValues {
  spool::Values values;            // without its number and launch
  std::shared_ptr<Launch> launch;  // the one that ran, with a slot for each address that was found in memory
  Losses losses;
};

// `recorded` is the launch that the copies were made for, and `launch` the one that ran.
// `results` is null where they were lost, and `gap` then says why.
PassValues read_values(Session& session, Launches& launches, const Launch& recorded, std::shared_ptr<Launch> launch,
                       const PassDetail& detail, const Staging* results, const Gap& gap);

}  // namespace wg::layer
