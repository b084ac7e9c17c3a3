#include "engine/gpu/cuda/foreign_sequence.h"

#include <cmath>

#include "engine/base/error.h"
#include "engine/gpu/cleanup.h"
#include "engine/gpu/cuda/activity.h"
#include "engine/gpu/cuda/launch.h"

namespace wg::cuda {
namespace {

// From the driver API's enumerations.
constexpr int kMostDynamicSharedBytes = 8;
constexpr int kAllowsLargeClusters = 14;

class ForeignSequence : public Sequence {
 public:
  ForeignSequence(Handle stream, Handle function, const std::vector<Address>& buffers, const ForeignLaunch& launch,
                  bool has_activity_records)
      : function_(function),
        config_{narrowed(launch.grid), narrowed(launch.workgroup), static_cast<unsigned>(launch.dynamic_shared_bytes),
                stream} {
    if (launch.argument_bytes) {
      point_at_arguments(*launch.argument_bytes);
    } else {
      for (const ForeignBinding& binding : launch.bindings)
        addresses_.push_back(buffers[binding.range.buffer] + binding.range.offset);
      for (Address& address : addresses_) parameters_.push_back(&address);
      const LaunchNeeds needs = launch_needs_of(function);
      maps_ = make_tensor_maps(needs, addresses_);
      for (TensorMap& map : maps_) parameters_.push_back(&map);
      if (needs.cluster_size > 1 && config_.grid[0] % needs.cluster_size == 0)
        attributes_.push_back({LaunchAttribute::kClusterSize, {needs.cluster_size, 1, 1}});
    }
    set_attributes(launch);
    if (!launch.variables.empty()) find_variables(launch.variables);
    while (!has_activity_records && events_.size() < 2) {
      Handle event = nullptr;
      cu_.check(cu_.create_event(&event, 0), kDoing);
      cleanup_.add([this, event] { cu_.destroy_event(event); });
      events_.push_back(event);
    }
  }

  RunTimes run() override {
    for (const auto& [address, bytes] : variables_)
      cu_.check(cu_.copy_to_device(address, bytes.data(), bytes.size(), config_.stream), "setting a variable");
    int64_t duration_ns = 0;
    if (events_.empty()) {
      const std::vector<Interval> kernels = trace_kernels([&] { launch_and_wait(); });
      if (kernels.empty()) throw system_failure("CUPTI did not time the kernel");
      duration_ns = kernels.front().duration_ns;
    } else {
      launch_and_wait();
      float elapsed_ms = 0;
      cu_.check(cu_.elapsed_ms(&elapsed_ms, events_[0], events_[1]), "reading events");
      duration_ns = std::llround(elapsed_ms * 1e6);
    }
    return {duration_ns, {{0, duration_ns}}};
  }

 private:
  static constexpr const char* kDoing = "launching the kernel";

  void point_at_arguments(const std::string& bytes) {
    int (*parameter_place)(Handle, size_t, size_t*, size_t*) = cu_.library["cuFuncGetParamInfo"];
    arguments_ = bytes;
    for (size_t offset = 0, size = 0; parameter_place(function_, parameters_.size(), &offset, &size) == 0;) {
      if (offset + size > bytes.size())
        throw bad_input("the kernel's parameter {} lies past the {} bytes of arguments that the pass had",
                        parameters_.size(), bytes.size());
      parameters_.push_back(&arguments_[offset]);
    }
  }

  void set_attributes(const ForeignLaunch& launch) {
    int (*set_attribute)(Handle, int, int) = cu_.library["cuFuncSetAttribute"];
    if (launch.dynamic_shared_bytes > 0) {
      cu_.check(set_attribute(function_, kMostDynamicSharedBytes, static_cast<int>(launch.dynamic_shared_bytes)),
                "giving the kernel its shared memory");
    }
    if (const auto [x, y, z] = narrowed(launch.cluster); x > 0) {
      set_attribute(function_, kAllowsLargeClusters, 1);
      attributes_.push_back({LaunchAttribute::kClusterSize, {x, y, z}});
    }
    if (launch.is_cooperative) attributes_.push_back({LaunchAttribute::kCooperative, {1}});
    config_.attributes = attributes_.data();
    config_.attribute_count = attributes_.size();
  }

  // An edit may have dropped some, or changed their sizes.
  void find_variables(const std::map<std::string, std::string>& variables) {
    for (const auto& [symbol, bytes] : variables) {
      if (const auto [address, size] = find_variable(function_, symbol.c_str()); address != 0)
        variables_[address] = bytes.substr(0, size);
    }
  }

  void launch_and_wait() {
    if (!events_.empty()) cu_.check(cu_.record_event(events_[0], config_.stream, 0), kDoing);
    cu_.check(cu_.launch(&config_, function_, parameters_.data(), nullptr), kDoing);
    if (!events_.empty()) cu_.check(cu_.record_event(events_[1], config_.stream, 0), kDoing);
    cu_.check(cu_.wait(config_.stream), "running the kernel");
  }

  const Driver& cu_ = Driver::get();
  Handle function_;
  LaunchConfig config_;
  std::vector<LaunchAttribute> attributes_;
  std::string arguments_;
  std::vector<Address> addresses_;
  std::vector<TensorMap> maps_;
  std::vector<void*> parameters_;  // They point into those three.
  std::map<Address, std::string> variables_;
  std::vector<Handle> events_;
  Cleanup cleanup_;
};

}  // namespace

std::unique_ptr<Sequence> make_foreign_sequence(Handle stream, Handle function, const std::vector<Address>& buffers,
                                                const ForeignLaunch& launch, bool has_activity_records) {
  return std::make_unique<ForeignSequence>(stream, function, buffers, launch, has_activity_records);
}

}  // namespace wg::cuda
