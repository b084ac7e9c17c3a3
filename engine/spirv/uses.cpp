#include "engine/spirv/uses.h"

#include <algorithm>
#include <utility>

namespace wg::spirv {
namespace {

constexpr int kMostRounds = 24;
constexpr int kMostChainLinks = 64;
constexpr size_t kMostOrigins = 64;
constexpr uint32_t kFirstExtensionOp = 4096;

bool is_variable(const Instruction& at) { return at.op == spv::OpVariable || at.op == kOpUntypedVariable; }

// Each id carries the uses that it may have come from: as a pointer, an image, an address, or a local that holds one.
// It ignores the order of instructions, and goes round until nothing more is learnt.
class Tracer {
 public:
  Tracer(const Module& module, uint32_t push_block, const std::vector<uint32_t>& candidates)
      : module_(module), candidates_(candidates) {
    if (push_block != 0) pushed_[push_block] = {module.type_of(push_block)[1], 0};
    for (const Instruction& at : module.instructions()) {
      has_addresses_ |= at.op == spv::OpTypePointer && at[0] == spv::StorageClassPhysicalStorageBuffer;
      if (is_variable(at) && module.decoration(at.result, spv::DecorationBinding)) {
        origins_[at.result] = {&uses_.variables[at.result]};
      }
    }
  }

  Uses trace(std::span<const std::span<const Instruction>> functions) {
    for (int round = 0; round < kMostRounds && std::exchange(has_learnt_, false); ++round) {
      // An address seems to have no origin only until a later round finds it.
      touched_.erase(&(uses_.loaded_addresses[0] = {}));
      for (const auto& function : functions) {
        for (const Instruction& at : function) visit(at, function.front().result);
      }
    }
    const auto is_unused = [&](const auto& entry) { return !touched_.contains(&entry.second); };
    std::erase_if(uses_.variables, is_unused);
    std::erase_if(uses_.addresses, is_unused);
    std::erase_if(uses_.loaded_addresses, is_unused);
    return std::move(uses_);
  }

 private:
  // A part of the push constants.
  struct Pushed {
    uint32_t type;
    uint64_t offset;
  };

  const std::vector<Use*>& origins(uint32_t id) const {
    static const auto* none = new std::vector<Use*>;
    const auto found = origins_.find(id);
    return found == origins_.end() ? *none : found->second;
  }

  void add_origin(uint32_t id, Use* use) {
    std::vector<Use*>& known = origins_[id];
    if (known.size() >= kMostOrigins || std::ranges::count(known, use) > 0) return;
    known.push_back(use);
    has_learnt_ = true;
  }

  void flow(uint32_t from, uint32_t to) {
    if (from == to) return;
    for (Use* use : origins(from)) add_origin(to, use);
  }

  uint32_t storage_of(uint32_t pointer) const {
    const Instruction& type = module_.type_of(pointer);
    return type.op == spv::OpTypePointer || type.op == kOpTypeUntypedPointer ? type[0] : UINT32_MAX;
  }

  bool holds_values(uint32_t pointer) const {
    const uint32_t storage = storage_of(pointer);
    return storage == spv::StorageClassFunction || storage == spv::StorageClassPrivate ||
           storage == spv::StorageClassWorkgroup || storage == spv::StorageClassUniformConstant ||
           storage == spv::StorageClassPushConstant;
  }

  void access(uint32_t id, bool reads, bool writes) {
    if (holds_values(id) && storage_of(id) != spv::StorageClassUniformConstant) return;
    const bool is_address = storage_of(id) == spv::StorageClassPhysicalStorageBuffer;
    std::vector<Use*> targets = origins(id);
    if (is_address && targets.empty()) targets = {&uses_.loaded_addresses[0]};
    if (targets.empty()) return;
    uses_.targets[id].assign(targets.begin(), targets.end());
    for (Use* use : targets) {
      touched_.insert(use);
      use->is_read |= reads;
      use->is_written |= writes;
      if (is_address) use->pointed_types.insert(module_.pointee_of(base_of(module_, id)));
    }
  }

  // Follows indices into the push constants, as far as they are constant.
  void narrow(const Instruction& at) {
    const auto found = pushed_.find(at[0]);
    if (found == pushed_.end()) return flow(at[0], at.result);
    Pushed part = found->second;
    bool is_exact = true;
    for (const uint32_t word : at.op == spv::OpLoad ? std::span<const uint32_t>() : at.from(1)) {
      const std::optional<uint32_t> step = at.op == spv::OpCompositeExtract ? word : module_.integer(word);
      const Instruction& type = module_.definition(part.type);
      is_exact = step && (type.op == spv::OpTypeStruct || type.op == spv::OpTypeArray);
      if (!is_exact) break;
      if (type.op == spv::OpTypeStruct) {
        part = {type[*step], part.offset + module_.decoration(part.type, spv::DecorationOffset, *step).value_or(0)};
      } else {
        const uint64_t stride = module_.decoration(part.type, spv::DecorationArrayStride).value_or(0);
        part = {type[0], part.offset + *step * stride};
      }
    }
    // What is loaded from a pushed address is no longer a push constant.
    if (is_exact && storage_of(at.result) != spv::StorageClassPhysicalStorageBuffer) pushed_[at.result] = part;
    const uint64_t end = part.offset + module_.size_of(part.type);
    for (const uint32_t offset : candidates_) {
      if (offset >= part.offset && offset < end) add_origin(at.result, &uses_.addresses[offset]);
    }
  }

  bool may_hold_address(uint32_t type_id, int depth = 0) const {
    const Instruction& type = module_.definition(type_id);
    const std::string_view scalar = module_.scalar_of(type_id);
    if (scalar == "pointer" || scalar == "u64" || scalar == "i64") return true;
    if (type.op == spv::OpTypeVector) return scalar == "u32" && type[1] == 2;
    const auto member_may = [&](uint32_t member) { return may_hold_address(member, depth + 1); };
    return type.op == spv::OpTypeStruct && depth < 2 && std::ranges::any_of(type.operands, member_may);
  }

  void load(uint32_t pointer, uint32_t into) {
    if (holds_values(pointer)) return flow(pointer, into);
    access(pointer, true, false);
    if (!has_addresses_ || !may_hold_address(module_.pointee_of(pointer))) return;
    Use* use = &uses_.loaded_addresses[into];
    loaded_.insert(use);
    add_origin(into, use);
  }

  // A loaded word that is widened is an offset, far more often than half of an address.
  void convert(const Instruction& at) {
    if (at[0] == at.result) return;
    for (Use* use : origins(at[0])) {
      if (!loaded_.contains(use)) add_origin(at.result, use);
    }
  }

  void call(uint32_t function, std::span<const uint32_t> arguments, uint32_t result) {
    // A function's parameters follow it.
    const Instruction* parameter = &module_.definition(function);
    if (parameter->op != spv::OpFunction) return;
    for (const uint32_t argument : arguments) {
      if (parameter == &module_.instructions().back() || (++parameter)->op != spv::OpFunctionParameter) break;
      flow(argument, parameter->result);
    }
    flow(function, result);
  }

  void visit(const Instruction& at, uint32_t function) {
    switch (at.op) {
      case spv::OpAccessChain:
      case spv::OpInBoundsAccessChain:
      case spv::OpCompositeExtract: return narrow(at);
      case spv::OpPtrAccessChain:
      case spv::OpInBoundsPtrAccessChain:
      case spv::OpSampledImage:
      case spv::OpImage:
      case spv::OpImageTexelPointer:
      case spv::OpShiftLeftLogical:
      case spv::OpShiftRightLogical: return flow(at[0], at.result);
      case spv::OpCompositeInsert: flow(at[0], at.result); return flow(at[1], at.result);
      case spv::OpCopyObject:
      case spv::OpCopyLogical:
      case spv::OpBitcast:
      case spv::OpConvertUToPtr:
      case spv::OpConvertPtrToU:
      case spv::OpIAdd:
      case spv::OpISub:
      case spv::OpIAddCarry:
      case spv::OpBitwiseAnd:
      case spv::OpBitwiseOr:
      case spv::OpSelect:
      case spv::OpPhi:
      case spv::OpCompositeConstruct:
        for (const uint32_t operand : at.operands) flow(operand, at.result);
        return;
      case spv::OpUConvert:
      case spv::OpSConvert: return convert(at);
      case spv::OpFunctionCall: return call(at[0], at.from(1), at.result);
      case kOpCooperativeMatrixPerElement: return;
      case kOpCooperativeMatrixLoadTensor:
        // Its decoding function is given the address of a block of the same buffer.
        call(callee_of(module_, at), at.from(0).first(!at.operands.empty()), 0);
        return access(at[0], true, false);
      case spv::OpReturnValue: return flow(at[0], function);
      case spv::OpLoad: return pushed_.contains(at[0]) ? narrow(at) : load(at[0], at.result);
      case spv::OpStore: return holds_values(at[0]) ? flow(at[1], base_of(module_, at[0])) : access(at[0], false, true);
      case spv::OpCopyMemory:
      case spv::OpCopyMemorySized:
        if (holds_values(at[0])) return load(at[1], base_of(module_, at[0]));
        if (!holds_values(at[1])) access(at[1], true, false);
        return access(at[0], false, true);
      case spv::OpAtomicLoad:
      case spv::OpCooperativeMatrixLoadNV:
      case kOpCooperativeMatrixLoad: return access(at[0], true, false);
      case spv::OpImageWrite:
      case spv::OpAtomicStore:
      case spv::OpCooperativeMatrixStoreNV:
      case kOpCooperativeMatrixStore:
      case kOpCooperativeMatrixStoreTensor: return access(at[0], false, true);
      case spv::OpArrayLength: return access(at[0], false, false);
      default: return visit_other(at);
    }
  }

  void visit_other(const Instruction& at) {
    if (is_atomic_update(at.op)) return access(at[0], true, true);
    if (is_image_read(at.op)) return access(at[0], true, false);
    if (is_within(at.op, spv::OpImageQueryFormat, spv::OpImageQuerySamples)) return access(at[0], false, false);
    if (at.op < kFirstExtensionOp) return;
    for (const uint32_t word : at.operands) {
      if (storage_of(word) == UINT32_MAX || holds_values(word)) continue;
      access(word, false, false);
      for (Use* use : origins(word)) use->is_unclear = true;
    }
  }

  const Module& module_;
  const std::vector<uint32_t>& candidates_;
  Uses uses_;
  std::unordered_map<uint32_t, std::vector<Use*>> origins_;
  std::unordered_map<uint32_t, Pushed> pushed_;
  std::set<const Use*> touched_;
  std::set<const Use*> loaded_;
  bool has_addresses_ = false;
  bool has_learnt_ = true;
};

}  // namespace

bool is_access_chain(uint32_t op) {
  return op == spv::OpAccessChain || op == spv::OpInBoundsAccessChain || op == spv::OpPtrAccessChain ||
         op == spv::OpInBoundsPtrAccessChain;
}

bool is_atomic_update(uint32_t op) {
  return is_within(op, spv::OpAtomicExchange, spv::OpAtomicXor) || op == spv::OpAtomicFAddEXT ||
         op == spv::OpAtomicFMinEXT || op == spv::OpAtomicFMaxEXT;
}

bool is_image_read(uint32_t op) {
  return is_within(op, spv::OpImageSampleImplicitLod, spv::OpImageRead) ||
         is_within(op, spv::OpImageSparseSampleImplicitLod, spv::OpImageSparseDrefGather) ||
         op == spv::OpImageSparseRead;
}

uint32_t base_of(const Module& module, uint32_t pointer) {
  for (int link = 0; link < kMostChainLinks && is_access_chain(module.definition(pointer).op); ++link) {
    pointer = module.definition(pointer)[0];
  }
  return pointer;
}

uint32_t callee_of(const Module& module, const Instruction& at) {
  if (at.op == spv::OpFunctionCall) return at[0];
  if (at.op == kOpCooperativeMatrixPerElement) return at[1];
  // A tensor load may end with the function that decodes its blocks, or with a literal. An entry point returns nothing.
  const Instruction& last = module.definition(at.op == kOpCooperativeMatrixLoadTensor ? at.words.back() : 0);
  return last.op == spv::OpFunction && module.definition(last.type).op != spv::OpTypeVoid ? last.result : 0;
}

std::vector<std::span<const Instruction>> reachable_functions(const Module& module, uint32_t entry) {
  std::vector<std::span<const Instruction>> functions;
  std::set<uint32_t> seen;
  const auto reach = [&](uint32_t id) {
    if (module.definition(id).op == spv::OpFunction && seen.insert(id).second) functions.push_back(module.function(id));
  };
  reach(entry);
  for (size_t next = 0; next < functions.size(); ++next) {
    for (const Instruction& at : std::span(functions[next])) reach(callee_of(module, at));
  }
  return functions;
}

uint32_t find_push_block(const Module& module, std::span<const std::span<const Instruction>> functions) {
  for (const auto& function : functions) {
    for (const Instruction& at : function) {
      if (!is_access_chain(at.op) && at.op != spv::OpLoad) continue;
      const Instruction& base = module.definition(at[0]);
      if (base.op == spv::OpVariable && base[0] == spv::StorageClassPushConstant) return base.result;
    }
  }
  return 0;
}

Uses find_uses(const Module& module, std::span<const std::span<const Instruction>> functions, uint32_t push_block,
               const std::vector<uint32_t>& candidates) {
  return Tracer(module, push_block, candidates).trace(functions);
}

}  // namespace wg::spirv
