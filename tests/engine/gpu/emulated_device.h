// Devices that are the emulator, for the kernels that no device in CI can run.
#pragma once

#include <deque>
#include <mutex>

#include "engine/emulator/launch.h"
#include "engine/emulator/program.h"
#include "engine/gpu/device.h"

namespace wg {

// Whatever the emulator's checks find fails the test.
class EmulatedDevice : public Device {
 public:
  EmulatedDevice(const std::string& api, const Target& target)
      : info_{api + ":0", "emulator", api, "software", "none", int64_t{1} << 30}, target_(target) {}

  const DeviceInfo& info() const override { return info_; }
  const Target& target() const override { return target_; }
  int allocate(int64_t size) override;
  CompiledKernel compile(const KernelSource& source) override;
  std::unique_ptr<Sequence> record(std::span<const Dispatch> dispatches, bool time_each) override;
  std::unique_ptr<Sequence> record_foreign(const ForeignLaunch& /*launch*/) override { return nullptr; }

 private:
  virtual std::string code_of(const std::string& text) const = 0;
  // It also passes the launch's bindings, and then the arguments, as its API does.
  virtual emulator::Program lower(const std::string& code, std::string_view arguments,
                                  emulator::Launch& launch) const = 0;

  std::byte* bytes_of(const BufferRange& range) { return buffers_[range.buffer].data() + range.offset; }
  void* staging() override { return staged_.data(); }
  void copy_to_device(const BufferRange& range) override;
  void copy_to_host(const BufferRange& range) override;
  void emulate(const Dispatch& dispatch);

  DeviceInfo info_;
  Target target_;
  std::vector<std::byte> staged_{kStagingBytes};
  std::vector<std::vector<std::byte>> buffers_;
  std::mutex mutex_;
  std::deque<std::pair<KernelSource, std::string>> kernels_;  // with their code
};

std::unique_ptr<Device> open_emulated_vulkan(const Target& target);

}  // namespace wg
