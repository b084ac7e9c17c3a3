#include "engine/emulator/survey.h"

#include <algorithm>

#include "engine/emulator/checks/checks.h"

namespace wg::emulator {
namespace {

// Keeps the first workgroup that read each place in global memory, the first that wrote it and the first atomic.
class SharingWatch : public Observer {
 public:
  SharingWatch(const Program& program, Survey& survey)
      : program_(program), survey_(survey), is_read_only_(find_read_only(program)) {
    for (const Instruction& at : program.instructions) {
      if (may_write_global(program, at)) width_ = std::min(width_, at.op == Op::Custom ? 2 : bytes_of(at.type));
    }
  }

  void start(Workgroup& workgroup) override { indices_.push_back(index_of(workgroup.id(), workgroup.launch().grid)); }

  void access(Subgroup& /*subgroup*/, const Access& access) override {
    const Instruction& at = program_.instructions[access.pc];
    if (access.space != Space::Global || at.has(kVolatile) || (at.object != kNone && is_read_only_[at.object])) return;
    const Use use = is_atomic(at) ? kAtomic : (access.kind == Access::Kind::Read ? kRead : kWrite);
    for_each_lane(access.lanes & ~access.outside, [&](int lane) {
      const uint64_t last = (access.addresses[lane] + access.size - 1) / width_;
      for (uint64_t place = access.addresses[lane] / width_; place <= last; ++place)
        visit(access.pc, use, place * width_);
    });
  }

  // A pair of each instruction in turn.
  void add_suspects() const {
    for (size_t turn = 0; turn < kMostPairs; ++turn) {
      for (const auto& [key, pairs] : pairs_) {
        if (turn < pairs.size())
          survey_.suspects.insert(survey_.suspects.end(), pairs[turn].begin(), pairs[turn].end());
      }
    }
  }

 private:
  enum Use { kRead, kWrite, kAtomic };
  // By Use and place: a workgroup, counted from 1 in the order of their runs. Each is empty until it is needed.
  using Page = std::array<std::vector<uint32_t>, 3>;
  using Pair = std::array<uint64_t, 2>;

  static constexpr size_t kMostPairs = 64;
  static constexpr size_t kMostSharedPages = kRememberedBytes / kPageBytes / 2;

  void visit(Pc pc, Use use, uint64_t address) {
    if (page_ == nullptr || page_number_ != address / kPageBytes) page_ = &pages_[page_number_ = address / kPageBytes];
    const size_t place = address % kPageBytes / width_;
    const auto own = static_cast<uint32_t>(indices_.size());
    for (const Use other : {kRead, kWrite, kAtomic}) {
      const std::vector<uint32_t>& owners = (*page_)[other];
      const bool conflicts = other != use || use == kWrite;
      if (conflicts && !owners.empty() && owners[place] != 0 && owners[place] != own)
        add_pair({pc, other}, {indices_[owners[place] - 1], indices_.back()});
    }
    std::vector<uint32_t>& owners = (*page_)[use];
    if (owners.empty()) owners.resize(kPageBytes / width_);
    if (owners[place] == 0) owners[place] = own;
  }

  void add_pair(std::pair<Pc, Use> key, const Pair& pair) {
    if (survey_.shared_pages.size() < kMostSharedPages) survey_.shared_pages.insert(page_number_);
    std::vector<Pair>& pairs = pairs_[key];
    if (pairs.size() == kMostPairs) {
      survey_.has_more_suspects = true;
    } else if (std::ranges::count(pairs, pair) == 0) {
      pairs.push_back(pair);
    }
  }

  const Program& program_;
  Survey& survey_;
  std::vector<bool> is_read_only_;
  int width_ = 4;  // Of a place: that of the narrowest write.
  std::vector<uint64_t> indices_;
  std::unordered_map<uint64_t, Page> pages_;
  uint64_t page_number_ = 0;
  Page* page_ = nullptr;
  std::map<std::pair<Pc, Use>, std::vector<Pair>> pairs_;
};

// Of all the grid's workgroups, or else of the sample's. Returns whether they all ran to their end.
bool survey_slice(const Program& slice, Launch& launch, std::optional<std::span<const uint64_t>> sample,
                  const SurveyLimits& limits, const std::function<void()>& on_workgroup, Survey& survey) {
  Findings findings(slice);
  const std::unique_ptr<Observer> bounds = bounds_check(slice, findings);
  SharingWatch sharing(slice, survey);
  Workgroup workgroup(slice, launch, {bounds.get(), &sharing});
  const uint64_t count = sample ? sample->size() : count_of(launch.grid);
  // To start a workgroup takes time too, even if it exits at once.
  const uint64_t start_cost = 100 + count_of(slice.block) + slice.shared_bytes / 64;
  const uint64_t share = limits.thread_instructions / count;
  if (!sample && share < start_cost) return false;
  uint64_t cost = 0;
  uint64_t done = 0;
  for (; done < count && cost / 2 <= limits.thread_instructions; ++done) {
    on_workgroup();
    const uint64_t index = sample ? (*sample)[done] : done;
    // The first workgroup stands for them all.
    const bool is_trial = !sample && done == 0;
    const Ending ending =
        workgroup.run(id_of(index, launch.grid), std::min(limits.steps_per_workgroup, is_trial ? share : UINT64_MAX));
    cost += ending.thread_instructions + start_cost;
    if (is_trial && (cost > share || ending.kind != Ending::Kind::Finished)) return false;
    if (ending.kind == Ending::Kind::Finished) continue;
    survey.suspects.push_back(index);
    break;
  }
  for (const Finding& finding : findings.list())
    survey.suspects.push_back(index_of(finding.thread.workgroup, launch.grid));
  sharing.add_suspects();
  return done == count;
}

}  // namespace

Survey survey_grid(const Program& program, Launch& launch, std::span<const uint64_t> sample, const SurveyLimits& limits,
                   const std::function<void()>& on_workgroup) {
  Survey survey;
  if (survey_slice(slice_for_addresses(program, Addresses::All).program, launch, {}, limits, on_workgroup, survey)) {
    survey.followed = Addresses::All;
    return survey;
  }
  const Slice slice = slice_for_addresses(program, Addresses::OfWrittenMemory);
  if (survey_slice(slice.program, launch, {}, limits, on_workgroup, survey)) {
    survey.followed = Addresses::OfWrittenMemory;
  } else if (!sample.empty()) {
    survey_slice(slice.program, launch, sample, limits, on_workgroup, survey);
  }
  return survey;
}

}  // namespace wg::emulator
