// A stand-in for libnccl.so.2. Its kernels run on the stand-in driver, and pass messages through a file that all ranks
// map. As the real ones, they pair calls by their order alone, and wait for good for a rank that does not come.
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <thread>
#include <utility>

#include "tests/fakes/cuda/objects.h"
#include "tests/fakes/nccl/api.h"
#include "tests/fakes/nccl/profiler.h"

using namespace wg::fake;

namespace {

constexpr int kMostRanks = 8;
constexpr size_t kMostFloats = 512;

// From one rank to another. It holds one message.
struct Mailbox {
  std::atomic<bool> is_full;
  std::array<float, kMostFloats> floats;
};
using Mailboxes = std::array<std::array<Mailbox, kMostRanks>, kMostRanks>;

struct SharedFile {
  std::atomic<int> arrived_count;
  Mailboxes boxes;
};

void wait_until(const Mailbox& box, bool is_full) {
  while (box.is_full != is_full) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
struct ncclComm {
  int size = 0;
  int rank = 0;
  Mailboxes* boxes = nullptr;
  NcclProfiler profiler;

  void send(const float* from, size_t count, int peer) const {
    Mailbox& box = (*boxes)[rank][peer];
    wait_until(box, false);
    std::copy_n(from, count, box.floats.begin());
    box.is_full = true;
  }

  void receive(float* to, size_t count, int peer) const {
    Mailbox& box = (*boxes)[peer][rank];
    wait_until(box, true);
    std::copy_n(box.floats.begin(), count, to);
    box.is_full = false;
  }

  void run_collective(const NcclOperation& one) const {
    for (int peer = 0; peer < size; ++peer) send(one.from, one.count, peer);
    std::vector<float> all(one.count * size);
    for (int peer = 0; peer < size; ++peer) receive(&all[one.count * peer], one.count, peer);
    if (std::string_view(one.function) == "AllReduce") {
      for (size_t at = one.count; at < all.size(); ++at) all[at % one.count] += all[at];
      all.resize(one.count);
    }
    std::ranges::copy(all, one.to);
  }

  void run(const std::vector<NcclOperation>& group) const {
    for (const NcclOperation& one : group) {
      if (one.peer < 0) run_collective(one);
      if (one.peer >= 0 && one.from != nullptr) send(one.from, one.count, one.peer);
    }
    for (const NcclOperation& one : group) {
      if (one.peer >= 0 && one.from == nullptr) receive(one.to, one.count, one.peer);
    }
  }
};

namespace {

// As the real kernels', it is one structure, with the buffers somewhere inside.
struct KernelArguments {
  const ncclComm* comm;
  const std::vector<NcclOperation>* group;  // never freed, since a graph may keep it
  CUstream stream;
  const float* from;
  float* to;
};

CUfunction kernel_of(const NcclOperation& first) {
  static const HostKernel host{{{0, sizeof(KernelArguments)}},
                               [](const ThreadPlace& /*place*/, const char* bytes) {
                                 KernelArguments arguments{};
                                 std::memcpy(&arguments, bytes, sizeof arguments);
                                 // Until it ends, the driver tells any other thread that the stream is busy.
                                 arguments.stream->is_stuck = true;
                                 arguments.comm->run(*arguments.group);
                                 arguments.stream->is_stuck = false;
                               },
                               true};
  static auto* const module = new CUmod_st;
  static std::map<std::string, CUfunc_st> functions;
  const std::string name =
      "ncclDevKernel_" + (first.peer >= 0 ? "SendRecv" : std::string(first.function) + "_Sum_f32_RING_LL");
  const auto [known, is_new] = functions.try_emplace(name);
  if (is_new) known->second = {module, strdup(name.c_str()), &host};
  return &known->second;
}

// A group is of one communicator and one stream.
struct Group {
  int depth = 0;
  ncclComm* comm = nullptr;
  CUstream stream = nullptr;
  std::vector<NcclOperation> operations;
};
thread_local Group group;

int enqueue(const NcclOperation& operation, ncclComm* comm, CUstream stream) {
  if (operation.count > kMostFloats) return 1;
  ncclGroupStart();
  group.comm = comm;
  group.stream = stream;
  group.operations.push_back(operation);
  return ncclGroupEnd();
}

}  // namespace

int ncclCommInitRank(ncclComm** comm, int size, ncclUniqueId id, int rank) {
  const int file = open(id.internal, O_RDWR | O_CREAT, 0600);
  if (size > kMostRanks || file < 0 || ftruncate(file, sizeof(SharedFile)) != 0) return 1;
  auto* shared =
      static_cast<SharedFile*>(mmap(nullptr, sizeof(SharedFile), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  close(file);
  if (shared == MAP_FAILED) return 1;
  // As the real one, it opens a range, and tells its profiler only once all ranks have come.
  nvtxRangePushA("ncclCommInitRank");
  for (++shared->arrived_count; shared->arrived_count < size;)
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  *comm = new ncclComm{size, rank, &shared->boxes, {std::hash<std::string_view>()(id.internal), size, rank}};
  nvtxRangePop();
  return 0;
}

int ncclGroupStart() {
  ++group.depth;
  return 0;
}

int ncclGroupEnd() {
  if (--group.depth > 0 || group.operations.empty()) return 0;
  const auto* operations = new std::vector(std::exchange(group.operations, {}));
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuStreamIsCapturing(group.stream, &status);
  const NcclProfiler& profiler = group.comm->profiler;
  profiler.tell_calls(*operations, status == CU_STREAM_CAPTURE_STATUS_ACTIVE);
  profiler.tell_launch();
  KernelArguments arguments{group.comm, operations, resolve(group.stream), operations->front().from,
                            operations->back().to};
  std::array<void*, 1> parameters{&arguments};
  const CUresult result =
      cuLaunchKernel(kernel_of(operations->front()), 1, 1, 1, 32, 1, 1, 0, group.stream, parameters.data(), nullptr);
  profiler.tell_tasks(*operations);
  return result == CUDA_SUCCESS ? 0 : 1;
}

int ncclAllReduce(const void* from, void* to, size_t count, int /*type*/, int /*operation*/, ncclComm* comm,
                  CUstream stream) {
  return enqueue({"AllReduce", static_cast<const float*>(from), static_cast<float*>(to), count}, comm, stream);
}

int ncclAllGather(const void* from, void* to, size_t count, int /*type*/, ncclComm* comm, CUstream stream) {
  return enqueue({"AllGather", static_cast<const float*>(from), static_cast<float*>(to), count}, comm, stream);
}

int ncclSend(const void* from, size_t count, int /*type*/, int peer, ncclComm* comm, CUstream stream) {
  return enqueue({"Send", static_cast<const float*>(from), nullptr, count, peer}, comm, stream);
}

int ncclRecv(void* to, size_t count, int /*type*/, int peer, ncclComm* comm, CUstream stream) {
  return enqueue({"Recv", nullptr, static_cast<float*>(to), count, peer}, comm, stream);
}
