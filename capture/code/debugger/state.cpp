#include "capture/code/debugger/state.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "capture/code/debugger/names.h"

namespace wg::debugger {

using namespace emulator;

namespace {

uint64_t read_bits(const std::byte* bytes, Type type) {
  uint64_t bits = 0;
  if (bytes != nullptr) std::memcpy(&bits, bytes, bytes_of(type));
  return bits;
}

class StateTaker final : public ThreadObserver {
 public:
  StateTaker(const Trace& trace, size_t index) : trace_(trace), index_(index), moment_(trace.clock_before(index)) {}

  State state;

 private:
  void tick(Workgroup& workgroup) override {
    if (clock() != moment_) return;
    workgroup.stop();
    Subgroup& subgroup = workgroup.subgroups()[subgroup_index()];
    state.lane = lane();
    for_each_lane(subgroup.present(), [&](int other) { state.lanes.push_back(subgroup.thread(other)); });
    take_variables(subgroup);
    take_shared_memory(workgroup);
  }

  // By register: whether the thread has written it.
  std::vector<bool> written_registers(const Program& program) const {
    std::vector<bool> written(program.register_count);
    for (const auto& constant : program.constants) written[constant.first] = true;
    for (size_t index = 0; index < index_; ++index) {
      const bool is_value = program.instructions[trace_.instructions[index].pc].op != Op::Undefined;
      for (const Operand& result : trace_.registers_of(index).results) written[result.reg] = is_value;
    }
    return written;
  }

  void take_variables(Subgroup& subgroup) {
    if (trace_.instructions.empty()) return;
    const Program& program = subgroup.workgroup().program();
    const std::vector<bool> written = written_registers(program);
    const Pc pc = trace_.instructions[std::min(index_, trace_.instructions.size() - 1)].pc;
    std::vector<const Variable*> visible;
    for (const Variable& variable : program.variables) {
      if (is_in_scope(program, variable, pc)) visible.push_back(&variable);
    }
    std::stable_partition(visible.begin(), visible.end(),
                          [](const Variable* variable) { return variable->call != kNone; });
    for (const Variable* seen : visible) {
      const Variable& variable = *seen;
      for (const Variable::Part& part : variable.parts) {
        const uint64_t* values = subgroup[part.value.reg];
        state.variables.push_back(
            {variable.name + part.suffix, part.value, {values, values + state.lanes.size()}, written[part.value.reg]});
      }
      if (variable.object != kNone && program.objects[variable.object].space == Space::Private)
        take_array(subgroup, variable.name, program.objects[variable.object]);
    }
  }

  void take_array(Subgroup& subgroup, const std::string& name, const Object& object) {
    const uint64_t width = bytes_of(object.element);
    for (uint64_t offset = 0; offset + width <= object.size; offset += width) {
      VariableState element{object.size == width ? name : fmt::format("{}[{}]", name, offset / width),
                            {0, object.element}};
      for (int other = 0; other < std::ssize(state.lanes); ++other) {
        const std::byte* bytes =
            subgroup.workgroup().bytes_at(Space::Private, object.address + offset, width, subgroup.local_index(other));
        element.lanes.push_back(read_bits(bytes, object.element));
      }
      state.variables.push_back(std::move(element));
    }
  }

  void take_shared_memory(Workgroup& workgroup) {
    for (const Object& object : workgroup.program().objects) {
      const std::byte* bytes =
          object.space == Space::Shared ? workgroup.bytes_at(Space::Shared, object.address, object.size) : nullptr;
      if (bytes != nullptr)
        state.shared.push_back({object.name, object.element, object.address, {bytes, bytes + object.size}});
    }
  }

  const Trace& trace_;
  size_t index_;
  Clock moment_;
};

class WriteFinder final : public ThreadObserver {
 public:
  WriteFinder(Space space, uint64_t address, Clock until) : space_(space), address_(address), until_(until) {}

  void access(Subgroup& subgroup, const Access& access) override {
    if (access.kind == Access::Kind::Read || access.space != space_ || clock() >= until_) return;
    for_each_lane(access.lanes & ~access.outside, [&](int other) {
      const bool is_same_memory = space_ != Space::Private || is_own(subgroup, Mask{1} << other);
      if (is_same_memory && address_ - access.addresses[other] < access.size) found = {subgroup.thread(other), clock()};
    });
  }

  std::optional<Moment> found;

 private:
  void tick(Workgroup& workgroup) override {
    if (clock() >= until_) workgroup.stop();
  }

  Space space_;
  uint64_t address_;
  Clock until_;
};

}  // namespace

uint64_t SharedArray::bits(size_t index) const { return read_bits(&bytes[index * bytes_of(element)], element); }

State state_before(Runner& runner, const Trace& trace, size_t index, const Progress& progress) {
  StateTaker taker(trace, index);
  runner.run(trace.thread, taker, progress);
  return std::move(taker.state);
}

std::optional<Moment> last_write(Runner& runner, const Trace& trace, size_t index, Space space, uint64_t address,
                                 const Progress& progress) {
  WriteFinder finder(space, address, trace.clock_before(index));
  runner.run(trace.thread, finder, progress);
  return finder.found;
}

}  // namespace wg::debugger
