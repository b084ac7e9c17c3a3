// The kernels that measure a device.
#include "engine/gpu/ceilings.h"

#include <gmock/gmock.h>

#include "engine/base/error.h"
#include "engine/gpu/cuda/cuda.h"
#include "tests/engine/gpu/harness.h"

namespace wg {
namespace {

TEST_P(OnDevice, TheCopyCeilingMovesAllTheBytesThatItIsCreditedWith) {
  std::vector<uint32_t> words(size_t{3} * 256 * 8);
  for (uint32_t& word : words) word = generator();
  const int64_t size = std::ssize(words) * 4;
  const std::vector<BufferRange> buffers{{device->allocate(size), 0, size}, {device->allocate(size), 0, size}};
  device->write(buffers[0].buffer, 0, std::as_bytes(std::span(words)));
  const std::vector dispatches{
      Dispatch{device->compile(ceiling_kernel(Ceiling::Copy, target)).handle, 3, 1, buffers, {3}}};
  device->record(dispatches, false)->run();
  device->read(buffers[1],
               [&](ByteSpan copied) { EXPECT_TRUE(std::ranges::equal(copied, std::as_bytes(std::span(words)))); });
  EXPECT_THAT(device_ceilings(device->info()),
              testing::Contains(testing::Pair("ceiling_fp32_flops_per_second", testing::Gt(0))));
  EXPECT_THAT(device_ceilings({.name = "no such GPU", .api = "vulkan"}), testing::IsEmpty());
}

TEST(Ceilings, TheTensorKernelUsesEachArchitecturesOwnInstruction) {
  try {
    cuda::require_compiler();
  } catch (const Error& error) {
    GTEST_SKIP() << "needs NVRTC: " << error.what();
  }
  const std::string text = without_comments(ceiling_kernel(Ceiling::Tensor, cuda::target()).text);
  EXPECT_THAT(cuda::compile(text, "sm_90a").ptx, testing::HasSubstr("wgmma.mma_async"));
  EXPECT_THAT(cuda::compile(text, "sm_80").ptx, testing::HasSubstr("mma.sync"));
}

}  // namespace
}  // namespace wg
