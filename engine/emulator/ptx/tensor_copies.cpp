#include "engine/emulator/ptx/tensor_copies.h"

#include <algorithm>

#include "engine/emulator/ptx/groups.h"
#include "engine/emulator/ptx/mbarriers.h"
#include "engine/emulator/ptx/swizzle.h"
#include "engine/emulator/ptx/tensor_map.h"

namespace wg::emulator::ptx {
namespace {

using Field = TensorMap::Field;
using Coordinates = std::array<int64_t, TensorMap::kMostAxes>;

TensorMap read_map(Subgroup& warp, int lane, const Address& address) {
  TensorMap map;
  warp.read(lane, address.space, address.in(warp, lane), map.bytes);
  return map;
}

// One lane's copy. What lies outside the tensor is not stored, and is loaded as zeros or NaNs.
class BoxCopy {
 public:
  BoxCopy(Subgroup& warp, int lane, const TensorMap& map, int axes, bool loads, const CopyTickets& tickets)
      : warp_(warp), lane_(lane), map_(map), axes_(axes), loads_(loads), tickets_(tickets) {}

  // Gives the box's bytes.
  uint64_t run(const Coordinates& corner, uint64_t shared) {
    constexpr uint64_t kMostBoxBytes = 1 << 20;
    const uint64_t row_bytes = map_.get(Field::Box) * map_.element_bytes();
    const uint64_t pitch = std::max<uint64_t>(row_bytes, map_.swizzle_span());
    uint64_t rows = 1;
    for (int axis = 1; axis < axes_; ++axis) rows *= length_of(axis);
    for (uint64_t row = 0; row < rows && row * pitch < kMostBoxBytes; ++row)
      copy_row(address_of_row(corner, row), corner[0], row_bytes, shared + row * pitch);
    return rows * row_bytes;
  }

 private:
  uint64_t length_of(int axis) const {
    return (map_.get(Field::Box, axis) + map_.get(Field::Step, axis) - 1) / map_.get(Field::Step, axis);
  }

  // Nothing for a row outside the tensor.
  std::optional<uint64_t> address_of_row(const Coordinates& corner, uint64_t row) const {
    uint64_t address = map_.get(Field::Address);
    for (int axis = 1; axis < axes_; row /= length_of(axis++)) {
      const uint64_t place = corner[axis] + row % length_of(axis) * map_.get(Field::Step, axis);
      if (place >= map_.get(Field::Size, axis)) return std::nullopt;
      address += place * map_.get(Field::Stride, axis - 1);
    }
    return address;
  }

  void copy_row(std::optional<uint64_t> row, int64_t first_element, uint64_t row_bytes, uint64_t shared) {
    const int64_t size = map_.element_bytes();
    const int64_t tensor_bytes = row ? static_cast<int64_t>(map_.get(Field::Size)) * size : 0;
    for (uint64_t done = 0; done < row_bytes; done += kChunkBytes) {
      const int64_t start = first_element * size + static_cast<int64_t>(done);
      const int64_t first = std::clamp<int64_t>(-start, 0, kChunkBytes);
      const int64_t end = std::clamp<int64_t>(tensor_bytes - start, first, kChunkBytes);
      const uint64_t global = row.value_or(0) + start + first;
      const uint64_t place = swizzled(shared + done, map_.swizzle_span());
      std::array<std::byte, kChunkBytes> chunk{};
      const std::span<std::byte> inside = std::span(chunk).subspan(first, end - first);
      if (loads_) {
        if (map_.get(Field::FillsWithNan) != 0) chunk.fill(std::byte{0xff});
        if (!inside.empty()) warp_.read(lane_, Space::Global, global, inside, tickets_.read);
        warp_.write(lane_, Space::Shared, place, chunk, tickets_.write);
      } else if (!inside.empty()) {
        warp_.read(lane_, Space::Shared, place + first, inside, tickets_.read);
        warp_.write(lane_, Space::Global, global, inside, tickets_.write);
      }
    }
  }

  Subgroup& warp_;
  int lane_;
  const TensorMap& map_;
  int axes_;
  bool loads_;
  CopyTickets tickets_;
};

// The whole warp copies it as one.
void lower_map_copy(Lowering& at) {
  const Address to = at.address(0, Space::Global);
  const Address from = at.address(1, Space::Shared);
  at.ignore_the_rest();
  const Action action{{{to.base, Type::U64}, {from.base, Type::U64}}, {}, Custom::Flow::Memory, Space::Global, true};
  at.converge_warp(kOrders);
  at.emit_action(action, [=](Subgroup& warp, Mask lanes) {
    const int lane = std::countr_zero(lanes);
    warp.write(lane, to.space, to.in(warp, lane), read_map(warp, lane, from).bytes);
  });
  at.converge_warp(kOrders);
}

}  // namespace

void lower_tensor_copy(Lowering& at, bool loads) {
  const int axes = at.take_one({"1d", "2d", "3d", "4d", "5d"}) + 1;
  at.take("tile");
  const size_t tensor = loads ? 1 : 0;
  if (at.operand(tensor).parts.size() != 2) at.fail("needs a tensor map and coordinates");
  const Address map = at.address(tensor, Space::Generic);
  const std::vector<Reg> corner = at.sources(at.operand(tensor).parts[1], Type::I32);
  if (std::ssize(corner) != axes) at.fail("has another number of coordinates");
  const Address shared = at.address(1 - tensor, Space::Shared);
  const Address barrier = loads ? at.address(2, Space::Shared) : Address{};

  Action action{{{shared.base, Type::U64}, {map.base, Type::U64}, {barrier.base, Type::U64}},
                {},
                Custom::Flow::Memory,
                Space::Shared,
                !loads};
  for (const Reg coordinate : corner) action.operands.push_back({coordinate, Type::I32});
  at.emit_action(std::move(action), [=](Subgroup& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      Coordinates place{};
      for (int axis = 0; axis < axes; ++axis) place[axis] = to_integer(Type::I32, warp[corner[axis]][lane]);
      const TensorMap described = read_map(warp, lane, map);
      const CopyTickets tickets =
          tickets_of_bulk_copy(warp, lane, loads ? std::optional(barrier.in(warp, lane)) : std::nullopt);
      const uint64_t bytes = BoxCopy(warp, lane, described, axes, loads, tickets).run(place, shared.in(warp, lane));
      if (loads) Mbarrier::at(warp, barrier.in(warp, lane)).complete_bytes(warp, static_cast<int64_t>(bytes));
    });
  });
}

void lower_tensor_map(Lowering& at) {
  if (at.take("cp_fenceproxy")) return lower_map_copy(at);
  at.ignore({"replace", "tile", "b1024"});
  const auto field =
      static_cast<Field>(at.take_one({"global_address", "rank", "box_dim", "global_dim", "global_stride",
                                      "element_stride", "elemtype", "interleave_layout", "swizzle_mode", "fill_mode"}));
  const Address address = at.address(0, at.take_space());
  const bool has_axis = field >= Field::Box && field <= Field::Step;
  const uint64_t axis = has_axis ? at.literal(1) : 0;
  if (axis >= TensorMap::kMostAxes) at.fail("names an axis past the fifth");
  const Type type = at.take_type();
  const Reg value = at.source(has_axis ? 2 : 1, type);
  if (field == Field::Interleave && value != 0) throw Lacking{"interleaved tensor maps"};
  const Action action{{{address.base, Type::U64}, {value, type}}, {}, Custom::Flow::Memory, address.space, true};
  at.emit_action(action, [=](Subgroup& warp, Mask lanes) {
    for_each_lane(lanes, [&](int lane) {
      TensorMap map = read_map(warp, lane, address);
      map.set(field, static_cast<int>(axis), warp[value][lane]);
      warp.write(lane, address.space, address.in(warp, lane), map.bytes);
    });
  });
}

}  // namespace wg::emulator::ptx
