#include "capture/recorders/cuda/launch_gate.h"

#include <utility>

namespace wg::cuda_recorder {
namespace {

thread_local std::shared_mutex* entered_with_others = nullptr;
thread_local std::shared_mutex* entered_alone = nullptr;

}  // namespace

std::shared_mutex& LaunchGate::gate_of(CUcontext context) {
  const std::scoped_lock lock(mutex_);
  return gates_[context];
}

void LaunchGate::enter_with_others(CUcontext context) {
  leave();
  entered_with_others = &gate_of(context);
  entered_with_others->lock_shared();
}

void LaunchGate::enter_alone(CUcontext context) {
  leave();
  entered_alone = &gate_of(context);
  entered_alone->lock();
}

void LaunchGate::leave() {
  if (entered_with_others != nullptr) std::exchange(entered_with_others, nullptr)->unlock_shared();
  if (entered_alone != nullptr) std::exchange(entered_alone, nullptr)->unlock();
}

}  // namespace wg::cuda_recorder
