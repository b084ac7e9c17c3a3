#include "engine/spirv/memory.h"

#include <algorithm>
#include <utility>

namespace wg::spirv {
namespace {

constexpr size_t kMostChoices = 64;

// A load is what the code takes it for, and where the code does not cast it, what it is declared as.
void describe_load(const std::vector<Facts>& declared, const std::vector<Facts>& read_as, Access& access) {
  std::vector<Facts> uncast = declared;
  for (const FoundFloat& found : find_floats(read_as)) {
    access.fields.push_back({found.dtype, found.offset, found.size});
    std::fill_n(uncast.begin() + found.offset, found.size, 0);
  }
  for (const FoundFloat& found : find_floats(uncast)) access.fields.push_back({found.dtype, found.offset, found.size});
}

void describe_store(const std::vector<Facts>& bytes, Access& access) {
  std::vector<Facts> rest = bytes;
  for (const FoundFloat& found : find_floats(bytes)) {
    const Facts top = bytes[found.offset + found.size - 1];
    access.fields.push_back({found.dtype, found.offset, found.size});
    access.not_finite |= (found.dtype == "f16" ? top >> kAsF16Shift : top) & kNotFinite;
    // Work on a float's bits leaves kBits on it.
    for (int byte = 0; byte < found.size; ++byte) rest[found.offset + byte] &= ~(kOfFloat | kBits);
  }
  for (int64_t offset = 0; offset < std::ssize(bytes); ++offset) {
    access.is_computed |= (bytes[offset] & (kComputed | kInteger | kBits | kScrambled)) != 0;
    access.is_scrambled |= (rest[offset] & (kOfFloat | kScrambled)) != 0;
    if ((rest[offset] & (kInteger | kBits)) == 0) continue;
    Access::Field* last = access.fields.empty() ? nullptr : &access.fields.back();
    if (last != nullptr && last->dtype.empty() && last->offset + last->size == offset) {
      ++last->size;
    } else {
      access.fields.push_back({"", offset, 1});
    }
  }
}

std::vector<ByteFlow::Byte> bytes_of(const Value& value) {
  std::vector<ByteFlow::Byte> bytes;
  for (const Lane& lane : value) bytes.insert(bytes.end(), lane.bytes.begin(), lane.bytes.begin() + lane.size);
  return bytes;
}

// Every sum of a choice and one of `count` multiples of the stride.
template <typename Number>
std::vector<Number> multiply(const std::vector<Number>& choices, int64_t count, Number stride) {
  std::vector<Number> sums;
  for (const Number choice : choices) {
    for (int64_t index = 0; index < count; ++index) sums.push_back(choice + index * stride);
  }
  return sums;
}

}  // namespace

Memory::Memory(const Module& module, const Reflection& reflection, Lanes& lanes, Expressions& expressions,
               ByteFlow& flow, Arithmetic& arithmetic, const Points& points)
    : module_(module),
      reflection_(reflection),
      lanes_(lanes),
      expressions_(expressions),
      flow_(flow),
      arithmetic_(arithmetic),
      points_(points) {}

Variable& Memory::add_variable(uint32_t type, bool is_shared) {
  Variable& variable = variables_.emplace_back(Variable{.is_shared = is_shared});
  for (Lane lane : lanes_.blank(type)) {
    for (int byte = 0; byte < lane.size; ++byte) lane.bytes[byte] = flow_.add();
    variable.cells.push_back({lane, lane});
  }
  return variable;
}

void Memory::set_built_in(Variable& variable, uint32_t built_in) {
  const Extent& size = reflection_.workgroup;
  for (size_t index = 0; index < variable.cells.size(); ++index) {
    const int axis = static_cast<int>(index % 3);
    const auto below = [&](int64_t count) { return expressions_.unknown(Range::between(0, count - 1)); };
    const auto product = [&](Expression left, int64_t right) {
      return expressions_.apply(Operation::Multiply, left, expressions_.constant(right));
    };
    Lane lane = arithmetic_.computed(variable.cells[index].any);
    switch (built_in) {
      case spv::BuiltInWorkgroupId: lane.number = expressions_.workgroup_id(axis); break;
      case spv::BuiltInNumWorkgroups: lane.number = expressions_.grid_size(axis); break;
      case spv::BuiltInLocalInvocationId: lane.number = below(size[axis]); break;
      case spv::BuiltInGlobalInvocationId:
        lane.number =
            expressions_.apply(Operation::Add, product(expressions_.workgroup_id(axis), size[axis]), below(size[axis]));
        break;
      case spv::BuiltInLocalInvocationIndex:
      case spv::BuiltInSubgroupId:
        lane.number =
            below(expressions_.range_of(product(product(expressions_.constant(size[0]), size[1]), size[2])).high);
        break;
      default: break;
    }
    variable.cells[index] = {lane, lane, Points::kStart};
  }
}

Pointer Memory::declare(const Instruction& variable) {
  Pointer pointer{.part = {module_.pointee_of(variable.result)}, .offset = expressions_.constant(0)};
  const uint32_t op = module_.definition(pointer.part.type).op;
  switch (variable[0]) {
    case spv::StorageClassUniform:
    case spv::StorageClassStorageBuffer:
      pointer.space = Pointer::Space::Buffer;
      pointer.is_descriptor_array = op == spv::OpTypeArray || op == spv::OpTypeRuntimeArray;
      pointer.declared = module_.scalar_of(pointer.part.type);
      break;
    case spv::StorageClassPushConstant: pointer.space = Pointer::Space::PushConstants; break;
    case spv::StorageClassUniformConstant: break;
    default:
      pointer.space = Pointer::Space::Variable;
      pointer.variable = &add_variable(pointer.part.type, variable[0] == spv::StorageClassWorkgroup);
      if (const std::optional<uint32_t> built_in = module_.decoration(variable.result, spv::DecorationBuiltIn))
        set_built_in(*pointer.variable, *built_in);
  }
  return pointer;
}

Pointer Memory::from_address(uint32_t pointer_type, Expression address) {
  const uint32_t type = module_.definition(pointer_type)[1];
  Pointer pointer{.space = Pointer::Space::Buffer, .part = {type}, .offset = address};
  pointer.declared = module_.scalar_of(type);
  if (expressions_.is_address(address)) return pointer;
  // It is taken to lead to any element of an array of its type.
  pointer.offset = expressions_.constant(0);
  const auto size = static_cast<uint32_t>(module_.size_of(type));
  const uint32_t stride = module_.decoration(pointer_type, spv::DecorationArrayStride).value_or(size);
  const Instruction& pointee = module_.definition(type);
  if (pointee.op == spv::OpTypeStruct && !pointee.operands.empty()) {
    const Part last = lanes_.member({type}, pointee.operands.size() - 1);
    if (module_.definition(last.type).op == spv::OpTypeRuntimeArray)
      return advance(pointer, expressions_.unknown(), lanes_.elements(last).stride);
  }
  return advance(pointer, expressions_.unknown(), stride);
}

Pointer Memory::advance(Pointer pointer, Expression count, int64_t stride) {
  const Expression forward = expressions_.apply(Operation::Index, count);
  const Expression distance = expressions_.apply(Operation::Multiply, forward, expressions_.constant(stride));
  pointer.offset = expressions_.apply(Operation::Add, pointer.offset, distance);
  pointer.has_varying_index |= !expressions_.range_of(count).is_exact();
  return pointer;
}

Pointer Memory::index(Pointer pointer, Expression index) {
  const Range known = expressions_.range_of(index);
  const Elements all = lanes_.elements(pointer.part);
  if (all.type == 0) {
    pointer.part = lanes_.member(pointer.part, static_cast<uint32_t>(known.low));
    return pointer;
  }
  pointer.part.type = all.type;
  if (std::exchange(pointer.is_descriptor_array, false)) return pointer;
  if (pointer.space == Pointer::Space::Variable) {
    if (known.is_exact()) {
      pointer.part.first_lane += static_cast<uint32_t>(known.low) * all.lane_stride;
    } else if (all.lane_stride != 0 && pointer.lane_choices.size() < kMostChoices) {
      pointer.lane_choices = multiply(pointer.lane_choices, all.count, all.lane_stride);
    }
    return pointer;
  }
  const bool is_short = all.count > 0 && pointer.offset_choices.size() * all.count <= kMostChoices;
  const bool is_within_element = pointer.has_varying_index || !expressions_.range_of(pointer.offset).is_exact();
  if (!known.is_exact() && is_within_element && is_short) {
    pointer.offset_choices = multiply(pointer.offset_choices, all.count, all.stride);
    return pointer;
  }
  // Programs do index past an array of one that ends a block.
  if (all.count > 1) index = expressions_.apply(Operation::Index, index, expressions_.constant(all.count));
  return advance(pointer, index, all.stride);
}

Expression Memory::offset_of(const Pointer& pointer) {
  return expressions_.apply(Operation::Add, pointer.offset, expressions_.constant(pointer.part.offset));
}

Value Memory::load_variable(const Pointer& pointer, Points::Point point) {
  const std::vector<Cell>& cells = pointer.variable->cells;
  Value value = lanes_.blank(pointer.part.type);
  for (size_t index = 0; index < value.size(); ++index) {
    Lane& lane = value[index];
    for (const size_t choice : pointer.lane_choices) {
      if (pointer.part.first_lane + choice + index >= cells.size()) continue;
      const Cell& cell = cells[pointer.part.first_lane + choice + index];
      const Lane& held = cell.last_point && points_.dominates(*cell.last_point, point) ? cell.last : cell.any;
      lane = arithmetic_.join(lane, held);
      const bool is_one = pointer.lane_choices.size() == 1 && !cell.any.is_in_array && !pointer.variable->is_shared;
      if (is_one) lane.number = held.number;
    }
    if (lane.number == 0) lane.number = arithmetic_.computed(lane).number;
  }
  return value;
}

void Memory::store_variable(const Pointer& pointer, Points::Point point, const Value& value) {
  std::vector<Cell>& cells = pointer.variable->cells;
  for (const size_t choice : pointer.lane_choices) {
    for (size_t index = pointer.part.first_lane + choice; const Lane& lane : value) {
      if (index >= cells.size()) break;
      Cell& cell = cells[index++];
      for (int byte = 0; byte < lane.size; ++byte) flow_.connect(lane.bytes[byte], cell.any.bytes[byte]);
      if (cell.any.is_in_array || pointer.variable->is_shared) continue;
      cell.any.number = cell.any.number == 0 || lane.is_float
                            ? lane.number
                            : expressions_.apply(Operation::Either, cell.any.number, lane.number);
      cell.last = lane;
      cell.last_point = pointer.lane_choices.size() == 1 ? std::optional(point) : std::nullopt;
    }
  }
}

void Memory::forget(Variable& variable, Points::Point point) {
  for (Cell& cell : variable.cells) {
    cell.any.number = arithmetic_.computed(cell.any).number;
    cell.last = cell.any;
    cell.last_point = point;
  }
}

bool Memory::is_port(Port::Kind kind, int64_t binding) const {
  return std::ranges::any_of(reflection_.ports,
                             [&](const Port& port) { return port.kind == kind && port.binding == binding; });
}

Value Memory::load(const Pointer& pointer, const Site& site, uint32_t result) {
  if (pointer.space == Pointer::Space::Variable) return load_variable(pointer, site.point);
  Value value = lanes_.blank(pointer.part.type);
  for (Lane& lane : value) lane = arithmetic_.loaded(lane);
  if (pointer.space != Pointer::Space::PushConstants) {
    const size_t earlier_count = pending_.size();
    add_access(pointer, site, false, value);
    if (pending_.size() == earlier_count || result == 0 || !is_port(Port::Kind::LoadedAddress, result)) return value;
    pending_.back().access.id = result;
    if (pending_.back().bytes.size() == sizeof(uint64_t)) value.front().number = expressions_.address();
    return value;
  }
  const Range start = expressions_.range_of(offset_of(pointer));
  std::vector<Lanes::Placed> placed;
  if (!start.is_exact() || !lanes_.place({pointer.part.type, 0, 0, pointer.part.matrix}, placed)) return value;
  for (const auto& [index, offset] : placed) {
    if (index >= value.size() || value[index].is_float || value[index].is_in_array) continue;
    value[index].number = is_port(Port::Kind::PushedAddress, start.low + offset)
                              ? expressions_.address()
                              : expressions_.push_constant(start.low + offset, value[index].integer_type(true));
  }
  return value;
}

void Memory::store(const Pointer& pointer, const Site& site, const Value& value) {
  if (pointer.space == Pointer::Space::Variable) return store_variable(pointer, site.point, value);
  add_access(pointer, site, true, value);
}

Value Memory::load_elements(const Pointer& pointer, const Site& site, const Value& element) {
  if (pointer.space == Pointer::Space::Variable)
    return arithmetic_.bitcast(load_variable(pointer, site.point), element);
  Value value = element;
  for (Lane& lane : value) lane = arithmetic_.loaded(lane);
  add_elements(pointer, site, false, value);
  return value;
}

void Memory::store_elements(const Pointer& pointer, const Site& site, const Value& element) {
  if (pointer.space != Pointer::Space::Variable) return add_elements(pointer, site, true, element);
  store_variable(pointer, site.point, arithmetic_.bitcast(element, lanes_.blank(pointer.part.type)));
}

void Memory::add_elements(const Pointer& pointer, const Site& site, bool is_store, const Value& element) {
  Pending* pending = add_pending(site, is_store, element);
  if (pending == nullptr) return;
  pending->access.size = std::ssize(pending->bytes);
  pending->access.offset = offset_of(advance(pointer, expressions_.unknown(), pending->access.size));
  pending->access.declared = pointer.declared;
}

void Memory::touch(const Site& site, bool is_store, const Value& value) {
  if (Pending* pending = add_pending(site, is_store, value)) pending->is_placed = false;
}

Memory::Pending* Memory::add_pending(const Site& site, bool is_store, const Value& value) {
  Pending pending{{.is_store = is_store, .guard = points_.guard_of(site.point)}, bytes_of(value), {0}};
  const auto [first, end] = reflection_.ports_of_pointers.equal_range(site.id);
  for (auto entry = first; entry != end; ++entry) pending.access.ports.push_back(entry->second);
  size_ += pending.bytes.size();
  return first == end ? nullptr : &pending_.emplace_back(std::move(pending));
}

void Memory::add_access(const Pointer& pointer, const Site& site, bool is_store, const Value& value) {
  Pending* pending = add_pending(site, is_store, value);
  if (pending == nullptr) return;
  std::vector<Lanes::Placed> placed;
  pending->is_placed =
      pointer.space == Pointer::Space::Buffer && lanes_.place({pointer.part.type, 0, 0, pointer.part.matrix}, placed);
  if (!pending->is_placed) return;
  std::vector<ByteFlow::Byte>& bytes = pending->bytes;
  bytes.clear();
  for (const auto& [index, offset] : placed) {
    if (index >= value.size()) continue;
    bytes.resize(std::max<size_t>(bytes.size(), offset + value[index].size));
    std::copy_n(value[index].bytes.begin(), value[index].size, bytes.begin() + offset);
  }
  size_ += bytes.size() * pointer.offset_choices.size();
  pending->offset_choices = pointer.offset_choices;
  pending->access.offset = offset_of(pointer);
  pending->access.size = std::ranges::max(pointer.offset_choices) + std::ssize(bytes);
  pending->access.declared = pointer.declared;
}

std::vector<Access> Memory::accesses() const {
  std::vector<Access> list;
  for (const Pending& pending : pending_) {
    Access& access = list.emplace_back(pending.access);
    std::vector<Facts> facts;
    std::vector<Facts> read_as;
    for (const ByteFlow::Byte byte : pending.bytes) {
      facts.push_back(flow_.facts_of(byte));
      read_as.push_back(flow_.read_as(byte));
    }
    access.is_store ? describe_store(facts, access) : describe_load(facts, read_as, access);
    const std::vector<Access::Field> fields = std::exchange(access.fields, {});
    if (!pending.is_placed) continue;
    for (const int64_t choice : pending.offset_choices) {
      for (const Access::Field& field : fields)
        access.fields.push_back({field.dtype, choice + field.offset, field.size});
    }
  }
  return list;
}

}  // namespace wg::spirv
