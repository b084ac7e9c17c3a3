// The program as a process: its children, its ways to end, its limits, and what it is told about Vulkan.
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <set>

#include "tests/capture/recorders/vulkan/scenarios/scenario.h"

namespace wg::kit {
namespace {

void run_bump(Gpu& gpu, const Counter& counter, float addend) {
  Commands commands(gpu);
  counter.bump(commands, addend);
  commands.run();
  print(counter.data);
}

void await(pid_t child) {
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) throw std::runtime_error("the child failed");
}

// The child runs between the parent's two passes.
void around(const std::function<void()>& run_child) {
  Gpu gpu;
  const Counter counter(gpu, "parent's");
  run_bump(gpu, counter, 1);
  run_child();
  run_bump(gpu, counter, 100);
}

void spawn_child() {
  std::string program = "/proc/self/exe";
  std::string scenario = "child";
  char* const arguments[] = {program.data(), scenario.data(), nullptr};
  pid_t child = 0;
  if (posix_spawn(&child, program.c_str(), nullptr, nullptr, arguments, environ) != 0)
    throw std::runtime_error("cannot start the child");
  await(child);
}

void child() {
  Gpu gpu;
  run_bump(gpu, Counter(gpu, "child's"), 10);
}

// It inherits the layer's state, and must leave the parent's records alone.
void fork_idle_child() {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  await(child);
}

// Two passes finish, and the program knows it. If `is_stuck`, a third waits for a signal that never comes.
void end_abruptly(bool is_stuck, const std::function<void()>& end) {
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  Gpu gpu({.timelines = true});
  const Counter counter(gpu);
  run_bump(gpu, counter, 1);
  run_bump(gpu, counter, 10);
  if (is_stuck) {
    Commands commands(gpu);
    commands.bind(make_kernel(gpu, "stuck", spirv("mark"), {.sets = {bindings(1)}}), {counter.data});
    commands.dispatch(1);
    commands.submit_at(timeline(gpu), 1);
  }
  end();
}

// To its recorder, this is a disk that fills up, but for the SIGXFSZ that comes with it.
void limit_files(rlim_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  limit.rlim_cur = std::min(bytes, limit.rlim_max);
  if (setrlimit(RLIMIT_FSIZE, &limit) != 0) throw std::runtime_error("cannot limit the size of files");
  bump_noise();
}

void list_extensions() {
  const auto print_all = [](const std::vector<VkExtensionProperties>& extensions) {
    std::set<std::string> names;
    for (const VkExtensionProperties& extension : extensions) names.insert(extension.extensionName);
    for (const std::string& name : names) std::puts(name.c_str());
  };
  const Gpu gpu({.validation = false});
  print_all(enumerate<VkExtensionProperties>(vkEnumerateInstanceExtensionProperties, nullptr));
  print_all(enumerate<VkExtensionProperties>(vkEnumerateDeviceExtensionProperties, gpu.physical, nullptr));
  // Programs also take a function's presence for its extension's. The first alone is in this device's Vulkan.
  for (const char* name : {"vkCmdDispatchBase", "vkCmdDispatchBaseKHR", "vkCmdPushDescriptorSetKHR",
                           "vkCmdPushDescriptorSetWithTemplateKHR", "vkQueueSubmit2KHR", "vkCmdCopyBuffer2KHR",
                           "vkGetBufferDeviceAddressKHR", "vkUpdateDescriptorSetWithTemplateKHR", "vkNoSuchFunction"})
    std::printf("%s %s\n", name, vkGetDeviceProcAddr(gpu.device, name) != nullptr ? "present" : "absent");
}

}  // namespace

Scenarios process_scenarios() {
  return {{"parent", [] { around(spawn_child); }},
          {"child", child},
          {"fork", [] { around(fork_idle_child); }},
          {"crash", [] { end_abruptly(true, [] { std::raise(SIGSEGV); }); }},
          {"killed", [] { end_abruptly(true, [] { std::raise(SIGKILL); }); }},
          {"quick_exit", [] { end_abruptly(false, [] { _exit(7); }); }},
          {"exit", [] { end_abruptly(false, [] { std::exit(0); }); }},
          {"limited_files", [] { limit_files(6 << 20); }},
          {"unlimited_files", [] { limit_files(RLIM_INFINITY); }},
          {"extensions", list_extensions},
          {"no_vulkan", [] { std::puts("nothing to see"); }},
          {"no_dispatch", [] { const Gpu gpu; }}};
}

}  // namespace wg::kit
