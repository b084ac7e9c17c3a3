// What a SPIR-V module asks of its pipeline: entry points, descriptors, push constants and extensions.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace wg::capture {

// The values are VkDescriptorType's.
enum class DescriptorKind : uint32_t {
  Sampler = 0,
  CombinedImageSampler = 1,
  SampledImage = 2,
  StorageImage = 3,
  UniformTexelBuffer = 4,
  StorageTexelBuffer = 5,
  UniformBuffer = 6,
  StorageBuffer = 7,
  AccelerationStructure = 1000150000
};

struct DescriptorVariable {
  uint32_t id = 0;
  uint32_t set = 0;
  uint32_t binding = 0;
  DescriptorKind kind = DescriptorKind::StorageBuffer;
  uint32_t count = 1;  // 0 for an array of no stated length
  std::string name;
};

struct ShaderInterface {
  std::vector<std::string> entry_points;  // Of compute shaders.
  std::vector<std::string> extensions;
  std::vector<DescriptorVariable> descriptors;  // Used or not, by set and binding. Several may share one.
  uint32_t push_bytes = 0;
};

// Bytes by constant id.
using Constants = std::map<uint32_t, std::string>;

// These take any bytes at all.
ShaderInterface interface_of(std::string_view spirv, const Constants& constants = {});
std::string describe_interface(std::string_view spirv, const std::string& entry, const Constants& constants);

}  // namespace wg::capture
