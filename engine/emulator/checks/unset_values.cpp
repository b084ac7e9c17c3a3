// Follows the bits that nothing has set through registers and memory, and says where they first matter.
// What is read past a descriptor's range is followed in the same way.
#include <algorithm>
#include <utility>

#include "engine/emulator/arithmetic.h"
#include "engine/emulator/checks/checks.h"
#include "engine/emulator/checks/unset_spread.h"
#include "engine/emulator/checks/value_reach.h"

namespace wg::emulator {
namespace {

// What is known of a byte of memory: one of these, or the Pc that first read the unset value which was stored there.
constexpr Pc kSet = kNone - 1;
constexpr Pc kNeverWritten = kNone;

struct Shadow {
  Mask unset = 0;  // The lanes with any unset bit.
  Mask never_written = 0;
  Pc origin = kNone;
};

// Which bits of an arithmetic result depend on unset ones. `x` holds the operands, and `unset` their unset bits.
uint64_t unset_bits(const Instruction& at, const std::array<uint64_t, 3>& x, const std::array<uint64_t, 3>& unset) {
  constexpr uint64_t kAll = ~uint64_t{0};
  const auto [a, b, c] = unset;
  switch (at.op) {
    case Op::Move: return a;
    case Op::Select: return c != 0 ? a | b | (x[0] ^ x[1]) : (x[2] % 2 == 1 ? a : b);
    case Op::And: return (a & b) | (a & x[1]) | (b & x[0]);
    case Op::Or: return (a & b) | (a & ~x[1]) | (b & ~x[0]);
    case Op::Xor:
    case Op::Not: return a | b;
    case Op::Insert: return evaluate(at, a, b, 0);
    case Op::ShiftLeft:
    case Op::ShiftRight:
    case Op::Extract: return (b | c) != 0 ? kAll : evaluate(at, a, x[1], x[2]);
    case Op::Convert:
      if (!is_float(at.type) && !is_float(at.from) && !at.has(kSaturate)) return evaluate(at, a, 0, 0);
      return (a & low_bits(bits_of(at.from))) != 0 ? kAll : 0;
    case Op::Multiply:
      if (!is_float(at.type) && ((a == 0 && x[0] == 0) || (b == 0 && x[1] == 0))) return 0;
      [[fallthrough]];
    default: return ((a | b | c) & low_bits(bits_of(at.type))) != 0 ? kAll : 0;
  }
}

enum class Followed { Uninitialised, Overreads };

class UnsetValues : public Observer {
 public:
  UnsetValues(const Program& program, Findings& findings, Followed followed)
      : program_(program),
        findings_(findings),
        reach_(program),
        follows_overreads_(followed == Followed::Overreads),
        fresh_(program.register_count, follows_overreads_ ? Shadow{} : Shadow{~Mask{0}, ~Mask{0}}) {
    for (const auto& [reg, bits] : program.constants) fresh_[reg] = {};
  }

  bool watches_instructions() const override { return true; }

  void start(Workgroup& workgroup) override {
    is_following_ = false;
    if (!follows_overreads_) begin_following(workgroup);
  }

  // Most workgroups make no overread, and cost nothing until they do.
  void begin_following(Workgroup& workgroup) {
    is_following_ = true;
    const Pc at_first = follows_overreads_ ? kSet : kNeverWritten;
    shadows_.assign(workgroup.subgroups().size(), fresh_);
    // It is read only where it has been written, so most of its pages are never touched.
    const size_t lanes = workgroup.subgroups().size() * workgroup.launch().subgroup_size;
    if (!bits_) bits_ = std::make_unique_for_overwrite<uint64_t[]>(lanes * program_.register_count);
    shared_.assign(program_.shared_bytes, at_first);
    private_.assign(size_t{program_.private_bytes} * workgroup.thread_count(), at_first);
    const auto is_initialised = &Memory::Region::is_initialised;
    has_unset_globals_ =
        !follows_overreads_ && !std::ranges::all_of(workgroup.launch().memory.regions(), is_initialised);
  }

  void guard(Subgroup& subgroup, const Instruction& at, Mask lanes) override {
    if (!is_following_) return;
    if (at.op == Op::Jump || at.op == Op::Exit || at.op == Op::Store)
      use(subgroup, at.guard, lanes, Finding::Use::Branch);
  }

  void before(Subgroup& subgroup, const Instruction& at, Mask lanes) override {
    if (!is_following_) return;
    std::vector<Shadow>& shadows = shadows_[subgroup.index()];
    if (at.op == Op::Load || at.op == Op::Store || at.op == Op::Atomic)
      return use(subgroup, at.a, lanes, Finding::Use::Address);
    if (at.op == Op::Custom) return follow_custom(subgroup, *program_.customs[at.target], lanes);
    if (at.result == 0) return;
    if (((shadows[at.a].unset | shadows[at.b].unset | shadows[at.c].unset) & lanes) == 0 && at.op != Op::Shuffle &&
        at.op != Op::Undefined) {
      shadows[at.result].unset &= ~lanes;
    } else {
      follow(subgroup, at, lanes);
    }
  }

  void after(Subgroup& subgroup, const Instruction& at, Mask lanes) override {
    if (at.op != Op::Custom || !std::exchange(is_across_lanes_, false)) return;
    for (const UnsetBits& result : spread_.finish(subgroup, *program_.customs[at.target], lanes))
      set(subgroup, result.operand.reg, result.lane, result.bits, spread_origin_);
  }

  void access(Subgroup& subgroup, const Access& access) override {
    const Mask overreads = follows_overreads_ ? harmless_overreads(program_, subgroup.workgroup().launch(), access) : 0;
    if (overreads != 0 && !is_following_) begin_following(subgroup.workgroup());
    if (is_following_) follow_access(subgroup, access);
    const uint64_t loaded = low_bits(8 * static_cast<int>(access.size));
    for_each_lane(overreads, [&](int lane) { set(subgroup, access.reg, lane, loaded, access.pc); });
  }

 private:
  void follow_access(Subgroup& subgroup, const Access& access) {
    const Instruction& at = program_.instructions[access.pc];
    const bool is_followed = access.space == Space::Shared || access.space == Space::Private ||
                             (access.space == Space::Global && has_unset_globals_);
    if (access.kind != Access::Kind::Read && access.space == Space::Global) {
      const uint64_t stored = low_bits(8 * static_cast<int>(access.size)) << 8 * access.first_byte;
      use(subgroup, access.reg, access.lanes, Finding::Use::Write, stored);
    }
    if (at.op == Op::Custom && access.reg == 0) return follow_copy(subgroup, access, is_followed);
    const Reg result =
        access.kind == Access::Kind::Read ? access.reg : (access.kind == Access::Kind::Atomic ? at.result : 0);
    if (!is_followed && access.first_byte == 0) {
      shadows_[subgroup.index()][result].unset &= ~access.lanes;
      return;
    }
    for_each_lane(access.lanes, [&](int lane) {
      Pc* bytes = is_followed && (access.outside >> lane & 1) == 0 ? states_of(subgroup, access, lane) : nullptr;
      if (access.kind == Access::Kind::Write) return store(subgroup, access, lane, bytes);
      if (result != 0) load(subgroup, access, lane, bytes, result);
      if (access.kind == Access::Kind::Atomic && bytes != nullptr) update(subgroup, access, lane, bytes);
    });
  }

  uint64_t& bits(const Subgroup& subgroup, Reg reg, int lane) {
    return bits_[(size_t{subgroup.index()} * program_.register_count + reg) * subgroup.size() + lane];
  }

  uint64_t unset_in(const Subgroup& subgroup, Reg reg, int lane) {
    const Shadow& shadow = shadows_[subgroup.index()][reg];
    if ((shadow.unset >> lane & 1) == 0) return 0;
    return (shadow.never_written >> lane & 1) != 0 ? ~uint64_t{0} : bits(subgroup, reg, lane);
  }

  void set(const Subgroup& subgroup, Reg reg, int lane, uint64_t unset, Pc origin) {
    Shadow& shadow = shadows_[subgroup.index()][reg];
    const Mask bit = Mask{1} << lane;
    shadow.unset &= ~bit;
    if (unset == 0) return;
    shadow = {shadow.unset | bit, shadow.never_written & ~bit, origin};
    bits(subgroup, reg, lane) = unset;
  }

  // A register that nothing has written is first read by this instruction.
  Pc origin_of(const Subgroup& subgroup, Reg reg, int lane) {
    const Shadow& shadow = shadows_[subgroup.index()][reg];
    return (shadow.never_written >> lane & 1) == 0 ? shadow.origin : note_first_use(subgroup, lane);
  }

  Pc note_first_use(const Subgroup& subgroup, int lane) {
    first_reads_.try_emplace(subgroup.pc(), Finding{.pc = subgroup.pc(), .thread = subgroup.thread(lane)});
    return subgroup.pc();
  }

  void use(const Subgroup& subgroup, Reg reg, Mask lanes, Finding::Use how, uint64_t needed = ~uint64_t{0}) {
    for_each_lane(shadows_[subgroup.index()][reg].unset & lanes, [&](int lane) {
      if ((unset_in(subgroup, reg, lane) & needed) == 0) return;
      const Pc origin = origin_of(subgroup, reg, lane);
      if (follows_overreads_) return findings_.note_use(origin);
      report(subgroup, lane, origin, how);
    });
  }

  void report(const Subgroup& subgroup, int lane, Pc origin, Finding::Use how) {
    Finding finding = first_reads_[origin];
    // A compiler fills a part of an empty tensor by copying the rest.
    if (finding.address && finding.space == Space::Global && how == Finding::Use::Write &&
        reach_.is_only_copied(origin))
      return;
    finding.kind = Finding::Kind::Uninitialised;
    finding.other_pc = subgroup.pc();
    finding.other_thread = subgroup.thread(lane);
    finding.other_use = how;
    findings_.add(finding);
  }

  // A Custom reads memory in one lane, and either writes those bytes next or computes with them.
  void follow_copy(Subgroup& subgroup, const Access& access, bool is_followed) {
    const int lane = std::countr_zero(access.lanes);
    Pc* bytes = is_followed && access.outside == 0 ? states_of(subgroup, access, lane) : nullptr;
    if (access.kind == Access::Kind::Read) {
      copied_.clear();
      for (uint32_t byte = 0; bytes != nullptr && byte < access.size; ++byte) {
        if (bytes[byte] == kSet) continue;
        copied_.resize(access.size, kSet);
        copied_[byte] = spread_origin_ =
            bytes[byte] == kNeverWritten ? note_first_read(subgroup, access, lane) : bytes[byte];
        if (is_across_lanes_) spread_.add(access.bytes[lane] + byte);
      }
      return;
    }
    if (access.space == Space::Global && !copied_.empty()) {
      follows_overreads_ ? findings_.note_use(spread_origin_)
                         : report(subgroup, lane, spread_origin_, Finding::Use::Write);
      copied_.clear();
    }
    for (uint32_t byte = 0; bytes != nullptr && byte < access.size; ++byte)
      bytes[byte] = byte < copied_.size() ? copied_[byte] : kSet;
    copied_.clear();
  }

  void follow(Subgroup& subgroup, const Instruction& at, Mask lanes) {
    // All are worked out before any is set, since the result may be an operand.
    uint64_t results[kMostLanes];
    Pc origin = kNone;
    const Mask unset_lanes = shadows_[subgroup.index()][at.a].unset & lanes;
    for_each_lane(lanes, [&](int lane) {
      int source = lane;
      if (at.op == Op::Shuffle) source = static_cast<int>(subgroup[at.b][lane] % subgroup.size());
      if (at.op == Op::Reduce || at.op == Op::Ballot) source = std::countr_zero(unset_lanes);
      results[lane] = unset_result(subgroup, at, lane, source, unset_lanes);
      if (results[lane] == 0 || origin != kNone) return;
      std::array operands{at.a, at.b, at.c};
      if (at.op == Op::Select) operands = {at.c, subgroup[at.c][lane] % 2 == 1 ? at.a : at.b};
      const auto from = std::ranges::find_if(operands, [&](Reg reg) { return unset_in(subgroup, reg, source) != 0; });
      origin = from != operands.end() ? origin_of(subgroup, *from, source) : note_first_use(subgroup, lane);
    });
    const uint64_t width = at.op == Op::Compare ? 1 : low_bits(bits_of(at.type));
    const bool keeps_all = at.op == Op::Move || at.op == Op::Select || at.op == Op::Shuffle || at.op == Op::Ballot;
    for_each_lane(lanes, [&](int lane) {
      set(subgroup, at.result, lane, keeps_all ? results[lane] : results[lane] & width, origin);
    });
  }

  uint64_t unset_result(Subgroup& subgroup, const Instruction& at, int lane, int source, Mask unset_lanes) {
    const std::array x{subgroup[at.a][lane], subgroup[at.b][lane], subgroup[at.c][lane]};
    const std::array unset{unset_in(subgroup, at.a, lane), unset_in(subgroup, at.b, lane),
                           unset_in(subgroup, at.c, lane)};
    switch (at.op) {
      case Op::Undefined: return ~uint64_t{0};
      case Op::Shuffle: return unset_in(subgroup, at.a, source);
      case Op::Ballot: return unset_lanes;
      case Op::Reduce: {
        Mask sources = unset_lanes;
        if (at.immediate > 0) sources &= low_bits(static_cast<int>(at.immediate)) << lane / at.immediate * at.immediate;
        if (at.has(kInclusive) || at.has(kExclusive)) sources &= low_bits(lane + at.has(kInclusive));
        return sources != 0 ? ~uint64_t{0} : 0;
      }
      case Op::Function: {
        // The bits that change when the unset ones do.
        const LaneFunction function = program_.functions[at.target];
        return function(x[0], x[1], x[2], at.immediate) ^
               function(x[0] ^ unset[0], x[1] ^ unset[1], x[2] ^ unset[2], at.immediate);
      }
      default: return unset_bits(at, x, unset);
    }
  }

  void follow_custom(Subgroup& subgroup, const Custom& custom, Mask lanes) {
    std::vector<Shadow>& shadows = shadows_[subgroup.index()];
    Mask unset = 0;
    Pc origin = kNone;
    copied_.clear();
    is_across_lanes_ = custom.flow == Custom::Flow::AcrossLanes;
    if (is_across_lanes_) spread_.start(subgroup, custom);
    for (const Operand& operand : custom.operands) {
      for_each_lane(is_across_lanes_ ? shadows[operand.reg].unset & lanes : 0, [&](int lane) {
        spread_.add({operand, lane, unset_in(subgroup, operand.reg, lane)});
        // Sums that are not kept need no first value, so those are the less likely cause.
        if (origin == kNone) spread_origin_ = origin = origin_of(subgroup, operand.reg, lane);
      });
      // It cannot be followed further, so it may matter.
      if (follows_overreads_ && !is_across_lanes_) use(subgroup, operand.reg, lanes, Finding::Use::Write);
      const Mask own = custom.flow == Custom::Flow::WithinLanes ? shadows[operand.reg].unset & lanes : 0;
      if (own != 0) origin = origin_of(subgroup, operand.reg, std::countr_zero(own));
      unset |= own;
    }
    for (const Operand& result : custom.results) {
      shadows[result.reg].unset &= ~lanes;
      for_each_lane(unset, [&](int lane) { set(subgroup, result.reg, lane, ~uint64_t{0}, origin); });
    }
  }

  // Null for memory that is all set.
  Pc* states_of(Subgroup& subgroup, const Access& access, int lane) {
    const uint64_t address = access.addresses[lane];
    if (access.space == Space::Shared) return &shared_[address];
    if (access.space == Space::Private)
      return &private_[size_t{subgroup.local_index(lane)} * program_.private_bytes + address];
    const Memory::Region* region = subgroup.workgroup().launch().memory.region_at(address, access.size);
    if (region->is_initialised) return nullptr;
    return &globals_.try_emplace(region->address, region->bytes.size(), kNeverWritten)
                .first->second[address - region->address];
  }

  Pc note_first_read(const Subgroup& subgroup, const Access& access, int lane) {
    if (const auto [first, is_new] = first_reads_.try_emplace(access.pc); is_new) {
      first->second = {
          .pc = access.pc, .thread = subgroup.thread(lane), .space = access.space, .address = access.addresses[lane]};
      first->second.object = object_at(program_, access.space, access.addresses[lane]);
    }
    return access.pc;
  }

  void load(const Subgroup& subgroup, const Access& access, int lane, const Pc* bytes, Reg result) {
    uint64_t unset = access.first_byte == 0
                         ? 0
                         : unset_in(subgroup, result, lane) & low_bits(8 * static_cast<int>(access.first_byte));
    Pc origin = unset == 0 ? kNone : origin_of(subgroup, result, lane);
    for (uint32_t byte = 0; bytes != nullptr && byte < access.size; ++byte) {
      if (bytes[byte] == kSet) continue;
      unset |= uint64_t{0xff} << 8 * (access.first_byte + byte);
      origin = bytes[byte] == kNeverWritten ? note_first_read(subgroup, access, lane) : bytes[byte];
    }
    set(subgroup, result, lane, unset, origin);
  }

  void store(const Subgroup& subgroup, const Access& access, int lane, Pc* bytes) {
    if (bytes == nullptr) return;
    std::fill_n(bytes, access.size, kSet);
    const uint64_t unset =
        access.space == Space::Global ? 0 : unset_in(subgroup, access.reg, lane) >> 8 * access.first_byte;
    for (uint32_t byte = 0; unset != 0 && byte < access.size; ++byte) {
      if ((unset >> 8 * byte & 0xff) != 0) bytes[byte] = origin_of(subgroup, access.reg, lane);
    }
  }

  // A sum or an extreme needs a first value. The other atomics can set a word a part at a time.
  void update(const Subgroup& subgroup, const Access& access, int lane, Pc* bytes) {
    const bool needs_value = program_.instructions[access.pc].mode <= mode_of(Combine::Maximum);
    for (Pc& byte : std::span(bytes, access.size)) {
      if (!needs_value) byte = kSet;
      if (byte != kNeverWritten) continue;
      byte = note_first_read(subgroup, access, lane);
      if (access.space == Space::Global) report(subgroup, lane, byte, Finding::Use::Write);
    }
  }

  const Program& program_;
  Findings& findings_;
  ValueReach reach_;
  bool follows_overreads_;
  bool is_following_ = false;
  std::vector<Shadow> fresh_;
  std::vector<std::vector<Shadow>> shadows_;  // By subgroup and register.
  std::unique_ptr<uint64_t[]> bits_;
  std::vector<Pc> shared_;
  std::vector<Pc> private_;
  std::map<uint64_t, std::vector<Pc>> globals_;  // By region.
  bool has_unset_globals_ = false;
  std::unordered_map<Pc, Finding> first_reads_;
  // Of the Custom that is running.
  bool is_across_lanes_ = false;
  UnsetSpread spread_;
  Pc spread_origin_ = kNone;
  std::vector<Pc> copied_;  // What it last read. It is empty where all of that was set.
};

}  // namespace

std::unique_ptr<Observer> uninitialised_check(const Program& program, Findings& findings) {
  return std::make_unique<UnsetValues>(program, findings, Followed::Uninitialised);
}

std::unique_ptr<Observer> overread_check(const Program& program, Findings& findings) {
  return std::make_unique<UnsetValues>(program, findings, Followed::Overreads);
}

}  // namespace wg::emulator
