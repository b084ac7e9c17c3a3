// All that a kernel is started with, and the global memory that it runs on.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace wg::emulator {

using Dim3 = std::array<uint32_t, 3>;

constexpr uint64_t count_of(const Dim3& size) { return uint64_t{size[0]} * size[1] * size[2]; }
// x runs fastest.
constexpr uint64_t index_of(const Dim3& id, const Dim3& size) {
  return (uint64_t{id[2]} * size[1] + id[1]) * size[0] + id[0];
}
constexpr Dim3 id_of(uint64_t index, const Dim3& size) {
  return {static_cast<uint32_t>(index % size[0]), static_cast<uint32_t>(index / size[0] % size[1]),
          static_cast<uint32_t>(index / size[0] / size[1])};
}

struct ThreadId {
  Dim3 workgroup{};
  Dim3 local{};
  bool operator==(const ThreadId&) const = default;
};

// Global memory: regions that do not overlap, each at its own address.
class Memory {
 public:
  struct Region {
    uint64_t address = 0;
    std::vector<std::byte> bytes;
    bool is_initialised = true;  // If not, to use what the launch has not written is a fault.

    bool holds(uint64_t first, uint64_t size) const {
      return first - address < bytes.size() && size <= bytes.size() - (first - address);
    }
  };

  void add(Region region);
  // In order of address.
  const std::vector<Region>& regions() const { return regions_; }
  // Null, and empty, unless one region holds the whole range.
  Region* region_at(uint64_t address, uint64_t size);
  std::span<std::byte> bytes_at(uint64_t address, uint64_t size);

 private:
  std::vector<Region> regions_;
};

// In Vulkan's numbers.
struct Sampler {
  uint32_t filter = 0;
  uint32_t wrap = 0;
  uint32_t border = 0;
  bool is_unnormalised = false;
};

// The texels of an image lie densely in its binding, x fastest.
struct Image {
  uint32_t format = 0;  // A VkFormat.
  Dim3 size{1, 1, 1};   // Layers count as the last axis.
  std::optional<Sampler> sampler;
  bool is_undefined_outside = false;  // If not, a texel outside it reads as zeros.
};

// A range of global memory that the kernel is given: a descriptor's range, or a tensor.
struct Binding {
  std::string name;
  int64_t slot = 0;
  uint64_t address = 0;
  uint64_t size = 0;
  std::optional<std::array<uint32_t, 3>> descriptor;  // Set, binding and array element.
  std::optional<uint32_t> parameter_offset;           // Where a pointer into it lies in the parameters.
  std::optional<Image> image;
  // Then an access past it is a fault only where it leaves the allocation, which is empty where it is not known.
  bool is_size_guessed = false;
  uint64_t allocation_address = 0;
  uint64_t allocation_size = 0;
  // Of a tensor with gaps between its elements: whether the byte at an offset lies in one.
  std::function<bool(uint64_t offset)> is_gap;
};

struct Launch {
  std::string entry;
  Dim3 grid{1, 1, 1};
  Dim3 first_workgroup{};       // Added to the ids that the kernel sees.
  Dim3 block{1, 1, 1};          // SPIR-V states its own.
  uint32_t subgroup_size = 32;  // A power of two, up to 64.
  uint32_t dynamic_shared_bytes = 0;
  std::string parameters;                     // Kernel parameters or push constants.
  std::map<uint32_t, std::string> constants;  // The bytes of each specialisation constant.
  std::vector<Binding> bindings;
  Memory memory;
};

}  // namespace wg::emulator
