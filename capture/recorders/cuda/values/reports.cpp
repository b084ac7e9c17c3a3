#include "capture/recorders/cuda/values/reports.h"

#include <bit>

#include "capture/recorders/cuda/values/pointers.h"

namespace wg::cuda_recorder {
namespace {

// CUPTI's record of a pass may never come.
constexpr size_t kMostRemembered = size_t{1} << 19;

spool::SlotValues describe(const Slot& slot, int64_t index) {
  const Tensor& view = slot.view;
  spool::SlotValues values{.slot = index,
                           .dtype = std::string(view.dtype),
                           .type_source = slot.type_source,
                           .shape = {view.shape.begin(), view.shape.begin() + view.rank},
                           .use = slot.use,
                           .unread = slot.unread != nullptr ? slot.unread : "",
                           .is_extent_guess = slot.extent_source == TypeSource::Guessed,
                           .knows_rewrites = slot.knows_rewrites,
                           .rewritten = slot.rewritten,
                           .strides = {view.strides.begin(), view.strides.begin() + view.rank},
                           .is_extent_inferred = slot.extent_source == TypeSource::Inferred,
                           .is_fresh = slot.region.is_fresh,
                           .is_scratch = slot.is_scratch,
                           .is_shared = slot.is_shared};
  if (view.rank == 0) values.shape = values.strides = {1};
  return values;
}

}  // namespace

spool::Summary summary_of(const Totals& totals, const Probe& probe) {
  const uint64_t* words = totals.words;
  const auto real = [](uint64_t bits) { return std::bit_cast<double>(bits); };
  spool::Summary summary{.size = static_cast<int64_t>(probe.bytes),
                         .min = -real(bits_of_key(words[Totals::NegatedMin])),
                         .max = real(bits_of_key(words[Totals::Max])),
                         .sum = real(words[Totals::Sum]),
                         .sum_of_squares = real(words[Totals::SumOfSquares]),
                         .zero_count = static_cast<int64_t>(words[Totals::Zeros]),
                         .hash = words[Totals::HashHigh] << 32 | static_cast<uint32_t>(words[Totals::HashLow])};
  const int64_t width = width_of(probe.layout.element);
  for (int place = 0; place < Totals::kSpecialKinds; ++place) {
    const auto kind = static_cast<capture::Special>(place);
    const auto count = static_cast<int64_t>(words[Totals::SpecialCount + place]);
    if (count == 0) continue;
    if (kind != capture::Special::NearLimit)
      (kind < capture::Special::Inf ? summary.nan_count : summary.inf_count) += count;
    const auto one = static_cast<int64_t>(offset_of(probe.layout, ~words[Totals::InvertedFirst + place]));
    const auto other = static_cast<int64_t>(offset_of(probe.layout, words[Totals::Last + place]));
    summary.runs.push_back(
        {kind, std::string(probe.dtype), std::min(one, other) * width, (std::abs(other - one) + 1) * width, count});
  }
  summary.finite_count = static_cast<int64_t>(probe.layout.count) - summary.nan_count - summary.inf_count;
  return summary;
}

void Reports::await(int64_t first_number, int64_t count) {
  const std::scoped_lock lock(mutex_);
  if (!awaited_.empty() && awaited_.rbegin()->second == first_number) {
    awaited_.rbegin()->second += count;
    return;
  }
  awaited_[first_number] = first_number + count;
  if (awaited_.size() > kMostRemembered) awaited_.erase(awaited_.begin());
}

bool Reports::holds_passes() {
  const std::scoped_lock lock(mutex_);
  return !passes_.empty();
}

bool Reports::awaits(int64_t number) {
  const std::scoped_lock lock(mutex_);
  const auto next = awaited_.upper_bound(number);
  return next != awaited_.begin() && number < std::prev(next)->second;
}

void Reports::take_pass(spool::Pass pass) {
  pass.disturbed = true;
  {
    const std::scoped_lock lock(mutex_);
    const auto launch = launches_.extract(pass.number);
    if (launch.empty()) {
      passes_[pass.number] = pass;
      return;
    }
    pass.launch = launch.mapped();
  }
  spool_.add(pass);
}

spool::Id Reports::launch_of(const Step& step) {
  if (step.launch != 0) return step.launch;
  const KernelCodeFacts& kernel = *step.kernel;
  spool::Launch launch{.kernel = catalog_.kernel(kernel.signature, step.shape, kernel.code, kernel.parameters),
                       .grid = step.grid,
                       .arguments = step.arguments,
                       .attributes = step.attributes};
  for (const Slot& slot : step.slots) {
    launch.bindings.push_back({.location = slot.location,
                               .role = role_of(slot.use),
                               .buffer = slot.place.buffer,
                               .offset = slot.buffer_offset(),
                               .size = static_cast<int64_t>(slot.view.bytes())});
  }
  return step.launch = catalog_.launch(std::move(launch));
}

spool::Values Reports::values_of(const Step& step, int64_t number, const Readings& readings) {
  spool::Values values{.number = number, .launch = launch_of(step), .unseen = step.unseen};
  values.slots.reserve(step.slots.size());
  for (const Slot& slot : step.slots) {
    spool::SlotValues& described = values.slots.emplace_back(describe(slot, std::ssize(values.slots)));
    const auto fill = [&](const ProbePtr& probe, spool::Summary& summary, spool::Kept& kept) {
      if (!probe) return;
      const Reading& reading = readings(*probe);
      if (reading.failure != nullptr) described.unread = reading.failure;
      summary = reading.summary;
      kept = reading.kept;
    };
    fill(slot.before, described.before_summary, described.before);
    fill(slot.after, described.after_summary, described.after);
  }
  return values;
}

void Reports::add(spool::Values values) {
  const int64_t number = values.number;
  const spool::Id launch = values.launch;
  spool_.add(std::move(values));
  std::unique_lock lock(mutex_);
  auto pass = passes_.extract(number);
  if (pass.empty()) {
    launches_[number] = launch;
    if (launches_.size() > kMostRemembered) launches_.erase(launches_.begin());
    return;
  }
  lock.unlock();
  pass.mapped().launch = launch;
  spool_.add(pass.mapped());
}

}  // namespace wg::cuda_recorder
