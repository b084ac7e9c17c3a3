// Finds races, by keeping the last write and two of the last reads of each place in memory.
#include <cstring>

#include "engine/emulator/checks/checks.h"
#include "engine/emulator/checks/ordering.h"
#include "engine/emulator/checks/value_reach.h"

namespace wg::emulator {
namespace {

struct Cell {
  Stamp write;
  Stamp plain_write;  // The last that was no atomic, where atomics have followed it.
  std::array<Stamp, 2> reads;
  // Unordered threads wrote one value here, so a thread that reads it may be reading its own.
  bool has_equal_writers = false;
};

// Its cells are as wide as the narrowest access so far, and at most a word.
class Page {
 public:
  std::span<Cell> cells(uint64_t offset, uint64_t size) {
    while (((offset | size) & low_bits(shift_)) != 0) split();
    return std::span(cells_).subspan(offset >> shift_, size >> shift_);
  }

 private:
  void split() {
    std::vector<Cell> halves;
    for (const Cell& cell : cells_) halves.insert(halves.end(), 2, cell);
    cells_ = std::move(halves);
    --shift_;
  }

  int shift_ = 2;
  std::vector<Cell> cells_ = std::vector<Cell>(kPageBytes / 4);
};

class RaceCheck : public Observer {
 public:
  RaceCheck(const Program& program, Findings& findings, const SharedPages& shared_pages)
      : program_(program),
        findings_(findings),
        shared_pages_(shared_pages),
        is_read_only_(find_read_only(program)),
        reach_(program) {}

  void start(Workgroup& workgroup) override {
    if (pages_.size() > kRememberedBytes / kPageBytes + shared_pages_.size())
      std::erase_if(pages_, [&](const auto& page) { return !shared_pages_.contains(page.first / 2); });
    last_page_ = nullptr;
    ordering_.start(workgroup);
    subgroup_size_ = workgroup.launch().subgroup_size;
    has_fenced_.assign(workgroup.subgroups().size(), false);
  }
  // Where a block is smaller than its workgroup, Triton has every thread load an element, and only one store it back.
  void finish(Workgroup& /*workgroup*/) override {
    std::erase_if(doubtful_, [&](const Doubtful& race) {
      const auto has_run = [&](Pc store) {
        const std::vector<Mask>& lanes = stored_[store];
        const uint32_t subgroup = ordering_.subgroup_of(race.reader.thread);
        return subgroup < lanes.size() && (lanes[subgroup] >> race.reader.thread % subgroup_size_ & 1) != 0;
      };
      return std::ranges::none_of(*reach_.stores_of(race.reader.pc), has_run);
    });
    for (const Doubtful& race : doubtful_) findings_.add(race.finding);
    doubtful_.clear();
    doubtful_places_.clear();
    stored_.clear();
  }

  void barrier(Workgroup& workgroup, std::span<const Arrival> arrivals, bool /*is_stuck*/) override {
    ordering_.barrier(workgroup, arrivals);
  }
  void subgroup_barrier(Subgroup& subgroup, Mask lanes) override { ordering_.subgroup_barrier(subgroup, lanes); }
  void exchange(Subgroup& subgroup, Mask lanes) override { ordering_.exchange(subgroup, lanes); }
  void fence(Subgroup& subgroup) override { has_fenced_[subgroup.index()] = true; }
  void release(Subgroup& subgroup, uint64_t key) override { ordering_.release(subgroup, key); }
  void acquire(Subgroup& subgroup, uint64_t key) override { ordering_.acquire(subgroup, key); }
  void complete(Subgroup& subgroup, Ticket ticket, Mask lanes) override { ordering_.complete(subgroup, ticket, lanes); }
  void proxy_fence(Subgroup& /*subgroup*/) override { ordering_.proxy_fence(); }

  void access(Subgroup& subgroup, const Access& access) override {
    const Instruction& at = program_.instructions[access.pc];
    if (at.op == Op::Store) {
      std::vector<Mask>& lanes = stored_[access.pc];
      lanes.resize(has_fenced_.size());
      lanes[subgroup.index()] |= access.lanes;
    }
    const bool is_global = access.space == Space::Global;
    if (is_global ? at.object != kNone && is_read_only_[at.object] : access.space != Space::Shared) return;
    const bool synchronises = is_atomic(at) || at.has(kVolatile);
    for_each_lane(access.lanes & ~access.outside, [&](int lane) {
      const uint64_t address = access.addresses[lane];
      if (synchronises && access.kind != Access::Kind::Write) {
        ordering_.acquire(subgroup, address);
        if (is_global) ordering_.acquire_from_others(address);
      }
      if (!at.has(kVolatile)) visit(subgroup, access, lane);
      if (synchronises && access.kind != Access::Kind::Read && (at.has(kOrders) || has_fenced_[subgroup.index()])) {
        ordering_.release(subgroup, address);
        if (is_global) ordering_.release_to_others(address);
      }
    });
  }

 private:
  // A race of a read, which matters only if its thread comes to store what it read.
  struct Doubtful {
    Stamp reader;
    Finding finding;
  };

  // To read a word before trying an atomic on it is usual. To read a sum while others add to it is not, nor to store a
  // maximum that others may still raise.
  bool tolerates_read(const Instruction& writer, Pc read) {
    if (writer.op != Op::Atomic) return false;
    const auto how = static_cast<Combine>(writer.mode);
    if (how == Combine::CompareExchange || how == Combine::Exchange) return true;
    return how != Combine::Add && how != Combine::Increment && !reach_.stores_of(read);
  }

  Page& page_at(Space space, uint64_t address) {
    const uint64_t key = address / kPageBytes * 2 + (space == Space::Shared);
    if (last_page_ == nullptr || key != last_key_) last_page_ = &pages_[last_key_ = key];
    return *last_page_;
  }

  void visit(Subgroup& subgroup, const Access& access, int lane) {
    const Stamp now = ordering_.stamp(access.pc, subgroup.local_index(lane), access.ticket);
    const uint64_t end = access.addresses[lane] + access.size;
    for (uint64_t address = access.addresses[lane]; address < end;) {
      const uint64_t offset = address % kPageBytes;
      const uint64_t size = std::min(end - address, kPageBytes - offset);
      for (Cell& cell : page_at(access.space, address).cells(offset, size)) {
        // Each workgroup has shared memory of its own.
        if (access.space == Space::Shared && std::max(cell.write.workgroup, cell.reads[0].workgroup) != now.workgroup)
          cell = {};
        if (!ordering_.is_before(cell.plain_write, now.thread))
          report(access, lane, now, cell.plain_write, Finding::Use::Write);
        access.kind == Access::Kind::Read ? read(cell, now, access, lane) : write(cell, now, subgroup, access, lane);
      }
      address += size;
    }
  }

  int distance(const Stamp& from, const Stamp& to) const {
    if (ordering_.is_before(from, to.thread)) return 0;
    if (from.workgroup != to.workgroup) return 3;
    return ordering_.subgroup_of(from.thread) != ordering_.subgroup_of(to.thread) ? 2 : 1;
  }

  bool conflicts(const Stamp& write, const Stamp& other, bool other_writes) {
    const Instruction& writer = program_.instructions[write.pc];
    if (is_atomic(writer) && is_atomic(program_.instructions[other.pc])) return false;
    return other_writes || !tolerates_read(writer, other.pc);
  }

  void read(Cell& cell, const Stamp& now, const Access& access, int lane) {
    if (!ordering_.is_before(cell.write, now.thread)) {
      if (!cell.has_equal_writers && conflicts(cell.write, now, false))
        report(access, lane, now, cell.write, Finding::Use::Write);
    } else if (now.ticket != 0 && access.space == Space::Shared && cell.write.workgroup != 0 &&
               cell.write.ticket == 0 && !ordering_.is_before_proxy_fence(cell.write)) {
      report(access, lane, now, cell.write, Finding::Use::Write, Finding::Lack::ProxyFence);
    }
    // Of the earlier readers, the one that is hardest to order with is kept.
    if (const int last = distance(cell.reads[0], now); last != 0 && last >= distance(cell.reads[1], now))
      cell.reads[1] = cell.reads[0];
    cell.reads[0] = now;
  }

  void write(Cell& cell, const Stamp& now, Subgroup& subgroup, const Access& access, int lane) {
    if (!ordering_.is_before(cell.write, now.thread) && conflicts(cell.write, now, true)) {
      if (access.kind == Access::Kind::Write && repeats_value(subgroup, access, lane)) {
        cell.has_equal_writers = true;
        return;
      }
      report(access, lane, now, cell.write, Finding::Use::Write);
    }
    for (const Stamp& reader : cell.reads) {
      if (!ordering_.is_read_before(reader, now.thread) && conflicts(now, reader, false))
        report(access, lane, now, reader, Finding::Use::Read);
    }
    const bool follows_plain_write = cell.write.workgroup != 0 && !is_atomic(program_.instructions[cell.write.pc]);
    const Stamp plain_write = follows_plain_write ? cell.write : cell.plain_write;
    cell = {now, is_atomic(program_.instructions[now.pc]) ? plain_write : Stamp()};
  }

  // Whether the lane writes what is there already, or what a lower lane is writing there now.
  static bool repeats_value(Subgroup& subgroup, const Access& access, int lane) {
    if (access.data != nullptr) return std::memcmp(access.data, access.bytes[lane], access.size) == 0;
    const auto value_of = [&](int one) {
      return subgroup[access.reg][one] >> 8 * access.first_byte & low_bits(8 * static_cast<int>(access.size));
    };
    uint64_t held = 0;
    std::memcpy(&held, access.bytes[lane], access.size);
    for_each_lane(access.lanes & low_bits(lane), [&](int lower) {
      if (access.addresses[lower] == access.addresses[lane]) held = value_of(lower);
    });
    return held == value_of(lane);
  }

  void report(const Access& access, int lane, const Stamp& now, const Stamp& earlier, Finding::Use earlier_use,
              Finding::Lack lack = Finding::Lack::Order) {
    if (earlier.ticket != 0 && earlier.workgroup == now.workgroup) lack = Finding::Lack::Wait;
    const uint64_t address = access.addresses[lane];
    const uint32_t object = program_.instructions[access.pc].object;
    Finding finding{.kind = Finding::Kind::Race,
                    .pc = access.pc,
                    .thread = ordering_.thread_of(now),
                    .use = access.kind == Access::Kind::Read ? Finding::Use::Read : Finding::Use::Write,
                    .other_pc = earlier.pc,
                    .other_thread = ordering_.thread_of(earlier),
                    .other_use = earlier_use,
                    .space = access.space,
                    .address = address,
                    .object = object != kNone ? object : object_at(program_, access.space, address),
                    .lack = lack};
    const bool has_reader = finding.use == Finding::Use::Read || earlier_use == Finding::Use::Read;
    const Stamp& reader = finding.use == Finding::Use::Read ? now : earlier;
    // Which of the two ran first is chance. A missing barrier belongs before the one that is later in the code.
    if (lack == Finding::Lack::Order ? finding.other_pc > finding.pc : lack == Finding::Lack::ProxyFence) {
      std::swap(finding.pc, finding.other_pc);
      std::swap(finding.thread, *finding.other_thread);
      std::swap(finding.use, finding.other_use);
    }
    if (!has_reader || reader.workgroup != now.workgroup || !reach_.stores_of(reader.pc)) return findings_.add(finding);
    const auto [place, is_new] = doubtful_places_.try_emplace({now.pc, earlier.pc, reader.thread}, doubtful_.size());
    if (is_new) doubtful_.push_back({reader, finding});
    if (!is_new) ++doubtful_[place->second].finding.count;
  }

  const Program& program_;
  Findings& findings_;
  const SharedPages& shared_pages_;
  std::vector<bool> is_read_only_;
  ValueReach reach_;
  std::vector<Doubtful> doubtful_;
  std::map<std::array<uint32_t, 3>, size_t> doubtful_places_;
  std::unordered_map<Pc, std::vector<Mask>> stored_;  // The lanes of each subgroup that have run a store.
  uint32_t subgroup_size_ = 1;
  Ordering ordering_;
  std::vector<bool> has_fenced_;  // By subgroup.
  std::unordered_map<uint64_t, Page> pages_;
  uint64_t last_key_ = 0;
  Page* last_page_ = nullptr;
};

}  // namespace

std::unique_ptr<Observer> race_check(const Program& program, Findings& findings, const SharedPages& shared_pages) {
  return std::make_unique<RaceCheck>(program, findings, shared_pages);
}

}  // namespace wg::emulator
