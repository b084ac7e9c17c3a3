#include "engine/check/origins.h"

#include <cmath>
#include <set>

#include "engine/check/reach.h"
#include "engine/plan/rewrites.h"
#include "engine/reference/reference.h"

namespace wg {
namespace {

Flags both(const Flags& first, const Flags& second) {
  return flag_where(second.empty() ? 0 : std::ssize(first), [&](int64_t i) { return first[i] && second[i]; });
}

Flags without(const Flags& first, const Flags& second) {
  return flag_where(std::ssize(first), [&](int64_t i) { return first[i] && !is_set(second, i); });
}

Flags either(const Flags& first, const Flags& second) {
  return flag_where(std::max(std::ssize(first), std::ssize(second)),
                    [&](int64_t i) { return is_set(first, i) || is_set(second, i); });
}

NodeId node_of(const Value& value) { return value.nodes.empty() ? -1 : value.nodes.back(); }

bool only_moves(const Value& value) {
  return value.inputs.empty() || value.is<View>() || value.is<Concat>() || value.is<Gather>() ||
         value.is(ScalarOp::Where);
}

class Tracer {
 public:
  Tracer(const Plan& plan, const std::vector<Infinities>& intended, const Group& group, const TensorMap& inputs,
         const Tensor& output)
      : plan_(plan),
        graph_(plan.definition),
        intended_(intended),
        group_(group),
        output_(output),
        steps_(steps_between(graph_, inputs, group.output)),
        values_(inputs),
        bad_in_output_(non_finite(output, intended[group.output])) {
    const bool is_reference = output.dtype == DType::F64 && graph_[group.output].dtype != DType::F64;
    for (const ValueId id : steps_) {
      const Tensor exact = evaluate_value(graph_, id, operands_of(id));
      // A GPU computes every float but f64 in 32 bits, whatever it is stored in.
      const bool rounds = exact.dtype == DType::F64 && graph_[id].dtype != DType::F64 && !is_reference;
      values_[id] = rounds ? convert(exact, DType::F32) : exact;
    }
  }

  std::vector<Origin> run() {
    FlagMap wrong;
    for (const auto& entry : values_) wrong[entry.first] = non_finite(entry.second, intended_[entry.first]);
    blame(wrong, Origin::How::Computed);
    Flags unexplained = without(bad_in_output_, wrong.at(group_.output));

    if (bits_of(output_.dtype) < 32 && !unexplained.empty()) {
      FlagMap large;
      for (const auto& entry : values_)
        large[entry.first] =
            is_step(entry.first) ? too_large_for(output_.dtype, entry.second, intended_[entry.first]) : Flags{};
      const Flags overflowed = both(unexplained, large.at(group_.output));
      // What no node made too large came in so, in a wider type.
      add(Origin::How::Stored, group_.output, without(overflowed, blame(large, Origin::How::Stored)));
      unexplained = without(unexplained, overflowed);
    }
    // Kernels may order their work otherwise, and so spread what they are given differently.
    const bool was_given_some =
        std::ranges::any_of(wrong, [&](const auto& entry) { return !is_step(entry.first) && !entry.second.empty(); });
    if (!was_given_some) add(Origin::How::Kernel, group_.output, unexplained);
    std::ranges::stable_sort(origins_, {}, &Origin::node);
    return origins_;
  }

  std::optional<Origin> overflow(const Flags& too_large, FlagMap tainted) {
    for (const ValueId id : steps_) tainted[id] = reached(id, tainted);
    add(Origin::How::Overflow, group_.output, without(too_large, tainted.at(group_.output)));
    return origins_.empty() ? std::nullopt : std::optional(origins_.front());
  }

 private:
  bool is_step(ValueId id) const { return std::ranges::binary_search(steps_, id); }

  std::vector<Tensor> operands_of(ValueId id) const {
    std::vector<Tensor> operands;
    for (const ValueId input : graph_[id].inputs) operands.push_back(values_.at(input));
    return operands;
  }

  Flags reached(ValueId id, const FlagMap& flags) const { return wg::reached(graph_, values_, id, flags); }

  // Adds an origin for each node that makes wrong elements. Returns those of the output that they account for.
  Flags blame(const FlagMap& wrong, Origin::How how) {
    std::map<NodeId, FlagMap> made;
    for (const ValueId id : steps_) {
      const bool is_nan_literal = graph_[id].inputs.empty() && !wrong.at(id).empty();
      if (wrong.at(id).empty() || (only_moves(graph_[id]) && !(is_nan_literal && how == Origin::How::Computed)))
        continue;
      if (Flags fresh = without(wrong.at(id), reached(id, wrong)); !fresh.empty())
        made[maker_of(id)][id] = std::move(fresh);
    }
    Flags accounted;
    for (auto& entry : made) {
      FlagMap& trail = entry.second;
      ValueId shown = kNoValue;
      for (const ValueId id : steps_) {
        trail[id] = either(trail[id], both(wrong.at(id), reached(id, trail)));
        // A node's steps may pass through an Inf on purpose; only what comes out of it counts.
        const bool has_result = shown != kNoValue && !graph_[shown].name.empty() && !trail[shown].empty();
        if (node_of(graph_[id]) == entry.first && !has_result && !graph_[id].inputs.empty()) shown = id;
      }
      if (shown == kNoValue) shown = group_.output;
      const Flags in_output = both(trail[group_.output], bad_in_output_);
      accounted = either(accounted, in_output);
      if (in_output.empty()) continue;
      // Of the elements that are too large, only those that reach the output overflow.
      const bool in_step = how == Origin::How::Stored && trail[shown].size() == in_output.size() &&
                           without(in_output, trail[shown]).empty();
      add(how, shown, in_step ? in_output : trail[shown], in_output);
    }
    return accounted;
  }

  // A constant is laid at the door of the node that reads it.
  NodeId maker_of(ValueId id) const {
    if (!graph_[id].inputs.empty()) return node_of(graph_[id]);
    return node_of(graph_[*std::ranges::find_if(
        steps_, [&](ValueId user) { return std::ranges::count(graph_[user].inputs, id) > 0; })]);
  }

  void add(Origin::How how, ValueId id, const Flags& elements) { add(how, id, elements, elements); }

  void add(Origin::How how, ValueId id, const Flags& elements, const Flags& in_output) {
    const Tensor& seen = how == Origin::How::Kernel ? output_ : values_.at(id);
    const bool is_stored = id == group_.output;
    for (const bool nans : {true, false}) {
      const Flags those =
          flag_where(std::ssize(elements), [&](int64_t i) { return elements[i] && std::isnan(seen.real(i)) == nans; });
      if (those.empty()) continue;
      const int64_t first = first_set(those);
      Origin origin{.how = how,
                    .is_nan = nans,
                    .node = node_of(graph_[id]),
                    .tensor = is_stored ? plan_.stored.at(id).name : name_of(id),
                    .index = unravel(first, is_stored ? plan_.stored.at(id).shape : graph_[id].shape),
                    .count = count_set(those),
                    .value = values_.at(id).real(first)};
      if (how != Origin::How::Kernel) note_operands(id, first, origin);
      if (!in_output.empty())
        origin.output_element = in_output.size() == those.size() && in_output[first] ? first : first_set(in_output);
      origins_.push_back(std::move(origin));
    }
  }

  std::string name_of(ValueId id) const {
    while (graph_[id].name.empty() && graph_[id].is<View>()) id = graph_[id].inputs[0];
    const Value& value = graph_[id];
    if (!value.name.empty()) return value.name;
    if (value.is(ScalarOp::Dequantize) || value.is(ScalarOp::Cast)) return name_of(value.inputs[0]);
    return value.nodes.empty() || value.inputs.empty() ? "a constant"
                                                       : "a step of " + graph_.nodes[value.nodes.back()].name;
  }

  // The flat index among `count` at which `size` is greatest.
  template <typename Size>
  static int64_t largest(int64_t count, Size size) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; ++i) best = std::abs(size(i)) > std::abs(size(best)) ? i : best;
    return best;
  }

  // What the node read for that element of its step. Of a sum, it is the largest term or operand.
  void note_operands(ValueId id, int64_t element, Origin& origin) const {
    const auto note = [&](ValueId input, int64_t index, std::string_view suffix) {
      const std::pair operand{name_of(input) + std::string(suffix), values_.at(input).real(index)};
      if (std::ranges::count(origin.operands, operand.first, &std::pair<std::string, double>::first) == 0)
        origin.operands.push_back(operand);
    };
    const Value& value = graph_[id];
    const std::vector<Tensor> operands = operands_of(id);
    if (std::ranges::any_of(operands, [](const Tensor& operand) { return operand.count() == 0; })) return;
    if (value.is<MatMul>()) {
      const MatmulSizes sizes = matmul_sizes(graph_, value);
      const auto left = [&](int64_t k) { return element / sizes.n * sizes.k + k; };
      const auto right = [&](int64_t k) {
        return (element / (sizes.m * sizes.n) * sizes.k + k) * sizes.n + element % sizes.n;
      };
      const int64_t k =
          largest(sizes.k, [&](int64_t i) { return operands[0].real(left(i)) * operands[1].real(right(i)); });
      note(value.inputs[0], left(k), " in the largest term");
      note(value.inputs[1], right(k), " in the largest term");
      return;
    }
    const bool in_step = value.is<Elementwise>() || is_reshape(graph_, value) || whole_rows(value) != nullptr;
    for (size_t slot = 0; slot < operands.size(); ++slot) {
      const ValueId input = value.inputs[slot];
      const Value& from = graph_[input];
      if (!in_step) {
        note(input, largest(from.count(), [&](int64_t i) { return operands[slot].real(i); }), " at its largest");
      } else if (is_step(input) && from.name.empty() && !from.inputs.empty() &&
                 (!from.is<View>() || is_reshape(graph_, from))) {
        note_operands(input, element, origin);
      } else if (name_of(input) != "a constant") {
        note(input, element, "");
      }
    }
  }

  const Plan& plan_;
  const Graph& graph_;
  const std::vector<Infinities>& intended_;
  const Group& group_;
  const Tensor& output_;
  std::vector<ValueId> steps_;
  TensorMap values_;     // the inputs and the steps
  Flags bad_in_output_;  // in the device's output
  std::vector<Origin> origins_;
};

}  // namespace

std::vector<Origin> find_origins(const Plan& plan, const std::vector<Infinities>& intended, const Group& group,
                                 const TensorMap& inputs, const Tensor& output) {
  return Tracer(plan, intended, group, inputs, output).run();
}

std::optional<Origin> find_overflow(const Plan& plan, const std::vector<Infinities>& intended, const Group& group,
                                    const TensorMap& inputs, const Tensor& output, const Flags& too_large,
                                    const std::map<ValueId, Flags>& given_too_large) {
  return Tracer(plan, intended, group, inputs, output).overflow(too_large, given_too_large);
}

}  // namespace wg
