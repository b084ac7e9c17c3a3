// Just enough plain Vulkan for the programs that the tests and benchmarks record. It shares no code with the layer.
#pragma once

#include <vulkan/vulkan.h>

#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "engine/gpu/cleanup.h"

namespace wg::kit {

// The device lacks something that the program needs.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void check(VkResult result, const char* doing);

// Compiled from shaders/NAME.comp.
std::vector<uint32_t> spirv(const std::string& name);

// Nothing else is enabled, so that the layer has to enable what it uses itself.
struct Needs {
  uint32_t api = VK_API_VERSION_1_2;
  bool validation = true;  // with synchronisation; each message goes to standard error after "validation: "
  std::vector<const char*> extensions;
  bool timelines = false;
  bool synchronization2 = false;
  bool addresses = false;
  bool partial_bindings = false;  // and storage buffers that are updated after they are bound
  bool second_queue = false;      // of the first family
  bool other_families = false;    // a queue of another family that computes, then one of a family that only copies
  void* features = nullptr;       // of an extension
};

struct Queue {
  VkQueue handle = VK_NULL_HANDLE;
  uint32_t family = 0;
};

// A device of an instance of its own: the first discrete GPU, or else the first device. It owns all that is made on it.
class Gpu {
 public:
  explicit Gpu(const Needs& needs = {});
  ~Gpu() { vkDeviceWaitIdle(device); }

  template <typename Handle, typename Info>
  Handle make(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
              void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*), const Info& info) {
    Handle handle = VK_NULL_HANDLE;
    check(create(device, &info, nullptr, &handle), "making an object");
    cleanup.add([this, destroy, handle] { destroy(device, handle, nullptr); });
    return handle;
  }
  VkDeviceMemory allocate(const VkMemoryRequirements& requirements, VkMemoryPropertyFlags properties,
                          VkMemoryAllocateFlags flags = 0);
  void name(VkObjectType type, void* handle, const std::string& text) const;

  VkInstance instance = VK_NULL_HANDLE;
  VkPhysicalDevice physical = VK_NULL_HANDLE;
  VkDevice device = VK_NULL_HANDLE;
  std::vector<Queue> queues;
  Cleanup cleanup;

 private:
  void create_instance(const Needs& needs);
  void choose_queues(const Needs& needs);
  void create_device(const Needs& needs);
};

// An extension's function, which the loader does not export.
#define WG_EXTENSION(gpu, function) reinterpret_cast<PFN_##function>(vkGetInstanceProcAddr((gpu).instance, #function))

// What a Vulkan call lists when asked first for the count and then for the items.
template <typename Item, typename Function, typename... Args>
std::vector<Item> enumerate(Function function, Args... args) {
  uint32_t count = 0;
  function(args..., &count, nullptr);
  std::vector<Item> items(count);
  function(args..., &count, items.data());
  return items;
}

template <typename Range>
uint32_t count_of(const Range& range) {
  return static_cast<uint32_t>(std::size(range));
}

}  // namespace wg::kit
