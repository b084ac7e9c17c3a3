#include "capture/recorders/frameworks/forwards.h"

namespace wg::frameworks {

// Never destroyed, since operators run while the process exits.
Forwards& Forwards::of_process() {
  static auto* const forwards = new Forwards;
  return *forwards;
}

void Forwards::describe(Hash hash, Forward forward) {
  const std::scoped_lock lock(mutex_);
  described_.find_or(hash, [&] {
    ++described_count_;
    return std::move(forward);
  });
}

Forward Forwards::described(Hash hash) {
  const std::scoped_lock lock(mutex_);
  const Forward* found = described_.find(hash);
  return found != nullptr ? *found : Forward();
}

void Forwards::put(uint64_t thread, int64_t sequence_number, Hash hash) {
  const std::scoped_lock lock(mutex_);
  std::vector<Numbered>& ring = rings_.find_or(thread, [] { return std::vector<Numbered>(); });
  const size_t place = sequence_number % kKept;
  if (place >= ring.size()) ring.resize(place + 1);
  ring[place] = {sequence_number, hash};
}

Hash Forwards::find(uint64_t thread, int64_t sequence_number) {
  const std::scoped_lock lock(mutex_);
  const std::vector<Numbered>* ring = rings_.find(thread);
  const size_t place = sequence_number % kKept;
  if (ring == nullptr || place >= ring->size() || (*ring)[place].sequence_number != sequence_number) return 0;
  return (*ring)[place].hash;
}

}  // namespace wg::frameworks
