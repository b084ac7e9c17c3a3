// Ways to bind a kernel and its buffers, which are large enough for the layer to dispatch kernels of its own between
// the passes. Each adds 1 three times, from the first block of an arena to its second, third and fourth.
#include "tests/capture/recorders/vulkan/scenarios/scenario.h"

namespace wg::kit {
namespace {

constexpr VkPipelineBindPoint kPoint = VK_PIPELINE_BIND_POINT_COMPUTE;
constexpr VkShaderStageFlagBits kStage = VK_SHADER_STAGE_COMPUTE_BIT;
constexpr VkDeviceSize kStepBytes = VkDeviceSize{9} << 18;

struct Steps {
  explicit Steps(const Needs& needs, VkBufferUsageFlags usage = 0)
      : gpu(needs), arena(host_buffer(gpu, "arena", ramp(0, 4 * kStepBytes / sizeof(float)), usage)) {}

  Range step(uint32_t index) const { return {arena.handle, index * kStepBytes, kStepBytes}; }

  // The kernel and its argument are given only once.
  void run(const std::function<void(uint32_t)>& bind_target) {
    commands.push(1.F);
    for (uint32_t target = 1; target <= 3; ++target) {
      bind_target(target);
      commands.dispatch(kGroups);
    }
    commands.run();
    print(arena);
  }

  Gpu gpu;
  Buffer arena;
  Commands commands{gpu};
};

void large_dynamic() {
  constexpr auto kDynamic = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC;
  Steps job({});
  const Kernel kernel = make_kernel(job.gpu, "add", spirv("add"), {.sets = {bindings(2, kDynamic)}});
  VkDescriptorSet set = empty_set(job.gpu, kernel.sets[0]);
  fill_set(job.gpu, set, {job.step(0), job.step(0)}, kDynamic);
  // A second set of an earlier kernel's, which must not be bound again after the first.
  const Kernel earlier = make_kernel(job.gpu, "earlier", spirv("add"), {.sets = {bindings(2), bindings(1)}});
  VkDescriptorSet unused = empty_set(job.gpu, earlier.sets[1]);
  job.commands.bind(earlier);
  job.commands.bind_set(unused, 1);
  job.commands.bind(kernel);
  job.run([&](uint32_t target) { job.commands.bind_set(set, 0, {0, static_cast<uint32_t>(target * kStepBytes)}); });
}

void large_pushed() {
  Steps job({.extensions = {VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME}});
  const Kernel kernel =
      make_kernel(job.gpu, "add", spirv("add"),
                  {.sets = {bindings(2)}, .set_flags = VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR});
  const auto push = [&](uint32_t binding, const Range& range) {
    const VkWriteDescriptorSet write = set_write(VK_NULL_HANDLE, binding, {&range, 1});
    WG_EXTENSION(job.gpu, vkCmdPushDescriptorSetKHR)(job.commands, kPoint, kernel.layout, 0, 1, &write);
  };
  job.commands.bind(kernel);
  push(0, job.step(0));
  job.run([&](uint32_t target) { push(1, job.step(target)); });
}

template <typename Function>
Function device_function(const Gpu& gpu, const char* name) {
  return reinterpret_cast<Function>(vkGetDeviceProcAddr(gpu.device, name));
}

// The extension is newer than Debian 12's headers and validation layer.
void shader_object() {
  struct {
    uint32_t type = 1000482000;
    void* next = nullptr;
    VkBool32 shader_object = VK_TRUE;
  } features;
  Steps job(
      {.api = VK_API_VERSION_1_3, .validation = false, .extensions = {"VK_EXT_shader_object"}, .features = &features});
  const Kernel replaced = make_kernel(job.gpu, "replaced", spirv("bump"), {.sets = {bindings(2)}});
  const std::vector<uint32_t> code = spirv("add");
  const VkPushConstantRange range{kStage, 0, kPushConstantBytes};
  const struct {
    uint32_t type;
    void* next;
    uint32_t flags, stage, next_stage, is_spirv;
    size_t code_bytes;
    const void* code;
    const char* entry;
    uint32_t set_count;
    const VkDescriptorSetLayout* sets;
    uint32_t range_count;
    const VkPushConstantRange* ranges;
    void* constants;
  } info{1000482002,           nullptr, 0,     kStage, 0, 1, code.size() * 4, code.data(), "main", 1,
         replaced.sets.data(), 1,       &range};
  using Create = VkResult (*)(VkDevice, uint32_t, const void*, const void*, void**);
  using Bind = void (*)(VkCommandBuffer, uint32_t, const VkShaderStageFlagBits*, void**);
  using Destroy = void (*)(VkDevice, void*, const void*);
  void* shader = nullptr;
  check(device_function<Create>(job.gpu, "vkCreateShadersEXT")(job.gpu.device, 1, &info, nullptr, &shader),
        "making a shader");
  job.commands.bind(replaced);
  device_function<Bind>(job.gpu, "vkCmdBindShadersEXT")(job.commands, 1, &kStage, &shader);
  job.run([&](uint32_t target) {
    VkDescriptorSet set = empty_set(job.gpu, replaced.sets[0]);
    fill_set(job.gpu, set, {job.step(0), job.step(target)});
    job.commands.bind_set(set);
  });
  device_function<Destroy>(job.gpu, "vkDestroyShaderEXT")(job.gpu.device, shader, nullptr);
}

void descriptor_buffer() {
  constexpr VkBufferUsageFlags kAddress = VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  constexpr VkBufferUsageFlags kUsage =
      kAddress | VK_BUFFER_USAGE_RESOURCE_DESCRIPTOR_BUFFER_BIT_EXT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;
  constexpr VkDeviceSize kSetBytes = 1024;
  VkPhysicalDeviceDescriptorBufferFeaturesEXT features{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DESCRIPTOR_BUFFER_FEATURES_EXT, .descriptorBuffer = VK_TRUE};
  Steps job({.api = VK_API_VERSION_1_3,
             .extensions = {VK_EXT_DESCRIPTOR_BUFFER_EXTENSION_NAME},
             .addresses = true,
             .features = &features},
            kAddress);
  Gpu& gpu = job.gpu;
  VkPhysicalDeviceDescriptorBufferPropertiesEXT sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DESCRIPTOR_BUFFER_PROPERTIES_EXT};
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &sizes};
  vkGetPhysicalDeviceProperties2(gpu.physical, &properties);
  const Kernel kernel = make_kernel(gpu, "add", spirv("add"),
                                    {.sets = {bindings(2)},
                                     .set_flags = VK_DESCRIPTOR_SET_LAYOUT_CREATE_DESCRIPTOR_BUFFER_BIT_EXT,
                                     .flags = VK_PIPELINE_CREATE_DESCRIPTOR_BUFFER_BIT_EXT});
  const Buffer descriptors = host_buffer(gpu, "descriptors", filled(0, kSetBytes), kUsage);
  const auto describe = [&](VkDeviceSize set_offset, uint32_t binding, const Range& range) {
    VkDeviceSize offset = 0;
    WG_EXTENSION(gpu, vkGetDescriptorSetLayoutBindingOffsetEXT)(gpu.device, kernel.sets[0], binding, &offset);
    const VkDescriptorAddressInfoEXT place{VK_STRUCTURE_TYPE_DESCRIPTOR_ADDRESS_INFO_EXT, nullptr,
                                           address_of(gpu, range.buffer) + range.offset, range.range};
    const VkDescriptorGetInfoEXT info{VK_STRUCTURE_TYPE_DESCRIPTOR_GET_INFO_EXT,
                                      nullptr,
                                      VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                      {.pStorageBuffer = &place}};
    float* bytes = &descriptors.floats[(set_offset + offset) / sizeof(float)];
    WG_EXTENSION(gpu, vkGetDescriptorEXT)(gpu.device, &info, sizes.storageBufferDescriptorSize, bytes);
  };
  const VkDescriptorBufferBindingInfoEXT bound{VK_STRUCTURE_TYPE_DESCRIPTOR_BUFFER_BINDING_INFO_EXT, nullptr,
                                               address_of(gpu, descriptors.handle), kUsage};
  job.commands.bind(kernel);
  WG_EXTENSION(gpu, vkCmdBindDescriptorBuffersEXT)(job.commands, 1, &bound);
  job.run([&](uint32_t target) {
    const VkDeviceSize offset = target * kSetBytes;
    describe(offset, 0, job.step(0));
    describe(offset, 1, job.step(target));
    const uint32_t buffer = 0;
    WG_EXTENSION(gpu, vkCmdSetDescriptorBufferOffsetsEXT)(job.commands, kPoint, kernel.layout, 0, 1, &buffer, &offset);
  });
}

// Twelve numbered steps of two passes, the second of them under a label. The nth pass adds n.
void steps(bool is_recorded_ahead) {
  Gpu gpu;
  const Counter counter(gpu);
  std::vector<Commands> all;
  for (int step = 1; step <= 12; ++step) {
    const VkCommandBufferUsageFlags once = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT;
    Commands& commands = all.emplace_back(gpu, Commands::Options{.usage = is_recorded_ahead ? 0 : once});
    commands.open_label(("step " + std::to_string(step)).c_str());
    counter.bump(commands, static_cast<float>(2 * step - 1));
    commands.open_label(step % 6 == 0 ? "evaluate" : "train");
    counter.bump(commands, static_cast<float>(2 * step));
    commands.close_label();
    commands.close_label();
    if (!is_recorded_ahead) commands.run();
  }
  for (Commands& commands : all) {
    if (is_recorded_ahead) commands.run();
  }
  print(counter.data);
}

}  // namespace

Scenarios state_scenarios() {
  return {{"large_dynamic", large_dynamic}, {"large_pushed", large_pushed},
          {"shader_object", shader_object}, {"descriptor_buffer", descriptor_buffer},
          {"steps", [] { steps(false); }},  {"steps_recorded_ahead", [] { steps(true); }}};
}

}  // namespace wg::kit
