#include "capture/recorders/vulkan/staging.h"

#include <algorithm>
#include <bit>

namespace wg::layer {
namespace {

constexpr int64_t kLeastBlockBytes = int64_t{4} << 10;
constexpr int64_t kSlabBytes = int64_t{1} << 20;  // smaller blocks share one, since drivers count allocations
constexpr int64_t kGrownBlockBytes = int64_t{16} << 20;
constexpr int64_t kMostBytes = int64_t{4} << 30;
constexpr int64_t kSmallBlockReserveBytes = int64_t{64} << 20;

// The host's own cached memory reads many times faster than any other kind.
std::optional<uint32_t> best_memory_type(const VkPhysicalDeviceMemoryProperties& memory, uint32_t allowed) {
  std::optional<uint32_t> best;
  int best_score = -1;
  for (uint32_t type = 0; type < memory.memoryTypeCount; ++type) {
    const auto has = [&](VkMemoryPropertyFlags flag) { return (memory.memoryTypes[type].propertyFlags & flag) != 0; };
    if ((allowed >> type & 1) == 0 || !has(VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT)) continue;
    if (has(VK_MEMORY_PROPERTY_DEVICE_COHERENT_BIT_AMD)) continue;
    const int score = 4 * has(VK_MEMORY_PROPERTY_HOST_CACHED_BIT) + 2 * !has(VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) +
                      has(VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
    if (score <= best_score) continue;
    best = type;
    best_score = score;
  }
  return best;
}

int64_t round_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

}  // namespace

class StagingPool::Slab {
 public:
  Slab(const Driver& driver, int64_t size, std::atomic<int64_t>& total) : driver_(driver), size_(size), total_(total) {
    total_ += size_;
    const Calls& vk = driver.vk;
    // A block is used by one queue at a time, and written before it is read, so it needs no change of owner.
    const VkBufferCreateInfo create{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                    .size = static_cast<VkDeviceSize>(size),
                                    .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                             VK_BUFFER_USAGE_TRANSFER_DST_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT};
    VkBuffer made = VK_NULL_HANDLE;
    if (vk.CreateBuffer(driver.handle, &create, nullptr, &made) != VK_SUCCESS) return;
    buffer = made;
    VkMemoryRequirements needs;
    vk.GetBufferMemoryRequirements(driver.handle, buffer, &needs);
    const std::optional<uint32_t> type = best_memory_type(driver.memory, needs.memoryTypeBits);
    if (!type) return;
    is_coherent_ = (driver.memory.memoryTypes[*type].propertyFlags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT) != 0;
    const VkMemoryAllocateInfo allocate{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size, *type};
    VkDeviceMemory allocated = VK_NULL_HANDLE;
    if (vk.AllocateMemory(driver.handle, &allocate, nullptr, &allocated) != VK_SUCCESS) return;
    memory_ = allocated;
    void* mapped = nullptr;
    if (vk.BindBufferMemory(driver.handle, buffer, memory_, 0) == VK_SUCCESS &&
        vk.MapMemory(driver.handle, memory_, 0, VK_WHOLE_SIZE, 0, &mapped) == VK_SUCCESS) {
      bytes = static_cast<std::byte*>(mapped);
    }
  }
  Slab(const Slab&) = delete;
  Slab& operator=(const Slab&) = delete;
  ~Slab() {
    driver_.vk.DestroyBuffer(driver_.handle, buffer, nullptr);
    driver_.vk.FreeMemory(driver_.handle, memory_, nullptr);
    total_ -= size_;
  }

  // Blocks are multiples of every nonCoherentAtomSize.
  void invalidate(VkDeviceSize offset, VkDeviceSize size) const {
    if (is_coherent_) return;
    const VkMappedMemoryRange range{VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE, nullptr, memory_, offset, size};
    driver_.vk.InvalidateMappedMemoryRanges(driver_.handle, 1, &range);
  }

  bool is_coherent() const { return is_coherent_; }

  VkBuffer buffer = VK_NULL_HANDLE;
  std::byte* bytes = nullptr;  // null if it could not be made

 private:
  const Driver& driver_;
  int64_t size_;
  std::atomic<int64_t>& total_;
  VkDeviceMemory memory_ = VK_NULL_HANDLE;
  bool is_coherent_ = true;
};

StagingPool::StagingPool(const Driver& driver) : driver_(driver) {
  if (const std::optional<uint32_t> type = best_memory_type(driver.memory, UINT32_MAX)) {
    const VkDeviceSize heap_bytes = driver.memory.memoryHeaps[driver.memory.memoryTypes[*type].heapIndex].size;
    limit_bytes_ = std::min(kMostBytes, static_cast<int64_t>(heap_bytes / 2));
  }
}

std::optional<StagingPool::Block> StagingPool::take(int64_t least_size) {
  const bool is_small = least_size < kSlabBytes;
  const int64_t size = is_small ? static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(least_size, kLeastBlockBytes)))
                                : round_up(least_size, kSlabBytes);
  const int64_t slab_size = std::max(size, kSlabBytes);
  const int64_t limit = limit_bytes_ + (is_small ? kSmallBlockReserveBytes : 0);
  std::unique_lock lock(mutex_);
  if (const auto spare = spare_.lower_bound(size); spare != spare_.end() && spare->first < 2 * size) {
    lent_bytes_ += spare->first;
    return std::move(spare_.extract(spare).mapped());
  }
  if (lent_bytes_ + slab_size > limit) return std::nullopt;
  while (allocated_bytes_ + slab_size > limit && !spare_.empty()) spare_.erase(std::prev(spare_.end()));
  if (allocated_bytes_ + slab_size > limit) return std::nullopt;
  lock.unlock();
  const auto slab = std::make_shared<Slab>(driver_, slab_size, allocated_bytes_);
  if (slab->bytes == nullptr) return std::nullopt;
  lock.lock();
  for (int64_t offset = size; offset < slab_size; offset += size) spare_.emplace(size, Block{slab, offset, size});
  lent_bytes_ += size;
  return Block{slab, 0, size};
}

void StagingPool::give_back(Block block) {
  const int64_t size = block.size;
  lent_bytes_ -= size;
  guarded(*driver_.session, [&] {
    const std::scoped_lock lock(mutex_);
    spare_.emplace(size, std::move(block));
  });
}

void Staging::clear() {
  for (Part& part : parts_) pool_.give_back(std::move(part.block));
  parts_.clear();
}

std::optional<Place> Staging::reserve(int64_t size, int64_t alignment) {
  const auto fit = [&](size_t index) -> std::optional<Place> {
    Part& part = parts_[index];
    const int64_t offset = round_up(part.block.offset + part.used, alignment) - part.block.offset;
    if (offset + size > part.block.size) return std::nullopt;
    part.used = offset + size;
    return Place{index, offset, size};
  };
  constexpr size_t kRecentParts = 4;
  for (size_t index = parts_.size() - std::min(parts_.size(), kRecentParts); index < parts_.size(); ++index) {
    if (const std::optional<Place> place = fit(index)) return place;
  }
  const int64_t least = size + (kLeastBlockBytes % alignment == 0 ? 0 : alignment);
  const int64_t grown = parts_.empty() ? 0 : std::min(2 * parts_.back().block.size, kGrownBlockBytes);
  std::optional<StagingPool::Block> block = pool_.take(std::max(least, grown));
  if (!block && grown > least) block = pool_.take(least);
  if (!block) return std::nullopt;
  parts_.push_back({std::move(*block)});
  return fit(parts_.size() - 1);
}

Staging::Target Staging::target(const Place& place) const {
  const StagingPool::Block& block = parts_[place.block].block;
  return {block.slab->buffer, static_cast<VkDeviceSize>(block.offset + place.offset)};
}

std::byte* Staging::writable(const Place& place) const {
  const StagingPool::Block& block = parts_[place.block].block;
  return block.slab->is_coherent() ? block.slab->bytes + block.offset + place.offset : nullptr;
}

void Staging::publish(VkCommandBuffer commands) const {
  if (empty()) return;
  memory_barrier(pool_.driver().vk, commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT,
                 VK_PIPELINE_STAGE_TRANSFER_BIT | VK_PIPELINE_STAGE_HOST_BIT,
                 VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT | VK_ACCESS_HOST_READ_BIT);
}

std::shared_ptr<Staging> Staging::clone(VkCommandBuffer commands) const {
  auto copy = std::make_shared<Staging>(pool_);
  for (const Part& part : parts_) {
    std::optional<StagingPool::Block> block = pool_.take(part.used);
    if (!block) return nullptr;
    copy->parts_.push_back({std::move(*block), part.used});
  }
  for (size_t index = 0; index < parts_.size(); ++index) {
    const Target from = target({index});
    const Target to = copy->target({index});
    const VkBufferCopy region{from.offset, to.offset, static_cast<VkDeviceSize>(parts_[index].used)};
    pool_.driver().vk.CmdCopyBuffer(commands, from.buffer, to.buffer, 1, &region);
  }
  copy->publish(commands);
  return copy;
}

void Staging::invalidate() const {
  for (const Part& part : parts_) part.block.slab->invalidate(part.block.offset, part.block.size);
}

std::span<const std::byte> Staging::bytes(const Place& place) const {
  const StagingPool::Block& block = parts_[place.block].block;
  return {block.slab->bytes + block.offset + place.offset, static_cast<size_t>(place.size)};
}

}  // namespace wg::layer
