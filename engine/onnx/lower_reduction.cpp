// Reductions, softmax and the norms.
#include <cmath>

#include "engine/onnx/expr.h"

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

ValueId squared(Lowering& node, ValueId id) { return node.apply(Mul, {id, id}); }

ValueId sum_of(Lowering& node, ValueId id) {
  return node.reduce(Kind::Sum, id, reduced_axes(node), node.flag("keepdims", true));
}

// Back in the first operand's type.
ValueId narrowed(Lowering& node, ValueId id) {
  const DType dtype = node.dtype(node[0]);
  return is_float(node.dtype(id)) && !is_float(dtype) ? node.truncated(id, dtype) : node.cast(id, dtype);
}

ValueId lower_reduce_l1(Lowering& node) { return sum_of(node, node.apply(Abs, {node[0]})); }

ValueId lower_reduce_sum_square(Lowering& node) {
  return narrowed(node, sum_of(node, squared(node, node.widened(node[0]))));
}

ValueId lower_reduce_l2(Lowering& node) {
  return narrowed(node, node.apply(Sqrt, {sum_of(node, squared(node, node.as_real(node[0])))}));
}

ValueId lower_reduce_log_sum(Lowering& node) {
  return narrowed(node, node.apply(Log, {sum_of(node, node.as_real(node[0]))}));
}

ValueId lower_reduce_log_sum_exp(Lowering& node) {
  const ValueId id = node.as_real(node[0]);
  const ValueId highest = node.reduce(Kind::Max, id, reduced_axes(node), true);
  // Taking off an infinite maximum would make NaNs.
  const ValueId shift = node.apply(Where, {node.apply(IsInf, {highest}), node.scalar(node.dtype(id), 0), highest});
  const ValueId sum = sum_of(node, node.apply(Exp, {node.apply(Sub, {id, shift})}));
  return narrowed(node, node.apply(Add, {node.apply(Log, {sum}), node.reshape(shift, node.shape(sum))}));
}

// `run` gives the inclusive results along an axis, and `identity` is what an exclusive one starts from.
auto cumulative(double identity, ValueId (*run)(Lowering&, ValueId, int64_t)) {
  return [=](Lowering& node) {
    const int64_t axis = resolve_axis(node.known_integer(1), node.rank(node[0]));
    const int64_t length = node.shape(node[0])[axis];
    const auto ordered = [&](ValueId id) { return node.flag("reverse") ? node.reversed(id, axis) : id; };
    ValueId terms = ordered(node[0]);
    if (node.flag("exclusive") && length > 0)
      terms = node.pad(node.slice(terms, axis, 0, length - 1), axis, 1, 0, node.scalar(node.dtype(terms), identity));
    return ordered(run(node, terms, axis));
  };
}

ValueId running_sums(Lowering& node, ValueId terms, int64_t axis) {
  return node.add(Scan{rows_of(node.shape(terms), axis, axis + 1)}, {terms}, node.dtype(terms), node.shape(terms));
}

// Each round joins every element with the one twice as far back as the last round did.
ValueId scan_by_doubling(Expr x, int64_t axis, Expr (*join)(Expr, Expr)) {
  Lowering& node = *x.node;
  const int64_t length = x.shape()[axis];
  for (int64_t reach = 1; reach < length; reach *= 2) {
    const Expr earlier = x.with(node.slice(x, axis, 0, length - reach));
    const Expr joined = join(earlier, x.with(node.slice(x, axis, reach, length - reach)));
    x.id = node.concat({node.slice(x, axis, 0, reach), joined}, axis);
  }
  return node.cast(x, node.dtype(node[0]));
}

ValueId running_products(Lowering& node, ValueId terms, int64_t axis) {
  return scan_by_doubling({node, node.widened(terms)}, axis, [](Expr a, Expr b) { return a * b; });
}

ValueId lower_log_cum_sum_exp(Lowering& node) {
  return scan_by_doubling(wide_operand(node, 0), node.axis(0), [](Expr a, Expr b) {
    const Expr high = greater(a, b);
    return where(high(IsInf), high, high + (lesser(a, b) - high)(Softplus));
  });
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

// Before opset 13, a row takes in all the axes from `axis` on.
Rows softmax_rows(const Lowering& node) {
  const bool flattens = node.opset() < 13;
  const int64_t axis = node.axis(flattens ? 1 : -1);
  return rows_of(node.shape(node[0]), axis, flattens ? node.rank(node[0]) : axis + 1);
}

auto softmax(bool log) {
  return [log](Lowering& node) {
    return node.add(Softmax{softmax_rows(node), log}, {node[0]}, node.dtype(node[0]), node.shape(node[0]));
  };
}

ValueId lower_hardmax(Lowering& node) {
  const Rows rows = softmax_rows(node);
  const ValueId best = node.add(Reduce{Kind::ArgMax, rows}, {node[0]}, DType::I64, {rows.outer, 1, rows.inner});
  const ValueId hot = node.apply(Equal, {best, node.unsqueeze(node.integers(range(0, rows.length)), 1)});
  return node.reshape(narrowed(node, hot), node.shape(node[0]));
}

double epsilon_of(const Lowering& node) { return node.real("epsilon", 1e-5F); }

ValueId normalize(Lowering& node, ValueId id, Rows rows, bool centre, double epsilon) {
  return node.add(Normalize{rows, centre, epsilon}, {id}, node.dtype(id), node.shape(id));
}

ValueId normalize_from(Lowering& node, int64_t axis, bool centre) {
  return normalize(node, node[0], rows_of(node.shape(node[0]), axis, node.rank(node[0])), centre, epsilon_of(node));
}

// Unlike `apply`, this does not let the factor or the bias enlarge the result.
ValueId adjust(Lowering& node, ScalarOp op, ValueId id, ValueId operand) {
  if (node.dtype(operand) != node.dtype(id)) operand = node.cast(operand, node.wide_dtype(id));
  return node.apply_unrounded(op, id, node.broadcast(operand, node.shape(id)));
}

ValueId variance(Lowering& node, ValueId id, const Shape& axes, bool keep_axes) {
  const ValueId deviation = node.apply(Sub, {id, node.mean(id, axes, true)});
  return node.mean(squared(node, deviation), axes, keep_axes);
}

ValueId deviation_from(Lowering& node, ValueId variance) {
  return node.apply(Sqrt, {node.apply_number(Add, variance, epsilon_of(node))});
}

ValueId lower_layer_norm(Lowering& node) {
  const int64_t axis = node.axis(-1);
  const Shape axes = range(axis, node.rank(node[0]));
  const auto stash = [&](ValueId id) { return node.cast(id, dtype_from_onnx(node.integer("stash_type", 1))); };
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

// ONNX Runtime's residual sum and norm in one. Only the centred form has a shift, which comes before the sum's bias.
auto skip_norm(bool centre) {
  return [centre](Lowering& node) {
    const int64_t bias = centre ? 4 : 3;
    ValueId sum = adjust(node, Add, node[0], node[1]);
    if (node.has(bias)) sum = adjust(node, Add, sum, node[bias]);
    if (node.wants(3)) node.set_output(3, sum);
    const Rows rows = rows_of(node.shape(sum), node.axis(-1), node.rank(sum));
    const ValueId scaled = adjust(node, Mul, normalize(node, sum, rows, centre, node.real("epsilon", 1e-12F)), node[2]);
    return centre && node.has(3) ? adjust(node, Add, scaled, node[3]) : scaled;
  };
}

ValueId lower_lp_norm(Lowering& node) {
  const int64_t order = node.integer("p", 2);
  if (order != 1 && order != 2) throw bad_input("the attribute 'p' is {}, not 1 or 2", order);
  const ValueId id = node.as_real(node[0]);
  ValueId norm = node.reduce(Kind::Sum, order == 1 ? node.apply(Abs, {id}) : squared(node, id), {node.axis(-1)}, true);
  if (order == 2) norm = node.apply(Sqrt, {norm});
  // A row of zeros stays zeros.
  norm = node.apply(Where, {node.apply_number(Equal, norm, 0), node.scalar(node.dtype(id), 1), norm});
  return narrowed(node, node.apply(Div, {id, norm}));
}

ValueId lower_mean_variance_norm(Lowering& node) {
  const Expr x = wide_operand(node, 0);
  Shape axes = resolve_axes(node.attribute<Shape>("axes", Shape{0, 2, 3}), node.rank(x));
  if (axes.empty()) axes = range(0, node.rank(x));
  const Expr centred = x - x.with(node.mean(x, axes, true));
  return narrowed(node,
                  centred / (x.with(node.mean(centred * centred, axes, true))(Sqrt) + node.real("epsilon", 1e-9F)));
}

ValueId lower_lrn(Lowering& node) {
  const auto size = node.attribute<int64_t>("size");
  if (size < 1 || size > kTableLimit) throw bad_input("the attribute 'size' is {}", size);
  const int64_t rank = image_rank(node);
  const ValueId id = node.as_real(node[0]);
  const ValueId padded = node.pad(squared(node, id), 1, (size - 1) / 2, size / 2, node.scalar(node.dtype(id), 0));
  View windows{0, strides_of(node.shape(padded))};
  windows.strides.push_back(windows.strides[1]);
  Shape shape = node.shape(id);
  shape.push_back(size);
  const ValueId sums =
      node.reduce(Kind::Sum, node.add(std::move(windows), {padded}, node.dtype(id), shape), {rank}, false);
  const ValueId scaled = node.apply_number(Mul, sums, node.real("alpha", 1e-4F) / static_cast<double>(size));
  const ValueId base = node.apply_number(Add, scaled, node.real("bias", 1));
  return narrowed(node, node.apply(Div, {id, node.apply_number(Pow, base, node.real("beta", 0.75))}));
}

ValueId scale_channels(Lowering& node, ValueId id, ValueId factor, ValueId bias) {
  const int64_t rank = image_rank(node);
  const ValueId scaled = adjust(node, Mul, id, node.along(factor, 1, rank));
  return adjust(node, Add, scaled, node.along(bias, 1, rank));
}

ValueId lower_instance_norm(Lowering& node) {
  return scale_channels(node, normalize_from(node, resolve_axis(2, image_rank(node)), true), node[1], node[2]);
}

ValueId lower_group_norm(Lowering& node) {
  const Rows channels = rows_of(node.shape(node[0]), resolve_axis(1, image_rank(node)), 2);
  const auto groups = node.attribute<int64_t>("num_groups");
  if (groups < 1 || channels.length % groups != 0) {
    throw bad_input("{} channels do not split into {} groups", channels.length, groups);
  }
  const int64_t width = channels.length / groups;
  // Before opset 21, the factors and biases are one to a group.
  const auto by_channel = [&](ValueId id) {
    if (node.shape(id) != Shape{groups}) return id;
    return node.reshape(node.broadcast(node.unsqueeze(id, 1), {groups, width}), {channels.length});
  };
  const ValueId normal =
      normalize(node, node[0], {channels.outer * groups, width * channels.inner, 1}, true, epsilon_of(node));
  const ValueId factor = by_channel(node[1]);
  return scale_channels(node, normal, factor, by_channel(node[2]));
}

// Whether each channel's mean is known to be within a few deviations of zero. Only then can it be folded into the bias,
// which saves a read; otherwise x * factor and mean * factor are large, and their difference is mostly rounding.
bool has_small_means(const Lowering& node) {
  constexpr double kMostDeviations = 16;
  const Constant* means = node.constant_at(node[3]);
  const Constant* variances = node.constant_at(node[4]);
  if (node.flag("training_mode") || means == nullptr || variances == nullptr ||
      means->tensor.shape != variances->tensor.shape)
    return false;
  for (int64_t i = 0; i < means->tensor.count(); ++i) {
    const double deviation = std::sqrt(variances->tensor.real(i) + epsilon_of(node));
    if (!(std::abs(means->tensor.real(i)) < kMostDeviations * deviation)) return false;
  }
  return true;
}

ValueId lower_batch_norm(Lowering& node) {
  const auto parameter = [&](int64_t index) { return node.cast(node[index], node.wide_dtype(node[0])); };
  ValueId mean = parameter(3);
  ValueId spread = parameter(4);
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
  const ValueId factor = node.apply(Div, {parameter(1), deviation});
  if (!has_small_means(node)) {
    const ValueId centred = adjust(node, Sub, node[0], node.along(mean, 1, image_rank(node)));
    return scale_channels(node, centred, factor, parameter(2));
  }
  const ValueId shift = node.apply(Mul, {mean, factor});
  return scale_channels(node, node[0], factor, node.apply(Sub, {parameter(2), shift}));
}

}  // namespace

std::vector<Operator> reduction_operators() {
  return {
      {"ArgMax", 1, position_of(Kind::ArgMax, Kind::ArgMaxLast)},
      {"ArgMin", 1, position_of(Kind::ArgMin, Kind::ArgMinLast)},
      {"BatchNormalization", 7, lower_batch_norm},
      {"CumProd", 26, cumulative(1, running_products)},
      {"CumSum", 11, cumulative(0, running_sums)},
      {"GlobalAveragePool", 1, [](Lowering& node) { return node.mean(node[0], spatial_axes(node), true); }},
      {"GlobalMaxPool", 1, [](Lowering& node) { return node.reduce(Kind::Max, node[0], spatial_axes(node), true); }},
      {"GroupNormalization", 18, lower_group_norm},
      {"Hardmax", 1, lower_hardmax},
      {"InstanceNormalization", 1, lower_instance_norm},
      {"LRN", 1, lower_lrn},
      {"LayerNormalization", 1, lower_layer_norm, "Before opset 17, as ONNX Runtime writes it"},
      {"LogCumSumExp", 29, lower_log_cum_sum_exp},
      {"LogSoftmax", 1, softmax(true)},
      {"LpNormalization", 1, lower_lp_norm},
      {"MeanVarianceNormalization", 9, lower_mean_variance_norm},
      {"RMSNormalization", 23, lower_rms_norm},
      {"ReduceL1", 1, lower_reduce_l1},
      {"ReduceL2", 1, lower_reduce_l2},
      {"ReduceLogSum", 1, lower_reduce_log_sum},
      {"ReduceLogSumExp", 1, lower_reduce_log_sum_exp},
      {"ReduceMax", 1, reduction(Kind::Max)},
      {"ReduceMean", 1, lower_reduce_mean},
      {"ReduceMin", 1, reduction(Kind::Min)},
      {"ReduceProd", 1, reduction(Kind::Prod)},
      {"ReduceSum", 1, reduction(Kind::Sum)},
      {"ReduceSumSquare", 1, lower_reduce_sum_square},
      {"SimplifiedLayerNormalization", 1, lower_rms_norm, "From ONNX Runtime; no statistics as outputs", {}, {1}},
      {"Softmax", 1, softmax(false)},
      {"com.microsoft.SkipLayerNormalization", 1, skip_norm(true), "No statistics as outputs", {}, {1, 2}},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 1, skip_norm(false), "No statistics as outputs", {}, {1, 2}},
  };
}

}  // namespace wg
