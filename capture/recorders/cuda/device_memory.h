// Tells the spool of each allocation of the driver and of PyTorch's pool, if it is asked to, and of each refusal
// anyway.
#pragma once

#include <cupti.h>

#include <array>
#include <unordered_map>

#include "capture/recorders/cuda/allocations.h"
#include "capture/recorders/cuda/catalog.h"
#include "capture/recorders/frameworks/origins.h"
#include "capture/recorders/spool/gate.h"

namespace wg::cuda_recorder {

// For any number of threads. A process has one, which is never destroyed.
class DeviceMemory {
 public:
  DeviceMemory(const spool::Request& request, spool::Writer& spool, Catalog& catalog, frameworks::Origins& origins,
               const spool::Gate& gate, Allocations& allocations, const std::atomic<int>& capture_count)
      : is_asked_(request.memory),
        spool_(spool),
        catalog_(catalog),
        origins_(origins),
        gate_(gate),
        allocations_(allocations),
        capture_count_(capture_count) {}

  // The calls that have to be subscribed to besides Calls::followed().
  static constexpr std::array<CUpti_CallbackId, 2> kOwnCalls{CUPTI_DRIVER_TRACE_CBID_cuMemCreate,
                                                             CUPTI_DRIVER_TRACE_CBID_cuMemRelease};

  // On entry and on exit, after Calls::take().
  void take(CUpti_CallbackId id, const CUpti_CallbackData& call);
  // Once PyTorch is found.
  void follow_pool();
  // Events are only appended to an array until this is called.
  void hand_on();

 private:
  using Event = spool::MemoryEvent;

  void enter(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void leave(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void follow_graph_memory(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void take_result(CUresult result, uint64_t address, uint64_t size, int device, bool names_library);
  void take_physical(const CUpti_CallbackData& call, CUresult result);
  void take_mapping(const CUpti_CallbackData& call);
  void take_block(int device, uint64_t address, int64_t size, int64_t allocated);
  void refuse(spool::MemoryRefusal refusal);
  Event with_origin(Event event);
  void add(Event event, std::string_view text = {});

  const bool is_asked_;
  spool::Writer& spool_;
  Catalog& catalog_;
  frameworks::Origins& origins_;
  const spool::Gate& gate_;
  Allocations& allocations_;
  const std::atomic<int>& capture_count_;  // of the graphs that are being captured
  std::atomic<bool> has_seen_block_ = false;

  std::mutex adding_;
  spool::MemoryEvents added_;  // whose devices are still ordinals
  // The device of each physical allocation that this process has made and not yet mapped. A second mapping, or one of
  // another process's memory, takes no more.
  std::unordered_map<CUmemGenericAllocationHandle, int> unmapped_;
  // What was allocated while a graph was being captured, by address: its device and size.
  std::map<uint64_t, std::pair<int, int64_t>> graph_memory_;

  std::mutex handing_on_;
  spool::Record taken_ = spool::MemoryEvents();
};

}  // namespace wg::cuda_recorder
