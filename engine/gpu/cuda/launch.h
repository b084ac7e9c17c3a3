// What a launch takes beside its pointers: attributes, and the tensor maps that a kernel of the engine's declares.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/base/tensor_map_shape.h"
#include "engine/gpu/cuda/library.h"

namespace wg::cuda {

// These three are laid out as the driver's are.
struct LaunchAttribute {
  enum Id : int { kCooperative = 2, kClusterSize = 4, kStartsEarly = 6 };

  Id id{};
  alignas(8) std::array<unsigned, 16> value{};
};

struct LaunchConfig {
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  unsigned shared_bytes = 0;
  Handle stream = nullptr;
  const LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

struct alignas(128) TensorMap {
  std::array<std::byte, 128> bytes{};
};

std::array<unsigned, 3> narrowed(const std::array<int64_t, 3>& sides);

struct ModuleVariable {
  Address address = 0;  // 0 if the function's module has no such variable
  size_t size = 0;
};
ModuleVariable find_variable(Handle function, const char* symbol);

struct LaunchNeeds {
  std::vector<TensorMapShape> maps;
  unsigned cluster_size = 1;
};
LaunchNeeds launch_needs_of(Handle function);

// `addresses` are those of the slots.
std::vector<TensorMap> make_tensor_maps(const LaunchNeeds& needs, std::span<const Address> addresses);

}  // namespace wg::cuda
