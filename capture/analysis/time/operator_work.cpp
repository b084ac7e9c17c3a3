#include "capture/analysis/time/operator_work.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "engine/base/scan.h"

namespace wg::capture {
namespace {

using Kind = OperatorWork::Kind;
using Sizes = std::vector<double>;

struct ElementType {
  std::string_view torch_name;
  std::string_view name;
  int64_t bytes = 0;
};

constexpr std::array<ElementType, 13> kTypes{{{"float", "fp32", 4},
                                              {"c10::BFloat16", "bf16", 2},
                                              {"c10::Half", "fp16", 2},
                                              {"double", "fp64", 8},
                                              {"c10::Float8_e4m3fn", "fp8", 1},
                                              {"c10::Float8_e4m3fnuz", "fp8", 1},
                                              {"c10::Float8_e5m2", "fp8", 1},
                                              {"long int", "int64", 8},
                                              {"int", "int32", 4},
                                              {"short int", "int16", 2},
                                              {"signed char", "int8", 1},
                                              {"unsigned char", "uint8", 1},
                                              {"bool", "bool", 1}}};

double product(std::span<const double> sizes) {
  double all = 1;
  for (const double size : sizes) all *= size;
  return all;
}

struct Input {
  Sizes shape;
  ElementType type;  // Of no bytes, unless it is a tensor.
  Sizes values;      // Of a number or a list of them, where they were kept.
  Sizes strides;     // Likewise.

  double elements() const { return product(shape); }
  double bytes() const { return elements() * static_cast<double>(type.bytes); }
  // An expanded axis repeats the same ones.
  double stored_bytes() const {
    double count = static_cast<double>(type.bytes);
    for (size_t axis = 0; axis < shape.size(); ++axis)
      count *= axis < strides.size() && strides[axis] == 0 ? std::min(shape[axis], 1.0) : shape[axis];
    return count;
  }
  bool is_tensor(size_t least_rank) const { return type.bytes > 0 && shape.size() >= least_rank; }
  bool is_true() const { return !values.empty() && values[0] != 0; }
  // One value stands for every axis.
  double value(size_t axis) const { return values[std::min(axis, values.size() - 1)]; }
};

// Of "[a, [b, c], ]", they are "a", "[b, c]" and "".
std::vector<std::string_view> items_of(std::string_view list) {
  std::vector<std::string_view> items;
  if (list.size() <= 2 || list.front() != '[' || list.back() != ']') return items;
  size_t start = 1;
  int64_t depth = 0;
  for (size_t at = 1; at < list.size(); ++at) {
    if (at + 1 == list.size() || (list[at] == ',' && depth == 0)) {
      items.push_back(scan::trimmed(list.substr(start, at - start)));
      start = at + 1;
    }
    if (list[at] == '[') ++depth;
    if (list[at] == ']') --depth;
  }
  return items;
}

// Of a number, a truth value or a flat list of them. None where any is something else.
Sizes numbers_of(std::string_view text) {
  Sizes numbers;
  for (const std::string_view item : text.starts_with('[') ? items_of(text) : std::vector{text}) {
    int64_t number = item == "True" ? 1 : 0;
    const bool is_number = std::from_chars(item.data(), item.data() + item.size(), number).ec == std::errc();
    if (number < 0 || (!is_number && item != "True" && item != "False")) return {};
    numbers.push_back(static_cast<double>(number));
  }
  return numbers;
}

class Inputs {
 public:
  explicit Inputs(const Arguments& arguments) {
    const auto items = [&](std::string_view name) {
      const auto found = std::ranges::find(arguments.values, name, &std::pair<std::string, std::string>::first);
      return found == arguments.values.end() ? std::vector<std::string_view>() : items_of(found->second);
    };
    const std::vector<std::string_view> shapes = items("Input Dims");
    const std::vector<std::string_view> types = items("Input type");
    const std::vector<std::string_view> values = items("Concrete Inputs");
    const std::vector<std::string_view> strides = items("Input Strides");
    for (size_t place = 0; place < std::min(shapes.size(), types.size()); ++place) {
      const auto* type = std::ranges::find(kTypes, types[place], &ElementType::torch_name);
      all_.push_back({numbers_of(shapes[place]), type != kTypes.end() ? *type : ElementType(),
                      place < values.size() ? numbers_of(values[place]) : Sizes(),
                      place < strides.size() ? numbers_of(strides[place]) : Sizes()});
    }
  }

  const Input& operator[](size_t place) const { return place < all_.size() ? all_[place] : missing_; }
  const std::vector<Input>& all() const { return all_; }

  double bytes() const {
    double sum = 0;
    for (const Input& input : all_) sum += input.stored_bytes();
    return sum;
  }

 private:
  std::vector<Input> all_;
  Input missing_;
};

// Whether the name is among the words, which single spaces part.
bool is_among(std::string_view name, std::string_view words) {
  while (!words.empty()) {
    if (scan::next_word(words) == name) return true;
  }
  return false;
}

OperatorWork product_of(Kind kind, const Input& left, const Input& right, std::initializer_list<double> sizes) {
  constexpr double kAlignment = 16;
  OperatorWork work{.kind = kind, .element_bytes = left.type.bytes};
  work.operands = fmt::format("[{:.0f}] × [{:.0f}] in {}", fmt::join(left.shape, ", "), fmt::join(right.shape, ", "),
                              left.type.name);
  for (const double size : sizes) {
    const bool is_unaligned = std::fmod(size * static_cast<double>(left.type.bytes), kAlignment) != 0;
    if (is_unaligned && work.unaligned_size == 0) work.unaligned_size = static_cast<int64_t>(std::min(size, 1e18));
  }
  return work;
}

OperatorWork matmul_work(const Inputs& inputs, size_t first) {
  const Input& left = inputs[first];
  const Input& right = inputs[first + 1];
  if (!left.is_tensor(2) || !right.is_tensor(1) || left.elements() == 0) return {Kind::Matmul};
  const double inner = left.shape.back();
  const double columns = right.shape.size() > 1 ? right.shape.back() : 1;
  OperatorWork work = product_of(Kind::Matmul, left, right, {columns, inner, left.shape[left.shape.size() - 2]});
  work.flops = 2 * left.elements() * columns;
  work.bytes = inputs.bytes() + left.bytes() / inner * columns;
  return work;
}

// The places of a convolution's arguments. One that it lacks is past them all.
struct Convolution {
  static constexpr size_t kNone = SIZE_MAX;
  std::string_view names;
  size_t stride = 0;
  size_t padding = 0;
  size_t dilation = kNone;
  size_t transposed = kNone;
};

constexpr std::array<Convolution, 7> kConvolutions{{{"cudnn_convolution", 3, 2, 4},
                                                    {"miopen_convolution miopen_depthwise_convolution", 4, 3, 5},
                                                    {"_conv_depthwise2d conv_depthwise3d", 4, 5, 6},
                                                    {"cudnn_convolution_relu", 3, 4, 5},
                                                    {"cudnn_convolution_add_relu", 5, 6, 7},
                                                    {"_slow_conv2d_forward", 4, 5},
                                                    {"convolution _convolution", 3, 4, 5, 6}}};

// Each element of `swept`, the output or a transposed convolution's input, meets one filter.
double convolution_flops(double swept, const Input& weight) {
  return 2 * swept * product(std::span(weight.shape).subspan(1));
}

OperatorWork convolution_work(const Inputs& inputs, const Convolution& places, bool is_transposed) {
  const Input& image = inputs[0];
  const Input& weight = inputs[1];
  if (!image.is_tensor(3) || weight.shape.size() != image.shape.size()) return {Kind::Convolution};
  OperatorWork work = product_of(Kind::Convolution, image, weight, {image.shape[1], weight.shape[0]});
  const Input& stride = inputs[places.stride];
  const Input& padding = inputs[places.padding];
  const Input& dilation = inputs[places.dilation];
  if (stride.values.empty() || padding.values.empty()) return work;
  is_transposed |= inputs[places.transposed].is_true();
  double outputs = image.shape[0] * weight.shape[is_transposed ? 1 : 0];
  for (size_t axis = 0; axis + 2 < image.shape.size(); ++axis) {
    const double reach = (dilation.values.empty() ? 1 : dilation.value(axis)) * (weight.shape[axis + 2] - 1) + 1;
    const double size = image.shape[axis + 2];
    const double step = std::max(stride.value(axis), 1.0);
    const double margin = reach - 2 * padding.value(axis);
    outputs *= std::max(is_transposed ? (size - 1) * step + margin : std::floor((size - margin) / step) + 1, 0.0);
  }
  work.flops = convolution_flops(is_transposed ? image.elements() : outputs, weight);
  work.bytes = inputs.bytes() + outputs * static_cast<double>(image.type.bytes);
  return work;
}

// The gradients of the input and of the weight each take the forward pass's work.
OperatorWork convolution_backward_work(const Inputs& inputs) {
  const Input& gradient = inputs[0];
  const Input& image = inputs[1];
  const Input& weight = inputs[2];
  if (!image.is_tensor(3) || !weight.is_tensor(3)) return {Kind::Convolution};
  OperatorWork work = product_of(Kind::Convolution, image, weight, {image.shape[1], weight.shape[0]});
  const Input& wanted = inputs[10];
  const double gradients = wanted.values.size() < 2 ? 2 : wanted.values[0] + wanted.values[1];
  work.flops = gradients * convolution_flops((inputs[7].is_true() ? image : gradient).elements(), weight);
  work.bytes = gradients * inputs.bytes();
  return work;
}

struct Attention {
  std::string_view name;
  size_t is_causal = 0;   // The place of that argument.
  size_t token_axis = 2;  // The heads are on the other of 1 and 2.
};

constexpr std::array<Attention, 8> kAttentions{{{"_cudnn_attention_forward", 10},
                                                {"_cudnn_attention_backward", 14},
                                                {"_scaled_dot_product_cudnn_attention", 6},
                                                {"_scaled_dot_product_cudnn_attention_backward", 14},
                                                {"_flash_attention_forward", 8, 1},
                                                {"_flash_attention_backward", 11, 1},
                                                {"_efficient_attention_forward", 9, 1},
                                                {"_efficient_attention_backward", 14, 1}}};

// Forward, there are two products. Backward, there are five, of which one works the scores out again.
OperatorWork attention_work(const Inputs& inputs, const Attention& attention) {
  const bool is_backward = attention.name.ends_with("_backward");
  const size_t first = is_backward ? 1 : 0;
  const Input& query = inputs[first];
  const Input& key = inputs[first + 1];
  const Input& value = inputs[first + 2];
  if (!query.is_tensor(4) || !key.is_tensor(4) || !value.is_tensor(4)) return {Kind::Attention};
  OperatorWork work = product_of(Kind::Attention, query, key, {});
  const double scores = product(std::span(query.shape).first(3)) * key.shape[attention.token_axis] *
                        (inputs[attention.is_causal].is_true() ? 0.5 : 1);
  work.flops = 2 * scores * (is_backward ? 3 * query.shape[3] + 2 * value.shape[3] : query.shape[3] + value.shape[3]);
  work.bytes = inputs.bytes() + query.bytes() + (is_backward ? key.bytes() + value.bytes() : 0);
  return work;
}

constexpr std::string_view kElementwise =
    "abs add addcdiv addcmul bitwise_and bitwise_not bitwise_or clamp clamp_max clamp_min cos div elu elu_backward erf "
    "exp gelu gelu_backward hardsigmoid hardsigmoid_backward hardswish hardswish_backward hardtanh hardtanh_backward "
    "leaky_relu leaky_relu_backward lerp log log1p masked_fill maximum minimum mish mul native_dropout "
    "native_dropout_backward neg pow reciprocal relu rsqrt sigmoid sigmoid_backward silu silu_backward sin softplus "
    "sqrt "
    "sub tanh tanh_backward threshold threshold_backward where";
constexpr std::string_view kComparisons = "eq ge gt le lt ne";
// Their output has the size of their first input.
constexpr std::string_view kNorms =
    "_softmax _softmax_backward_data _log_softmax _log_softmax_backward_data native_layer_norm "
    "native_layer_norm_backward native_group_norm native_group_norm_backward native_batch_norm "
    "native_batch_norm_backward cudnn_batch_norm cudnn_batch_norm_backward miopen_batch_norm "
    "miopen_batch_norm_backward "
    "_fused_rms_norm _fused_rms_norm_backward cumsum";
// They write next to nothing, or touch only their inputs.
constexpr std::string_view kReductions = "sum mean amax amin argmax argmin max min norm linalg_vector_norm var any all";
constexpr std::string_view kMoves = "copy fill zero";

double broadcast_elements(const Inputs& inputs) {
  Sizes reversed;
  for (const Input& input : inputs.all()) {
    reversed.resize(std::max(reversed.size(), input.shape.size()), 1);
    for (size_t back = 0; back < input.shape.size(); ++back)
      reversed[back] = std::max(reversed[back], input.shape[input.shape.size() - 1 - back]);
  }
  return product(reversed);
}

// These count one FLOP for each element, since their bytes are what matters.
OperatorWork streaming_work(std::string_view name, const Inputs& inputs) {
  if (name.ends_with('_')) name.remove_suffix(1);
  if (!inputs[0].is_tensor(0)) return {};
  OperatorWork work{.flops = inputs[0].elements(), .bytes = inputs.bytes(), .element_bytes = inputs[0].type.bytes};
  if (is_among(name, kElementwise) || is_among(name, kComparisons)) {
    // A number comes as a tensor of no axes, and widens nothing.
    for (const Input& input : inputs.all()) {
      if (!input.shape.empty()) work.element_bytes = std::max(work.element_bytes, input.type.bytes);
    }
    work.flops = broadcast_elements(inputs);
    work.bytes += work.flops * static_cast<double>(is_among(name, kComparisons) ? 1 : work.element_bytes);
  } else if (is_among(name, kNorms)) {
    work.bytes += inputs[0].bytes();
  } else if (is_among(name, kMoves)) {
    work.flops = 0;
  } else if (!is_among(name, kReductions)) {
    return {};
  }
  return work;
}

OperatorWork work_of_aten(std::string_view name, const Inputs& inputs) {
  if (is_among(name, "mm bmm mv _scaled_mm _int_mm")) return matmul_work(inputs, 0);
  if (is_among(name, "addmm addmm_ baddbmm baddbmm_ addmv addmv_ _addmm_activation")) return matmul_work(inputs, 1);
  for (const Convolution& places : kConvolutions) {
    if (is_among(name, places.names)) return convolution_work(inputs, places, false);
  }
  if (name == "cudnn_convolution_transpose") return convolution_work(inputs, {name, 4, 2, 5}, true);
  if (name == "convolution_backward") return convolution_backward_work(inputs);
  const auto* attention = std::ranges::find(kAttentions, name, &Attention::name);
  return attention != kAttentions.end() ? attention_work(inputs, *attention) : streaming_work(name, inputs);
}

}  // namespace

OperatorWork work_of_operator(std::string_view name, const Arguments& arguments) {
  constexpr std::string_view kPrefix = "aten::";
  constexpr double kLargest = 1e18;
  if (!name.starts_with(kPrefix)) return {};
  OperatorWork work = work_of_aten(name.substr(kPrefix.size()), Inputs(arguments));
  const bool is_possible = work.flops < kLargest && work.bytes < kLargest;
  if (!is_possible) work.flops = work.bytes = 0;
  return work;
}

}  // namespace wg::capture
