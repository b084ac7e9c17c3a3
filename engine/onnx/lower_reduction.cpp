// Reductions, softmax and the norms.
#include "engine/onnx/lowering.h"

namespace wg {
namespace {

using Kind = Reduce::Kind;
using enum ScalarOp;

Shape reduced_axes(Lowering& node) {
  const int64_t rank = node.rank(node[0]);
  const Shape axes = node.list("axes", 1).value_or(Shape());
  return axes.empty() && !node.flag("noop_with_empty_axes") ? range(0, rank) : resolve_axes(axes, rank);
}

auto reduction(Kind kind) {
  return [kind](Lowering& node) { return node.reduce(kind, node[0], reduced_axes(node), node.flag("keepdims", true)); };
}

ValueId lower_reduce_mean(Lowering& node) {
  return node.mean(node[0], reduced_axes(node), node.flag("keepdims", true));
}

auto position_of(Kind first, Kind last) {
  return [=](Lowering& node) {
    return node.reduce(node.flag("select_last_index") ? last : first, node[0], {node.axis(0)},
                       node.flag("keepdims", true));
  };
}

// The rank of the first operand, which is [N, C, space...].
int64_t image_rank(const Lowering& node) {
  const int64_t rank = node.rank(node[0]);
  if (rank < 2) throw bad_input("its operand of {} has no channel axis", format_shape(node.shape(node[0])));
  return rank;
}

Shape spatial_axes(const Lowering& node) { return range(2, image_rank(node)); }

auto softmax(bool log) {
  return [log](Lowering& node) {
    const Shape shape = node.shape(node[0]);
    // Before opset 13, a row takes in all the axes from `axis` on.
    const bool flattens = node.opset() < 13;
    const int64_t axis = node.axis(flattens ? 1 : -1);
    return node.add(Softmax{rows_of(shape, axis, flattens ? std::ssize(shape) : axis + 1), log}, {node[0]},
                    node.dtype(node[0]), shape);
  };
}

double epsilon_of(const Lowering& node) { return node.real("epsilon", 1e-5F); }

ValueId normalize_from(Lowering& node, int64_t axis, bool centre) {
  const Shape shape = node.shape(node[0]);
  return node.add(Normalize{rows_of(shape, axis, std::ssize(shape)), centre, epsilon_of(node)}, {node[0]},
                  node.dtype(node[0]), shape);
}

// Unlike `apply`, this does not let the factor or the bias enlarge the result.
ValueId adjust(Lowering& node, ScalarOp op, ValueId id, ValueId operand) {
  return node.apply(op, {id, node.broadcast(node.cast(operand, node.dtype(id)), node.shape(id))});
}

ValueId variance(Lowering& node, ValueId id, const Shape& axes, bool keep_axes) {
  const ValueId deviation = node.apply(Sub, {id, node.mean(id, axes, true)});
  return node.mean(node.apply(Mul, {deviation, deviation}), axes, keep_axes);
}

ValueId deviation_from(Lowering& node, ValueId variance) {
  return node.apply(Sqrt, {node.apply_number(Add, variance, epsilon_of(node))});
}

ValueId lower_layer_norm(Lowering& node) {
  const int64_t axis = node.axis(-1);
  const Shape axes = range(axis, node.rank(node[0]));
  const auto stash = [&](ValueId id) {
    return node.cast(id, node.computed(dtype_from_onnx(node.integer("stash_type", 1))));
  };
  if (node.wants(1)) node.set_output(1, stash(node.mean(node.widened(node[0]), axes, true)));
  if (node.wants(2)) {
    const ValueId deviation = deviation_from(node, variance(node, node.widened(node[0]), axes, true));
    node.set_output(2, stash(node.apply(Reciprocal, {deviation})));
  }
  const ValueId scaled = adjust(node, Mul, normalize_from(node, axis, true), node[1]);
  return node.has(2) ? adjust(node, Add, scaled, node[2]) : scaled;
}

ValueId lower_rms_norm(Lowering& node) {
  return adjust(node, Mul, node.cast(normalize_from(node, node.axis(-1), false), node.dtype(node[1])), node[1]);
}

ValueId scale_channels(Lowering& node, ValueId id, ValueId factor, ValueId bias) {
  const int64_t rank = image_rank(node);
  const ValueId scaled = adjust(node, Mul, id, node.along(factor, 1, rank));
  return adjust(node, Add, scaled, node.along(bias, 1, rank));
}

ValueId lower_instance_norm(Lowering& node) {
  return scale_channels(node, normalize_from(node, resolve_axis(2, image_rank(node)), true), node[1], node[2]);
}

ValueId lower_batch_norm(Lowering& node) {
  ValueId mean = node.widened(node[3]);
  ValueId spread = node.widened(node[4]);
  if (node.flag("training_mode")) {
    Shape axes = spatial_axes(node);
    axes.insert(axes.begin(), 0);
    const double momentum = node.real("momentum", 0.9F);
    const auto update = [&](int64_t output, ValueId running, ValueId current) {
      if (node.wants(output)) {
        const ValueId kept = node.apply_number(Mul, running, momentum);
        const ValueId blend = node.apply(Add, {kept, node.apply_number(Mul, current, 1 - momentum)});
        node.set_output(output, node.cast(blend, node.dtype(node[3])));
      }
      return current;
    };
    mean = update(1, mean, node.mean(node.widened(node[0]), axes, false));
    spread = update(2, spread, variance(node, node.widened(node[0]), axes, false));
  }
  const ValueId deviation = deviation_from(node, spread);
  const ValueId factor = node.apply(Div, {node.widened(node[1]), deviation});
  const ValueId shift = node.apply(Mul, {mean, factor});
  return scale_channels(node, node[0], factor, node.apply(Sub, {node.widened(node[2]), shift}));
}

}  // namespace

std::vector<Operator> reduction_operators() {
  return {
      {"ArgMax", 1, position_of(Kind::ArgMax, Kind::ArgMaxLast)},
      {"ArgMin", 1, position_of(Kind::ArgMin, Kind::ArgMinLast)},
      {"BatchNormalization", 7, lower_batch_norm},
      {"GlobalAveragePool", 1, [](Lowering& node) { return node.mean(node[0], spatial_axes(node), true); }},
      {"GlobalMaxPool", 1, [](Lowering& node) { return node.reduce(Kind::Max, node[0], spatial_axes(node), true); }},
      {"InstanceNormalization", 1, lower_instance_norm},
      {"LayerNormalization", 17, lower_layer_norm},
      {"LogSoftmax", 1, softmax(true)},
      {"RMSNormalization", 23, lower_rms_norm},
      {"ReduceMax", 1, reduction(Kind::Max)},
      {"ReduceMean", 1, lower_reduce_mean},
      {"ReduceMin", 1, reduction(Kind::Min)},
      {"ReduceProd", 1, reduction(Kind::Prod)},
      {"ReduceSum", 1, reduction(Kind::Sum)},
      {"Softmax", 1, softmax(false)},
  };
}

}  // namespace wg
