// warpglass devices: what a model can run on here, and why an API has nothing to offer.
#include <algorithm>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "app/cli/remote/host.h"
#include "engine/base/text.h"
#include "engine/gpu/device.h"

namespace wg::cli {
namespace {

int show_devices(const Context& context) {
  const DeviceList list = list_devices();
  std::vector<Json> devices;
  std::vector<Json> unavailable;
  Table table({"Device", "Name", "Kind", ">Memory", "Driver"});
  for (const DeviceInfo& device : list.devices) {
    table.add({device.id, device.name, device.kind, format_bytes(device.memory_bytes), device.driver});
    devices.push_back(Json::object({{"id", device.id},
                                    {"name", device.name},
                                    {"api", device.api},
                                    {"kind", device.kind},
                                    {"memory_bytes", device.memory_bytes},
                                    {"driver", device.driver}}));
  }
  if (!context.json) table.print();
  for (const auto& [api, reason] : list.unavailable) {
    unavailable.push_back(Json::object({{"api", api}, {"reason", reason}}));
    const bool has_some = std::ranges::count(list.devices, api, &DeviceInfo::api) > 0;
    if (!context.json) print_line(join({has_some ? "No other" : "No", api, "device:", reason}, " "));
  }
  if (context.json)
    Json::object({{"devices", Json::array(devices)}, {"unavailable", Json::array(unavailable)}}).print();
  return 0;
}

}  // namespace

void add_devices_command(Commands& commands) {
  const auto host = std::make_shared<remote::HostFlags>();
  Command& command = commands.add("devices", "List the devices, the best first");
  host->add_to(command);
  command.action([host](const Context& context) {
    return host->is_remote() ? host->run({"devices"}, context).status : show_devices(context);
  });
}

}  // namespace wg::cli
