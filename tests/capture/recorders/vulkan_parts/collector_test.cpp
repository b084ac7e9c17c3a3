// What lavapipe cannot show, on a made-up driver: queries read by the host, short clocks, two queues, a lost device.
#include <gmock/gmock.h>

#include <bit>
#include <filesystem>
#include <fstream>
#include <set>

#include "capture/recorders/spool/encoding.h"
#include "capture/recorders/vulkan/submission.h"
#include "tests/support/temp_dir.h"

namespace wg::layer {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

constexpr uint32_t kValidBits = 36;
constexpr uint32_t kComputeFamily = 0;
constexpr uint32_t kTransferFamily = 1;

struct Gpu {
  std::mutex mutex;
  std::vector<uint32_t> written;       // queries, in the order of recording
  std::map<uint32_t, uint64_t> taken;  // ticks by query
  std::set<VkFence> signalled;
  uint64_t handles = 0;
  bool is_lost = false;
};

Gpu* gpu = nullptr;

Driver make_driver(Session& session) {
  Driver driver{.session = &session, .has_host_query_reset = true};
  driver.properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  driver.properties.limits.timestampPeriod = 2;
  driver.families = {{VK_QUEUE_COMPUTE_BIT, 1, kValidBits}, {VK_QUEUE_TRANSFER_BIT, 1, kValidBits}};
  Calls& vk = driver.vk;
  const auto create = []<typename Handle>(VkDevice, auto*, auto*, Handle* made) {
    *made = std::bit_cast<Handle>(++gpu->handles);
    return VK_SUCCESS;
  };
  const auto destroy = [](VkDevice, auto, auto*) {};
  vk.CreateQueryPool = create;
  vk.CreateFence = create;
  vk.DestroyQueryPool = destroy;
  vk.DestroyFence = destroy;
  vk.DestroyCommandPool = destroy;
  vk.CmdWriteTimestamp = [](auto, auto, auto, uint32_t query) { gpu->written.push_back(query); };
  vk.ResetQueryPool = [](auto, auto, uint32_t first, uint32_t count) {
    const std::scoped_lock lock(gpu->mutex);
    gpu->taken.erase(gpu->taken.lower_bound(first), gpu->taken.lower_bound(first + count));
  };
  vk.GetQueryPoolResults = [](auto, auto, uint32_t first, uint32_t count, size_t, void* data, auto, auto) {
    const std::scoped_lock lock(gpu->mutex);
    auto* word = static_cast<uint64_t*>(data);
    for (uint32_t query = first; query < first + count; ++query, word += 2) {
      word[1] = gpu->taken.contains(query);
      if (word[1] != 0) word[0] = gpu->taken[query];
    }
    return VK_SUCCESS;
  };
  vk.GetFenceStatus = [](VkDevice, VkFence fence) {
    const std::scoped_lock lock(gpu->mutex);
    return gpu->signalled.contains(fence) ? VK_SUCCESS : gpu->is_lost ? VK_ERROR_DEVICE_LOST : VK_NOT_READY;
  };
  vk.ResetFences = [](VkDevice, uint32_t, const VkFence* fence) {
    const std::scoped_lock lock(gpu->mutex);
    gpu->signalled.erase(*fence);
    return VK_SUCCESS;
  };
  return driver;
}

class Collecting : public testing::Test {
 protected:
  Collecting() { gpu = &gpu_; }
  ~Collecting() override { lose(); }

  VkCommandBuffer record(uint32_t family, int count) {
    const auto handle = std::bit_cast<VkCommandBuffer>(++gpu->handles);
    const auto commands = std::make_shared<CommandBuffer>(device, handle, CommandPool{family}, false);
    device.command_buffers.add(handle, commands);
    commands->begin({});
    for (int index = 0; index < count; ++index) {
      family == kComputeFamily ? commands->before_pass({{1, 1, 1}}) : commands->before_transfer();
      family == kComputeFamily ? commands->after_pass() : commands->after_transfer({"copy", "Copy buffer", 64});
    }
    commands->publish();
    return handle;
  }

  Queue& add_queue(uint32_t family) {
    const auto queue = std::make_shared<Queue>();
    queue->family = family;
    device.collector.add_queue(queue);
    return *queue;
  }

  VkFence submit(Queue& queue, VkCommandBuffer commands, VkSemaphore timeline = VK_NULL_HANDLE) {
    Submission submission(device, queue, 1);
    submission.add(commands, true);
    if (timeline != VK_NULL_HANDLE) submission.add_signal(timeline, 5, true);
    VkFence fence = submission.announce();
    submission.conclude(VK_SUCCESS);
    return fence;
  }

  // The device takes the timestamps that were recorded from `first` on.
  void run(size_t first, const std::vector<uint64_t>& ticks, VkFence fence = VK_NULL_HANDLE) {
    const std::scoped_lock lock(gpu->mutex);
    for (const uint64_t tick : ticks) {
      EXPECT_TRUE(gpu->taken.emplace(gpu->written.at(first++), tick).second) << "it was not reset";
    }
    gpu->signalled.insert(fence);
  }

  void lose() {
    const std::scoped_lock lock(gpu->mutex);
    gpu->is_lost = true;
  }

  template <typename Kind>
  std::vector<Kind> spooled() const {
    std::ifstream file(std::filesystem::directory_iterator(dir.path())->path());
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    std::vector<Kind> records;
    spool::Header header;
    std::memcpy(&header, bytes.data(), sizeof header);
    for (auto rest = std::string_view(bytes).substr(sizeof header + header.identity_bytes); !rest.empty();) {
      spool::Frame frame;
      spool::decode(rest, frame.kind);
      spool::decode(rest, frame.size);
      std::string_view body = rest.substr(0, frame.size);
      rest.remove_prefix(body.size());
      if (frame.kind == spool::Record(Kind{}).index()) spool::decode(body, records.emplace_back());
    }
    return records;
  }

  std::map<int64_t, int64_t> durations() const {
    std::map<int64_t, int64_t> by_number;
    for (const spool::Pass& pass : spooled<spool::Pass>()) {
      EXPECT_TRUE(by_number.emplace(pass.number, pass.duration_ns).second);
    }
    return by_number;
  }

  Gpu gpu_;
  TempDir dir;
  Session session{{.folder = dir.path()}};
  Device device{make_driver(session)};
};

TEST_F(Collecting, TakesOneTimestampForEachPassAndAllowsForWrapping) {
  VkFence fence = submit(add_queue(kComputeFamily), record(kComputeFamily, 2));
  EXPECT_EQ(gpu->written.size(), 3);
  EXPECT_EQ(spooled<spool::Submitted>().at(0).launches.size(), 2);
  run(0, {(uint64_t{1} << kValidBits) - 10, 20, 25}, fence);
  device.collector.collect();
  EXPECT_THAT(durations(), ElementsAre(Pair(1, 60), Pair(2, 10)));
}

TEST_F(Collecting, ReadsARunBeforeItIsRepeatedThoughItsFenceIsLate) {
  Queue& queue = add_queue(kComputeFamily);
  VkCommandBuffer commands = record(kComputeFamily, 1);
  submit(queue, commands);
  run(0, {100, 110});
  submit(queue, commands);
  EXPECT_THAT(durations(), ElementsAre(Pair(1, 20)));
  run(0, {200, 230});
  submit(queue, commands);
  EXPECT_THAT(durations(), ElementsAre(Pair(1, 20), Pair(2, 60)));
}

TEST_F(Collecting, AStalledQueueHoldsUpNoOther) {
  const auto timeline = std::bit_cast<VkSemaphore>(++gpu->handles);
  submit(add_queue(kComputeFamily), record(kComputeFamily, 1));
  submit(add_queue(kTransferFamily), record(kTransferFamily, 1), timeline);
  run(2, {100, 150});
  device.collector.reached(timeline, 5);
  EXPECT_EQ(spooled<spool::Event>().at(0).duration_ns, 100);
  EXPECT_EQ(spooled<spool::Lane>().at(1).name, "Transfer queue 1.0");
  EXPECT_THAT(durations(), IsEmpty());
}

TEST_F(Collecting, ALostDeviceLeavesOnlyTheUnfinishedPassesUnreported) {
  submit(add_queue(kComputeFamily), record(kComputeFamily, 4));
  run(0, {100, 110, 130});
  lose();
  device.collector.collect();
  EXPECT_THAT(durations(), ElementsAre(Pair(1, 20), Pair(2, 40)));
  EXPECT_EQ(spooled<spool::Notice>().size(), 1);
  EXPECT_EQ(spooled<spool::Failed>().at(0).kind, "device_lost");
  EXPECT_TRUE(spooled<spool::Looked>().back().is_last);
  EXPECT_THAT(spooled<spool::Looked>().back().hidden_lanes, IsEmpty());
}

TEST_F(Collecting, AQueueThatStandsInACopyIsInNoPass) {
  submit(add_queue(kTransferFamily), record(kTransferFamily, 2));
  run(0, {100, 110});
  device.collector.wait(0);
  EXPECT_THAT(spooled<spool::Looked>().back().copying_lanes, ElementsAre(1));
}

TEST_F(Collecting, APassBehindADrawThatHangsHasNotStarted) {
  const auto handle = std::bit_cast<VkCommandBuffer>(++gpu->handles);
  const auto commands = std::make_shared<CommandBuffer>(device, handle, CommandPool{kComputeFamily}, false);
  device.command_buffers.add(handle, commands);
  commands->begin({});
  for (int index = 0; index < 2; ++index) {
    commands->before_pass({{1, 1, 1}});
    commands->after_pass();
    commands->interrupt();
  }
  commands->publish();
  submit(add_queue(kComputeFamily), handle);
  run(0, {100, 110});
  device.collector.wait(0);
  EXPECT_THAT(spooled<spool::Looked>().back().waiting_lanes, ElementsAre(1));
}

TEST_F(Collecting, ALostDeviceThatGivesNoTimestampsHidesWhichPassItWasIn) {
  submit(add_queue(kComputeFamily), record(kComputeFamily, 4));
  lose();
  device.collector.collect();
  EXPECT_THAT(spooled<spool::Looked>().back().hidden_lanes, ElementsAre(1));
}

}  // namespace
}  // namespace wg::layer
