// A job whose every time follows from a few numbers.
//
// In an iteration, each layer computes and then sums over a small group of ranks. Then all ranks sum, and the optimiser
// steps. Nothing overlaps, and the slow rank's last kernel of each layer takes longer.
#pragma once

#include <fmt/core.h>

#include <utility>

#include "capture/store/collectives.h"
#include "capture/store/writer.h"

namespace wg {

struct MadeUpJob {
  static constexpr int64_t kKernelNs = 20'000;
  static constexpr int64_t kGroupSumNs = 10'000;
  static constexpr int64_t kWorldSumNs = 100'000;
  static constexpr int64_t kGroupSumBytes = 1 << 20;
  static constexpr int64_t kWorldSumBytes = 8 << 20;

  int64_t ranks = 6;
  int64_t group_size = 2;
  int64_t iterations = 6;
  int64_t layers = 2;
  int64_t kernels = 3;  // In a layer.
  int64_t optimiser_kernels = 1;
  int64_t slow_rank = 3;
  int64_t slower_by_ns = 50'000;  // In a layer.
  // The first iteration of rank 0 takes this much longer, as if it loaded something.
  int64_t start_up_ns = 0;
  // A rank's clock is ahead by this times its number, and gains that many times the drift.
  int64_t clock_step_ns = 0;
  double clock_drift = 0;
  // The ranks wait for the slow one before each sum, with their devices idle.
  bool waits_on_host = false;
  std::string world_name = "world";

  int64_t group_of(int64_t rank) const { return rank / group_size; }
  static std::string group_name(int64_t group) { return fmt::format("group{}", group); }
  int64_t passes_of_rank() const { return iterations * (layers * (kernels + 1) + 1 + optimiser_kernels); }
  int64_t iteration_ns() const {
    return layers * (kernels * kKernelNs + slower_by_ns + kGroupSumNs) + kWorldSumNs + optimiser_kernels * kKernelNs;
  }

  void write_rank(const std::string& path, int64_t rank) const {
    using namespace capture;
    Writer writer(path);
    const Id process = writer.add_process({.pid = 100, .host = fmt::format("node{}", group_of(rank)), .rank = rank});
    const int64_t queue =
        writer.add_queue({"stream 7", false, process, writer.add_device({.process = process, .name = "GPU"})});
    const auto launch_of = [&](const std::string& name) {
      return writer.add_launch({0, writer.add_group({.name = name, .kind = "kernel"}),
                                writer.add_kernel({.name = name, .api = "cuda"}), name});
    };
    const Id scale = launch_of("scale");
    const Id matmul = launch_of("matmul");
    const Id sum = launch_of("ncclDevKernel_AllReduce_Sum_f32_RING_LL");
    const Id group =
        add_communicator(writer.next_record(), {0, process, group_name(group_of(rank)), group_size, rank % group_size});
    const Id world = add_communicator(writer.next_record(), {0, process, world_name, ranks, rank});
    const Id run = writer.add_run(RunKind::Recorded, 0);
    const Id optimiser = writer.add_scope({.name = "Optimizer.step#SGD.step"});
    const Id model = writer.add_scope({.kind = ScopeKind::Module, .name = "model", .path = "model"});
    const Id in_layer = writer.add_stack({{"model.py", 12, "forward"}, {"train.py", 30, "main"}});
    const Id in_main = writer.add_stack({{"train.py", 32, "main"}});

    int64_t now_ns = 0;
    int64_t step = 0;
    const auto own_time_ns = [&] {
      return now_ns + rank * clock_step_ns + static_cast<int64_t>(static_cast<double>(rank * now_ns) * clock_drift);
    };
    const auto add = [&](Id launch, int64_t duration_ns, Id scope, Id stack) {
      now_ns += duration_ns;
      return writer.add_pass(
          {0, run, step++, launch, queue, own_time_ns() - duration_ns, duration_ns, false, 0, scope, stack});
    };
    const auto add_sum = [&](int64_t transfer_ns, int64_t waiting_ns, Id scope, Id stack) {
      if (waits_on_host) now_ns += std::exchange(waiting_ns, 0);
      return add(sum, transfer_ns + waiting_ns, scope, stack);
    };
    const bool is_beside_slow = group_of(rank) == group_of(slow_rank);
    for (int64_t iteration = 0; iteration < iterations; ++iteration) {
      for (int64_t layer = 0; layer < layers; ++layer) {
        const std::string name = fmt::format("layers.{}", layer);
        const Id scope =
            writer.add_scope({.parent = model, .kind = ScopeKind::Module, .name = name, .path = "model." + name});
        for (int64_t kernel = 1; kernel < kernels; ++kernel) add(scale, kKernelNs, scope, in_layer);
        add(matmul, kKernelNs + (rank == slow_rank ? slower_by_ns : 0), scope, in_layer);
        const Id pass = add_sum(kGroupSumNs, is_beside_slow && rank != slow_rank ? slower_by_ns : 0, scope, in_layer);
        add_collective(writer.next_record(),
                       {pass, group, iteration * layers + layer + 1, "AllReduce", kGroupSumBytes, 0, in_layer});
      }
      const int64_t late_ns = iteration == 0 ? start_up_ns : 0;
      if (rank == 0) now_ns += late_ns;
      const Id pass =
          add_sum(kWorldSumNs, (is_beside_slow ? 0 : layers * slower_by_ns) + (rank == 0 ? 0 : late_ns), 0, in_main);
      add_collective(writer.next_record(), {pass, world, iteration + 1, "AllReduce", kWorldSumBytes, 0, in_main});
      for (int64_t kernel = 0; kernel < optimiser_kernels; ++kernel) add(scale, kKernelNs, optimiser, in_main);
    }
    writer.set_run_duration(run, now_ns);
    writer.finish();
  }

  // The folder must exist.
  void write(const std::string& folder) const {
    for (int64_t rank = 0; rank < ranks; ++rank) write_rank(fmt::format("{}/rank-{}.wgcap", folder, rank), rank);
  }
};

}  // namespace wg
