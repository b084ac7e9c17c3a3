#include "capture/recorders/cuda/values/examiner.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "capture/recorders/cuda/values/open_work.h"
#include "capture/recorders/cuda/values/trial_run.h"
#include "capture/recorders/frameworks/xla_tensors.h"
#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

using namespace std::chrono_literals;

// The allocator's hook takes no argument of its own.
Examiner* only_examiner = nullptr;

// Inductor's kernels and XLA's write all of each output, as do nearly all of PyTorch's.
bool may_write_in_part(const Descriptions& described, const Signature& signature) {
  const auto& call = described.torch.call;
  if (call && call->is_built_in) return call->writes_in_part;
  if (described.xla) return described.xla->writes_in_part;
  return !signature.name.starts_with("triton_");
}

// What only seems to be a float could be an index or a lock, and a kernel that read it changed could fail.
bool may_be_marked(const Slot& slot) { return slot.use.reads == Access::No || slot.type_source != TypeSource::Guessed; }

std::vector<uint64_t> addresses_in(uint64_t host_address, uint64_t size, Allocations& allocations) {
  constexpr uint64_t kLargestTable = 65536;
  if (size > kLargestTable || size < sizeof(uint64_t)) return {};
  // Linux reads it, since the address could also be the device's, in memory that the recorder does not know.
  std::vector<uint64_t> words(size / sizeof(uint64_t));
  const iovec to{words.data(), words.size() * sizeof(uint64_t)};
  const iovec from{reinterpret_cast<void*>(host_address), to.iov_len};  // NOLINT(performance-no-int-to-ptr)
  if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0) return {};
  std::erase_if(words, [&](uint64_t word) { return !allocations.find(word); });
  return words;
}

}  // namespace

Examiner::Examiner(const spool::Request& request, spool::Writer& spool, Reports& reports, Modules& modules,
                   Allocations& allocations, std::function<void(uint32_t)> hide_stream)
    : request_(request),
      spool_(spool),
      reports_(reports),
      modules_(modules),
      hide_stream_(std::move(hide_stream)),
      drain_(request, spool, reports),
      context_{request, allocations} {
  only_examiner = this;
}

void Examiner::take_block(uint64_t address, uint64_t size) {
  const std::scoped_lock lock(only_examiner->mutex_);
  only_examiner->context_.memory.add_block(address, size);
}

std::shared_ptr<Device> Examiner::device_of(CUcontext context) {
  const auto find = [&]() -> std::optional<std::shared_ptr<Device>> {
    const std::scoped_lock lock(mutex_);
    const auto found = devices_.find(context);
    return found != devices_.end() ? std::optional(found->second) : std::nullopt;
  };
  if (is_finished_ || context == nullptr) return nullptr;
  if (const auto known = find()) return *known;
  const std::scoped_lock only_one(setting_up_);
  if (const auto known = find()) return *known;
  // Another thread's capture would forbid allocating.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  NV(cuThreadExchangeStreamCaptureMode)(&mode);
  std::shared_ptr<Device> device;
  try {
    device = std::make_shared<Device>(context, request_, hide_stream_);
  } catch (const std::runtime_error& error) {
    spool_.add(spool::Notice{std::string("no statistics could be taken on a device: ") + error.what()});
  }
  NV(cuThreadExchangeStreamCaptureMode)(&mode);
  const std::scoped_lock lock(mutex_);
  return devices_[context] = device;
}

std::shared_ptr<KernelCodeFacts> Examiner::facts_of(const KernelLaunch& launch, const Signature& signature) {
  {
    const std::scoped_lock lock(mutex_);
    const auto known = kernels_.find(launch.function);
    if (known != kernels_.end() && &known->second->signature == &signature) return known->second;
  }
  const bool keeps_code = request_.code || request_.keeps_bytes || request_.stops_on_fault;
  auto facts = std::make_shared<KernelCodeFacts>(launch, signature, modules_, keeps_code);
  const std::scoped_lock lock(mutex_);
  return kernels_[launch.function] = std::move(facts);
}

void Examiner::forget_kernels() {
  const std::scoped_lock lock(mutex_);
  kernels_.clear();
}

void Examiner::begin_step(const std::shared_ptr<Device>& device, const KernelLaunch& launch, const Signature& signature,
                          int64_t number, std::shared_ptr<GraphPlan> plan) {
  Step step{.number = number, .kernel = facts_of(launch, signature)};
  if (step.kernel->is_collective) has_collectives_ = true;
  std::vector<Pointer> pointers = find_pointers(step, launch, allocations());
  const Descriptions described = describe_this_launch();
  if (frameworks::is_xla_tuning(signature.short_name)) {
    // It touches none of the program's tensors, but may take over the memory of those that were freed.
    interrupt(device->context, launch.stream);
    pointers.clear();
    step.unseen.clear();
  }
  const bool is_captured = plan != nullptr;
  Outbox outbox;
  std::shared_ptr<Batch> batch;
  {
    const std::scoped_lock lock(mutex_);
    context_.is_past_budget = drain_.is_past_budget();
    batch = streams_.use(device, launch.stream, std::move(plan), outbox);
    batch->settle_ended();
    find_views(step, std::move(pointers), described, {allocations(), context_.memory, batch->known()});
    outbox.add(batch, batch->prepare(step, may_write_in_part(described, signature)));
  }
  outbox.send(drain_, spool_);
  if (request_.keeps_bytes && !is_captured) find_rewrites_of(step, launch, *device);
  begin_work({std::move(batch), std::move(step)});
}

// Only where no framework says what the kernel writes. Waiting could spoil a capture, or hang a collective.
void Examiner::find_rewrites_of(Step& step, const KernelLaunch& launch, Device& device) {
  const auto is_doubtful = [](const Slot& slot) {
    return slot.is_written() && slot.before && slot.before->keeps_bytes && slot.extent_source != TypeSource::Stated &&
           is_float(slot.view.dtype) && slot.view.width > 1;
  };
  if (step.call || capture_count_ > 0 || has_collectives_ || std::ranges::none_of(step.slots, is_doubtful)) return;
  if (!drain_.wait(10s)) return;
  std::vector<size_t> marked;
  for (size_t index = 0; index < step.slots.size(); ++index) {
    Slot& slot = step.slots[index];
    if (!is_doubtful(slot) || !slot.before->is_read || slot.before->reading.failure != nullptr) continue;
    const spool::Summary& summary = slot.before->reading.summary;
    slot.knows_rewrites = summary.nan_count + summary.inf_count == 0;
    if (!slot.knows_rewrites && may_be_marked(slot)) marked.push_back(index);
  }
  const auto is_in_memory = [](const Slot& slot) {
    return slot.location.kind == capture::Location::Kind::Memory || (slot.is_written() && slot.region.is_volatile);
  };
  if (marked.empty() || !step.unseen.empty() || !step.can_run_twice || std::ranges::any_of(step.slots, is_in_memory))
    return;
  try {
    const std::scoped_lock only_one(setting_up_);
    nvidia::check(NV(cuCtxSynchronize)(), "waiting for earlier work");
    find_rewrites({launch, step.kernel->spans, step.arguments, allocations(), device.staging}, step.slots, marked);
  } catch (const std::runtime_error& error) {
    spool_.add(spool::Loss{"unread", 1, step.kernel->signature.short_name + ": " + error.what()});
  }
}

const char* Examiner::take_launch(CUcontext context, const KernelLaunch& launch, const Signature& signature,
                                  int64_t number, bool is_chosen) {
  last_number_ = number;
  if (!is_chosen) return nullptr;
  const std::shared_ptr<Device> device = device_of(context);
  if (!device) return "the recorder's kernels could not be loaded";
  try {
    if (request_.keeps_bytes && capture_count_ == 0) variables_.keep(context, launch, signature.symbol, number);
    begin_step(device, launch, signature, number, nullptr);
  } catch (const std::runtime_error&) {
    return "the driver did not describe its kernel";
  }
  reports_.await(number, 1);
  return nullptr;
}

int64_t Examiner::take_captured_launch(CUcontext context, const KernelLaunch& launch, const Signature& signature,
                                       bool is_chosen) {
  const std::shared_ptr<GraphPlan> plan = capture_of(launch.stream);
  if (!plan) return -1;
  std::unique_lock lock(mutex_);
  const int64_t place = plan->pass_count++;
  lock.unlock();
  if (!is_chosen) return place;
  try {
    // The device's kernels cannot serve another.
    if (plan->device->context != context) throw std::runtime_error("a graph spans several devices");
    begin_step(plan->device, launch, signature, place, plan);
  } catch (const std::runtime_error&) {
    plan->is_spoilt = true;
  }
  return place;
}

void Examiner::enter_work(CUcontext context, CUstream stream) {
  if (open_work == nullptr) interrupt(context, stream);
}

void Examiner::take_transfer(CUcontext context, const TransferCall& call, bool is_recorded) {
  std::shared_ptr<GraphPlan> plan = call.stream ? capture_of(*call.stream) : nullptr;
  const std::shared_ptr<Device> device = plan ? plan->device : device_of(context);
  if (!device || call.size == 0) return;
  if (!plan && !is_recorded) return interrupt(context, call.stream);
  const std::optional<Allocations::Place> to = allocations().find(call.to);
  const std::optional<Allocations::Place> from = allocations().find(call.from);
  Step step{.transfer = {.is_fill = call.from == 0, .size = static_cast<int64_t>(call.size)}};
  if (!to && !from) return flush(context, call.stream);
  if (!call.stream) flush(context, std::nullopt);

  Outbox outbox;
  std::unique_lock lock(mutex_);
  step.number = plan ? plan->pass_count - 1 : last_number_.load();
  std::shared_ptr<Batch> batch = streams_.use(device, call.stream.value_or(nullptr), std::move(plan), outbox);
  batch->settle_ended();
  const bool is_from_host = call.from != 0 && (!from || context_.memory.is_host(call.from - from->offset));
  if (from && !is_from_host)
    std::tie(step.transfer.from_buffer, step.transfer.from_offset) = std::pair(from->buffer, from->offset);
  if (to && !context_.memory.is_host(call.to - to->offset)) {
    std::tie(step.transfer.to_buffer, step.transfer.to_offset) = std::pair(to->buffer, to->offset);
    const Region region = context_.memory.region_of(call.to, *to, false);
    step.slots.push_back(
        {.pointer = call.to, .place = *to, .region = region, .view = {call.to, "", 1, 1, {step.transfer.size}, {1}}});
    if (is_from_host && !region.is_block)
      context_.memory.add_table(region, call.to, call.size, addresses_in(call.from, call.size, allocations()));
  }
  // The program may end once it has seen a result, and a kernel's input in the host's memory may be overwritten.
  outbox.add(batch, step.slots.empty() ? batch->take_all() : batch->prepare(step, false));
  lock.unlock();
  outbox.send(drain_, spool_);
  step.is_urgent = !call.stream || step.slots.empty();
  begin_work({std::move(batch), std::move(step)});
}

void Examiner::leave_work(bool succeeded) {
  const std::unique_ptr<OpenWork> work = end_work();
  if (!work) return;
  if (work->replay) {
    work->replay->has_failed = !succeeded;
    // A launch of the graph that is not recorded must not write into the rings.
    return work->plan->device->set_graph_origin(work->plan->origin, {}, work->batch->stream);
  }
  if (!succeeded) return;
  // No other thread can launch into a thread's own stream, and the host may change its memory at any time.
  const bool is_urgent =
      work->step.is_urgent || is_per_thread(work->batch->stream) ||
      std::ranges::any_of(work->step.slots, [](const Slot& slot) { return slot.region.is_volatile; });
  Outbox outbox;
  {
    const std::scoped_lock lock(mutex_);
    const bool waits_for_operator = work->step.call && !is_per_thread(work->batch->stream);
    work->batch->add(std::move(work->step));
    if (is_urgent && !waits_for_operator) outbox.add(work->batch, work->batch->take_all());
  }
  outbox.send(drain_, spool_);
}

void Examiner::flush(CUcontext context, std::optional<CUstream> stream) {
  Outbox outbox;
  {
    const std::scoped_lock lock(mutex_);
    streams_.flush(context, stream, outbox);
  }
  outbox.send(drain_, spool_);
}

void Examiner::interrupt(CUcontext context, std::optional<CUstream> stream) {
  const std::shared_ptr<GraphPlan> plan = stream ? capture_of(*stream) : nullptr;
  Outbox outbox;
  {
    const std::scoped_lock lock(mutex_);
    streams_.flush(context, plan ? stream : std::nullopt, outbox);
    if (plan) {
      plan->known.clear();
      plan->may_write_anywhere = true;
    }
    context_.memory.forget_contents();
  }
  outbox.send(drain_, spool_);
}

void Examiner::remove_stream(CUcontext context, CUstream stream) {
  flush(context, stream);
  const std::scoped_lock lock(mutex_);
  streams_.remove(context, stream);
}

// The program may be about to abort.
void Examiner::take_failure(CUcontext context) {
  std::unique_lock lock(mutex_);
  const auto found = devices_.find(context);
  if (found == devices_.end() || !found->second) return;
  found->second->has_failed = true;
  lock.unlock();
  drain_.wait(200ms);
}

void Examiner::end_context(CUcontext context) {
  variables_.forget_context(context);
  drain_.wait(1s);
  take_failure(context);
  // With nothing more launched, what still waits is reported as missing.
  flush(context, std::nullopt);
  const std::scoped_lock lock(mutex_);
  devices_.erase(context);
  streams_.remove(context, std::nullopt);
  kernels_.clear();
  context_.memory.forget_contents();
}

void Examiner::finish() {
  flush(nullptr, std::nullopt);
  is_finished_ = true;
  // A kernel that hangs does not keep the program from ending.
  drain_.wait(1s);
  drain_.finish();
}

void Examiner::add_allocation(uint64_t address, bool is_volatile) {
  const std::scoped_lock lock(mutex_);
  context_.memory.add_allocation(address, is_volatile, false);
}

void Examiner::add_foreign_memory(uint64_t address, uint64_t size, bool is_host) {
  allocations().add(address, size);
  const std::scoped_lock lock(mutex_);
  context_.memory.add_allocation(address, true, is_host);
}

void Examiner::remove_foreign_memory(uint64_t address) {
  remove_memory(address, 0);
  allocations().remove(address);
}

void Examiner::remove_memory(uint64_t address, uint64_t size) {
  const uint64_t end = address + (size != 0 ? size : allocations().size_at(address));
  const std::scoped_lock lock(mutex_);
  context_.memory.remove(address, end);
}

void Examiner::add_tensor_map(const Tensor& tensor) {
  const std::scoped_lock lock(mutex_);
  context_.memory.add_tensor_map(tensor);
}

}  // namespace wg::cuda_recorder
