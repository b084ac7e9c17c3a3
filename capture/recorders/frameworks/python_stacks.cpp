#include "capture/recorders/frameworks/python_stacks.h"

#include <algorithm>
#include <bit>

#include "capture/recorders/frameworks/modules.h"

namespace wg::frameworks {
namespace {

bool may_read_generated_code(Moment moment) { return moment == Moment::OperatorStart || moment == Moment::TorchLaunch; }

}  // namespace

PlaceKey PythonStacks::read(const cpython::Visit& visit, Moment moment) {
  visit.read_frames(frames_);
  if (frames_.empty()) return {};
  const Entry* entry = entries_.find(hash_of_frames(moment));
  return entry != nullptr ? entry->key : add_entry(moment);
}

PythonPlace PythonStacks::place_of(const PlaceKey& key) {
  const Entry* entry = entries_.find(key.entry);
  return entry != nullptr ? entry->place : PythonPlace();
}

// With the modules that they call.
Hash PythonStacks::hash_of_frames(Moment moment) const {
  constexpr Hash kOddNumber = 0x9e3779b97f4a7c15;
  Hash hash = mix(freed_module_count(), static_cast<Hash>(moment));
  for (const cpython::Frame& frame : frames_) {
    hash = (std::rotl(hash, 29) ^ cpython::identity_of(frame)) * kOddNumber;
    if (frame.code == module_call_code_) hash = mix(hash, cpython::first_argument(frame));
  }
  return hash;
}

PlaceKey PythonStacks::add_entry(Moment moment) {
  keys_.clear();
  // What is found without the GIL lacks the source of generated code, so it is kept apart.
  Hash key = may_read_generated_code(moment) ? 0 : 1;
  for (auto frame = frames_.rbegin(); frame != frames_.rend(); ++frame)
    keys_.push_back(key = mix(key, cpython::identity_of(*frame)));
  const Known& known = known_.find_or(key, [&] { return find(frames_.size() - 1, moment); });

  const bool may_take_gil = moment == Moment::OperatorStart || known.fused_operators;
  const FoundModule found =
      moment != Moment::Launch ? find_module(frames_, known.module_calls, may_take_gil) : FoundModule();
  const auto code_at = [&](uint16_t depth) { return frames_[frames_.size() - 1 - depth].code; };
  if (!known.module_calls.empty()) module_call_code_ = code_at(known.module_calls.front());
  const bool follows_from_frames = found.is_innermost && std::ranges::all_of(known.module_calls, [&](uint16_t depth) {
                                     return code_at(depth) == module_call_code_;
                                   });

  const bool is_fused = known.fused_operators && !known.fused_operators->empty();
  const Hash hash =
      mix(mix(hash_of(known.stack), hash_of(found.module)), is_fused ? *known.fused_operators : std::string_view());
  const PlaceKey added{hash, follows_from_frames ? hash_of_frames(moment) : hash, is_fused};
  entries_.put(added.entry, {added, {{known.stack, found.module}, known.fused_operators}});
  return added;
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
