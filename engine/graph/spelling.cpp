#include "engine/graph/spelling.h"

#include <bit>

#include "engine/base/error.h"

namespace wg {
namespace {

using Numbers = std::vector<int64_t>;

Numbers joined(std::initializer_list<Numbers> parts) {
  Numbers all;
  for (const Numbers& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

template <typename... Rest>
Numbers after(const Rows& rows, Rest... rest) {
  return {rows.outer, rows.length, rows.inner, static_cast<int64_t>(rest)...};
}

Spelling spelled(const Input& /*input*/) { return {"input"}; }
Spelling spelled(const Constant& /*constant*/) { return {"constant"}; }
Spelling spelled(const Elementwise& elementwise) { return {std::string(name_of(elementwise.op))}; }
Spelling spelled(const View& view) { return {"view", joined({{view.offset}, view.strides})}; }
Spelling spelled(const Concat& concat) { return {"concat", {concat.axis}}; }
Spelling spelled(const Gather& gather) { return {"gather", {gather.axis}}; }
Spelling spelled(const Scatter& scatter) { return {"scatter", {scatter.axis, static_cast<int64_t>(scatter.combine)}}; }
Spelling spelled(const Reduce& reduce) { return {"reduce", after(reduce.rows, reduce.kind)}; }
Spelling spelled(const Scan& scan) { return {"scan", after(scan.rows)}; }
Spelling spelled(const TopK& top) { return {"top_k", after(top.rows, top.k, top.largest)}; }
Spelling spelled(const Softmax& softmax) { return {"softmax", after(softmax.rows, softmax.log)}; }
Spelling spelled(const Normalize& norm) {
  return {"normalize", after(norm.rows, norm.centre, std::bit_cast<int64_t>(norm.epsilon))};
}
Spelling spelled(const MatMul& /*matmul*/) { return {"matmul"}; }
Spelling spelled(const Conv& conv) {
  return {"conv", joined({{conv.groups, conv.transposed ? 1 : 0}, conv.strides, conv.dilations, conv.pads_begin})};
}

// Hands out the numbers in order. Braced lists are evaluated from left to right, so a primitive can be one expression.
class Speller {
 public:
  explicit Speller(const Spelling& spelling) : name_(spelling.name), left_(spelling.numbers) {}

  Primitive read() {
    Primitive result = primitive();
    require(left_.empty());
    return result;
  }

 private:
  Primitive primitive() {
    if (name_ == "input") return Input{};
    if (name_ == "constant") return Constant{};
    if (name_ == "view") return View{number(), list(left_.size())};
    if (name_ == "concat") return Concat{number()};
    if (name_ == "gather") return Gather{number()};
    if (name_ == "scatter") return Scatter{number(), up_to(Scatter::Combine::Max)};
    if (name_ == "scan") return Scan{rows()};
    if (name_ == "top_k") return TopK{rows(), number(), up_to(true)};
    if (name_ == "softmax") return Softmax{rows(), up_to(true)};
    if (name_ == "normalize") return Normalize{rows(), up_to(true), std::bit_cast<double>(number())};
    if (name_ == "matmul") return MatMul{};
    if (name_ == "reduce") {
      const Rows reduced = rows();
      return Reduce{up_to(Reduce::Kind::ArgMaxLast), reduced};
    }
    if (name_ == "conv") {
      const int64_t groups = number();
      const bool transposed = up_to(true);
      const size_t rank = left_.size() / 3;
      return Conv{list(rank), list(rank), list(rank), groups, transposed};
    }
    for (int op = 0; op <= static_cast<int>(ScalarOp::Dequantize); ++op) {
      if (name_of(static_cast<ScalarOp>(op)) == name_) return Elementwise{static_cast<ScalarOp>(op)};
    }
    throw bad_input("there is no primitive '{}'", name_);
  }

  void require(bool holds) const {
    if (!holds) throw bad_input("the parameters of a {} are malformed", name_);
  }

  Numbers list(size_t count) {
    require(count <= left_.size());
    const std::span taken = left_.first(count);
    left_ = left_.subspan(count);
    return {taken.begin(), taken.end()};
  }
  int64_t number() { return list(1)[0]; }
  Rows rows() { return {number(), number(), number()}; }

  template <typename Choice>
  Choice up_to(Choice last) {
    const int64_t code = number();
    require(code >= 0 && code <= static_cast<int64_t>(last));
    return static_cast<Choice>(code);
  }

  std::string_view name_;
  std::span<const int64_t> left_;
};

}  // namespace

Spelling spell(const Primitive& primitive) {
  return std::visit([](const auto& kind) { return spelled(kind); }, primitive);
}

Primitive read_primitive(const Spelling& spelling) { return Speller(spelling).read(); }

}  // namespace wg
