// What an allocation is for, and whose it is: its kind, its module and its line.
#pragma once

#include "capture/analysis/scopes.h"
#include "capture/store/allocations.h"

namespace wg::capture {

// Temporaries are those of a backward pass or an optimiser's step. Outside is the driver's memory beside a pool.
enum class MemoryKind { Parameters, Gradients, OptimiserState, Activations, Temporaries, Workspaces, Other, Outside };
constexpr size_t kMemoryKinds = static_cast<size_t>(MemoryKind::Outside) + 1;
std::string_view name_of(MemoryKind kind);

// Each text is empty where it is unknown.
struct MemoryOwner {
  MemoryKind kind = MemoryKind::Other;
  std::string module;
  std::string operation;  // "aten::softmax"
  std::string source;     // "model.py:41". In a backward pass, the forward line.
  std::string function;
  std::string library;
  Id stack = 0;
  bool is_backward = false;
};

enum class MemoryBy { Kind, Module, Line };
// Its row's name, which is never empty.
std::string name_by(const MemoryOwner& owner, MemoryBy by);
// "layers.3.mlp › aten::linear".
std::string describe_scope(const MemoryOwner& owner);

// For one thread and one device.
class MemoryOwners {
 public:
  MemoryOwners(const Reader& reader, Id device, bool has_pool);

  // It lasts as long as this object.
  const MemoryOwner& of(const Allocation& allocation);

 private:
  struct ScopeFacts {
    std::string module;
    std::string operation;
    bool is_backward = false;
    bool is_in_optimiser = false;
  };
  struct StackFacts {
    std::optional<Frame> line;
    bool makes_parameters = false;
    bool is_in_optimiser = false;
    bool makes_state = false;
    bool is_in_model = false;
  };

  const StackFacts& stack_facts(Id stack);
  bool outlives_backward_pass(const Allocation& allocation);
  MemoryKind infer_kind(const Allocation& allocation, const ScopeFacts& scope, const StackFacts& stack,
                        bool lasts) const;

  const Reader& reader_;
  Id device_;
  bool has_pool_;
  bool states_gradients_;
  bool states_optimiser_;
  InheritedFacts<ScopeFacts> scopes_;
  std::unordered_map<Id, StackFacts> stacks_;
  std::optional<std::vector<int64_t>> backward_ends_ns_;
  std::map<std::tuple<Id, Id, Id, MemoryLevel, bool>, MemoryOwner> owners_;
};

}  // namespace wg::capture
