// What goes into a command buffer: dispatches, copies, labels, constants and code.
#include <array>
#include <chrono>
#include <cstdio>

#include "tests/capture/recorders/vulkan/scenarios/scenario.h"

namespace wg::kit {
namespace {

void add_and_mark(uint32_t api) {
  Gpu gpu({.api = api});
  const Buffer source = host_buffer(gpu, "source", ramp(0));
  const Buffer target = host_buffer(gpu, "target", filled(-1));
  const Buffer cells = host_buffer(gpu, "cells", filled(0));
  Commands commands(gpu);
  commands.bind(make_kernel(gpu, "add", 2), {source, target});
  commands.push(100.F);
  commands.dispatch(kGroups);
  commands.bind(make_kernel(gpu, "mark", 1), {cells});
  commands.dispatch(1, 2, 3);
  commands.run();
  print(target);
  print(cells);
}

void base() {
  // NVIDIA's cache of compiled shaders ignores the flag below, and other scenarios compile this one without it.
  setenv("__GL_SHADER_DISK_CACHE", "0", 1);
  Gpu gpu;
  const Buffer cells = host_buffer(gpu, "cells", filled(0));
  Commands commands(gpu);
  commands.bind(
      make_kernel(gpu, "mark", spirv("mark"), {.sets = {bindings(1)}, .flags = VK_PIPELINE_CREATE_DISPATCH_BASE_BIT}),
      {cells});
  vkCmdDispatchBase(commands, 1, 2, 3, 2, 1, 1);
  commands.barrier();
  commands.run();
  print(cells);
}

void indirect() {
  Gpu gpu;
  const Buffer grid = device_buffer(gpu, "grid", 8, VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT);
  const Buffer cells = host_buffer(gpu, "cells", filled(0));
  const Kernel plan = make_kernel(gpu, "plan", 1);
  const Kernel mark = make_kernel(gpu, "mark", 1);
  Commands commands(gpu);
  for (const std::array<uint32_t, 3>& size : {std::array{3U, 1U, 1U}, std::array{1U, 2U, 2U}}) {
    commands.bind(plan, {grid});
    commands.push(size);
    commands.dispatch(1);
    commands.bind(mark, {cells});
    vkCmdDispatchIndirect(commands, grid.handle, 16);
    commands.barrier();
  }
  commands.run();
  print(cells);
}

// The kernel's buffers are the device's own, and its input cannot be the source of a copy.
void copies() {
  Gpu gpu;
  const Buffer upload = host_buffer(gpu, "upload", ramp(0), VK_BUFFER_USAGE_TRANSFER_SRC_BIT);
  const Buffer weights = device_buffer(gpu, "weights", kBlock, VK_BUFFER_USAGE_TRANSFER_DST_BIT);
  const Buffer result =
      device_buffer(gpu, "result", kBlock, VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT);
  const Buffer download = host_buffer(gpu, "download", filled(0), VK_BUFFER_USAGE_TRANSFER_DST_BIT);
  Commands commands(gpu);
  commands.copy(upload, weights, {0, 0, kBlockBytes});
  vkCmdFillBuffer(commands, result.handle, 0, VK_WHOLE_SIZE, 0x40000000);  // 2.0
  commands.barrier();
  commands.bind(make_kernel(gpu, "add", 2), {weights, result});
  commands.push(7.F);
  commands.dispatch(kGroups);
  commands.copy(result, download, {64, 0, 128});
  commands.run();
  print(download);
}

// A command that the layer has no hook of its own for.
void unrecorded() {
  Gpu gpu;
  VkImage image = gpu.make(vkCreateImage, vkDestroyImage,
                           {.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                            .imageType = VK_IMAGE_TYPE_2D,
                            .format = VK_FORMAT_D16_UNORM,
                            .extent = {4, 4, 1},
                            .mipLevels = 1,
                            .arrayLayers = 1,
                            .samples = VK_SAMPLE_COUNT_1_BIT,
                            .usage = VK_IMAGE_USAGE_TRANSFER_DST_BIT});
  VkMemoryRequirements needs;
  vkGetImageMemoryRequirements(gpu.device, image, &needs);
  check(vkBindImageMemory(gpu.device, image, gpu.allocate(needs, 0), 0), "binding memory");
  const VkImageMemoryBarrier to_general{.sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                        .dstAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                                        .newLayout = VK_IMAGE_LAYOUT_GENERAL,
                                        .image = image,
                                        .subresourceRange = {VK_IMAGE_ASPECT_DEPTH_BIT, 0, 1, 0, 1}};
  Commands commands(gpu);
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, nullptr, 0,
                       nullptr, 1, &to_general);
  const VkClearDepthStencilValue value{};
  vkCmdClearDepthStencilImage(commands, image, VK_IMAGE_LAYOUT_GENERAL, &value, 1, &to_general.subresourceRange);
  const Counter counter(gpu);
  counter.bump(commands, 1);
  commands.run();
  commands.run();
  print(counter.data);
}

void labels() {
  Gpu gpu;
  const Counter counter(gpu);
  Commands first(gpu);
  counter.bump(first, 1);
  first.open_label("outer");
  counter.bump(first, 2);
  first.open_label("it's \"inner\"");
  counter.bump(first, 4);
  counter.bump(first, 8);
  first.close_label();
  first.run();
  // A label may end in a later command buffer, and a queue's need never end.
  Commands second(gpu);
  counter.bump(second, 16);
  second.close_label();
  second.run();
  const VkDebugUtilsLabelEXT label{.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, .pLabelName = "endless"};
  WG_EXTENSION(gpu, vkQueueBeginDebugUtilsLabelEXT)(gpu.queues[0].handle, &label);
  Commands third(gpu);
  counter.bump(third, 32);
  third.run();
  print(counter.data);
}

// Three shaders, of which the first is built twice, in either order.
void unnamed(bool reversed) {
  Gpu gpu;
  const Buffer data = host_buffer(gpu, "", ramp(0));
  const std::vector<std::string> shaders{"bump", "mark", "poke", "bump"};
  std::vector<Kernel> kernels(shaders.size());
  for (size_t made = 0; made < shaders.size(); ++made) {
    const size_t i = reversed ? shaders.size() - 1 - made : made;
    kernels[i] = make_kernel(gpu, "", spirv(shaders[i]), {.sets = {bindings(1)}});
  }
  Commands commands(gpu);
  for (const Kernel& kernel : kernels) {
    commands.bind(kernel, {data});
    commands.push(std::array{0U, 0U});
    commands.dispatch(1);
  }
  commands.run();
  print(data);
}

void constants() {
  struct Arguments {
    uint32_t count;
    int32_t shift;
    float bias;
  };
  Gpu gpu;
  const Buffer data = host_buffer(gpu, "data", ramp(0));
  const auto specialised = [&](int32_t width, int32_t factor) {
    return make_kernel(gpu, "scale", spirv("constants"), {.sets = {bindings(1)}, .constants = {width, factor}});
  };
  Commands commands(gpu);
  commands.bind(specialised(8, 3), {data});
  commands.push(Arguments{64, -5, 0.5F});
  commands.dispatch(8);
  // The set and the other push constants outlast the pipeline.
  commands.bind(specialised(32, 2));
  commands.push(0.25F, offsetof(Arguments, bias));
  commands.dispatch(2);
  commands.run();
  print(data);
}

// Validation is off, since it knows no more of such code than our own libraries do.
void run_patched(const std::function<void(std::vector<uint32_t>&)>& patch) {
  Gpu gpu({.validation = false});
  std::vector<uint32_t> code = spirv("subtract");
  patch(code);
  const Buffer left = host_buffer(gpu, "left", ramp(101));
  const Buffer right = host_buffer(gpu, "right", filled(1));
  const Buffer target = host_buffer(gpu, "target", filled(-1));
  Commands commands(gpu);
  commands.bind(make_kernel(gpu, "subtract", code, {.sets = {bindings(3)}}), {left, right, target});
  commands.dispatch(kGroups);
  commands.run();
  if (target.floats[1] != 101) throw Unsupported("the driver took the code, but did not run it");
  print(target);
}

// In a function that nothing calls, which a driver may never read.
void add_unknown_opcode(std::vector<uint32_t>& code) {
  enum : uint32_t { kFunction = 54, kFunctionEnd = 56, kLabel = 248, kReturn = 253, kUnknown = 0xfff0 };
  const auto word = [](uint32_t length, uint32_t opcode) { return length << 16 | opcode; };
  size_t main = 5;
  while (code.at(main) != word(5, kFunction)) main += code[main] >> 16;
  const uint32_t id = code[3];
  code[3] += 2;
  code.insert(code.end(), {word(5, kFunction), code[main + 1], id, 0, code[main + 4], word(2, kLabel), id + 1,
                           word(1, kUnknown), word(1, kReturn), word(1, kFunctionEnd)});
}

// Prints the host's clock around each of three passes, of unlike lengths.
void host_clock() {
  constexpr uint32_t kManyGroups = 60000;
  Gpu gpu;
  const Buffer data = host_buffer(gpu, "data", filled(0, size_t{kManyGroups} * 16));
  const Kernel kernel = make_kernel(gpu, "bump", 1);
  const auto print_time = [] {
    const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
    std::fprintf(stderr, "clock %lld\n", static_cast<long long>(now.count()));
  };
  for (const uint32_t groups : {1U, kManyGroups, 1U}) {
    Commands commands(gpu);
    commands.bind(kernel, {data});
    commands.push(1.F);
    commands.dispatch(groups);
    print_time();
    commands.run();
    print_time();
  }
  print(data);
}

void own_queries() {
  Gpu gpu;
  const Counter counter(gpu);
  VkQueryPool pool = gpu.make(
      vkCreateQueryPool, vkDestroyQueryPool,
      {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = 2});
  Commands commands(gpu);
  vkCmdResetQueryPool(commands, pool, 0, 2);
  vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, pool, 0);
  counter.bump(commands, 1);
  vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, 1);
  commands.run();
  uint64_t ticks[2];
  check(vkGetQueryPoolResults(gpu.device, pool, 0, 2, sizeof ticks, ticks, 8, VK_QUERY_RESULT_64_BIT), "reading times");
  std::puts(ticks[0] <= ticks[1] ? "in order" : "out of order");
  print(counter.data);
}

// Wrong on purpose: two copies write the same bytes, with no barrier between them.
void hazard() {
  Gpu gpu;
  const Counter counter(gpu);
  const Buffer from = host_buffer(gpu, "from", ramp(0), VK_BUFFER_USAGE_TRANSFER_SRC_BIT);
  const Buffer to = host_buffer(gpu, "to", filled(0), VK_BUFFER_USAGE_TRANSFER_DST_BIT);
  Commands commands(gpu);
  counter.bump(commands, 1);
  const VkBufferCopy region{0, 0, kBlockBytes};
  vkCmdCopyBuffer(commands, from.handle, to.handle, 1, &region);
  commands.copy(from, to, region);
  commands.run();
}

}  // namespace

Scenarios command_scenarios() {
  return {{"direct", [] { add_and_mark(VK_API_VERSION_1_2); }},
          {"vulkan_1_0", [] { add_and_mark(VK_API_VERSION_1_0); }},
          {"base", base},
          {"indirect", indirect},
          {"copies", copies},
          {"labels", labels},
          {"unrecorded", unrecorded},
          {"unnamed", [] { unnamed(false); }},
          {"unnamed_reversed", [] { unnamed(true); }},
          {"constants", constants},
          {"newer_version", [] { run_patched([](std::vector<uint32_t>& code) { code[1] = 0x00010900; }); }},
          {"unknown_opcode", [] { run_patched(add_unknown_opcode); }},
          {"clock", host_clock},
          {"own_queries", own_queries},
          {"hazard", hazard}};
}

}  // namespace wg::kit
