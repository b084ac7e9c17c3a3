#include "capture/sources/model/fault_words.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "engine/base/text.h"

namespace wg::capture {
namespace {

int64_t slot_of(const ProgramPass& pass, int tensor) {
  return std::ranges::find(pass.tensors, tensor) - pass.tensors.begin();
}

// `purpose` goes on from "Run again with --no-fuse=NODE".
void advise_no_fuse(Fault& fault, const std::string& node, const std::string& purpose) {
  fault.advice = fmt::format("Run again with --no-fuse={} {}.", shell_quoted(node), purpose);
  fault.fixes = {{"--no-fuse=" + node}};
}

void advise_fp32(Fault& fault, const std::string& node) {
  fault.advice = fmt::format("Run again with --keep-fp32 {} to store it in fp32.", shell_quoted(node));
  fault.fixes = {{"--keep-fp32", node}};
}

bool is_cast(const wg::Node& node) { return node.op.starts_with("Cast"); }

void advise_on_cast(Fault& fault) {
  fault.advice = "Scale or clamp it before the cast, or export this part of the model in fp32.";
  fault.fixes.clear();
}

}  // namespace

FaultWords::FaultWords(const Program& program, const std::vector<Id>& passes, int last_step, double input_magnitude)
    : program_(program),
      passes_(passes),
      step_(last_step),
      input_magnitude_(input_magnitude),
      group_(program.plan.groups[program.passes[last_step].group]),
      stored_(program.plan.stored.at(group_.output)) {}

Fault FaultWords::in_output(std::string kind, const Flags& elements, std::string detail) const {
  Fault fault{.kind = std::move(kind),
              .pass = passes_[step_],
              .slot = slot_of(program_.passes[step_], program_.tensor_of.at(group_.output)),
              .tensor = stored_.name,
              .count = count_set(elements),
              .detail = std::move(detail)};
  for (const NodeId node : group_.nodes) {
    if (program_.plan.graph.nodes[node].name == group_.name) fault.node = node + 1;
  }
  if (!elements.empty()) {
    fault.element = first_set(elements);
    fault.index = unravel(first_set(elements), stored_.shape);
  }
  return fault;
}

Fault FaultWords::of_kernel(std::string kind, const Flags& elements, std::string detail) const {
  Fault fault = in_output(std::move(kind), elements, std::move(detail));
  const bool is_of_values = fault.kind == "mismatch" || fault.kind == "nan" || fault.kind == "inf";
  if (is_of_values && input_magnitude_ * input_magnitude_ > largest_of(DType::F32)) {
    fault.detail += fmt::format(
        " Its inputs reach {:.3g}, so a square, product or partial sum can overflow fp32, as in the float64 reference "
        "it does not.",
        input_magnitude_);
    fault.advice = "Find what makes its inputs so large.";
    return fault;
  }
  fault.advice = "Run again on another --device to see whether the driver is at fault.";
  if (group_.nodes.size() > 1) {
    advise_no_fuse(fault, group_.name,
                   fmt::format("to see whether the fusion of its {} nodes is at fault", group_.nodes.size()));
  }
  return fault;
}

Fault FaultWords::origin(const Origin& origin) const {
  const std::string kind = origin.is_nan ? "nan" : "inf";
  const bool is_kernels = origin.how == Origin::How::Kernel;
  Fault fault =
      is_kernels
          ? of_kernel(kind, {}, fmt::format("The kernel makes it: the reference gives {:.7g} there.", origin.value))
          : in_output(kind, {}, {});
  fault.element = origin.output_element;
  fault.tensor = origin.tensor;
  fault.index = origin.index;
  fault.count = origin.count;
  for (const auto& [name, value] : origin.operands) fault.operands.push_back({name, value});
  if (is_kernels || origin.node < 0) return fault;

  const wg::Node& node = program_.plan.graph.nodes[origin.node];
  fault.node = origin.node + 1;
  if (origin.how == Origin::How::Overflow) {
    fault.detail = fmt::format("{} gives {:.7g}, and '{}' is {}, which ends at {:g}.", node.op, origin.value,
                               origin.tensor, name_of(origin.dtype), largest_of(origin.dtype));
    if (origin.dtype == DType::F16) advise_fp32(fault, node.name);
    if (is_cast(node)) advise_on_cast(fault);
    return fault;
  }
  if (origin.how == Origin::How::Stored) {
    fault.detail = fmt::format("{} gives {:.7g}, and '{}' is stored as {}, which ends at {:g}.", node.op, origin.value,
                               stored_.name, name_of(stored_.dtype), largest_of(stored_.dtype));
    if (stored_.dtype == DType::F16) advise_fp32(fault, node.name);
    return fault;
  }
  fault.detail = fmt::format(fmt::runtime(origin.is_nan ? "{} has no result for these operands."
                                                        : "{} overflows, or meets a pole, on these operands."),
                             node.op);
  if (origin.is_nan && node.op.ends_with("Softmax") && !origin.operands.empty() &&
      origin.operands[0].second == -INFINITY)
    fault.detail = "Every element of the row is masked, which leaves the softmax nothing to choose.";
  if (!origin.is_nan && is_cast(node)) {
    fault.detail = "The model itself casts to a type that is too narrow for it; f16 ends at 65504.";
    advise_on_cast(fault);
    return fault;
  }
  if (origin.tensor != stored_.name) advise_no_fuse(fault, node.name, "to keep its tensor, which is fused away");
  // A zero that came in as fp16 may have been a small number.
  for (const ValueId input : group_.inputs) {
    const Stored& stored = program_.plan.stored.at(input);
    const wg::Value& value = program_.plan.graph[input];
    if (stored.dtype != DType::F16 || value.inputs.empty() || value.nodes.empty() ||
        std::ranges::count(origin.operands, std::pair{stored.name, 0.0}) == 0)
      continue;
    fault.detail += fmt::format(" '{}' is stored as f16, where anything under 3e-8 is 0.", stored.name);
    advise_fp32(fault, program_.plan.graph.nodes[value.nodes.back()].name);
  }
  return fault;
}

Fault FaultWords::hidden(const Origin& origin) const {
  Fault fault = this->origin(origin);
  if (origin.tensor != stored_.name) fault.element.reset();
  fault.detail += origin.tensor == stored_.name
                      ? " A run node by node shows it; in this one, an earlier fault or wider arithmetic hides it."
                      : " A run node by node shows it; in this one, the rest of its group hides it.";
  return fault;
}

Fault FaultWords::out_of_range(ValueId indexer, ValueId indices, const BadIndices& bad) const {
  const Graph& graph = program_.plan.definition;
  const wg::Value& value = graph[indexer];
  const int64_t length = indexed_length(graph, value);
  Fault fault = in_output("out_of_range", {},
                          fmt::format("The index {} is outside an axis of {}, which takes {} to {}. ONNX calls that an "
                                      "error, so the results from here on mean nothing.",
                                      bad.index, counted(length, "entry", "entries"), -length, length - 1));
  fault.node = value.nodes.back() + 1;
  fault.count = bad.count;
  fault.operands = {{"index", static_cast<double>(bad.index)}, {"length", static_cast<double>(length)}};
  advise_no_fuse(fault, program_.plan.graph.nodes[fault.node - 1].name, "to keep the tensor of its indices");
  // The tensor is the model's own, which a step of the node may have sliced.
  int64_t element = bad.element;
  for (; graph[indices].name.empty() && graph[indices].is<View>(); indices = graph[indices].inputs[0]) {
    const View& view = *graph[indices].as<View>();
    const Shape place = unravel(element, graph[indices].shape);
    element = std::inner_product(place.begin(), place.end(), view.strides.begin(), view.offset);
  }
  fault.tensor = graph[indices].name;
  fault.index = unravel(element, graph[indices].shape);
  return fault;
}

Fault FaultWords::arrival(int step, int tensor, bool nans, const Flags& elements) const {
  const ProgramTensor& given = program_.tensors[tensor];
  Fault fault =
      in_output(nans ? "nan" : "inf", {}, fmt::format("It is in this {} before any pass runs.", name_of(given.kind)));
  for (const NodeId node : group_.nodes) {
    if (std::ranges::count(program_.plan.graph.nodes[node].inputs, given.stored.name) == 0) continue;
    fault.node = node + 1;
    break;
  }
  fault.pass = passes_[step];
  fault.slot = slot_of(program_.passes[step], tensor);
  fault.moment = Moment::Before;
  fault.element = first_set(elements);
  fault.tensor = given.stored.name;
  fault.index = unravel(first_set(elements), given.stored.shape);
  fault.count = count_set(elements);
  return fault;
}

Fault FaultWords::spread(const Flags& elements) const {
  Fault fault = in_output("spread", elements, "Its inputs already hold some.");
  fault.severity = Severity::Note;
  return fault;
}

Fault FaultWords::near_limit(double magnitude) const {
  Fault fault = in_output("near_limit", {},
                          fmt::format("It reaches {:g}, {:.0f}% of the most that fp16 holds.", magnitude,
                                      100 * magnitude / largest_of(DType::F16)));
  fault.severity = Severity::Warning;
  advise_fp32(fault, group_.name);
  return fault;
}

Fault FaultWords::past_limit(double magnitude, int64_t tensor_count) const {
  Fault fault =
      in_output("near_limit", {},
                fmt::format("It reaches {:g}, and fp16 ends at {:g}{}. That matters only with --precision fp16.",
                            magnitude, largest_of(DType::F16),
                            tensor_count > 1 ? fmt::format("; it is the first of {} such tensors", tensor_count) : ""));
  fault.severity = Severity::Warning;
  return fault;
}

Fault FaultWords::mismatch(const Expected& expected, const Tensor& actual, const Flags& elements) const {
  const int64_t first = first_set(elements);
  Fault fault = of_kernel(
      "mismatch", elements,
      fmt::format("It is further from the reference, on the same inputs, than the {:.2g} that rounding explains.",
                  expected.tolerance.empty() ? 0 : expected.tolerance[first]));
  fault.operands = {{"device", actual.real(first)}, {"reference", expected.value.real(first)}};
  return fault;
}

Fault FaultWords::flushed(const Flushed& flushed, const Tensor& actual) const {
  const int64_t first = first_set(flushed.elements);
  Fault fault = of_kernel("mismatch", flushed.elements, "This device takes fp32 numbers below 1.2e-38 for zero.");
  if (!flushed.is_magnified) fault.severity = Severity::Warning;
  fault.operands = {{"device", actual.real(first)}, {"reference", flushed.exact.real(first)}};
  fault.advice = "--device cuda and --device cpu keep such numbers.";
  return fault;
}

Fault FaultWords::unwritten(const Trial& trial) const {
  return of_kernel("unwritten", trial.unwritten,
                   "They kept the bytes that were put there before the pass, so a run finds stale data in them.");
}

Fault FaultWords::overrun(const Trial::Overrun& overrun) const {
  Fault fault = of_kernel("overrun", {},
                          fmt::format("The guard bytes after it changed, from {} past its end.",
                                      counted(overrun.first_byte, "byte", "bytes")));
  fault.tensor = program_.tensors[overrun.tensor].stored.name;
  fault.count = overrun.bytes;
  return fault;
}

Fault FaultWords::unstable(const Trial& trial) const {
  Fault fault =
      of_kernel("unstable", trial.unstable,
                fmt::format("Two runs on the same inputs differ in {}: it races, or reads memory that nothing wrote.",
                            counted(count_set(trial.unstable), "element", "elements")));
  fault.operands = {{"first run", trial.first.real(first_set(trial.unstable))},
                    {"second run", trial.second.real(first_set(trial.unstable))}};
  return fault;
}

Fault FaultWords::unstable() const {
  return of_kernel("unstable", {},
                   "Two runs on the same inputs left different bytes: it races, or reads memory that nothing wrote.");
}

}  // namespace wg::capture
