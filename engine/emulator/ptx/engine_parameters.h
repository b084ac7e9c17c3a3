// The parameters of a model's kernel, which a capture does not keep: a pointer for each slot, and then tensor maps.
#pragma once

#include "engine/base/tensor_map_shape.h"
#include "engine/emulator/launch.h"

namespace wg {
struct PtxFunction;
struct PtxModule;
}  // namespace wg

namespace wg::emulator {

std::vector<TensorMapShape> declared_tensor_maps(const PtxModule& module);

// Makes the launch's parameters from its bindings. Throws if the maps do not fit them or the kernel.
void pass_bindings(const PtxModule& module, const PtxFunction& entry, Launch& launch);

}  // namespace wg::emulator
