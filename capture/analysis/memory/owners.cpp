#include "capture/analysis/memory/owners.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "capture/analysis/values/site.h"
#include "engine/base/scan.h"

namespace wg::capture {
namespace {

bool is_any_name(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

std::optional<MemoryKind> stated_kind(const Purpose& purpose) {
  if (purpose.kind == Purpose::kParameters) return MemoryKind::Parameters;
  if (purpose.kind == Purpose::kGradients) return MemoryKind::Gradients;
  if (purpose.kind == Purpose::kOptimiserState) return MemoryKind::OptimiserState;
  return std::nullopt;
}

}  // namespace

std::string_view name_of(MemoryKind kind) {
  constexpr std::array<std::string_view, kMemoryKinds> kNames{Purpose::kParameters,
                                                              Purpose::kGradients,
                                                              Purpose::kOptimiserState,
                                                              "activations",
                                                              "temporaries",
                                                              "workspaces",
                                                              "other",
                                                              "outside the pool"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string name_by(const MemoryOwner& owner, MemoryBy by) {
  if (by == MemoryBy::Kind) return std::string(name_of(owner.kind));
  const bool is_librarys = owner.kind == MemoryKind::Outside || owner.kind == MemoryKind::Workspaces;
  std::string library = owner.library.empty() ? "" : "(" + owner.library + ")";
  if (by == MemoryBy::Module) {
    if (is_librarys && !library.empty()) return library;
    return owner.module.empty() ? "(no module)" : owner.module;
  }
  if (owner.source.empty()) return library.empty() ? "(no line)" : library;
  return is_librarys && !library.empty() ? owner.source + " " + library : owner.source;
}

std::string describe_scope(const MemoryOwner& owner) {
  return owner.module + (owner.module.empty() || owner.operation.empty() ? "" : " › ") + owner.operation;
}

MemoryOwners::MemoryOwners(const Reader& reader, Id device, bool has_pool)
    : reader_(reader),
      device_(device),
      has_pool_(has_pool),
      states_gradients_(has_purposes_of_kind(reader, Purpose::kGradients)),
      states_optimiser_(has_purposes_of_kind(reader, Purpose::kOptimiserState)),
      scopes_(reader, [](const ScopeFacts& outer, const Scope& scope) {
        ScopeFacts facts = outer;
        if (!scope.path.empty()) facts.module = scope.path;
        // The outermost operator in a module is the one that its user wrote.
        if (scope.kind != ScopeKind::Operator) facts.operation.clear();
        if (scope.kind == ScopeKind::Operator && facts.operation.empty() && !scope.name.starts_with("autograd::"))
          facts.operation = scope.name;
        facts.is_backward |= is_backward(scope) || scope.name == "backward";
        facts.is_in_optimiser |= scope.name.starts_with("Optimizer.step");
        return facts;
      }) {}

const MemoryOwners::StackFacts& MemoryOwners::stack_facts(Id stack) {
  const auto [known, is_new] = stacks_.try_emplace(stack);
  StackFacts& facts = known->second;
  if (!is_new || stack == 0) return facts;
  const Stack frames = reader_.stack(stack);
  facts.line = users_frame(frames);
  for (const Frame& frame : frames) {
    const bool is_torch_nn = scan::contains(frame.file, "torch/nn/");
    const bool is_optimiser = scan::contains(frame.file, "torch/optim/");
    facts.makes_parameters |=
        frame.function == "from_pretrained" || (is_torch_nn && !scan::contains(frame.file, "/parallel/") &&
                                                is_any_name(frame.function, {"__init__", "_apply", "load_state_dict"}));
    facts.is_in_optimiser |= is_optimiser;
    facts.makes_state |= is_optimiser && is_any_name(frame.function, {"_init_group", "load_state_dict", "__init__"});
    facts.is_in_model |= is_torch_nn || scan::contains(frame.file, "/torchinductor_");
  }
  return facts;
}

// A backward pass has ended once something else takes a block.
bool MemoryOwners::outlives_backward_pass(const Allocation& allocation) {
  if (!backward_ends_ns_) {
    std::vector<int64_t> ends_ns;
    bool was_backward = false;
    for_each_allocation(reader_, [&](const Allocation& each) {
      if (each.device != device_ || each.level != MemoryLevel::Framework) return true;
      const bool is_now = scopes_.of(each.scope).is_backward;
      if (std::exchange(was_backward, is_now) && !is_now) ends_ns.push_back(each.start_ns);
      return true;
    });
    backward_ends_ns_ = std::move(ends_ns);
  }
  const std::vector<int64_t>& ends_ns = *backward_ends_ns_;
  const auto end = std::ranges::upper_bound(ends_ns, allocation.start_ns);
  return end != ends_ns.end() && *end < allocation.end_ns;
}

MemoryKind MemoryOwners::infer_kind(const Allocation& allocation, const ScopeFacts& scope, const StackFacts& stack,
                                    bool lasts) const {
  if (allocation.level == MemoryLevel::Driver) return has_pool_ ? MemoryKind::Outside : MemoryKind::Other;
  if (scope.is_backward) return lasts ? MemoryKind::Gradients : MemoryKind::Temporaries;
  if (scope.is_in_optimiser || stack.is_in_optimiser)
    return stack.makes_state || lasts ? MemoryKind::OptimiserState : MemoryKind::Temporaries;
  if (stack.makes_parameters) return MemoryKind::Parameters;
  return stack.is_in_model || !scope.module.empty() ? MemoryKind::Activations : MemoryKind::Other;
}

const MemoryOwner& MemoryOwners::of(const Allocation& allocation) {
  const ScopeFacts& scope = scopes_.of(allocation.scope);
  // Where the program has not stated them, gradients and state are told from temporaries by how long they last.
  const bool lasts = scope.is_backward ? !states_gradients_ && outlives_backward_pass(allocation)
                                       : !states_optimiser_ && allocation.end_ns == Allocation::kNeverFreed;
  const auto [known, is_new] =
      owners_.try_emplace({allocation.scope, allocation.stack, allocation.purpose, allocation.level, lasts});
  MemoryOwner& owner = known->second;
  if (!is_new) return owner;
  const StackFacts& stack = stack_facts(allocation.stack);
  const Purpose purpose = read_purpose(reader_, allocation.purpose);
  const bool is_workspace = allocation.level == MemoryLevel::Framework && !purpose.library.empty();
  owner = {.kind = stated_kind(purpose).value_or(is_workspace ? MemoryKind::Workspaces
                                                              : infer_kind(allocation, scope, stack, lasts)),
           .module = purpose.module.empty() ? scope.module : purpose.module,
           .operation = scope.operation,
           .library = purpose.library,
           .stack = allocation.stack,
           .is_backward = scope.is_backward};
  if (const std::optional<Frame>& line = stack.line) {
    owner.source = line->line > 0 ? fmt::format("{}:{}", line->file, line->line) : describe(*line);
    owner.function = line->function;
  }
  return owner;
}

}  // namespace wg::capture
