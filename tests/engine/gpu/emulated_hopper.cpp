#include "tests/engine/gpu/emulated_hopper.h"

#include <gtest/gtest.h>

#include <cstring>
#include <deque>
#include <mutex>

#include "engine/emulator/checks/checks.h"
#include "engine/emulator/ptx/engine_parameters.h"
#include "engine/emulator/ptx/lower.h"
#include "engine/gpu/cuda/cuda.h"
#include "engine/ptx/syntax.h"

namespace wg {
namespace {

class EmulatedHopper : public Device {
 public:
  const DeviceInfo& info() const override { return info_; }
  const Target& target() const override { return target_; }

  int allocate(int64_t size) override {
    buffers_.emplace_back(size);
    return static_cast<int>(buffers_.size()) - 1;
  }

  CompiledKernel compile(const KernelSource& source) override {
    std::string ptx = cuda::compile(without_comments(source.text), "sm_90a").ptx;
    const std::lock_guard lock(mutex_);
    kernels_.emplace_back(source, std::move(ptx));
    return {static_cast<int>(kernels_.size()) - 1};
  }

  std::unique_ptr<Sequence> record(std::span<const Dispatch> dispatches, bool) override {
    struct InOrder : Sequence {
      InOrder(EmulatedHopper& owner, std::span<const Dispatch> given)
          : device(owner), all(given.begin(), given.end()) {}
      RunTimes run() override {
        for (const Dispatch& dispatch : all) device.emulate(dispatch);
        return {0, std::vector<Interval>(all.size())};
      }
      EmulatedHopper& device;
      std::vector<Dispatch> all;
    };
    return std::make_unique<InOrder>(*this, dispatches);
  }

  std::unique_ptr<Sequence> record_foreign(const ForeignLaunch&) override { return nullptr; }

 private:
  std::byte* bytes_of(const BufferRange& range) { return buffers_[range.buffer].data() + range.offset; }
  void* staging() override { return staged_.data(); }
  void copy_to_device(const BufferRange& range) override { std::memcpy(bytes_of(range), staging(), range.size); }
  void copy_to_host(const BufferRange& range) override { std::memcpy(staging(), bytes_of(range), range.size); }

  void emulate(const Dispatch& dispatch) {
    using namespace emulator;
    const auto& [source, ptx] = kernels_[dispatch.kernel];
    Launch launch{.entry = source.name,
                  .grid = {static_cast<uint32_t>(dispatch.grid_x), static_cast<uint32_t>(dispatch.grid_y), 1},
                  .block = {static_cast<uint32_t>(source.workgroup_size), 1, 1}};
    for (const BufferRange& range : dispatch.bindings) {
      const uint64_t address = 0x7f0000000000 + (launch.bindings.size() << 32);
      launch.bindings.push_back({.address = address, .size = static_cast<uint64_t>(range.size)});
      launch.memory.add({address, {bytes_of(range), bytes_of(range) + range.size}});
    }
    const PtxModule module = read_ptx(ptx);
    pass_bindings(module, *module.function(source.name), launch);
    for (const uint32_t argument : dispatch.arguments)
      launch.parameters.append(reinterpret_cast<const char*>(&argument), sizeof argument);
    const emulator::Program program = lower_ptx(module, launch);
    ASSERT_TRUE(program.unsupported.empty()) << source.name << ": " << testing::PrintToString(program.unsupported);
    const Checks checks(program);
    Workgroup workgroup(program, launch, checks.observers());
    for (uint64_t index = 0; index < count_of(launch.grid); ++index)
      ASSERT_EQ(workgroup.run(id_of(index, launch.grid)).kind, Ending::Kind::Finished) << source.name;
    for (const Finding& finding : checks.findings()) {
      ADD_FAILURE() << source.name << ": a finding of kind " << static_cast<int>(finding.kind) << " at "
                    << program.place_of(finding.pc).opcode << " on line " << program.place_of(finding.pc).line;
    }
    for (size_t slot = 0; slot < dispatch.bindings.size(); ++slot) {
      const emulator::Binding& binding = launch.bindings[slot];
      if (source.slots[slot].writes)
        std::ranges::copy(launch.memory.bytes_at(binding.address, binding.size), bytes_of(dispatch.bindings[slot]));
    }
  }

  DeviceInfo info_{"cuda:0", "emulated Hopper", "cuda", "software", "none", int64_t{1} << 30};
  Target target_ = cuda::target("sm_90a");
  std::vector<std::byte> staged_{kStagingBytes};
  std::vector<std::vector<std::byte>> buffers_;
  std::mutex mutex_;
  std::deque<std::pair<KernelSource, std::string>> kernels_;  // with their PTX
};

}  // namespace

std::unique_ptr<Device> open_emulated_hopper() {
  cuda::require_compiler();
  return std::make_unique<EmulatedHopper>();
}

}  // namespace wg
