#include "engine/emulator/grid.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <numeric>
#include <set>
#include <thread>

namespace wg::emulator {

Ending run_grid(const Program& program, Launch& launch, unsigned cores, uint64_t step_limit) {
  const uint64_t count = count_of(launch.grid);
  std::atomic<uint64_t> next = 0;
  const auto work = [&] {
    Workgroup workgroup(program, launch);
    Ending total;
    for (uint64_t index = next++; index < count && total.kind == Ending::Kind::Finished; index = next++) {
      Ending ending = workgroup.run(id_of(index, launch.grid), step_limit);
      ending.steps += total.steps;
      ending.thread_instructions += total.thread_instructions;
      total = ending;
    }
    next = count;
    return total;
  };
  if (cores == 0) cores = std::thread::hardware_concurrency();
  std::vector<std::future<Ending>> others;
  for (uint64_t core = 1; core < std::min<uint64_t>(cores, count); ++core)
    others.push_back(std::async(std::launch::async, work));
  Ending total = work();
  for (std::future<Ending>& other : others) {
    Ending ending = other.get();
    if (total.kind == Ending::Kind::Finished) std::swap(total, ending);
    total.steps += ending.steps;
    total.thread_instructions += ending.thread_instructions;
  }
  return total;
}

std::vector<Dim3> sample_grid(const Dim3& grid, uint64_t count) {
  const uint64_t total = count_of(grid);
  count = std::min(count, total);
  std::vector<Dim3> chosen;
  std::set<Dim3> seen;
  const auto add = [&](const Dim3& id) {
    if (chosen.size() < count && seen.insert(id).second) chosen.push_back(id);
  };
  const auto add_all = [&](auto coordinates) {
    for (const uint32_t z : coordinates(grid[2] - 1)) {
      for (const uint32_t y : coordinates(grid[1] - 1)) {
        for (const uint32_t x : coordinates(grid[0] - 1)) add({x, y, z});
      }
    }
  };
  if (count == 0) return chosen;
  add({0, 0, 0});
  add(id_of(total - 1, grid));
  add_all([](uint32_t last) { return std::array{0U, last}; });
  for (size_t axis = 0; axis < 3; ++axis) {
    if (grid[axis] == 1) continue;
    Dim3 near_first{};
    Dim3 near_last = id_of(total - 1, grid);
    ++near_first[axis];
    --near_last[axis];
    add(near_first);
    add(near_last);
  }
  add_all([](uint32_t last) { return std::array{0U, last / 2, last}; });
  // Steps of about the golden ratio spread evenly however many are taken, and come to every workgroup.
  auto step = static_cast<uint64_t>(0.618 * static_cast<double>(total));
  while (std::gcd(step, total) != 1) ++step;
  for (uint64_t index = 0; chosen.size() < count; index = (index + step) % total) add(id_of(index, grid));
  return chosen;
}

}  // namespace wg::emulator
