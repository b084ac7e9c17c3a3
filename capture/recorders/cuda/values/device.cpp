#include "capture/recorders/cuda/values/device.h"

#include <sys/mman.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "capture/recorders/cuda/values/jobs.h"
#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

using nvidia::check;

constexpr const char* kPreparing = "preparing to take statistics";
constexpr uint64_t kResultBytes = Destination::kRingSize * sizeof(Totals);

// nvcc stamps its own version on the PTX, which older drivers would refuse. The kernels use nothing newer than this.
std::string kernels_ptx() {
  std::string ptx(recorder_resource("kernels.ptx"));
  const size_t start = ptx.find("\n.version") + 1;
  return ptx.replace(start, ptx.find('\n', start) - start, ".version 8.0");
}

template <typename Parameters>
void launch(CUfunction function, std::array<unsigned, 3> columns_rows_threads, CUstream stream, Parameters& given) {
  const auto [columns, rows, threads] = columns_rows_threads;
  void* parameters[] = {&given};
  check(NV(cuLaunchKernel)(function, columns, rows, 1, threads, 1, 1, 0, stream, parameters, nullptr),
        "taking statistics");
}

}  // namespace

SharedMemory::SharedMemory(size_t size) : size_(size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::runtime_error("there is no memory for statistics");
  // After a fork, the program's own pages could become copies that the device does not write.
  madvise(memory, size, MADV_DONTFORK);
  madvise(memory, size, MADV_HUGEPAGE);
  CUresult result = NV(cuMemHostRegister)(memory, size, CU_MEMHOSTREGISTER_DEVICEMAP);
  if (result == CUDA_SUCCESS) result = NV(cuMemHostGetDevicePointer)(&device, memory, 0);
  if (result != CUDA_SUCCESS) munmap(memory, size);
  check(result, kPreparing);
  host = static_cast<std::byte*>(memory);
}

SharedMemory::~SharedMemory() { munmap(host, size_); }

Device::Device(CUcontext own_context, const spool::Request& request, const std::function<void(uint32_t)>& hide_stream)
    : context(own_context), staging(own_context), results_(kResultBytes + sizeof(uint64_t)) {
  hide_stream(staging.stream_id());
  CUmodule module = nullptr;
  check(NV(cuModuleLoadData)(&module, kernels_ptx().c_str()), kPreparing);
  check(NV(cuModuleGetFunction)(&measure_, module, "warpglass_measure"), kPreparing);
  check(NV(cuModuleGetFunction)(&copy_, module, "warpglass_copy"), kPreparing);
  check(NV(cuModuleGetFunction)(&rescue_, module, "warpglass_rescue"), kPreparing);
  check(NV(cuModuleGetFunction)(&set_, module, "warpglass_set"), kPreparing);
  CUdevice device = 0;
  int processors = 1;
  check(NV(cuCtxGetDevice)(&device), kPreparing);
  check(NV(cuDeviceGetAttribute)(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device), kPreparing);
  most_blocks_ = uint64_t{2} * processors;

  const uint64_t size = kResultBytes + Destination::kRingSize + (kMostGraphs + 1) * sizeof(Origin);
  check(NV(cuMemAlloc)(&totals_, size), kPreparing);
  alarms_ = totals_ + kResultBytes;
  origins_ = alarms_ + Destination::kRingSize;
  rescued_ = graph_origin(kMostGraphs);
  fill(totals_, size / sizeof(Origin), {}, staging.stream());
  check(NV(cuStreamSynchronize)(staging.stream()), kPreparing);
  if (request.keeps_bytes || request.stops_on_fault) bytes_.emplace(kByteRingSize);
  // Without it, what a pass overwrites cannot be rescued.
  if (request.stops_on_fault && !request.keeps_bytes && NV(cuMemAlloc)(&shadow_, kShadowSize) != CUDA_SUCCESS)
    shadow_ = 0;
}

Destination Device::destination(const Target& target) const {
  return {target.origin, target.graph_origin, results_.device, totals_, alarms_};
}

void Device::fill(uint64_t address, uint64_t count, const Origin& value, CUstream stream) const {
  Fill given{address, count, value};
  launch(set_, count > 1 ? std::array{static_cast<unsigned>(most_blocks_), 1U, kBlockThreads} : std::array{1U, 1U, 1U},
         stream, given);
}

void Device::set_graph_origin(uint64_t address, const Origin& origin, CUstream stream) const {
  fill(address, 1, origin, stream);
}

void Device::copy(std::span<const Copy> copies, uint64_t base, const Target& target) const {
  constexpr uint64_t kBytesPerBlock = 16384;
  for (size_t first = 0; first < copies.size(); first += kJobsPerLaunch) {
    const std::span<const Copy> part = copies.subspan(first, std::min<size_t>(kJobsPerLaunch, copies.size() - first));
    Copies given{destination(target), base};
    std::ranges::copy(part, given.jobs);
    const uint64_t blocks = std::min(std::ranges::max(part, {}, &Copy::size).size / kBytesPerBlock + 1, most_blocks_);
    launch(copy_, {static_cast<unsigned>(blocks), static_cast<unsigned>(part.size()), kBlockThreads}, target.stream,
           given);
  }
}

void Device::copy_to_shadow(std::span<const Copy> copies, const Target& target) const { copy(copies, shadow_, target); }

// The bytes are copied first, so they have arrived once the statistics have.
void Device::measure(std::span<const ProbePtr> probes, const Target& target, Holding holding) const {
  std::vector<Copy> copies;
  for (const ProbePtr& probe : probes) {
    if (probe->keeps_bytes) copies.push_back({probe->layout.address, probe->byte_offset, probe->bytes});
  }
  copy(copies, 0, target);
  while (!probes.empty() || holding.released.count > 0) {
    const auto count = static_cast<uint32_t>(std::min<size_t>(kJobsPerLaunch, probes.size()));
    Measurements given{.destination = destination(target),
                       .first_place = count > 0 ? static_cast<uint32_t>(probes.front()->serial) : 0,
                       .holds_back = holding.holds_back ? 1U : 0U,
                       .held = std::exchange(holding.released, {})};
    for (uint32_t job = 0; job < count; ++job) given.jobs[job].layout = probes[job]->layout;
    plan_jobs(given, count, most_blocks_);
    launch(measure_, {given.block_count + (given.held.count + kBlockWarps - 1) / kBlockWarps, 1, kBlockThreads},
           target.stream, given);
    probes = probes.subspan(count);
  }
}

void Device::rescue(const RescueJob& job, const Target& target) const {
  constexpr unsigned kThreads = 1024;
  Rescue given{.destination = destination(target),
               .place = static_cast<uint32_t>(job.serial),
               .first_watched = static_cast<uint32_t>(job.first_watched),
               .watched_count = static_cast<uint32_t>(job.watched_count),
               .size = job.size,
               .ring = bytes()->device,
               .ring_size = kByteRingSize,
               .taken = rescued_,
               .released = results_.device + kResultBytes};
  for (const RescuedPart& part : job.parts) given.jobs[given.job_count++] = part.copy;
  launch(rescue_, {1, 1, kThreads}, target.stream, given);
}

std::optional<Totals> Device::result(uint64_t serial) const {
  uint64_t* words = reinterpret_cast<Totals*>(results_.host)[serial % Destination::kRingSize].words;
  if (std::atomic_ref(words[Totals::Serial]).load() != serial) return std::nullopt;
  Totals totals{};
  uint64_t sum = 0;
  for (uint32_t i = 0; i < Totals::WordCount; ++i) {
    totals.words[i] = std::atomic_ref(words[i]).load();
    sum += i < Totals::Check ? check_term(totals.words[i], i) : 0;
  }
  return sum == totals.words[Totals::Check] ? std::optional(totals) : std::nullopt;
}

void Device::release_rescued(uint64_t size) {
  std::atomic_ref(*reinterpret_cast<uint64_t*>(results_.host + kResultBytes)) += size;
}

}  // namespace wg::cuda_recorder
