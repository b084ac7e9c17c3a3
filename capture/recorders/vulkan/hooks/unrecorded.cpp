// Counts the commands that give the device work and that the layer does not record: draws, ray tracing, video,
// generated commands, CUDA launches, and any that are newer than the layer. They are told by their names alone.
#include <algorithm>

#include "capture/recorders/vulkan/hooks/hooks.h"

namespace wg::layer {
namespace {

// How the names of commands that give the device no work go on, after "vkCmd".
constexpr std::string_view kWorkless[] = {"Begin",  "Bind",        "ControlVideo",    "DebugMarker", "End",
                                          "Insert", "NextSubpass", "PipelineBarrier", "Push",        "Reset",
                                          "Set",    "WaitEvents",  "WriteTimestamp"};

struct Kind {
  std::string name;
  std::string detail;
  Gap own_gap{};
  const Gap* gap = nullptr;
};

// They are never destroyed, since programs call Vulkan from their own static destructors.
std::atomic<const Kind*> kinds[Device::kMostUnrecordedKinds];
std::mutex kinds_mutex;

// A hook passes on all the registers and stack words that a command could have its arguments in, without knowing how
// many it has. That is sound where the caller removes the arguments, as it does on every 64-bit Linux.
static_assert(sizeof(void*) == sizeof(uint64_t));
template <size_t>
using Word = uint64_t;
template <size_t>
using Real = double;
constexpr size_t kWords = 23;  // No command has more than 15 arguments today.
constexpr size_t kReals = 8;

// Returns the next layer's function.
PFN_vkVoidFunction count(size_t number, VkCommandBuffer handle) {
  Device& device = device_of(handle);
  const Kind& kind = *kinds[number];
  if (CommandBuffer* commands = recorded(device, handle)) {
    guarded(*device.session, [&] {
      commands->interrupt();
      if (kind.gap == &kConditions) commands->forbid_dispatches();
      commands->recording()->losses.add(*kind.gap);
    });
  }
  std::atomic<PFN_vkVoidFunction>& next = device.unrecorded_calls[number];
  if (next == nullptr) next = device.vk.GetDeviceProcAddr(device.handle, kind.name.c_str());
  return next;
}

template <typename... Arguments>
struct Forwarder {
  using Function = uint64_t (*)(VkCommandBuffer, Arguments...);

  template <size_t kNumber>
  static uint64_t hook(VkCommandBuffer handle, Arguments... arguments) {
    return reinterpret_cast<Function>(count(kNumber, handle))(handle, arguments...);
  }

  template <size_t... kNumber>
  static PFN_vkVoidFunction find(size_t number, std::index_sequence<kNumber...>) {
    static constexpr Function kHooks[] = {hook<kNumber>...};
    return reinterpret_cast<PFN_vkVoidFunction>(kHooks[number]);
  }
};

template <size_t... kWord, size_t... kReal>
PFN_vkVoidFunction find_hook(size_t number, std::index_sequence<kWord...>, std::index_sequence<kReal...>) {
  return Forwarder<Word<kWord>..., Real<kReal>...>::find(number,
                                                         std::make_index_sequence<Device::kMostUnrecordedKinds>());
}

const Kind* describe(std::string_view name) {
  auto* kind = new Kind{std::string(name), std::string(name) + " ran, but is not recorded."};
  kind->own_gap = {"commands", kind->detail.c_str()};
  kind->gap = &kind->own_gap;
  if (name.starts_with("vkCmdDraw")) kind->gap = &kDraws;
  if (name.starts_with("vkCmdBeginConditional")) kind->gap = &kConditions;
  return kind;
}

bool gives_work(std::string_view name) {
  constexpr std::string_view kPrefix = "vkCmd";
  if (!name.starts_with(kPrefix)) return false;
  name.remove_prefix(kPrefix.size());
  return name.starts_with("BeginConditional") ||
         std::ranges::none_of(kWorkless, [&](std::string_view start) { return name.starts_with(start); });
}

}  // namespace

PFN_vkVoidFunction counting_hook(Session& session, std::string_view name) {
  if (!gives_work(name)) return nullptr;
  const std::scoped_lock lock(kinds_mutex);
  for (size_t number = 0; number < std::size(kinds); ++number) {
    if (kinds[number] == nullptr) kinds[number] = describe(name);
    if (kinds[number].load()->name == name)
      return find_hook(number, std::make_index_sequence<kWords>(), std::make_index_sequence<kReals>());
  }
  session.spool.add(spool::Loss{kUncounted.kind, 1, kUncounted.detail});
  return nullptr;
}

}  // namespace wg::layer
