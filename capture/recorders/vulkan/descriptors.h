// The layer's copy of the program's descriptor sets, and of what a command buffer has bound for compute.
#pragma once

#include <unordered_set>

#include "capture/recorders/vulkan/resources.h"

namespace wg::layer {

struct SetLayout {
  struct Binding {
    uint32_t number = 0;
    uint32_t count = 0;
    VkDescriptorBindingFlags flags = 0;
    int64_t first_dynamic = -1;  // among the set's dynamic offsets
    VkDescriptorType type{};
    std::vector<Sampling> samplers;  // immutable ones
    int64_t buffer_offset = 0;       // from the set's start in a descriptor buffer

    bool operator==(const Binding&) const = default;
    bool changes_late() const {
      return (flags & (VK_DESCRIPTOR_BINDING_UPDATE_AFTER_BIND_BIT |
                       VK_DESCRIPTOR_BINDING_UPDATE_UNUSED_WHILE_PENDING_BIT)) != 0;
    }
  };

  explicit SetLayout(const VkDescriptorSetLayoutCreateInfo& create);
  // In `bindings`, or its size.
  size_t index_of(uint32_t number) const;

  std::vector<Binding> bindings;  // by number
  uint32_t dynamic_count = 0;
};

struct PipelineLayout {
  std::vector<std::shared_ptr<const SetLayout>> sets;
  mutable Lifetime lifetime;
};

struct UpdateTemplate {
  std::vector<VkDescriptorUpdateTemplateEntry> entries;
  VkPipelineBindPoint bind_point;
};

// Hold `mutex` to use one, since some bindings may be written while others are being read.
class DescriptorSet {
 public:
  // An element, and through `next` those after it. Updates run on from the end of one binding into the next.
  struct Cursor {
    size_t index;
    uint32_t element;
  };

  explicit DescriptorSet(std::shared_ptr<const SetLayout> layout);

  std::shared_ptr<DescriptorSet> copy() const;
  // For pushed descriptors, which stay as they are if the layouts are defined alike.
  void change_layout(const std::shared_ptr<const SetLayout>& layout);
  const SetLayout& layout() const { return *layout_; }
  Cursor cursor(uint32_t binding, uint32_t element) const { return {layout_->index_of(binding), element}; }
  // Null past the last binding.
  Range* next(Cursor& cursor);
  // Up to the last that was written.
  std::span<const Range> elements(size_t index) const { return elements_[index]; }

  std::mutex mutex;

 private:
  std::shared_ptr<const SetLayout> layout_;
  std::vector<std::vector<Range>> elements_;
};

struct DescriptorPool {
  std::unordered_set<VkDescriptorSet> sets;
};

struct BoundSet {
  std::shared_ptr<DescriptorSet> set;
  std::vector<uint32_t> dynamic_offsets;
  bool is_pushed = false;

  // In place of `set`, for one that lies in a descriptor buffer.
  std::shared_ptr<const SetLayout> buffer_layout;
  Range in_buffer;
};

}  // namespace wg::layer
