#include "capture/recorders/frameworks/callers.h"

#include "capture/recorders/frameworks/modules.h"
#include "capture/recorders/frameworks/thread.h"
#include "capture/recorders/frameworks/torch_hooks.h"

namespace wg::frameworks {

spool::Caller find_caller() {
  using Kind = spool::Caller::Kind;
  if (!is_following_pytorch() || !cpython::is_present()) return {};
  const cpython::Visit visit;
  // Only the autograd engine's threads launch without Python.
  if (!visit) return {Kind::Backward};
  Thread& thread = Thread::current();
  visit.read_frames(thread.spare_frames);
  for (const cpython::Frame& frame : thread.spare_frames) {
    if (thread.module_calls.find_or(cpython::identity_of(frame),
                                    [&] { return is_module_call(cpython::site_of(frame)); }))
      return {Kind::Model, reinterpret_cast<uintptr_t>(cpython::first_argument(frame))};
  }
  return {Kind::OutsideModel};
}

}  // namespace wg::frameworks
