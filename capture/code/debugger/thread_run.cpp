#include "capture/code/debugger/thread_run.h"

#include <fmt/format.h>

#include <charconv>
#include <cstring>
#include <unordered_set>

#include "engine/base/error.h"
#include "engine/emulator/writer_search.h"

namespace wg::debugger {

using namespace emulator;

namespace {

// Keeps each page of global memory as it was before its first write, and puts the pages back in the end.
class UndoLog final : public Observer {
 public:
  explicit UndoLog(Memory& memory) : memory_(memory) {}
  UndoLog(const UndoLog&) = delete;
  UndoLog& operator=(const UndoLog&) = delete;
  ~UndoLog() override {
    for (const Page& page : pages_) std::memcpy(page.place, page.bytes.data(), page.bytes.size());
  }

  void access(Subgroup& /*subgroup*/, const Access& access) override {
    if (access.kind == Access::Kind::Read || access.space != Space::Global) return;
    for_each_lane(access.lanes & ~access.outside, [&](int lane) { keep(access.addresses[lane], access.size); });
  }

 private:
  static constexpr uint64_t kPageBytes = 1024;

  struct Page {
    std::byte* place = nullptr;
    std::vector<std::byte> bytes;
  };

  void keep(uint64_t address, uint64_t size) {
    Memory::Region& region = *memory_.region_at(address, size);
    const uint64_t offset = address - region.address;
    for (uint64_t start = offset / kPageBytes * kPageBytes; start < offset + size; start += kPageBytes) {
      std::byte* place = &region.bytes[start];
      if (!kept_.insert(place).second) continue;
      pages_.push_back({place, {place, place + std::min(kPageBytes, region.bytes.size() - start)}});
    }
  }

  Memory& memory_;
  std::unordered_set<const std::byte*> kept_;
  std::vector<Page> pages_;
};

}  // namespace

void ThreadObserver::start(Workgroup& workgroup) { tick(workgroup); }

void ThreadObserver::after(Subgroup& subgroup, const Instruction& instruction, Mask lanes) {
  constexpr Clock kTicksPerReport = 1 << 16;
  if (is_own(subgroup, lanes)) step_done(subgroup, instruction);
  if (++clock_ % kTicksPerReport == 0) (*progress_)("Emulating the workgroup", 0, 0);
  tick(subgroup.workgroup());
}

Ending Runner::run(const ThreadId& thread, ThreadObserver& observer, const Progress& progress, Observer* other) {
  const std::lock_guard lock(mutex_);
  const uint64_t local_index = index_of(thread.local, program_.block);
  observer.progress_ = &progress;
  observer.subgroup_ = static_cast<uint32_t>(local_index / launch_.subgroup_size);
  observer.lane_ = static_cast<int>(local_index % launch_.subgroup_size);
  UndoLog undo_log(launch_.memory);
  std::vector<Observer*> observers{&observer, &undo_log};
  if (other != nullptr) observers.push_back(other);
  return Workgroup(program_, launch_, observers).run(thread.workgroup);
}

std::optional<ThreadId> Runner::writer_of(uint64_t address) {
  const std::lock_guard lock(mutex_);
  const std::optional<Writer> writer = find_writer(program_, launch_, address);
  return writer ? std::optional(writer->thread) : std::nullopt;
}

ThreadId Runner::thread_at(const Dim3& position) const {
  ThreadId thread;
  for (size_t axis = 0; axis < position.size(); ++axis) {
    thread.workgroup[axis] = position[axis] / program_.block[axis];
    thread.local[axis] = position[axis] % program_.block[axis];
    if (thread.workgroup[axis] >= launch_.grid[axis]) {
      throw bad_input("there is no thread {}: the pass has {} workgroups of {} threads", format_position(position),
                      fmt::join(launch_.grid, "x"), fmt::join(program_.block, "x"));
    }
  }
  return thread;
}

Dim3 Runner::position_of(const ThreadId& thread) const {
  Dim3 position;
  for (size_t axis = 0; axis < position.size(); ++axis)
    position[axis] = thread.workgroup[axis] * program_.block[axis] + thread.local[axis];
  return position;
}

Dim3 parse_position(std::string_view text) {
  Dim3 position{};
  const char* const end = text.data() + text.size();
  const char* at = text.data();
  for (uint32_t& coordinate : position) {
    while (at != end && *at == ' ') ++at;
    const auto [next, error] = std::from_chars(at, end, coordinate);
    if (error != std::errc()) break;
    if (next == end) return position;
    if (*next != ',') break;
    at = next + 1;
  }
  throw bad_input("a thread is one to three numbers from 0, as in 5 or 5,0,1, not '{}'", text);
}

std::string format_position(const Dim3& position) { return fmt::to_string(fmt::join(position, ",")); }

}  // namespace wg::debugger
