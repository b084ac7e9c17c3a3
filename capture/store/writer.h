// Writes a capture, committing as it goes.
#pragma once

#include <memory>

#include "capture/store/paths.h"
#include "capture/store/records.h"

namespace wg::capture {

class Database;
struct MemoryOrder;

struct TunedGroup;

// For one thread. Without finish(), the destructor keeps all that was added, in a capture marked incomplete.
class Writer {
 public:
  // Over an existing file, `force` writes NAME.partial.wgcap, which finish() moves into place.
  explicit Writer(const std::string& path, bool force = false);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  // The file that is being written.
  const std::string& current_path() const;

  // False once a failed write has been rolled back.
  bool is_usable() const;

  // Sources set "source", "device" and "command", and "model", "api" and "precision" where they apply.
  void set_info(std::string_view key, std::string_view value);
  void add_notice(std::string_view text);
  // Losses of the same kind and detail add up.
  void add_loss(const Loss& loss);
  // Keeps the words of a command line, and sets the info of that key to them as a shell would take them.
  void set_command(std::string_view key, const std::vector<std::string>& words);

  Id add_process(const Process& process);
  Id add_device(const ProcessDevice& device);
  int64_t add_queue(const Queue& queue);

  // Equal records of these kinds get the same id, unless very many others came between. An empty one gets 0.
  Id add_scope(const Scope& scope);
  Id add_stack(const Stack& stack);
  Id add_arguments(const Arguments& arguments);
  Id add_bindings(const std::vector<Binding>& bindings);
  std::vector<Binding> bindings(Id list) const;
  std::string argument_bytes(Id list) const;

  Id add_node(const Node& node);
  Id add_group(const Group& group);
  Id add_kernel(const Kernel& kernel);
  void add_code(Id kernel, const Code& code);
  Id add_buffer(const Buffer& buffer);
  Id add_tensor(const PlannedTensor& tensor);
  void add_memory_order(Id tensor, const MemoryOrder& order);
  void add_quantisation(const Quantisation& quantisation);
  void add_definition(Id group, const std::vector<Term>& terms);
  void add_tuning(const TunedGroup& tuning);
  Id add_launch(const Launch& launch);

  Id add_run(RunKind kind, int64_t duration_ns);
  void set_run_duration(Id run, int64_t duration_ns);
  // The passes of a values run are marked as disturbed.
  // `call` is the host's call that launched it, with its correlation. It is read as any event, but takes less room.
  Id add_pass(const Pass& pass, const Event* call = nullptr);
  void add_label(const Label& label);
  void add_event(const Event& event);
  void add_counter(Id pass, std::string_view name, double value);

  // A value has bytes once all of them have been appended, in pieces of any size. One value takes bytes at a time:
  // appending to another drops an unfinished one's.
  Id add_value(const Value& value);
  void append_bytes(Id value, ByteSpan piece);
  // add_value and append_bytes, with the statistics computed here.
  Id add_value(const Tensor& tensor, bool keep_bytes = true);
  void add_snapshot(Id pass, int64_t slot, Moment moment, Id value);
  // Bytes that the pass changed, from the start of the binding.
  void add_change(Id pass, int64_t slot, const ByteRange& range);

  // A source that has looked for faults sets the info "examined" once it has added them all: to "reference" if it
  // compared the passes with one, else to "values".
  void add_fault(const Fault& fault);
  void add_comparison(const Comparison& comparison);

  // Makes all that was added survive a kill. Adding records also does so, a few times a second.
  void commit();
  // From here on, large transactions go straight into the file while nobody reads it, which spares writing them twice.
  // They still survive a kill, but a reader that comes has to wait for the next commit.
  void expect_bulk_data();
  // Removes all but the info and the commands, and ids count from 1 again. Until the next commit(), which nothing else
  // then causes, a reader or a kill still finds the old contents.
  void restart();
  // Whether another process of Warpglass's has it open.
  bool is_being_read() const;
  // Closes the capture and, if it is complete, moves it into place. Nothing can be added afterwards.
  void finish(bool complete = true);

  // For the store's other writers: the database, at a moment between two records.
  Database& next_record();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace wg::capture
