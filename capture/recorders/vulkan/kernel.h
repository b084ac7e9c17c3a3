// A compute pipeline. It is read and described only when it is first used, by when the program has named it.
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
  // Only snapshots need these, and only the collector asks.
  const spirv::Accesses& accesses();
  // The program's name for it, or one that depends only on its code and constants.
  std::string title() const;
  bool is_chosen(const spool::Request& request);
  // Writes it to the spool the first time, for which the pipeline must still exist. Launches guards it.
  Id id(const Driver& driver);

  VkPipeline handle = VK_NULL_HANDLE;
  std::shared_ptr<Module> module;  // null where the code is not known
  std::string entry;
  spirv::Specialisation specialisation;
  bool has_statistics = false;
  bool has_descriptor_buffers = false;
  Name name;

 private:
  std::atomic<bool> is_reflected_ = false;
  std::mutex mutex_;
  spirv::Reflection reflection_;
  std::optional<spirv::Accesses> accesses_;
  std::optional<bool> is_chosen_;
  Id id_ = 0;
};

}  // namespace wg::layer
