#include "capture/recorders/cuda/values/drain.h"

#include <csignal>
#include <cstring>

#include "capture/recorders/cuda/values/views.h"

namespace wg::cuda_recorder {
namespace {

using namespace std::chrono_literals;

uint64_t hash_of(std::span<const std::byte> bytes) {
  Hash hash;
  for (size_t at = 0; at < bytes.size(); at += 4) {
    uint32_t word = 0;
    std::memcpy(&word, &bytes[at], std::min<size_t>(4, bytes.size() - at));
    add_word(hash, word, static_cast<uint32_t>(at / 4));
  }
  return uint64_t{hash.high} << 32 | hash.low;
}

}  // namespace

Origin Flight::origin() const {
  const SharedMemory* bytes = device->bytes();
  return {first_serial, bytes != nullptr && keeps_bytes ? bytes->device + first_byte % Device::kByteRingSize : 0};
}

template <typename Condition>
bool Drain::wait_for(std::unique_lock<std::mutex>& lock, std::chrono::milliseconds patience,
                     const Condition& condition) {
  if (condition()) return true;
  ++waiter_count_;
  is_wanted_.notify_one();
  bool is_met = false;
  for (uint64_t seen = UINT64_MAX; !is_met && seen != result_count_;) {
    seen = result_count_;
    is_met = has_advanced_.wait_for(lock, patience, condition);
  }
  --waiter_count_;
  return is_met;
}

void Drain::add(const std::shared_ptr<Flight>& flight) {
  const Schedule& schedule = *flight->schedule;
  std::unique_lock lock(mutex_);
  if (is_ending_) return;
  if (!thread_.joinable()) thread_ = std::thread([this] { run(); });
  Rings& rings = rings_[flight->device.get()];
  // A flight's bytes never wrap around the end of the ring.
  const auto first_byte = [&] {
    const uint64_t start = aligned_like(rings.next_byte, 0);
    const uint64_t left = Device::kByteRingSize - start % Device::kByteRingSize;
    return schedule.byte_count <= left ? start : start + left;
  };
  const auto has_room = [&] {
    const bool is_empty = rings.first_serial_in_use == rings.next_serial;
    return rings.next_serial + schedule.serial_count - rings.first_serial_in_use <= Destination::kRingSize &&
           (is_empty || first_byte() + schedule.byte_count - rings.first_byte_in_use <= Device::kByteRingSize);
  };
  // The device could be waiting for work that this thread has yet to submit.
  if (wait_for(lock, 10s, has_room)) {
    flight->first_byte = first_byte();
    if (rings.first_serial_in_use == rings.next_serial) rings.first_byte_in_use = flight->first_byte;
    rings.next_byte = flight->first_byte + schedule.byte_count;
    flight->first_serial = rings.next_serial;
    rings.next_serial += schedule.serial_count;
  }
  flights_.push_back(flight);
}

bool Drain::wait(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  return wait_for(lock, patience, [&] { return flights_.empty(); });
}

void Drain::finish() {
  {
    const std::scoped_lock lock(mutex_);
    is_ending_ = true;
  }
  is_wanted_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Drain::run() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  for (std::unique_lock lock(mutex_); !is_ending_ || !flights_.empty();) {
    if (flights_.empty()) {
      // Waking this thread for each flight would cost the program more than the launch does.
      is_wanted_.wait_for(lock, 5ms);
      continue;
    }
    const std::shared_ptr<Flight> flight = flights_.front();
    lock.unlock();
    try {
      take(*flight);
    } catch (const std::exception& error) {
      spool_.add(spool::Loss{"recorder", 1, error.what()});
    }
    const uint64_t serial_end = flight->first_serial + flight->schedule->serial_count;
    const uint64_t byte_end = flight->first_byte + flight->schedule->byte_count;
    flight->schedule.reset();
    lock.lock();
    if (flight->first_serial != 0) {
      Rings& rings = rings_[flight->device.get()];
      rings.first_serial_in_use = serial_end;
      rings.first_byte_in_use = byte_end;
    }
    flights_.pop_front();
    if (waiter_count_ > 0) has_advanced_.notify_all();
  }
}

std::optional<Totals> Drain::await_result(const Flight& flight, uint64_t serial) {
  while (flight.first_serial != 0) {
    const bool is_over = is_ending_ || flight.has_failed || flight.device->has_failed;
    const std::optional<Totals> totals = flight.device->result(flight.first_serial + serial);
    if (totals) ++result_count_;
    if (totals || is_over) return totals;
    std::this_thread::sleep_for(waiter_count_ > 0 ? 20us : 1000us);
  }
  return std::nullopt;
}

// Pieces are cut by the address, so that tensors which overlap share them.
spool::Kept Drain::keep(std::span<const std::byte> bytes, uint64_t address) {
  spool::Kept kept = spool_.keep(bytes, static_cast<int64_t>(address));
  for (const spool::Kept::Piece& piece : kept.pieces) {
    if (!is_past_budget() && kept_hashes_.insert(piece.hash_low).second) kept_bytes_ += piece.size;
  }
  return kept;
}

// A tuner clears a buffer as large as the device's cache thousands of times, and weights are kept again as they age.
spool::Kept Drain::keep_unless_known(std::span<const std::byte> bytes, const Probe& probe,
                                     const spool::Summary& summary) {
  constexpr size_t kLeastBytes = size_t{1} << 20;
  constexpr size_t kMostKnown = 256;
  const Layout& layout = probe.layout;
  if (bytes.size() < kLeastBytes || layout.count * width_of(layout.element) != bytes.size())
    return keep(bytes, layout.address);
  if (known_bytes_.size() >= kMostKnown) known_bytes_.clear();
  const auto [entry, is_new] = known_bytes_.try_emplace({layout.address, bytes.size(), summary.hash});
  if (is_new || !spool_.can_reuse(entry->second)) entry->second = keep(bytes, layout.address);
  return entry->second;
}

Reading Drain::read(const Flight& flight, const Probe& probe) {
  const std::optional<Totals> totals = await_result(flight, probe.serial);
  if (!totals) return {};
  Reading reading{.summary = summary_of(*totals, probe), .failure = nullptr};
  if (probe.keeps_bytes && flight.keeps_bytes) {
    const std::byte* first = flight.device->bytes()->host + flight.first_byte % Device::kByteRingSize;
    reading.kept = keep_unless_known({first + probe.byte_offset, probe.bytes}, probe, reading.summary);
  } else if (probe.keeps_bytes || probe.why_no_bytes != nullptr) {
    const char* reason = probe.keeps_bytes ? kPastBudget : probe.why_no_bytes;
    spool_.add(spool::Loss{"budget", 1, std::string("snapshots kept as statistics alone, ") + reason});
  }
  return reading;
}

void Drain::add_rescued(const Flight& flight, const Step& step, spool::Values& values) {
  for (const RescueJob& job : step.rescues) {
    const std::optional<Totals> result = await_result(flight, job.serial);
    if (!result || result->words[0] == 0) continue;
    const std::byte* room = flight.device->bytes()->host + result->words[0] - 1;
    for (const RescuedPart& part : job.parts) {
      const Slot& slot = step.slots[part.slot];
      if (!(part.is_after ? slot.after : slot.before)) continue;
      const Probe& probe = *(part.is_after ? slot.after : slot.before);
      spool::SlotValues& described = values.slots[part.slot];
      const std::span<const std::byte> bytes(room + part.copy.to, part.copy.size);
      // Another stream may have used the shadow meanwhile.
      const bool has_gaps = probe.layout.count * width_of(probe.layout.element) != probe.bytes;
      if (has_gaps || hash_of(bytes) == (part.is_after ? described.after_summary : described.before_summary).hash)
        (part.is_after ? described.after : described.before) =
            spool_.keep(bytes, static_cast<int64_t>(slot.view.address));
    }
    flight.device->release_rescued(result->words[1]);
  }
}

void Drain::take(const Flight& flight) {
  Schedule& schedule = *flight.schedule;
  const bool is_replay = flight.first_number != 0;
  if (is_replay) replay_readings_.resize(schedule.serial_count);
  for (const ProbePtr& probe : schedule.probes) {
    (is_replay ? replay_readings_[probe->serial] : probe->reading) = read(flight, *probe);
    probe->is_read = !is_replay;
  }
  const Reports::Readings readings = [&](const Probe& probe) -> const Reading& {
    if (probe.input_place != Probe::kOutsideGraph) return flight.inputs[probe.input_place]->reading;
    return probe.is_in_graph ? replay_readings_[probe.serial] : probe.reading;
  };
  for (Step& step : schedule.steps) {
    if (!is_replay) {
      // An operator that waits for this thread has to do without.
      for (int turn = 0; step.call && !step.call->has_ended && waiter_count_ == 0 && turn < 100; ++turn)
        std::this_thread::sleep_for(1ms);
      revise_views(step);
    }
    const int64_t number = flight.first_number + step.number;
    if (!step.kernel) {
      spool::Transfer transfer = step.transfer;
      transfer.after_number = number;
      spool_.add(transfer);
      continue;
    }
    // Without it, a rescue's room would never be given back.
    const bool is_awaited = !is_replay || reports_.awaits(number);
    if (!is_awaited && step.rescues.empty()) continue;
    spool::Values values = reports_.values_of(step, number, readings);
    add_rescued(flight, step, values);
    if (is_awaited) reports_.add(std::move(values));
  }
}

}  // namespace wg::cuda_recorder
