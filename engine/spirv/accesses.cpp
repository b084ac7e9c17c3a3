#include "engine/spirv/accesses.h"

#include <algorithm>

#include "engine/spirv/memory.h"
#include "engine/spirv/uses.h"

namespace wg::spirv {
namespace {

// Instructions, formulas and bytes together. It keeps the work under a second, and the memory under 200 MB.
constexpr size_t kMostWork = 4'000'000;
constexpr int kMostCallDepth = 64;

using Point = Points::Point;

// One call of a function.
struct Frame {
  struct Entry {
    uint32_t from;  // a label
    Point point;
  };

  std::unordered_map<uint32_t, Value> values;
  std::unordered_map<uint32_t, Pointer> pointers;
  std::unordered_map<uint32_t, std::vector<Entry>> entries;  // the ways into each block that were found so far
  std::vector<const Instruction*> loop_phis;
  std::vector<std::pair<Point, Value>> returns;
};

// Goes through each block once, and through a function once for each call of it.
class Follower {
 public:
  Follower(const Module& module, const Reflection& reflection, Expressions& expressions)
      : module_(module), reflection_(reflection), expressions_(expressions) {}

  std::optional<std::vector<Access>> follow() {
    for (const Instruction& at : module_.instructions()) {
      if (at.op == spv::OpFunction || !has_room()) break;
      step(at, globals_, Points::kStart);
    }
    call(reflection_.function, {}, globals_, Points::kStart);
    if (!has_room()) return std::nullopt;
    flow_.solve();
    return memory_.accesses();
  }

 private:
  bool has_room() const { return steps_ + expressions_.size() + flow_.size() + memory_.size() < kMostWork; }

  const Value& value_of(uint32_t id, const Frame& frame) const {
    if (const auto found = frame.values.find(id); found != frame.values.end()) return found->second;
    const auto found = globals_.values.find(id);
    return found == globals_.values.end() ? nothing_ : found->second;
  }

  // The result of an instruction that is not known has no value, but its type is known where it is used.
  Value value_or_computed(uint32_t id, uint32_t type, const Frame& frame) {
    const Value& value = value_of(id, frame);
    return value.empty() ? arithmetic_.computed(type) : value;
  }

  Expression number_of(uint32_t id, const Frame& frame) {
    const Value& value = value_of(id, frame);
    return value.empty() || value.front().number == 0 ? expressions_.unknown() : value.front().number;
  }

  const Pointer* find_pointer(uint32_t id, const Frame& frame) const {
    if (const auto found = frame.pointers.find(id); found != frame.pointers.end()) return &found->second;
    const auto found = globals_.pointers.find(id);
    return found == globals_.pointers.end() ? nullptr : &found->second;
  }

  Pointer pointer_of(uint32_t id, const Frame& frame) {
    if (const Pointer* pointer = find_pointer(id, frame)) return *pointer;
    const Instruction& type = module_.type_of(id);
    const bool is_into_buffer = type[0] == spv::StorageClassPhysicalStorageBuffer ||
                                type[0] == spv::StorageClassStorageBuffer || type[0] == spv::StorageClassUniform;
    if (type.op == spv::OpTypePointer && is_into_buffer) return memory_.from_address(type.result, number_of(id, frame));
    return {.part = {type[1]}};
  }

  Value call(uint32_t function, std::span<const uint32_t> arguments, const Frame& caller, Point point) {
    const std::span<const Instruction> code = module_.function(function);
    if (depth_ >= kMostCallDepth) steps_ = kMostWork;
    if (code.empty() || !has_room()) return {};
    Frame frame;
    for (size_t index = 0; const Instruction& at : code) {
      if (at.op == spv::OpLabel) break;
      if (at.op != spv::OpFunctionParameter) continue;
      const uint32_t argument = index < arguments.size() ? arguments[index++] : 0;
      frame.values[at.result] = value_or_computed(argument, at.type, caller);
      if (const Pointer* pointer = find_pointer(argument, caller)) frame.pointers[at.result] = *pointer;
    }
    const auto [known, is_new] = blocks_.try_emplace(function);
    std::vector<Block>& blocks = known->second;
    if (is_new) blocks = order_blocks(module_, code);
    if (blocks.empty()) return {};
    steps_ += code.size();
    frame.entries[blocks.front().label] = {{0, point}};
    ++depth_;
    for (const Block& block : blocks) run(block, frame);
    --depth_;
    for (const Instruction* phi : frame.loop_phis) close_loop(*phi, frame);
    return merge(frame.returns, code.front().type);
  }

  // The value where several ways meet.
  Value merge(const std::vector<std::pair<Point, Value>>& ways, uint32_t type) {
    if (ways.empty()) return arithmetic_.computed(type);
    const Expression choice = ways.size() == 2 ? points_.choice_of(ways[0].first, ways[1].first) : 0;
    Value value = ways.front().second;
    for (const auto& way : std::span(ways).subspan(1)) {
      for (size_t index = 0; index < std::min(value.size(), way.second.size()); ++index) {
        Lane& lane = value[index] = arithmetic_.join(value[index], way.second[index]);
        if (lane.is_float) continue;
        lane.number = choice != 0 ? expressions_.select(choice, lane.number, way.second[index].number)
                                  : expressions_.apply(Operation::Either, lane.number, way.second[index].number);
      }
    }
    return value;
  }

  void add_phi(const Instruction& at, const Block& block, Frame& frame) {
    if (block.starts_loop) {
      Value value = arithmetic_.computed(at.type);
      for (Lane& lane : value) std::generate_n(lane.bytes.begin(), lane.size, [&] { return flow_.add(); });
      frame.values[at.result] = std::move(value);
      frame.loop_phis.push_back(&at);
      return;
    }
    std::vector<std::pair<Point, Value>> ways;
    for (const Frame::Entry& entry : frame.entries[block.label]) {
      for (size_t index = 0; index + 1 < at.operands.size(); index += 2) {
        if (at[index + 1] == entry.from) ways.emplace_back(entry.point, value_or_computed(at[index], at.type, frame));
      }
      steps_ += at.operands.size() / 16;
    }
    frame.values[at.result] = merge(ways, at.type);
  }

  void close_loop(const Instruction& phi, const Frame& frame) {
    const Value& value = value_of(phi.result, frame);
    for (size_t operand = 0; operand < phi.operands.size(); operand += 2) {
      const Value& source = value_of(phi[operand], frame);
      for (size_t index = 0; index < std::min(value.size(), source.size()); ++index) {
        for (int byte = 0; byte < value[index].size; ++byte)
          flow_.connect(source[index].bytes[byte], value[index].bytes[byte]);
      }
    }
  }

  void enter_loop(const Block& block, const Frame& frame, Point point) {
    for (const uint32_t id : block.written_in_loop) {
      const Pointer* pointer = find_pointer(id, frame);
      if (pointer != nullptr && pointer->variable != nullptr) memory_.forget(*pointer->variable, point);
    }
    if (!block.calls_in_loop) return;
    for (Variable* variable : private_variables_) memory_.forget(*variable, point);
  }

  void run(const Block& block, Frame& frame) {
    const std::vector<Frame::Entry>& entries = frame.entries[block.label];
    if (entries.empty()) return;
    Point point = entries.front().point;
    for (const Frame::Entry& entry : entries) point = points_.meet(point, entry.point);
    point = points_.add(point);
    if (block.starts_loop) enter_loop(block, frame, point);
    for (const Instruction& at : block.code) {
      if (!has_room()) return;
      at.op == spv::OpPhi ? add_phi(at, block, frame) : step(at, frame, point);
    }
    leave(block, frame, point);
  }

  void leave(const Block& block, Frame& frame, Point point) {
    const Instruction& at = block.code.back();
    const auto go = [&](uint32_t label, Expression condition) {
      if (expressions_.range_of(condition).is(0)) return;
      frame.entries[label].push_back({block.label, points_.add(point, condition)});
    };
    if (at.op == spv::OpBranch) go(at[0], 0);
    if (at.op == spv::OpReturnValue)
      frame.returns.emplace_back(point, value_or_computed(at[0], module_.definition(at[0]).type, frame));
    if (at.op == spv::OpBranchConditional) {
      const Expression condition = number_of(at[0], frame);
      go(at[1], condition);
      go(at[2], expressions_.apply(Operation::Not, condition));
    }
    if (at.op != spv::OpSwitch) return;
    const Expression selector = number_of(at[0], frame);
    const IntegerType type{static_cast<uint8_t>(module_.type_of(at[0])[0]), true};
    Expression is_any = expressions_.constant(0);
    for (const auto& [literal, label] : cases_of(module_, at)) {
      const Expression is_this = expressions_.apply(Operation::Equal, selector, expressions_.constant(literal), type);
      is_any = expressions_.apply(Operation::Max, is_any, is_this);
      go(label, is_this);
    }
    go(at[1], expressions_.apply(Operation::Not, is_any));
  }

  void add_chain(const Instruction& at, Frame& frame) {
    Pointer pointer = pointer_of(at[0], frame);
    const bool has_element = at.op == spv::OpPtrAccessChain || at.op == spv::OpInBoundsPtrAccessChain;
    if (has_element) {
      const uint32_t stride =
          module_.decoration(module_.definition(at[0]).type, spv::DecorationArrayStride).value_or(0);
      pointer = memory_.advance(pointer, number_of(at[1], frame), stride);
    }
    for (const uint32_t index : at.from(has_element ? 2 : 1)) pointer = memory_.index(pointer, number_of(index, frame));
    // A device address is a value too.
    Value address = arithmetic_.computed(at.type);
    if (!address.empty() && pointer.offset_choices.size() == 1) address.front().number = memory_.offset_of(pointer);
    frame.values[at.result] = std::move(address);
    frame.pointers[at.result] = std::move(pointer);
  }

  void store(uint32_t id, uint32_t value, const Frame& frame, Point point) {
    const Pointer pointer = pointer_of(id, frame);
    memory_.store(pointer, {id, point}, value_or_computed(value, pointer.part.type, frame));
  }

  void add_atomic(const Instruction& at, Frame& frame, Point point) {
    frame.values[at.result] = memory_.load(pointer_of(at[0], frame), {at[0], point}, at.result);
    const bool is_arithmetic = (at.op >= spv::OpAtomicIIncrement && at.op <= spv::OpAtomicISub) ||
                               at.op == spv::OpAtomicFAddEXT || at.op == spv::OpAtomicXor;
    const bool compares = at.op == spv::OpAtomicCompareExchange || at.op == spv::OpAtomicCompareExchangeWeak;
    // An "and" only clears bits, which says nothing of their type. The others leave the old value, or the new one.
    if (at.op == spv::OpAtomicAnd) return store(at[0], at.result, frame, point);
    store(at[0], is_arithmetic ? 0 : at[compares ? 4 : 3], frame, point);
  }

  void declare(const Instruction& at, Frame& frame, Point point) {
    const Pointer& pointer = frame.pointers[at.result] = memory_.declare(at);
    if (at[0] == spv::StorageClassPrivate) private_variables_.push_back(pointer.variable);
    if (at[1] != 0) store(at.result, at[1], frame, point);
  }

  void step(const Instruction& at, Frame& frame, Point point) {
    const Memory::Site site{at[0], point};
    if (is_access_chain(at.op)) return add_chain(at, frame);
    if (is_atomic_update(at.op)) return add_atomic(at, frame, point);
    if (is_image_read(at.op)) {
      Value texel = lanes_.blank(at.type);
      for (Lane& lane : texel) lane = arithmetic_.loaded(lane);
      memory_.touch(site, false, {});
      frame.values[at.result] = std::move(texel);
      return;
    }
    switch (at.op) {
      case spv::OpVariable: return declare(at, frame, point);
      case spv::OpLoad:
      case spv::OpAtomicLoad:
        // An image is not read by loading its handle.
        if (lanes_.blank(at.type).empty()) return;
        frame.values[at.result] = memory_.load(pointer_of(at[0], frame), site, at.result);
        return;
      case spv::OpStore: return store(at[0], at[1], frame, point);
      case spv::OpAtomicStore: return store(at[0], at[3], frame, point);
      case spv::OpCopyMemory:
      case spv::OpCopyMemorySized:
        return memory_.store(pointer_of(at[0], frame), site, memory_.load(pointer_of(at[1], frame), {at[1], point}, 0));
      case spv::OpImageWrite:
        return memory_.touch(site, true, value_or_computed(at[2], module_.definition(at[2]).type, frame));
      case spv::OpCooperativeMatrixLoadNV:
      case kOpCooperativeMatrixLoad:
        frame.values[at.result] = memory_.load_elements(pointer_of(at[0], frame), site, lanes_.blank(at.type));
        return;
      case spv::OpCooperativeMatrixStoreNV:
      case kOpCooperativeMatrixStore:
      case kOpCooperativeMatrixStoreTensor:
        return memory_.store_elements(pointer_of(at[0], frame), site,
                                      value_or_computed(at[1], module_.definition(at[1]).type, frame));
      case spv::OpFunctionCall: frame.values[at.result] = call(at[0], at.from(1), frame, point); return;
      case kOpCooperativeMatrixLoadTensor: memory_.touch(site, false, {}); [[fallthrough]];
      case kOpCooperativeMatrixPerElement: call(callee_of(module_, at), {}, frame, point); break;
      case spv::OpCopyObject:
        if (const Pointer* pointer = find_pointer(at[0], frame)) frame.pointers.emplace(at.result, *pointer);
        break;
      default: break;
    }
    if (at.type == 0) return;
    const auto lookup = [&](uint32_t id) -> const Value& { return value_of(id, frame); };
    frame.values[at.result] = arithmetic_.evaluate(at, lookup);
    steps_ += frame.values[at.result].size();
  }

  const Module& module_;
  const Reflection& reflection_;
  Expressions& expressions_;
  Lanes lanes_{module_};
  ByteFlow flow_;
  Points points_{expressions_};
  Arithmetic arithmetic_{module_, lanes_, expressions_, flow_};
  Memory memory_{module_, reflection_, lanes_, expressions_, flow_, arithmetic_, points_};

  const Value nothing_;
  Frame globals_;
  std::vector<Variable*> private_variables_;
  std::unordered_map<uint32_t, std::vector<Block>> blocks_;  // by function
  size_t steps_ = 0;
  int depth_ = 0;
};

}  // namespace

Accesses trace_accesses(const Module& module, const Reflection& reflection) {
  if (reflection.function == 0) return {};
  Accesses accesses;
  std::optional<std::vector<Access>> list = Follower(module, reflection, accesses.expressions).follow();
  if (!list) return {};
  accesses.is_whole = true;
  accesses.list = std::move(*list);
  accesses.expressions.finish();
  return accesses;
}

}  // namespace wg::spirv
