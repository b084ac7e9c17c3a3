// Commands that are newer than any driver that the tests can count on, on a made-up one.
#include <gmock/gmock.h>

#include <cstring>

#include "capture/recorders/vulkan/hooks/hooks.h"
#include "tests/support/temp_dir.h"

namespace wg::layer {
namespace {

using testing::ElementsAre;

std::vector<double> received;

// More integers than there are registers for, and floats among them.
void wide_command(VkCommandBuffer, uint32_t a, float b, uint64_t c, int d, int e, int f, int g, double h, int i) {
  received = {double(a), b, double(c), double(d), double(e), double(f), double(g), h, double(i)};
}

TEST(UnrecordedCommands, AreCountedByNameAndPassedOn) {
  const TempDir dir;
  Session session({.folder = dir.path()});
  const void* key = &session;
  const auto handle = reinterpret_cast<VkCommandBuffer>(&key);
  Driver driver{.session = &session, .handle = reinterpret_cast<VkDevice>(&key), .families = {{}}};
  driver.vk.GetDeviceProcAddr = [](VkDevice, const char*) {
    return reinterpret_cast<PFN_vkVoidFunction>(wide_command);
  };
  add_device(std::make_unique<Device>(driver));
  Device& device = device_of(handle);
  device.command_buffers.add(handle, std::make_shared<CommandBuffer>(device, handle, CommandPool{}, false));
  CommandBuffer& commands = *device.command_buffers.peek(handle);
  commands.begin({});

  for (const char* name : {"vkCmdExecuteGeneratedCommandsEXT", "vkCmdCudaLaunchKernelNV", "vkCmdCudaLaunchKernelNV",
                           "vkCmdDispatchDataGraphARM", "vkCmdDrawMeshTasksNV", "vkCmdInventedTomorrow"}) {
    received.clear();
    reinterpret_cast<decltype(&wide_command)>(counting_hook(session, name))(handle, 1, 2.5, 3, 4, 5, 6, 7, 8.5, -9);
    EXPECT_THAT(received, ElementsAre(1, 2.5, 3, 4, 5, 6, 7, 8.5, -9));
  }
  std::vector<std::string> losses;
  for (const auto& [gap, count] : commands.recording()->losses.counts())
    losses.push_back(std::to_string(count) + " " + std::string(gap->detail, std::strchr(gap->detail, ' ')));
  EXPECT_THAT(losses, ElementsAre("1 vkCmdExecuteGeneratedCommandsEXT", "2 vkCmdCudaLaunchKernelNV",
                                  "1 vkCmdDispatchDataGraphARM", "1 Draw", "1 vkCmdInventedTomorrow"));
  for (const char* name : {"vkCmdSetViewport", "vkCmdPipelineBarrier2", "vkCmdBindIndexBuffer3KHR", "vkCreateEvent"})
    EXPECT_EQ(counting_hook(session, name), nullptr) << name;
  take_device(driver.handle);
}

}  // namespace
}  // namespace wg::layer
