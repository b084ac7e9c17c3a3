// Loads a program onto a device and runs it there. Statistics are taken by kernels, so they need no tensor read back.
#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/gpu/memory_order.h"
#include "engine/gpu/parallel.h"
#include "engine/gpu/runner.h"
#include "engine/kernels/stats.h"
#include "engine/plan/memory.h"

namespace wg {
namespace {

// Room for the partial statistics of one submission.
constexpr int64_t kPartialsBytes = int64_t{16} << 20;
// Of what an observer is handed at a time, so that it can report progress and be stopped.
constexpr int64_t kPieceBytes = int64_t{32} << 20;

class GpuRunner : public Runner {
 public:
  GpuRunner(Program program, std::shared_ptr<Device> device, const Progress& progress)
      : Runner(std::move(program)), device_(std::move(device)) {
    compile_kernels(progress);
    for (const ProgramBuffer& buffer : program_.buffers) buffers_.push_back(device_->allocate(buffer.size));
    for (const ProgramTensor& tensor : program_.tensors) {
      progress("Loading weights", &tensor - program_.tensors.data(), std::ssize(program_.tensors));
      if (tensor.kind > TensorKind::Weight) continue;
      device_->write(buffers_[tensor.range.buffer], tensor.range.offset,
                     in_memory_order(program_.given.at(tensor.value), tensor.stored.moved).bytes.span);
    }
    for (const ProgramPass& pass : program_.passes) {
      Dispatch dispatch{pass.compiled.handle, pass.grid_x, pass.grid_y, {}, {}, program_.limits.page_bytes};
      for (const int tensor : pass.tensors) {
        // A device may drop a write past its binding, and the guard is there to catch one.
        dispatch.bindings.push_back(on_device(program_.tensors[tensor]));
        dispatch.bindings.back().size += program_.tensors[tensor].guard_bytes;
      }
      for (const Slot& slot : pass.source.slots) dispatch.writes.push_back(slot.writes);
      dispatches_.push_back(std::move(dispatch));
    }
  }

  std::vector<std::string> notices() const override { return device_->notices(); }

  RunTimes run(bool time_each) override {
    std::unique_ptr<Sequence>& sequence = time_each ? timed_ : uninstrumented_;
    if (!sequence) sequence = device_->record(dispatches_, time_each);
    return sequence->run();
  }

  // Work is submitted only when bytes must be read before a later pass overwrites them.
  RunTimes observe(std::span<const Probe> probes, const Observer& observer) override {
    if (partials_ < 0) partials_ = device_->allocate(kPartialsBytes);
    const bool timed = std::ranges::none_of(probes, &Probe::wants_bytes);
    RunTimes times;
    Batch batch;
    size_t next = 0;
    const auto look = [&](int step, bool after) {
      for (; next < probes.size() && probes[next].step == step && probes[next].after == after; ++next) {
        add_stats(batch, next, program_.tensors[probes[next].tensor]);
        if (!probes[next].wants_bytes && batch.partials_bytes < kPartialsBytes / 2) continue;
        submit(std::exchange(batch, {}), observer, times);
        if (probes[next].wants_bytes)
          read_pieces(program_.tensors[probes[next].tensor], [&](ByteSpan piece) { observer.bytes(next, piece); });
      }
    };
    for (int step = 0; step < std::ssize(dispatches_); ++step) {
      look(step, false);
      if (timed) batch.passes.push_back(batch.dispatches.size());
      batch.dispatches.push_back(dispatches_[step]);
      look(step, true);
    }
    submit(batch, observer, times);
    return times;
  }

  void run_steps(int first, int end) override {
    if (first < end) device_->record(std::span(dispatches_).subspan(first, end - first), false)->run();
  }

  Figures count_step(int step) override { return device_->count(dispatches_[step]); }

  std::vector<std::byte> read_range(const BufferRange& range) override {
    return read_whole({buffers_[range.buffer], range.offset, range.size});
  }

  void write_range(const BufferRange& range, ByteSpan bytes) override {
    device_->write(buffers_[range.buffer], range.offset, bytes);
  }

 private:
  struct Pending {
    size_t probe;
    const ProgramTensor* tensor;
    std::vector<BufferRange> partials;  // for each page
  };

  struct Batch {
    std::vector<Dispatch> dispatches;
    std::vector<size_t> passes;  // which of the dispatches are the program's own, to be timed
    std::vector<Pending> pending;
    int64_t partials_bytes = 0;
  };

  BufferRange on_device(const ProgramTensor& tensor) const {
    return {buffers_[tensor.range.buffer], tensor.range.offset, tensor.range.size};
  }

  // In the model's order, which for a moved tensor takes all of it at once.
  void read_pieces(const ProgramTensor& tensor, const ByteSink& sink) {
    const Stored& stored = tensor.stored;
    if (!stored.moved) return device_->read(on_device(tensor), sink);
    const Tensor whole =
        in_model_order(tensor_from_bytes(stored.dtype, stored.shape, read_whole(on_device(tensor))), stored.moved);
    for (int64_t start = 0; start < tensor.range.size; start += kPieceBytes)
      sink(whole.bytes.span.subspan(start, std::min(kPieceBytes, tensor.range.size - start)));
  }

  std::vector<std::byte> read_whole(const BufferRange& range) {
    std::vector<std::byte> bytes;
    bytes.reserve(range.size);
    device_->read(range, [&](ByteSpan piece) { bytes.insert(bytes.end(), piece.begin(), piece.end()); });
    return bytes;
  }

  // Kernels that differ in comments alone, as those of repeated layers do, are compiled once.
  void compile_kernels(const Progress& progress) {
    std::map<std::string, std::vector<ProgramPass*>> by_code;
    for (ProgramPass& pass : program_.passes) by_code[without_comments(pass.source.text)].push_back(&pass);
    std::vector<std::vector<ProgramPass*>> jobs;
    jobs.reserve(by_code.size());
    for (auto& entry : by_code) jobs.push_back(std::move(entry.second));

    const auto compile = [&](size_t job) {
      const CompiledKernel compiled = device_->compile(jobs[job][0]->source);
      for (ProgramPass* pass : jobs[job]) pass->compiled = compiled;
    };
    in_parallel(jobs.size(), compile, "Compiling kernels", progress);
  }

  void add_stats(Batch& batch, size_t probe, const ProgramTensor& tensor) {
    Pending pending{probe, &tensor, {}};
    for (Dispatch& dispatch : tensor.stored.moved ? moved_stats_dispatches(tensor) : stats_dispatches(tensor)) {
      const BufferRange partials{partials_, batch.partials_bytes,
                                 dispatch.grid_x * static_cast<int64_t>(sizeof(WorkgroupStats))};
      dispatch.bindings.push_back(partials);
      batch.dispatches.push_back(std::move(dispatch));
      batch.partials_bytes += round_up(partials.size, kBlockAlignment);
      pending.partials.push_back(partials);
    }
    batch.pending.push_back(std::move(pending));
  }

  // Each lacks only the binding of its partials.
  std::vector<Dispatch> stats_dispatches(const ProgramTensor& tensor) {
    const DType dtype = tensor.stored.dtype;
    const Limits& limits = program_.limits;
    if (!stats_kernels_.contains(dtype))
      stats_kernels_[dtype] = device_->compile(stats_kernel(dtype, device_->target())).handle;
    const BufferRange whole = on_device(tensor);
    // The kernel counts a page's elements in 32 bits.
    const int64_t page_bytes = std::min<int64_t>(limits.page_bytes, 1 << 30);
    std::vector<Dispatch> dispatches;
    for (int64_t start = 0; start < whole.size; start += page_bytes) {
      const int64_t size = std::min(page_bytes, whole.size - start);
      const int64_t count =
          std::min(size * 8 / bits_of(dtype), element_count(tensor.stored.shape) - start * 8 / bits_of(dtype));
      const int64_t workgroups = stats_workgroups(size, limits);
      dispatches.push_back(
          {stats_kernels_[dtype],
           workgroups,
           1,
           {{whole.buffer, whole.offset + start, round_up(size, 16)}},
           {static_cast<uint32_t>(count), static_cast<uint32_t>(start / 4), static_cast<uint32_t>(workgroups)}});
    }
    return dispatches;
  }

  std::vector<Dispatch> moved_stats_dispatches(const ProgramTensor& tensor) {
    const DType dtype = tensor.stored.dtype;
    const Rows rows = tensor.stored.moved.value_or(Rows{});
    const Limits& limits = program_.limits;
    BufferRange whole = on_device(tensor);
    whole.size = round_up(whole.size, 4);
    const std::pair key(dtype, limits.pages(whole.size));
    if (!moved_stats_kernels_.contains(key)) {
      Target target = device_->target();
      target.limits = limits;
      moved_stats_kernels_[key] = device_->compile(moved_stats_kernel(dtype, key.second, target)).handle;
    }
    Dispatch dispatch{moved_stats_kernels_[key], moved_stats_workgroups(dtype, rows, limits), 1, {whole}};
    for (const int64_t argument : {rows.count() * rows.length, int64_t{0}, dispatch.grid_x, rows.length, rows.inner})
      dispatch.arguments.push_back(static_cast<uint32_t>(argument));
    dispatch.page_bytes = limits.page_bytes;
    return {dispatch};
  }

  // The batch's times go on from the last one's, leaving out what the host did in between.
  void submit(const Batch& batch, const Observer& observer, RunTimes& times) {
    if (batch.dispatches.empty()) return;
    const RunTimes ran = device_->record(batch.dispatches, !batch.passes.empty())->run();
    for (const size_t index : batch.passes)
      times.passes.push_back({times.duration_ns + ran.passes[index].start_ns, ran.passes[index].duration_ns});
    times.duration_ns += ran.duration_ns;

    const std::vector<std::byte> bytes = read_whole({partials_, 0, batch.partials_bytes});
    for (const Pending& pending : batch.pending) {
      std::vector<WorkgroupStats> partials;
      for (const BufferRange& range : pending.partials) {
        const size_t first = partials.size();
        partials.resize(first + range.size / sizeof(WorkgroupStats));
        std::memcpy(&partials[first], &bytes[range.offset], range.size);
      }
      observer.stats(pending.probe,
                     add_up(partials, pending.tensor->stored.dtype, element_count(pending.tensor->stored.shape)));
    }
  }

  std::shared_ptr<Device> device_;
  std::vector<int> buffers_;
  std::vector<Dispatch> dispatches_;
  std::unique_ptr<Sequence> uninstrumented_;
  std::unique_ptr<Sequence> timed_;
  int partials_ = -1;
  std::map<DType, int> stats_kernels_;
  std::map<std::pair<DType, int64_t>, int> moved_stats_kernels_;  // by type and number of pages
};

}  // namespace

std::unique_ptr<Runner> make_gpu_runner(Program program, std::shared_ptr<Device> device, const Progress& progress) {
  require_memory(program, device->info());
  return std::make_unique<GpuRunner>(std::move(program), std::move(device), progress);
}

}  // namespace wg
