// Reads a capture, which may be untrusted, and never changes what it holds.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "capture/store/records.h"

namespace wg::capture {

class Database;

// A slot of a launch that is bound to some tensor.
struct TensorUse {
  Id launch = 0;
  int64_t slot = 0;
  bool written = false;
};

// Any number of threads can use one reader at once: share it as a std::shared_ptr<const Reader>.
class Reader {
 public:
  // Refuses a file that is no capture, is damaged, or has a newer format. Of a live writer, it sees the last commit.
  // An older format is migrated into a temporary copy.
  explicit Reader(const std::string& path);
  // The exception: it serves one thread, and scans faster.
  struct Unshared {};
  Reader(const std::string& path, Unshared /*tag*/);
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader();
  // For two unshared readers of one file. Each reads half of the run's passes, at the same time, and from then on both
  // scan a quick copy of them.
  static void share_passes(Reader& one, Reader& other, Id run, const std::function<void()>& on_block);

  // The description of the program is loaded and checked on opening, so this part never waits for the disk.
  const std::string& path() const;
  const std::vector<std::pair<std::string, std::string>>& info() const;
  std::string info(std::string_view key) const;  // Empty where it is not set.
  bool complete() const { return info("complete") == "1"; }
  const std::vector<std::string>& notices() const;
  const std::vector<Loss>& losses() const;

  // In order of id: element i has the id i + 1.
  const std::vector<Process>& processes() const;
  const std::vector<ProcessDevice>& devices() const;
  const std::vector<Node>& nodes() const;
  const std::vector<Group>& groups() const;
  const std::vector<Kernel>& kernels() const;
  const std::vector<PlannedTensor>& tensors() const;
  const std::vector<Launch>& launches() const;
  const std::vector<Run>& runs() const;
  // By number. Empty where the capture names none.
  const std::vector<Queue>& queues() const;

  // Each throws on an unknown id. A launch always has a group and a kernel.
  const Node& node(Id id) const;
  const Group& group(Id id) const;
  const Kernel& kernel(Id id) const;
  const PlannedTensor& tensor(Id id) const;
  const Launch& launch(Id id) const;
  const Run& run(Id id) const;

  const PlannedTensor* find_tensor(std::string_view name) const;
  // Null unless the tensor holds codes.
  const Quantisation* quantisation(Id tensor) const;
  // Its writers and readers, in order of launch.
  const std::vector<TensorUse>& uses(Id tensor) const;

  // The rest reads the file.
  Pass pass(Id id) const;
  // From one id to another, both included.
  std::vector<Pass> passes(Id first, Id last) const;
  // Passes, events and labels.
  int64_t timed_record_count() const;
  // In order of id.
  void for_each_pass(Id run, const std::function<void(const Pass&)>& visit) const;
  void for_each_label(Id run, const std::function<void(const Label&)>& visit) const;
  // In order of id, which need not be that of time.
  void for_each_event(Id run, const std::function<void(const Event&)>& visit) const;
  Scope scope(Id id) const;
  bool has_scopes(ScopeKind kind) const;
  Stack stack(Id id) const;
  Arguments arguments(const Pass& pass) const;
  // In order of slot. A binding's buffer or tensor may be 0.
  std::vector<Binding> bindings(const Pass& pass) const;
  std::optional<Binding> binding(const Pass& pass, int64_t slot) const;
  // Its passes all have the same slots and planned tensors, but may have other buffers and ranges.
  std::vector<Binding> bindings(const Launch& launch) const;
  std::optional<Binding> binding(const Launch& launch, int64_t slot) const;
  Buffer buffer(Id id) const;
  bool has_buffers() const;
  // In order of id.
  void for_each_buffer(const std::function<void(const Buffer&)>& visit) const;
  // The words that Writer::set_command was given, or none.
  std::vector<std::string> command(std::string_view key) const;
  // What the pass changed at the slot, in order. Many small ranges are merged, so one may hold unchanged bytes.
  std::vector<ByteRange> changes(Id pass, int64_t slot) const;
  // In the order in which the compiler made them.
  std::vector<Code> code(Id kernel) const;
  // Empty where the capture does not say what the group computes. Its nodes and tensors exist; the rest is unchecked.
  std::vector<Term> definition(Id group) const;

  // The pass's own snapshots, or else those of its step in the values run. In order of slot, then moment.
  std::vector<Snapshot> snapshots(Id pass) const;
  // What the slot held at that moment. A slot that the pass only reads holds the same at both.
  std::optional<Snapshot> snapshot(Id pass, int64_t slot, Moment moment) const;
  // The tensor as its last writer left it, or else as its first reader saw it.
  std::optional<Snapshot> tensor_snapshot(Id tensor) const;
  bool has_snapshots() const;
  Value value(Id id) const;

  // The stored faults, warnings and notes, earliest first. Some may be a stale cache: users are shown list_faults().
  std::vector<Fault> faults() const;
  // In order of pass.
  std::vector<Comparison> comparisons() const;

  // Fills `out` from the value's bytes, touching only the chunks that the range covers.
  void read_bytes(const Value& value, int64_t offset, std::span<std::byte> out) const;

  // Reads that start and end on multiples of this decode each chunk once.
  static constexpr int64_t kChunkSize = int64_t{1} << 20;

  // For the store's other readers: a connection to what this one reads.
  std::shared_ptr<const Database> connect() const;

 private:
  std::vector<Binding> binding_list(Id list) const;

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace wg::capture
