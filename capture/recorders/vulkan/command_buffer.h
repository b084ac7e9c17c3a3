// One of the program's command buffers while it is being recorded: what is bound, and the commands that the layer adds.
#pragma once

#include "capture/recorders/vulkan/snapshots.h"

namespace wg::layer {

struct Device;

struct CommandPool {
  uint32_t family = 0;
  bool is_protected = false;
  std::unordered_set<VkCommandBuffer> buffers;
};

// All but `begin` and `reset` need a recording.
class CommandBuffer {
 public:
  struct Indirect {
    VkBuffer buffer;
    VkDeviceSize offset;
  };

  struct Workgroups {
    Grid grid{};
    Grid base{};
    std::optional<Indirect> indirect;
  };

  CommandBuffer(Device& device, VkCommandBuffer handle, const CommandPool& pool, bool is_secondary);

  Device& device() const { return device_; }
  bool is_protected() const { return is_protected_; }
  // Null while the layer leaves it alone.
  const std::shared_ptr<Recording>& recording() const { return recording_; }

  void begin(const VkCommandBufferBeginInfo& info);
  void reset();
  // Makes the results so far readable. It is needed at the end, and before commands after which none may be added.
  void publish();
  void end();

  // Each pair goes around the program's own command.
  void before_pass(const Workgroups& workgroups);
  void after_pass();
  void before_transfer();
  void after_transfer(Transfer transfer);
  void after_secondary(const CommandBuffer& secondary);

  // A command that takes time or writes memory, and is not recorded.
  void interrupt();
  void open_label(const char* name);
  void close_label();

  void forbid_dispatches();
  BoundState::Layout hold_layout(VkPipelineLayout handle);

  ComputeState state;
  std::optional<BoundState> bound;  // while the layer may add dispatches

 private:
  bool is_expected() const { return is_near_part_ || !range_labels_.empty(); }
  bool foresees_snapshots(Kernel& kernel) const;
  void copy_grid(const Indirect& indirect, PassDetail& detail);
  void start_timing();
  uint32_t end_timing();
  Snapshots::Context snapshot_context();

  Device& device_;
  VkCommandBuffer handle_;
  uint32_t family_;
  bool is_protected_;
  bool is_secondary_;
  std::shared_ptr<Recording> recording_;
  size_t last_item_count_ = 0;
  int single_use_streak_ = 0;  // of its last recordings, each of which was submitted only once
  bool is_near_part_ = true;
  size_t label_depth_ = 0;
  std::vector<size_t> range_labels_;  // the depths of the open ones that --range names
  bool has_start_ = false;            // nothing that takes time has followed the last timestamp
  bool has_unpublished_copies_ = false;
  std::vector<bool> chosen_labels_;  // whether the request names each one that is open
  Snapshots snapshots_;
};

}  // namespace wg::layer
