// The images and texel buffers of a foreign launch. An image's texels lie side by side in its binding's range: they are
// copied into an image before the dispatch, and back after it.
#pragma once

#include "engine/gpu/vulkan/context.h"
#include "engine/spirv/module.h"

namespace wg::vulkan {

// What it makes lasts as long as `owner`.
class ForeignImages {
 public:
  ForeignImages(Context& context, Cleanup& owner, const ForeignLaunch& launch);

  // As the code declares it. Throws where that is no kind that can be made from what is known of the binding.
  VkDescriptorType type_of(const ForeignBinding& binding) const;
  // Of a binding that has texels. `write` has its set, place and type.
  void bind(const ForeignBinding& binding, VkBuffer buffer, VkWriteDescriptorSet write);

  void record_uploads(VkCommandBuffer commands) const;
  void record_downloads(VkCommandBuffer commands) const;

 private:
  struct Image {
    VkImage handle;
    VkImageView view;
    VkBuffer buffer;
    VkFormat format;
    VkImageViewType shape;
    VkImageUsageFlags usage;
    VkBufferImageCopy region;
  };

  // Its OpTypeImage or OpTypeSampledImage, or else the type of a buffer.
  const spirv::Instruction& declared_type(const ForeignBinding& binding) const;
  const spirv::Instruction& image_type(const ForeignBinding& binding) const;
  VkImageView view_of(const ForeignBinding& binding, VkBuffer buffer, VkImageUsageFlags usage);
  void change_layout(VkCommandBuffer commands, const Image& image, VkImageLayout from, VkImageLayout to) const;
  VkSampler make_sampler(const ForeignSampling& sampling);

  Context& context_;
  Cleanup& owner_;
  spirv::Words words_;
  spirv::Module module_;
  std::vector<Image> images_;
};

}  // namespace wg::vulkan
