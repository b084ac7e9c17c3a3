#include "engine/spirv/lanes.h"

#include <algorithm>

namespace wg::spirv {
namespace {

constexpr size_t kMostLanes = 256;
constexpr size_t kMostPlaced = 1024;
constexpr int64_t kMostPlacedOffset = 1 << 14;
constexpr int kMostLaneDepth = 16;

bool is_array(const Instruction& type) {
  return type.op == spv::OpTypeArray || type.op == spv::OpTypeRuntimeArray ||
         type.op == spv::OpTypeCooperativeMatrixNV || type.op == kOpTypeCooperativeMatrix;
}

bool is_scalar(const Instruction& type) {
  return type.op == spv::OpTypeInt || type.op == spv::OpTypeFloat || type.op == spv::OpTypeBool ||
         (type.op == spv::OpTypePointer && type[0] == spv::StorageClassPhysicalStorageBuffer);
}

}  // namespace

const Value& Lanes::blank(uint32_t type_id, int depth) {
  const auto [known, is_new] = blanks_.try_emplace(type_id);
  Value& entry = known->second;
  if (!is_new || depth > kMostLaneDepth) return entry;
  const Instruction& type = module_.definition(type_id);
  Value value;
  const auto append = [&](uint32_t part) {
    const Value& lanes = blank(part, depth + 1);
    if (value.size() + lanes.size() <= kMostLanes) value.insert(value.end(), lanes.begin(), lanes.end());
  };
  if (is_scalar(type)) {
    value.push_back({.dtype = module_.scalar_of(type_id),
                     .size = static_cast<uint8_t>(std::min<uint64_t>(8, module_.size_of(type_id))),
                     .is_float = type.op == spv::OpTypeFloat});
  } else if (type.op == spv::OpTypeStruct) {
    for (const uint32_t member : type.operands) append(member);
  } else if (type.op == spv::OpTypeVector || type.op == spv::OpTypeMatrix) {
    for (uint32_t index = 0; index < std::min(type[1], 16U); ++index) append(type[0]);
  } else if (is_array(type)) {
    append(type[0]);
    for (Lane& lane : value) lane.is_in_array = true;
  }
  return entry = std::move(value);
}

Part Lanes::member(const Part& structure, uint32_t index) {
  const Instruction& type = module_.definition(structure.type);
  const auto decoration = [&](spv::Decoration kind) { return module_.decoration(structure.type, kind, index); };
  Part part{type[index], structure.first_lane, structure.offset + decoration(spv::DecorationOffset).value_or(0)};
  for (uint32_t earlier = 0; earlier < std::min<size_t>(index, type.operands.size()); ++earlier)
    part.first_lane += blank(type[earlier]).size();
  const int64_t stride = decoration(spv::DecorationMatrixStride).value_or(0);
  const Value& lanes = blank(part.type);
  const bool is_by_rows = decoration(spv::DecorationRowMajor) && !lanes.empty();
  part.matrix = is_by_rows ? MatrixLayout{lanes.front().size, stride} : MatrixLayout{stride, 0};
  return part;
}

Elements Lanes::elements(const Part& whole) {
  const Instruction& type = module_.definition(whole.type);
  if (is_array(type)) {
    return {type[0], type.op == spv::OpTypeArray ? module_.integer(type[1]).value_or(0) : 0,
            module_.decoration(whole.type, spv::DecorationArrayStride).value_or(0), 0};
  }
  const int64_t count = std::min(type[1], 16U);
  if (type.op == spv::OpTypeMatrix) return {type[0], count, whole.matrix.column_stride, blank(type[0]).size()};
  if (type.op != spv::OpTypeVector) return {};
  const auto size = static_cast<int64_t>(module_.size_of(type[0]));
  return {type[0], count, whole.matrix.row_stride != 0 ? whole.matrix.row_stride : size, 1};
}

bool Lanes::place(const Part& part, std::vector<Placed>& placed, int depth) {
  const Instruction& type = module_.definition(part.type);
  if (depth > kMostLaneDepth || placed.size() >= kMostPlaced || part.offset > kMostPlacedOffset) return false;
  if (is_scalar(type)) {
    placed.push_back({part.first_lane, part.offset});
    return true;
  }
  if (type.op == spv::OpTypeStruct) {
    for (uint32_t index = 0; index < type.operands.size(); ++index) {
      if (!place(member(part, index), placed, depth + 1)) return false;
    }
    return !type.operands.empty();
  }
  const Elements all = elements(part);
  for (int64_t index = 0; index < all.count; ++index) {
    const Part element{all.type, part.first_lane + index * all.lane_stride, part.offset + index * all.stride,
                       part.matrix};
    if (!place(element, placed, depth + 1)) return false;
  }
  return all.count > 0;
}

}  // namespace wg::spirv
