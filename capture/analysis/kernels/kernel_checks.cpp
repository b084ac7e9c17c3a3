#include "capture/analysis/kernels/kernel_checks.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <set>
#include <thread>

#include "capture/analysis/kernels/captured_memory.h"
#include "capture/analysis/kernels/non_finite_sources.h"
#include "capture/store/snapshot_passes.h"
#include "engine/base/error.h"
#include "engine/emulator/checks/checks.h"
#include "engine/emulator/grid.h"

namespace wg::capture {
namespace {

using emulator::Dim3;
using emulator::Ending;
using Outcome = PassCheck::Outcome;

constexpr uint64_t kThreadInstructionsPerPass = 50'000'000;
constexpr size_t kGridsPerKernel = 4;
constexpr size_t kMostFaultyPasses = 32;

bool is_corner(const Dim3& id, const Dim3& grid) {
  const auto is_end = [&](size_t axis) { return id[axis] == 0 || id[axis] == grid[axis] - 1; };
  return is_end(0) && is_end(1) && is_end(2);
}

// The first workgroup shows how many more the budget allows. They run in order, since one may wait for earlier ones.
Ending run_sample(emulator::Workgroup& workgroup, const KernelCheckOptions& options, PassCheck& check,
                  const std::function<void(const Dim3&)>& on_workgroup) {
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
  const uint64_t corners = uint64_t{1} << std::ranges::count_if(grid, [](uint32_t side) { return side > 1; });
  // To start a workgroup takes time too, even if it exits at once.
  const emulator::Program& program = workgroup.program();
  const uint64_t start_cost = 1000 + program.register_count * workgroup.subgroups().size() + program.shared_bytes / 8;
  const uint64_t affordable = kThreadInstructionsPerPass / (check.thread_instructions + start_cost);
  const uint64_t wanted = options.workgroups.value_or(std::max(affordable, corners));
  const bool takes_all = wanted == 0 || wanted >= check.workgroups;
  std::vector<uint64_t> sample;
  for (const Dim3& id : emulator::sample_grid(grid, takes_all ? 0 : wanted))
    sample.push_back(emulator::index_of(id, grid));
  std::ranges::sort(sample);
  const uint64_t count = takes_all ? check.workgroups : sample.size();
  for (uint64_t next = 1; next < count && ending.kind == Ending::Kind::Finished; ++next) {
    const Dim3 id = emulator::id_of(takes_all ? next : sample[next], grid);
    const bool is_far_over_budget = !options.workgroups && check.thread_instructions > 4 * kThreadInstructionsPerPass;
    if (!is_far_over_budget || is_corner(id, grid)) run(id);
  }
  return ending;
}

// log(0) and x / 0 are usual ways to write a mask, and so is a cast of the largest float.
bool is_accident(const NonFiniteSource& source) {
  const auto is_deliberate = [](double operand) { return operand == 0 || std::abs(operand) > 1e38; };
  if (source.how != NonFiniteSource::How::Computed) return false;
  return std::isnan(source.value) || std::ranges::none_of(source.operands, is_deliberate);
}

void doubt(PassCheck& check, const std::string& reason) {
  if (check.outcome == Outcome::Checked) check.reason = reason;
  check.outcome = Outcome::Partial;
}

// Vulkan lets a driver round either way, and fuse and reorder. A kernel such as a fractal's magnifies that.
double spread_of_rounding(const Reader& reader, CapturedLaunch& captured, const WriteLog& log,
                          std::span<const Dim3> sample, const KernelCheckOptions& options,
                          const std::function<void()>& on_workgroup) {
  using emulator::Op;
  CapturedLaunch other = load_launch(reader, captured.pass.id);
  for (emulator::Instruction& at : other.program.instructions) {
    if (at.op >= Op::Add && at.op <= Op::MultiplyAdd && emulator::is_float(at.type))
      at.rounding = emulator::Rounding::Zero;
  }
  emulator::Workgroup workgroup(other.program, other.launch, {});
  for (const Dim3& id : sample) {
    on_workgroup();
    if (workgroup.run(id, options.step_limit).kind != Ending::Kind::Finished) return 0;
  }
  return distance_between(captured, log, other);
}

void emulate(const Reader& reader, CapturedLaunch& captured, const KernelCheckOptions& options, PassCheck& check,
             const std::function<void()>& on_workgroup) {
  const emulator::Checks checks(captured.program);
  WriteLog log(captured);
  emulator::NonFiniteWatch watch(captured.program);
  std::vector<emulator::Observer*> observers = checks.observers();
  observers.insert(observers.end(), {&log, &watch});
  emulator::Workgroup workgroup(captured.program, captured.launch, observers);
  std::vector<Dim3> sample;
  const Ending ending = run_sample(workgroup, options, check, [&](const Dim3& id) {
    on_workgroup();
    sample.push_back(id);
  });

  bool has_all_memory = true;
  for (const emulator::Finding& finding : checks.findings()) {
    KernelFinding told = explain(reader, captured, finding);
    if (finding.kind != emulator::Finding::Kind::UnknownMemory) {
      check.findings.push_back(std::move(told));
      continue;
    }
    has_all_memory = false;
    doubt(check, fmt::format("at {} it reaches memory that the capture does not hold", describe(told.place)));
  }
  if (ending.kind != Ending::Kind::Finished) {
    check.findings.push_back(explain(captured, ending));
    return doubt(check, fmt::format("a workgroup did not get past {}", describe(check.findings.back().place)));
  }

  check.agreement = compare_outputs(reader, captured, log, check.emulated_workgroups == check.workgroups);
  if (check.agreement.verdict == Agreement::Verdict::Differs && check.findings.empty() && captured.stage == "spirv" &&
      std::isfinite(check.agreement.error)) {
    const double spread = spread_of_rounding(reader, captured, log, sample, options, on_workgroup);
    if (std::isfinite(spread) && check.agreement.error <= 2 * spread) {
      check.agreement.verdict = Agreement::Verdict::WithinRounding;
      check.assumptions.push_back(fmt::format(
          "it magnifies rounding: rounding toward zero moves its output by {:.1e}, and the device's lies {:.1e} away",
          spread, check.agreement.error));
    }
  }
  const bool differs = check.agreement.verdict == Agreement::Verdict::Differs;
  // A race or an overrun explains a difference. Without one, the emulator may have gone another way than the device.
  if (differs && check.findings.empty())
    doubt(check, "its output differs from the device's: " + check.agreement.detail);
  if (!has_all_memory || (differs && !check.assumptions.empty())) {
    for (KernelFinding& finding : check.findings) finding.fault.severity = Severity::Warning;
    doubt(check, "it may have had other inputs on the device");
  }
  // Devices differ in what they make of a NaN there, so this may be why the outputs do.
  for (const auto& [origin, address] : watch.lost_nans())
    check.findings.push_back(explain_lost_nan(captured, watch, origin, address));
  if (differs || !watch.has_stored_computed()) return;
  for (size_t slot = 0; slot < captured.slots.size(); ++slot) {
    for (const NonFiniteSource& source : stored_sources(captured, slot, log, watch)) {
      if (is_accident(source)) check.findings.push_back(explain(captured, slot, source));
    }
  }
}

bool has_emulated_code(const Reader& reader, Id kernel) {
  return std::ranges::any_of(reader.code(kernel),
                             [](const Code& code) { return code.stage == "spirv" || code.stage == "ptx"; });
}

// With, for a kernel that has no pass with kept inputs, its first pass.
std::set<Id> first_passes(const Reader& reader) {
  std::set<Id> chosen;
  std::map<Id, std::vector<Extent>> grids;
  std::map<Id, Id> stand_ins;
  for (const Id id : passes_with_snapshots(reader)) {
    const Pass pass = reader.pass(id);
    const Launch& launch = reader.launch(pass.launch);
    std::vector<Extent>& seen = grids[launch.kernel];
    stand_ins.try_emplace(launch.kernel, id);
    if (seen.size() == kGridsPerKernel || std::ranges::count(seen, launch.grid) > 0 || !has_inputs(reader, pass))
      continue;
    seen.push_back(launch.grid);
    chosen.insert(id);
  }
  for (const Run& run : reader.runs()) {
    if (stand_ins.size() == reader.kernels().size()) break;
    reader.for_each_pass(run.id,
                         [&](const Pass& pass) { stand_ins.try_emplace(reader.launch(pass.launch).kernel, pass.id); });
  }
  for (const auto& [kernel, pass] : stand_ins) {
    if (grids[kernel].empty()) chosen.insert(pass);
  }
  return chosen;
}

std::vector<Id> choose_passes(const Reader& reader, const std::vector<Fault>& faults) {
  std::set<Id> faulty;
  for (const Fault& fault : faults) {
    const bool is_wanted = fault.severity == Severity::Fault && fault.pass != 0 && faulty.size() < kMostFaultyPasses;
    if (is_wanted && has_inputs(reader, reader.pass(fault.pass))) faulty.insert(fault.pass);
  }
  faulty.merge(first_passes(reader));
  return {faulty.begin(), faulty.end()};
}

// A later pass of a kernel repeats its faults.
void drop_repeats(const Reader& reader, const std::vector<Fault>& faults, std::vector<PassCheck>& checks) {
  std::set<std::tuple<Id, std::string, int64_t>> seen;
  for (PassCheck& check : checks) {
    const Id kernel = reader.launch(reader.pass(check.pass).launch).kernel;
    const bool is_judged = std::ranges::count(faults, check.pass, &Fault::pass) > 0;
    std::erase_if(check.findings, [&](const KernelFinding& finding) {
      return (finding.source && is_judged) || seen.contains({kernel, finding.fault.kind, finding.place.assembly});
    });
    for (const KernelFinding& finding : check.findings)
      seen.insert({kernel, finding.fault.kind, finding.place.assembly});
  }
}

}  // namespace

std::string_view name_of(Outcome outcome) {
  constexpr std::string_view kNames[] = {"checked", "partial", "not_run", "no_code", "no_snapshot"};
  return kNames[static_cast<int>(outcome)];
}

PassCheck check_pass(const Reader& reader, Id pass, const KernelCheckOptions& options,
                     const std::function<void()>& on_workgroup) {
  const Launch& launch = reader.launch(reader.pass(pass).launch);
  if (!has_emulated_code(reader, launch.kernel))
    return {pass, Outcome::NoCode, "the capture holds neither its SPIR-V nor its PTX"};
  if (reader.snapshots(pass).empty()) return {pass, Outcome::NoSnapshot, "it has no snapshots"};
  PassCheck check{pass};
  try {
    CapturedLaunch captured = load_launch(reader, pass);
    check.workgroups = emulator::count_of(captured.launch.grid);
    check.has_lines = std::ranges::any_of(captured.program.places, &emulator::Place::line);
    check.assumptions = captured.program.assumptions;
    emulate(reader, captured, options, check, on_workgroup);
  } catch (const Error& error) {
    if (error.cause() != Cause::BadInput) throw;
    return {pass, Outcome::NotRun, error.what(), check.workgroups};
  }
  return check;
}

std::vector<PassCheck> check_kernels(const Reader& reader, const std::vector<Fault>& faults,
                                     const KernelCheckOptions& options, const Progress& progress) {
  const std::vector<Id> passes = options.pass ? std::vector{*options.pass} : choose_passes(reader, faults);
  std::vector<PassCheck> checks(passes.size());
  std::atomic<size_t> next = 0;
  std::atomic<int64_t> done = 0;
  std::atomic<bool> is_stopped = false;
  const auto stop_if_asked = [&] {
    if (is_stopped) throw Error(Cause::Interrupted, "interrupted");
  };
  const auto work = [&] {
    for (size_t index = next++; index < passes.size(); index = next++, ++done)
      checks[index] = check_pass(reader, passes[index], options, stop_if_asked);
  };
  // Each holds a pass's buffers, so more would mostly take memory.
  constexpr unsigned kMostWorkers = 8;
  std::vector<std::future<void>> workers;
  for (unsigned count = std::clamp(std::thread::hardware_concurrency(), 1U, kMostWorkers); count > 0; --count)
    workers.push_back(std::async(std::launch::async, work));
  try {
    for (std::future<void>& worker : workers) {
      while (worker.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready)
        progress("Emulating kernels", done, std::ssize(passes));
      worker.get();
    }
  } catch (...) {
    is_stopped = true;
    throw;
  }
  drop_repeats(reader, faults, checks);
  return checks;
}

}  // namespace wg::capture
