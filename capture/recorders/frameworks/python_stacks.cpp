#include "capture/recorders/frameworks/python_stacks.h"

#include "capture/recorders/frameworks/modules.h"

namespace wg::frameworks {
namespace {

bool may_read_generated_code(Moment moment) { return moment == Moment::OperatorStart || moment == Moment::TorchLaunch; }

}  // namespace

PythonPlace PythonStacks::read(const cpython::Visit& visit, Moment moment) {
  visit.read_frames(frames_);
  if (frames_.empty()) return {};
  keys_.clear();
  // What is found without the GIL lacks the source of generated code, so it is kept apart.
  Hash key = may_read_generated_code(moment) ? 0 : 1;
  for (auto frame = frames_.rbegin(); frame != frames_.rend(); ++frame)
    keys_.push_back(key = mix(key, cpython::identity_of(*frame)));

  const Known& known = known_.find_or(key, [&] { return find(frames_.size() - 1, moment); });
  PythonPlace found{{known.stack}, known.fused_operators};
  const bool may_take_gil = moment == Moment::OperatorStart || known.fused_operators;
  if (moment != Moment::Launch) found.place.module = find_module(frames_, known.module_calls, may_take_gil, modules_);
  return found;
}

// Only the frames inside the deepest known one are read.
PythonStacks::Known PythonStacks::find(size_t depth, Moment moment) {
  Known known = depth == 0 ? Known() : known_.find_or(keys_[depth - 1], [&] { return find(depth - 1, moment); });
  if (!known.ends_in_source) add_frame(known, depth, moment);
  return known;
}

void PythonStacks::add_frame(Known& known, size_t depth, Moment moment) {
  const spool::CallSite site = cpython::site_of(frames_[frames_.size() - 1 - depth]);
  // From 3.13 on, the interpreter puts a frame of its own under a constructor's.
  if (site.file == "__init__") return;
  if (is_module_call(site)) known.module_calls.push_back(depth);
  known.stack = add_call(known.stack, site);
  if (!may_read_generated_code(moment) || !inductor::is_generated(site)) return;
  known.fused_operators = std::make_shared<const std::string>(generated_file_.operators_at(site));
  for (const spool::CallSite& source : inductor::source_of(site)) {
    known.stack = add_call(known.stack, source);
    known.ends_in_source = true;
  }
}

}  // namespace wg::frameworks
