#include "capture/analysis/values/definition.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/graph/spelling.h"
#include "engine/reference/reference.h"

namespace wg::capture {
namespace {

// Work is counted in elements visited. These bound a trace to a few seconds and a few hundred megabytes.
constexpr int64_t kMostWork = int64_t{1} << 24;
constexpr int64_t kWorkOfAChunk = 2048;
constexpr int64_t kWorkOfAResult = 8;
constexpr size_t kMostChunks = 64;
constexpr int kDeepest = 500;

// Index arithmetic multiplies a convolution's sizes by its parameters.
void require_modest(const Graph& graph, const wg::Value& value, const Shape& parameters) {
  for (const Shape* list : {&parameters, &value.shape, &graph[value.inputs[1]].shape}) {
    if (std::ranges::any_of(*list, [](int64_t number) { return number > INT32_MAX || number < -INT32_MAX; }))
      throw bad_input("a convolution's sizes are out of range");
  }
}

Graph graph_of(const Reader& reader, const std::vector<Term>& terms) {
  Graph graph;
  for (const Term& term : terms) {
    wg::Value value{read_primitive({term.primitive, term.parameters}), {}, term.dtype, term.shape};
    for (const int64_t operand : term.operands)
      value.inputs.push_back(static_cast<ValueId>(std::clamp<int64_t>(operand, -1, graph.size())));
    if (value.is<Constant>()) {
      const ByteSpan bytes = as_bytes(term.bytes);
      value.primitive = Constant{tensor_from_bytes(term.dtype, term.shape, {bytes.begin(), bytes.end()})};
    }
    const bool is_in_memory = value.is<Input>() || &term == &terms.back();
    if (is_in_memory && element_count(reader.tensor(term.tensor).shape) != value.count())
      throw bad_input("a term and its tensor differ in size");
    graph.values.push_back(value);
    validate_value(graph, graph.size() - 1);
    if (value.is<Conv>()) require_modest(graph, value, term.parameters);
  }
  return graph;
}

// The rows that a value's elements each depend on all of, and the same primitive for just one such row.
std::optional<std::pair<Rows, Primitive>> one_row_of(const wg::Value& value) {
  return std::visit(
      [&]<typename Kind>(Kind kind) -> std::optional<std::pair<Rows, Primitive>> {
        if constexpr (requires { kind.rows; }) {
          const Rows rows = std::exchange(kind.rows, Rows{.length = kind.rows.length});
          return {{rows, kind}};
        } else if constexpr (std::is_same_v<Kind, Scatter>) {
          return {{rows_of(value.shape, kind.axis, kind.axis + 1), Scatter{0, kind.combine}}};
        } else {
          return std::nullopt;
        }
      },
      value.primitive);
}

// The flat indices, in the image and in the weights, of the kth product of a convolution's sum. The first is -1 in the
// padding.
std::pair<int64_t, int64_t> conv_factors(const Graph& graph, const wg::Value& value, const Shape& at, int64_t k) {
  const Conv& conv = *value.as<Conv>();
  const Shape& image = graph[value.inputs[0]].shape;
  const Shape& weights = graph[value.inputs[1]].shape;
  const Shape window(weights.begin() + 2, weights.end());
  const int64_t window_size = element_count(window);
  const int64_t outputs_per_group = value.shape[1] / conv.groups;
  const int64_t channel = at[1] / outputs_per_group * (image[1] / conv.groups) + k / window_size;
  const int64_t filter =
      conv.transposed ? channel * weights[1] + at[1] % outputs_per_group : at[1] * weights[1] + k / window_size;
  const int64_t weight = filter * window_size + k % window_size;
  const Shape tap = unravel(k % window_size, window);
  int64_t pixel = at[0] * image[1] + channel;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const int64_t shift = tap[axis] * conv.dilations[axis] - conv.pads_begin[axis];
    if (conv.transposed && (at[axis + 2] - shift) % conv.strides[axis] != 0) return {-1, weight};
    const int64_t place =
        conv.transposed ? (at[axis + 2] - shift) / conv.strides[axis] : at[axis + 2] * conv.strides[axis] + shift;
    if (place < 0 || place >= image[axis + 2]) return {-1, weight};
    pixel = pixel * image[axis + 2] + place;
  }
  return {pixel, weight};
}

std::pair<int64_t, int64_t> matmul_factors(const Graph& graph, const wg::Value& value, int64_t index, int64_t k) {
  const int64_t depth = graph[value.inputs[0]].shape.back();
  const int64_t columns = value.shape.back();
  const int64_t batch = index / columns / value.shape[value.shape.size() - 2];
  return {index / columns * depth + k, (batch * depth + k) * columns + index % columns};
}

}  // namespace

Definition::Definition(const Reader& reader, Id group, const Progress& progress)
    : reader_(reader), progress_(progress), terms_(reader.definition(group)) {
  const std::string& name = reader.group(group).name;
  if (terms_.empty()) throw bad_input("the capture does not say what '{}' computes", name);
  try {
    graph_ = graph_of(reader, terms_);
  } catch (const Error& error) {
    throw bad_input("the capture's definition of '{}' is damaged: {}", name, error.what());
  }
  if (reader.tensor(terms_.back().tensor).dtype == DType::F64) real_dtype_ = DType::F64;
}

void Definition::spend(int64_t work) {
  if (work > kMostWork - work_)
    throw bad_input("this element depends on too many others to be traced; run again with --no-fuse");
  constexpr int64_t kReportEvery = 4096;
  if (work_ / kReportEvery != (work_ + work) / kReportEvery) progress_("Tracing", 0, 0);
  work_ += work;
}

std::optional<Tensor> Definition::stored_element(Id tensor, int64_t index) {
  const auto [entry, is_new] = values_.try_emplace(tensor);
  if (is_new) {
    const std::optional<Snapshot> snapshot = reader_.tensor_snapshot(tensor);
    if (snapshot && snapshot->value.has_bytes) entry->second = snapshot->value;
  }
  if (!entry->second) return std::nullopt;
  const Value& value = *entry->second;
  if (index >= element_count(value.shape))
    throw bad_input("the capture is damaged: the values of '{}' are too few", reader_.tensor(tensor).name);
  const int64_t per_chunk = Reader::kChunkSize * 8 / bits_of(value.dtype);
  const std::pair key{tensor, index / per_chunk};
  if (!chunks_.contains(key)) {
    spend(kWorkOfAChunk);
    if (chunks_.size() >= kMostChunks) chunks_.clear();
    const int64_t offset = key.second * Reader::kChunkSize;
    std::vector<std::byte> bytes(static_cast<size_t>(std::min(Reader::kChunkSize, value.size() - offset)));
    reader_.read_bytes(value, offset, bytes);
    chunks_[key] = std::move(bytes);
  }
  const std::byte* chunk = chunks_.at(key).data();
  if (is_float(value.dtype))
    return tensor_from_reals(value.dtype, {}, {load_real(value.dtype, chunk, index % per_chunk)});
  return tensor_from_integers(value.dtype, {}, {load_integer(value.dtype, chunk, index % per_chunk)});
}

Tensor Definition::value_of(Element element) { return gather({element}, graph_[element.first].dtype, {}); }

// An element whose index is -1 is a zero of the padding.
Tensor Definition::gather(const std::vector<Element>& elements, DType dtype, const Shape& shape) {
  if (is_float(dtype)) dtype = real_dtype_;
  std::vector<std::byte> bytes(static_cast<size_t>(size_in_bytes(dtype, std::ssize(elements))));
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    if (elements[i].second < 0) continue;
    const Number number = number_at(elements[i]);
    if (const auto* real = std::get_if<double>(&number)) {
      store_real(dtype, bytes.data(), i, *real);
    } else {
      store_integer(dtype, bytes.data(), i, std::get<int64_t>(number));
    }
  }
  return tensor_from_bytes(dtype, shape, std::move(bytes));
}

// The reference does all the arithmetic, on operands cut down to what is needed.
std::vector<Definition::Number> Definition::apply(ValueId id, const Primitive& primitive, const Shape& shape,
                                                  const std::vector<Tensor>& operands) const {
  const Tensor result = evaluate_value({.values = {{primitive, {}, graph_[id].dtype, shape}}}, 0, operands);
  std::vector<Number> numbers;
  numbers.reserve(static_cast<size_t>(result.count()));
  for (int64_t i = 0; i < result.count(); ++i)
    numbers.push_back(is_float(result.dtype) ? Number(result.real(i)) : Number(result.integer(i)));
  return numbers;
}

std::vector<Definition::Element> Definition::sources_of(Element element) {
  const auto [id, index] = element;
  const wg::Value& value = graph_[id];
  if (const auto* view = value.as<View>()) {
    int64_t place = view->offset;
    const Shape at = unravel(index, value.shape);
    for (size_t axis = 0; axis < at.size(); ++axis) place += at[axis] * view->strides[axis];
    return {{value.inputs[0], place}};
  }
  // The element at `along` on the axis of an operand, in the same place on the other axes.
  const auto beside = [&value, index = index, this](ValueId operand, int64_t axis, int64_t along) {
    const Rows rows = rows_of(value.shape, axis, axis + 1);
    const int64_t outer = index / rows.inner / rows.length;
    return Element{operand, (outer * graph_[operand].shape[axis] + along) * rows.inner + index % rows.inner};
  };
  if (const auto* concat = value.as<Concat>()) {
    spend(std::ssize(value.inputs));
    int64_t along = unravel(index, value.shape)[concat->axis];
    for (const ValueId part : value.inputs) {
      if (along < graph_[part].shape[concat->axis]) return {beside(part, concat->axis, along)};
      along -= graph_[part].shape[concat->axis];
    }
  }
  if (const auto* lookup = value.as<Gather>()) {
    const Element position{value.inputs[1], index};
    const int64_t along = value_of(position).integer(0);
    const int64_t length = graph_[value.inputs[0]].shape[lookup->axis];
    return {
        beside(value.inputs[0], lookup->axis, std::clamp<int64_t>(along < 0 ? along + length : along, 0, length - 1)),
        position};
  }
  std::vector<Element> sources;
  if (value.is<Elementwise>() || value.is<Softmax>() || value.is<Normalize>()) {
    for (const ValueId operand : value.inputs) sources.emplace_back(operand, index);
  }
  return sources;
}

int64_t Definition::elements_read(ValueId id) const {
  const wg::Value& value = graph_[id];
  if (value.is<MatMul>()) return graph_[value.inputs[0]].shape.back();
  if (const auto* conv = value.as<Conv>()) {
    Shape sum = graph_[value.inputs[1]].shape;
    sum[0] = 1;
    sum[1] = graph_[value.inputs[0]].shape[1] / conv->groups;
    return element_count(sum);
  }
  const auto row = one_row_of(value);
  return row ? row->first.length : 0;
}

Definition::Number Definition::product(Element element) {
  const auto [id, index] = element;
  const wg::Value& value = graph_[id];
  const int64_t depth = elements_read(id);
  spend(depth * kWorkOfAResult);
  const Shape at = unravel(index, value.shape);
  std::vector<Element> left;
  std::vector<Element> right;
  for (int64_t k = 0; k < depth; ++k) {
    const auto [a, b] = value.is<Conv>() ? conv_factors(graph_, value, at, k) : matmul_factors(graph_, value, index, k);
    left.emplace_back(value.inputs[0], a);
    right.emplace_back(value.inputs[1], b);
  }
  return apply(id, MatMul{}, {1, 1},
               {gather(left, value.dtype, {1, depth}), gather(right, value.dtype, {depth, 1})})[0];
}

// The whole row is computed, and kept for the elements beside this one.
Definition::Number Definition::along_row(Element element) {
  const ValueId id = element.first;
  const auto one_row = one_row_of(graph_[id]);
  if (!one_row) throw std::logic_error("not a primitive of rows");
  const Rows rows = one_row->first;
  const int64_t length = graph_[id].count() / rows.count();
  const auto row_of = [&](ValueId term) {
    const int64_t size = graph_[term].count() / rows.count();
    spend(size * kWorkOfAResult);
    std::vector<Element> row;
    row.reserve(static_cast<size_t>(size));
    const int64_t outer = element.second / rows.inner / length;
    for (int64_t i = 0; i < size; ++i)
      row.emplace_back(term, (outer * size + i) * rows.inner + element.second % rows.inner);
    return row;
  };
  std::vector<Tensor> operands;
  for (const ValueId operand : graph_[id].inputs) {
    const std::vector<Element> row = row_of(operand);
    operands.push_back(gather(row, graph_[operand].dtype, {std::ssize(row)}));
  }
  const std::vector<Element> row = row_of(id);
  const std::vector<Number> numbers = apply(id, one_row->second, {length}, operands);
  for (size_t i = 0; i < row.size(); ++i) known_[row[i]] = numbers[i];
  return known_.at(element);
}

Definition::Number Definition::compute(Element element) {
  const auto [id, index] = element;
  const wg::Value& value = graph_[id];
  const auto number_in = [&value](const Tensor& tensor, int64_t at) {
    return is_float(value.dtype) ? Number(tensor.real(at)) : Number(tensor.integer(at));
  };
  if (const auto* constant = value.as<Constant>()) return number_in(constant->tensor, index);
  if (value.is<Input>()) {
    if (const auto stored = stored_element(terms_[id].tensor, index)) return number_in(*stored, 0);
    throw bad_input("the values of '{}' were not kept; run again with --buffers all, or a larger --budget",
                    reader_.tensor(terms_[id].tensor).name);
  }
  if (value.is<View>() || value.is<Concat>()) return number_at(sources_of(element)[0]);

  // What has several operands is remembered, or a chain of diamonds would take exponential time.
  spend(kWorkOfAResult);
  if (value.is<Gather>()) return known_[element] = number_at(sources_of(element)[0]);
  if (value.is<MatMul>() || value.is<Conv>()) return known_[element] = product(element);
  if (!value.is<Elementwise>()) return along_row(element);
  std::vector<Tensor> operands;
  for (const Element& source : sources_of(element)) operands.push_back(value_of(source));
  return known_[element] = apply(id, value.primitive, {}, operands)[0];
}

Definition::Number Definition::number_at(Element element) {
  spend(1);
  if (const auto found = known_.find(element); found != known_.end()) return found->second;
  if (++depth_ > kDeepest)
    throw bad_input("this group is over {} steps deep, too many to trace; run again with --no-fuse", kDeepest);
  const Number number = compute(element);
  --depth_;
  return number;
}

}  // namespace wg::capture
