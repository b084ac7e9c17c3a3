#include "capture/recorders/frameworks/early_ranges.h"

#include <algorithm>
#include <map>

#include "capture/recorders/frameworks/cpython.h"
#include "capture/recorders/frameworks/library.h"

namespace wg::frameworks {
namespace {

using cpython::Object;
using cpython::Reference;

// A `with` statement keeps its __exit__ on its frame's stack: as a bound method, or from Python 3.14 on as the function
// and then the object. A slot may hold a stale pointer, so it is only compared with those of objects that are alive.
std::vector<Object> open_ranges_among(Object holders, Object range_type, Object exit_function) {
  const cpython::Api& api = cpython::api();
  std::map<Object, Object> bound;  // The ranges, by their methods.
  std::vector<Object> ranges;
  for (ssize_t index = 0; index < api.PySequence_Size(holders); ++index) {
    const Reference holder(api.PySequence_GetItem(holders, index));
    if (api.PyType_IsSubtype(cpython::type_of(holder.get()), range_type) != 0) ranges.push_back(holder.get());
    if (cpython::class_name_of(holder.get()) == "method")
      bound[holder.get()] = Reference(api.PyObject_GetAttrString(holder.get(), "__self__")).get();
  }
  std::vector<Object> open;
  std::vector<cpython::Frame> frames;
  if (const cpython::Visit visit; visit) visit.read_frames(frames);
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    Object previous = nullptr;
    for (Object slot : cpython::slots_of(*frame)) {
      Object range = bound.contains(slot) ? bound.at(slot) : nullptr;
      const bool follows_exit = std::exchange(previous, slot) == exit_function;
      if (follows_exit && cpython::minor_version() >= 14 && std::ranges::count(ranges, slot) > 0) range = slot;
      if (range != nullptr && range != range_type && std::ranges::count(open, range) == 0) open.push_back(range);
    }
  }
  return open;
}

int reopen_on_main_thread(void* /*unused*/) {
  const cpython::Api& api = cpython::api();
  Object range_type = cpython::global_of("torch.autograd.profiler", "record_function");
  // The program's own profiler has seen them open, and would see them twice.
  Object is_profiling = cpython::global_of("torch.autograd.profiler", "_is_profiler_enabled");
  if (range_type == nullptr || (is_profiling != nullptr && api.PyLong_AsLong(is_profiling) != 0)) return 0;
  const Reference exit_function(api.PyObject_GetAttrString(range_type, "__exit__"));
  // The search goes through all of the program's objects. Only its class and this function refer to an unused method.
  if (exit_function.get() == nullptr || field_at<uint32_t>(exit_function.get(), 0) <= 2) return 0;
  const Reference collector(api.PyImport_ImportModule("gc"));
  if (collector.get() == nullptr) return 0;
  Object second = cpython::minor_version() >= 14 ? range_type : exit_function.get();
  const Reference holders(api.PyObject_CallMethod(collector.get(), "get_referrers", "OO", exit_function.get(), second));
  if (holders.get() == nullptr) return 0;
  for (Object range : open_ranges_among(holders.get(), range_type, exit_function.get()))
    const Reference entered(api.PyObject_CallMethod(range, "__enter__", nullptr));
  return 0;
}

}  // namespace

void reopen_early_ranges() {
  if (cpython::is_present()) cpython::run_on_main_thread(reopen_on_main_thread);
}

}  // namespace wg::frameworks
