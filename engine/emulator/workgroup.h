// The core: steps the threads of one workgroup, a subgroup at a time.
#pragma once

#include <any>
#include <bit>
#include <typeindex>

#include "engine/emulator/observer.h"
#include "engine/emulator/program.h"

namespace wg::emulator {

template <typename Visit>
void for_each_lane(Mask lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

// How a workgroup's run ended.
struct Ending {
  enum class Kind { Finished, Stopped, StepLimit, Deadlock, Trap };

  Kind kind = Kind::Finished;
  // Unless it finished: where, and one of the threads there.
  Pc pc = 0;
  ThreadId thread;
  bool was_polling = false;  // At the step limit: it was waiting for memory to change.
  uint64_t steps = 0;
  uint64_t thread_instructions = 0;
};

class Subgroup {
 public:
  Workgroup& workgroup() const { return *workgroup_; }
  uint32_t index() const { return index_; }
  uint32_t size() const { return size_; }
  Mask present() const { return present_; }  // The last subgroup may be short.
  Mask live() const { return live_; }        // Those that have not exited.
  Pc pc() const { return pc_; }              // Of the instruction that is being run.
  uint32_t local_index(int lane) const { return index_ * size_ + static_cast<uint32_t>(lane); }
  ThreadId thread(int lane) const;

  // A register's value in each lane.
  uint64_t* operator[](Reg reg) { return &registers_[size_t{reg} * size_]; }
  const uint64_t* operator[](Reg reg) const { return &registers_[size_t{reg} * size_]; }

  // For a Custom: one lane's accesses, which observers see. What reaches no memory reads as zeros and is not written.
  // An asynchronous one is made at once too, but has a ticket.
  void read(int lane, Space space, uint64_t address, std::span<std::byte> out, Ticket ticket = 0);
  void write(int lane, Space space, uint64_t address, std::span<const std::byte> data, Ticket ticket = 0);
  // The same for `size` bytes of the lane's register, from `first_byte` on, so that checks can follow the value.
  // A load into byte 0 clears the rest of the register.
  void load(int lane, Space space, uint64_t address, uint32_t size, Reg reg, uint32_t first_byte = 0);
  void store(int lane, Space space, uint64_t address, uint32_t size, Reg reg, uint32_t first_byte = 0);
  // For a Custom that synchronises: what a subgroup did before it released a key is ordered before what another does
  // after it acquires that key. Any number serves as a key, such as an mbarrier's address.
  void release(uint64_t key);
  void acquire(uint64_t key);
  // For a Custom that starts asynchronous work, and one that waits for it. Observer says what the last three mean.
  Ticket new_ticket() const;
  void defer_results(Ticket ticket);
  void complete(Ticket ticket, Mask lanes);
  // Lets asynchronous work read what has been stored in shared memory.
  void proxy_fence();

 private:
  friend class Workgroup;
  friend class Stepper;

  // Lanes that are at one instruction.
  struct Path {
    enum class State : uint8_t { Ready, Yielded, Converging, AtBarrier };
    Pc pc = 0;
    Mask lanes = 0;
    State state = State::Ready;
    uint64_t awaited = 0;  // The lanes, or the barrier's number.
  };

  // Tells the observers, and gives the memory or null.
  std::byte* reach(Access access, int lane, uint64_t address);

  Workgroup* workgroup_ = nullptr;
  uint32_t index_ = 0;
  uint32_t size_ = 0;
  Mask present_ = 0;
  Mask live_ = 0;
  Pc pc_ = 0;
  uint32_t idle_polls_ = 0;
  std::vector<Path> paths_;
  std::vector<uint64_t> registers_;
};

class Workgroup {
 public:
  static constexpr uint64_t kDefaultStepLimit = 100'000'000;

  // Both must outlive it. Throws if the program lacks something, or is too large.
  Workgroup(const Program& program, Launch& launch, std::vector<Observer*> observers = {});
  Workgroup(const Workgroup&) = delete;
  Workgroup& operator=(const Workgroup&) = delete;

  // Runs one workgroup of the grid on the launch's memory, always in the same order of threads. It can be called again.
  // A step is one instruction of one subgroup.
  Ending run(const Dim3& id, uint64_t step_limit = kDefaultStepLimit);
  // For an observer: ends the run after this instruction.
  void stop() { is_stopped_ = true; }
  // For an observer: runs a Custom once more, unseen by any.
  void run_unobserved(const Custom& custom, Subgroup& subgroup, Mask lanes);

  const Program& program() const { return program_; }
  Launch& launch() const { return launch_; }
  const Dim3& id() const { return id_; }
  uint32_t thread_count() const { return thread_count_; }
  std::span<Subgroup> subgroups() { return subgroups_; }
  // Memory as it is now, unseen by observers. Null unless the space holds the whole range.
  std::byte* bytes_at(Space space, uint64_t address, uint64_t size, uint32_t local_index = 0);

  // What a front end's Customs remember. Each run starts with a new State.
  template <typename State>
  State& state() {
    std::any& held = states_[typeid(State)];
    return held.has_value() ? *std::any_cast<State>(&held) : held.emplace<State>();
  }

 private:
  friend class Subgroup;
  friend class Stepper;

  struct Barrier {
    uint32_t expected = 0;  // 0 for all.
    uint32_t arrived = 0;
    std::vector<Arrival> arrivals;
  };

  void restart(const Dim3& id);
  void arrive(uint64_t number, uint32_t expected, const Arrival& arrival);
  void open_barrier(uint64_t number, bool is_stuck);
  bool open_full_barriers();
  bool free_stuck_threads();
  void end_at(Ending::Kind kind, const Subgroup& subgroup, Pc pc, Mask lanes);

  const Program& program_;
  Launch& launch_;
  std::vector<Observer*> observers_;
  std::vector<Observer*> instruction_observers_;
  // By Pc, for the instructions that only compute.
  std::vector<void (*)(Subgroup&, const Instruction&, Mask)> handlers_;
  uint32_t thread_count_ = 0;
  Dim3 id_{};
  bool is_stopped_ = false;
  uint64_t step_limit_ = 0;
  Ticket last_ticket_ = 0;
  Ending ending_;
  std::vector<Subgroup> subgroups_;
  std::vector<std::byte> shared_;
  std::vector<std::byte> private_;
  Memory::Region* last_region_ = nullptr;
  std::map<uint64_t, Barrier> barriers_;
  std::map<std::type_index, std::any> states_;
};

}  // namespace wg::emulator
