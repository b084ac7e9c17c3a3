#include "engine/reference/reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/base/error.h"
#include "engine/reference/numbers.h"
#include "engine/reference/stored_matmul.h"

namespace wg {
namespace {

// Fills a tensor in order with elements of others of its type.
class Copier {
 public:
  Copier(DType dtype, const Shape& shape)
      : dtype_(dtype), width_(bits_of(dtype) / 8), shape_(shape), bytes_(size_in_bytes(dtype, element_count(shape))) {}

  void append(const Tensor& from, int64_t start, int64_t count = 1, int64_t stride = 1) {
    if (stride == 1 && width_ > 0 && count > 1) {
      std::memcpy(&bytes_[filled_ * width_], &from.bytes.span[start * width_], count * width_);
      filled_ += count;
      return;
    }
    for (int64_t i = 0; i < count; ++i, ++filled_) {
      const int64_t index = start + i * stride;
      switch (width_) {
        case 0: store_real(dtype_, bytes_.data(), filled_, from.real(index)); break;
        case 4: std::memcpy(&bytes_[filled_ * 4], &from.bytes.span[index * 4], 4); break;
        case 8: std::memcpy(&bytes_[filled_ * 8], &from.bytes.span[index * 8], 8); break;
        default: std::memcpy(&bytes_[filled_ * width_], &from.bytes.span[index * width_], width_);
      }
    }
  }
  Tensor finish() { return tensor_from_bytes(dtype_, shape_, std::move(bytes_)); }

 private:
  DType dtype_;
  int64_t width_;  // 0 for packed elements
  Shape shape_;
  std::vector<std::byte> bytes_;
  int64_t filled_ = 0;
};

// Calls `visit` with each flat position in the indices, the nearest flat position in the data to the one that it names,
// and whether it is in range.
template <typename Visit>
void for_each_index(const Shape& data_shape, const Tensor& indices, int64_t axis, Visit visit) {
  const Rows rows = rows_of(indices.shape, axis, axis + 1);
  const int64_t length = data_shape[axis];
  const int64_t count = indices.count();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = indices.integer(i);
    const int64_t along = std::clamp<int64_t>(index < 0 ? index + length : index, 0, length - 1);
    visit(i, (i / (rows.length * rows.inner) * length + along) * rows.inner + i % rows.inner,
          index >= -length && index < length);
  }
}

// Gives `transform` a copy of each row, which it changes into that row of the result.
template <typename Number, typename Transform>
Tensor map_rows(const Value& value, const Tensor& operand, const Rows& rows, Transform transform) {
  const std::vector<Number> numbers = numbers_of<Number>(operand);
  std::vector<Number> result(value.count());
  std::vector<Number> row;
  for (int64_t outer = 0; outer < rows.outer; ++outer) {
    for (int64_t inner = 0; inner < rows.inner; ++inner) {
      row.resize(rows.length);
      for (int64_t i = 0; i < rows.length; ++i) row[i] = numbers[(outer * rows.length + i) * rows.inner + inner];
      transform(row);
      const int64_t length = std::ssize(row);
      for (int64_t i = 0; i < length; ++i) result[(outer * length + i) * rows.inner + inner] = row[i];
    }
  }
  return result_of(value, std::move(result));
}

template <typename Number>
Number far_end(DType dtype, bool highest) {
  if constexpr (std::is_floating_point_v<Number>) {
    return highest ? INFINITY : -INFINITY;
  } else {
    const int64_t sign_bit = is_signed_integer(dtype) ? wrap_to(dtype, int64_t{1} << (bits_of(dtype) - 1)) : 0;
    return static_cast<Number>(highest ? wrap_to(dtype, ~sign_bit) : sign_bit);
  }
}

template <typename Number>
Number combine(Scatter::Combine how, Number a, Number b) {
  using enum Scatter::Combine;
  switch (how) {
    case Add: return static_cast<Number>(static_cast<Wrapping<Number>>(a) + static_cast<Wrapping<Number>>(b));
    case Mul: return static_cast<Number>(static_cast<Wrapping<Number>>(a) * static_cast<Wrapping<Number>>(b));
    case Min: return min_or_nan(a, b);
    case Max: return max_or_nan(a, b);
    default: return b;
  }
}

template <typename Number>
Number reduce_row(Reduce::Kind kind, DType dtype, const std::vector<Number>& row) {
  using enum Reduce::Kind;
  const auto fold = [&](Scatter::Combine how, Number total) {
    for (const Number number : row) total = combine(how, total, number);
    return total;
  };
  if (kind == Sum) return fold(Scatter::Combine::Add, 0);
  if (kind == Prod) return fold(Scatter::Combine::Mul, 1);
  if (kind == Min) return fold(Scatter::Combine::Min, far_end<Number>(dtype, true));
  if (kind == Max) return fold(Scatter::Combine::Max, far_end<Number>(dtype, false));

  const bool largest = kind == ArgMax || kind == ArgMaxLast;
  const auto beats = [&](Number a, Number b) { return !is_nan(b) && (is_nan(a) || (largest ? a > b : a < b)); };
  size_t best = 0;
  for (size_t i = 1; i < row.size(); ++i) {
    if (kind >= ArgMinLast ? !beats(row[best], row[i]) : beats(row[i], row[best])) best = i;
  }
  return static_cast<Number>(best);
}

class Interpreter {
 public:
  Interpreter(const Graph& graph, const Value& value, const std::vector<Tensor>& operands)
      : graph_(graph), value_(value), operands_(operands) {}

  Tensor operator()(const Input& /*input*/) const { throw bad_input("the input '{}' has no value", value_.name); }
  Tensor operator()(const Constant& constant) const { return constant.tensor; }

  Tensor operator()(const MatMul& /*matmul*/) const { return evaluate_matmul(value_, operands_[0], operands_[1]); }
  Tensor operator()(const Conv& /*conv*/) const { return evaluate_conv(value_, operands_[0], operands_[1]); }

  // Which side of a step a number falls on is decided in the 32 bits that models are written for: 10 * 0.7f is 7.
  Tensor operator()(const Elementwise& elementwise) const {
    using enum ScalarOp;
    if (elementwise.op == Bitcast) {
      const Tensor stored = convert(operands_[0], graph_[value_.inputs[0]].dtype);
      return convert({value_.dtype, stored.shape, stored.bytes}, reference_dtype(value_.dtype));
    }
    const bool steps =
        !is_float(value_.dtype) || elementwise.op == Floor || elementwise.op == Ceil || elementwise.op == Round;
    std::vector<Tensor> operands = operands_;
    for (size_t slot = 0; steps && slot < operands.size(); ++slot) {
      if (operands[slot].dtype == DType::F64 && graph_[value_.inputs[slot]].dtype != DType::F64)
        operands[slot] = convert(operands[slot], DType::F32);
    }
    return evaluate_elementwise(value_, operands);
  }

  Tensor operator()(const View& view) const {
    const Tensor& from = operands_[0];
    const Shape& shape = value_.shape;
    if (is_reshape(graph_, value_)) return {from.dtype, shape, from.bytes};
    Copier result(from.dtype, shape);
    const int64_t line_length = shape.empty() ? 1 : shape.back();
    Shape coordinates(shape.size());
    int64_t start = view.offset;
    for (int64_t left = value_.count(); left > 0; left -= line_length) {
      result.append(from, start, line_length, shape.empty() ? 0 : view.strides.back());
      for (int64_t axis = std::ssize(shape) - 2; axis >= 0; --axis) {
        start += view.strides[axis];
        if (++coordinates[axis] < shape[axis]) break;
        start -= view.strides[axis] * shape[axis];
        coordinates[axis] = 0;
      }
    }
    return result.finish();
  }

  Tensor operator()(const Concat& concat) const {
    std::vector<Tensor> parts = operands_;
    if (std::ranges::any_of(parts, [&](const Tensor& part) { return part.dtype != parts[0].dtype; })) {
      for (Tensor& part : parts) part = convert(part, DType::F64);
    }
    Copier result(parts[0].dtype, value_.shape);
    const Rows rows = rows_of(value_.shape, concat.axis, concat.axis + 1);
    for (int64_t outer = 0; outer < rows.outer; ++outer) {
      for (const Tensor& part : parts) {
        const int64_t length = part.shape[concat.axis] * rows.inner;
        result.append(part, outer * length, length);
      }
    }
    return result.finish();
  }

  Tensor operator()(const Gather& gather) const {
    const Tensor& data = operands_[0];
    Copier result(data.dtype, value_.shape);
    for_each_index(data.shape, operands_[1], gather.axis,
                   [&](int64_t /*position*/, int64_t place, bool /*in_range*/) { result.append(data, place); });
    return result.finish();
  }

  Tensor operator()(const Scatter& scatter) const {
    return with_number_type(value_.dtype, [&]<typename Number>(Number /*zero*/) {
      std::vector<Number> data = numbers_of<Number>(operands_[0]);
      const std::vector<Number> updates = numbers_of<Number>(operands_[2]);
      for_each_index(value_.shape, operands_[1], scatter.axis, [&](int64_t position, int64_t place, bool in_range) {
        if (in_range) data[place] = combine(scatter.combine, data[place], updates[position]);
      });
      return result_of(value_, std::move(data));
    });
  }

  Tensor operator()(const Reduce& reduce) const {
    return map_any_rows(reduce.rows, [&](auto& row) { row.assign(1, reduce_row(reduce.kind, value_.dtype, row)); });
  }

  Tensor operator()(const Scan& scan) const {
    return map_any_rows(scan.rows, [](auto& row) {
      for (size_t i = 1; i < row.size(); ++i) row[i] = combine(Scatter::Combine::Add, row[i - 1], row[i]);
    });
  }

  Tensor operator()(const TopK& top) const {
    return map_any_rows(top.rows, [&](auto& row) {
      const auto below = [&](size_t a, size_t b) { return !is_nan(row[a]) && (is_nan(row[b]) || row[a] < row[b]); };
      std::vector<size_t> order(row.size());
      std::iota(order.begin(), order.end(), 0);
      std::partial_sort(order.begin(), order.begin() + top.k, order.end(), [&](size_t a, size_t b) {
        return below(a, b) || below(b, a) ? below(b, a) == top.largest : a < b;
      });
      row.assign(order.begin(), order.begin() + top.k);
    });
  }

  Tensor operator()(const Softmax& softmax) const {
    return map_rows<double>(value_, operands_[0], softmax.rows, [&](std::vector<double>& row) {
      const double highest = reduce_row(Reduce::Kind::Max, DType::F64, row);
      // The highest element's term, 1, is kept out of the sum, where it would round the small ones away.
      double rest = 0;
      double ties = 0;
      for (const double x : row) (x - highest == 0 ? ties : rest) += std::exp(x - highest);
      const double logarithm = std::log1p(ties - 1 + rest);
      for (double& x : row) x = softmax.log ? x - highest - logarithm : std::exp(x - highest) / (ties + rest);
    });
  }

  Tensor operator()(const Normalize& norm) const {
    return map_rows<double>(value_, operands_[0], norm.rows, [&](std::vector<double>& row) {
      const auto length = static_cast<double>(row.size());
      const double mean = norm.centre ? std::accumulate(row.begin(), row.end(), 0.0) / length : 0;
      double squares = 0;
      for (const double x : row) squares += (x - mean) * (x - mean);
      const double deviation = std::sqrt(squares / length + norm.epsilon);
      for (double& x : row) x = (x - mean) / deviation;
    });
  }

 private:
  template <typename Transform>
  Tensor map_any_rows(const Rows& rows, Transform transform) const {
    return with_number_type(operands_[0].dtype, [&]<typename Number>(Number /*zero*/) {
      return map_rows<Number>(value_, operands_[0], rows, transform);
    });
  }

  const Graph& graph_;
  const Value& value_;
  const std::vector<Tensor>& operands_;
};

// How often each value that the wanted ones need is read. Being wanted counts as a read that never comes.
std::map<ValueId, int> count_reads(const Graph& graph, const TensorMap& known, std::vector<ValueId> pending,
                                   bool rounds) {
  std::map<ValueId, int> reads;
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (++reads[id] == 1 && !known.contains(id)) {
      const std::optional<StoredMatmul> matmul = as_stored_matmul(graph, known, id, !rounds);
      const std::vector<ValueId>& operands = matmul ? matmul->operands : graph[id].inputs;
      pending.insert(pending.end(), operands.begin(), operands.end());
    }
  }
  return reads;
}

// The steps inside a node are at least as wide as f32.
DType rounded_dtype(const Value& value) {
  return value.name.empty() && is_narrow_float(value.dtype) ? DType::F32 : value.dtype;
}

std::vector<Tensor> evaluate_all(const Graph& graph, const TensorMap& known, const std::vector<ValueId>& wanted,
                                 bool rounds, const Progress& progress) {
  std::map<ValueId, int> reads = count_reads(graph, known, wanted, rounds);
  TensorMap live;
  int64_t done = 0;
  for (const auto& entry : reads) {
    const ValueId id = entry.first;
    progress("reference", done++, std::ssize(reads));
    if (const auto found = known.find(id); found != known.end()) {
      live.insert(*found);
      continue;
    }
    const std::optional<StoredMatmul> matmul = as_stored_matmul(graph, known, id, !rounds);
    std::vector<Tensor> operands;
    for (const ValueId input : matmul ? matmul->operands : graph[id].inputs) {
      operands.push_back(live.at(input));
      if (--reads.at(input) == 0) live.erase(input);
    }
    const Tensor result =
        matmul ? evaluate_stored_matmul(graph[id], *matmul, operands) : evaluate_value(graph, id, operands);
    live[id] = rounds ? convert(result, rounded_dtype(graph[id])) : result;
  }
  std::vector<Tensor> results;
  results.reserve(wanted.size());
  for (const ValueId id : wanted) results.push_back(live.at(id));
  return results;
}

}  // namespace

Tensor evaluate_value(const Graph& graph, ValueId id, const std::vector<Tensor>& operands) {
  const Value& value = graph[id];
  // The other axes of an empty value may be of any length, and must not be looped over.
  if (value.count() == 0 && !value.is<Constant>()) return {reference_dtype(value.dtype), value.shape, {}};
  return std::visit(Interpreter(graph, value, operands), value.primitive);
}

std::vector<Tensor> evaluate(const Graph& graph, const TensorMap& known, const std::vector<ValueId>& wanted,
                             const Progress& progress) {
  return evaluate_all(graph, known, wanted, false, progress);
}

std::vector<Tensor> evaluate_rounded(const Graph& graph, const TensorMap& known, const std::vector<ValueId>& wanted) {
  return evaluate_all(graph, known, wanted, true, no_progress);
}

}  // namespace wg
