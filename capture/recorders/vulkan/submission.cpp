#include "capture/recorders/vulkan/submission.h"

#include <algorithm>

namespace wg::layer {
namespace {

constexpr size_t kMostAnnounced = 1 << 14;  // passes in one record

std::string lane_name(Device& device, const Queue& queue) {
  const std::scoped_lock lock(device.queues_mutex);
  if (device.number == 0) device.number = ++device.session->devices;
  if (std::string given = queue.name.get(); !given.empty()) return given;
  const VkQueueFlags flags = device.families[queue.family].queueFlags;
  const bool only_copies = (flags & (VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT)) == 0;
  const std::string name =
      (only_copies ? "Transfer queue " : "Queue ") + std::to_string(queue.family) + "." + std::to_string(queue.index);
  return device.number == 1 ? name : name + " of device " + std::to_string(device.number);
}

}  // namespace

VkCommandBuffer Submission::add(VkCommandBuffer handle, bool may_follow) {
  const CommandBuffer* commands = device_.command_buffers.peek(handle);
  if (commands != nullptr && commands->is_protected()) losses_.add(kUnreadCommands);
  const std::shared_ptr<Recording> recording = commands != nullptr ? commands->recording() : nullptr;
  if (recording) losses_.add(recording->losses);
  if (!recording || recording->items.empty()) {
    const bool may_write = !recording || (recording->footprint && recording->footprint->may_write_anything());
    if (may_write) device_.carrier.take_unfollowed(queue_);
    return VK_NULL_HANDLE;
  }
  const size_t first = executions_.size();
  walk(recording, recording->staging, recording->has_snapshots);
  if (recording->footprint) add_cargo(first, *recording);
  return recording->is_simultaneous ? move_results_aside(first, may_follow) : VK_NULL_HANDLE;
}

void Submission::add_cargo(size_t first_execution, const Recording& recording) {
  if (!executions_.back().results) return device_.carrier.take_unfollowed(queue_);
  const std::shared_ptr<const Cargo> cargo = device_.carrier.take(queue_, *recording.footprint, *recording.staging);
  for (Execution& execution : std::span(executions_).subspan(first_execution)) {
    if (execution.recording.get() == &recording) execution.cargo = cargo;
  }
}

void Submission::walk(const std::shared_ptr<Recording>& recording, const std::shared_ptr<Staging>& results,
                      bool is_disturbed) {
  if (!recording->is_simultaneous) device_.collector.settle(*recording);
  recording->stop_waiting();
  ++recording->submit_count;
  // A program that breaks its promise to submit it only once finds the staging given away.
  const bool is_spent = recording->runs_once && recording->last_queue != nullptr && recording->staging->empty();
  Execution execution;
  const auto cut = [&](size_t end) {
    execution.recording = recording;
    execution.results = is_spent ? nullptr : results;
    execution.end_item = end;
    execution.is_disturbed = is_disturbed;
    executions_.push_back(std::exchange(execution, {.next_item = end + 1}));
  };
  if (recording->secondaries.empty()) execution.steps.reserve(recording->passes + recording->transfers.size());
  for (size_t index = 0; index < recording->items.size(); ++index) {
    const Item& item = recording->items[index];
    if (item.timestamp != Item::kNone) {
      if (execution.end_timestamp == 0) execution.first_timestamp = item.timestamp - 1;
      execution.end_timestamp = item.timestamp + 1;
    }
    switch (item.kind) {
      case Item::Kind::Pass: add_pass(execution, *recording, index); break;
      case Item::Kind::Transfer:
        execution.steps.push_back(
            {.number = device_.session->submitted_passes, .is_admitted = device_.session->gate.is_open()});
        break;
      case Item::Kind::OpenLabel:
        queue_.labels.open(*device_.session, Labels::kCommands, &recording->labels[item.detail]);
        break;
      case Item::Kind::CloseLabel: queue_.labels.close(*device_.session, Labels::kCommands); break;
      case Item::Kind::Secondary:
        cut(index);
        walk(recording->secondaries[item.detail].recording, recording->secondaries[item.detail].results, is_disturbed);
        break;
    }
  }
  cut(recording->items.size());
}

void Submission::add_pass(Execution& execution, const Recording& recording, size_t index) {
  Session& session = *device_.session;
  const Item& item = recording.items[index];
  Launch* launch = item.launch.get();
  queue_.labels.note_pass();
  Execution::Step& step = execution.steps.emplace_back(Execution::Step{.is_pass = true});
  if (session.gate.watches_launches()) {
    step.number = session.admit({.kernel = launch->kernel->code_hash()});
    step.is_admitted = step.number != 0;
    if (!step.is_admitted) return;
  }
  if (launch->changes_late) {
    const ComputeState& state = *recording.details[item.detail].late_state;
    launch = (execution.late_launches[index] = device_.launches.find(state, launch->grid, launch->base)).get();
  } else if (std::shared_ptr<Launch> changed = device_.launches.brought_up_to_date(*launch)) {
    launch = (execution.late_launches[index] = std::move(changed)).get();
  }
  launches_.push_back(device_.launches.id(*launch));
  step.wants_values =
      session.request.snapshots && (queue_.labels.is_chosen() || launch->kernel->is_chosen(session.request));
  step.scope = queue_.labels.scope(session);
  places_.push_back({step.scope, item.origin});
}

VkCommandBuffer Submission::begin_tail() {
  const Calls& vk = device_.vk;
  if (queue_.tail_pool == VK_NULL_HANDLE) {
    const VkCommandPoolCreateInfo create{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                         VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, queue_.family};
    VkCommandPool pool = VK_NULL_HANDLE;
    if (vk.CreateCommandPool(device_.handle, &create, nullptr, &pool) != VK_SUCCESS) return VK_NULL_HANDLE;
    queue_.tail_pool = pool;
  }
  VkCommandBuffer tail = device_.collector.take_spare_tail(queue_);
  if (tail == VK_NULL_HANDLE) {
    const VkCommandBufferAllocateInfo allocate{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr,
                                               queue_.tail_pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    if (vk.AllocateCommandBuffers(device_.handle, &allocate, &tail) != VK_SUCCESS) return VK_NULL_HANDLE;
    device_.set_loader_data(device_.handle, tail);
  }
  mark_.tails.push_back(tail);
  const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr,
                                       VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  return vk.BeginCommandBuffer(tail, &begin) == VK_SUCCESS ? tail : VK_NULL_HANDLE;
}

// The command buffer may be submitted again before this run is read.
VkCommandBuffer Submission::move_results_aside(size_t first_execution, bool may_follow) {
  const std::span added = std::span(executions_).subspan(first_execution);
  const auto has_results = [](const Execution& execution) { return execution.results && !execution.results->empty(); };
  if (std::ranges::none_of(added, has_results)) return VK_NULL_HANDLE;
  VkCommandBuffer tail = may_follow ? begin_tail() : VK_NULL_HANDLE;
  std::unordered_map<const Staging*, std::shared_ptr<Staging>> clones;
  for (Execution& execution : added) {
    if (!has_results(execution)) continue;
    const auto [clone, is_new] = clones.try_emplace(execution.results.get());
    if (is_new && tail != VK_NULL_HANDLE) clone->second = execution.results->clone(tail);
    execution.results = clone->second;
  }
  if (tail == VK_NULL_HANDLE || device_.vk.EndCommandBuffer(tail) == VK_SUCCESS) return tail;
  for (Execution& execution : added) execution.results = nullptr;
  return VK_NULL_HANDLE;
}

void Submission::add_wait(VkSemaphore semaphore, uint64_t value) {
  device_.turns.add_wait(queue_, semaphore, value);
  if (value > 0) device_.carrier.hold(queue_);
}

void Submission::add_signal(VkSemaphore semaphore, uint64_t value, bool follows_all) {
  batch_signals_[semaphore] = value;
  if (follows_all && !executions_.empty()) signals_.push_back({semaphore, value, std::ssize(executions_)});
}

std::vector<Turns::Taken> Submission::end_batch() {
  std::vector<Turns::Taken> turns;
  std::unordered_map<const Recording*, OverlapFlag> flags;
  for (Execution& execution : std::span(executions_).subspan(std::exchange(batch_start_, executions_.size()))) {
    Recording& recording = *execution.recording;
    if (!recording.is_simultaneous || recording.staging->empty()) continue;
    OverlapFlag& flag = flags[&recording];
    if (!flag) flag = turns.emplace_back(device_.turns.take(recording.last_turn, queue_, batch_signals_)).has_overlap;
    execution.has_overlap = flag;
  }
  for (const Turns::Taken& taken : turns) {
    mark_.turns.push_back(taken.own);
    if (taken.awaited) mark_.turns.push_back(taken.awaited);
  }
  if (!batch_signals_.empty()) device_.turns.add_signals(queue_, std::exchange(batch_signals_, {}));
  return turns;
}

// Where the whole program is recorded, a submit's passes take their numbers all at once.
void Submission::number_passes() {
  int64_t number = device_.session->submitted_passes.fetch_add(std::ssize(launches_));
  for (Execution& execution : executions_) {
    for (Execution::Step& step : execution.steps) step.number = step.is_pass ? ++number : number;
  }
}

void Submission::announce_passes() {
  Session& session = *device_.session;
  spool::Submitted submitted;
  size_t index = 0;
  for (Execution& execution : executions_) {
    for (Execution::Step& step : execution.steps) {
      if (!step.is_pass || !step.is_admitted) continue;
      step.wants_values &= session.request.chooses_number(step.number);
      if (submitted.launches.size() == kMostAnnounced ||
          step.number != submitted.first_number + std::ssize(submitted.launches)) {
        if (!submitted.launches.empty()) session.spool.add(std::move(submitted));
        submitted = {
            .first_number = step.number, .lane = queue_.lane, .correlation = correlation_, .time_ns = spool::now_ns()};
      }
      submitted.launches.push_back(launches_[index]);
      submitted.places.push_back(places_[index++]);
    }
  }
  if (!submitted.launches.empty()) session.spool.add(std::move(submitted));
}

// Outside the recorded part, what the layer added to a command buffer must still be waited for, to be used again.
bool Submission::has_results() const {
  return !mark_.tails.empty() || !mark_.turns.empty() ||
         std::ranges::any_of(executions_, [](const Execution& execution) {
           return execution.end_timestamp != 0 || execution.is_disturbed ||
                  std::ranges::any_of(execution.steps, &Execution::Step::is_admitted);
         });
}

VkFence Submission::announce() {
  Session& session = *device_.session;
  if (session.gate.is_partial() && !executions_.empty() && !has_results()) {
    executions_.clear();
    device_.carrier.take_unfollowed(queue_);
  }
  if (!executions_.empty()) {
    if (queue_.lane == 0)
      queue_.lane = session.add_numbered(spool::Lane{.name = lane_name(device_, queue_), .device = device_.id});
    if (!session.gate.watches_launches()) number_passes();
    announce_passes();
  }
  if (session.gate.is_open() || !launches_.empty()) session.add_losses(losses_);
  session.spool.flush();
  if (executions_.empty()) return VK_NULL_HANDLE;
  mark_.fence = device_.collector.take_fence();
  if (mark_.fence == VK_NULL_HANDLE) throw std::runtime_error("the driver gave it no fence");
  const int64_t now_ns = spool::now_ns();
  for (Execution& execution : executions_) {
    execution.correlation = correlation_;
    execution.submit_ns = now_ns;
  }
  const int64_t count = std::ssize(executions_);
  mark_.serial = device_.collector.expect(queue_, std::move(executions_), signals_);
  first_serial_ = mark_.serial - count + 1;
  return mark_.fence;
}

void Submission::conclude(VkResult result) {
  if (result == VK_ERROR_DEVICE_LOST) return device_.collector.lose_device();
  if (first_serial_ == 0) return;
  if (result == VK_SUCCESS) {
    for (const std::shared_ptr<Turn>& turn : mark_.turns) turn->is_submitted = true;
    return device_.collector.mark(queue_, std::move(mark_));
  }
  device_.carrier.forget_all();
  device_.collector.cancel(queue_, first_serial_, mark_);
  device_.session->spool.add(spool::Loss{kRefused.kind, 1, kRefused.detail});
}

}  // namespace wg::layer
