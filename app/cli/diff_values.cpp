#include "app/cli/diff_values.h"

#include <fmt/core.h>

#include <algorithm>

#include "app/cli/describe.h"
#include "app/cli/site_json.h"
#include "capture/analysis/diff/reference_diff.h"
#include "capture/analysis/diff/value_words.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

Json tensor_change_json(const TensorChange& change) {
  return Json::object({{"tensor", change.name},
                       {"kind", change.kind},
                       {"error", error_json(change.error)},
                       {"added", error_json(change.added())},
                       {"evidence", name_of(change.evidence)},
                       {"paired_by", name_of(change.paired_by)},
                       {"a_pass", change.places[kA].pass},
                       {"b_pass", change.places[kB].pass},
                       {"a_slot", change.places[kA].slot},
                       {"b_slot", change.places[kB].slot},
                       {"index", change.flat_index ? Json::array(change.index) : Json()}});
}

Json with_sites(const TensorChange& change) {
  return tensor_change_json(change).with({{"a_scope", text_or_null(change.sites[kA].scope)},
                                          {"b_scope", text_or_null(change.sites[kB].scope)},
                                          {"a_source", text_or_null(change.sites[kA].source)},
                                          {"b_source", text_or_null(change.sites[kB].source)}});
}

Json or_null(const std::optional<TensorChange>& change) { return change ? with_sites(*change) : Json(); }

Json list(const std::vector<TensorChange>& changes, Json (*describe)(const TensorChange&)) {
  std::vector<Json> entries;
  entries.reserve(changes.size());
  for (const TensorChange& change : changes) entries.push_back(describe(change));
  return Json::array(entries);
}

std::string format_pass(Id pass) { return pass == 0 ? "-" : std::to_string(pass); }

void print_ranking(const ValueDiff& values, bool all) {
  constexpr size_t kMostRows = 5;
  if (values.ranked.empty() || (values.differing == 1 && values.ranked[0].sites[kA].scope.empty())) return;
  const size_t shown = all ? values.ranked.size() : std::min(values.ranked.size(), kMostRows);
  Table table({">pass in A", ">in B", ">adds", ">to", "tensor", "where"});
  for (const TensorChange& change : std::span(values.ranked).first(shown)) {
    table.add({format_pass(change.places[kA].pass), format_pass(change.places[kB].pass),
               format_error({change.evidence, change.added()}), fmt::format("{:.1e}", change.inherited), change.name,
               describe_site(change)});
  }
  print_line();
  table.print();
  print_rest(values.ranked.size(), shown);
}

std::string list_names(const std::vector<std::string>& names) {
  constexpr size_t kMostNames = 5;
  if (names.size() <= kMostNames) return join(names, ", ");
  return fmt::format("{} and {} more", join({names.begin(), names.begin() + kMostNames}, ", "),
                     names.size() - kMostNames);
}

std::vector<std::string> note_reference(const ReferenceDiff& diff) {
  std::vector<std::string> notes = note_values(diff.values);
  if (!diff.unknown.empty()) notes.push_back("The capture has no values named " + list_names(diff.unknown) + ".");
  if (!diff.fused.empty()) notes.push_back("Fused, and so kept only with --no-fuse: " + list_names(diff.fused) + ".");
  return notes;
}

}  // namespace

Json values_json(const ValueDiff& values) {
  return Json::object({{"tolerance", values.tolerance},
                       {"compared", values.compared},
                       {"differing", values.differing},
                       {"unpaired", values.unpaired},
                       {"first", or_null(values.first)},
                       {"worst", or_null(values.worst)},
                       {"nondeterministic", or_null(values.nondeterministic)},
                       {"ranked", list(values.ranked, with_sites)},
                       {"given", list(values.given, tensor_change_json)},
                       {"tensors", list(values.changes, tensor_change_json)}});
}

void print_rest(size_t count, size_t shown) {
  if (count > shown) print_line(fmt::format("and {} more; --all lists them", count - shown));
}

// From where they part; the worst and the last are always among the rows.
void print_errors(const ValueDiff& values, bool all) {
  constexpr size_t kMostRows = 12;
  if (!values.worst || (!values.first && !all)) return;
  print_ranking(values, all);
  Table table({">pass in A", ">in B", ">error", "largest difference", "tensor"});
  const auto add = [&](const TensorChange& change) {
    table.add({format_pass(change.places[kA].pass), format_pass(change.places[kB].pass), format_error(change),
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

bool has_reference(const Both<std::string>& paths) { return std::ranges::any_of(paths, is_npy_set); }

int diff_with_reference(Both<std::string> paths, std::optional<double> tolerance, bool all, const Context& context) {
  if (is_npy_set(paths[kA])) std::swap(paths[kA], paths[kB]);
  if (is_npy_set(paths[kA]))
    throw bad_input("both {} and {} hold arrays, and one must be a capture", paths[kB], paths[kA]);
  const Reader reader(paths[kA]);
  const Readers readers{&reader, &reader};
  if (!reader.has_snapshots()) throw bad_input("{} keeps no values; make it again with --buffers all", paths[kA]);
  const ReferenceDiff diff = diff_reference(reader, list_npy_set(paths[kB]), tolerance, context.progress);
  const std::vector<std::string> notes = note_reference(diff);
  if (diff.values.compared == 0)
    throw bad_input("no array of {} has the name of a result of {}. {}", paths[kB], paths[kA], join(notes, " "));

  const Gate gate = tolerance ? value_gate(readers, diff.values) : Gate();
  if (context.json) {
    std::vector<Json> gates;
    if (tolerance)
      gates.push_back(
          Json::object({{"gate", "--tolerance"}, {"outcome", name_of(gate.outcome)}, {"reason", gate.reason}}));
    Json::object({{"a", Json::object({{"path", paths[kA]}})},
                  {"b", Json::object({{"path", paths[kB]}})},
                  {"values", values_json(diff.values)},
                  {"notes", Json::array(notes)},
                  {"gates", Json::array(gates)}})
        .print();
  } else {
    Table heading({"", ""});
    heading.add({"A", paths[kA]});
    heading.add({"reference", paths[kB]});
    heading.add({"values", summarise_values(readers, diff.values)});
    for (const std::string& note : notes) heading.add({"note", note});
    if (tolerance) heading.add({"--tolerance", fmt::format("{}: {}", name_of(gate.outcome), gate.reason)});
    heading.print();
    print_errors(diff.values, all);
  }
  if (gate.outcome == Gate::Outcome::Unjudged)
    throw bad_input("there is too little to judge --tolerance: {}", gate.reason);
  return gate.outcome == Gate::Outcome::Failed ? 1 : 0;
}

}  // namespace wg::cli
