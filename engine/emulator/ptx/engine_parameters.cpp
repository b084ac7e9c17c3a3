#include "engine/emulator/ptx/engine_parameters.h"

#include <algorithm>
#include <cstring>

#include "engine/base/error.h"
#include "engine/emulator/ptx/tensor_map.h"
#include "engine/ptx/syntax.h"

namespace wg::emulator {
namespace {

ptx::TensorMap encoded(const TensorMapShape& shape, uint64_t address) {
  using enum ptx::TensorMap::Field;
  constexpr uint64_t kSwizzle128 = 3;
  ptx::TensorMap map;
  map.set(Address, 0, address + shape.offset_bytes);
  map.set(LastAxis, 0, shape.axes - 1);
  map.set(ElementType, 0, shape.element_bytes / 2);
  map.set(Swizzle, 0, kSwizzle128);
  for (int axis = 0; axis < static_cast<int>(shape.axes); ++axis) {
    map.set(Size, axis, shape.sizes[axis]);
    map.set(Box, axis, shape.box[axis]);
    if (axis > 0) map.set(Stride, axis - 1, shape.stride_bytes[axis]);
  }
  return map;
}

}  // namespace

std::vector<TensorMapShape> declared_tensor_maps(const PtxModule& module) {
  constexpr uint64_t kMostBytes = 64 * sizeof(TensorMapShape);
  const auto variable = std::ranges::find(module.variables, std::string_view(kTensorMapsSymbol), &PtxVariable::name);
  if (variable == module.variables.end() || !variable->initialiser || variable->bytes() > kMostBytes) return {};
  // A compiler leaves out the zeros at the end.
  const uint64_t width = std::min<uint64_t>(variable->element_bytes(), sizeof(uint64_t));
  std::string bytes;
  for (const PtxOperand& part : variable->initialiser->parts)
    bytes.append(reinterpret_cast<const char*>(&part.bits), width);
  bytes.resize(variable->bytes());
  std::vector<TensorMapShape> shapes(bytes.size() / sizeof(TensorMapShape));
  for (size_t i = 0; i < shapes.size(); ++i)
    std::memcpy(&shapes[i], &bytes[i * sizeof(TensorMapShape)], sizeof(TensorMapShape));
  return shapes;
}

void pass_bindings(const PtxModule& module, const PtxFunction& entry, Launch& launch) {
  for (Binding& binding : launch.bindings) {
    binding.parameter_offset = launch.parameters.size();
    launch.parameters.append(reinterpret_cast<const char*>(&binding.address), sizeof binding.address);
  }
  size_t parameter = launch.bindings.size();
  for (const TensorMapShape& shape : declared_tensor_maps(module)) {
    constexpr uint64_t kMostParameterBytes = 32 << 10;
    if (!shape.is_valid(launch.bindings.size()) || parameter >= entry.parameters.size() ||
        entry.parameters[parameter].offset > kMostParameterBytes)
      throw bad_input("the kernel's {} do not fit its parameters", kTensorMapsSymbol);
    const ptx::TensorMap map = encoded(shape, launch.bindings[shape.slot].address);
    launch.parameters.resize(entry.parameters[parameter++].offset);
    launch.parameters.append(reinterpret_cast<const char*>(map.bytes.data()), map.bytes.size());
  }
}

}  // namespace wg::emulator
