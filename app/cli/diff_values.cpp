#include "app/cli/diff_values.h"

#include <fmt/core.h>

#include <algorithm>

#include "app/cli/describe.h"
#include "capture/analysis/diff/value_words.h"

namespace wg::cli {
namespace {

using namespace capture;

Json to_json(const TensorChange& change) {
  return Json::object({{"tensor", change.name},
                       {"kind", change.kind},
                       {"error", error_json(change.error)},
                       {"evidence", name_of(change.evidence)},
                       {"a_pass", change.places[kA].pass},
                       {"b_pass", change.places[kB].pass},
                       {"a_slot", change.places[kA].slot},
                       {"b_slot", change.places[kB].slot},
                       {"index", change.flat_index ? Json::array(change.index) : Json()}});
}

}  // namespace

Json values_json(const ValueDiff& values) {
  const auto list = [](const std::vector<TensorChange>& changes) {
    std::vector<Json> entries;
    entries.reserve(changes.size());
    for (const TensorChange& change : changes) entries.push_back(to_json(change));
    return Json::array(entries);
  };
  return Json::object({{"tolerance", values.tolerance},
                       {"compared", values.compared},
                       {"differing", values.differing},
                       {"first", values.first ? to_json(*values.first) : Json()},
                       {"worst", values.worst ? to_json(*values.worst) : Json()},
                       {"given", list(values.given)},
                       {"tensors", list(values.changes)}});
}

void print_rest(size_t count, size_t shown) {
  if (count > shown) print_line(fmt::format("and {} more; --all lists them", count - shown));
}

// From where they part; the worst and the last are always among the rows.
void print_errors(const ValueDiff& values, bool all) {
  constexpr size_t kMostRows = 12;
  if (!values.worst || (!values.first && !all)) return;
  Table table({">pass in A", ">in B", ">error", "largest difference", "tensor"});
  const auto add = [&](const TensorChange& change) {
    table.add({std::to_string(change.places[kA].pass), std::to_string(change.places[kB].pass), format_error(change),
               format_largest_difference(change), change.name});
  };
  if (all) std::ranges::for_each(values.given, add);
  size_t count = 0;
  size_t shown = 0;
  for (const TensorChange& change : values.changes) {
    if (!all && count == 0 && change.within(values.tolerance)) continue;
    const bool stands_out = &change == &values.changes.back() || change.places[kA] == values.worst->places[kA];
    if (++count > kMostRows && !all && !stands_out) continue;
    add(change);
    ++shown;
  }
  print_line();
  table.print();
  print_rest(count, shown);
}

}  // namespace wg::cli
