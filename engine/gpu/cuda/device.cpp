// Buffers, modules and graphs on a CUDA device.
#include <array>
#include <charconv>
#include <cmath>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/counters/counters.h"
#include "engine/gpu/cleanup.h"
#include "engine/gpu/cuda/activity.h"
#include "engine/gpu/cuda/cuda.h"
#include "engine/gpu/cuda/foreign_sequence.h"
#include "engine/gpu/cuda/launch.h"
#include "engine/gpu/cuda/placed_memory.h"
#include "engine/gpu/hazards.h"

namespace wg::cuda {
namespace {

// From the driver API's enumerations.
constexpr int kMultiprocessors = 16;
constexpr int kIntegrated = 18;
constexpr int kThreadsPerMultiprocessor = 39;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;
constexpr int kSharedBytesPerMultiprocessor = 81;
constexpr int kRegistersPerMultiprocessor = 82;
constexpr int kBlocksPerMultiprocessor = 106;
constexpr int kReservedSharedBytes = 111;
constexpr int kFunctionSharedBytes = 1;
constexpr int kFunctionLocalBytes = 3;
constexpr int kFunctionRegisters = 4;
constexpr unsigned kNonBlockingStream = 1;
constexpr int kThreadLocalCapture = 1;
constexpr unsigned kEventAsGraphNode = 1;
constexpr unsigned kReplaceDependencies = 1;

int attribute_of(int device, int attribute) {
  const Driver& cu = Driver::get();
  int value = 0;
  cu.check(cu.device_attribute(&value, attribute, device), "asking about the device");
  return value;
}

DeviceInfo describe(int index) {
  const Driver& cu = Driver::get();
  std::array<char, 256> name{};
  size_t memory_bytes = 0;
  int version = 0;
  cu.check(cu.device_name(name.data(), name.size() - 1, index), "asking about the device");
  cu.check(cu.device_memory(&memory_bytes, index), "asking about the device");
  cu.check(cu.version(&version), "asking about the driver");
  return {fmt::format("cuda:{}", index),
          name.data(),
          "cuda",
          attribute_of(index, kIntegrated) != 0 ? "integrated" : "discrete",
          fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10),
          static_cast<int64_t>(memory_bytes)};
}

struct Function {
  Handle handle;
  unsigned block;
  LaunchNeeds needs;
};

// A kernel that starts early waits by itself for those ahead of it.
void launch_kernel(Handle stream, const Dispatch& dispatch, const Function& function,
                   const std::vector<Address>& buffers, bool starts_early = false) {
  const Driver& cu = Driver::get();
  std::vector<Address> addresses(dispatch.bindings.size());
  std::vector<uint32_t> arguments = dispatch.arguments;
  std::vector<void*> parameters;
  for (size_t slot = 0; slot < addresses.size(); ++slot) {
    addresses[slot] = buffers[dispatch.bindings[slot].buffer] + dispatch.bindings[slot].offset;
    parameters.push_back(&addresses[slot]);
  }
  for (uint32_t& argument : arguments) parameters.push_back(&argument);
  std::vector<TensorMap> maps = make_tensor_maps(function.needs, addresses);
  for (TensorMap& map : maps) parameters.push_back(&map);
  std::vector<LaunchAttribute> attributes;
  if (starts_early) attributes.push_back({LaunchAttribute::kStartsEarly, {1}});
  if (function.needs.cluster_size > 1)
    attributes.push_back({LaunchAttribute::kClusterSize, {function.needs.cluster_size, 1, 1}});
  const LaunchConfig config{.grid = narrowed({dispatch.grid_x, dispatch.grid_y, dispatch.grid_z}),
                            .block = {function.block, 1, 1},
                            .stream = stream,
                            .attributes = attributes.data(),
                            .attribute_count = static_cast<unsigned>(attributes.size())};
  cu.check(cu.launch(&config, function.handle, parameters.data(), nullptr), "launching a kernel");
}

enum class Timing { EventsAtEnds, EventsBetween, ActivityRecords };

// One CUDA graph. Its events are nodes of it, so that they leave out the time that launching takes.
class GraphSequence : public Sequence {
 public:
  GraphSequence(Handle stream, const std::vector<Address>& buffers, const std::vector<Function>& functions,
                std::span<const Dispatch> dispatches, Timing timing, bool can_start_early)
      : stream_(stream), timing_(timing), pass_count_(dispatches.size()) {
    cu_.check(cu_.begin_capture(stream, kThreadLocalCapture), kDoing);
    if (timing != Timing::ActivityRecords) add_event();
    for (const std::span<const Dispatch> wave : waves_of(dispatches, timing == Timing::EventsAtEnds)) {
      const bool starts_early = can_start_early && timing == Timing::EventsAtEnds && wave.data() != dispatches.data();
      std::vector<Handle> before = last_nodes();
      std::vector<Handle> nodes;
      for (const Dispatch& dispatch : wave) {
        if (!nodes.empty()) go_on_after(before);
        launch_kernel(stream, dispatch, functions[dispatch.kernel], buffers, starts_early);
        nodes.push_back(last_nodes().at(0));
      }
      go_on_after(nodes);
      if (timing == Timing::EventsBetween) add_event();
    }
    if (timing == Timing::EventsAtEnds) add_event();
    Handle graph = nullptr;
    cu_.check(cu_.end_capture(stream, &graph), kDoing);
    cleanup_.add([this, graph] { cu_.destroy_graph(graph); });
    cu_.check(cu_.instantiate_graph(&executable_, graph, 0), kDoing);
    cleanup_.add([this] { cu_.destroy_executable(executable_); });
  }

  RunTimes run() override {
    const auto launch = [&] {
      cu_.check(cu_.launch_graph(executable_, stream_), "launching the graph");
      cu_.check(cu_.wait(stream_), "running kernels");
    };
    RunTimes times;
    if (timing_ == Timing::ActivityRecords) {
      times.passes = trace_kernels(launch);
      if (times.passes.size() != pass_count_)
        throw system_failure("CUPTI timed {} of {} kernels", times.passes.size(), pass_count_);
      if (pass_count_ > 0) times.duration_ns = times.passes.back().start_ns + times.passes.back().duration_ns;
      return times;
    }
    launch();
    for (size_t event = 1; event < events_.size(); ++event) {
      float elapsed_ms = 0;
      cu_.check(cu_.elapsed_ms(&elapsed_ms, events_[event - 1], events_[event]), "reading events");
      const int64_t elapsed_ns = std::llround(elapsed_ms * 1e6);
      if (timing_ == Timing::EventsBetween) times.passes.push_back({times.duration_ns, elapsed_ns});
      times.duration_ns += elapsed_ns;
    }
    return times;
  }

 private:
  static constexpr const char* kDoing = "building the graph";

  // Those that the next node will depend on.
  std::vector<Handle> last_nodes() const {
    int status = 0;
    const Handle* nodes = nullptr;
    size_t count = 0;
    cu_.check(cu_.capture_info(stream_, &status, nullptr, nullptr, &nodes, &count), kDoing);
    return {nodes, nodes + count};
  }

  void go_on_after(std::vector<Handle>& nodes) const {
    cu_.check(cu_.set_dependencies(stream_, nodes.data(), nodes.size(), kReplaceDependencies), kDoing);
  }

  void add_event() {
    Handle event = nullptr;
    cu_.check(cu_.create_event(&event, 0), kDoing);
    cleanup_.add([this, event] { cu_.destroy_event(event); });
    cu_.check(cu_.record_event(event, stream_, kEventAsGraphNode), kDoing);
    events_.push_back(event);
  }

  const Driver& cu_ = Driver::get();
  Handle stream_;
  Timing timing_;
  size_t pass_count_;
  std::vector<Handle> events_;
  Handle executable_ = nullptr;
  Cleanup cleanup_;
};

class CudaDevice : public Device {
 public:
  // The primary context is never released: making it again would cost each later device a third of a second.
  explicit CudaDevice(int index) : index_(index), info_(describe(index)) {
    target_.multiprocessors = attribute_of(index, kMultiprocessors);
    cu_.check(cu_.retain_context(&context_, index), "opening the device");
    cu_.check(cu_.set_context(context_), "opening the device");
    cu_.check(cu_.create_stream(&stream_, kNonBlockingStream), "opening the device");
    cleanup_.add([this] { cu_.destroy_stream(stream_); });
    cu_.check(cu_.allocate_host(&staged_, kStagingBytes), "allocating the staging buffer");
    cleanup_.add([this] { cu_.free_host(staged_); });
  }

  const DeviceInfo& info() const override { return info_; }
  const Target& target() const override { return target_; }
  std::vector<std::string> notices() const override { return notices_; }

  int allocate(int64_t size) override {
    Address address = 0;
    cu_.check(cu_.allocate(&address, size), "allocating the model's buffers");
    cleanup_.add([this, address] { cu_.free(address); });
    buffers_.push_back(address);
    return static_cast<int>(buffers_.size()) - 1;
  }

  CompiledKernel compile(const KernelSource& source) override {
    const char* doing = "loading a kernel";
    Compiled code = cuda::compile(without_comments(source.text), architecture());
    Handle function = load(code.cubin, source.name);

    CompiledKernel kernel{.stages = {{"ptx", std::move(code.ptx)}, {"cubin", std::move(code.cubin), true}}};
    int value = 0;
    for (const auto& [name, attribute] : {std::pair{"registers", kFunctionRegisters},
                                          {"shared_bytes", kFunctionSharedBytes},
                                          {"local_bytes", kFunctionLocalBytes}}) {
      cu_.check(cu_.function_attribute(&value, attribute, function), doing);
      kernel.properties.emplace_back(name, value);
    }
    cu_.check(cu_.resident_blocks(&value, function, source.workgroup_size, 0), doing);
    kernel.properties.emplace_back(
        "occupancy_percent", 100 * value * source.workgroup_size / attribute_of(index_, kThreadsPerMultiprocessor));

    LaunchNeeds needs = launch_needs_of(function);
    const std::lock_guard lock(mutex_);
    kernel.handle = static_cast<int>(functions_.size());
    functions_.push_back({function, static_cast<unsigned>(source.workgroup_size), std::move(needs)});
    return kernel;
  }

  std::unique_ptr<Sequence> record(std::span<const Dispatch> dispatches, bool time_each) override {
    return std::make_unique<GraphSequence>(stream_, buffers_, functions_, dispatches,
                                           time_each ? pass_timing() : Timing::EventsAtEnds, can_start_early());
  }

  std::unique_ptr<Sequence> record_foreign(const ForeignLaunch& launch) override {
    return make_foreign_sequence(stream_, load(launch.code, launch.entry), buffers_, launch,
                                 pass_timing() == Timing::ActivityRecords);
  }

  std::optional<std::vector<int>> allocate_at(const std::vector<AddressRange>& ranges) {
    if (!map_at(index_, ranges, cleanup_)) return std::nullopt;
    std::vector<int> made;
    for (const AddressRange& range : ranges) {
      made.push_back(static_cast<int>(buffers_.size()));
      buffers_.push_back(range.address);
    }
    return made;
  }

  Address address_of(int buffer) const { return buffers_.at(buffer); }

  // Hopper's own instructions need its own target.
  std::string architecture() const { return fmt::format("sm_{}{}", capability(), capability() == 90 ? "a" : ""); }

  Figures facts() const override {
    Figures figures{{"compute_capability", capability()}};
    for (const auto& [name, attribute] : {std::pair{"multiprocessors", kMultiprocessors},
                                          {"threads_per_multiprocessor", kThreadsPerMultiprocessor},
                                          {"registers_per_multiprocessor", kRegistersPerMultiprocessor},
                                          {"shared_bytes_per_multiprocessor", kSharedBytesPerMultiprocessor},
                                          {"blocks_per_multiprocessor", kBlocksPerMultiprocessor},
                                          {"reserved_shared_bytes_per_block", kReservedSharedBytes}}) {
      figures.emplace_back(name, attribute_of(index_, attribute));
    }
    return figures;
  }

  Figures count([[maybe_unused]] const Dispatch& dispatch) override {
#ifdef WG_HAS_CUPTI
    try {
      if (!counters_) counters_ = std::make_shared<nvidia::Counters>();
      counters_->begin();
      launch_kernel(stream_, dispatch, functions_[dispatch.kernel], buffers_);
      cu_.check(cu_.wait(stream_), "running a kernel");
      return counters_->end();
    } catch (const std::runtime_error& error) {
      throw system_failure("{}", error.what());
    }
#else
    throw system_failure("this Warpglass was built without the CUDA toolkit's CUPTI headers");
#endif
  }

 private:
  Handle load(const std::string& cubin, const std::string& name) {
    const char* doing = "loading a kernel";
    Handle module = nullptr;
    Handle function = nullptr;
    cu_.check(cu_.set_context(context_), doing);
    cu_.check(cu_.load_module(&module, cubin.data()), doing);
    cleanup_.add([this, module] { cu_.unload_module(module); });
    cu_.check(cu_.find_function(&function, module, name.c_str()), doing);
    return function;
  }

  int capability() const {
    return 10 * attribute_of(index_, kCapabilityMajor) + attribute_of(index_, kCapabilityMinor);
  }
  // Graphs have had such edges since CUDA 12.3.
  bool can_start_early() const {
    int version = 0;
    return capability() >= 90 && cu_.version(&version) == 0 && version >= 12030;
  }
  void* staging() override { return staged_; }

  void copy_to_device(const BufferRange& range) override {
    cu_.check(cu_.copy_to_device(buffers_[range.buffer] + range.offset, staged_, range.size, stream_),
              "copying to the device");
    cu_.check(cu_.wait(stream_), "copying to the device");
  }

  void copy_to_host(const BufferRange& range) override {
    cu_.check(cu_.copy_to_host(staged_, buffers_[range.buffer] + range.offset, range.size, stream_),
              "copying to the host");
    cu_.check(cu_.wait(stream_), "copying to the host");
  }

  Timing pass_timing() {
    try {
      if (notices_.empty()) require_activity_records();
    } catch (const Error& error) {
      notices_.push_back(fmt::format(
          "passes were timed with events, which count the gaps between kernels too, because {}", error.what()));
    }
    return notices_.empty() ? Timing::ActivityRecords : Timing::EventsBetween;
  }

  const Driver& cu_ = Driver::get();
  int index_;
  DeviceInfo info_;
  Target target_ = cuda::target(architecture());
  std::vector<std::string> notices_;
  Handle context_ = nullptr;
  Handle stream_ = nullptr;
  void* staged_ = nullptr;
  std::vector<Address> buffers_;
  std::mutex mutex_;
  std::vector<Function> functions_;
  Cleanup cleanup_;
  std::shared_ptr<nvidia::Counters> counters_;
};

}  // namespace

Target target(std::string_view architecture) {
  // Only a target of one architecture alone may declare more than 48 KiB.
  const bool is_hopper = architecture == "sm_90a";
  int capability = 0;
  if (architecture.starts_with("sm_")) std::from_chars(architecture.begin() + 3, architecture.end(), capability);
  return {.language = Language::Cuda,
          .limits = {.bindings = 64, .grid_width = 1 << 30},
          .matrix_units = is_hopper ? MatrixUnits::Warpgroup : MatrixUnits::Warp,
          .shared_bytes = (is_hopper ? 226 : 48) << 10,
          .has_bf16_units = capability >= 80};
}

std::string architecture_of(const Device& device) { return dynamic_cast<const CudaDevice&>(device).architecture(); }

std::optional<std::vector<int>> allocate_at(Device& device, const std::vector<AddressRange>& ranges) {
  return dynamic_cast<CudaDevice&>(device).allocate_at(ranges);
}

uint64_t address_of(const Device& device, int buffer) {
  return dynamic_cast<const CudaDevice&>(device).address_of(buffer);
}

std::vector<DeviceInfo> list_devices() {
  std::vector<std::string> missing;
  int count = 0;
  for (const std::function<void()>& need :
       {std::function<void()>([&] { Driver::get().device_count(&count); }), {require_compiler}}) {
    try {
      need();
    } catch (const Error& error) {
      missing.emplace_back(error.what());
    }
  }
  if (missing.empty() && count == 0) missing.emplace_back("the NVIDIA driver finds no GPU");
  if (!missing.empty()) throw system_failure("{}", join(missing, ", and "));
  std::vector<DeviceInfo> devices(count);
  for (int index = 0; index < count; ++index) devices[index] = describe(index);
  return devices;
}

std::unique_ptr<Device> open_device(int index) { return std::make_unique<CudaDevice>(index); }

}  // namespace wg::cuda
