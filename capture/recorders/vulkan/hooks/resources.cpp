// Hooks that follow memory, buffers, images and their views, and let the layer copy from them.
#include "capture/recorders/spool/placements.h"
#include "capture/recorders/vulkan/hooks/hooks.h"

namespace wg::layer {
namespace {

// The program's description of a buffer, with the usages added that the layer will need to read it.
class BufferRequest {
 public:
  BufferRequest(const Device& device, const VkBufferCreateInfo& asked) : create_(asked) {
    const auto* wide = find_in_chain<Flags2Info>(asked.pNext, kBufferUsage2);
    usage_ = wide != nullptr ? wide->flags : asked.usage;
    constexpr uint64_t kBindable = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                                   VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT |
                                   VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
    const uint64_t copied = VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT | (device.session->request.snapshots ? kBindable : 0);
    // Both sides of shared memory must agree on its usage, and a link in the middle of a chain cannot be replaced.
    if ((usage_ & copied) == 0 || (wide != nullptr && wide != asked.pNext) ||
        find_in_chain<void>(asked.pNext, VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO) != nullptr) {
      return;
    }
    usage_ |= VK_BUFFER_USAGE_TRANSFER_SRC_BIT;
    // Uniform buffers are small enough to copy, and descriptor buffers may lie only in some kinds of memory.
    constexpr uint64_t kLeftAsIs = VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                                   VK_BUFFER_USAGE_SAMPLER_DESCRIPTOR_BUFFER_BIT_EXT |
                                   VK_BUFFER_USAGE_RESOURCE_DESCRIPTOR_BUFFER_BIT_EXT;
    if (device.session->takes_statistics() && (usage_ & kBindable) != 0 && (usage_ & kLeftAsIs) == 0)
      usage_ |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;
    if (wide == nullptr) {
      create_.usage = static_cast<VkBufferUsageFlags>(usage_);
    } else {
      wide_ = {wide->sType, wide->pNext, usage_};
      create_.pNext = &wide_;
    }
  }
  BufferRequest(const BufferRequest&) = delete;
  BufferRequest& operator=(const BufferRequest&) = delete;

  const VkBufferCreateInfo* create() const { return &create_; }
  bool can_copy() const { return allows(VK_BUFFER_USAGE_TRANSFER_SRC_BIT); }
  bool is_storage() const { return allows(VK_BUFFER_USAGE_STORAGE_BUFFER_BIT); }

 private:
  bool allows(uint64_t usage) const {
    return (usage_ & usage) != 0 && (create_.flags & VK_BUFFER_CREATE_PROTECTED_BIT) == 0;
  }

  VkBufferCreateInfo create_;
  Flags2Info wide_{};
  uint64_t usage_;
};

VkResult create_buffer(VkDevice handle, const VkBufferCreateInfo* asked, const VkAllocationCallbacks* allocator,
                       VkBuffer* made) {
  Device& device = device_of(handle);
  const BufferRequest request(device, *asked);
  const VkResult result = device.vk.CreateBuffer(handle, request.create(), allocator, made);
  if (result != VK_SUCCESS) return result;
  guarded(*device.session, [&] {
    auto buffer = std::make_shared<Resource>();
    buffer->buffer = *made;
    buffer->size = static_cast<int64_t>(asked->size);
    buffer->can_copy = request.can_copy();
    buffer->is_storage = request.is_storage();
    device.buffers.add(*made, std::move(buffer));
  });
  return result;
}

void buffer_needs(VkDevice handle, const VkDeviceBufferMemoryRequirements* asked, VkMemoryRequirements2* needs) {
  const Device& device = device_of(handle);
  const BufferRequest request(device, *asked->pCreateInfo);
  const VkDeviceBufferMemoryRequirements info{asked->sType, asked->pNext, request.create()};
  device.vk.GetDeviceBufferMemoryRequirements(handle, &info, needs);
}

void destroy_buffer(VkDevice owner, VkBuffer handle, const VkAllocationCallbacks* allocator) {
  Device& device = device_of(owner);
  const std::shared_ptr<Resource> buffer = device.buffers.take(handle);
  if (buffer) device.addresses.remove(*buffer);
  destroy_when_free<&Calls::DestroyBuffer>(device, buffer ? &buffer->lifetime : nullptr, handle, allocator);
}

void tell_of_memory(Session& session, spool::MemoryEvent event, VkDeviceMemory handle) {
  event.level = spool::MemoryEvent::Level::Handle;
  event.is_in_part = session.gate.is_open();
  event.address = reinterpret_cast<uint64_t>(handle);
  event.time_ns = spool::now_ns();
  session.spool.add(spool::MemoryEvents{{event}});
}

// The host's heaps are left out.
void note_allocation(Device& device, const VkMemoryAllocateInfo& asked, VkDeviceMemory made) {
  Session& session = *device.session;
  if (asked.memoryTypeIndex >= device.memory.memoryTypeCount) return;
  const VkMemoryHeap& heap = device.memory.memoryHeaps[device.memory.memoryTypes[asked.memoryTypeIndex].heapIndex];
  if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) == 0) return;
  const spool::MemoryEvent request{.size = static_cast<int64_t>(std::min<uint64_t>(asked.allocationSize, INT64_MAX)),
                                   .time_ns = spool::now_ns(),
                                   .device = device.id,
                                   .origin = session.origins.here()};
  if (made != VK_NULL_HANDLE) return tell_of_memory(session, request, made);
  session.spool.add(spool::MemoryRefusal{.request = request, .device_total = static_cast<int64_t>(heap.size)});
  session.spool.flush();
}

// Every way to import or export memory is a link of the chain.
bool may_be_shared(const VkMemoryAllocateInfo& allocate) {
  for (const auto* link = static_cast<const VkBaseInStructure*>(allocate.pNext); link != nullptr; link = link->pNext) {
    if (link->sType != VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO &&
        link->sType != VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO &&
        link->sType != VK_STRUCTURE_TYPE_MEMORY_PRIORITY_ALLOCATE_INFO_EXT)
      return true;
  }
  return false;
}

void add_memory(Device& device, const VkMemoryAllocateInfo* allocate, VkDeviceMemory* made) {
  auto memory = std::make_shared<Memory>();
  memory->size = allocate->allocationSize;
  memory->is_programs_own =
      find_in_chain<void>(allocate->pNext, VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT) != nullptr;
  memory->is_volatile = may_be_shared(*allocate);
  if (device.session->request.snapshots) device.session->spool.add(spool::Placement{spool::memory_key(memory.get())});
  if (device.session->request.memory && !memory->is_programs_own) note_allocation(device, *allocate, *made);
  device.memories.add(*made, std::move(memory));
}

VkResult allocate_memory(VkDevice handle, const VkMemoryAllocateInfo* asked, const VkAllocationCallbacks* allocator,
                         VkDeviceMemory* made) {
  Device& device = device_of(handle);
  const VkResult result = device.vk.AllocateMemory(handle, asked, allocator, made);
  guarded(*device.session, [&] {
    if (result == VK_SUCCESS) add_memory(device, asked, made);
    if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY) note_allocation(device, *asked, VK_NULL_HANDLE);
  });
  return result;
}

void free_memory(VkDevice owner, VkDeviceMemory handle, const VkAllocationCallbacks* allocator) {
  Device& device = device_of(owner);
  const std::shared_ptr<Memory> memory = device.memories.take(handle);
  if (memory) {
    const std::scoped_lock lock(memory->mapping_mutex);
    memory->mapping = {};
  }
  if (Session& session = *device.session; memory && session.request.memory)
    guarded(session, [&] { tell_of_memory(session, {.kind = spool::MemoryEvent::Kind::Free}, handle); });
  destroy_when_free<&Calls::FreeMemory>(device, memory ? &memory->lifetime : nullptr, handle, allocator);
}

void bind_memory(Device& device, VkBuffer handle, VkDeviceMemory memory, VkDeviceSize offset) {
  Resource* buffer = device.buffers.peek(handle);
  if (buffer == nullptr) return;
  buffer->memory = device.memories.find(memory);
  buffer->memory_offset = static_cast<int64_t>(offset);
}

void bind_memory2(Device& device, uint32_t count, const VkBindBufferMemoryInfo* binds) {
  for (const auto& bind : std::span(binds, count)) bind_memory(device, bind.buffer, bind.memory, bind.memoryOffset);
}

VkDeviceAddress get_address(VkDevice handle, const VkBufferDeviceAddressInfo* info) {
  Device& device = device_of(handle);
  const VkDeviceAddress address = device.vk.GetBufferDeviceAddress(handle, info);
  guarded(*device.session, [&] {
    if (const std::shared_ptr<Resource> buffer = device.buffers.find(info->buffer))
      device.addresses.add(buffer, address);
  });
  return address;
}

void add_buffer_view(Device& device, const VkBufferViewCreateInfo* create, const VkAllocationCallbacks*,
                     VkBufferView* made) {
  View view{device.buffers.find(create->buffer), static_cast<int64_t>(create->offset),
            static_cast<int64_t>(create->range), texel_of(create->format)};
  if (!view.resource) return;
  view.format = create->format;
  if (create->range == VK_WHOLE_SIZE) {
    view.size = view.resource->size - view.offset;
    if (view.texel.bytes > 0) view.size -= view.size % view.texel.bytes;
  }
  device.buffer_views.add(*made, std::make_shared<View>(std::move(view)));
}

VkImageCreateInfo with_copying(const Device& device, VkImageCreateInfo create) {
  // A framebuffer can depend on an attachment's exact usage, and a chain can tie the image to something outside.
  constexpr VkImageUsageFlags kPlain =
      VK_IMAGE_USAGE_STORAGE_BIT | VK_IMAGE_USAGE_SAMPLED_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT;
  if (!device.session->request.snapshots || (create.usage & ~kPlain) != 0) return create;
  for (const auto* link = static_cast<const VkBaseInStructure*>(create.pNext); link != nullptr; link = link->pNext) {
    if (link->sType != VK_STRUCTURE_TYPE_IMAGE_FORMAT_LIST_CREATE_INFO) return create;
  }
  const VkImageUsageFlags usage = create.usage | VK_IMAGE_USAGE_TRANSFER_SRC_BIT;
  VkImageFormatProperties most;
  if (device.instance.GetPhysicalDeviceImageFormatProperties(device.physical, create.format, create.imageType,
                                                             create.tiling, usage, create.flags, &most) == VK_SUCCESS &&
      create.extent.width <= most.maxExtent.width && create.extent.height <= most.maxExtent.height &&
      create.extent.depth <= most.maxExtent.depth && create.mipLevels <= most.maxMipLevels &&
      create.arrayLayers <= most.maxArrayLayers && create.samples == VK_SAMPLE_COUNT_1_BIT) {
    create.usage = usage;
  }
  return create;
}

VkResult create_image(VkDevice handle, const VkImageCreateInfo* asked, const VkAllocationCallbacks* allocator,
                      VkImage* made) {
  Device& device = device_of(handle);
  const VkImageCreateInfo create = with_copying(device, *asked);
  const VkResult result = device.vk.CreateImage(handle, &create, allocator, made);
  if (result != VK_SUCCESS) return result;
  guarded(*device.session, [&] {
    std::shared_ptr<Resource> image = describe_image(create);
    image->image = *made;
    device.images.add(*made, std::move(image));
  });
  return result;
}

void image_needs(VkDevice handle, const VkDeviceImageMemoryRequirements* asked, VkMemoryRequirements2* needs) {
  const Device& device = device_of(handle);
  const VkImageCreateInfo create = with_copying(device, *asked->pCreateInfo);
  const VkDeviceImageMemoryRequirements info{asked->sType, asked->pNext, &create, asked->planeAspect};
  device.vk.GetDeviceImageMemoryRequirements(handle, &info, needs);
}

void destroy_image(Device& device, VkImage handle, const VkAllocationCallbacks*) {
  if (const std::shared_ptr<Resource> image = device.images.take(handle)) image->lifetime.end([] {});
}

void add_image_view(Device& device, const VkImageViewCreateInfo* create, const VkAllocationCallbacks*,
                    VkImageView* made) {
  std::shared_ptr<Resource> image = device.images.find(create->image);
  if (image) device.image_views.add(*made, std::make_shared<View>(describe_view(std::move(image), *create)));
}

void add_sampler(Device& device, const VkSamplerCreateInfo* create, const VkAllocationCallbacks*, VkSampler* made) {
  device.samplers.add(*made, std::make_shared<Sampling>(describe_sampler(*create)));
}

}  // namespace

Hooks resource_hooks() {
  return {WG_HOOK(CreateBuffer, create_buffer),
          WG_HOOK(GetDeviceBufferMemoryRequirements, buffer_needs),
          WG_HOOK(DestroyBuffer, destroy_buffer),
          WG_HOOK(AllocateMemory, allocate_memory),
          WG_HOOK(FreeMemory, free_memory),
          WG_SHAPED(after, BindBufferMemory, bind_memory),
          WG_SHAPED(after, BindBufferMemory2, bind_memory2),
          WG_HOOK(GetBufferDeviceAddress, get_address),
          WG_SHAPED(after, CreateBufferView, add_buffer_view),
          WG_SHAPED(before, DestroyBufferView, forget<&Device::buffer_views>),
          WG_HOOK(CreateImage, create_image),
          WG_HOOK(GetDeviceImageMemoryRequirements, image_needs),
          WG_SHAPED(before, DestroyImage, destroy_image),
          WG_SHAPED(after, CreateSampler, add_sampler),
          WG_SHAPED(before, DestroySampler, forget<&Device::samplers>),
          WG_SHAPED(after, CreateImageView, add_image_view),
          WG_SHAPED(before, DestroyImageView, forget<&Device::image_views>)};
}

}  // namespace wg::layer
