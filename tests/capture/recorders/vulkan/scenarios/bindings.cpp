// The ways in which a kernel reaches memory.
#include <array>

#include "tests/capture/recorders/vulkan/scenarios/scenario.h"

namespace wg::kit {
namespace {

constexpr auto kStorage = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
constexpr auto kCompute = VK_SHADER_STAGE_COMPUTE_BIT;

// Block 2 of an arena, less its block 0, goes into block 3, whose range runs to the arena's end. Each scenario binds
// those three ranges in its own way.
struct Subtraction {
  explicit Subtraction(const Needs& needs = {}, const KernelOptions& options = {.sets = {bindings(3)}})
      : gpu(needs), kernel(make_kernel(gpu, "subtract", spirv("subtract"), options)) {
    commands.bind(kernel);
  }

  void finish() {
    commands.dispatch(kGroups);
    commands.run();
    print(arena);
  }

  Gpu gpu;
  Kernel kernel;
  Buffer arena = host_buffer(gpu, "arena", ramp(0, 5 * kBlock));
  std::vector<Range> ranges{{arena.handle, 2 * kBlockBytes, kBlockBytes},
                            {arena.handle, 0, kBlockBytes},
                            {arena.handle, 3 * kBlockBytes, VK_WHOLE_SIZE}};
  Commands commands{gpu};
};

void rollover() {
  Subtraction job;
  VkDescriptorSet set = empty_set(job.gpu, job.kernel.sets[0]);
  const VkWriteDescriptorSet write = set_write(set, 0, job.ranges);
  vkUpdateDescriptorSets(job.gpu.device, 1, &write, 0, nullptr);
  job.commands.bind_set(set);
  job.finish();
}

void copied() {
  Subtraction job;
  VkDescriptorSet source = empty_set(job.gpu, job.kernel.sets[0]);
  VkDescriptorSet set = empty_set(job.gpu, job.kernel.sets[0]);
  fill_set(job.gpu, source, {job.ranges[2], job.ranges[0], job.ranges[1]});
  const auto copy = [&](uint32_t from, uint32_t to, uint32_t count) {
    return VkCopyDescriptorSet{VK_STRUCTURE_TYPE_COPY_DESCRIPTOR_SET, nullptr, source, from, 0, set, to, 0, count};
  };
  const VkCopyDescriptorSet copies[] = {copy(1, 0, 2), copy(0, 2, 1)};
  vkUpdateDescriptorSets(job.gpu.device, 0, nullptr, count_of(copies), copies);
  fill_set(job.gpu, source, {job.arena, job.arena, job.arena});  // which the copy must not follow
  job.commands.bind_set(set);
  job.finish();
}

// A template's data, with an offset, a stride and an order of its own.
struct TemplateData {
  struct Padded {
    uint64_t padding = ~uint64_t{0};
    Range range;
  };
  explicit TemplateData(const std::vector<Range>& ranges)
      : items{{.range = ranges[2]}, {.range = ranges[0]}, {.range = ranges[1]}} {}
  Padded items[3];
};

VkDescriptorUpdateTemplate make_template(Subtraction& job, VkDescriptorUpdateTemplateType type) {
  constexpr size_t kStride = sizeof(TemplateData::Padded);
  constexpr size_t kOffset = offsetof(TemplateData::Padded, range);
  const VkDescriptorUpdateTemplateEntry entries[] = {{2, 0, 1, kStorage, kOffset, kStride},
                                                     {0, 0, 2, kStorage, kOffset + kStride, kStride}};
  return job.gpu.make(vkCreateDescriptorUpdateTemplate, vkDestroyDescriptorUpdateTemplate,
                      {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_UPDATE_TEMPLATE_CREATE_INFO,
                       .descriptorUpdateEntryCount = count_of(entries),
                       .pDescriptorUpdateEntries = entries,
                       .templateType = type,
                       .descriptorSetLayout = job.kernel.sets[0],
                       .pipelineBindPoint = VK_PIPELINE_BIND_POINT_COMPUTE,
                       .pipelineLayout = job.kernel.layout});
}

void from_template() {
  Subtraction job;
  VkDescriptorSet set = empty_set(job.gpu, job.kernel.sets[0]);
  const TemplateData data(job.ranges);
  vkUpdateDescriptorSetWithTemplate(job.gpu.device, set,
                                    make_template(job, VK_DESCRIPTOR_UPDATE_TEMPLATE_TYPE_DESCRIPTOR_SET), &data);
  job.commands.bind_set(set);
  job.finish();
}

void pushed(bool with_template) {
  Subtraction job({.extensions = {VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME}},
                  {.sets = {bindings(3)}, .set_flags = VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR});
  if (with_template) {
    const TemplateData data(job.ranges);
    const auto push = WG_EXTENSION(job.gpu, vkCmdPushDescriptorSetWithTemplateKHR);
    push(job.commands, make_template(job, VK_DESCRIPTOR_UPDATE_TEMPLATE_TYPE_PUSH_DESCRIPTORS_KHR), job.kernel.layout,
         0, &data);
  } else {
    // One at a time: each push keeps what the others pushed.
    const auto push = WG_EXTENSION(job.gpu, vkCmdPushDescriptorSetKHR);
    for (uint32_t binding = 0; binding < 3; ++binding) {
      const VkWriteDescriptorSet write = set_write(VK_NULL_HANDLE, binding, {&job.ranges[binding], 1});
      push(job.commands, VK_PIPELINE_BIND_POINT_COMPUTE, job.kernel.layout, 0, 1, &write);
    }
  }
  job.finish();
}

void dynamic_offsets() {
  constexpr auto kDynamic = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC;
  Gpu gpu;
  const Buffer arena = host_buffer(gpu, "arena", ramp(0, 4 * kBlock));
  // Offsets go by binding number, whatever the order of the layout.
  const Kernel kernel =
      make_kernel(gpu, "add", spirv("add"), {.sets = {{{1, kDynamic, 1, kCompute}, {0, kDynamic, 1, kCompute}}}});
  VkDescriptorSet set = empty_set(gpu, kernel.sets[0]);
  fill_set(gpu, set, {{arena.handle, 0, kBlockBytes}, {arena.handle, kBlockBytes, kBlockBytes}}, kDynamic);
  Commands commands(gpu);
  commands.bind(kernel);
  commands.push(1000.F);
  commands.bind_set(set, 0, {0, kBlockBytes});
  commands.dispatch(kGroups);
  commands.bind_set(set, 0, {2 * kBlockBytes, 2 * kBlockBytes});
  commands.dispatch(kGroups);
  commands.run();
  print(arena);
}

void arrays() {
  constexpr auto kUniform = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER;
  Gpu gpu;
  const Kernel kernel =
      make_kernel(gpu, "arrays", spirv("arrays"),
                  {.sets = {{{1, kStorage, 3, kCompute}}, {{0, kUniform, 1, kCompute}, {3, kStorage, 1, kCompute}}}});
  const Range parts[] = {host_buffer(gpu, "a", ramp(0)), host_buffer(gpu, "b", filled(10)),
                         host_buffer(gpu, "c", filled(100))};
  const Range weights = host_buffer(gpu, "weights", ramp(0, 4), VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT);
  const Buffer target = host_buffer(gpu, "target", filled(-1));
  const Range output = target;
  const VkDescriptorSet sets[] = {empty_set(gpu, kernel.sets[0]), empty_set(gpu, kernel.sets[1])};
  VkWriteDescriptorSet writes[] = {set_write(sets[0], 1, {parts + 1, 2}), set_write(sets[0], 1, {parts, 1}),
                                   set_write(sets[1], 0, {&weights, 1}, kUniform), set_write(sets[1], 3, {&output, 1})};
  writes[0].dstArrayElement = 1;
  vkUpdateDescriptorSets(gpu.device, count_of(writes), writes, 0, nullptr);
  Commands commands(gpu);
  commands.bind(kernel);
  commands.bind_set(sets[1], 1);
  commands.bind_set(sets[0], 0);
  commands.dispatch(kGroups);
  commands.run();
  print(target);
}

// The same set holds another buffer in the second submission.
void rewritten() {
  Gpu gpu;
  const Kernel kernel = make_kernel(gpu, "bump", 1);
  VkDescriptorSet set = empty_set(gpu, kernel.sets[0]);
  for (const char* name : {"a", "b"}) {
    const Buffer data = host_buffer(gpu, name, ramp(name[0] == 'a' ? 0 : 500));
    fill_set(gpu, set, {data});
    Commands commands(gpu);
    commands.bind(kernel);
    commands.bind_set(set);
    commands.push(1.F);
    commands.dispatch(kGroups);
    commands.run();
    print(data);
  }
}

void addresses() {
  Gpu gpu({.addresses = true});
  const Buffer left = host_buffer(gpu, "left", ramp(1000));
  const Buffer right = host_buffer(gpu, "right", filled(1), VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT);
  const Buffer target = host_buffer(gpu, "target", filled(-1, 2 * kBlock), VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT);
  Commands commands(gpu);
  commands.bind(make_kernel(gpu, "addresses", 1), {left});
  commands.push(std::array{address_of(gpu, right.handle), address_of(gpu, target.handle) + kBlockBytes});
  commands.dispatch(kGroups);
  commands.run();
  print(target);
}

constexpr VkExtent3D kImageSize{16, 4, 1};

struct Image {
  VkImage handle;
  VkDescriptorImageInfo descriptor;
};

Image make_image(Gpu& gpu, Commands& commands, const std::string& name, VkFormat format, VkImageUsageFlags usage) {
  VkImage image = gpu.make(vkCreateImage, vkDestroyImage,
                           {.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                            .imageType = VK_IMAGE_TYPE_2D,
                            .format = format,
                            .extent = kImageSize,
                            .mipLevels = 1,
                            .arrayLayers = 1,
                            .samples = VK_SAMPLE_COUNT_1_BIT,
                            .usage = usage | VK_IMAGE_USAGE_STORAGE_BIT});
  VkMemoryRequirements requirements;
  vkGetImageMemoryRequirements(gpu.device, image, &requirements);
  check(vkBindImageMemory(gpu.device, image, gpu.allocate(requirements, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT), 0),
        "binding memory");
  gpu.name(VK_OBJECT_TYPE_IMAGE, image, name);
  const VkImageSubresourceRange all{VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};
  const VkImageMemoryBarrier to_general{.sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                        .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT,
                                        .newLayout = VK_IMAGE_LAYOUT_GENERAL,
                                        .image = image,
                                        .subresourceRange = all};
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, nullptr,
                       0, nullptr, 1, &to_general);
  VkImageView view = gpu.make(vkCreateImageView, vkDestroyImageView,
                              {.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                               .image = image,
                               .viewType = VK_IMAGE_VIEW_TYPE_2D,
                               .format = format,
                               .subresourceRange = all});
  return {image, {.imageView = view, .imageLayout = VK_IMAGE_LAYOUT_GENERAL}};
}

void images(const char* shader) {
  constexpr auto kImage = VK_DESCRIPTOR_TYPE_STORAGE_IMAGE;
  Gpu gpu;
  const Buffer upload = host_buffer(gpu, "upload", ramp(0), VK_BUFFER_USAGE_TRANSFER_SRC_BIT);
  const Buffer download = host_buffer(gpu, "download", filled(0), VK_BUFFER_USAGE_TRANSFER_DST_BIT);
  const Kernel kernel = make_kernel(gpu, shader, spirv(shader), {.sets = {bindings(2, kImage)}});
  Commands commands(gpu);
  const Image source = make_image(gpu, commands, "source", VK_FORMAT_R32_SFLOAT, VK_IMAGE_USAGE_TRANSFER_DST_BIT);
  const Image target = make_image(gpu, commands, "target", VK_FORMAT_R8G8B8A8_UINT, VK_IMAGE_USAGE_TRANSFER_SRC_BIT);
  const VkDescriptorImageInfo descriptors[] = {source.descriptor, target.descriptor};
  const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = empty_set(gpu, kernel.sets[0]),
                                   .descriptorCount = count_of(descriptors),
                                   .descriptorType = kImage,
                                   .pImageInfo = descriptors};
  vkUpdateDescriptorSets(gpu.device, 1, &write, 0, nullptr);
  const VkBufferImageCopy region{.imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1}, .imageExtent = kImageSize};
  vkCmdCopyBufferToImage(commands, upload.handle, source.handle, VK_IMAGE_LAYOUT_GENERAL, 1, &region);
  commands.barrier();
  commands.bind(kernel);
  commands.bind_set(write.dstSet);
  commands.dispatch(kImageSize.width, kImageSize.height);
  vkCmdCopyImageToBuffer(commands, target.handle, VK_IMAGE_LAYOUT_GENERAL, download.handle, 1, &region);
  commands.barrier();
  commands.run();
  print(download);
}

}  // namespace

Scenarios binding_scenarios() {
  return {{"rollover", rollover},
          {"copied", copied},
          {"template", from_template},
          {"pushed", [] { pushed(false); }},
          {"pushed_template", [] { pushed(true); }},
          {"dynamic_offsets", dynamic_offsets},
          {"arrays", arrays},
          {"rewritten", rewritten},
          {"addresses", addresses},
          {"images", [] { images("images"); }},
          {"next_texel", [] { images("next_texel"); }}};
}

}  // namespace wg::kit
