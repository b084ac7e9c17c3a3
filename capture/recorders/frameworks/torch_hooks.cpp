#include "capture/recorders/frameworks/torch_hooks.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <future>
#include <thread>

#include "capture/recorders/frameworks/early_ranges.h"
#include "capture/recorders/frameworks/forwards.h"
#include "capture/recorders/frameworks/library.h"
#include "capture/recorders/frameworks/modules.h"
#include "capture/recorders/frameworks/thread.h"
#include "capture/recorders/frameworks/torch_pool.h"

namespace wg::frameworks {
namespace {

// at::ObserverContext, which PyTorch deletes after the end callback.
struct Context {
  virtual ~Context() = default;
};

// at::RecordScope
enum RecordScope { kFunction = 0, kBackwardFunction = 1, kUserScope = 7 };

// at::RecordFunctionCallback
struct Callback {
  std::unique_ptr<Context> (*start)(const void* record) = nullptr;
  void (*end)(const void* record, Context* context) = nullptr;
  double probability = 1;
  std::array<bool, 10> scopes{};
  bool needs_inputs = false;
  bool needs_outputs = false;
  std::array<bool, 4> other_needs{};

  Callback only(RecordScope scope) const {
    Callback chosen = *this;
    chosen.scopes[scope] = true;
    return chosen;
  }
};

// Never destroyed, since operators run while the process exits.
struct Torch {
  uint64_t (*add_callback)(Callback) = nullptr;
  const char* (*name_of)(const void* record) = nullptr;
  uint64_t (*this_thread_id)() = nullptr;
  void (*remove_callback)(uint64_t) = nullptr;

  std::optional<TorchLayout> layout;
  TorchListener listener;

  std::mutex switching;
  std::vector<uint64_t> operator_callbacks;
  bool follows_operators = true;
  bool is_attached = false;
};
Torch* const torch = new Torch;

std::atomic<bool> is_claimed = false;
// A forked child, such as a data loader's, inherits the callbacks but cannot use the GPU.
bool is_forked = false;

// Nothing may be thrown into PyTorch. What can fail here is memory, and then the operator goes without a scope.
template <typename Work>
void guarded(Work work) {
  try {
    if (!is_forked) work(Thread::current());
  } catch (const std::exception&) {
  }
}

// Views and allocations are many of a training step's operators.
bool launches_nothing(std::string_view name) {
  constexpr std::string_view kPrefix = "aten::";
  if (name.starts_with(kPrefix)) name.remove_prefix(kPrefix.size());
  // Spelled out, each comparison is a few instructions.
  return name == "as_strided" || name == "transpose" || name == "t" || name == "view" || name == "empty" ||
         name == "empty_strided" || name == "empty_like" || name == "slice" || name == "narrow" || name == "select" ||
         name == "expand" || name == "detach" || name == "_unsafe_view" || name == "_reshape_alias" ||
         name == "result_type" || name == "unsqueeze" || name == "permute" || name == "resolve_conj";
}

// Strides, paddings and a causal mask decide how much these compute.
bool needs_values(std::string_view name) {
  return name.find("conv") != name.npos || name.find("attention") != name.npos;
}

// The operator of torch.distributed that this thread is in.
thread_local const void* collective_record = nullptr;

std::unique_ptr<Context> on_operator_start(const void* record) {
  guarded([&](Thread& thread) {
    const std::string_view name = torch->name_of(record);
    if (name.starts_with("c10d::") && torch->listener.on_collective != nullptr && collective_record == nullptr) {
      collective_record = record;
      torch->listener.on_collective(name, true);
    }
    const int64_t sequence_number = torch->layout ? sequence_number_of(record, *torch->layout) : -1;
    const bool may_launch = !launches_nothing(name);
    if (may_launch && torch->listener.on_operator_start != nullptr && torch->layout)
      torch->listener.on_operator_start(record, name, *torch->layout);
    if (torch->layout) note_gradient(thread, record, name, *torch->layout);
    // A view's backward operator may launch.
    if (sequence_number < 0 && !may_launch) return;
    OpenScope* open = thread.open(record, ScopeKind::Operator, name);
    if (open == nullptr || !torch->layout) return;
    read_inputs(record, *torch->layout, needs_values(name), open->inputs);
    if (sequence_number < 0) return;
    // Operators share a number until one of them makes a node of the autograd graph, so the last one is right.
    Forwards::of_process().put(torch->this_thread_id(), sequence_number, thread.describe_forward());
  });
  return nullptr;
}

Hash forward_of(const void* record, std::string_view name) {
  // Accumulating a parameter's gradient has no number, but the engine runs it straight after the node that fed it.
  thread_local uint64_t thread = 0;
  thread_local int64_t sequence_number = -1;
  if (!name.ends_with("AccumulateGrad")) {
    thread = forward_thread_of(record, *torch->layout);
    sequence_number = sequence_number_of(record, *torch->layout);
  }
  return Forwards::of_process().find(thread, sequence_number);
}

std::unique_ptr<Context> on_backward_start(const void* record) {
  guarded([&](Thread& thread) {
    OpenScope* open = thread.open(record, ScopeKind::Operator, torch->name_of(record));
    if (open == nullptr || !torch->layout) return;
    open->forward_hash = forward_of(record, open->name);
    // The engine's operator around this one goes on to reduce and add up the gradients.
    OpenScope* outer = thread.open_scope(1);
    const bool is_in_engine = outer != nullptr && outer->name.starts_with("autograd::engine::evaluate_function");
    if (is_in_engine) outer->forward_hash = open->forward_hash;
    thread.refresh(is_in_engine ? 2 : 1);
  });
  return nullptr;
}

void on_operator_end(const void* record, Context* /*context*/) {
  guarded([&](Thread& thread) {
    if (record == collective_record) {
      collective_record = nullptr;
      torch->listener.on_collective({}, false);
    }
    if (torch->listener.on_operator_end != nullptr && torch->layout)
      torch->listener.on_operator_end(record, *torch->layout);
    thread.close(record);
  });
}

void on_backward_end(const void* record, Context* /*context*/) {
  guarded([&](Thread& thread) { thread.close(record); });
}

struct RangeContext : Context {
  std::shared_ptr<std::atomic<bool>> has_ended = std::make_shared<std::atomic<bool>>(false);
};

std::unique_ptr<Context> on_range_start(const void* record) {
  std::unique_ptr<RangeContext> context;
  guarded([&](Thread& thread) {
    const std::string_view name = torch->name_of(record);
    if (torch->listener.on_range != nullptr && torch->listener.on_range(name, true)) return;
    context = std::make_unique<RangeContext>();
    if (OpenScope* open = thread.open(record, ScopeKind::Range, name)) open->has_ended = context->has_ended;
  });
  return context;
}

void on_range_end(const void* record, Context* context) {
  guarded([&](Thread& /*thread*/) {
    if (context != nullptr) *static_cast<RangeContext*>(context)->has_ended = true;
    note_optimiser_state(torch->name_of(record));
    if (torch->listener.on_range != nullptr) torch->listener.on_range(torch->name_of(record), false);
  });
}

// Runs the known operator on the CPU, and looks at what its callback is given.
void probe_layout(void* library) {
  struct TensorList {
    const void* first;
    size_t count;
  };
  uint64_t (*add_thread_callback)(Callback) = nullptr;
  uint64_t (*next_sequence_number)() = nullptr;
  int32_t (*make_tensor)(int64_t, const int64_t*, const int64_t*, int32_t, int32_t, int32_t, void**) = nullptr;
  int32_t (*delete_tensor)(void*) = nullptr;
  void (*zero_each)(TensorList) = nullptr;
  const void* undefined_tensor = nullptr;
  if (!load_symbol(library, "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE", add_thread_callback) ||
      !load_symbol(library, "_ZN2at15sequence_number17get_and_incrementEv", next_sequence_number) ||
      !load_symbol(library, "_ZN2at14RecordFunction15currentThreadIdEv", torch->this_thread_id) ||
      !load_symbol(library, "aoti_torch_empty_strided", make_tensor) ||
      !load_symbol(library, "aoti_torch_delete_tensor_object", delete_tensor) ||
      !load_symbol(library, "_ZN2at4_ops14_foreach_zero_4callEN3c108ArrayRefINS_6TensorEEE", zero_each) ||
      !load_symbol(library, "_ZN3c1019UndefinedTensorImpl10_singletonE", undefined_tensor))
    return;

  const auto [x, y, z] = KnownOperator::kShape;
  const std::array<int64_t, 3> strides{y * z, z, 1};
  void* tensor = nullptr;
  if (make_tensor(3, KnownOperator::kShape, strides.data(), KnownOperator::kType, 0, 0, &tensor) != 0) return;
  for (int64_t i = 0; i < KnownOperator::kSequenceNumber; ++i) next_sequence_number();
  static KnownOperator known;
  known.tensor = field_at(tensor, 0);
  const auto look = [](const void* record) -> std::unique_ptr<Context> {
    if (std::string_view(torch->name_of(record)) == "aten::_foreach_zero_") torch->layout = find_layout(record, known);
    return nullptr;
  };
  add_thread_callback(Callback{.start = look, .needs_inputs = true}.only(kFunction));
  zero_each({tensor, 1});
  delete_tensor(tensor);
  if (torch->layout) torch->layout->undefined_tensor = undefined_tensor;
}

// They are removed and not merely disabled, since the autograd engine goes through all callbacks at each node.
void switch_callbacks() {
  const bool is_wanted = torch->follows_operators || torch->listener.on_operator_start != nullptr;
  if (is_wanted && torch->operator_callbacks.empty()) {
    const Callback forward{.start = on_operator_start,
                           .end = on_operator_end,
                           .needs_inputs = torch->layout.has_value(),
                           .needs_outputs = torch->layout && torch->listener.on_operator_end != nullptr};
    const Callback backward{.start = on_backward_start, .end = on_backward_end};
    torch->operator_callbacks = {torch->add_callback(forward.only(kFunction)),
                                 torch->add_callback(backward.only(kBackwardFunction))};
  } else if (!is_wanted && torch->remove_callback != nullptr) {
    std::ranges::for_each(std::exchange(torch->operator_callbacks, {}), torch->remove_callback);
  }
}

void attach(void* library, spool::Writer& spool) {
  if (!load_symbol(library, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE", torch->add_callback) ||
      !load_symbol(library, "_ZNK2at14RecordFunction4nameEv", torch->name_of)) {
    return spool.add(spool::Notice{"passes have no operators: this version of PyTorch lacks the hooks for them"});
  }
  try {
    probe_layout(library);
  } catch (...) {
    torch->layout.reset();
  }
  if (!torch->layout) {
    spool.add(spool::Notice{
        "operators have no shapes, and backward ones no module or line: this version of PyTorch lays its operators' "
        "inputs out in an unknown way"});
  }
  pthread_atfork(nullptr, nullptr, [] {
    is_forked = true;
    forget_modules_after_fork();
  });
  torch->add_callback(Callback{.start = on_range_start, .end = on_range_end}.only(kUserScope));
  load_symbol(library, "_ZN2at14removeCallbackEm", torch->remove_callback);
  const std::scoped_lock lock(torch->switching);
  torch->is_attached = true;
  switch_callbacks();
}

}  // namespace

void follow_pytorch(spool::Writer& spool, const TorchListener& listener) {
  if (is_claimed) return;
  void* library = dlopen("libtorch_cpu.so", RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr || is_claimed.exchange(true)) return;
  torch->listener = listener;
  if (listener.on_found != nullptr) listener.on_found(library);
  // A new thread is in none of the program's dispatch modes, and has sequence numbers of its own. It cannot start
  // while this one holds the dynamic loader's lock, so the wait is bounded.
  std::packaged_task<void()> task([library, &spool] { attach(library, spool); });
  const std::future<void> done = task.get_future();
  std::thread(std::move(task)).detach();
  if (done.wait_for(std::chrono::seconds(2)) == std::future_status::ready) reopen_early_ranges();
}

bool is_following_pytorch() { return is_claimed; }

void follow_operators(bool is_on) {
  const std::scoped_lock lock(torch->switching);
  torch->follows_operators = is_on;
  if (torch->is_attached) switch_callbacks();
}

}  // namespace wg::frameworks
