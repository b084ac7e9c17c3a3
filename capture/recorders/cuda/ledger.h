// Joins the launches that a program makes with the records that CUPTI delivers later. It never calls CUDA.
#pragma once

#include <cupti_activity.h>

#include <map>
#include <set>

#include "capture/recorders/cuda/modules.h"
#include "capture/recorders/cuda/signature.h"

namespace wg::cuda_recorder {

// One function at one block size is one kernel.
struct KernelShape {
  spool::Extent block;
  int64_t registers = 0;
  int64_t shared_bytes = 0;
  int64_t local_bytes = 0;
};

// For any number of threads.
class Ledger {
 public:
  explicit Ledger(spool::Writer& spool) : modules(spool), spool_(spool) {}

  Modules modules;

  const Signature& signature(const char* symbol);
  spool::Id kernel(const char* symbol, const KernelShape& shape, const std::vector<spool::Parameter>& parameters = {});
  spool::Id add_launch(spool::Launch launch);
  spool::Id stream_lane(uint32_t device, uint32_t stream);
  spool::Id add_thread_lane(int64_t thread);
  spool::Id add_scope(spool::Id parent, const std::string& name);

  // A call that will run that many kernels. Returns the first one's number.
  int64_t expect(uint32_t correlation, spool::Id scope, int64_t kernel_count, const char* symbol);

  // No record of the call is due, and any that comes is dropped.
  void forget(uint32_t correlation);
  // What this recorder copies on the stream is not the program's doing.
  void hide_stream(uint32_t stream);

  void take(const CUpti_Activity& record);
  // Counts the calls whose records never came.
  void finish();

 private:
  struct Call {
    spool::Id scope = 0;
    int64_t next_number = 0;
    int64_t left = 0;
    const Signature* signature = nullptr;
  };

  const Signature& signature_locked(const char* symbol);
  spool::Id kernel_locked(const char* symbol, const KernelShape& shape,
                          const std::vector<spool::Parameter>& parameters);
  spool::Id lane_locked(uint32_t device, uint32_t stream);
  void take_kernel(const CUpti_Activity& record);
  template <typename Record>
  void take_transfer(const CUpti_Activity& record, const char* kind, const char* name);

  spool::Writer& spool_;
  std::mutex mutex_;
  std::map<std::string, Signature, std::less<>> signatures_;
  std::map<std::tuple<const Signature*, int64_t, int64_t, int64_t, int64_t, int64_t, size_t>, spool::Id> kernels_;
  std::map<std::tuple<spool::Id, int64_t, int64_t, int64_t>, spool::Id> plain_launches_;
  std::map<std::pair<uint32_t, uint32_t>, spool::Id> stream_lanes_;
  std::map<uint32_t, Call> calls_;  // by correlation
  std::set<uint32_t> forgotten_;
  std::set<uint32_t> hidden_streams_;
  int64_t pass_count_ = 0;
  spool::Id launch_count_ = 0;
  spool::Id lane_count_ = 0;
  spool::Id scope_count_ = 0;
};

}  // namespace wg::cuda_recorder
