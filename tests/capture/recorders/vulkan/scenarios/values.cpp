// What passes write: element types, changed bytes, NaN and Inf, and more bytes than are wanted.
#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "tests/capture/recorders/vulkan/scenarios/scenario.h"

namespace wg::kit {
namespace {

constexpr size_t kMebibyteOfFloats = size_t{1} << 18;

void types() {
  Gpu gpu;
  const Buffer buffers[] = {host_buffer(gpu, "", filled(0, 16)), host_buffer(gpu, "", filled(0, 16)),
                            host_buffer(gpu, "", filled(0))};
  Commands commands(gpu);
  commands.bind(make_kernel(gpu, "types", 3), {buffers[0], buffers[1], buffers[2]});
  commands.dispatch(1);
  commands.run();
  for (const Buffer& buffer : buffers) print(buffer);
}

struct Poke {
  uint32_t first;
  float value;
  uint32_t count;
};

// Each pass is bound to all of a 16 MiB arena, which is full of old NaNs but for its first block, and writes a little.
void poke_arena(const std::vector<Poke>& pokes) {
  Gpu gpu;
  const Buffer arena = host_buffer(gpu, "arena", filled(NAN, 16 * kMebibyteOfFloats));
  std::ranges::fill(arena.floats.first(kBlock), 0.F);
  Commands commands(gpu);
  commands.bind(make_kernel(gpu, "poke", 1), {arena});
  for (const Poke& poke : pokes) {
    commands.push(poke);
    commands.dispatch(poke.count);
  }
  commands.run();
  print(arena);
}

// The second of three passes writes the value.
void write_second(float value) { poke_arena({{0, 0.1F, 8}, {20, value, 3}, {3000000, 0.1F, 100}}); }

// Five passes, of two kernels, each of which adds to what the last one wrote.
void chain(float third_addend) {
  Gpu gpu;
  const Buffer buffers[] = {host_buffer(gpu, "ping", ramp(0)), host_buffer(gpu, "pong", filled(0))};
  const auto named = [&](const char* name) { return make_kernel(gpu, name, spirv("add"), {.sets = {bindings(2)}}); };
  const Kernel kernels[] = {named("forth"), named("back")};
  Commands commands(gpu);
  for (size_t i = 0; i < 5; ++i) {
    if (i == 4) commands.open_label("last step");
    commands.bind(kernels[i % 2], {buffers[i % 2], buffers[1 - i % 2]});
    commands.push(i == 2 ? third_addend : 1.F);
    commands.dispatch(kGroups);
  }
  commands.close_label();
  commands.run();
  print(buffers[1]);
}

// Each submit has one pass, and between them the buffers are written in several ways. Only `given` is mapped.
void submit_after_submit() {
  constexpr size_t kFloats = 3 * kMebibyteOfFloats;
  Gpu gpu;
  const Buffer weights = device_buffer(gpu, "weights", kFloats, VK_BUFFER_USAGE_TRANSFER_DST_BIT);
  const Buffer sums = device_buffer(gpu, "sums", kFloats, VK_BUFFER_USAGE_TRANSFER_DST_BIT);
  const Buffer given = host_buffer(gpu, "given", filled(50, kFloats));
  const Kernel kernel = make_kernel(gpu, "add", 2);
  const auto fill = [&](const Buffer& buffer, float value, VkDeviceSize size, const Commands::Options& options) {
    Commands commands(gpu, options);
    vkCmdFillBuffer(commands, buffer.handle, 0, size, std::bit_cast<uint32_t>(value));
    commands.barrier();
    commands.run();
  };
  const auto add = [&](const Buffer& from, const Buffer& to) {
    Commands commands(gpu);
    commands.bind(kernel, {from, to});
    commands.push(1.F);
    commands.dispatch(kGroups);
    commands.run();
    return commands;
  };
  fill(weights, 10, VK_WHOLE_SIZE, {});
  fill(sums, 0, VK_WHOLE_SIZE, {});
  Commands first = add(weights, sums);
  first.run();
  fill(weights, 20, sizeof(float), {});
  first.run();
  add(sums, weights);
  first.run();
  fill(weights, 30, sizeof(float), {.usage = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT});
  first.run();
  Commands mapped = add(given, sums);
  given.floats[0] = 60;
  mapped.run();
  add(sums, given);
  print(given);
}

struct Loop {
  const char* shader;
  float argument;
  std::vector<float> source = ramp(0);
  std::vector<float> target = filled(0, 4 * kBlock);
};

std::vector<float> padded(std::vector<float> values, float padding) {
  if (is_large) values.resize(9 * kMebibyteOfFloats / 4, padding);
  return values;
}

// Three equal passes over a block. Only the first changes anything.
std::function<void()> three_passes(const Loop& loop) {
  return [loop] {
    Gpu gpu;
    const Buffer source = host_buffer(gpu, "source", padded(loop.source, 0));
    const Buffer target = host_buffer(gpu, "target", padded(loop.target, loop.target.back()));
    Commands commands(gpu);
    commands.bind(make_kernel(gpu, loop.shader, 2), {source, target});
    commands.push(loop.argument);
    for (int i = 0; i < 3; ++i) commands.dispatch(kGroups);
    commands.run();
    print(target);
  };
}

std::vector<float> ramp_with(float value) {
  std::vector<float> values = ramp(0);
  values[20] = value;
  return values;
}

// One pass makes a NaN, and two more add to it. A copy lies between those.
void hand_on() {
  Gpu gpu;
  const auto block = [&](const char* name) {
    return host_buffer(gpu, name, ramp(0), VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT);
  };
  const Buffer buffers[] = {block("a"), block("b"), block("c"), block("d"), block("e")};
  const Kernel add = make_kernel(gpu, "add", 2);
  Commands commands(gpu);
  const auto run = [&](const Kernel& kernel, size_t from) {
    commands.bind(kernel, {buffers[from], buffers[from + 1]});
    commands.push(20.F);
    commands.dispatch(kGroups);
  };
  run(make_kernel(gpu, "sign", 2), 0);
  run(add, 1);
  commands.copy(buffers[2], buffers[3], {0, 0, kBlockBytes});
  run(add, 3);
  commands.run();
  print(buffers[4]);
}

// Both shaders read slot 0 and write slot 1. "sign" makes a NaN of the element 20, and "clamp_below" drops it.
void run_step(Gpu& gpu, Commands& commands, const char* shader, const Buffer& from, const Buffer& to) {
  commands.bind(make_kernel(gpu, "step", spirv(shader), {.sets = {bindings(2)}}), {from, to});
  commands.push(20.F);
  commands.dispatch(kGroups);
}

void drop_nan(bool is_mapped) {
  Gpu gpu;
  const Buffer middle = is_mapped ? host_buffer(gpu, "middle", filled(0)) : device_buffer(gpu, "middle", kBlock);
  Commands commands(gpu);
  run_step(gpu, commands, "sign", host_buffer(gpu, "source", ramp(0)), middle);
  run_step(gpu, commands, "clamp_below", middle, host_buffer(gpu, "target", filled(0)));
  commands.run();
}

// The second pass gets its NaN from the host, and has nothing to do with the first.
void make_and_give_nan() {
  Gpu gpu;
  Commands commands(gpu);
  run_step(gpu, commands, "sign", host_buffer(gpu, "source", ramp(0)), device_buffer(gpu, "made", kBlock));
  run_step(gpu, commands, "add", host_buffer(gpu, "given", ramp_with(NAN)), host_buffer(gpu, "target", filled(0)));
  commands.run();
}

// One pass writes a buffer, and the next reads it as the second half of another, in memory that is never mapped.
void alias_nan() {
  constexpr VkDeviceSize kHalf = 65536;
  Gpu gpu;
  const auto make = [&](VkDeviceSize size) {
    return Buffer{gpu.make(
        vkCreateBuffer, vkDestroyBuffer,
        {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size, .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT})};
  };
  const Buffer part = make(kBlockBytes);
  const Buffer whole = make(kHalf + kBlockBytes);
  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(gpu.device, whole.handle, &needs);
  needs.size = 2 * kHalf;
  VkDeviceMemory memory = gpu.allocate(needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0);
  vkBindBufferMemory(gpu.device, whole.handle, memory, 0);
  vkBindBufferMemory(gpu.device, part.handle, memory, kHalf);
  Commands commands(gpu);
  run_step(gpu, commands, "sign", host_buffer(gpu, "source", ramp(0)), part);
  commands.bind(make_kernel(gpu, "add", 2),
                {Range{whole.handle, kHalf, kBlockBytes}, host_buffer(gpu, "target", filled(0))});
  commands.dispatch(kGroups);
  commands.run();
}

// Two passes that scale a ramp, each into a buffer of its own. In fp16 the second overflows, and a third pass follows.
void scale_twice(bool in_fp16) {
  Gpu gpu;
  const Buffer source = host_buffer(gpu, "source", ramp(0));
  Commands commands(gpu);
  for (const float factor : {0.1F, 2000.F}) {
    const Buffer target = host_buffer(gpu, "target", filled(0, in_fp16 ? kBlock : 2 * kBlock));
    commands.bind(make_kernel(gpu, in_fp16 ? "scale_to_fp16" : "scale_to_fp32", 2), {source, target});
    commands.push(factor);
    commands.dispatch(kGroups);
  }
  if (in_fp16) Counter(gpu).bump(commands, 1);
  commands.run();
}

}  // namespace

void bump_noise() {
  Gpu gpu;
  std::vector<float> values(kMebibyteOfFloats);
  std::ranges::generate(values, [random = std::mt19937(1)]() mutable { return static_cast<float>(random() >> 9); });
  values[0] = -1000;
  const Buffer data = host_buffer(gpu, "noise", values);
  const Kernel kernel = make_kernel(gpu, "bump", 1);
  for (int i = 0; i < 16; ++i) {
    Commands commands(gpu);
    commands.bind(kernel, {data});
    commands.push(1.F);
    commands.dispatch(kMebibyteOfFloats / 16);
    commands.run();
  }
  print(data);
}

enum class FirstWrite { None, Fill, Query };

void add_to_new_buffer(FirstWrite first) {
  Gpu gpu;
  const Buffer sums = device_buffer(gpu, "sums", kBlock, VK_BUFFER_USAGE_TRANSFER_DST_BIT);
  Commands commands(gpu);
  if (first == FirstWrite::Fill) vkCmdFillBuffer(commands, sums.handle, 0, VK_WHOLE_SIZE, 0);
  if (first == FirstWrite::Query) {
    VkQueryPool pool = gpu.make(
        vkCreateQueryPool, vkDestroyQueryPool,
        {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, .queryType = VK_QUERY_TYPE_TIMESTAMP, .queryCount = 1});
    vkCmdResetQueryPool(commands, pool, 0, 1);
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, pool, 0);
    vkCmdCopyQueryPoolResults(commands, pool, 0, 1, sums.handle, 0, 4, VK_QUERY_RESULT_WAIT_BIT);
  }
  commands.barrier();
  commands.bind(make_kernel(gpu, "bump", 1), {sums});
  commands.push(1.F);
  commands.dispatch(kGroups);
  commands.run();
}

Scenarios value_scenarios() {
  return {{"types", types},
          {"stale_nan", [] { write_second(0.1F); }},
          {"written_nan", [] { write_second(NAN); }},
          {"written_inf", [] { write_second(INFINITY); }},
          {"written_minus_inf", [] { write_second(-INFINITY); }},
          {"unchanged",
           [] {
             poke_arena({{0, 0.F, 8}});
           }},
          {"uncleared", [] { add_to_new_buffer(FirstWrite::None); }},
          {"cleared", [] { add_to_new_buffer(FirstWrite::Fill); }},
          {"queried", [] { add_to_new_buffer(FirstWrite::Query); }},
          {"chain", [] { chain(1); }},
          {"chain_altered", [] { chain(50); }},
          {"loop_nan", three_passes({"sign", 20})},
          {"loop_nan_elsewhere", three_passes({"sign", 30})},
          {"loop_nan_as_uint", three_passes({"root_as_uint", 5})},
          {"loop_nan_as_fp8", three_passes({"root_as_fp8", 5})},
          {"loop_nan_in_struct", three_passes({"rays", 20})},
          {"loop_overflow", three_passes({"scale_to_fp16", 2000})},
          {"loop_negative_overflow", three_passes({"scale_to_fp16", -2000})},
          {"loop_near_limit", three_passes({"scale_to_fp16", 1000})},
          {"loop_sound_struct", three_passes({"rays", -1})},
          {"loop_log_of_zero", three_passes({"log_past_max", 0})},
          {"loop_added_mask", three_passes({"added_mask", 1})},
          {"loop_log_mask", three_passes({"computed_mask", 0})},
          {"loop_lowest_mask", three_passes({"computed_mask", 1})},
          {"loop_masked_overflow", three_passes({"masked_overflow", -1e6})},
          {"loop_mask", three_passes({"causal_mask", 1})},
          {"loop_given_mask", three_passes({"add", 1, ramp_with(-INFINITY)})},
          {"loop_stale_tail", three_passes({"add", 1, ramp(0), filled(NAN, 4 * kBlock)})},
          {"loop_given_nan", three_passes({"add", 1, ramp_with(NAN)})},
          {"loop_absorbed_nan", three_passes({"clamp_below", 1, ramp_with(NAN)})},
          {"submit_after_submit", submit_after_submit},
          {"handed_on", hand_on},
          {"dropped_mapped_nan", [] { drop_nan(true); }},
          {"dropped_device_nan", [] { drop_nan(false); }},
          {"made_and_given_nan", make_and_give_nan},
          {"aliased_nan", alias_nan},
          {"scale_in_fp32", [] { scale_twice(false); }},
          {"scale_in_fp16", [] { scale_twice(true); }},
          {"noise", bump_noise}};
}

}  // namespace wg::kit
