// The little that the engine asks of a GPU.
#pragma once

#include <functional>
#include <memory>

#include "engine/kernels/kernel.h"

namespace wg {

struct DeviceInfo {
  std::string id;  // as --device takes it
  std::string name;
  std::string api;
  std::string kind;  // "discrete", "integrated", "virtual", "software" or "reference"
  std::string driver;
  int64_t memory_bytes = 0;
};

struct BufferRange {
  int buffer = 0;
  int64_t offset = 0;
  int64_t size = 0;
};

struct CodeStage {
  std::string name;
  std::string content;
  bool binary = false;
};

struct CompiledKernel {
  int handle = -1;
  std::vector<CodeStage> stages;  // those after the source
  std::vector<std::pair<std::string, int64_t>> properties;
};

struct Dispatch {
  int kernel = -1;
  int64_t grid_x = 1;
  int64_t grid_y = 1;
  std::vector<BufferRange> bindings;
  std::vector<uint32_t> arguments;
  int64_t page_bytes = int64_t{1} << 40;  // as the kernel was generated for
  int64_t grid_z = 1;                     // of a foreign kernel
  std::vector<bool> writes;               // for each binding; if empty, the dispatch overlaps with no other
};

struct Interval {
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
};

// Times are the device's own, from the start of the run.
struct RunTimes {
  int64_t duration_ns = 0;
  std::vector<Interval> passes;  // empty for an uninstrumented run
};

// Dispatches that are bound once and then run in one submission, any number of times. Unless each is timed, those with
// no hazard between them may overlap.
class Sequence {
 public:
  virtual ~Sequence() = default;
  virtual RunTimes run() = 0;
};

struct ForeignLaunch;
using Figures = std::vector<std::pair<std::string, double>>;
using ByteSink = std::function<void(ByteSpan piece)>;

// Buffers and kernels last as long as the device. Only compile() may be called from several threads.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual const Target& target() const = 0;
  // What it has had to do differently so far, for the user.
  virtual std::vector<std::string> notices() const { return {}; }

  // What decides a kernel's occupancy, where the API tells: "multiprocessors", "registers_per_multiprocessor", ...
  virtual Figures facts() const { return {}; }

  virtual int allocate(int64_t size) = 0;
  // Both go through a staging area of fixed size.
  void write(int buffer, int64_t offset, ByteSpan bytes);
  void read(const BufferRange& range, const ByteSink& sink);

  virtual CompiledKernel compile(const KernelSource& source) = 0;
  virtual std::unique_ptr<Sequence> record(std::span<const Dispatch> dispatches, bool time_each) = 0;
  // The one pass is timed.
  virtual std::unique_ptr<Sequence> record_foreign(const ForeignLaunch& launch) = 0;
  // Runs the dispatch and reads its hardware counters, as engine/counters/counters.h names them.
  virtual Figures count(const Dispatch& dispatch);

 protected:
  static constexpr int64_t kStagingBytes = int64_t{32} << 20;
  virtual void* staging() = 0;
  // Between the range and the start of the staging area.
  virtual void copy_to_device(const BufferRange& range) = 0;
  virtual void copy_to_host(const BufferRange& range) = 0;
};

struct DeviceList {
  std::vector<DeviceInfo> devices;                               // the best first, and the CPU reference last
  std::vector<std::pair<std::string, std::string>> unavailable;  // an API, and why it has no device
};

DeviceList list_devices();

// For "cpu", "vulkan", "vulkan:1" and so on, or "" for the best one.
DeviceInfo choose_device(const std::string& id);
std::unique_ptr<Device> open_device(const DeviceInfo& info);

}  // namespace wg
