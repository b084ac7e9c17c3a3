// The program as a process: its children, its ways to end, its limits, and what it is told about Vulkan.
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <filesystem>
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

void keep_device_open() {
  Gpu gpu;
  run_bump(gpu, Counter(gpu, "child's"), 10);
  sleep(1);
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
    commands.open_label("last");
    commands.dispatch(1);
    commands.close_label();
    commands.submit_at(timeline(gpu), 1);
  }
  end();
}

// In one submit, ten passes finish, the next writes to an address that is not mapped, and 200 follow it.
void lose_device() {
  Gpu gpu({.validation = false, .addresses = true});
  VkPhysicalDeviceProperties properties{};
  vkGetPhysicalDeviceProperties(gpu.physical, &properties);
  if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU || std::getenv("WARPGLASS_TEST_LOSE_DEVICE") == nullptr)
    throw Unsupported("it resets a GPU's context, so it needs one, and WARPGLASS_TEST_LOSE_DEVICE");
  const Counter counter(gpu);
  Commands commands(gpu);
  for (int i = 0; i < 10; ++i) counter.bump(commands, 1);
  commands.open_label("lookup");
  commands.bind(make_kernel(gpu, "addresses", 1), {counter.data});
  commands.push(std::array{uint64_t{1} << 39, uint64_t{1} << 39});
  commands.dispatch(kGroups);
  commands.close_label();
  for (int i = 0; i < 200; ++i) counter.bump(commands, 2);
  commands.submit();
  _exit(vkDeviceWaitIdle(gpu.device) == VK_ERROR_DEVICE_LOST ? 3 : 0);
}

void kill_later() {
  sleep(2);
  std::raise(SIGKILL);
}

// As in a pool of Python's multiprocessing, where only the worker uses the GPU.
void run_worker(const std::function<void()>& end) {
  const pid_t worker = fork();
  if (worker == 0) end_abruptly(false, end);
  waitpid(worker, nullptr, 0);
}

// A daemon closes the descriptors that it does not know, and its own files then get their numbers.
void reuse_descriptors() {
  Gpu gpu;
  const Counter counter(gpu);
  run_bump(gpu, counter, 1);
  const int own = memfd_create("own", 0);
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int number = std::stoi(entry.path().filename());
    if (number > STDERR_FILENO && number != own && entry.is_regular_file() && entry.hard_link_count() == 0 &&
        !read_symlink(entry).string().starts_with("/memfd:"))
      dup2(own, number);
  }
  run_bump(gpu, counter, 10);
  if (lseek(own, 0, SEEK_END) != 0) throw std::runtime_error("something wrote into the program's file");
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
          {"slow_child", keep_device_open},
          {"fork", [] { around(fork_idle_child); }},
          {"crash", [] { end_abruptly(true, [] { std::raise(SIGSEGV); }); }},
          {"killed", [] { end_abruptly(true, [] { std::raise(SIGKILL); }); }},
          {"hung", [] { end_abruptly(true, kill_later); }},
          {"lost_device", lose_device},
          {"quick_exit", [] { end_abruptly(false, [] { _exit(7); }); }},
          {"exit", [] { end_abruptly(false, [] { std::exit(0); }); }},
          {"idle_crash", [] { end_abruptly(false, [] { std::raise(SIGSEGV); }); }},
          {"exec", [] { end_abruptly(false, [] { execlp("true", "true", nullptr); }); }},
          {"forked_worker", [] { run_worker([] { _exit(0); }); }},
          {"terminated_worker", [] { run_worker([] { std::raise(SIGTERM); }); }},
          {"reused_descriptors", reuse_descriptors},
          {"limited_files", [] { limit_files(6 << 20); }},
          {"unlimited_files", [] { limit_files(RLIM_INFINITY); }},
          {"extensions", list_extensions},
          {"no_vulkan", [] { std::puts("nothing to see"); }},
          {"no_dispatch", [] { const Gpu gpu; }}};
}

}  // namespace wg::kit
