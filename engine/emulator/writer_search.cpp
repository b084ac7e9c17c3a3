#include "engine/emulator/writer_search.h"

#include <algorithm>
#include <cstring>

#include "engine/emulator/slice.h"

namespace wg::emulator {
namespace {

constexpr uint64_t kFar = UINT64_MAX;

// Sees how near a workgroup's writes come to an address from below, and undoes them.
class WriteWatch : public Observer {
 public:
  explicit WriteWatch(uint64_t address) : address_(address) {}

  uint64_t distance = kFar;
  std::optional<Writer> writer;

  void start(Workgroup& /*workgroup*/) override { distance = kFar; }

  void access(Subgroup& subgroup, const Access& access) override {
    if (access.kind == Access::Kind::Read || access.space != Space::Global) return;
    for_each_lane(access.lanes & ~access.outside, [&](int lane) {
      changes_.emplace_back(access.bytes[lane], access.size);
      old_bytes_.insert(old_bytes_.end(), access.bytes[lane], access.bytes[lane] + access.size);
      if (access.addresses[lane] > address_) return;
      distance = std::min(distance, address_ - access.addresses[lane]);
      if (address_ - access.addresses[lane] < access.size) writer = {subgroup.thread(lane), access.pc};
    });
  }

  void finish(Workgroup& /*workgroup*/) override {
    for (; !changes_.empty(); changes_.pop_back()) {
      const std::span<std::byte> place = changes_.back();
      std::memcpy(place.data(), &old_bytes_[old_bytes_.size() - place.size()], place.size());
      old_bytes_.resize(old_bytes_.size() - place.size());
    }
  }

 private:
  uint64_t address_;
  std::vector<std::span<std::byte>> changes_;
  std::vector<std::byte> old_bytes_;
};

class Search {
 public:
  Search(const Program& program, Launch& launch, uint64_t address, uint64_t step_limit)
      : grid_(launch.grid), watch_(address), workgroup_(program, launch, {&watch_}), steps_left_(step_limit) {}

  std::optional<Writer> run() {
    Dim3 best{};
    while (!is_over() && come_nearer(best)) {
    }
    // Outwards from there, since a grid in any other order still keeps neighbours near.
    const uint64_t count = count_of(grid_);
    const uint64_t middle = index_of(best, grid_);
    for (uint64_t away = 0; !is_over() && (away <= middle || middle + away < count); ++away) {
      if (middle + away < count) try_workgroup(id_of(middle + away, grid_));
      if (away <= middle && away > 0) try_workgroup(id_of(middle - away, grid_));
    }
    return watch_.writer;
  }

 private:
  bool is_over() const { return watch_.writer || steps_left_ == 0; }

  uint64_t try_workgroup(const Dim3& id) {
    if (const auto known = distances_.find(id); known != distances_.end()) return known->second;
    if (is_over()) return kFar;
    const Ending ending = workgroup_.run(id, std::min(steps_left_, Workgroup::kDefaultStepLimit));
    // If one workgroup does not end, the others are not worth waiting for.
    steps_left_ = ending.kind == Ending::Kind::StepLimit ? 0 : steps_left_ - std::min(steps_left_, ending.steps + 1);
    return watch_.distance;
  }

  uint64_t distance_of(const Dim3& id) {
    const uint64_t distance = try_workgroup(id);
    return distances_[id] = distance;
  }

  // Most grids tile their output in order along each axis, so ever shorter steps along each lead to the tile.
  bool come_nearer(Dim3& best) {
    const Dim3 start = best;
    for (size_t axis = 3; axis-- > 0;) {
      for (int64_t step = std::bit_floor(grid_[axis]); step > 0; step /= 2) {
        for (const int64_t move : {step, -step}) {
          Dim3 other = best;
          other[axis] = static_cast<uint32_t>(std::clamp<int64_t>(best[axis] + move, 0, grid_[axis] - 1));
          if (distance_of(other) < distance_of(best)) best = other;
        }
      }
    }
    return best != start;
  }

  Dim3 grid_;
  WriteWatch watch_;
  Workgroup workgroup_;
  uint64_t steps_left_;
  std::map<Dim3, uint64_t> distances_;
};

}  // namespace

std::optional<Writer> find_writer(const Program& program, Launch& launch, uint64_t address, uint64_t step_limit) {
  if (count_of(launch.grid) == 0) return std::nullopt;
  const Slice slice = slice_for_writes(program, address);
  std::optional<Writer> writer = Search(slice.program, launch, address, step_limit).run();
  if (writer) writer->pc = slice.original[writer->pc];
  return writer;
}

}  // namespace wg::emulator
