#include "capture/analysis/naming.h"

#include <algorithm>

#include "capture/analysis/scopes.h"
#include "capture/analysis/time/device.h"
#include "capture/analysis/time/timing.h"
#include "capture/store/amend.h"
#include "capture/store/kernel_renaming.h"
#include "capture/store/paths.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

// "blur" of "filters::blur(int)". Empty for "<module>" and "main", which say nothing.
std::string bare_name(std::string_view function) {
  function = function.substr(0, function.find_first_of("(<"));
  function.remove_prefix(function.find_last_of(": ") + 1);
  return function == "main" ? "" : std::string(function);
}

// A function that launches every kernel only wraps the API, so each is named for the first that is more its own.
std::map<Id, std::string> callers_names(const Reader& reader) {
  const auto is_unnamed = [](const Kernel& kernel) { return property_of(kernel, "unnamed") != 0; };
  if (std::ranges::none_of(reader.kernels(), is_unnamed)) return {};
  const Timing timing = analyse_timing(reader);
  std::map<Id, std::vector<std::string>> callers;  // By kernel, the innermost first.
  std::map<std::string, size_t> kernel_counts;
  for (const StepTiming& step : timing.steps) {
    const Id kernel = reader.launch(step.launch).kernel;
    if (!is_unnamed(reader.kernel(kernel)) || callers.contains(kernel)) continue;
    std::vector<std::string>& names = callers[kernel];
    for (const Frame& frame : users_frames(reader.stack(reader.pass(step.pass).stack))) {
      const std::string name = bare_name(frame.function);
      if (name.empty() || std::ranges::count(names, name) > 0) continue;
      names.push_back(name);
      ++kernel_counts[name];
    }
  }
  std::map<Id, std::string> names;
  for (const auto& [kernel, functions] : callers) {
    if (functions.empty()) continue;
    const std::string& own = reader.kernel(kernel).name;
    names[kernel] = *std::ranges::min_element(functions, {}, [&](const std::string& name) {
      return kernel_counts[name];
    }) + own.substr(std::min(own.rfind('_'), own.size()));
  }
  return names;
}

}  // namespace

void name_kernels_for_callers(const std::string& path) {
  const std::map<Id, std::string> names = callers_names(Reader(path));
  if (!names.empty()) rename_kernels(path, names);
}

size_t rename_kernel(const std::string& path, const std::string& name, const std::string& new_name) {
  if (new_name.empty()) throw bad_input("the new name is empty");
  require_no_writer(path);
  std::map<Id, std::string> names;
  {
    const Reader reader(path);
    if (!reader.tensors().empty()) throw bad_input("a model's passes are named for its nodes, and cannot be renamed");
    for (const Kernel& kernel : reader.kernels()) {
      if (!name.empty() && (kernel.name == name || kernel.short_name == name)) names[kernel.id] = new_name;
    }
  }
  if (names.empty()) throw bad_input("{} has no kernel '{}'; `warpglass report --by kernel` lists them", path, name);
  fold_side_files(path);
  rename_kernels(path, names);
  return names.size();
}

}  // namespace wg::capture
