#include "capture/sources/import/snapshot_reader.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "capture/sources/import/pickle.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

class SnapshotBuilder : public PickleBuilder {
 public:
  enum Built : uint8_t {
    OneFrame = PickleValue::FirstBuilt,
    Frames,
    Entry,
    Entries,
    Traces,
    Block,
    Blocks,
    Segment,
    Segments,
    Whole
  };

  SnapshotBuilder(const std::string& path, MemorySnapshot& snapshot) : path_(path), snapshot_(snapshot) {
    for (const std::string_view word : kWords) intern(word);
  }

  int64_t text(std::string_view text) override { return intern(text); }

  PickleValue list(std::span<const PickleValue> items) override {
    if (items.empty()) return {Frames, 0};
    const auto all_are = [&](uint8_t type) {
      return std::ranges::count(items, type, &PickleValue::type) == std::ssize(items);
    };
    if (all_are(OneFrame)) return add_stack(items);
    // A pool's id is a pair, and that of the common pool is zeros.
    if (items.size() == 2 && all_are(PickleValue::Integer))
      return {PickleValue::Integer, items[0].number != 0 || items[1].number != 0 ? 1 : 0};
    if (all_are(Segment)) return {Segments};
    if (all_are(Block)) return add_range(Blocks, items);
    if (all_are(Entry)) return add_range(Entries, items);
    if (std::ranges::count(items, uint8_t{Entries}, &PickleValue::type) == 0) return {};
    snapshot_.traces.clear();
    for (const PickleValue& device : items)
      snapshot_.traces.push_back(device.type == Entries ? ranges_[device.number] : MemorySnapshot::Trace());
    return {Traces};
  }

  PickleValue dictionary(std::span<const PickleValue> items) override {
    fields_.fill({});
    for (size_t i = 0; i < items.size(); i += 2) {
      if (items[i].type == PickleValue::Text && items[i].number < kKeyCount) fields_[items[i].number] = items[i + 1];
    }
    if (has(Filename, PickleValue::Text) && has(Name, PickleValue::Text)) return add_frame();
    if (has(ActionKey, PickleValue::Text)) return add_entry();
    if (has(State, PickleValue::Text) && has(Size, PickleValue::Integer)) return add_block();
    if (has(TotalSize, PickleValue::Integer) && has(BlocksKey, Blocks)) return add_segment();
    const bool has_no_segments = has(SegmentsKey, Frames) && fields_[SegmentsKey].number == 0;
    return has(SegmentsKey, Segments) || has_no_segments ? PickleValue{Whole} : PickleValue();
  }

 private:
  // The first texts, so that their numbers are known: the keys, a state, and the actions in the order of their enum.
  enum Word {
    Filename,
    Name,
    Line,
    ActionKey,
    Addr,
    Size,
    TimeUs,
    DeviceFree,
    FramesKey,
    State,
    Address,
    TotalSize,
    Device,
    IsExpandable,
    PoolId,
    BlocksKey,
    SegmentsKey,
    ActiveAllocated,
    FirstAction
  };
  static constexpr int64_t kKeyCount = ActiveAllocated;
  static constexpr auto kWords = std::to_array<std::string_view>({"filename",
                                                                  "name",
                                                                  "line",
                                                                  "action",
                                                                  "addr",
                                                                  "size",
                                                                  "time_us",
                                                                  "device_free",
                                                                  "frames",
                                                                  "state",
                                                                  "address",
                                                                  "total_size",
                                                                  "device",
                                                                  "is_expandable",
                                                                  "segment_pool_id",
                                                                  "blocks",
                                                                  "segments",
                                                                  "active_allocated",
                                                                  "alloc",
                                                                  "free_requested",
                                                                  "free_completed",
                                                                  "segment_alloc",
                                                                  "segment_free",
                                                                  "segment_map",
                                                                  "segment_unmap",
                                                                  "oom"});

  int64_t intern(std::string_view text) {
    if (const auto known = text_numbers_.find(text); known != text_numbers_.end()) return known->second;
    const int64_t number = std::ssize(texts_);
    text_numbers_.emplace(texts_.emplace_back(text), number);
    return number;
  }

  bool has(Word key, uint8_t type) const { return fields_[key].type == type; }
  uint32_t stack() const { return has(FramesKey, Frames) ? static_cast<uint32_t>(fields_[FramesKey].number) : 0; }
  // 0 where it is missing.
  int64_t quantity(Word key, int bits) const {
    const int64_t number = has(key, PickleValue::Integer) ? fields_[key].number : 0;
    if (number < 0 || number >> bits != 0)
      throw bad_input("{} holds an impossible \"{}\": {}", path_, kWords[key], number);
    return number;
  }

  PickleValue add_frame() {
    const int64_t line = has(Line, PickleValue::Integer) ? std::max<int64_t>(fields_[Line].number, 0) : 0;
    const auto [known, is_new] =
        frame_numbers_.try_emplace({fields_[Filename].number, line, fields_[Name].number}, snapshot_.frames.size());
    if (is_new) {
      const std::string& file = texts_[fields_[Filename].number];
      const std::string& function = texts_[fields_[Name].number];
      constexpr size_t kMostLetters = 4096;
      snapshot_.frames.push_back({file.substr(0, kMostLetters), line, function.substr(0, kMostLetters)});
    }
    return {OneFrame, known->second};
  }

  PickleValue add_stack(std::span<const PickleValue> items) {
    spare_stack_.clear();
    for (const PickleValue& frame : items) spare_stack_.push_back(static_cast<uint32_t>(frame.number));
    const auto bytes_of = [](const std::vector<uint32_t>& stack) { return as_text(std::as_bytes(std::span(stack))); };
    if (const auto known = stack_numbers_.find(bytes_of(spare_stack_)); known != stack_numbers_.end())
      return {Frames, known->second};
    const int64_t number = std::ssize(snapshot_.stacks);
    stack_numbers_.emplace(bytes_of(snapshot_.stacks.emplace_back(spare_stack_)), number);
    return {Frames, number};
  }

  // A list's entries or blocks are all new, and so follow one another.
  PickleValue add_range(Built type, std::span<const PickleValue> items) {
    for (size_t i = 1; i < items.size(); ++i) {
      if (items[i].number != items[i - 1].number + 1) throw bad_input("{} lists one block or entry twice", path_);
    }
    const auto first = static_cast<size_t>(items.front().number);
    if (first < std::exchange(type == Blocks ? listed_blocks_ : listed_entries_, first + items.size()))
      throw bad_input("{} lists one block or entry twice", path_);
    ranges_.push_back({first, first + items.size()});
    return {type, std::ssize(ranges_) - 1};
  }

  PickleValue add_entry() {
    using Action = MemorySnapshot::Action;
    const int64_t word = fields_[ActionKey].number;
    const Action action =
        word >= FirstAction && word < std::ssize(kWords) ? static_cast<Action>(word - FirstAction) : Action::Other;
    const bool is_refusal = action == Action::OutOfMemory;
    if (action == Action::Other) {
      snapshot_.entries.emplace_back();
    } else {
      snapshot_.entries.push_back({quantity(is_refusal ? DeviceFree : Addr, 60), quantity(Size, is_refusal ? 63 : 43),
                                   quantity(TimeUs, 51), stack(), action});
    }
    return {Entry, std::ssize(snapshot_.entries) - 1};
  }

  PickleValue add_block() {
    blocks_.push_back({0, quantity(Size, 43), stack(), fields_[State].number == ActiveAllocated});
    return {Block, std::ssize(blocks_) - 1};
  }

  // Older versions give blocks no address, but a segment's blocks leave no room between them.
  PickleValue add_segment() {
    MemorySnapshot::Segment segment{quantity(Device, 10),           quantity(Address, 60),
                                    quantity(TotalSize, 43),        stack(),
                                    quantity(IsExpandable, 1) != 0, quantity(PoolId, 63) != 0};
    const auto [begin, end] = std::exchange(ranges_[fields_[BlocksKey].number], {});
    int64_t offset = 0;
    for (MemorySnapshot::Block block : std::span(blocks_).subspan(begin, end - begin)) {
      block.address = segment.address + offset;
      if ((offset += block.size) > segment.size) throw bad_input("{} holds a segment whose blocks overrun it", path_);
      if (block.is_allocated) segment.blocks.push_back(block);
    }
    snapshot_.segments.push_back(std::move(segment));
    return {Segment};
  }

  const std::string& path_;
  MemorySnapshot& snapshot_;
  std::array<PickleValue, kKeyCount> fields_;  // Of the dictionary at hand.
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, int64_t> text_numbers_;
  std::map<std::array<int64_t, 3>, int64_t> frame_numbers_;
  std::unordered_map<std::string_view, int64_t> stack_numbers_;  // By the bytes of the snapshot's own vectors.
  std::vector<uint32_t> spare_stack_;
  std::vector<MemorySnapshot::Block> blocks_;
  std::vector<MemorySnapshot::Trace> ranges_;
  size_t listed_blocks_ = 0;
  size_t listed_entries_ = 0;
};

}  // namespace

MemorySnapshot read_memory_snapshot(const std::string& path, const Progress& progress) {
  MemorySnapshot snapshot;
  SnapshotBuilder builder(path, snapshot);
  const PickleValue whole = read_pickle(path, builder, progress);
  // torch.cuda.memory_snapshot() gives the segments alone.
  if (whole.type != SnapshotBuilder::Whole && whole.type != SnapshotBuilder::Segments)
    throw bad_input("{} is a pickle, but no memory snapshot of PyTorch's: it has no \"segments\"", path);
  for (size_t end = 0; const MemorySnapshot::Trace& trace : snapshot.traces) {
    if (trace.end > 0 && trace.begin < std::exchange(end, trace.end)) throw bad_input("{} lists one trace twice", path);
  }
  return snapshot;
}

}  // namespace wg::capture
