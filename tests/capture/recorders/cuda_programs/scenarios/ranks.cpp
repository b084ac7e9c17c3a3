// One rank of a job on the stand-in libnccl. JOB_RANK and JOB_SIZE give its place, and rank 1 is the one at fault.
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdlib>
#include <stdexcept>
#include <thread>

#include "tests/capture/recorders/cuda_programs/scenarios/scenario.h"
#include "tests/fakes/nccl/api.h"

#define NCCL(function) reinterpret_cast<decltype(&function)>(find_in_nccl(#function))

namespace wg::scenario {
namespace {

constexpr int kJobSteps = 8;
constexpr int kFaultyStep = 5;

void* find_in_nccl(const char* name) {
  static void* const library = dlopen("libnccl.so.2", RTLD_NOW);
  if (library == nullptr) unsupported("it needs the stand-in libnccl");
  return dlsym(library, name);
}

int job_variable(const char* name) {
  const char* text = std::getenv(name);
  if (text == nullptr) unsupported("it needs JOB_RANK and JOB_SIZE");
  return std::stoi(text);
}

void must_succeed(int result) {
  if (result != 0) throw std::runtime_error("NCCL failed");
}

// NOLINTNEXTLINE(performance-no-int-to-ptr)
void* as_pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

struct Worker {
  int rank = job_variable("JOB_RANK");
  int size = job_variable("JOB_SIZE");
  CUdeviceptr data = ramp();
  CUdeviceptr gathered = ramp(kCount * size);
  CUstream stream = new_stream();
  ncclComm* world = join("world");

  bool is_at_fault() const { return rank == 1; }

  ncclComm* join(const std::string& name) const {
    ncclUniqueId id{};
    name.copy(id.internal, name.size());
    ncclComm* comm = nullptr;
    must_succeed(NCCL(ncclCommInitRank)(&comm, size, id, rank));
    return comm;
  }

  void compute() const { bump(data, 1, stream); }

  void sum_gradients(ncclComm* comm) const {
    must_succeed(NCCL(ncclAllReduce)(as_pointer(data), as_pointer(data), kCount, ncclFloat32, ncclSum, comm, stream));
  }

  void gather_losses() const {
    must_succeed(NCCL(ncclAllGather)(as_pointer(data), as_pointer(gathered), kCount, ncclFloat32, world, stream));
  }

  template <typename Step>
  void train(const Step& run) const {
    for (int step = 1; step <= kJobSteps; ++step) {
      nvtxRangePushA(("step " + std::to_string(step)).c_str());
      run(is_at_fault() && step == kFaultyStep);
      nvtxRangePop();
    }
    print(data);
  }
};

void rank_sound() {
  const Worker worker;
  worker.train([&](bool /*is_faulty*/) {
    worker.compute();
    worker.sum_gradients(worker.world);
    worker.gather_losses();
  });
}

void rank_slow() {
  const Worker worker;
  worker.train([&](bool /*is_faulty*/) {
    if (worker.is_at_fault()) std::this_thread::sleep_for(std::chrono::milliseconds(60));
    worker.compute();
    worker.sum_gradients(worker.world);
  });
}

// The others then wait in their last call.
void rank_skips() {
  const Worker worker;
  worker.train([&](bool is_faulty) {
    worker.compute();
    if (!is_faulty) worker.sum_gradients(worker.world);
  });
}

void rank_mismatches() {
  const Worker worker;
  worker.train([&](bool is_faulty) {
    worker.compute();
    is_faulty ? worker.gather_losses() : worker.sum_gradients(worker.world);
  });
}

void rank_deadlocks() {
  const Worker worker;
  ncclComm* other = worker.join("other");
  worker.train([&](bool is_faulty) {
    worker.compute();
    worker.sum_gradients(is_faulty ? other : worker.world);
    worker.sum_gradients(is_faulty ? worker.world : other);
  });
}

void rank_joins_no_group() {
  const Worker worker;
  worker.compute();
  if (worker.is_at_fault()) std::this_thread::sleep_for(std::chrono::seconds(60));
  worker.join("group");
}

void ranks_join_in_different_orders() {
  const Worker worker;
  worker.join(worker.is_at_fault() ? "second" : "first");
  worker.join(worker.is_at_fault() ? "first" : "second");
}

void take_root(const Worker& worker) {
  auto* data = static_cast<char*>(as_pointer(worker.data));
  must(launch(kernel(kRoot), {1, kCount, worker.stream}, Operands{kCount, {data, data}}));
}

void rank_makes_nan() {
  const Worker worker;
  worker.train([&](bool is_faulty) {
    bump(worker.data, is_faulty ? -1e6F : 1, worker.stream);
    take_root(worker);
    worker.sum_gradients(worker.world);
  });
}

void rank_replays() {
  const Worker worker;
  worker.sum_gradients(worker.world);
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  must(NV(cuStreamBeginCapture)(worker.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  worker.compute();
  worker.sum_gradients(worker.world);
  worker.gather_losses();
  must(NV(cuStreamEndCapture)(worker.stream, &graph));
  must(NV(cuGraphInstantiate)(&executable, graph, 0));
  worker.train([&](bool /*is_faulty*/) { must(NV(cuGraphLaunch)(executable, worker.stream)); });
  worker.gather_losses();
}

// Down a pipeline, and then from each rank to all.
void rank_sends() {
  const Worker worker;
  const auto send = [&](int peer) {
    must_succeed(NCCL(ncclSend)(as_pointer(worker.data), kCount, ncclFloat32, peer, worker.world, worker.stream));
  };
  const auto receive = [&](int peer) {
    must_succeed(NCCL(ncclRecv)(as_pointer(worker.gathered), kCount, ncclFloat32, peer, worker.world, worker.stream));
  };
  if (worker.rank > 0) receive(worker.rank - 1);
  if (worker.rank + 1 < worker.size) send(worker.rank + 1);
  must_succeed(NCCL(ncclGroupStart)());
  for (int peer = 0; peer < worker.size; ++peer) {
    send(peer);
    receive(peer);
  }
  must_succeed(NCCL(ncclGroupEnd)());
  worker.sum_gradients(worker.world);
}

}  // namespace

Scenarios rank_scenarios() {
  return {{"rank_sound", rank_sound},
          {"rank_slow", rank_slow},
          {"rank_skips", rank_skips},
          {"rank_mismatches", rank_mismatches},
          {"rank_deadlocks", rank_deadlocks},
          {"rank_makes_nan", rank_makes_nan},
          {"rank_replays", rank_replays},
          {"rank_sends", rank_sends},
          {"rank_joins_no_group", rank_joins_no_group},
          {"ranks_join_in_different_orders", ranks_join_in_different_orders}};
}

}  // namespace wg::scenario
