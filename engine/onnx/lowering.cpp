#include "engine/onnx/lowering.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "engine/base/text.h"
#include "engine/onnx/held_types.h"
#include "engine/tensor/stats.h"

namespace wg {

void ModelState::note_type(ValueId id, int64_t type_code) {
  if (const HeldType* held = find_held_type(type_code)) held_types_[id] = held;
}

const HeldType* ModelState::held_type(ValueId id) const {
  while (!held_types_.empty() && !held_types_.contains(id)) {
    const Value& value = model_.graph[id];
    if (!value.is<View>() && !value.is<Concat>() && !value.is<Gather>() && !value.is<Scatter>()) return nullptr;
    id = value.inputs[0];
  }
  return held_types_.empty() ? nullptr : held_types_.at(id);
}

Lowering::Lowering(ModelState& state, const SourceNode& source, std::vector<ValueId> operands, NodeId node)
    : Builder(state.graph()),
      state_(state),
      source_(source),
      node_(node),
      operands_(std::move(operands)),
      outputs_(source.node.outputs.size(), kAbsent) {
  set_nodes({node});
  const int64_t captured = source.has_bodies() ? std::clamp<int64_t>(integer("captured", 0), 0, operand_count()) : 0;
  captured_.assign(operands_.end() - captured, operands_.end());
  operands_.resize(operands_.size() - captured);
}

ValueId Lowering::tensor_or_sequence(int64_t index) const {
  if (!has(index)) throw bad_input("its input {} is missing", index);
  return operands_[index];
}

ValueId Lowering::operator[](int64_t index) const {
  if (is_sequence(tensor_or_sequence(index))) throw bad_input("its input {} is a sequence, not a tensor", index);
  return operands_[index];
}

int64_t Lowering::type_code(ValueId id) const {
  const HeldType* held = state_.held_type(id);
  return held != nullptr ? held->code : onnx_code_of(dtype(id));
}

ValueId Lowering::of_type(ValueId id, int64_t type_code) {
  state_.note_type(id, type_code);
  return id;
}

std::optional<ValueId> Lowering::reread(ValueId id, DType dtype) {
  if (const Constant* stored = constant_at(id)) return constant({dtype, shape(id), stored->tensor.bytes});
  const auto given = state_.given().find(id);
  if (given == state_.given().end() || compute_stats(given->second).nan_count == 0) return std::nullopt;
  const ValueId twin =
      input(fmt::format("{} as {} for {}", value_at(id).name, name_of(dtype), state_.graph().nodes[node_].name), dtype,
            shape(id));
  state_.given()[twin] = {dtype, shape(id), given->second.bytes};
  return twin;
}

uint32_t Lowering::random_seed() {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  const auto earlier_draws = static_cast<uint64_t>(state_.draws()[&source_]++);
  if (!has("seed")) return static_cast<uint32_t>(((state_.options().seed + 1) * kOdd + node_) * kOdd >> 32);
  const auto* whole = std::get_if<int64_t>(&source_.attributes.at("seed"));
  const int64_t seed = whole != nullptr ? *whole : tensor_from_reals(DType::I64, {}, {real("seed", 0)}).integer(0);
  return static_cast<uint32_t>(seed + (earlier_draws * kOdd >> 32));
}

std::vector<ValueId> Lowering::expand_to(int64_t output_count, const std::string& op, std::vector<ValueId> operands,
                                         SourceAttributes attributes) {
  const SourceNode inner{{.op = op, .outputs = std::vector<std::string>(output_count, op)}, std::move(attributes)};
  Lowering lowering(state_, inner, std::move(operands), node_);
  lowering.set_output(0, find_operator(op)->lower(lowering));
  return lowering.outputs();
}

ValueId Lowering::expand(const std::string& op, std::vector<ValueId> operands, SourceAttributes attributes) {
  return expand_to(1, op, std::move(operands), std::move(attributes))[0];
}

ValueId Lowering::select(ValueId id, int64_t axis, int64_t position) {
  const ValueId part = slice(id, axis, position, 1);
  Shape sizes = shape(id);
  sizes.erase(sizes.begin() + axis);
  return reshape(part, std::move(sizes));
}

ValueId Lowering::stack(std::vector<ValueId> parts, int64_t axis) {
  for (ValueId& part : parts) part = unsqueeze(part, axis);
  return concat(std::move(parts), axis);
}

ValueId Lowering::reversed(ValueId id, int64_t axis) {
  const int64_t length = shape(id)[resolve_axis(axis, rank(id))];
  return slice(id, axis, length - 1, length, -1);
}

ValueId Lowering::move_axis(ValueId id, int64_t from, int64_t to) {
  Shape order = range(0, rank(id));
  from = resolve_axis(from, rank(id));
  order.erase(order.begin() + from);
  order.insert(order.begin() + resolve_axis(to, rank(id)), from);
  return transpose(id, order);
}

ValueId Lowering::resized(ValueId id, int64_t axis, int64_t length) {
  const int64_t now = shape(id)[resolve_axis(axis, rank(id))];
  return length <= now ? slice(id, axis, 0, length) : pad(id, axis, 0, length - now, scalar(dtype(id), 0));
}

Shape Lowering::shape_of_rank(ValueId id, int64_t rank) const {
  if (this->rank(id) != rank) throw bad_input("its operand of {} must have {} axes", format_shape(shape(id)), rank);
  return shape(id);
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
  if ((state_.sequence_items() += std::ssize(items)) > kTableLimit)
    throw bad_input("the model's sequences hold more than {} items in all", kTableLimit);
  state_.sequences()[id] = std::move(items);
  return id;
}

int64_t Lowering::known_integer(int64_t index) {
  const Shape values = known_integers(index);
  if (values.size() != 1) throw bad_input("its input {} has {} elements, not 1", index, values.size());
  return values[0];
}

Shape Lowering::known_integers(int64_t index) {
  const Tensor tensor = state_.stages().known_tensor((*this)[index]);
  Shape values(tensor.count());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = tensor.integer(i);
  return values;
}

std::vector<double> Lowering::known_reals(int64_t index) {
  const Tensor tensor = state_.stages().known_tensor((*this)[index]);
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

ValueId Lowering::rounded(ValueId id) {
  return value_at(id).inputs.empty() ? id : add(Elementwise{ScalarOp::Cast}, {id}, dtype(id), shape(id));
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
