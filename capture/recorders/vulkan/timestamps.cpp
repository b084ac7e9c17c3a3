#include "capture/recorders/vulkan/timestamps.h"

#include <algorithm>
#include <cstring>

namespace wg::layer {
namespace {

constexpr uint32_t kPoolSize = 32 * QueryPool::kBlockSize;
constexpr int64_t kTickBytes = sizeof(uint64_t);

}  // namespace

Readback choose_readback(const Driver& driver, uint32_t family, bool is_simultaneous) {
  const VkQueueFamilyProperties& queue = driver.families.at(family);
  if (queue.timestampValidBits == 0) return Readback::None;
  // lavapipe's vkGetQueryPoolResults waits for the whole device, whose work may in turn be waiting for the caller.
  const bool read_blocks = driver.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  if (driver.has_host_query_reset && !is_simultaneous && !read_blocks) return Readback::Host;
  // A queue for transfers alone can neither reset queries nor copy them.
  return (queue.queueFlags & (VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT)) != 0 ? Readback::Copied : Readback::None;
}

QueryPool::~QueryPool() {
  for (VkQueryPool pool : pools_) driver_.vk.DestroyQueryPool(driver_.handle, pool, nullptr);
}

std::optional<QueryPool::Block> QueryPool::take() {
  std::unique_lock lock(mutex_);
  if (spare_.empty()) {
    lock.unlock();
    const VkQueryPoolCreateInfo create{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                       .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                       .queryCount = kPoolSize};
    VkQueryPool pool = VK_NULL_HANDLE;
    if (driver_.vk.CreateQueryPool(driver_.handle, &create, nullptr, &pool) != VK_SUCCESS) return std::nullopt;
    if (readback_ == Readback::Host) driver_.vk.ResetQueryPool(driver_.handle, pool, 0, kPoolSize);
    lock.lock();
    pools_.push_back(pool);
    // With room for every block, giving one back cannot fail.
    spare_.reserve(pools_.capacity() * (kPoolSize / kBlockSize));
    for (uint32_t end = kPoolSize; end > 0; end -= kBlockSize) spare_.push_back({pool, end - kBlockSize});
  }
  const Block block = spare_.back();
  spare_.pop_back();
  return block;
}

void QueryPool::give_back(Block block) {
  const std::scoped_lock lock(mutex_);
  spare_.push_back(block);
}

Timestamps::~Timestamps() {
  for (const Part& part : parts_) pool_->give_back(part.block);
}

template <typename Visit>
void Timestamps::for_each_run(uint32_t begin, uint32_t end, Visit visit) const {
  while (begin < end) {
    const uint32_t first = begin % QueryPool::kBlockSize;
    const uint32_t count = std::min(end - begin, QueryPool::kBlockSize - first);
    if (!visit(parts_[begin / QueryPool::kBlockSize], first, count)) return;
    begin += count;
  }
}

bool Timestamps::write(VkCommandBuffer commands, Staging& staging) {
  if (pool_ == nullptr) return false;
  const Calls& vk = pool_->driver().vk;
  const uint32_t index = count_ % QueryPool::kBlockSize;
  if (index == 0) {
    const bool is_copied = readback() == Readback::Copied;
    const std::optional<Place> place = is_copied ? staging.reserve(QueryPool::kBlockSize * kTickBytes) : Place{};
    const std::optional<QueryPool::Block> block = place ? pool_->take() : std::nullopt;
    if (!block) return false;
    parts_.push_back({*block, *place});
    if (is_copied) vk.CmdResetQueryPool(commands, block->pool, block->first, QueryPool::kBlockSize);
  }
  const QueryPool::Block& block = parts_.back().block;
  vk.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, block.pool, block.first + index);
  ++count_;
  return true;
}

bool Timestamps::copy_out(VkCommandBuffer commands, const Staging& staging) {
  if (readback() != Readback::Copied || copied_ == count_) return false;
  for_each_run(copied_, count_, [&](const Part& part, uint32_t first, uint32_t count) {
    const Staging::Target to = staging.target(part.place);
    pool_->driver().vk.CmdCopyQueryPoolResults(commands, part.block.pool, part.block.first + first, count, to.buffer,
                                               to.offset + first * kTickBytes, kTickBytes,
                                               VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    return true;
  });
  copied_ = count_;
  return true;
}

void Timestamps::read(uint32_t begin, uint32_t end, const Staging* results, std::vector<uint64_t>& ticks) const {
  ticks.clear();
  for_each_run(begin, end, [&](const Part& part, uint32_t first, uint32_t count) {
    if (readback() == Readback::Copied) {
      if (results == nullptr) return false;
      ticks.resize(ticks.size() + count);
      std::memcpy(&ticks[ticks.size() - count], &results->bytes(part.place)[first * kTickBytes], count * kTickBytes);
      return true;
    }
    struct {
      uint64_t ticks;
      uint64_t is_taken;
    } answers[QueryPool::kBlockSize] = {};
    // Whatever it returns, even for a lost device, only what it marks as available is believed.
    const Driver& driver = pool_->driver();
    driver.vk.GetQueryPoolResults(driver.handle, part.block.pool, part.block.first + first, count, sizeof answers,
                                  answers, sizeof answers[0],
                                  VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WITH_AVAILABILITY_BIT);
    for (const auto& answer : std::span(answers, count)) {
      if (answer.is_taken == 0) return false;
      ticks.push_back(answer.ticks);
    }
    return true;
  });
}

void Timestamps::reset(uint32_t begin, uint32_t end) const {
  if (readback() != Readback::Host) return;
  for_each_run(begin, end, [&](const Part& part, uint32_t first, uint32_t count) {
    pool_->driver().vk.ResetQueryPool(pool_->driver().handle, part.block.pool, part.block.first + first, count);
    return true;
  });
}

}  // namespace wg::layer
