// A recorder with no GPU, for programs to call: each of its launches is a pass with the caller's origin.
#include <pthread.h>

#include <array>
#include <memory>
#include <set>

#include "capture/recorders/frameworks/callers.h"
#include "capture/recorders/frameworks/host_work.h"
#include "capture/recorders/frameworks/library.h"
#include "capture/recorders/frameworks/origins.h"

namespace {

using namespace wg;

void follow_gate();
bool take_range(std::string_view name, bool is_opening);

struct Recorder {
  Recorder() {
    spool.add(spool::Device{.name = "stand-in", .api = "cuda"});
    spool.add(spool::Lane{.id = 1, .name = "stream"});
    spool.add(spool::Lane{.id = 2, .name = "thread", .is_host = true});
    frameworks::follow_operators(gate.is_open());
    origins.follow_pytorch({.on_range = take_range});
  }

  spool::Request request = spool::request_from_environment().value();
  spool::Writer spool{request};
  spool::Gate gate{request, spool, follow_gate};
  frameworks::Origins origins{spool};
  frameworks::HostWork host_work{spool, gate, origins};
  std::mutex mutex;
  std::unordered_map<std::string, spool::Id> kernels;
  std::atomic<int64_t> pass_count = 0;
};
Recorder* recorder = nullptr;

void follow_gate() { frameworks::follow_operators(recorder->gate.is_open() || recorder->gate.is_about_to_open()); }

bool take_range(std::string_view name, bool is_opening) {
  if (recorder != nullptr) is_opening ? recorder->gate.open_range(name) : recorder->gate.close_range(name);
  return false;
}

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
    if (recorder == nullptr) return;
    recorder->gate.settle();
    recorder->spool.flush();
  });
}

void launch(const char* name) {
  if (recorder == nullptr) return;
  if (!recorder->gate.admit({std::hash<std::string_view>()(name), frameworks::find_caller}, recorder->pass_count + 1))
    return;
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
  recorder->host_work.end_call(2, spool::now_ns());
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
