#include "capture/recorders/cuda/values/kernel_code.h"

#include <algorithm>
#include <cstring>

#include "capture/recorders/cuda/values/pointers.h"

namespace wg::cuda_recorder {
namespace {

uint64_t word_at(const std::string& arguments, int64_t offset) {
  uint64_t word = 0;
  if (offset + 8 <= std::ssize(arguments)) {
    std::memcpy(&word, &arguments[offset], sizeof word);
  } else if (offset < std::ssize(arguments)) {
    std::memcpy(&word, &arguments[offset], arguments.size() - offset);
  }
  return word;
}

// Where the heap, the stacks and the mappings of a process lie.
bool may_be_host_address(uint64_t word) { return word >> 44 != 0 && word >> 48 == 0; }

// Calls `visit` with what a walk can tell of each of these words, for as long as that returns true.
template <typename Visit>
bool for_each_condition(const Walk& walk, const std::string& arguments, std::span<const ArgumentPointer> pointers,
                        const Visit& visit) {
  constexpr uint64_t kPointerMark = 0x5f3759df00000000;
  uint64_t last_pointer = 0;
  auto pointer = pointers.begin();
  for (const int64_t offset : walk.read_words) {
    while (pointer != pointers.end() && pointer->offset < offset) ++pointer;
    const uint64_t word = word_at(arguments, offset);
    uint64_t condition = word;
    if (pointer != pointers.end() && pointer->offset == offset) {
      // Code tests the alignment of pointers, and compares them.
      const uint64_t order = (word >= last_pointer ? 1 : 0) + (word > last_pointer ? 1 : 0);
      condition = kPointerMark + (walk.knows_values ? word % 16 * 4 + order : 0);
      last_pointer = word;
    } else if (!walk.knows_values && word != 0) {
      condition = may_be_host_address(word) ? 1 : 2;
    }
    if (!visit(condition)) return false;
  }
  return true;
}

// Null if the walk had no pointer there.
const sass::SlotUse* walked_use(const Walk& walk, int64_t offset) {
  const auto found = std::ranges::lower_bound(walk.offsets, offset);
  return found != walk.offsets.end() && *found == offset ? &walk.use.slots[found - walk.offsets.begin()] : nullptr;
}

using Walks = std::vector<std::shared_ptr<const Walk>>;

// The unused parts of a struct hold whatever lay on the host's stack, which differs from launch to launch. A walk
// without values still serves if all that it writes through is a pointer or null, and every other pointer is one that
// it followed, or that some walk has shown to be unused.
bool still_serves(const Walk& walk, const Walks& all, const std::string& arguments,
                  std::span<const ArgumentPointer> pointers) {
  const auto is_pointer = [&](int64_t offset) {
    return std::ranges::binary_search(pointers, offset, {}, &ArgumentPointer::offset);
  };
  if (!walk.use.unseen.empty()) return false;
  for (size_t slot = 0; slot < walk.offsets.size(); ++slot) {
    const int64_t offset = walk.offsets[slot];
    if (walk.use.slots[slot].writes == spool::Access::Yes && !is_pointer(offset) && word_at(arguments, offset) != 0)
      return false;
  }
  return std::ranges::all_of(pointers, [&](const ArgumentPointer& pointer) {
    const auto shows_it_unused = [&](const std::shared_ptr<const Walk>& other) {
      const sass::SlotUse* use = walked_use(*other, pointer.offset);
      return use != nullptr && use->reads != spool::Access::Yes && use->writes == spool::Access::No;
    };
    return walked_use(walk, pointer.offset) != nullptr ||
           !std::ranges::binary_search(walk.read_words, pointer.offset) || std::ranges::any_of(all, shows_it_unused);
  });
}

sass::Arguments arguments_for_walk(const std::string& bytes, std::span<const ArgumentPointer> pointers,
                                   bool knows_values) {
  sass::Arguments arguments{.bytes = bytes, .slot_count = pointers.size(), .knows_values = knows_values};
  for (int64_t offset = 0; offset + 8 <= std::ssize(bytes); offset += 8) {
    if (may_be_host_address(word_at(bytes, offset))) arguments.slots[offset] = sass::Arguments::kForeignAddress;
  }
  for (size_t slot = 0; slot < pointers.size(); ++slot) arguments.slots[pointers[slot].offset] = static_cast<int>(slot);
  return arguments;
}

}  // namespace

const sass::SlotUse& Walk::use_at(int64_t offset) const {
  static const sass::SlotUse kUnused;
  static const sass::SlotUse kUnknown{spool::Access::Maybe, spool::Access::Maybe};
  const auto next = std::ranges::upper_bound(offsets, offset);
  const bool has_lower = next != offsets.begin();
  if (has_lower && next[-1] == offset) return use.slots[next - offsets.begin() - 1];
  if (!use.unseen.empty()) return kUnknown;
  if (offset < use.indexed_from) return kUnused;
  // It is one more entry in an array of pointers.
  return has_lower && next[-1] >= use.indexed_from ? use.slots[next - offsets.begin() - 1] : kUnknown;
}

KernelCodeFacts::KernelCodeFacts(const KernelLaunch& launch, const Signature& named, Modules& modules, bool keeps_code)
    : signature(named), is_collective(named.short_name.starts_with("nccl")) {
  CUfunction function = function_of(launch);
  spans = parameter_spans(function);
  parameters = describe_parameters(signature, spans);
  static_shape_ = shape_of(function, {});
  // NCCL's kernels are very large, and take their buffers from memory.
  if (is_collective) return;
  candidates_ = modules.candidates(signature.symbol, module_of(function));
  if (keeps_code) code = modules.code_of(signature.symbol, module_of(function));
  for (const KernelCode& candidate : candidates_) {
    const auto& machine_code =
        machine_codes_.emplace_back(cubin_machine_code(candidate.cubin->content, signature.symbol));
    may_abort |= machine_code && !machine_code->external_functions.empty();
  }
}

KernelShape KernelCodeFacts::shape(const KernelLaunch& launch) const {
  KernelShape whole = static_shape_;
  whole.block = launch.block;
  whole.shared_bytes += launch.dynamic_shared_bytes;
  return whole;
}

sass::MemoryUse KernelCodeFacts::follow(const sass::Arguments& arguments) const {
  const auto unknown = [&](const char* reason) { return sass::unknown_memory_use(arguments.slot_count, reason); };
  if (is_collective) return unknown("it is NCCL's, which takes the addresses of its buffers from memory");
  std::optional<sass::MemoryUse> agreed;
  for (const std::optional<MachineCode>& machine_code : machine_codes_) {
    if (!machine_code) return unknown("its machine code was not found");
    sass::MemoryUse use = sass::find_memory_use(*machine_code, arguments);
    if (agreed && (agreed->slots != use.slots || agreed->unseen != use.unseen))
      return unknown("several kernels of its name differ in what they write");
    if (agreed) use.read_words.merge(agreed->read_words);
    agreed = std::move(use);
  }
  return agreed.value_or(unknown("its machine code was not found"));
}

// Null if there is no such walk, and `most_walks` others.
std::shared_ptr<const Walk> KernelCodeFacts::find_or_follow(const std::string& arguments,
                                                            std::span<const ArgumentPointer> pointers,
                                                            bool knows_values, size_t most_walks) {
  std::vector<std::shared_ptr<const Walk>>& known = walks_[knows_values ? 1 : 0];
  {
    const std::scoped_lock lock(mutex_);
    for (const std::shared_ptr<const Walk>& each : known) {
      if (!knows_values && still_serves(*each, known, arguments, pointers)) return each;
    }
    for (const std::shared_ptr<const Walk>& each : known) {
      const uint64_t* expected = each->conditions.data();
      if (for_each_condition(*each, arguments, pointers, [&](uint64_t found) { return found == *expected++; }))
        return each;
    }
    if (known.size() >= most_walks) return nullptr;
  }
  const auto made = std::make_shared<Walk>();
  made->use = follow(arguments_for_walk(arguments, pointers, knows_values));
  made->knows_values = knows_values;
  made->read_words.assign(made->use.read_words.begin(), made->use.read_words.end());
  for (const ArgumentPointer& pointer : pointers) made->offsets.push_back(pointer.offset);
  for_each_condition(*made, arguments, pointers, [&](uint64_t found) {
    made->conditions.push_back(found);
    return true;
  });
  const std::scoped_lock lock(mutex_);
  return known.emplace_back(made);
}

// The arguments' values rule out a library kernel's unused modes. But a seed or a learning rate is new with each
// launch, so after a few walks they are used only where the code cannot be followed without them.
std::shared_ptr<const Walk> KernelCodeFacts::walk(const std::string& arguments,
                                                  std::span<const ArgumentPointer> pointers) {
  constexpr size_t kFewWalks = 2;
  constexpr size_t kManyWalks = 64;
  if (std::shared_ptr<const Walk> exact = find_or_follow(arguments, pointers, true, kFewWalks)) return exact;
  std::shared_ptr<const Walk> general = find_or_follow(arguments, pointers, false, kManyWalks);
  if (general && general->use.unseen.empty()) return general;
  std::shared_ptr<const Walk> exact = find_or_follow(arguments, pointers, true, kManyWalks);
  static const auto* const kGivenUp = new std::shared_ptr<const Walk>(std::make_shared<Walk>(
      Walk{sass::unknown_memory_use(0, "its arguments vary too much for its code to be followed")}));
  if (exact) return exact;
  return general ? general : *kGivenUp;
}

}  // namespace wg::cuda_recorder
