// The program that vulkan_overhead.py measures: rounds of 1,000 distinct tiny dispatches, each followed by a barrier.
// Usage: vulkan_overhead ROUNDS plain|stamped|resubmitted. It prints each dispatch's costs as JSON.
// With ROUNDS stream|stream_fp16 PASSES MIB, a round is that many passes which each read and write that much memory.
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <fstream>

#include "tests/capture/recorders/vulkan/kit/objects.h"

namespace wg::kit {
namespace {

constexpr uint32_t kSets = 8;
constexpr int kWarmUpRounds = 10;

double now_ns(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

double other_threads_ns() { return now_ns(CLOCK_PROCESS_CPUTIME_ID) - now_ns(CLOCK_THREAD_CPUTIME_ID); }

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

long peak_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) return std::stol(line.substr(6)) * 1024;
  }
  throw std::runtime_error("/proc/self/status gives no peak memory");
}

struct Round {
  std::string shader = "add";
  uint32_t dispatches = 1000;
  uint32_t workgroups = 1;
  size_t floats = 16;  // of each buffer
  bool is_stamped = false;
  bool is_resubmitted = false;
};

class Workload {
 public:
  explicit Workload(Round round) : round_(std::move(round)) {
    vkGetPhysicalDeviceProperties(gpu_.physical, &properties_);
    std::vector<Buffer> buffers;
    for (uint32_t i = 0; i < kSets; ++i) {
      buffers.push_back(device_buffer(gpu_, "", round_.floats, VK_BUFFER_USAGE_TRANSFER_DST_BIT));
      vkCmdFillBuffer(commands_, buffers.back().handle, 0, VK_WHOLE_SIZE, 0);
    }
    // Each pass reads what the last one wrote.
    for (uint32_t i = 0; i < kSets; ++i) {
      sets_.push_back(empty_set(gpu_, kernel_.sets[0]));
      fill_set(gpu_, sets_.back(), {buffers[i], buffers[(i + 1) % kSets]});
    }
    commands_.barrier();
    commands_.run();
  }

  void record() {
    const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                  .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                  .dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    commands_.begin();
    vkCmdResetQueryPool(commands_, queries_, 0, round_.is_stamped ? round_.dispatches + 2 : 2);
    stamp(0);
    commands_.bind(kernel_);
    for (uint32_t i = 0; i < round_.dispatches; ++i) {
      commands_.bind_set(sets_[i % kSets]);
      commands_.push(static_cast<float>(i));
      vkCmdDispatch(commands_, round_.workgroups, 1, 1);
      if (round_.is_stamped) stamp(i + 2);
      vkCmdPipelineBarrier(commands_, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1,
                           &barrier, 0, nullptr, 0, nullptr);
    }
    stamp(1);
  }

  // Returns the time between the command buffer's first and last commands, by the GPU's clock.
  double run_ns() {
    commands_.run();
    uint64_t ticks[2];
    check(vkGetQueryPoolResults(gpu_.device, queries_, 0, 2, sizeof ticks, ticks, 8, VK_QUERY_RESULT_64_BIT),
          "reading times");
    return static_cast<double>(ticks[1] - ticks[0]) * properties_.limits.timestampPeriod;
  }

  const char* device_name() const { return properties_.deviceName; }

 private:
  void stamp(uint32_t query) { vkCmdWriteTimestamp(commands_, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries_, query); }

  Round round_;
  Gpu gpu_{{.validation = false}};
  VkPhysicalDeviceProperties properties_{};
  Kernel kernel_ = make_kernel(gpu_, round_.shader, 2);
  VkQueryPool queries_ = gpu_.make(vkCreateQueryPool, vkDestroyQueryPool,
                                   {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                    .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                    .queryCount = round_.dispatches + 2});
  std::vector<VkDescriptorSet> sets_;
  Commands commands_{gpu_};
};

void measure(int rounds, const Round& each) {
  if (rounds <= kWarmUpRounds) throw std::runtime_error("the first ten rounds only warm up, so ask for more");
  Workload workload(each);
  std::vector<double> gpu_ns;
  // All of a round in which the GPU is not inside the command buffer: recording, submitting, and what follows the wait.
  std::vector<double> host_ns;
  double background_from_ns = 0;
  for (int round = 0; round < rounds; ++round) {
    if (round == kWarmUpRounds) background_from_ns = other_threads_ns();
    const double start_ns = now_ns();
    if (round == 0 || !each.is_resubmitted) workload.record();
    const double busy_ns = workload.run_ns();
    if (round < kWarmUpRounds) continue;
    host_ns.push_back((now_ns() - start_ns - busy_ns) / each.dispatches);
    gpu_ns.push_back(busy_ns / each.dispatches);
  }
  const double background_ns =
      (other_threads_ns() - background_from_ns) / static_cast<double>(gpu_ns.size()) / each.dispatches;
  std::printf(R"({"device": "%s", "gpu_ns": %.1f, "host_ns": %.1f, "background_ns": %.1f, "peak_bytes": %ld})"
              "\n",
              workload.device_name(), median(gpu_ns), median(host_ns), background_ns, peak_bytes());
}

Round parse(const std::vector<std::string>& words) {
  if (words.size() == 1 && (words[0] == "plain" || words[0] == "stamped" || words[0] == "resubmitted"))
    return {.is_stamped = words[0] == "stamped", .is_resubmitted = words[0] == "resubmitted"};
  if (words.size() != 3 || (words[0] != "stream" && words[0] != "stream_fp16"))
    throw std::runtime_error(
        "usage: vulkan_overhead ROUNDS plain|stamped|resubmitted, or ROUNDS stream|stream_fp16 PASSES MIB");
  constexpr size_t kFloatsInMebibyte = size_t{1} << 18;
  constexpr size_t kFloatsInWorkgroup = 1024;
  const size_t floats = std::stoul(words[2]) * kFloatsInMebibyte;
  return {words[0], static_cast<uint32_t>(std::stoul(words[1])), static_cast<uint32_t>(floats / kFloatsInWorkgroup),
          floats};
}

}  // namespace
}  // namespace wg::kit

int main(int argc, char** argv) {
  try {
    const wg::kit::Round round = wg::kit::parse({argv + std::min(argc, 2), argv + argc});
    wg::kit::measure(std::stoi(argv[1]), round);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
