#include "capture/analysis/kernels/grid_sample.h"

#include <algorithm>
#include <set>

#include "engine/emulator/grid.h"
#include "engine/emulator/survey.h"

namespace wg::capture {
namespace {

using emulator::Dim3;
using emulator::Ending;

constexpr uint64_t kSurveyedThreadInstructions = 600'000'000;
constexpr uint64_t kLeastSuspects = 8;

bool is_corner(const Dim3& id, const Dim3& grid) {
  const auto is_end = [&](size_t axis) { return id[axis] == 0 || id[axis] == grid[axis] - 1; };
  return is_end(0) && is_end(1) && is_end(2);
}

bool may_outgrow_race_check(const emulator::Launch& launch) {
  uint64_t bytes = 0;
  for (const emulator::Memory::Region& region : launch.memory.regions()) bytes += region.bytes.size();
  return bytes > emulator::kRememberedBytes / 2;
}

std::vector<uint64_t> indices_of_sample(const Dim3& grid, uint64_t count) {
  std::vector<uint64_t> indices;
  for (const Dim3& id : emulator::sample_grid(grid, count)) indices.push_back(emulator::index_of(id, grid));
  std::ranges::sort(indices);
  return indices;
}

// As a clause.
std::string describe_rest(const emulator::Survey& survey, bool has_run_suspects) {
  if (!survey.followed) return "the other workgroups, and races with them";
  const std::string overruns = survey.followed == emulator::Addresses::All
                                   ? "the other workgroups but for their addresses"
                                   : "the other workgroups but for their addresses in memory that the kernel writes";
  return has_run_suspects ? overruns : overruns + ", of which some share bytes";
}

}  // namespace

// The first workgroup shows how many more the budget allows. They run in order, since one may wait for earlier ones.
Ending run_sample(const Reader& reader, emulator::Workgroup& workgroup, emulator::Checks& checks,
                  const KernelCheckOptions& options, PassCheck& check,
                  const std::function<void(std::optional<Dim3>)>& on_workgroup) {
  const Dim3& grid = workgroup.launch().grid;
  Ending ending;
  const auto run = [&](const Dim3& id) {
    on_workgroup(id);
    ending = workgroup.run(id, options.step_limit);
    ++check.emulated_workgroups;
    check.thread_instructions += ending.thread_instructions;
  };
  if (check.workgroups == 0) return ending;
  run({0, 0, 0});
  if (ending.kind != Ending::Kind::Finished || check.workgroups == 1) return ending;
  const uint64_t corners = uint64_t{1} << std::ranges::count_if(grid, [](uint32_t side) { return side > 1; });
  // To start a workgroup takes time too, even if it exits at once.
  const emulator::Program& program = workgroup.program();
  const uint64_t start_cost = 1000 + program.register_count * workgroup.subgroups().size() + program.shared_bytes / 8;
  const uint64_t affordable = kThreadInstructionsPerPass / (check.thread_instructions + start_cost);
  const uint64_t wanted = options.workgroups.value_or(std::max(affordable, corners));
  const bool takes_all = wanted == 0 || wanted >= check.workgroups;
  std::vector<uint64_t> sample = indices_of_sample(grid, takes_all ? 0 : wanted);

  emulator::Survey survey;
  const bool seeks_suspects = !takes_all && !options.workgroups;
  const bool needs_pages = may_outgrow_race_check(workgroup.launch());
  if (seeks_suspects || needs_pages) {
    CapturedLaunch spare = load_launch(reader, check.pass);
    const uint64_t budget = takes_all ? UINT64_MAX : kSurveyedThreadInstructions;
    survey = emulator::survey_grid(spare.program, spare.launch, needs_pages ? sample : std::span<const uint64_t>(),
                                   {budget, options.step_limit}, [&] { on_workgroup(std::nullopt); });
    checks.shared_pages = std::move(survey.shared_pages);
  }
  std::set<uint64_t> suspects;
  bool has_all_suspects = !survey.has_more_suspects;
  for (const uint64_t index : survey.suspects) {
    if (seeks_suspects && suspects.size() < std::max(wanted, kLeastSuspects)) suspects.insert(index);
    has_all_suspects &= suspects.contains(index);
  }
  std::ranges::copy(suspects, std::back_inserter(sample));
  std::ranges::sort(sample);
  sample.erase(std::unique(sample.begin(), sample.end()), sample.end());

  const uint64_t count = takes_all ? check.workgroups : sample.size();
  for (uint64_t next = 1; next < count && ending.kind == Ending::Kind::Finished; ++next) {
    const uint64_t index = takes_all ? next : sample[next];
    const Dim3 id = emulator::id_of(index, grid);
    const bool is_far_over_budget = !options.workgroups && check.thread_instructions > 4 * kThreadInstructionsPerPass;
    if (!is_far_over_budget || is_corner(id, grid) || suspects.contains(index)) run(id);
  }
  if (check.emulated_workgroups < check.workgroups) {
    if (!seeks_suspects) survey.followed.reset();
    check.unexamined.push_back(describe_rest(survey, has_all_suspects));
  }
  return ending;
}

}  // namespace wg::capture
