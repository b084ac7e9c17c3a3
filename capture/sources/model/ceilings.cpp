#include "capture/sources/model/ceilings.h"

#include "engine/base/error.h"
#include "engine/gpu/ceilings.h"

namespace wg::capture {

void write_ceilings(Writer& writer, const DeviceInfo& device, const Progress& progress) {
  progress("Measuring the device", 0, 1);
  writer.commit();
  Figures figures;
  try {
    figures = device_ceilings(device);
  } catch (const Error& error) {
    writer.add_notice(fmt::format("the device's ceilings could not be measured: {}", error.what()));
  }
  for (const auto& [name, value] : figures) writer.set_info(name, fmt::format("{:.0f}", value));
}

}  // namespace wg::capture
