#include "capture/sources/import/memory_snapshot.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "capture/sources/import/pickle.h"
#include "capture/sources/import/snapshot_reader.h"
#include "capture/store/allocation_log.h"
#include "capture/store/writer.h"
#include "engine/base/error.h"
#include "engine/base/gzip.h"

namespace wg::capture {
namespace {

using SnapshotAction = MemorySnapshot::Action;

// With stacks="all", frames of C++ and of the interpreter stand between Python's.
bool is_python_frame(const Frame& frame) {
  return frame.file.ends_with(".py") || frame.file.starts_with('<') || frame.file.ends_with(".ipynb");
}

class SnapshotOrigins {
 public:
  SnapshotOrigins(const MemorySnapshot& snapshot, Writer& writer)
      : snapshot_(snapshot),
        writer_(writer),
        has_python_(std::ranges::any_of(snapshot.frames, is_python_frame)),
        written_(snapshot.stacks.size(), -1) {
    std::vector<bool> makes_workspace;
    for (const Frame& frame : snapshot.frames) {
      makes_workspace.push_back(frame.function.starts_with("at::cuda::getCurrentCUDABlasHandle") ||
                                frame.function.starts_with("at::cuda::getCUDABlasLtWorkspace"));
    }
    for (const std::vector<uint32_t>& stack : snapshot.stacks)
      is_workspace_.push_back(
          std::ranges::any_of(stack, [&](uint32_t place) -> bool { return makes_workspace[place]; }));
  }

  Id stack(uint32_t number) {
    Id& id = written_[number];
    if (id >= 0) return id;
    Stack frames;
    for (const uint32_t place : snapshot_.stacks[number]) {
      if (!has_python_ || is_python_frame(snapshot_.frames[place])) frames.push_back(snapshot_.frames[place]);
    }
    return id = writer_.add_stack(frames);
  }

  // Of what was traced. Only the autograd engine's threads allocate without Python.
  Id scope(uint32_t number) {
    if (!has_python_ || stack(number) != 0) return 0;
    if (backward_ == 0) backward_ = writer_.add_scope({.name = "backward"});
    return backward_;
  }

  // Only frames of C++ show it.
  bool is_blas_workspace(uint32_t number) const { return is_workspace_[number]; }

 private:
  const MemorySnapshot& snapshot_;
  Writer& writer_;
  bool has_python_;
  std::vector<Id> written_;
  std::vector<bool> is_workspace_;
  Id backward_ = 0;
};

struct SnapshotSpan {
  int64_t size = 0;
  uint32_t stack = 0;
  bool is_expandable = false;
};
using SnapshotSpans = std::map<int64_t, SnapshotSpan>;  // By address.

// Returns what is left of those that lay partly in the range.
SnapshotSpans cut_spans(SnapshotSpans& spans, int64_t address, int64_t size) {
  SnapshotSpans rests;
  auto span = spans.upper_bound(address);
  if (span != spans.begin() && std::prev(span)->first + std::prev(span)->second.size > address) --span;
  for (; span != spans.end() && span->first < address + size; span = spans.erase(span)) {
    const auto& [start, cut] = *span;
    const int64_t beyond = start + cut.size - (address + size);
    if (start < address) rests[start] = {address - start, cut.stack, cut.is_expandable};
    if (beyond > 0) rests[address + size] = {beyond, cut.stack, cut.is_expandable};
  }
  spans.insert(rests.begin(), rests.end());
  return rests;
}

int64_t rounded_block_size(int64_t asked) {
  constexpr int64_t kGrain = 512;
  return std::max<int64_t>((asked + kGrain - 1) / kGrain, 1) * kGrain;
}

// Writes one device's allocations.
class SnapshotReplay {
 public:
  SnapshotReplay(const MemorySnapshot& snapshot, size_t ordinal, Id device, SnapshotOrigins& origins, Writer& writer)
      : snapshot_(snapshot), ordinal_(ordinal), device_(device), origins_(origins), writer_(writer), log_(writer) {}

  // Returns whether blocks or segments are older than the trace.
  bool write(int64_t origin_us, const Progress& progress) {
    constexpr size_t kPerFlush = 65536;
    const MemorySnapshot::Trace trace =
        ordinal_ < snapshot_.traces.size() ? snapshot_.traces[ordinal_] : MemorySnapshot::Trace();
    const SnapshotSpans earlier = rewind(trace);
    // A segment was made for a block, though that may have been freed.
    const bool is_history_cut = !earlier.empty() || !segments_.empty();
    for (const auto& [address, segment] : segments_) write_segment(address, segment);
    for (const auto& [address, block] : earlier) write_block(address, block.size, block.stack, 0);
    for (size_t place = trace.begin; place < trace.end; ++place) {
      const MemorySnapshot::Entry& entry = snapshot_.entries[place];
      now_ns_ = std::max(now_ns_, (entry.time_us - origin_us) * 1000);
      take(entry);
      if (place % kPerFlush != 0) continue;
      log_.flush();
      progress("Writing allocations", static_cast<int64_t>(place), std::ssize(snapshot_.entries));
    }
    log_.flush();
    return is_history_cut;
  }

 private:
  // The trace has only the last entries, so the state before them comes from the final one. Returns its blocks.
  SnapshotSpans rewind(const MemorySnapshot::Trace& trace) {
    SnapshotSpans blocks;
    for (const MemorySnapshot::Segment& segment : snapshot_.segments) {
      if (segment.device != static_cast<int64_t>(ordinal_)) continue;
      segments_[segment.address] = {segment.size, segment.stack, segment.is_expandable};
      if (segment.is_of_graph) graph_segments_[segment.address] = segment.size;
      for (const MemorySnapshot::Block& block : segment.blocks) blocks[block.address] = {block.size, block.stack};
    }
    for (size_t place = trace.end; place-- > trace.begin;) {
      const MemorySnapshot::Entry& entry = snapshot_.entries[place];
      switch (entry.action) {
        case SnapshotAction::Allocate: blocks.erase(entry.address); break;
        case SnapshotAction::Free: blocks[entry.address] = {rounded_block_size(entry.size)}; break;
        case SnapshotAction::AddSegment:
        case SnapshotAction::Map: cut_spans(segments_, entry.address, entry.size); break;
        case SnapshotAction::FreeSegment:
        case SnapshotAction::Unmap:
          segments_[entry.address] = {entry.size, 0, entry.action == SnapshotAction::Unmap};
          break;
        default: break;
      }
    }
    return blocks;
  }

  void take(const MemorySnapshot::Entry& entry) {
    switch (entry.action) {
      case SnapshotAction::Allocate:
        return write_block(entry.address, block_size(entry), entry.stack, origins_.scope(entry.stack));
      case SnapshotAction::Free: return log_.free(MemoryLevel::Framework, entry.address, 1, now_ns_);
      case SnapshotAction::FreeCompleted: taken_.erase(entry.address); return;
      case SnapshotAction::AddSegment:
      case SnapshotAction::Map:
        release(entry);
        return write_segment(entry.address,
                             segments_[entry.address] = {entry.size, entry.stack, entry.action == SnapshotAction::Map});
      case SnapshotAction::FreeSegment:
      case SnapshotAction::Unmap: return release(entry);
      case SnapshotAction::OutOfMemory:
        return log_.refuse({device_, MemoryLevel::Framework, entry.size, now_ns_, origins_.scope(entry.stack),
                            origins_.stack(entry.stack), Refusal::kUnknown, Refusal::kUnknown, entry.address,
                            Refusal::kUnknown, graph_bytes()});
      case SnapshotAction::Other: return;
    }
  }

  int64_t graph_bytes() const {
    int64_t bytes = 0;
    for (const auto& [address, size] : graph_segments_) bytes += segments_.contains(address) ? size : 0;
    return bytes;
  }

  // The allocator does not split a large block whose rest would be too small for another.
  int64_t block_size(const MemorySnapshot::Entry& entry) const {
    constexpr int64_t kMostSmallBytes = 1 << 20;
    const int64_t size = rounded_block_size(entry.size);
    auto segment = segments_.upper_bound(entry.address);
    if (size <= kMostSmallBytes || segment == segments_.begin() || (--segment)->second.is_expandable) return size;
    const auto next = taken_.upper_bound(entry.address);
    const int64_t end = std::min(segment->first + segment->second.size, next != taken_.end() ? *next : INT64_MAX);
    const int64_t rest = end - entry.address - size;
    return rest > 0 && rest <= kMostSmallBytes ? size + rest : size;
  }

  // A part of what was mapped at once may be unmapped.
  void release(const MemorySnapshot::Entry& entry) {
    const SnapshotSpans rests = cut_spans(segments_, entry.address, entry.size);
    const int64_t first = rests.empty() ? entry.address : std::min(entry.address, rests.begin()->first);
    log_.free(MemoryLevel::Driver, first, entry.address + entry.size - first, now_ns_);
    for (const auto& [address, rest] : rests) write_segment(address, rest);
  }

  void write_segment(int64_t address, const SnapshotSpan& segment) {
    if (segment.is_expandable && expandable_ == 0) expandable_ = writer_.add_buffer({0, "expandable segments", 0});
    log_.allocate({.device = device_,
                   .is_pooled = true,
                   .buffer = segment.is_expandable ? expandable_ : 0,
                   .address = address,
                   .size = segment.size,
                   .start_ns = now_ns_,
                   .stack = origins_.stack(segment.stack)});
  }

  void write_block(int64_t address, int64_t size, uint32_t stack, Id scope) {
    taken_.insert(address);
    log_.allocate({.device = device_,
                   .level = MemoryLevel::Framework,
                   .address = address,
                   .size = size,
                   .start_ns = now_ns_,
                   .scope = scope,
                   .stack = origins_.stack(stack)},
                  origins_.is_blas_workspace(stack) ? "cuBLAS" : "");
  }

  const MemorySnapshot& snapshot_;
  size_t ordinal_;
  Id device_;
  SnapshotOrigins& origins_;
  Writer& writer_;
  AllocationLog log_;
  SnapshotSpans segments_;
  std::map<int64_t, int64_t> graph_segments_;  // The sizes of those that CUDA graphs have at the end, by address.
  std::set<int64_t> taken_;                    // The blocks that are allocated, or wait for another stream.
  Id expandable_ = 0;
  int64_t now_ns_ = 0;
};

}  // namespace

bool may_be_memory_snapshot(const std::string& path) {
  std::error_code failure;
  std::array<char, 8> start{};
  return std::filesystem::is_regular_file(path, failure) && is_pickle({start.data(), GzipReader(path).read(start)});
}

void import_memory_snapshot(const TraceOptions& options, const Progress& progress) {
  check_output_path(options.capture_path, options.force);
  const MemorySnapshot snapshot = read_memory_snapshot(options.trace_path, progress);
  std::set<size_t> ordinals;
  int64_t origin_us = INT64_MAX / 4000;
  for (const MemorySnapshot::Segment& segment : snapshot.segments) ordinals.insert(segment.device);
  for (size_t ordinal = 0; ordinal < snapshot.traces.size(); ++ordinal) {
    for (size_t place = snapshot.traces[ordinal].begin; place < snapshot.traces[ordinal].end; ++place) {
      if (snapshot.entries[place].action == SnapshotAction::Other) continue;
      ordinals.insert(ordinal);
      origin_us = std::min(origin_us, snapshot.entries[place].time_us);
    }
  }
  if (ordinals.empty())
    throw bad_input("{} is a snapshot of a program that had taken no device memory", options.trace_path);

  Writer writer(options.capture_path, options.force);
  writer.set_info("source", "trace");
  writer.set_info("trace", options.trace_path);
  writer.set_info("api", "cuda");
  writer.set_info("device", "");
  writer.set_command("command", options.command);
  writer.add_run(RunKind::Recorded, 0);
  const Id process = writer.add_process({});
  SnapshotOrigins origins(snapshot, writer);
  bool has_earlier_blocks = false;
  for (const size_t ordinal : ordinals) {
    const Id device = writer.add_device({.process = process, .name = "cuda:" + std::to_string(ordinal), .api = "cuda"});
    has_earlier_blocks |= SnapshotReplay(snapshot, ordinal, device, origins, writer)
                              .write(origin_us, naming_capture(progress, writer.current_path()));
  }
  if (has_earlier_blocks) {
    writer.add_loss(
        {"allocations", 1,
         "the snapshot's history does not reach back to the program's start, so an earlier peak is not seen"});
  }
  writer.finish();
}

}  // namespace wg::capture
