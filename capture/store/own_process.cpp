#include "capture/store/own_process.h"

#include <sys/utsname.h>
#include <unistd.h>

namespace wg::capture {

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

void write_own_process(Writer& writer, const std::string& command, ProcessDevice device) {
  device.process = writer.add_process({.pid = getpid(), .host = host_name(), .command = command});
  writer.add_device(device);
  writer.set_info("device", device.name);
  writer.set_info("api", device.api);
  if (!device.driver.empty()) writer.set_info("driver", device.driver);
}

}  // namespace wg::capture
