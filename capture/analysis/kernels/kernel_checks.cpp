#include "capture/analysis/kernels/kernel_checks.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <set>
#include <thread>

#include "capture/analysis/kernels/grid_sample.h"
#include "capture/analysis/kernels/non_finite_sources.h"
#include "capture/analysis/kernels/pass_choice.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

using emulator::Dim3;
using emulator::Ending;
using Outcome = PassCheck::Outcome;

void doubt(PassCheck& check, const std::string& reason) {
  if (check.outcome == Outcome::Checked) check.reason = reason;
  check.outcome = Outcome::Partial;
}

void note_unknown_bounds(const CapturedLaunch& captured, emulator::Pc first_untraced, PassCheck& check) {
  std::vector<std::string> names;
  for (const emulator::Binding& binding : std::span(captured.launch.bindings).first(captured.slots.size())) {
    if (binding.is_size_guessed) names.push_back(binding.name);
  }
  if (!names.empty())
    check.unexamined.push_back(
        fmt::format("overruns of {} within the allocation, since nothing states the end", join(names, ", ")));
  if (first_untraced != emulator::kNone) {
    check.unexamined.push_back(fmt::format("overruns from one tensor into another at {}, whose pointer was not traced",
                                           describe(place_of(captured, first_untraced))));
  }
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
  emulator::Checks checks(captured.program);
  WriteLog log(captured);
  emulator::NonFiniteWatch watch(captured.program);
  std::vector<emulator::Observer*> observers = checks.observers();
  observers.insert(observers.end(), {&log, &watch});
  emulator::Workgroup workgroup(captured.program, captured.launch, observers);
  std::vector<Dim3> sample;
  const Ending ending = run_sample(reader, workgroup, checks, options, check, [&](std::optional<Dim3> id) {
    on_workgroup();
    if (id) sample.push_back(*id);
  });
  note_unknown_bounds(captured, checks.first_untraced(), check);

  bool has_all_memory = true;
  for (const emulator::Finding& finding : checks.findings()) {
    // The last workgroups of a grid read past an image's edge, and store nothing.
    if (finding.is_unused && is_of_image(captured, finding)) continue;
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

namespace {

std::vector<PassCheck> check_passes(const Reader& reader, const std::vector<Id>& passes,
                                    const KernelCheckOptions& options, const Progress& progress) {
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
  return checks;
}

}  // namespace

KernelChecks check_kernels(const Reader& reader, const std::vector<Fault>& faults, const KernelCheckOptions& options,
                           const Progress& progress) {
  KernelChecks checks{check_passes(reader, options.pass ? std::vector{*options.pass} : first_passes(reader, faults),
                                   options, progress)};
  if (!options.pass) {
    const FurtherPasses further = further_passes(reader, checks.passes);
    std::ranges::move(check_passes(reader, further.chosen, options, progress), std::back_inserter(checks.passes));
    std::ranges::sort(checks.passes, {}, &PassCheck::pass);
    checks.left_out_passes = further.left_out;
  }
  drop_repeats(reader, faults, checks.passes);
  return checks;
}

}  // namespace wg::capture
