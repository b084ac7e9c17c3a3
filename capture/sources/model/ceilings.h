// Puts a device's ceilings and facts among a capture's info.
#pragma once

#include "capture/store/writer.h"
#include "engine/gpu/device.h"

namespace wg::capture {

// They are measured the first time that a device is seen. A failure to do so becomes a notice.
void write_ceilings(Writer& writer, const DeviceInfo& device, const Progress& progress);

}  // namespace wg::capture
