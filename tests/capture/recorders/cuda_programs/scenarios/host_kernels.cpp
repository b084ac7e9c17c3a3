// The scenarios' kernels as host functions, for the stand-in driver.
#include "tests/fakes/cuda/host_kernels.h"

#include <cmath>
#include <cstdio>
#include <cstring>
#include <map>
#include <tuple>

#include "tests/capture/recorders/cuda_programs/scenarios/kernels.h"

// NOLINTBEGIN: these are CUDA's names.
static thread_local uint3 threadIdx, blockIdx, blockDim;
static void __trap() { throw wg::fake::Trap(); }
#undef __grid_constant__
#define __grid_constant__
#include "tests/capture/recorders/cuda_programs/scenarios/chase.cu"
#include "tests/capture/recorders/cuda_programs/scenarios/kernels.cu"
// NOLINTEND

namespace {

using wg::fake::HostKernel;

void second_variant(float* first, float* second) { first[threadIdx.x] = second[threadIdx.x] + 2; }

// The edit that replay_test.cpp makes of `bump`.
void bump_twice(float* data, float addend) {
  const unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at == 3) std::printf("found %g\n", data[at]);
  data[at] += 2 * addend;
}

template <typename... Parameters>
HostKernel host_kernel(void (*function)(Parameters...)) {
  HostKernel kernel;
  size_t end = 0;
  [[maybe_unused]] const auto add = [&](size_t size, size_t alignment) {
    // They are aligned in the constant bank, where sm_90 has them from here on.
    constexpr size_t kBase = 0x210;
    kernel.parameters.push_back({(kBase + end + alignment - 1) / alignment * alignment - kBase, size});
    end = kernel.parameters.back().offset + size;
  };
  (add(sizeof(Parameters), alignof(Parameters)), ...);
  kernel.run_thread = [function, parameters = kernel.parameters](const wg::fake::ThreadPlace& place,
                                                                 const char* bytes) {
    threadIdx.x = place.thread_index;
    blockIdx.x = place.block_index;
    blockDim.x = place.block_size;
    std::tuple<Parameters...> arguments;
    size_t index = 0;
    [[maybe_unused]] const auto read = [&](void* to, size_t size) {
      std::memcpy(to, bytes + parameters[index++].offset, size);
    };
    std::apply([&](Parameters&... each) { (read(&each, sizeof(Parameters)), ...); }, arguments);
    std::apply(function, arguments);
  };
  return kernel;
}

}  // namespace

const HostKernel* find_host_kernel(std::string_view symbol, std::string_view cubin) {
  // Never destroyed, since one scenario launches while it exits.
  static const auto* const kernels = new std::map<std::string_view, HostKernel>{
      {kBump, host_kernel(bump)},
      {kRoot, host_kernel(root)},
      {"bump_twice", host_kernel(bump_twice)},
      {"chase", host_kernel(chase)},
      {"narrow", host_kernel(narrow)},
      {"clear", host_kernel(clear)},
      {"countdown", host_kernel(countdown)},
      {"divide", host_kernel(divide)},
      {"fill_to", host_kernel(fill_to)},
      {"variant", host_kernel(variant)},
      {"second variant", host_kernel(second_variant)},
      {"store_tile", host_kernel(store_tile)},
      {"cupy_negative__float32_float32", host_kernel(cupy_negative__float32_float32)},
      {"linger", host_kernel(linger)},
      {"gather", host_kernel(gather)},
      {"checked_gather", host_kernel(checked_gather)},
      {"spin", host_kernel(spin)},
      {"fail", host_kernel(fail)},
      {"ncclDevKernel_AllReduce", host_kernel(ncclDevKernel_AllReduce)},
      {"stream", host_kernel(stream)}};
  if (symbol == "variant" && cubin.find("only_in_second_variant") != std::string_view::npos) symbol = "second variant";
  const auto found = kernels->find(symbol);
  return found == kernels->end() ? nullptr : &found->second;
}

void find_host_variable(std::string_view symbol, std::span<std::byte>* found) {
  if (symbol == "last_step") *found = std::as_writable_bytes(std::span(&last_step, 1));
}
