#include "capture/recorders/vulkan/descriptors.h"

#include <algorithm>

namespace wg::layer {

SetLayout::SetLayout(const VkDescriptorSetLayoutCreateInfo& create) {
  const auto* flags = find_in_chain<VkDescriptorSetLayoutBindingFlagsCreateInfo>(
      create.pNext, VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_BINDING_FLAGS_CREATE_INFO);
  for (uint32_t index = 0; index < create.bindingCount; ++index) {
    const VkDescriptorSetLayoutBinding& binding = create.pBindings[index];
    const bool is_dynamic = binding.descriptorType == VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC ||
                            binding.descriptorType == VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC;
    // An inline block counts bytes, and has no resource to follow.
    const bool is_inline = binding.descriptorType == VK_DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK;
    bindings.push_back({binding.binding, is_inline ? 0 : binding.descriptorCount,
                        flags != nullptr && index < flags->bindingCount ? flags->pBindingFlags[index] : 0,
                        is_dynamic ? 0 : -1, binding.descriptorType});
  }
  std::ranges::sort(bindings, {}, &Binding::number);
  for (Binding& binding : bindings) {
    if (binding.first_dynamic < 0) continue;
    binding.first_dynamic = dynamic_count;
    dynamic_count += binding.count;
  }
}

size_t SetLayout::index_of(uint32_t number) const {
  if (number < bindings.size() && bindings[number].number == number) return number;
  const auto found = std::ranges::lower_bound(bindings, number, {}, &Binding::number);
  return found != bindings.end() && found->number == number ? found - bindings.begin() : bindings.size();
}

DescriptorSet::DescriptorSet(std::shared_ptr<const SetLayout> layout)
    : layout_(std::move(layout)), elements_(layout_->bindings.size()) {}

std::shared_ptr<DescriptorSet> DescriptorSet::copy() const {
  auto other = std::make_shared<DescriptorSet>(layout_);
  other->elements_ = elements_;
  return other;
}

void DescriptorSet::change_layout(const std::shared_ptr<const SetLayout>& layout) {
  if (layout == layout_ || layout->bindings == layout_->bindings) return;
  for (std::vector<Range>& elements : elements_) elements.clear();
  elements_.resize(std::max(elements_.size(), layout->bindings.size()));
  layout_ = layout;
}

Range* DescriptorSet::next(Cursor& cursor) {
  const std::vector<SetLayout::Binding>& bindings = layout_->bindings;
  while (cursor.index < bindings.size() && cursor.element >= bindings[cursor.index].count) {
    cursor.element -= bindings[cursor.index++].count;
  }
  if (cursor.index >= bindings.size()) return nullptr;
  std::vector<Range>& elements = elements_[cursor.index];
  if (cursor.element >= elements.size()) elements.resize(cursor.element + 1);
  return &elements[cursor.element++];
}

}  // namespace wg::layer
