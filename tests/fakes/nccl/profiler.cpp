#include "tests/fakes/nccl/profiler.h"

#include <dlfcn.h>

#include <cstdlib>
#include <string>

#include "capture/recorders/cuda/nccl/interface.h"

namespace wg::fake {
namespace {

constexpr const char* kFloat = "ncclFloat32";

// The versions differ only in their first function and in their events.
template <typename Event>
const nccl::Profiler<void(), Event>& functions_of(void* plugin) {
  return *static_cast<const nccl::Profiler<void(), Event>*>(plugin);
}

}  // namespace

NcclProfiler::NcclProfiler(uint64_t hash, int size, int rank) : hash_(hash), rank_(rank) {
  const char* path = std::getenv("NCCL_PROFILER_PLUGIN");
  const char* newest = std::getenv("FAKE_NCCL_PROFILER");
  const std::string version = newest != nullptr ? newest : "5";
  void* library = path != nullptr ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
  plugin_ = library != nullptr ? dlsym(library, ("ncclProfiler_v" + version).c_str()) : nullptr;
  if (plugin_ == nullptr) return;
  version_ = std::stoi(version);
  if (version_ == 5)
    static_cast<nccl::ProfilerV5*>(plugin_)->start(&context_, hash, &mask_, nullptr, 1, size, rank, nullptr);
  if (version_ == 4)
    static_cast<nccl::ProfilerV4*>(plugin_)->start(&context_, &mask_, nullptr, hash, 1, size, rank, nullptr);
  if (version_ < 4) static_cast<nccl::ProfilerV3*>(plugin_)->start(&context_, &mask_);
}

template <typename Event>
void* NcclProfiler::begin(Event event) const {
  void* handle = nullptr;
  event.rank = rank_;
  if ((mask_ & event.type) != 0) functions_of<Event>(plugin_).begin_event(context_, &handle, &event);
  return handle;
}

void NcclProfiler::tell_calls(const std::vector<NcclOperation>& group, bool is_captured) const {
  if (version_ != 5) return;
  void* handle = begin(nccl::EventV5{.type = nccl::kGroupCall});
  for (const NcclOperation& one : group) {
    if (one.peer >= 0) {
      begin(nccl::EventV5{.type = nccl::kPeerToPeerCall,
                          .peer_call = {one.function, one.count, kFloat, nullptr, is_captured}});
    } else {
      begin(nccl::EventV5{.type = nccl::kCollectiveCall,
                          .collective_call = {one.function, one.count, kFloat, 0, nullptr, is_captured}});
    }
  }
  if (handle != nullptr) functions_of<nccl::EventV5>(plugin_).note_state(handle, nccl::kGroupEnding, nullptr);
}

void NcclProfiler::tell_launch() const {
  if (version_ == 5) begin(nccl::EventV5{.type = nccl::kKernelLaunch});
}

template <typename Event>
void NcclProfiler::tell_tasks_as(const std::vector<NcclOperation>& group) const {
  void* handle = begin(Event{.type = nccl::kGroup});
  for (const NcclOperation& one : group) {
    const nccl::PeerTask message{one.function, one.to, kFloat, one.count, one.peer};
    const nccl::CollectiveTask task{0, one.function, one.from, one.to, one.count, 0, kFloat};
    if constexpr (std::is_same_v<Event, nccl::EventV3>) {
      begin(one.peer >= 0 ? Event{.type = nccl::kPeerToPeer, .peer_to_peer = {nullptr, hash_, message}}
                          : Event{.type = nccl::kCollective, .collective = {nullptr, hash_, task}});
    } else if (one.peer >= 0) {
      begin(Event{.type = nccl::kPeerToPeer, .peer_to_peer = message});
    } else if constexpr (std::is_same_v<Event, nccl::EventV4>) {
      begin(Event{.type = nccl::kCollective, .collective = task});
    }
  }
  if (handle != nullptr) functions_of<Event>(plugin_).end_event(handle);
}

void NcclProfiler::tell_tasks(const std::vector<NcclOperation>& group) const {
  if (version_ == 5) tell_tasks_as<nccl::EventV5>(group);
  if (version_ == 4) tell_tasks_as<nccl::EventV4>(group);
  if (version_ == 2 || version_ == 3) tell_tasks_as<nccl::EventV3>(group);
}

}  // namespace wg::fake
