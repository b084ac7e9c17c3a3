// Transforms a square of complex floats in place with VkFFT. Usage: vkfft_program SIDE INPUT OUTPUT, on raw files.
#include <cstdio>
#include <fstream>
#include <memory>

#include "tests/capture/recorders/vulkan/kit/objects.h"

#if __has_include(<vkFFT.h>)  // so that the linter can read this file where VkFFT is not installed
#include <glslang/Public/resource_limits_c.h>

// Debian 12's VkFFT fills in glslang's limits by position, as an older glslang had them. This takes that list, and
// hands glslang its own defaults instead.
struct OlderLimits {
  int counts[93];
  glslang_limits_t limits;
  const glslang_resource_t* operator&() const { return glslang_default_resource(); }
};
#define glslang_resource_t OlderLimits
#define VKFFT_BACKEND 0
#include <vkFFT.h>

namespace wg::kit {
namespace {

void check_fft(VkFFTResult result) {
  if (result != VKFFT_SUCCESS) throw std::runtime_error("VkFFT failed with " + std::to_string(result));
}

void transform(uint64_t side, const char* input, const char* output) {
  Gpu gpu({.api = VK_API_VERSION_1_1, .validation = false});
  Buffer data = host_buffer(gpu, "signal", std::vector<float>(side * side * 2));
  uint64_t size = data.floats.size_bytes();
  char* bytes = reinterpret_cast<char*>(data.floats.data());
  if (!std::ifstream(input, std::ios::binary).read(bytes, static_cast<std::streamsize>(size)))
    throw std::runtime_error(std::string("cannot read ") + input);

  VkCommandPool pool = gpu.make(vkCreateCommandPool, vkDestroyCommandPool,
                                {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                 .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                 .queueFamilyIndex = gpu.queues[0].family});
  VkFence fence = gpu.make(vkCreateFence, vkDestroyFence, {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO});
  VkFFTApplication application{};
  check_fft(initializeVkFFT(&application, {.FFTdim = 2,
                                           .size = {side, side, 1},
                                           .physicalDevice = &gpu.physical,
                                           .device = &gpu.device,
                                           .queue = &gpu.queues[0].handle,
                                           .commandPool = &pool,
                                           .fence = &fence,
                                           .bufferSize = &size,
                                           .buffer = &data.handle}));
  const std::unique_ptr<VkFFTApplication, void (*)(VkFFTApplication*)> owner(&application, deleteVkFFT);
  Commands commands(gpu);
  VkCommandBuffer handle = commands;
  VkFFTLaunchParams launch{.commandBuffer = &handle};
  check_fft(VkFFTAppend(&application, -1, &launch));
  commands.barrier();
  commands.run();
  if (!std::ofstream(output, std::ios::binary).write(bytes, static_cast<std::streamsize>(size)).flush())
    throw std::runtime_error(std::string("cannot write ") + output);
}

}  // namespace
}  // namespace wg::kit

int main(int argc, char** argv) {
  try {
    if (argc != 4) throw std::runtime_error("usage: vkfft_program SIDE INPUT OUTPUT");
    wg::kit::transform(std::stoul(argv[1]), argv[2], argv[3]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
#endif
