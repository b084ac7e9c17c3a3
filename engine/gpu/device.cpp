#include "engine/gpu/device.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/gpu/cuda/cuda.h"
#include "engine/gpu/vulkan/vulkan.h"

namespace wg {
namespace {

struct Api {
  std::string_view name;
  std::vector<DeviceInfo> (*list)();
  std::unique_ptr<Device> (*open)(int index);
};

constexpr std::array kApis{Api{"cuda", cuda::list_devices, cuda::open_device},
                           Api{"vulkan", vulkan::list_devices, vulkan::open_device}};

DeviceInfo reference_device() {
  return {"cpu", "float64 reference", "cpu", "reference", "", sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE)};
}

void sort_best_first(std::vector<DeviceInfo>& devices) {
  constexpr std::array<std::string_view, 4> kKinds{"discrete", "integrated", "virtual", "software"};
  std::ranges::stable_sort(devices, {},
                           [&](const DeviceInfo& device) { return std::ranges::find(kKinds, device.kind); });
}

int index_of(const DeviceInfo& info) { return std::stoi(info.id.substr(info.id.find(':') + 1)); }

const Api* find_api(const std::string& id) {
  const auto* api = std::ranges::find(kApis, id.substr(0, id.find(':')), &Api::name);
  return api == kApis.end() ? nullptr : api;
}

}  // namespace

void Device::write(int buffer, int64_t offset, ByteSpan bytes) {
  for (int64_t done = 0; done < std::ssize(bytes); done += kStagingBytes) {
    const int64_t size = std::min(kStagingBytes, std::ssize(bytes) - done);
    std::memcpy(staging(), &bytes[done], size);
    copy_to_device({buffer, offset + done, size});
  }
}

void Device::read(const BufferRange& range, const ByteSink& sink) {
  for (int64_t done = 0; done < range.size; done += kStagingBytes) {
    const int64_t size = std::min(kStagingBytes, range.size - done);
    copy_to_host({range.buffer, range.offset + done, size});
    sink({static_cast<const std::byte*>(staging()), static_cast<size_t>(size)});
  }
}

Figures Device::count(const Dispatch& /*dispatch*/) { throw bad_input("counters can be read only with --device cuda"); }

DeviceList list_devices() {
  DeviceList list;
  for (const Api& api : kApis) {
    try {
      std::ranges::move(api.list(), std::back_inserter(list.devices));
      if (api.name == "vulkan" && !vulkan::load_failure().empty())
        list.unavailable.emplace_back(api.name, vulkan::load_failure());
    } catch (const Error& error) {
      list.unavailable.emplace_back(api.name, error.what());
    }
  }
  sort_best_first(list.devices);
  list.devices.push_back(reference_device());
  return list;
}

DeviceInfo choose_device(const std::string& id) {
  if (id.empty()) return list_devices().devices.front();
  if (id == "cpu") return reference_device();
  const Api* api = find_api(id);
  if (api == nullptr) throw bad_input("there is no device '{}': `warpglass devices` lists them", id);
  std::vector<DeviceInfo> devices = api->list();
  sort_best_first(devices);
  std::vector<std::string> present;
  for (const DeviceInfo& device : devices) {
    if (id == api->name || id == device.id) return device;
    present.push_back(fmt::format("{} ({})", device.id, device.name));
  }
  throw bad_input("there is no device '{}', only {}", id, join(present, ", "));
}

std::unique_ptr<Device> open_device(const DeviceInfo& info) { return find_api(info.id)->open(index_of(info)); }

std::unique_ptr<Device> open_device(const DeviceInfo& info, const ForeignNeeds& needs) {
  return info.api == "vulkan" ? vulkan::open_foreign_device(index_of(info), needs) : open_device(info);
}

}  // namespace wg
