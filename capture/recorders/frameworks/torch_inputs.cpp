#include "capture/recorders/frameworks/torch_inputs.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "capture/recorders/frameworks/library.h"
#include "capture/recorders/frameworks/torch_layout.h"

// Fields are read directly. PyTorch's accessors throw on nested and symbolic tensors, and call Python on subclasses.
namespace wg::frameworks {
namespace {

using namespace torch_layout;

// Among the packed inputs, a tensor is its type, its rank and its sizes. A list of them is kTensorList and its length.
// After kValues come all the inputs again: a number is its mark and its value, and a list of them kScalarList and its
// length. An expanded tensor comes after kStrides, its rank and its strides.
enum Mark : int64_t {
  kOther = -1,
  kScalar = -2,
  kScalarList = -3,
  kTensorList = -4,
  kValues = -5,
  kBoolean = -6,
  kStrides = -7
};
// torch.profiler leaves out longer lists too.
constexpr size_t kLongestList = 30;

// By c10::ScalarType.
// clang-format off
constexpr auto kTypeNames = std::to_array<std::string_view>({
    "unsigned char", "signed char", "short int", "int", "long int", "c10::Half", "float", "double",
    "c10::complex<c10::Half>", "c10::complex<float>", "c10::complex<double>", "bool", "c10::qint8", "c10::quint8",
    "c10::qint32", "c10::BFloat16", "c10::quint4x2", "c10::quint2x4", "c10::bits1x8", "c10::bits2x4", "c10::bits4x2",
    "c10::bits8", "c10::bits16", "c10::Float8_e5m2", "c10::Float8_e4m3fn", "c10::Float8_e5m2fnuz",
    "c10::Float8_e4m3fnuz", "short unsigned int", "unsigned int", "long unsigned int"});
// clang-format on

std::string type_name(int64_t type) {
  constexpr int64_t kFloat8E8m0 = 44;
  constexpr int64_t kFloat4 = 45;
  if (type < std::ssize(kTypeNames)) return std::string(kTypeNames[type]);
  if (type == kFloat8E8m0) return "c10::Float8_e8m0fnu";
  return type == kFloat4 ? "c10::Float4_e2m1fn_x2" : "type " + std::to_string(type);
}

std::span<const IValue> inputs_of(const void* record, size_t sequence_number) {
  return {field_at<const IValue*>(record, sequence_number + kInputsStart),
          field_at<size_t>(record, sequence_number + kInputCount)};
}

// A list holds a std::vector after its virtual table and its reference counts.
std::span<const IValue> elements_of(const IValue& list) {
  return {field_at<const IValue*>(list.payload, 16), field_at<const IValue*>(list.payload, 24)};
}

// The tags of numbers run from Double to Bool, which Tuple, String and Blob part from the list's.
bool is_scalar(const IValue& value, const TorchLayout& layout) {
  return value.tag >= 3 && value.tag <= layout.list_tag - 4;
}

void add_tensor(const void* tensor, const TorchLayout& layout, TorchInputs& inputs) {
  if (tensor == layout.undefined_tensor) return inputs.push_back(kOther);
  const auto rank = field_at<int64_t>(tensor, layout.tensor_rank);
  const void* sizes = static_cast<const std::byte*>(tensor) + layout.tensor_rank + kSizes;
  if (rank > kInlineRank) sizes = field_at(sizes, 0);
  const auto size = [&](int64_t axis) { return field_at<int64_t>(sizes, axis * sizeof(int64_t)); };
  const auto stride = [&](int64_t axis) { return size(std::max(rank, kInlineRank) + axis); };
  bool is_expanded = false;
  for (int64_t axis = 0; axis < rank; ++axis) is_expanded |= size(axis) > 1 && stride(axis) == 0;
  if (is_expanded) {
    inputs.insert(inputs.end(), {kStrides, rank});
    for (int64_t axis = 0; axis < rank; ++axis) inputs.push_back(stride(axis));
  }
  inputs.push_back(field_at<uint16_t>(tensor, layout.tensor_rank + kType));
  inputs.push_back(rank);
  for (int64_t axis = 0; axis < rank; ++axis) inputs.push_back(size(axis));
}

void add_list(std::span<const IValue> list, const TorchLayout& layout, TorchInputs& inputs) {
  if (list.empty() || is_scalar(list.front(), layout)) return inputs.push_back(kScalarList);
  if (list.size() > kLongestList && list.front().tag == kTensorTag) list = {};
  if (!std::ranges::all_of(list, [](const IValue& value) { return value.tag == kTensorTag; }))
    return inputs.push_back(kOther);
  inputs.push_back(kTensorList);
  inputs.push_back(std::ssize(list));
  for (const IValue& value : list) add_tensor(value.payload, layout, inputs);
}

void add_value(const IValue& value, const TorchLayout& layout, TorchInputs& inputs) {
  const uint32_t boolean_tag = layout.list_tag - 4;
  if (value.tag == kIntegerTag) {
    inputs.insert(inputs.end(), {kScalar, field_at<int64_t>(&value, 0)});
  } else if (value.tag == boolean_tag) {
    inputs.insert(inputs.end(), {kBoolean, field_at<uint8_t>(&value, 0)});
  } else if (value.tag == layout.list_tag && elements_of(value).size() <= kLongestList) {
    inputs.insert(inputs.end(), {kScalarList, std::ssize(elements_of(value))});
    for (const IValue& element : elements_of(value)) add_value(element, layout, inputs);
  } else {
    inputs.push_back(kOther);
  }
}

int64_t take_first(std::span<const int64_t>& inputs) { return std::exchange(inputs, inputs.subspan(1)).front(); }

// Takes the first of the packed values off.
std::string describe_value(std::span<const int64_t>& values) {
  const int64_t mark = take_first(values);
  if (mark == kOther) return "";
  const int64_t number = take_first(values);
  if (mark == kScalar) return std::to_string(number);
  if (mark == kBoolean) return number != 0 ? "True" : "False";
  std::string list = "[";
  for (int64_t i = 0; i < number; ++i) list += (i > 0 ? ", " : "") + describe_value(values);
  return list + ']';
}

std::optional<size_t> find_tensor_rank(const KnownOperator& known) {
  constexpr size_t kLastOffset = 96;
  const auto [x, y, z] = KnownOperator::kShape;
  const std::array<int64_t, 4> rank_and_sizes{3, x, y, z};
  for (size_t offset = 0; offset <= kLastOffset; offset += sizeof(int64_t)) {
    if (field_at<std::array<int64_t, 4>>(known.tensor, offset) != rank_and_sizes) continue;
    if (field_at<int64_t>(known.tensor, offset + kElementCount) != x * y * z) break;
    if (field_at<uint16_t>(known.tensor, offset + kType) == KnownOperator::kType) return offset;
  }
  return std::nullopt;
}

// Takes any strides off the front.
std::string describe_strides(std::span<const int64_t>& inputs) {
  if (inputs.front() != kStrides) return "[]";
  take_first(inputs);
  std::string list = "[";
  for (int64_t left = take_first(inputs); left > 0; --left)
    list += std::to_string(take_first(inputs)) + (left > 1 ? ", " : "]");
  return list;
}

// Takes the first of the packed inputs off, and appends its shape. Returns its type.
std::string describe_input(std::span<const int64_t>& inputs, std::string& shape) {
  const int64_t mark = take_first(inputs);
  const int64_t count = mark >= 0 || mark == kTensorList ? take_first(inputs) : 0;
  shape += '[';
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) shape += ", ";
    if (mark == kTensorList) {
      describe_strides(inputs);
      describe_input(inputs, shape);
    } else {
      shape += std::to_string(take_first(inputs));
    }
  }
  shape += ']';
  switch (mark) {
    case kOther: return "";
    case kScalar: return "Scalar";
    case kScalarList: return "ScalarList";
    case kTensorList: return "TensorList";
    default: return type_name(mark);
  }
}

}  // namespace

// No pointer is followed before the numbers around it have been found right.
std::optional<TorchLayout> find_layout(const void* record, const KnownOperator& known) {
  constexpr size_t kLastOffset = 256;
  constexpr uint32_t kLowestListTag = 10;
  const std::optional<size_t> tensor_rank = find_tensor_rank(known);
  for (size_t offset = 0; tensor_rank && offset <= kLastOffset; offset += sizeof(int64_t)) {
    if (field_at<int64_t>(record, offset) != KnownOperator::kSequenceNumber) continue;
    const std::span<const IValue> inputs = inputs_of(record, offset);
    if (inputs.size() != 1 || field_at<uint64_t>(record, offset + kForwardThread) != 0) continue;
    if (inputs.front().tag < kLowestListTag) continue;
    const std::span<const IValue> list = elements_of(inputs.front());
    if (list.size() == 1 && list.front().tag == kTensorTag && list.front().payload == known.tensor)
      return TorchLayout{.sequence_number = offset, .list_tag = inputs.front().tag, .tensor_rank = *tensor_rank};
  }
  return std::nullopt;
}

void read_inputs(const void* record, const TorchLayout& layout, bool with_values, TorchInputs& inputs) {
  // A compiled graph takes all of a model's parameters.
  constexpr size_t kMostInputs = 64;
  const std::span<const IValue> all = inputs_of(record, layout.sequence_number);
  const std::span<const IValue> read = all.first(std::min(all.size(), kMostInputs));
  for (const IValue& value : read) {
    if (value.tag == kTensorTag) {
      add_tensor(value.payload, layout, inputs);
    } else if (value.tag == layout.list_tag) {
      add_list(elements_of(value), layout, inputs);
    } else {
      inputs.push_back(is_scalar(value, layout) ? kScalar : kOther);
    }
  }
  if (!with_values) return;
  inputs.push_back(kValues);
  for (const IValue& value : read) add_value(value, layout, inputs);
}

int64_t sequence_number_of(const void* record, const TorchLayout& layout) {
  return field_at<int64_t>(record, layout.sequence_number);
}

uint64_t forward_thread_of(const void* record, const TorchLayout& layout) {
  return field_at<uint64_t>(record, layout.sequence_number + kForwardThread);
}

std::vector<spool::OperatorValue> describe_inputs(std::span<const int64_t> inputs) {
  if (inputs.empty()) return {};
  std::string shapes = "[";
  std::string types = "[";
  std::string strides = "[";
  for (std::string_view separator; !inputs.empty() && inputs.front() != kValues; separator = ", ") {
    shapes += separator;
    types += separator;
    strides += std::string(separator) + describe_strides(inputs);
    types += describe_input(inputs, shapes);
  }
  std::vector<spool::OperatorValue> described{{"Input Dims", shapes + ']'}, {"Input type", types + ']'}};
  if (strides.find('0') != std::string::npos) described.push_back({"Input Strides", strides + ']'});
  if (inputs.empty()) return described;
  take_first(inputs);
  std::string values = "[";
  for (std::string_view separator; !inputs.empty(); separator = ", ")
    values += std::string(separator) + describe_value(inputs);
  described.push_back({"Concrete Inputs", values + ']'});
  return described;
}

}  // namespace wg::frameworks
