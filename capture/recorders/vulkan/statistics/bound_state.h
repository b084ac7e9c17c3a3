// The commands by which a program has bound its kernel, descriptors and push constants. Vulkan cannot save that state,
// so after the layer's own dispatches they are recorded again.
#pragma once

#include <functional>

#include "capture/recorders/vulkan/descriptors.h"

namespace wg::layer {

// For one command buffer at a time.
class BoundState {
 public:
  using Command = std::function<void(const Calls& vk, VkCommandBuffer commands)>;

  // The program may destroy a layout once it has bound with it, so this holds it.
  struct Layout {
    VkPipelineLayout handle = VK_NULL_HANDLE;
    Lifetime::Hold hold;
  };

  void bind_kernel(Command command) { kernel_ = std::move(command); }
  void bind_set(uint32_t number, Command command);
  // `data` is as for an update template.
  void push_descriptors(const Layout& layout, uint32_t number, const std::shared_ptr<const SetLayout>& set_layout,
                        const VkDescriptorUpdateTemplateEntry& entry, const void* data);
  void push_constants(const Layout& layout, VkShaderStageFlags stages, uint32_t offset, std::string_view bytes);

  // The program has bound what cannot be bound again, or a dispatch of the layer's would be counted or skipped.
  void forbid_dispatches() { allows_dispatches_ = false; }
  bool allows_dispatches() const { return allows_dispatches_; }
  void restore(const Calls& vk, VkCommandBuffer commands) const;

 private:
  struct Write {
    uint32_t binding;
    uint32_t element;
    uint32_t count;
    VkDescriptorType type;
    std::vector<std::byte> infos;
  };

  // It is either bound by the command, or pushed.
  struct Set {
    uint32_t number = 0;
    Command command;
    Layout layout;
    std::shared_ptr<const SetLayout> set_layout;
    std::vector<Write> writes;
  };

  struct Constants {
    Layout layout;
    VkShaderStageFlags stages;
    uint32_t offset;
    std::string bytes;
  };

  Set& renew_set(uint32_t number);
  static void push(const Calls& vk, VkCommandBuffer commands, const Set& set);

  Command kernel_;
  // Oldest first. In that order, a set of an earlier pipeline's layout cannot disturb the later ones.
  std::vector<Set> sets_;
  std::vector<Constants> constants_;
  bool allows_dispatches_ = true;
};

}  // namespace wg::layer
