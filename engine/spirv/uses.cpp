#include "engine/spirv/uses.h"

#include <algorithm>
#include <utility>

namespace wg::layer {
namespace {

constexpr int kMostRounds = 24;
constexpr int kMostChainLinks = 64;
constexpr size_t kMostOrigins = 64;
constexpr uint32_t kFirstExtensionOp = 4096;
constexpr uint32_t kOpCooperativeMatrixLoad = 4457;
constexpr uint32_t kOpCooperativeMatrixStore = 4458;
constexpr uint32_t kOpCooperativeMatrixLoadTensor = 5367;
constexpr uint32_t kOpCooperativeMatrixStoreTensor = 5368;

bool is_chain(uint32_t op) {
  return op == spv::OpAccessChain || op == spv::OpInBoundsAccessChain || op == spv::OpPtrAccessChain ||
         op == spv::OpInBoundsPtrAccessChain;
}

bool is_variable(const Instruction& at) { return at.op == spv::OpVariable || at.op == kOpUntypedVariable; }

// Each id carries the uses that it may have come from: as a pointer, an image, an address, or a local that holds one.
// It ignores the order of instructions, and goes round until nothing more is learnt.
class Tracer {
 public:
  Tracer(const SpirvIndex& index, uint32_t push_block, const std::vector<uint32_t>& candidates)
      : index_(index), candidates_(candidates) {
    if (push_block != 0) pushed_[push_block] = {index.type_of(push_block)[1], 0};
    for (const Instruction& at : index.instructions()) {
      if (is_variable(at) && index.decoration(at.result, spv::DecorationBinding)) {
        origins_[at.result] = {&uses_.variables[at.result]};
      }
    }
  }

  Uses trace(std::span<const std::span<const Instruction>> functions) {
    for (int round = 0; round < kMostRounds && std::exchange(has_learnt_, false); ++round) {
      uses_.has_hidden_pointers = false;
      for (const auto& function : functions) {
        for (const Instruction& at : function) visit(at, function.front().result);
      }
    }
    const auto is_unused = [&](const auto& entry) { return !touched_.contains(&entry.second); };
    std::erase_if(uses_.variables, is_unused);
    std::erase_if(uses_.addresses, is_unused);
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

  uint32_t base_of(uint32_t pointer) const {
    for (int link = 0; link < kMostChainLinks && is_chain(index_.definition(pointer).op); ++link) {
      pointer = index_.definition(pointer)[0];
    }
    return pointer;
  }

  uint32_t storage_of(uint32_t pointer) const {
    const Instruction& type = index_.type_of(pointer);
    return type.op == spv::OpTypePointer || type.op == kOpTypeUntypedPointer ? type[0] : UINT32_MAX;
  }

  bool holds_values(uint32_t pointer) const {
    const uint32_t storage = storage_of(pointer);
    return storage == spv::StorageClassFunction || storage == spv::StorageClassPrivate ||
           storage == spv::StorageClassUniformConstant || storage == spv::StorageClassPushConstant;
  }

  void access(uint32_t id, bool reads, bool writes) {
    const bool is_address = storage_of(id) == spv::StorageClassPhysicalStorageBuffer;
    if (is_address && origins(id).empty()) uses_.has_hidden_pointers = true;
    for (Use* use : origins(id)) {
      touched_.insert(use);
      use->is_read |= reads;
      use->is_written |= writes;
      if (is_address) use->pointed_types.insert(index_.type_of(base_of(id))[1]);
    }
  }

  // Follows indices into the push constants, as far as they are constant.
  void narrow(const Instruction& at) {
    const auto found = pushed_.find(at[0]);
    if (found == pushed_.end()) return flow(at[0], at.result);
    Pushed part = found->second;
    bool is_exact = true;
    for (const uint32_t word : at.op == spv::OpLoad ? std::span<const uint32_t>() : at.from(1)) {
      const std::optional<uint32_t> step = at.op == spv::OpCompositeExtract ? word : index_.integer(word);
      const Instruction& type = index_.definition(part.type);
      is_exact = step && (type.op == spv::OpTypeStruct || type.op == spv::OpTypeArray);
      if (!is_exact) break;
      if (type.op == spv::OpTypeStruct) {
        part = {type[*step], part.offset + index_.decoration(part.type, spv::DecorationOffset, *step).value_or(0)};
      } else {
        const uint64_t stride = index_.decoration(part.type, spv::DecorationArrayStride).value_or(0);
        part = {type[0], part.offset + *step * stride};
      }
    }
    // What is loaded from a pushed address is no longer a push constant.
    if (is_exact && storage_of(at.result) != spv::StorageClassPhysicalStorageBuffer) pushed_[at.result] = part;
    const uint64_t end = part.offset + index_.size_of(part.type);
    for (const uint32_t offset : candidates_) {
      if (offset >= part.offset && offset < end) add_origin(at.result, &uses_.addresses[offset]);
    }
  }

  void load(uint32_t pointer, uint32_t into) {
    holds_values(pointer) ? flow(pointer, into) : access(pointer, true, false);
  }

  void call(const Instruction& at) {
    // A function's parameters follow it.
    const Instruction* parameter = &index_.definition(at[0]);
    if (parameter->op != spv::OpFunction) return;
    for (const uint32_t argument : at.from(1)) {
      if (parameter == &index_.instructions().back() || (++parameter)->op != spv::OpFunctionParameter) break;
      flow(argument, parameter->result);
    }
    flow(at[0], at.result);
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
      case spv::OpUConvert:
      case spv::OpSConvert:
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
      case spv::OpFunctionCall: return call(at);
      case spv::OpReturnValue: return flow(at[0], function);
      case spv::OpLoad: return pushed_.contains(at[0]) ? narrow(at) : load(at[0], at.result);
      case spv::OpStore: return holds_values(at[0]) ? flow(at[1], base_of(at[0])) : access(at[0], false, true);
      case spv::OpCopyMemory:
      case spv::OpCopyMemorySized:
        if (holds_values(at[0])) return load(at[1], base_of(at[0]));
        if (!holds_values(at[1])) access(at[1], true, false);
        return access(at[0], false, true);
      case spv::OpAtomicLoad:
      case spv::OpCooperativeMatrixLoadNV:
      case kOpCooperativeMatrixLoad:
      case kOpCooperativeMatrixLoadTensor: return access(at[at.result == 0 ? 2 : 0], true, false);
      case spv::OpImageWrite:
      case spv::OpAtomicStore:
      case spv::OpCooperativeMatrixStoreNV:
      case kOpCooperativeMatrixStore:
      case kOpCooperativeMatrixStoreTensor: return access(at[0], false, true);
      case spv::OpAtomicFAddEXT:
      case spv::OpAtomicFMinEXT:
      case spv::OpAtomicFMaxEXT: return access(at[0], true, true);
      case spv::OpArrayLength: return access(at[0], false, false);
      default: return visit_other(at);
    }
  }

  void visit_other(const Instruction& at) {
    const auto is_within = [&](spv::Op first, spv::Op last) { return at.op >= first && at.op <= last; };
    if (is_within(spv::OpAtomicExchange, spv::OpAtomicXor)) return access(at[0], true, true);
    if (is_within(spv::OpImageSampleImplicitLod, spv::OpImageRead) ||
        is_within(spv::OpImageSparseSampleImplicitLod, spv::OpImageSparseDrefGather) ||
        at.op == spv::OpImageSparseRead) {
      return access(at[0], true, false);
    }
    if (is_within(spv::OpImageQueryFormat, spv::OpImageQuerySamples)) return access(at[0], false, false);
    if (at.op < kFirstExtensionOp) return;
    for (const uint32_t word : at.operands) {
      if (storage_of(word) == UINT32_MAX || holds_values(word)) continue;
      access(word, false, false);
      for (Use* use : origins(word)) use->is_unclear = true;
    }
  }

  const SpirvIndex& index_;
  const std::vector<uint32_t>& candidates_;
  Uses uses_;
  std::unordered_map<uint32_t, std::vector<Use*>> origins_;
  std::unordered_map<uint32_t, Pushed> pushed_;
  std::set<const Use*> touched_;
  bool has_learnt_ = true;
};

}  // namespace

std::vector<std::span<const Instruction>> reachable_functions(const SpirvIndex& index, uint32_t entry) {
  std::vector<std::span<const Instruction>> functions;
  std::set<uint32_t> seen;
  const auto reach = [&](uint32_t id) {
    if (index.definition(id).op == spv::OpFunction && seen.insert(id).second) functions.push_back(index.function(id));
  };
  reach(entry);
  for (size_t next = 0; next < functions.size(); ++next) {
    for (const Instruction& at : std::span(functions[next])) {
      if (at.op == spv::OpFunctionCall) reach(at[0]);
    }
  }
  return functions;
}

uint32_t find_push_block(const SpirvIndex& index, std::span<const std::span<const Instruction>> functions) {
  for (const auto& function : functions) {
    for (const Instruction& at : function) {
      if (!is_chain(at.op) && at.op != spv::OpLoad) continue;
      const Instruction& base = index.definition(at[0]);
      if (base.op == spv::OpVariable && base[0] == spv::StorageClassPushConstant) return base.result;
    }
  }
  return 0;
}

Uses find_uses(const SpirvIndex& index, std::span<const std::span<const Instruction>> functions, uint32_t push_block,
               const std::vector<uint32_t>& candidates) {
  return Tracer(index, push_block, candidates).trace(functions);
}

}  // namespace wg::layer
