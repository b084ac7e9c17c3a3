// Reads a memory snapshot of PyTorch's CUDA allocator, as torch.cuda.memory._dump_snapshot() writes it.
#pragma once

#include <deque>

#include "capture/store/records.h"
#include "engine/base/progress.h"

namespace wg::capture {

// Stacks are stored once, so this takes a small part of the file's size. A stack of 0 is empty.
struct MemorySnapshot {
  enum class Action : uint8_t {
    Allocate,
    Free,
    FreeCompleted,
    AddSegment,
    FreeSegment,
    Map,
    Unmap,
    OutOfMemory,
    Other
  };
  struct Entry {
    int64_t address = 0;  // At OutOfMemory, the bytes that the device had free.
    int64_t size = 0;     // Of a block, as it was asked for.
    int64_t time_us = 0;
    uint32_t stack = 0;
    Action action = Action::Other;
  };
  struct Block {
    int64_t address = 0;
    int64_t size = 0;
    uint32_t stack = 0;
    bool is_allocated = false;
  };
  // As it was when the snapshot was taken.
  struct Segment {
    int64_t device = 0;
    int64_t address = 0;
    int64_t size = 0;
    uint32_t stack = 0;
    bool is_expandable = false;
    bool is_of_graph = false;  // It lies in a private pool.
    std::vector<Block> blocks;
  };
  // A device's stretch of the entries: the last things that its allocator did.
  struct Trace {
    size_t begin = 0;
    size_t end = 0;
  };

  std::vector<Segment> segments;
  std::deque<Entry> entries;
  std::vector<Trace> traces;  // By device.
  std::vector<Frame> frames;
  std::vector<std::vector<uint32_t>> stacks{1};  // Of places among the frames, the innermost first.
};

MemorySnapshot read_memory_snapshot(const std::string& path, const Progress& progress);

}  // namespace wg::capture
