// A compute pipeline or shader object. It is read only when it is first used, by when the program has named it.
#pragma once

#include <memory>

#include "capture/recorders/vulkan/driver.h"
#include "capture/recorders/vulkan/name.h"
#include "engine/spirv/accesses.h"

namespace wg::layer {

struct Module {
  std::vector<uint32_t> spirv;
  Name name;
};

class Kernel {
 public:
  const spirv::Reflection& reflection();
  // Only snapshots need these.
  const spirv::Accesses& accesses();
  // The program's name for it, or one that depends only on its code and constants.
  std::string title();
  // The same in every run, whatever it is named.
  uint64_t code_hash();
  bool is_chosen(const spool::Request& request);
  // Writes it to the spool the first time, for which the pipeline must still exist. Launches guards it.
  Id id(const Driver& driver);

  VkPipeline handle = VK_NULL_HANDLE;  // null for a shader object
  std::shared_ptr<Module> module;      // null where the code is not known
  std::string entry;
  spirv::Specialisation specialisation;
  uint32_t subgroup_size = 0;  // 0 for the device's own
  bool has_statistics = false;
  bool uses_heaps = false;
  std::atomic<bool> has_had_snapshots = false;
  Name name;

 private:
  std::string suffix();
  bool is_named_by(const spool::Request& request);

  std::atomic<bool> is_reflected_ = false;
  std::mutex mutex_;
  spirv::Reflection reflection_;
  std::once_flag accesses_once_;
  spirv::Accesses accesses_;
  std::atomic<uint64_t> code_hash_ = 0;
  std::optional<bool> is_chosen_;
  Id id_ = 0;
};

}  // namespace wg::layer
