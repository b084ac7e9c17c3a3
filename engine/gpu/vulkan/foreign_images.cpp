#include "engine/gpu/vulkan/foreign_images.h"

#include <algorithm>

#include "engine/base/error.h"

namespace wg::vulkan {
namespace {

constexpr const char* kDoing = "making the kernel's images";

// Operands of OpTypeImage.
constexpr size_t kDimensions = 1;
constexpr size_t kIsArray = 3;
constexpr size_t kSampled = 5;
constexpr uint32_t kIsStorage = 2;  // as kSampled

VkImageViewType shape_of(const spirv::Instruction& image) {
  const bool is_array = image[kIsArray] != 0;
  switch (image[kDimensions]) {
    case spv::Dim1D: return is_array ? VK_IMAGE_VIEW_TYPE_1D_ARRAY : VK_IMAGE_VIEW_TYPE_1D;
    case spv::Dim2D: return is_array ? VK_IMAGE_VIEW_TYPE_2D_ARRAY : VK_IMAGE_VIEW_TYPE_2D;
    case spv::Dim3D: return VK_IMAGE_VIEW_TYPE_3D;
    default: throw bad_input("only images of one, two or three dimensions can be replayed, and no cube maps");
  }
}

VkImageType type_for(VkImageViewType shape) {
  if (shape == VK_IMAGE_VIEW_TYPE_3D) return VK_IMAGE_TYPE_3D;
  return shape == VK_IMAGE_VIEW_TYPE_1D || shape == VK_IMAGE_VIEW_TYPE_1D_ARRAY ? VK_IMAGE_TYPE_1D : VK_IMAGE_TYPE_2D;
}

VkImageSubresourceRange all_of(const VkBufferImageCopy& region) {
  return {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, region.imageSubresource.layerCount};
}

}  // namespace

ForeignImages::ForeignImages(Context& context, Cleanup& owner, const ForeignLaunch& launch)
    : context_(context), owner_(owner), words_(spirv::words_of(launch.code)), module_(words_, launch.constants) {}

const spirv::Instruction& ForeignImages::declared_type(const ForeignBinding& binding) const {
  for (const spirv::Instruction& at : module_.instructions()) {
    if (at.op != spv::OpVariable || module_.decoration(at.result, spv::DecorationBinding) != binding.binding ||
        module_.decoration(at.result, spv::DecorationDescriptorSet).value_or(0) != binding.set)
      continue;
    const spirv::Instruction& type = module_.definition(module_.pointee_of(at.result));
    return type.op == spv::OpTypeArray || type.op == spv::OpTypeRuntimeArray ? module_.definition(type[0]) : type;
  }
  return module_.definition(0);
}

const spirv::Instruction& ForeignImages::image_type(const ForeignBinding& binding) const {
  const spirv::Instruction& type = declared_type(binding);
  return type.op == spv::OpTypeSampledImage ? module_.definition(type[0]) : type;
}

VkDescriptorType ForeignImages::type_of(const ForeignBinding& binding) const {
  const auto refuse = [&](std::string_view why) {
    return bad_input("set {}, binding {} cannot be replayed: {}", binding.set, binding.binding, why);
  };
  const spirv::Instruction& image = image_type(binding);
  if (image.op != spv::OpTypeImage) {
    if (binding.texels) throw refuse("the code takes a buffer, and the pass had texels there");
    return binding.is_uniform ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
  }
  if (!binding.texels)
    throw refuse("the code takes texels, and the capture has no plain view of one level there, with its format");
  const bool is_storage = image[kSampled] == kIsStorage;
  if (image[kDimensions] == spv::DimBuffer)
    return is_storage ? VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER : VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER;
  if (binding.texels->extent[0] == 0) throw refuse("the code takes an image, and the pass had a texel buffer there");
  if (declared_type(binding).op != spv::OpTypeSampledImage)
    return is_storage ? VK_DESCRIPTOR_TYPE_STORAGE_IMAGE : VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE;
  if (!binding.texels->sampling) throw refuse("its sampler is of a kind that is not recorded");
  return VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER;
}

VkImageView ForeignImages::view_of(const ForeignBinding& binding, VkBuffer buffer, VkImageUsageFlags usage) {
  const ForeignTexels texels = binding.texels.value_or(ForeignTexels());
  const auto format = static_cast<VkFormat>(texels.format);
  const auto offset = static_cast<VkDeviceSize>(binding.range.offset);
  const VkImageViewType shape = shape_of(image_type(binding));
  // A kernel may read through one binding what it wrote through another.
  const auto known = std::ranges::find_if(images_, [&](const Image& other) {
    return other.buffer == buffer && other.region.bufferOffset == offset && other.format == format &&
           other.shape == shape && other.usage == usage;
  });
  if (known != images_.end()) return known->view;

  const auto [width, height, depth] = texels.extent;
  const bool is_volume = shape == VK_IMAGE_VIEW_TYPE_3D;
  const VkBufferImageCopy region{.bufferOffset = offset,
                                 .imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, is_volume ? 1 : depth},
                                 .imageExtent = {width, height, is_volume ? depth : 1}};
  VkImage image =
      context_.make_image(owner_, {.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                                   .imageType = type_for(shape),
                                   .format = format,
                                   .extent = region.imageExtent,
                                   .mipLevels = 1,
                                   .arrayLayers = region.imageSubresource.layerCount,
                                   .samples = VK_SAMPLE_COUNT_1_BIT,
                                   .usage = usage | VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT});
  const VkImageViewCreateInfo create{.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                     .image = image,
                                     .viewType = shape,
                                     .format = format,
                                     .subresourceRange = all_of(region)};
  VkImageView view = context_.make(owner_, context_.vk.CreateImageView, context_.vk.DestroyImageView, create, kDoing);
  images_.push_back({image, view, buffer, format, shape, usage, region});
  return view;
}

VkSampler ForeignImages::make_sampler(const ForeignSampling& sampling) {
  const auto filter = static_cast<VkFilter>(sampling.filter);
  const auto wrap = static_cast<VkSamplerAddressMode>(sampling.wrap);
  const VkSamplerCreateInfo create{.sType = VK_STRUCTURE_TYPE_SAMPLER_CREATE_INFO,
                                   .magFilter = filter,
                                   .minFilter = filter,
                                   .addressModeU = wrap,
                                   .addressModeV = wrap,
                                   .addressModeW = wrap,
                                   .borderColor = static_cast<VkBorderColor>(sampling.border),
                                   .unnormalizedCoordinates = sampling.is_unnormalized ? VK_TRUE : VK_FALSE};
  return context_.make(owner_, context_.vk.CreateSampler, context_.vk.DestroySampler, create, kDoing);
}

void ForeignImages::bind(const ForeignBinding& binding, VkBuffer buffer, VkWriteDescriptorSet write) {
  const Instance& vk = context_.vk;
  const ForeignTexels texels = binding.texels.value_or(ForeignTexels());
  VkBufferView buffer_view = VK_NULL_HANDLE;
  VkDescriptorImageInfo image{.imageLayout = VK_IMAGE_LAYOUT_GENERAL};
  if (image_type(binding)[kDimensions] == spv::DimBuffer) {
    const VkBufferViewCreateInfo create{.sType = VK_STRUCTURE_TYPE_BUFFER_VIEW_CREATE_INFO,
                                        .buffer = buffer,
                                        .format = static_cast<VkFormat>(texels.format),
                                        .offset = static_cast<VkDeviceSize>(binding.range.offset),
                                        .range = static_cast<VkDeviceSize>(binding.range.size)};
    buffer_view = context_.make(owner_, vk.CreateBufferView, vk.DestroyBufferView, create, kDoing);
    write.pTexelBufferView = &buffer_view;
  } else {
    const bool is_storage = write.descriptorType == VK_DESCRIPTOR_TYPE_STORAGE_IMAGE;
    image.imageView = view_of(binding, buffer, is_storage ? VK_IMAGE_USAGE_STORAGE_BIT : VK_IMAGE_USAGE_SAMPLED_BIT);
    if (texels.sampling) image.sampler = make_sampler(*texels.sampling);
    write.pImageInfo = &image;
  }
  vk.UpdateDescriptorSets(context_.device, 1, &write, 0, nullptr);
}

void ForeignImages::change_layout(VkCommandBuffer commands, const Image& image, VkImageLayout from,
                                  VkImageLayout to) const {
  const VkImageMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                     .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                     .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT,
                                     .oldLayout = from,
                                     .newLayout = to,
                                     .image = image.handle,
                                     .subresourceRange = all_of(image.region)};
  context_.vk.CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0,
                                 nullptr, 0, nullptr, 1, &barrier);
}

void ForeignImages::record_uploads(VkCommandBuffer commands) const {
  constexpr VkImageLayout kLayout = VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL;
  for (const Image& image : images_) {
    change_layout(commands, image, VK_IMAGE_LAYOUT_UNDEFINED, kLayout);
    context_.vk.CmdCopyBufferToImage(commands, image.buffer, image.handle, kLayout, 1, &image.region);
    change_layout(commands, image, kLayout, VK_IMAGE_LAYOUT_GENERAL);
  }
}

void ForeignImages::record_downloads(VkCommandBuffer commands) const {
  constexpr VkImageLayout kLayout = VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL;
  for (const Image& image : images_) {
    if (image.usage != VK_IMAGE_USAGE_STORAGE_BIT) continue;
    change_layout(commands, image, VK_IMAGE_LAYOUT_GENERAL, kLayout);
    context_.barrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT);
    context_.vk.CmdCopyImageToBuffer(commands, image.handle, kLayout, image.buffer, 1, &image.region);
  }
}

}  // namespace wg::vulkan
