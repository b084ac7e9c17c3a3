#include "engine/gpu/cuda/launch.h"

#include <algorithm>

#include "engine/base/error.h"

namespace wg::cuda {
namespace {

template <typename Element>
std::vector<Element> read_variable(Handle function, const char* symbol) {
  const Driver& cu = Driver::get();
  const auto [address, size] = find_variable(function, symbol);
  std::vector<Element> elements(size / sizeof(Element));
  if (elements.empty()) return elements;
  int (*copy)(void*, Address, size_t) = cu.library["cuMemcpyDtoH_v2"];
  cu.check(copy(elements.data(), address, elements.size() * sizeof(Element)), "loading a kernel");
  return elements;
}

}  // namespace

std::array<unsigned, 3> narrowed(const std::array<int64_t, 3>& sides) {
  return {static_cast<unsigned>(sides[0]), static_cast<unsigned>(sides[1]), static_cast<unsigned>(sides[2])};
}

ModuleVariable find_variable(Handle function, const char* symbol) {
  const Driver& cu = Driver::get();
  int (*module_of)(Handle*, Handle) = cu.library["cuFuncGetModule"];
  int (*find)(Address*, size_t*, Handle, const char*) = cu.library["cuModuleGetGlobal_v2"];
  Handle module = nullptr;
  cu.check(module_of(&module, function), "loading a kernel");
  ModuleVariable variable;
  return find(&variable.address, &variable.size, module, symbol) == 0 ? variable : ModuleVariable{};
}

LaunchNeeds launch_needs_of(Handle function) {
  const std::vector<uint64_t> cluster = read_variable<uint64_t>(function, kClusterSizeSymbol);
  return {read_variable<TensorMapShape>(function, kTensorMapsSymbol),
          cluster.empty() ? 1 : static_cast<unsigned>(cluster[0])};
}

std::vector<TensorMap> make_tensor_maps(const LaunchNeeds& needs, std::span<const Address> addresses) {
  // From the driver API's enumerations.
  constexpr int kUint16 = 1;
  constexpr int kUint32 = 2;
  constexpr int kSwizzle128 = 3;
  constexpr int kFetches128 = 2;
  const Driver& cu = Driver::get();
  std::vector<TensorMap> maps;
  for (const TensorMapShape& shape : needs.maps) {
    if (!shape.is_valid(addresses.size()))
      throw bad_input("line {} of the kernel's {} is no tensor map of one of its slots", maps.size() + 1,
                      kTensorMapsSymbol);
    int (*encode)(TensorMap*, int, unsigned, Address, const uint64_t*, const uint64_t*, const unsigned*,
                  const unsigned*, int, int, int, int) = cu.library["cuTensorMapEncodeTiled"];
    std::array<unsigned, TensorMapShape::kMostAxes> box{};
    std::array<unsigned, TensorMapShape::kMostAxes> steps{};
    std::ranges::copy(shape.box, box.begin());
    steps.fill(1);
    cu.check(encode(&maps.emplace_back(), shape.element_bytes == 2 ? kUint16 : kUint32, shape.axes,
                    addresses[shape.slot] + shape.offset_bytes, shape.sizes.data(), &shape.stride_bytes[1], box.data(),
                    steps.data(), 0, kSwizzle128, kFetches128, 0),
             "making a tensor map");
  }
  return maps;
}

}  // namespace wg::cuda
