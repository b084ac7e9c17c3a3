// `warpglass tensor`: the list of tensors, or one's statistics and values.
#include <algorithm>
#include <charconv>
#include <numeric>

#include "app/cli/command.h"
#include "app/cli/describe.h"
#include "app/cli/recorded_values.h"
#include "app/cli/saved_tensors.h"
#include "capture/analysis/findings.h"
#include "capture/analysis/values/changes.h"
#include "capture/analysis/values/faults.h"
#include "capture/analysis/values/references.h"
#include "capture/analysis/values/slices.h"
#include "capture/analysis/values/trace.h"
#include "capture/analysis/values/values.h"
#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/tensor/npy.h"

namespace wg::cli {
namespace {

using namespace capture;

constexpr std::string_view kNothingKept = "run again with --buffers all, and an --only that takes it in";

struct TensorFlags {
  std::string path;
  std::string name;
  std::optional<int64_t> pass;
  std::optional<int64_t> slot;
  bool before = false;
  bool change = false;
  bool decoded = false;
  std::string reference;
  bool difference = false;
  std::string trace;
  std::string layout;
  std::string output;
  std::vector<std::string> only;
};

// The fewest edits that turn `typed` into some part of `name`.
size_t distance_to_part(std::string_view typed, std::string_view name) {
  std::vector<size_t> column(typed.size() + 1);
  std::iota(column.begin(), column.end(), 0);
  size_t best = column.back();
  for (const char letter : name) {
    size_t diagonal = 0;
    for (size_t i = 1; i < column.size(); ++i) {
      const size_t replaced = diagonal + (typed[i - 1] == letter ? 0 : 1);
      diagonal = std::exchange(column[i], std::min({replaced, column[i] + 1, column[i - 1] + 1}));
    }
    best = std::min(best, column.back());
  }
  return best;
}

Error unknown_tensor(const Reader& reader, const std::string& name) {
  constexpr size_t kComparedLength = 128;
  constexpr size_t kSuggestions = 5;
  const std::string typed = name.substr(0, kComparedLength);
  std::vector<std::pair<size_t, std::string_view>> near;
  for (const PlannedTensor& tensor : reader.tensors()) {
    const size_t distance = distance_to_part(typed, tensor.name);
    if (distance <= typed.size() / 3) near.emplace_back(distance, tensor.name);
  }
  std::ranges::sort(near);
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(near.size(), kSuggestions); ++i) names.emplace_back(near[i].second);
  if (names.empty())
    return bad_input("there is no tensor '{}'; `warpglass tensor {}` lists them", name, shell_quoted(reader.path()));
  return bad_input("there is no tensor '{}'; the nearest are: {}", name, join(names, ", "));
}

Snapshot snapshot_by_name(const Reader& reader, const std::string& name) {
  if (reader.tensors().empty()) return last_snapshot_named(reader, name);
  const PlannedTensor* tensor = reader.find_tensor(name);
  if (tensor == nullptr) {
    for (const capture::Node& node : reader.nodes()) {
      if (std::ranges::find(node.outputs, name) == node.outputs.end()) continue;
      throw bad_input(
          "'{}' has no memory of its own, as its node '{}' was fused or folded; --no-fuse keeps more tensors", name,
          node.name);
    }
    throw unknown_tensor(reader, name);
  }
  if (const auto snapshot = reader.tensor_snapshot(tensor->id)) return *snapshot;
  throw bad_input("no values of '{}' were kept; {}", name, kNothingKept);
}

Snapshot snapshot_by_slot(const Reader& reader, Id pass, int64_t slot, Moment moment) {
  if (const auto snapshot = reader.snapshot(pass, slot, moment)) return *snapshot;
  if (!reader.binding(reader.pass(pass), slot)) {
    throw bad_input("pass {0} has no slot {1}; `warpglass passes {2} --pass {0}` lists them", pass, slot,
                    shell_quoted(reader.path()));
  }
  if (reader.snapshot(pass, slot, moment == Moment::Before ? Moment::After : Moment::Before)) {
    throw bad_input("pass {} writes slot {}, and what it held {} the pass was not kept", pass, slot, name_of(moment));
  }
  if (!reader.command("program").empty()) {
    throw bad_input("no values of slot {0} of pass {1} were kept; record again with --buffers all --passes {1}:{1}",
                    slot, pass);
  }
  throw bad_input("no values of slot {} of pass {} were kept; {}", slot, pass, kNothingKept);
}

Json quantisation_json(const Reader& reader, const Quantisation* quantisation) {
  if (quantisation == nullptr) return {};
  const auto parameter = [&](const Quantisation::Parameter& given) {
    return given.tensor == 0 ? Json(given.number) : Json(reader.tensor(given.tensor).name);
  };
  return Json::object({{"scales", parameter(quantisation->scales)},
                       {"zero_points", parameter(quantisation->zero_points)},
                       {"axis", quantisation->blocks.axis},
                       {"block", quantisation->blocks.size}});
}

void print_quantisation(const Reader& reader, const Quantisation& quantisation, bool is_decoded) {
  std::string text = describe(quantisation);
  if (quantisation.scales.tensor != 0) text += "; the scales are " + reader.tensor(quantisation.scales.tensor).name;
  if (quantisation.zero_points.tensor != 0)
    text += "; the zero points are " + reader.tensor(quantisation.zero_points.tensor).name;
  print_line(is_decoded
                 ? fmt::format("Decoded from {} codes: {}.", name_of(reader.tensor(quantisation.codes).dtype), text)
                 : fmt::format("Codes: {}. --decoded shows what they stand for.", text));
}

void list_tensors(const Reader& reader, bool json) {
  Table table({"Kind", "Type", ">Min", ">Max", ">NaN", ">Inf", "Kept", "Tensor"});
  std::vector<Json> rows;
  for (const PlannedTensor& tensor : reader.tensors()) {
    const std::optional<Snapshot> snapshot = reader.tensor_snapshot(tensor.id);
    if (json) {
      rows.push_back(Json::object({{"name", tensor.name},
                                   {"kind", tensor.kind},
                                   {"dtype", name_of(tensor.dtype)},
                                   {"shape", Json::array(tensor.shape)},
                                   {"quantisation", quantisation_json(reader, reader.quantisation(tensor.id))},
                                   {"snapshot", snapshot ? to_json(*snapshot) : Json()}}));
    } else if (snapshot) {
      const TensorStats& stats = snapshot->value.stats;
      table.add({tensor.kind, format_layout(tensor.dtype, tensor.shape), format_statistic(stats.min),
                 format_statistic(stats.max), std::to_string(stats.nan_count), std::to_string(stats.inf_count),
                 snapshot->value.has_bytes ? "bytes" : "stats", tensor.name});
    } else {
      table.add({tensor.kind, format_layout(tensor.dtype, tensor.shape), "-", "-", "-", "-", "-", tensor.name});
    }
  }
  if (json) {
    Json::object({{"tensors", Json::array(rows)}}).print();
  } else {
    table.print();
  }
}

// The first rows and columns, with all axes but the last taken as rows.
Tensor corner_of(const Reader& reader, capture::Value value) {
  constexpr int64_t kSide = 8;
  const int64_t count = element_count(value.shape);
  const int64_t columns = value.shape.empty() || count == 0 ? 1 : value.shape.back();
  value.shape = {count / columns, columns};
  return read_region(reader, value, default_slice(value.shape), {.rows = kSide, .columns = kSide});
}

// JSON has no NaN or infinity, so those are strings.
Json element_json(const Tensor& tensor, int64_t index) {
  const double element = tensor.real(index);
  if (!std::isfinite(element)) return format_element(tensor, index);
  return is_float(tensor.dtype) || tensor.dtype == DType::U64 ? Json(element) : Json(tensor.integer(index));
}

Json corner_json(const Tensor& corner) {
  std::vector<Json> rows;
  for (int64_t row = 0; row < corner.shape[0]; ++row) {
    std::vector<Json> cells;
    for (int64_t i = row * corner.shape[1]; i < (row + 1) * corner.shape[1]; ++i)
      cells.push_back(element_json(corner, i));
    rows.push_back(Json::array(cells));
  }
  return Json::array(rows);
}

void print_corner(const Tensor& corner, const Shape& shape) {
  if (corner.count() == 0) return;
  const int64_t columns = corner.shape[1];
  const int64_t all_columns = shape.empty() ? 1 : shape.back();
  Table table(std::vector<std::string>(static_cast<size_t>(columns + 1), ">"));
  for (int64_t row = 0; row < corner.shape[0]; ++row) {
    std::vector<std::string> cells;
    for (int64_t column = 0; column < columns; ++column)
      cells.push_back(format_element(corner, row * columns + column));
    if (columns < all_columns) cells.emplace_back("…");
    table.add(std::move(cells));
  }
  if (corner.shape[0] * all_columns < element_count(shape)) table.add({"…"});
  print_line();
  table.print();
}

void print_tensor(const Reader& reader, const Snapshot& snapshot, const Quantisation* quantisation,
                  const std::string& shown, int64_t first_changed, const Context& context) {
  const std::string name = slot_name(reader, reader.pass(snapshot.pass).launch, snapshot.slot);
  const capture::Value& value = snapshot.value;
  std::optional<int64_t> fault;
  if (value.has_bytes) fault = find_non_finite(reader, value, context.progress);
  const Shape position = fault ? unravel(*fault, value.shape) : Shape();
  std::optional<std::vector<ByteRange>> changes;
  if (has_changes(reader.snapshots(snapshot.pass), snapshot.slot))
    changes = reader.changes(snapshot.pass, snapshot.slot);
  if (context.json) {
    to_json(snapshot)
        .with({{"name", name},
               {"shown", shown.empty() ? "values" : shown},
               {"quantisation", quantisation_json(reader, quantisation)},
               {"first_non_finite", fault ? Json::array(position) : Json()},
               {"preview", value.has_bytes ? corner_json(corner_of(reader, value)) : Json()},
               {"changes", changes ? to_json(*changes) : Json()}})
        .print();
    return;
  }
  print_line(fmt::format("{} · {} · slot {} {} pass {}{}", name, format_layout(value), snapshot.slot,
                         name_of(snapshot.moment), snapshot.pass, shown.empty() ? "" : " · " + shown));
  if (quantisation != nullptr) print_quantisation(reader, *quantisation, value.decoder != nullptr);
  print_line(fmt::format("min {}  max {}  mean {}  zeros {}  NaN {}  Inf {}", format_statistic(value.stats.min),
                         format_statistic(value.stats.max), format_statistic(value.stats.mean), value.stats.zero_count,
                         value.stats.nan_count, value.stats.inf_count));
  if (fault) print_line(fmt::format("The first that is not finite is at {}.", format_index(position)));
  if (changes) print_changes(*changes);
  if (value.has_bytes && value.shape.size() == 1 && reader.tensors().empty()) {
    print_wrapped(reader, value, first_changed);
  } else if (value.has_bytes) {
    print_corner(corner_of(reader, value), value.shape);
  } else {
    print_line("Only its statistics were kept: run again with --buffers all, or a larger --budget.");
  }
}

// "5,17" or "[5, 17]", or one flat index.
int64_t parse_element(std::string text, const Shape& shape) {
  const auto refusal = bad_input("--trace takes an index into {}, such as {}, not '{}'", format_shape(shape),
                                 format_index(Shape(shape.size())), text);
  std::erase_if(text, [](char c) { return c == '[' || c == ']' || c == ' '; });
  Shape index;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const std::string_view part = std::string_view(text).substr(start, text.find(',', start) - start);
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), index.emplace_back());
    if (error != std::errc{} || end != part.data() + part.size()) throw Error(refusal);
    start += part.size() + 1;
  }
  const Shape sizes = index.size() == 1 ? Shape{element_count(shape)} : shape;
  if (index.size() != sizes.size()) throw Error(refusal);
  int64_t element = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= sizes[axis]) throw Error(refusal);
    element = element * sizes[axis] + index[axis];
  }
  return element;
}

void print_trace(const Reader& reader, const Snapshot& snapshot, const std::string& index, const Context& context) {
  const std::optional<Binding> binding = reader.binding(reader.pass(snapshot.pass), snapshot.slot);
  if (!binding || binding->tensor == 0)
    throw bad_input("--trace needs a tensor of a model, and slot {} holds none", snapshot.slot);
  const PlannedTensor& tensor = reader.tensor(binding->tensor);
  const Trace trace = trace_element(reader, tensor.id, parse_element(index, tensor.shape), context.progress);
  Table table({">#", ">Value", "Operation", "Index", "Node", "Tensor"});
  std::vector<Json> lines;
  for (const TraceLine& line : trace.lines) {
    const std::string node = line.node == 0 ? "" : reader.node(line.node).name;
    lines.push_back(Json::object({{"operation", line.operation},
                                  {"operands", Json::array(line.operands)},
                                  {"node", line.node == 0 ? Json() : Json(node)},
                                  {"tensor", line.tensor.empty() ? Json() : Json(line.tensor)},
                                  {"index", Json::array(line.index)},
                                  {"value", element_json(line.value, 0)}}));
    table.add({std::to_string(lines.size()), format_element(line.value, 0), describe(line), format_index(line.index),
               node, line.tensor});
  }
  if (context.json) {
    return Json::object({{"name", tensor.name},
                         {"group", reader.group(trace.group).name},
                         {"trace", Json::array(lines)},
                         {"captured", trace.captured ? element_json(*trace.captured, 0) : Json()}})
        .print();
  }
  table.print();
  if (!trace.captured) return;
  print_line();
  print_line(fmt::format("The device wrote {}.", format_element(*trace.captured, 0)));
}

capture::Value compared_value(const Reader& reader, const Snapshot& snapshot, const TensorFlags& options,
                              const Context& context) {
  const Comparisons comparisons(reader);
  const Comparison* comparison =
      comparisons.find(reader, reader.pass(snapshot.pass).launch, snapshot.slot, snapshot.moment);
  if (comparisons.all().empty()) throw bad_input("{} holds no reference: run again with --check", reader.path());
  if (comparison == nullptr) throw bad_input("this tensor has no reference, as it is no group's output");
  const capture::Value reference =
      reference_value(reader, *comparison, options.reference == "local" ? Reference::Local : Reference::Accumulated);
  return options.difference ? difference(reader, snapshot.value, reference, context.progress) : reference;
}

int save_many(const TensorFlags& options, const Context& context) {
  if (options.pass || options.slot || options.before || options.change || options.decoded || options.difference ||
      !options.reference.empty() || !options.trace.empty() || !options.layout.empty())
    throw bad_input("an .npz takes whole tensors, by NAME or --only; the other flags need an .npy");
  std::vector<std::string> globs = options.only;
  if (!options.name.empty()) globs.push_back(options.name);
  const SavedTensors saved = save_tensors(Reader(options.path), globs, options.output, context.progress);
  if (context.json) {
    Json::object(
        {{"output", options.output}, {"arrays", Json::array(saved.arrays)}, {"without_bytes", saved.without_bytes}})
        .print();
  } else {
    print_line(fmt::format("Wrote {} to {}", counted(std::ssize(saved.arrays), "tensor", "tensors"), options.output));
  }
  return 0;
}

int show_tensor(const TensorFlags& options, const Context& context) {
  if (options.output.ends_with(".npz")) return save_many(options, context);
  if (!options.only.empty()) throw bad_input("--only chooses the tensors for -o FILE.npz");
  const bool by_slot = options.pass || options.slot || options.before;
  if (by_slot && (!options.pass || !options.slot || !options.name.empty())) {
    throw bad_input("give either a tensor's name, or --pass ID --slot N [--before]");
  }
  if (options.change && (options.before || options.decoded || !options.reference.empty()))
    throw bad_input("--change goes with none of --before, --decoded and --reference");
  if (options.decoded && !options.layout.empty()) throw bad_input("give either --as or --decoded");
  if (options.difference && options.reference.empty())
    throw bad_input("--difference needs --reference local or --reference accumulated");
  if (options.decoded && !options.reference.empty()) throw bad_input("give either --reference or --decoded");
  const bool shapes_values = !options.layout.empty() || !options.output.empty() || options.decoded || options.change ||
                             !options.reference.empty();
  if (!options.trace.empty() && shapes_values)
    throw bad_input("--trace goes with none of --as, --change, --decoded, --reference and -o");
  const Reader reader(options.path);
  if (!by_slot && options.name.empty()) {
    if (shapes_values || !options.trace.empty())
      throw bad_input(
          "--as, --change, --decoded, --reference, --trace and -o need a tensor's name, or --pass and --slot");
    (reader.tensors().empty() ? list_snapshots : list_tensors)(reader, context.json);
    return 0;
  }
  Snapshot snapshot =
      by_slot ? snapshot_by_slot(reader, *options.pass, *options.slot, options.before ? Moment::Before : Moment::After)
              : snapshot_by_name(reader, options.name);
  if (!options.trace.empty()) {
    print_trace(reader, snapshot, options.trace, context);
    return 0;
  }
  std::string shown;
  if (!options.reference.empty()) {
    snapshot.value = compared_value(reader, snapshot, options, context);
    shown = options.reference + (options.difference ? " difference" : " reference");
  }
  const Quantisation* quantisation = options.layout.empty() && shown.empty()
                                         ? quantisation_at(reader, reader.pass(snapshot.pass).launch, snapshot.slot)
                                         : nullptr;
  if (options.decoded) {
    if (quantisation == nullptr)
      throw bad_input("--decoded needs a tensor of codes with scales, and this one has none");
    snapshot.value = decoded(reader, snapshot.value, *quantisation, context.progress);
  }
  if (!options.layout.empty()) snapshot.value = reinterpret(reader, snapshot.value, options.layout, context.progress);
  const std::vector<ElementRange> changed =
      changed_elements(reader.changes(snapshot.pass, snapshot.slot), snapshot.value);
  if (options.change) {
    if (!has_changes(reader.snapshots(snapshot.pass), snapshot.slot))
      throw bad_input("--change needs a slot that the pass may write, with snapshots before and after it");
    snapshot.value = change_of(reader, snapshot.pass, snapshot.slot, options.layout, context.progress);
    shown = "change";
  }
  if (!options.output.empty()) {
    require_other_file(options.output, options.path);
    write_npy(options.output, read_tensor(reader, snapshot.value, context.progress));
  }
  print_tensor(reader, snapshot, quantisation, shown, changed.empty() ? 0 : changed.front().first, context);
  return 0;
}

}  // namespace

void add_tensor_command(Commands& commands) {
  const auto options = std::make_shared<TensorFlags>();
  Command& command = commands.add("tensor", "Show or save a captured tensor, or list them all");
  command.required("FILE", options->path, "The capture");
  command.option("NAME", options->name, "The tensor; in a recording, a binding or a buffer, as it was last seen");
  command.option("--pass", options->pass, "A pass of any run, in place of a name");
  command.option("--slot", options->slot, "The slot of that pass");
  command.flag("--before", options->before, "What the slot held before the pass");
  command.flag("--change", options->change,
               "In a recording, what the slot held after the pass less what it held before");
  command.option("--as", options->layout, "Read the bytes as another type and shape, such as f16:2x64");
  command.flag("--decoded", options->decoded, "Show or save what a quantised tensor's codes stand for");
  command.choice("--reference", options->reference, {"local", "accumulated"},
                 "Show or save the reference's values: from the group's own inputs, or from the model's");
  command.flag("--difference", options->difference, "With --reference, the tensor less that reference");
  command.option("--trace", options->trace, "Show one element, such as 5,17, at each node of the group that writes it");
  command.option("-o,--output", options->output, "Save the values as .npy, or many tensors as .npz");
  command.option("--only", options->only, "For an .npz, only the tensors, bindings or kernels that match this glob");
  command.action([options](const Context& context) { return show_tensor(*options, context); });
}

}  // namespace wg::cli
