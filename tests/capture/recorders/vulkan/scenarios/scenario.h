// A scenario is a small Vulkan program that uses one mechanism, and prints its results.
#pragma once

#include <functional>
#include <map>

#include "tests/capture/recorders/vulkan/kit/objects.h"
#include "tests/capture/recorders/vulkan/kit/values.h"

namespace wg::kit {

using Scenarios = std::map<std::string, std::function<void()>>;

Scenarios command_scenarios();
Scenarios submission_scenarios();
Scenarios binding_scenarios();
Scenarios lifetime_scenarios();
Scenarios value_scenarios();
Scenarios state_scenarios();
Scenarios process_scenarios();
Scenarios growth_scenarios();

// Set by "large" after a scenario's name. Loops then have buffers of which `--buffers stats` copies nothing.
extern bool is_large;

constexpr VkDeviceSize kBlockBytes = kBlock * sizeof(float);
// Workgroups of 16 that cover a block.
constexpr uint32_t kGroups = kBlock / 16;

// A hash of its bytes, which must be the same with and without recording.
void print(const Buffer& buffer);

// Sixteen submissions, each of which adds 1 to a mebibyte that compresses badly and whose least value starts at -1000.
void bump_noise();

// A buffer that starts as ramp(0), and a kernel that adds to it in place.
struct Counter {
  explicit Counter(Gpu& gpu, const std::string& name = "data")
      : data(host_buffer(gpu, name, ramp(0))), kernel(make_kernel(gpu, "bump", 1)) {}

  void bump(Commands& commands, float addend) const {
    commands.bind(kernel, {data});
    commands.push(addend);
    commands.dispatch(kGroups);
  }

  Buffer data;
  Kernel kernel;
};

}  // namespace wg::kit
