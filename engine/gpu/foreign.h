// A compiled kernel that the engine did not generate, with all that one launch of it takes.
#pragma once

#include <array>
#include <map>
#include <optional>

#include "engine/gpu/device.h"

namespace wg {

// In Vulkan's numbers, as is the format below.
struct ForeignSampling {
  uint32_t filter = 0;
  uint32_t wrap = 0;
  uint32_t border = 0;
  bool is_unnormalized = false;
};

// Of an image or a texel buffer.
struct ForeignTexels {
  uint32_t format = 0;
  std::array<uint32_t, 3> extent{};  // zeros for a texel buffer; the last is an array's count of layers
  std::optional<ForeignSampling> sampling;
};

struct ForeignBinding {
  BufferRange range;
  // On CUDA the bindings are the kernel's parameters, in order, and the rest is unused.
  uint32_t set = 0;
  uint32_t binding = 0;  // or where in the push constants its address goes
  uint32_t element = 0;
  bool is_uniform = false;
  bool is_address = false;
  std::optional<ForeignTexels> texels;
};

struct ForeignLaunch {
  std::string code;  // SPIR-V, or a cubin
  std::string entry;
  std::array<int64_t, 3> grid{1, 1, 1};
  std::array<int64_t, 3> workgroup{1, 1, 1};
  std::vector<ForeignBinding> bindings;
  std::string push_constants;
  std::map<uint32_t, std::string> constants;  // their bytes, by id
  std::array<int64_t, 3> base{};              // on Vulkan, the first workgroup's id

  // On CUDA. With `argument_bytes`, those are the kernel's parameters, and the bindings are unused.
  std::optional<std::string> argument_bytes;
  int64_t dynamic_shared_bytes = 0;
  std::array<int64_t, 3> cluster{};  // zeros for none
  bool is_cooperative = false;
  std::map<std::string, std::string> variables;  // by symbol, the bytes that its module's are to hold
};

// A device for such kernels. On Vulkan it has every core feature, and the extensions that the modules ask for.
struct ForeignNeeds {
  std::vector<std::string> modules;
  bool robust_access = false;
};
std::unique_ptr<Device> open_device(const DeviceInfo& info, const ForeignNeeds& needs);

}  // namespace wg
