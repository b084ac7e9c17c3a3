// A recorder with no GPU, for programs to call: each of its launches is a pass with the caller's origin.
#include <pthread.h>

#include <array>
#include <memory>
#include <set>

#include "capture/recorders/frameworks/library.h"
#include "capture/recorders/frameworks/origins.h"

namespace {

using namespace wg;

struct Recorder {
  Recorder() {
    spool.add(spool::Device{.name = "stand-in", .api = "cuda"});
    spool.add(spool::Lane{.id = 1, .name = "stream"});
    origins.follow_pytorch();
  }

  spool::Writer spool{spool::request_from_environment().value()};
  frameworks::Origins origins{spool};
  std::mutex mutex;
  std::unordered_map<std::string, spool::Id> kernels;
  int64_t pass_count = 0;
};
Recorder* recorder = nullptr;

// at::RecordFunctionCallback, for operators alone.
struct Callback {
  std::unique_ptr<int> (*start)(const void*);
  void* end = nullptr;
  double probability = 1;
  std::array<bool, 16> flags{true};
};
const char* (*operator_name)(const void*) = nullptr;
auto* const launching_operators = new std::set<std::string, std::less<>>;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void start() {
  recorder = new Recorder;
  pthread_atfork(nullptr, nullptr, [] { recorder = nullptr; });
  std::atexit([] {
    if (recorder != nullptr) recorder->spool.flush();
  });
}

void launch(const char* name) {
  if (recorder == nullptr) return;
  const spool::Id origin = recorder->origins.here();
  const std::scoped_lock lock(recorder->mutex);
  spool::Id& id = recorder->kernels[name];
  if (id == 0) {
    id = std::ssize(recorder->kernels);
    recorder->spool.add(spool::Kernel{.id = id, .name = name, .api = "cuda"});
    recorder->spool.add(spool::Launch{.id = id, .kernel = id});
  }
  recorder->spool.add(spool::Pass{.number = ++recorder->pass_count,
                                  .launch = id,
                                  .lane = 1,
                                  .start_ns = spool::now_ns(),
                                  .duration_ns = 1,
                                  .origin = origin});
}

// From now on, that operator launches a kernel of its own name. Callbacks run in the order in which they were added,
// so to the recorder this one is inside the operator.
void launch_in(const char* name) {
  launching_operators->insert(name);
  if (operator_name != nullptr) return;
  void* torch = dlopen("libtorch_cpu.so", RTLD_NOW | RTLD_NOLOAD);
  uint64_t (*add_callback)(Callback) = nullptr;
  frameworks::load_symbol(torch, "_ZNK2at14RecordFunction4nameEv", operator_name);
  frameworks::load_symbol(torch, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE", add_callback);
  add_callback({[](const void* record) -> std::unique_ptr<int> {
    if (launching_operators->contains(operator_name(record))) launch(operator_name(record));
    return nullptr;
  }});
}

}  // extern "C"
#pragma GCC visibility pop
