// Takes the statistics of the tensors that chosen passes read and write, and their bytes where those are asked for.
// Kernels of its own do that on the program's streams, and in its graphs, so the program does not wait.
#pragma once

#include "capture/recorders/cuda/values/module_variables.h"
#include "capture/recorders/cuda/values/streams.h"

namespace wg::cuda_recorder {

// A copy or a fill. The host's memory has any address, and a fill has none to copy from.
struct TransferCall {
  uint64_t to = 0;
  uint64_t from = 0;
  uint64_t size = 0;
  std::optional<CUstream> stream;  // nothing for a call that waits
};

// For any number of threads. Each call comes from a call of the driver, on entry unless it says otherwise.
class Examiner {
 public:
  Examiner(const spool::Request& request, spool::Writer& spool, Reports& reports, Modules& modules,
           Allocations& allocations, std::function<void(uint32_t stream_id)> hide_stream);

  // A launch that is recorded. Returns why a chosen one cannot be examined, or null.
  const char* take_launch(CUcontext context, const KernelLaunch& launch, const Signature& signature, int64_t number,
                          bool is_chosen);
  // Returns its place among the graph's passes.
  int64_t take_captured_launch(CUcontext context, const KernelLaunch& launch, const Signature& signature,
                               bool is_chosen);
  // Its passes are numbered from `first_number`, and --passes knows the first as `first_place`. Returns as take_launch.
  const char* take_replay(CUcontext context, CUstream stream, CUgraphExec executable, int64_t first_number,
                          int64_t first_place, int64_t kernel_count);
  // For every launch and replay, after any of the above. One that was not taken on may write anywhere.
  void enter_work(CUcontext context, CUstream stream);
  void take_transfer(CUcontext context, const TransferCall& call, bool is_recorded);
  // On exit from all of these.
  void leave_work(bool succeeded);

  // Something is about to be ordered after the work so far: of one stream, or else of all.
  void flush(CUcontext context, std::optional<CUstream> stream);
  // Likewise, and it may write anywhere.
  void interrupt(CUcontext context, std::optional<CUstream> stream);
  void remove_stream(CUcontext context, CUstream stream);
  // On exit from a wait that failed.
  void take_failure(CUcontext context);
  void end_context(CUcontext context);
  // As the program ends.
  void finish();

  // These two are on exit.
  void begin_capture(CUcontext context, CUstream stream);
  void end_capture(CUgraph graph);
  void prepare_end_of_capture(CUcontext context, CUstream stream);
  // An executable graph now does what a graph does, or with none, something that is not known.
  void set_executable(CUgraphExec executable, CUgraph graph);
  // Likewise of a graph.
  void set_graph(CUgraph graph, CUgraph original);
  // One of a graph's nodes has changed, and the call does not say of which graph.
  void forget_plans_of_graphs();
  void set_up(CUcontext context) { device_of(context); }

  void add_allocation(uint64_t address, bool is_volatile);
  // Pinned memory, or another process's.
  void add_foreign_memory(uint64_t address, uint64_t size, bool is_host);
  void remove_foreign_memory(uint64_t address);
  // With a size of 0, the whole allocation.
  void remove_memory(uint64_t address, uint64_t size);
  void add_tensor_map(const Tensor& tensor);
  // Of PyTorch's allocator.
  static void take_block(uint64_t address, uint64_t size);
  void forget_kernels();

  Allocations& allocations() { return context_.allocations; }

 private:
  std::shared_ptr<Device> device_of(CUcontext context);
  std::shared_ptr<KernelCodeFacts> facts_of(const KernelLaunch& launch, const Signature& signature);
  std::shared_ptr<GraphPlan> capture_of(CUstream stream);
  void begin_step(const std::shared_ptr<Device>& device, const KernelLaunch& launch, const Signature& signature,
                  int64_t number, std::shared_ptr<GraphPlan> plan);
  void find_rewrites_of(Step& step, const KernelLaunch& launch, Device& device);
  bool is_still_mapped(GraphPlan& plan);

  const spool::Request& request_;
  spool::Writer& spool_;
  Reports& reports_;
  Modules& modules_;
  std::function<void(uint32_t)> hide_stream_;
  ModuleVariables variables_{spool_, modules_, hide_stream_};
  Drain drain_;
  std::atomic<int64_t> last_number_ = 0;
  std::atomic<int> capture_count_ = 0;
  std::atomic<bool> has_collectives_ = false;
  std::atomic<bool> is_finished_ = false;
  std::mutex setting_up_;  // held while a device is set up, and during a trial run

  std::mutex mutex_;
  BatchContext context_;
  Streams streams_{context_};
  std::map<CUcontext, std::shared_ptr<Device>> devices_;  // null where one could not be set up
  std::unordered_map<CUfunction, std::shared_ptr<KernelCodeFacts>> kernels_;
  std::map<uint64_t, std::shared_ptr<GraphPlan>> captures_;  // by the driver's id
  std::map<const void*, std::shared_ptr<GraphPlan>> graph_plans_;
  std::map<const void*, std::shared_ptr<GraphPlan>> executable_plans_;
  uint64_t plan_count_ = 0;
};

}  // namespace wg::cuda_recorder
