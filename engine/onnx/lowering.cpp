#include "engine/onnx/lowering.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "engine/base/text.h"
#include "engine/reference/reference.h"

namespace wg {

void ModelState::notice_once(std::string notice) {
  if (std::ranges::count(model_.notices, notice) == 0) model_.notices.push_back(std::move(notice));
}

Tensor ModelState::known_tensor(ValueId id, std::string_view decides) {
  std::set<ValueId> seen;
  for (std::vector<ValueId> pending{id}; !pending.empty();) {
    const ValueId next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second) continue;
    const Value& value = model_.graph[next];
    if (value.is<Input>()) {
      if (!known_.contains(next)) {
        throw bad_input("the values of the input '{0}' decide {1}; give them with --input {0}=FILE", value.name,
                        decides);
      }
      notice_once(
          fmt::format("the input '{}' decides {}, so the model is specialised to its values", value.name, decides));
    } else if (!known_.contains(next)) {
      require_table_size(value.count());
      pending.insert(pending.end(), value.inputs.begin(), value.inputs.end());
    }
  }
  return known_[id] = evaluate_rounded(model_.graph, known_, id);
}

Lowering::Lowering(ModelState& state, const SourceNode& source, std::vector<ValueId> operands)
    : Builder(state.graph()),
      state_(state),
      source_(source),
      operands_(std::move(operands)),
      outputs_(source.node.outputs.size(), kAbsent) {}

ValueId Lowering::operator[](int64_t index) const {
  if (!has(index)) throw bad_input("its input {} is missing", index);
  if (state_.sequences().contains(operands_[index])) throw bad_input("its input {} is a sequence, not a tensor", index);
  return operands_[index];
}

std::vector<ValueId> Lowering::operands() const {
  std::vector<ValueId> all(operand_count());
  for (int64_t i = 0; i < operand_count(); ++i) all[i] = (*this)[i];
  return all;
}

const std::vector<ValueId>& Lowering::sequence(int64_t index) const {
  const auto found = state_.sequences().find(has(index) ? operands_[index] : kAbsent);
  if (found == state_.sequences().end()) throw bad_input("its input {} is not a sequence", index);
  return found->second;
}

ValueId Lowering::make_sequence(std::vector<ValueId> items) {
  const ValueId id = integers({});
  state_.sequences()[id] = std::move(items);
  return id;
}

int64_t Lowering::known_integer(int64_t index) {
  const Shape values = known_integers(index);
  if (values.size() != 1) throw bad_input("its input {} has {} elements, not 1", index, values.size());
  return values[0];
}

Shape Lowering::known_integers(int64_t index) {
  const Tensor tensor = state_.known_tensor((*this)[index]);
  Shape values(tensor.count());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = tensor.integer(i);
  return values;
}

std::vector<double> Lowering::known_reals(int64_t index) {
  const Tensor tensor = state_.known_tensor((*this)[index]);
  std::vector<double> values(tensor.count());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = tensor.real(i);
  return values;
}

std::string Lowering::choice(const std::string& name, const std::vector<std::string>& choices) const {
  auto value = attribute<std::string>(name, choices[0]);
  if (std::ranges::count(choices, value) == 0) {
    throw bad_input("the attribute '{}' is '{}', not one of {}", name, value, join(choices, ", "));
  }
  return value;
}

std::optional<Shape> Lowering::list(const std::string& name, int64_t index) {
  if (has(name)) return attribute<Shape>(name);
  if (has(index)) return known_integers(index);
  return std::nullopt;
}

Shape Lowering::required_list(const std::string& name, int64_t index) {
  return has(name) ? attribute<Shape>(name) : known_integers(index);
}

int64_t Lowering::axis(int64_t fallback) const { return resolve_axis(integer("axis", fallback), rank((*this)[0])); }

ValueId Lowering::integers(const Shape& values) {
  return constant(tensor_from_integers(DType::I64, {std::ssize(values)}, values));
}

ValueId Lowering::apply_number(ScalarOp op, ValueId id, double number) {
  return apply_unrounded(op, id, scalar(wide_dtype(id), number));
}

ValueId Lowering::along(ValueId vector, int64_t axis, int64_t rank) {
  Shape sizes = shape(vector);
  if (std::ssize(sizes) > rank - axis) throw bad_input("the operand of {} has too many axes", format_shape(sizes));
  sizes.resize(rank - axis, 1);
  return reshape(vector, std::move(sizes));
}

ValueId Lowering::unsqueeze(ValueId id, int64_t axis) {
  Shape sizes = shape(id);
  sizes.insert(sizes.begin() + resolve_axis(axis, rank(id) + 1), 1);
  return reshape(id, std::move(sizes));
}

std::vector<ValueId> Lowering::split(ValueId id, int64_t axis, const Shape& sizes) {
  const int64_t length = shape(id)[axis];
  std::vector<ValueId> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > length - start) break;
    parts.push_back(slice(id, axis, start, size));
    start += size;
  }
  if (parts.size() != sizes.size() || start != length) throw bad_input("the sizes do not split an axis of {}", length);
  return parts;
}

DType Lowering::wide_dtype(ValueId id) const { return is_narrow_float(dtype(id)) ? DType::F32 : dtype(id); }

ValueId Lowering::widened(ValueId id) { return cast(id, wide_dtype(id)); }

ValueId Lowering::as_real(ValueId id) {
  if (is_float(dtype(id))) return widened(id);
  return cast(id, bits_of(dtype(id)) <= 16 ? DType::F32 : DType::F64);
}

ValueId Lowering::truncated(ValueId real, DType integer_dtype) {
  // A result that should be whole can come out a few roundings short, which truncation would make an error of 1.
  const double slack = dtype(real) == DType::F64 ? 0x1p-46 : 0x1p-22;
  const ValueId nearest = apply(ScalarOp::Round, {real});
  const ValueId gap = apply(ScalarOp::Abs, {apply(ScalarOp::Sub, {real, nearest})});
  const ValueId allowed = apply_number(ScalarOp::Mul, apply(ScalarOp::Abs, {nearest}), slack);
  return cast(apply(ScalarOp::Where, {apply(ScalarOp::LessEqual, {gap, allowed}), nearest, real}), integer_dtype);
}

ValueId Lowering::mean(ValueId id, const Shape& axes, bool keep_axes) {
  const bool is_narrow_integer = !is_float(dtype(id)) && bits_of(dtype(id)) < 64;
  const ValueId sum =
      reduce(Reduce::Kind::Sum, is_narrow_integer ? cast(id, DType::I64) : widened(id), axes, keep_axes);
  const Shape sizes = shape(id);
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(sizes[axis]);
  return cast(apply_number(ScalarOp::Div, sum, count), dtype(id));
}

int64_t resolve_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) throw bad_input("the axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Shape resolve_axes(Shape axes, int64_t rank) {
  std::set<int64_t> seen;
  for (int64_t& axis : axes) {
    axis = resolve_axis(axis, rank);
    if (!seen.insert(axis).second) throw bad_input("the axis {} is named twice", axis);
  }
  return axes;
}

Shape range(int64_t first, int64_t end) {
  require_table_size(end - first);
  Shape values(std::max<int64_t>(end - first, 0));
  std::iota(values.begin(), values.end(), first);
  return values;
}

void require_table_size(int64_t count) {
  if (count > kTableLimit) {
    throw bad_input("it needs a constant of {} elements, and the limit is {}", count, kTableLimit);
  }
}

}  // namespace wg
