// Numbers the devices, streams, kernels, launches and scopes that passes refer to, and tells the spool of each.
// It never calls CUDA.
#pragma once

#include <map>
#include <mutex>

#include "capture/recorders/cuda/modules.h"
#include "capture/recorders/cuda/signature.h"

namespace wg::cuda_recorder {

// One function at one block size is one kernel.
struct KernelShape {
  spool::Extent block;
  int64_t registers = 0;
  int64_t shared_bytes = 0;  // static and dynamic
  int64_t local_bytes = 0;
};

std::vector<spool::Property> properties_of(const KernelShape& shape);

// For any number of threads.
class Catalog {
 public:
  explicit Catalog(spool::Writer& spool) : spool_(spool) {}

  // It lasts as long as the catalog.
  const Signature& signature(const char* symbol);
  spool::Id kernel(const Signature& signature, const KernelShape& shape, const KernelCode& code = {},
                   const std::vector<spool::Parameter>& parameters = {});
  spool::Id code(const std::shared_ptr<Code>& code);
  // Equal launches share an id while they are remembered.
  spool::Id launch(spool::Launch launch);

  bool has_device(uint32_t ordinal);
  void add_device(uint32_t ordinal, spool::Device device);
  // 0 for one that has not been added.
  spool::Id device_id(uint32_t ordinal);
  spool::Id stream_lane(uint32_t device, uint32_t stream);
  spool::Id add_thread_lane(int64_t thread);
  spool::Id add_scope(spool::Id parent, const std::string& name);

 private:
  // Ids by the encoded record. A program may make new ones without end, so old ones are forgotten.
  class RecentIds {
   public:
    // Sets the record's id. Returns whether that is new.
    template <typename Record>
    bool identify(Record& record, const std::string& key);

   private:
    std::unordered_map<std::string, spool::Id> ids_;
    size_t key_bytes_ = 0;
    spool::Id count_ = 0;
  };

  spool::Id code_id(const std::shared_ptr<Code>& code);

  spool::Writer& spool_;
  std::mutex mutex_;
  std::map<std::string, Signature, std::less<>> signatures_;
  RecentIds kernels_;
  RecentIds launches_;
  std::map<uint32_t, spool::Id> devices_;
  std::map<std::pair<uint32_t, uint32_t>, spool::Id> stream_lanes_;
  spool::Id code_count_ = 0;
  spool::Id lane_count_ = 0;
  spool::Id scope_count_ = 0;
};

}  // namespace wg::cuda_recorder
