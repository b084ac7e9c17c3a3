// For a source that runs its kernels in Warpglass's own process.
#pragma once

#include "capture/store/writer.h"

namespace wg::capture {

std::string host_name();

// Writes this process and its one device, which the capture's info then names too.
void write_own_process(Writer& writer, const std::string& command, ProcessDevice device);

}  // namespace wg::capture
