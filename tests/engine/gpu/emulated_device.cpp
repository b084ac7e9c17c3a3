#include "tests/engine/gpu/emulated_device.h"

#include <gtest/gtest.h>

#include <cstring>

#include "engine/emulator/checks/checks.h"
#include "engine/emulator/spirv/lower.h"
#include "engine/gpu/vulkan/vulkan.h"

namespace wg {
namespace {

class EmulatedVulkan : public EmulatedDevice {
 public:
  explicit EmulatedVulkan(const Target& target) : EmulatedDevice("vulkan", target) {}

 private:
  std::string code_of(const std::string& text) const override { return vulkan::compile_glsl(text); }

  emulator::Program lower(const std::string& code, std::string_view arguments,
                          emulator::Launch& launch) const override {
    launch.entry = "main";
    launch.parameters = arguments;
    for (uint32_t slot = 0; slot < launch.bindings.size(); ++slot) launch.bindings[slot].descriptor = {0, slot, 0};
    return emulator::lower_spirv(code, launch);
  }
};

}  // namespace

int EmulatedDevice::allocate(int64_t size) {
  buffers_.emplace_back(size);
  return static_cast<int>(buffers_.size()) - 1;
}

CompiledKernel EmulatedDevice::compile(const KernelSource& source) {
  std::string code = code_of(without_comments(source.text));
  const std::lock_guard lock(mutex_);
  kernels_.emplace_back(source, std::move(code));
  return {static_cast<int>(kernels_.size()) - 1};
}

std::unique_ptr<Sequence> EmulatedDevice::record(std::span<const Dispatch> dispatches, bool /*time_each*/) {
  struct InOrder : Sequence {
    InOrder(EmulatedDevice& owner, std::span<const Dispatch> given) : device(owner), all(given.begin(), given.end()) {}
    RunTimes run() override {
      for (const Dispatch& dispatch : all) device.emulate(dispatch);
      return {0, std::vector<Interval>(all.size())};
    }
    EmulatedDevice& device;
    std::vector<Dispatch> all;
  };
  return std::make_unique<InOrder>(*this, dispatches);
}

void EmulatedDevice::copy_to_device(const BufferRange& range) { std::memcpy(bytes_of(range), staging(), range.size); }

void EmulatedDevice::copy_to_host(const BufferRange& range) { std::memcpy(staging(), bytes_of(range), range.size); }

void EmulatedDevice::emulate(const Dispatch& dispatch) {
  using namespace emulator;
  const auto& [source, code] = kernels_[dispatch.kernel];
  Launch launch{.entry = source.name,
                .grid = {static_cast<uint32_t>(dispatch.grid_x), static_cast<uint32_t>(dispatch.grid_y), 1},
                .block = {static_cast<uint32_t>(source.workgroup_size), 1, 1}};
  for (const BufferRange& range : dispatch.bindings) {
    const uint64_t address = 0x7f0000000000 + (launch.bindings.size() << 32);
    launch.bindings.push_back({.address = address, .size = static_cast<uint64_t>(range.size)});
    launch.memory.add({address, {bytes_of(range), bytes_of(range) + range.size}});
  }
  const emulator::Program program = lower(code, as_text(std::as_bytes(std::span(dispatch.arguments))), launch);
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

std::unique_ptr<Device> open_emulated_vulkan(const Target& target) { return std::make_unique<EmulatedVulkan>(target); }

}  // namespace wg
