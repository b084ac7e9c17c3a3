// Writes a recording operator by operator, with the facts that statistics on a device give: tensors in one pool, no
// changed bytes, and no snapshot of an output's old contents.
#pragma once

#include <algorithm>
#include <cmath>
#include <deque>

#include "capture/store/fact_writer.h"
#include "capture/store/writer.h"
#include "engine/tensor/partial_stats.h"

namespace wg::capture {

using Reals = std::vector<double>;

class MeasuredRecording {
 public:
  struct Array {
    int64_t offset = 0;
    DType dtype = DType::F32;
    Reals elements;
    bool is_fresh = true;
  };
  struct Call {
    std::string name;  // Of the operator, and of the kernel unless that is given.
    std::vector<Array*> inputs;
    int64_t line = 0;
    std::string module;
    bool is_backward = false;
    std::string kernel;
    int64_t queue = 0;
  };

  explicit MeasuredRecording(const std::string& path, bool keeps_bytes = false)
      : writer_(path), keeps_bytes_(keeps_bytes) {
    for (const int64_t pid : {1, 2})
      writer_.add_queue({.name = "stream", .process = writer_.add_process({.pid = pid})});
  }

  // As from torch.empty.
  Array* allocate(const Reals& leftovers, DType dtype = DType::F32) {
    return &arrays_.emplace_back(Array{std::ssize(arrays_) << 16, dtype, leftovers});
  }
  Array* upload(const Reals& elements, DType dtype = DType::F32) {
    Array* array = allocate(elements, dtype);
    array->is_fresh = false;
    transfer({.to_buffer = pool_, .to_offset = array->offset, .size = size_of(*array)});
    return array;
  }
  // The same memory as another type of the same width.
  Array* view_as(const Array* array, DType dtype) {
    Tensor tensor = tensor_from_reals(array->dtype, {std::ssize(array->elements)}, array->elements);
    tensor.dtype = dtype;
    Reals elements(array->elements.size());
    for (int64_t i = 0; i < tensor.count(); ++i) elements[i] = tensor.real(i);
    return &arrays_.emplace_back(Array{array->offset, dtype, elements, false});
  }
  Array* first_of(const Array* array, int64_t count) {
    return &arrays_.emplace_back(
        Array{array->offset, array->dtype, {array->elements.begin(), array->elements.begin() + count}, false});
  }
  void download(const Array* array) {
    transfer({.from_buffer = pool_, .from_offset = array->offset, .size = size_of(*array)});
  }
  Array* clone(const Array* array) {
    Array* copy = allocate(array->elements, array->dtype);
    copy->is_fresh = false;
    transfer({0, false, pool_, copy->offset, pool_, array->offset, size_of(*array)});
    return copy;
  }

  Array* compute(const Call& call, const Reals& result, DType dtype = DType::F32) {
    return compute_into(allocate(result, dtype), call, result);
  }
  // The output is slot 0. It works in place if it is among the inputs.
  Array* compute_into(Array* output, const Call& call, const Reals& result) {
    std::vector<SlotFacts> slots{slot_of(*output, 0, std::ranges::count(call.inputs, output) > 0, true)};
    for (const Array* input : call.inputs) {
      if (input != output) slots.push_back(slot_of(*input, std::ssize(slots), true, false));
    }
    output->elements = result;
    output->is_fresh = false;
    slots[0].after = measure(*output);
    add_pass(call, std::move(slots));
    return output;
  }

  // As cuBLAS splits a product: one kernel sums into a workspace, and a second adds that up.
  Array* compute_in_two(const Call& call, const Reals& result) {
    SlotFacts workspace{.binding = {0, "output", pool_, int64_t{1} << 39, 4096, 0, true},
                        .use = {Access::No, Access::Yes},
                        .is_typed = true,
                        .is_scratch = true};
    add_pass(call, {workspace, slot_of(*call.inputs.at(0), 1, true, false)});
    Array* output = allocate(result);
    SlotFacts sums = slot_of(*output, 0, false, true);
    sums.after = measure(*output);
    output->is_fresh = false;
    workspace.binding = {1, "input", pool_, workspace.binding.offset, workspace.binding.size};
    workspace.use = {Access::Yes, Access::No};
    add_pass(call, {sums, workspace});
    return output;
  }

  void finish(const std::string& exit_status = "0") {
    writer_.set_info("exit_status", exit_status);
    writer_.set_info("snapshots", "all");
    writer_.finish();
  }

 private:
  static int64_t size_of(const Array& array) { return size_in_bytes(array.dtype, std::ssize(array.elements)); }

  void transfer(Transfer transfer) {
    transfer.after_pass = last_pass_;
    FactWriter::add_transfer(writer_.next_record(), transfer);
  }

  std::shared_ptr<const Contents> measure(const Array& array) {
    const Tensor tensor = tensor_from_reals(array.dtype, {std::ssize(array.elements)}, array.elements);
    const PartialStats stats = partial_stats(array.dtype, tensor.bytes.span, 0);
    std::map<Special, SpecialRun> runs;
    const int64_t width = size_in_bytes(array.dtype, 1);
    for (int64_t i = 0; i < tensor.count(); ++i) {
      const double element = tensor.real(i);
      if (std::isfinite(element)) continue;
      const Special kind = std::isnan(element) ? Special::Nan : (element > 0 ? Special::Inf : Special::NegativeInf);
      SpecialRun& run = runs.try_emplace(kind, SpecialRun{kind, array.dtype, i * width}).first->second;
      run.size = (i + 1) * width - run.offset;
      ++run.count;
    }
    Contents contents{{.dtype = array.dtype, .shape = tensor.shape, .stats = stats.finish()}, {}, stats.rms()};
    for (const auto& entry : runs) contents.runs.push_back(entry.second);
    if (keeps_bytes_) {
      contents.value.id = writer_.add_value(tensor);
      FactWriter::add_runs(writer_.next_record(), contents.value.id, contents.runs);
    } else {
      contents.value.id = FactWriter::add_contents(writer_.next_record(), contents);
    }
    return std::make_shared<const Contents>(std::move(contents));
  }

  SlotFacts slot_of(const Array& array, int64_t slot, bool reads, bool writes) {
    const char* role = writes ? (reads ? "inout" : "output") : "input";
    return {.binding = {slot, role, pool_, array.offset, size_of(array), 0, writes},
            .use = {reads ? Access::Yes : Access::No, writes ? Access::Yes : Access::No},
            .is_typed = true,
            .before = reads || !array.is_fresh ? measure(array) : nullptr,
            .is_compared = false,
            .view = TensorView{array.dtype, {std::ssize(array.elements)}, {1}, Certainty::Stated, Certainty::Stated},
            .is_fresh = array.is_fresh};
  }

  void add_pass(const Call& call, std::vector<SlotFacts> slots) {
    const std::string& name = call.kernel.empty() ? call.name : call.kernel;
    Id& launch = launches_[name];
    std::vector<Binding> bindings;
    bindings.reserve(slots.size());
    for (const SlotFacts& slot : slots) bindings.push_back(slot.binding);
    const Id list = writer_.add_bindings(bindings);
    if (launch == 0) {
      launch = writer_.add_launch({.group = writer_.add_group({.name = name}),
                                   .kernel = writer_.add_kernel({.name = name}),
                                   .name = name,
                                   .bindings = list});
    }
    const Id module = call.module.empty()
                          ? 0
                          : writer_.add_scope({.kind = ScopeKind::Module, .name = call.module, .path = call.module});
    Scope scope{.parent = module, .kind = ScopeKind::Operator, .name = call.name, .path = call.module};
    if (call.is_backward) scope.forward = writer_.add_scope(scope);
    last_pass_ =
        writer_.add_pass({.run = run_,
                          .step = last_pass_,
                          .launch = launch,
                          .queue = call.queue,
                          .disturbed = true,
                          .scope = writer_.add_scope(scope),
                          .stack = call.line == 0 ? 0 : writer_.add_stack({{"model.py", call.line, "forward"}}),
                          .bindings = list});
    for (const SlotFacts& slot : slots) {
      if (slot.before) writer_.add_snapshot(last_pass_, slot.binding.slot, Moment::Before, slot.before->value.id);
      if (slot.after) writer_.add_snapshot(last_pass_, slot.binding.slot, Moment::After, slot.after->value.id);
    }
    facts_.add_inspection(writer_.next_record(), {.pass = last_pass_, .slots = std::move(slots)});
  }

  Writer writer_;
  bool keeps_bytes_;
  FactWriter facts_;
  Id run_ = writer_.add_run(RunKind::Recorded, 0);
  Id pool_ = writer_.add_buffer({.name = "pool", .size = int64_t{1} << 40});
  std::deque<Array> arrays_;
  std::map<std::string, Id> launches_;
  Id last_pass_ = 0;
};

}  // namespace wg::capture
