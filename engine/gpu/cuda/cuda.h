// The CUDA backend. The driver, NVRTC and CUPTI are opened when first needed, so building takes no toolkit.
#pragma once

#include <optional>

#include "engine/gpu/device.h"

namespace wg::cuda {

// Throws where there are none, saying whether the driver, a GPU or the toolkit is missing.
std::vector<DeviceInfo> list_devices();
std::unique_ptr<Device> open_device(int index);

// What kernels are generated for on that architecture. By default they suit every one.
Target target(std::string_view architecture = {});

// What its kernels are compiled for, such as "sm_90a".
std::string architecture_of(const Device& device);

struct AddressRange {
  uint64_t address = 0;
  uint64_t size = 0;
};
// A buffer at each of these places. Nothing where some of the addresses are taken.
std::optional<std::vector<int>> allocate_at(Device& device, const std::vector<AddressRange>& ranges);
uint64_t address_of(const Device& device, int buffer);

struct Compiled {
  std::string ptx;
  std::string cubin;
};

// For an architecture such as "sm_90", through the disk cache. It needs no GPU.
Compiled compile(const std::string& text, const std::string& architecture);
// Throws if there is no NVRTC.
void require_compiler();

}  // namespace wg::cuda
