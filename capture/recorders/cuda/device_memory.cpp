#include "capture/recorders/cuda/device_memory.h"

#include <dlfcn.h>
#include <unwind.h>

#include <cstring>

#include "capture/recorders/cuda/calls.h"
#include "capture/recorders/cuda/ranges.h"
#include "capture/recorders/frameworks/torch_pool.h"
#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

DeviceMemory* only_device_memory = nullptr;

// Nothing may be thrown into PyTorch. What can fail here is the host's memory.
template <typename Work>
void for_pool(const Work& work) noexcept {
  try {
    work(*only_device_memory);
  } catch (const std::exception&) {
  }
}

int current_ordinal() {
  CUdevice device = 0;
  NV(cuCtxGetDevice)(&device);
  return device;
}

// The first file on the native stack that is neither this recorder nor a part of CUDA's driver or runtime.
std::string calling_library() {
  std::string library;
  const auto look = [](_Unwind_Context* frame, void* found) {
    Dl_info file{};
    if (dladdr(reinterpret_cast<void*>(_Unwind_GetIP(frame)), &file) == 0 || file.dli_fname == nullptr)
      return _URC_NO_REASON;
    std::string_view name = file.dli_fname;
    name.remove_prefix(name.rfind('/') + 1);
    for (const std::string_view skipped : {"libwarpglass", "libcupti", "libcuda.", "libcudart"}) {
      if (name.starts_with(skipped)) return _URC_NO_REASON;
    }
    *static_cast<std::string*>(found) = name;
    return _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(look, &library);
  return library;
}

// A thread makes one at its first product on each stream, so only its first blocks and those of new origins are looked
// at.
bool may_be_workspace(const spool::MemoryEvent& block) {
  constexpr int64_t kGrain = 128 << 10;
  thread_local int first_looks_left = 2048;
  thread_local spool::Id newest_origin = 0;
  if (block.size % kGrain != 0) return false;
  if (block.origin > newest_origin) first_looks_left = std::max(first_looks_left, 8);
  newest_origin = std::max(newest_origin, block.origin);
  if (first_looks_left == 0) return false;
  --first_looks_left;
  return true;
}

}  // namespace

void DeviceMemory::take(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  if (call.callbackSite == CUPTI_API_ENTER) {
    if (is_asked_) enter(id, call);
    return;
  }
  if (*static_cast<const CUresult*>(call.functionReturnValue) == CUDA_SUCCESS) follow_graph_memory(id, call);
  leave(id, call);
}

// A pool gives a capture memory of its own, whose blocks count as free though each replay uses them.
void DeviceMemory::follow_graph_memory(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const Calls::Kind kind = Calls::kind_of(id);
  if (kind == Calls::Kind::Free || kind == Calls::Kind::Unmap) {
    const CUdeviceptr address = parameters_of<cuMemFree_v2_params>(call).dptr;
    const size_t size = kind == Calls::Kind::Unmap ? parameters_of<cuMemUnmap_params>(call).size : 1;
    const std::scoped_lock lock(adding_);
    graph_memory_.erase(graph_memory_.lower_bound(address), graph_memory_.lower_bound(address + size));
  } else if ((id == CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2 || kind == Calls::Kind::Map) && capture_count_ > 0) {
    const bool is_mapped = kind == Calls::Kind::Map;
    const CUdeviceptr address =
        is_mapped ? parameters_of<cuMemMap_params>(call).ptr : *parameters_of<cuMemAlloc_v2_params>(call).dptr;
    const size_t size =
        is_mapped ? parameters_of<cuMemMap_params>(call).size : parameters_of<cuMemAlloc_v2_params>(call).bytesize;
    const int device = current_ordinal();
    const std::scoped_lock lock(adding_);
    graph_memory_[address] = {device, static_cast<int64_t>(size)};
  }
}

// A free is noted before the driver can give its address to another thread.
void DeviceMemory::enter(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const Calls::Kind kind = Calls::kind_of(id);
  if (kind == Calls::Kind::Free) {
    add({.kind = Event::Kind::Free, .address = parameters_of<cuMemFree_v2_params>(call).dptr});
  } else if (kind == Calls::Kind::Unmap) {
    const auto& range = parameters_of<cuMemUnmap_params>(call);
    add({.kind = Event::Kind::Free, .address = range.ptr, .size = static_cast<int64_t>(range.size)});
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuMemRelease) {
    const std::scoped_lock lock(adding_);
    unmapped_.erase(parameters_of<cuMemRelease_params>(call).handle);
  }
}

void DeviceMemory::leave(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const Calls::Kind kind = Calls::kind_of(id);
  const CUresult result = *static_cast<const CUresult*>(call.functionReturnValue);
  const bool succeeded = result == CUDA_SUCCESS;
  if (!(succeeded && is_asked_) && result != CUDA_ERROR_OUT_OF_MEMORY) return;
  if (kind == Calls::Kind::Allocate) {
    const auto& given = parameters_of<cuMemAlloc_v2_params>(call);
    // Programs make the calls that are ordered on a stream too often to unwind for each.
    take_result(result, succeeded ? *given.dptr : 0, given.bytesize, current_ordinal(),
                std::strstr(call.functionName, "Async") == nullptr);
  } else if (kind == Calls::Kind::AllocatePitch) {
    const auto& given = parameters_of<cuMemAllocPitch_v2_params>(call);
    take_result(result, succeeded ? *given.dptr : 0, (succeeded ? *given.pPitch : given.WidthInBytes) * given.Height,
                current_ordinal(), true);
  } else if (kind == Calls::Kind::Map && succeeded) {
    take_mapping(call);
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuMemCreate) {
    take_physical(call, result);
  }
}

void DeviceMemory::take_result(CUresult result, uint64_t address, uint64_t size, int device, bool names_library) {
  Event event = with_origin(
      {.address = address, .size = static_cast<int64_t>(std::min<uint64_t>(size, INT64_MAX)), .device = device});
  if (result != CUDA_SUCCESS) return refuse({event});
  if (const std::optional<Allocations::Place> place = allocations_.find(address)) event.buffer = place->buffer;
  add(event, names_library ? calling_library() : std::string());
}

void DeviceMemory::take_physical(const CUpti_CallbackData& call, CUresult result) {
  const auto& given = parameters_of<cuMemCreate_params>(call);
  if (given.prop == nullptr || given.prop->location.type != CU_MEM_LOCATION_TYPE_DEVICE) return;
  if (result != CUDA_SUCCESS) return take_result(result, 0, given.size, given.prop->location.id, false);
  const std::scoped_lock lock(adding_);
  unmapped_[*given.handle] = given.prop->location.id;
}

void DeviceMemory::take_mapping(const CUpti_CallbackData& call) {
  const auto& range = parameters_of<cuMemMap_params>(call);
  std::unique_lock lock(adding_);
  const auto physical = unmapped_.extract(range.handle);
  lock.unlock();
  if (physical) take_result(CUDA_SUCCESS, range.ptr, range.size, physical.mapped(), true);
}

void DeviceMemory::follow_pool() {
  only_device_memory = this;
  frameworks::PoolListener listener{.on_refusal = [](int device, int64_t size, int64_t allocated, int64_t reserved) {
    for_pool([&](DeviceMemory& memory) {
      memory.refuse({memory.with_origin({.level = Event::Level::Framework, .size = size, .device = device}), allocated,
                     reserved});
    });
  }};
  if (is_asked_) {
    listener.on_block = [](int device, uint64_t address, int64_t size, int64_t allocated) {
      for_pool([&](DeviceMemory& memory) { memory.take_block(device, address, size, allocated); });
    };
    listener.on_use = [](Event::Kind kind, uint64_t address, std::string_view module, uint64_t owner) {
      for_pool([&](DeviceMemory& memory) {
        memory.add({.kind = kind, .level = Event::Level::Framework, .address = address, .owner = owner}, module);
      });
    };
  }
  if (!frameworks::follow_torch_pool(listener) && is_asked_)
    spool_.add(spool::Loss{"allocations", 1, "this version of PyTorch does not report the blocks of its pool"});
}

void DeviceMemory::take_block(int device, uint64_t address, int64_t size, int64_t allocated) {
  if (!has_seen_block_.load(std::memory_order_relaxed) && !has_seen_block_.exchange(true) && allocated != size)
    spool_.add(spool::Loss{"allocations", 1, "PyTorch's pool held blocks before the recorder found it"});
  if (size < 0) return add({.kind = Event::Kind::Free, .level = Event::Level::Framework, .address = address});
  const Event block =
      with_origin({.level = Event::Level::Framework, .address = address, .size = size, .device = device});
  add(block, may_be_workspace(block) && frameworks::is_making_blas_workspace() ? "cuBLAS" : "");
}

// The program may be about to die of it.
void DeviceMemory::refuse(spool::MemoryRefusal refusal) {
  refusal.request.time_ns = spool::now_ns();
  size_t free = 0;
  size_t total = 0;
  if (refusal.request.device == current_ordinal() && NV(cuMemGetInfo)(&free, &total) == CUDA_SUCCESS) {
    refusal.device_free = static_cast<int64_t>(free);
    refusal.device_total = static_cast<int64_t>(total);
  }
  {
    const std::scoped_lock lock(adding_);
    for (const auto& [address, memory] : graph_memory_)
      refusal.graph_bytes += memory.first == refusal.request.device ? memory.second : 0;
  }
  refusal.request.device = catalog_.device_id(refusal.request.device);
  hand_on();
  spool_.add(refusal);
  spool_.flush();
}

DeviceMemory::Event DeviceMemory::with_origin(Event event) {
  event.scope = current_scope(catalog_);
  event.origin = origins_.at_call();
  return event;
}

void DeviceMemory::add(Event event, std::string_view text) {
  event.is_in_part = gate_.is_open();
  const std::scoped_lock lock(adding_);
  event.time_ns = spool::now_ns();
  if (!text.empty()) {
    if (added_.texts.empty() || added_.texts.back() != text) added_.texts.emplace_back(text);
    event.text = added_.texts.size();
  }
  added_.events.push_back(event);
}

void DeviceMemory::hand_on() {
  const std::scoped_lock handing_on(handing_on_);
  auto& taken = std::get<spool::MemoryEvents>(taken_);
  taken.events.clear();
  taken.texts.clear();
  {
    const std::scoped_lock lock(adding_);
    std::swap(added_, taken);
  }
  int64_t ordinal = -1;
  spool::Id device = 0;
  for (Event& event : taken.events) {
    if (std::exchange(ordinal, event.device) != event.device) device = catalog_.device_id(ordinal);
    event.device = device;
  }
  if (!taken.events.empty()) spool_.add(taken_);
}

}  // namespace wg::cuda_recorder
