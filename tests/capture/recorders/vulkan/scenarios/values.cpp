// What passes write: element types, changed bytes, NaN and Inf, and more bytes than are wanted.
#include <algorithm>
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
          {"chain", [] { chain(1); }},
          {"chain_altered", [] { chain(50); }},
          {"noise", bump_noise}};
}

}  // namespace wg::kit
