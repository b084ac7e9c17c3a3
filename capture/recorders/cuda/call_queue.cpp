#include "capture/recorders/cuda/call_queue.h"

#include <cstring>

namespace wg::cuda_recorder {

void CallQueue::add(const Launch& launch, const KernelLaunch& stated, const char* symbol) {
  const frameworks::Hash key = frameworks::mix(reinterpret_cast<uintptr_t>(symbol), stated.function);
  const std::scoped_lock lock(adding_);
  // A pass takes its name from its record, so it does no harm if another kernel comes to have these addresses.
  const Signature* signature = signatures_.find_or(key, [&] { return &catalog_.signature(symbol); });
  added_.launches.push_back({launch, signature, stated.attributes.size()});
  for (const CUlaunchAttribute& attribute : stated.attributes) {
    Attribute& kept = added_.attributes.emplace_back();
    kept.id = attribute.id;
    std::memcpy(kept.value.data(), &attribute.value, sizeof kept.value);
  }
}

void CallQueue::add(const Event& event) {
  const std::scoped_lock lock(adding_);
  added_.events.push_back(event);
}

void CallQueue::hand_on() {
  const std::scoped_lock handing_on(handing_on_);
  taken_.launches.clear();
  taken_.attributes.clear();
  taken_.events.clear();
  {
    const std::scoped_lock lock(adding_);
    std::swap(added_, taken_);
  }
  auto kept = taken_.attributes.begin();
  for (const QueuedLaunch& queued : taken_.launches) {
    std::vector<CUlaunchAttribute> attributes(queued.attribute_count);
    for (CUlaunchAttribute& attribute : attributes) {
      attribute.id = kept->id;
      std::memcpy(&attribute.value, kept->value.data(), sizeof kept->value);
      ++kept;
    }
    const Launch& launch = queued.launch;
    activities_.expect(launch.correlation, launch.number,
                       {.scope = launch.scope,
                        .origin = launch.origin,
                        .call = describe_call({.attributes = attributes}, *queued.signature, nullptr)});
  }
  for (const Event& event : taken_.events) {
    spool_.add(spool::Event{event.kind, event.name, event.lane, event.start_ns, event.duration_ns, event.bytes,
                            event.correlation, event.scope, event.origin});
  }
}

}  // namespace wg::cuda_recorder
