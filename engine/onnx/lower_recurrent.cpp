// Operators that carry a state along a sequence. They are unrolled, and both directions share each step's kernels.
#include <algorithm>
#include <cmath>

#include "engine/onnx/dynamic_codes.h"

namespace wg {
namespace {

void require_few_steps(int64_t count) {
  if (count > kMostTurns) throw bad_input("it has {} steps, and the limit is {}", count, kMostTurns);
}

// One step of [steps, ...].
Expr at_step(Expr series, int64_t step) {
  Lowering& node = *series.node;
  return series.with(node.take(series, node.step_number(step), 0));
}

struct CellActivation {
  std::string op;
  SourceAttributes attributes;
  double alpha = 1;
  double beta = 0;
};

// Those that take an alpha or a beta use up the attributes' lists in order.
std::vector<CellActivation> read_activations(const Lowering& node, const std::vector<std::string>& defaults,
                                             int64_t directions) {
  static const std::map<std::string, std::pair<std::string, int>> kKnown{{"relu", {"Relu", 0}},
                                                                         {"tanh", {"Tanh", 0}},
                                                                         {"sigmoid", {"Sigmoid", 0}},
                                                                         {"softsign", {"Softsign", 0}},
                                                                         {"softplus", {"Softplus", 0}},
                                                                         {"leakyrelu", {"LeakyRelu", 1}},
                                                                         {"elu", {"Elu", 1}},
                                                                         {"thresholdedrelu", {"ThresholdedRelu", 1}},
                                                                         {"affine", {"Affine", 2}},
                                                                         {"hardsigmoid", {"HardSigmoid", 2}},
                                                                         {"scaledtanh", {"ScaledTanh", 2}}};
  auto names = node.attribute<std::vector<std::string>>("activations", defaults);
  const size_t count = defaults.size() * directions;
  if (names.size() != defaults.size() && names.size() < count)
    throw bad_input("it has {} activations, not {}", names.size(), count);
  const std::vector<double> lists[] = {node.attribute<std::vector<double>>("activation_alpha", std::vector<double>()),
                                       node.attribute<std::vector<double>>("activation_beta", std::vector<double>())};
  size_t used[] = {0, 0};
  std::vector<CellActivation> activations;
  for (size_t i = 0; i < count; ++i) {
    std::string name = names[i % names.size()];
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const auto found = kKnown.find(name);
    if (found == kKnown.end()) throw bad_input("there is no activation '{}'", names[i % names.size()]);
    CellActivation& activation = activations.emplace_back(CellActivation{found->second.first});
    for (int list = 0; list < found->second.second && used[list] < lists[list].size(); ++list) {
      const double number = (list == 0 ? activation.alpha : activation.beta) = lists[list][used[list]++];
      activation.attributes[list == 0 ? "alpha" : "beta"] = number;
    }
  }
  return activations;
}

// What RNN, GRU and LSTM share. States are [directions, batch, hidden].
class Recurrence {
 public:
  // Gives the next states from a step's projected input and the last ones.
  using Cell = std::function<std::vector<Expr>(Expr input, const std::vector<Expr>& states)>;

  // With `quantises`, the weights are the codes of ONNX Runtime's DynamicQuantizeLSTM.
  Recurrence(Lowering& node, int64_t gate_count, const std::vector<std::string>& activations, bool quantises = false)
      : node_(node),
        quantises_(quantises),
        direction_(node.choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        activations_(read_activations(node, activations, directions_)),
        recurrent_(weights(2, 10)),
        hidden_(recurrent_.shape()[1]) {
    if (recurrent_.shape() != Shape{directions_, hidden_, gate_count * hidden_})
      throw bad_input("recurrent weights of {} do not fit its gates", format_shape(node.shape(node[2])));
    require_few_steps(time_first(0).shape()[0]);
  }

  // `count` gates from the first, of anything whose last axis has them all.
  Expr gates(Expr all, int64_t first, int64_t count = 1) const {
    return all.with(node_.slice(all, node_.rank(all) - 1, first * hidden_, count * hidden_));
  }
  Expr from_state(Expr state, int64_t first, int64_t count) const {
    return state.with(node_.matmul(as_multiplied(state), gates(recurrent_, first, count)));
  }
  // A row of each direction, from an operand that holds two halves or three gates.
  Expr row(int64_t index) const { return wide_operand(node_, index).unsqueeze(1); }

  Expr activate(int64_t which, Expr x, bool clips = true) const {
    if (clips && node_.has("clip")) x = clamped(x, -node_.real("clip", 0), node_.real("clip", 0));
    const CellActivation& forward = activations_[which];
    const CellActivation& last = activations_[which + (directions_ - 1) * std::ssize(activations_) / 2];
    if (forward.op == last.op && forward.attributes.empty() && last.attributes.empty()) return apply(forward, x);
    std::vector<ValueId> parts{apply(forward, x.with(node_.slice(x, 0, 0, 1)))};
    if (directions_ == 2) parts.push_back(apply(last, x.with(node_.slice(x, 0, 1, 1))));
    return x.with(node_.concat(parts, 0));
  }

  // `bias` is added to the projected input. The first states are the operands from 5 on.
  ValueId run(int64_t state_count, const std::optional<Expr>& bias, const Cell& cell) {
    const Expr x = time_first(0);
    const int64_t steps = x.shape()[0];
    const int64_t batch = x.shape()[1];
    const Expr rows = as_multiplied(x.reshape({1, steps * batch, x.shape()[2]}));
    Expr projected = x.with(node_.matmul(rows, weights(1, 8)));
    if (bias) projected = projected + *bias;
    projected = projected.reshape({directions_, steps, batch, projected.shape()[2]});
    const Expr inputs = in_running_order(projected.with(node_.move_axis(projected, 0, 1)));
    std::optional<Expr> is_running;
    if (node_.has(4)) {
      is_running =
          positions(node_, steps).reshape({steps, 1, 1, 1}) < x.with(node_[4]).cast(DType::I64).reshape({batch, 1});
    }
    const Shape shape{directions_, batch, hidden_};
    std::vector<Expr> states;
    for (int64_t i = 0; i < state_count; ++i)
      states.push_back(x.with(node_.broadcast(node_.has(5 + i) ? time_first(5 + i) : x.number(0), shape)));
    std::vector<ValueId> series{node_.zeros(node_.dtype(x), {0, directions_, batch, hidden_})};
    for (int64_t step = 0; step < steps; ++step) {
      std::vector<Expr> next = cell(at_step(inputs, step), states);
      for (int64_t i = 0; is_running && i < state_count; ++i)
        next[i] = where(at_step(*is_running, step), next[i], states[i]);
      states = std::move(next);
      series.push_back(states[0].unsqueeze(0));
    }
    const bool is_batch_first = node_.flag("layout");
    const auto result = [&](Expr id, int64_t batch_axis) {
      return node_.cast(is_batch_first ? node_.move_axis(id, batch_axis, 0) : id.id, node_.dtype(node_[0]));
    };
    for (int64_t i = 0; i < state_count; ++i) {
      if (node_.wants(1 + i)) node_.set_output(1 + i, result(states[i], 1));
    }
    const Expr all = x.with(node_.concat(series, 0));
    return result(in_running_order(is_running ? zero_unless(*is_running, all) : all), 2);
  }

 private:
  Expr time_first(int64_t index) const {
    node_.shape_of_rank(node_[index], 3);
    const Expr operand = wide_operand(node_, index);
    return node_.flag("layout") ? operand.with(node_.move_axis(operand, 0, 1)) : operand;
  }

  // As [directions, inputs, gates].
  Expr weights(int64_t index, int64_t scale_index) const {
    const int64_t count = node_.shape_of_rank(node_[index], 3)[0];
    if (count != directions_) throw bad_input("it has weights for {} directions, not {}", count, directions_);
    if (!quantises_) return {node_, node_.transpose(node_.widened(node_[index]), {0, 2, 1})};
    const auto spread = [&](ValueId id) {
      return node_.reshape(id, {directions_, 1, element_count(node_.shape(id)) / directions_});
    };
    const ValueId scales = spread(node_[scale_index]);
    return {node_, node_.apply(ScalarOp::Dequantize, {node_[index], scales, spread(node_[scale_index + 1])})};
  }

  Expr as_multiplied(Expr x) const {
    if (!quantises_) return x;
    const DynamicCodes parts = quantise_dynamically(x, {1, 2});
    return (parts.codes - parts.zero_point) * parts.scale;
  }

  Expr apply(const CellActivation& activation, Expr x) const {
    if (activation.op == "Affine") return x * activation.alpha + activation.beta;
    if (activation.op == "ScaledTanh") return (x * activation.beta)(ScalarOp::Tanh)*activation.alpha;
    return x.with(node_.expand(activation.op, {x}, activation.attributes));
  }

  // Of [steps, directions, batch, size]. It is its own inverse.
  Expr in_running_order(Expr series) const {
    if (direction_ == "forward") return series;
    ValueId backward = node_.slice(series, 1, directions_ - 1, 1);
    backward = node_.has(4) ? node_.expand("ReverseSequence", {backward, node_[4]}, {{"batch_axis", int64_t{2}}})
                            : node_.reversed(backward, 0);
    return series.with(node_.concat({node_.slice(series, 1, 0, directions_ - 1), backward}, 1));
  }

  Lowering& node_;
  bool quantises_;
  std::string direction_;
  int64_t directions_;
  std::vector<CellActivation> activations_;
  Expr recurrent_;
  int64_t hidden_;
};

std::optional<Expr> summed_biases(const Lowering& node, const Recurrence& net, int64_t gate_count) {
  if (!node.has(3)) return std::nullopt;
  const Expr both = net.row(3);
  const Expr of_input = net.gates(both, 0, gate_count);
  return of_input + net.gates(both, gate_count, gate_count);
}

ValueId lower_rnn(Lowering& node) {
  Recurrence net(node, 1, {"Tanh"});
  return net.run(1, summed_biases(node, net, 1), [&](Expr input, const std::vector<Expr>& states) {
    return std::vector{net.activate(0, net.from_state(states[0], 0, 1) + input)};
  });
}

ValueId lower_gru(Lowering& node) {
  Recurrence net(node, 3, {"Sigmoid", "Tanh"});
  const bool resets_last = node.flag("linear_before_reset");
  const bool has_own_bias = resets_last && node.has(3);
  const std::optional<Expr> bias = has_own_bias ? net.gates(net.row(3), 0, 3) : summed_biases(node, net, 3);
  const std::optional<Expr> state_bias = has_own_bias ? std::optional(net.gates(net.row(3), 3, 3)) : std::nullopt;
  return net.run(1, bias, [&](Expr input, const std::vector<Expr>& states) {
    const Expr last = states[0];
    Expr recalled = net.from_state(last, 0, resets_last ? 3 : 2);
    if (state_bias) recalled = recalled + *state_bias;
    const auto gate = [&](int64_t which) {
      const Expr own = net.gates(input, which);
      return net.activate(0, own + net.gates(recalled, which));
    };
    const Expr update = gate(0);
    const Expr reset = gate(1);
    const Expr kept = resets_last ? reset * net.gates(recalled, 2) : net.from_state(reset * last, 2, 1);
    const Expr candidate = net.activate(1, kept + net.gates(input, 2));
    return std::vector{candidate + update * (last - candidate)};
  });
}

auto lstm(bool quantises) {
  return [quantises](Lowering& node) {
    Recurrence net(node, 4, {"Sigmoid", "Tanh", "Tanh"}, quantises);
    const std::optional<Expr> peepholes = node.has(7) ? std::optional(net.row(7)) : std::nullopt;
    return net.run(2, summed_biases(node, net, 4), [&](Expr input, const std::vector<Expr>& states) {
      const Expr sums = net.from_state(states[0], 0, 4) + input;
      const auto gate = [&](int64_t which, Expr cell) {
        const Expr sum = net.gates(sums, which);
        return net.activate(0, peepholes ? sum + net.gates(*peepholes, which) * cell : sum);
      };
      const Expr admit = gate(0, states[1]);
      const Expr kept = (node.flag("input_forget") ? 1.0 - admit : gate(2, states[1])) * states[1];
      const Expr cell = kept + admit * net.activate(1, net.gates(sums, 3));
      const Expr emit = gate(1, cell);
      return std::vector{emit * net.activate(2, cell, false), cell};
    });
  };
}

ValueId lower_causal_conv(Lowering& node) {
  const Shape shape = node.shape_of_rank(node[0], 3);
  const int64_t dilation = node.integer("dilation", 1);
  const int64_t history = element_count(Shape{node.shape_of_rank(node[1], 3)[2] - 1, dilation});
  const ValueId past = node.has(3) ? node[3] : node.zeros(node.dtype(node[0]), {shape[0], shape[1], history});
  const ValueId all = node.concat({past, node[0]}, 2);
  if (node.wants(1)) node.set_output(1, node.slice(all, 2, shape[2], history));
  if (shape[2] == 0) return node[0];
  const ValueId sums =
      node.expand("Conv", {all, node[1], node.optional(2)}, {{"group", shape[1]}, {"dilations", Shape{dilation}}});
  return node.choice("activation", {"none", "silu", "swish"}) == "none" ? sums : node.expand("Swish", {sums});
}

ValueId lower_linear_attention(Lowering& node) {
  const Shape shape = node.shape_of_rank(node[0], 3);
  const int64_t batch = shape[0];
  const int64_t steps = shape[1];
  const auto query_heads = node.attribute<int64_t>("q_num_heads");
  const auto key_heads = node.attribute<int64_t>("kv_num_heads");
  const int64_t heads = node.flag("v_num_heads") ? node.attribute<int64_t>("v_num_heads") : key_heads;
  if (query_heads < 1 || key_heads < 1 || heads < key_heads || std::max(heads, query_heads) > kTableLimit)
    throw bad_input("its numbers of heads do not fit");
  require_few_steps(steps);
  // As [steps, batch, heads, rows, size]. Each of the operand's heads is repeated, or becomes a row of a shared one.
  const auto series = [&](int64_t index, int64_t own_heads) {
    const int64_t size = node.shape_of_rank(node[index], 3)[2] / own_heads;
    const int64_t repeats = std::max<int64_t>(heads / own_heads, 1);
    const ValueId apart = node.reshape(node.cast(node[index], DType::F32), {batch, steps, own_heads, 1, size});
    const ValueId repeated = node.broadcast(apart, {batch, steps, own_heads, repeats, size});
    const Shape grouped{batch, steps, heads, own_heads * repeats / heads, size};
    return Expr(node, node.move_axis(node.reshape(repeated, grouped), 1, 0));
  };
  const Expr queries = series(0, query_heads);
  const Expr keys = series(1, key_heads);
  const Expr values = series(2, heads);
  const std::string rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  std::optional<Expr> decays;
  std::optional<Expr> rates;
  if (rule.starts_with("gated")) decays = series(4, heads);
  if (rule.ends_with("delta")) rates = series(5, node.shape_of_rank(node[5], 3)[2] == 1 ? 1 : heads);
  const Shape state_shape{batch, heads, keys.shape()[4], values.shape()[4]};
  const auto column = [&](Expr row) { return row.with(node.move_axis(row, 3, 2)); };
  Expr state(node, node.has(3) ? node.cast(node[3], DType::F32) : node.zeros(DType::F32, state_shape));
  const int64_t width = heads * queries.shape()[3] * state_shape[3];
  std::vector<ValueId> results{node.zeros(DType::F32, {batch, 0, width})};
  std::vector<ValueId> states{node.zeros(DType::F32, {batch, 0, heads, state_shape[2], state_shape[3]})};
  for (int64_t step = 0; step < steps; ++step) {
    if (decays) state = state * column(at_step(*decays, step)(ScalarOp::Exp));
    const Expr key = at_step(keys, step);
    Expr value = at_step(values, step);
    if (rates) value = value - value.with(node.matmul(key, state));
    if (rates) value = value * at_step(*rates, step);
    state = state + column(key) * value;
    states.push_back(state.unsqueeze(1));
    results.push_back(node.reshape(node.matmul(at_step(queries, step), state), {batch, 1, width}));
  }
  const DType state_dtype = node.dtype(node[node.has(3) ? 3 : 0]);
  if (node.wants(1)) node.set_output(1, state.cast(state_dtype));
  if (node.wants(2)) node.set_output(2, node.cast(node.concat(states, 1), state_dtype));
  const double scale = node.real("scale", 0);
  const Expr all(node, node.concat(results, 1));
  return (all * (scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(state_shape[2])))).cast(node.dtype(node[0]));
}

}  // namespace

std::vector<Operator> recurrent_operators() {
  return {
      {"CausalConvWithState", 27, lower_causal_conv},
      {"GRU", 7, lower_gru},
      {"LSTM", 7, lstm(false)},
      {"LinearAttention", 27, lower_linear_attention},
      {"RNN", 7, lower_rnn},
      {"com.microsoft.DynamicQuantizeLSTM", 1, lstm(true)},
  };
}

}  // namespace wg
