#include "capture/analysis/values/ranking.h"

#include <fmt/core.h>

#include "capture/analysis/values/makers.h"
#include "capture/analysis/values/masks.h"
#include "capture/analysis/values/slot_reader.h"

namespace wg::capture {
namespace {

using Look = Lineage::Look;
using Reach = Lineage::Reach;
using Source = Lineage::Source;

constexpr int64_t kMostEmulated = 32;

std::string sentences(const std::string& first, const std::string& second) {
  if (first.empty() || second.empty()) return first + second;
  // What is said of a guessed type comes with its own space, and last.
  return first.starts_with(' ') ? second + first : first + " " + second;
}

}  // namespace

void Ranker::add_skipped_step(const Lineage& lineage, Id check, FaultLog& log) {
  Fault note = lineage.fault;
  note.kind = "skipped_step";
  note.severity = Severity::Note;
  note.detail =
      fmt::format("Scaled gradients overflow here. The loss scaler finds that in pass {}, and skips the step.", check);
  log.add_once({0, check, 0}, std::move(note));
}

Ranker::Sequel Ranker::sequel_of(const Lineage& lineage) const {
  constexpr Id kBatch = 1024;
  constexpr Id kMostPasses = 1 << 20;
  const Pass maker = reader_.pass(lineage.fault.pass);
  SlotReader slots(reader_);
  int64_t turns = 0;
  Id last_turn = maker.id;
  for (Id first = maker.id + 1; first - last_turn < kMostPasses; first += kBatch) {
    const std::vector<Pass> passes = reader_.passes(first, first + kBatch - 1);
    if (passes.empty()) break;
    for (const Pass& pass : passes) {
      // Layers may share a kernel and a line, so it is the next step's only after the test.
      if (pass.launch != maker.launch || pass.scope != maker.scope || pass.stack != maker.stack ||
          pass.id < lineage.tested_by)
        continue;
      const PassFacts facts = slots.of(pass);
      const SlotFacts* slot = find_slot(facts, lineage.fault.slot);
      if (slot == nullptr || !slot->after) continue;
      const TensorStats& stats = slot->after->value.stats;
      if (stats.nan_count + stats.inf_count == 0) return Sequel::Sound;
      if (++turns >= kMostSkippedSteps) return Sequel::Unsound;
      last_turn = pass.id;
    }
  }
  return Sequel::Unknown;
}

// Where no modules show the steps, or the recording ends first. Returns whether it has been ranked.
bool Ranker::rank_tested(const Lineage& lineage, FaultLog& log) {
  const Id kernel = std::get<0>(lineage.site);
  const Sequel sequel = sequel_of(lineage);
  if (sequel == Sequel::Unsound && lineage.reach == Reach::Nothing) {
    add_fault(lineage, fmt::format("Pass {} looks for them, but no sound step follows.", lineage.tested_by), log);
    return true;
  }
  if (sequel == Sequel::Unsound) return false;
  const bool is_left_unused = !lineage.is_used_since_test || lineage.reach == Reach::Nothing;
  if (sequel == Sequel::Sound || (is_left_unused && skipping_kernels_.contains(kernel))) {
    skipping_kernels_.insert(kernel);
    add_skipped_step(lineage, lineage.tested_by, log);
    return true;
  }
  const std::string status = reader_.info("exit_status");
  if (!is_left_unused || (!status.empty() && status != "0")) return false;
  if (lineage.reach == Reach::Nothing) {
    add_skipped_step(lineage, lineage.tested_by, log);
    return true;
  }
  add_lesser(
      lineage, Severity::Warning,
      [&] { return fmt::format("Pass {} looks for them, and no update uses them.", lineage.tested_by); }, log);
  log.add_doubt(
      lineage.site, lineage.fault,
      "it overflows in the last step, so it is not seen whether a loss scaler skips that or the program gives up",
      lineage.is_searched);
  return true;
}

void Ranker::rank(const Lineage& lineage, RuleMemory& memory) {
  if (lineage.step && lineage.step->outcome == SkippedStep::Outcome::Excused && !lineage.has_outlived_step)
    return add_skipped_step(lineage, lineage.step->check, memory.log);
  if (!lineage.step && lineage.look == Look::Fault && lineage.is_tested_overflow() && lineage.reach != Reach::Host &&
      rank_tested(lineage, memory.log))
    return;
  // Where the host's reads are not recorded, it may have read anything.
  const bool is_never_read = lineage.reach == Reach::Overwritten && !lineage.has_spread && memory.sees_host_reads;
  if (lineage.reach == Reach::Nothing || is_never_read) return rank_harmless(lineage, memory.log);
  rank_reaching(lineage, memory.log);
}

// Where the capture holds the rank that made them, that is the fault.
void Ranker::finish(FaultLog& log) {
  for (Fault& fault : received_) {
    if (has_fault_) {
      fault.kind = "spread";
      fault.severity = Severity::Note;
    }
    log.add(std::move(fault));
  }
}

void Ranker::rank_reaching(Lineage lineage, FaultLog& log) {
  const bool may_be_mask =
      lineage.kind != Special::Nan && lineage.source == Source::Computed && !lineage.has_turned_nan;
  switch (may_be_mask ? look_closer(lineage) : lineage.look) {
    case Look::Fault:
      return rank_beside_padding(lineage, lineage.look == Look::Unsure ? "Run on the CPU, the pass overflows." : "",
                                 log);
    case Look::Mask: {
      Fault note = lineage.fault;
      note.severity = Severity::Note;
      note.detail = "They are a mask or a sentinel: run on the CPU, the pass makes none by an overflow.";
      return log.add_once(lineage.site, std::move(note));
    }
    case Look::Unsure:
      add_lesser(
          lineage, Severity::Warning,
          [] {
            return "They may be a mask or an overflow. With --buffers all, and --code on CUDA, the pass is run on the "
                   "CPU to tell.";
          },
          log);
      return log.add_doubt(lineage.site, lineage.fault, "its infinities may be a mask or an overflow",
                           lineage.is_searched);
  }
}

// Where a part of them is masked out, what gets through may have been made by a pass that read them.
void Ranker::rank_beside_padding(Lineage lineage, const std::string& start, FaultLog& log) {
  constexpr int64_t kMostWriterSearches = 32;
  if (lineage.source == Source::Leftover && writer_searches_++ < kMostWriterSearches) {
    if (std::optional<Fault> written = find_writer_of_bits(reader_, lineage.fault)) lineage.fault = std::move(*written);
  }
  const bool has_suspects = !lineage.suspects.empty() && lineage.suspects.front() <= lineage.masked_in;
  const LaterMakers later =
      has_suspects ? find_later_makers(reader_, lineage, emulated_++ < kMostEmulated) : LaterMakers();
  for (Fault fault : later.faults) {
    std::erase_if(lineage.spreads, [&](const Fault& spread) {
      return spread.pass == fault.pass || (later.explain_all && spread.pass < later.faults[0].pass);
    });
    fault.detail = sentences(fault.detail, describe_way(lineage));
    has_fault_ = true;
    log.add(std::move(fault));
  }
  if (later.explain_all) {
    for (const Fault& spread : lineage.spreads) log.add(spread);
    return add_lesser(
        lineage, Severity::Note,
        [&] { return fmt::format("They are padding, which {} leaves out.", describe_pass(lineage.masked_in)); }, log);
  }
  std::string doubt;
  if (!later.unknown.empty()) {
    doubt = fmt::format(
        "Some from this place are masked out later, so these may be padding too. Then the fault lies in a "
        "pass that reads them, from {} on: counts cannot tell.",
        describe_pass(later.unknown[0].pass));
    lineage.fault.advice = "With --buffers all, and --code on CUDA, those passes are run on the CPU to tell.";
  }
  for (const Fault& place : later.unknown) {
    log.add_doubt({reader_.launch(reader_.pass(place.pass).launch).kernel, 0, place.slot}, place,
                  "it may make NaNs of its own beside those that it is given", false);
  }
  add_fault(lineage, sentences(start, sentences(doubt, describe_way(lineage))), log);
}

void Ranker::rank_harmless(const Lineage& lineage, FaultLog& log) {
  const bool is_computed = lineage.source == Source::Computed && lineage.look == Look::Fault;
  const bool is_overflow =
      lineage.kind != Special::Nan && (bits_of(lineage.dtype) <= 16 && lineage.dtype != DType::BF16);
  if (is_computed && lineage.hidden_by != 0 &&
      (is_overflow || (lineage.kind == Special::Inf && lineage.is_beside_limit)))
    return add_fault(
        lineage, fmt::format("They turn finite again in {}, which hides them.", describe_pass(lineage.hidden_by)), log);
  if (is_computed && lineage.clamped_by != 0)
    return add_fault(
        lineage, fmt::format("They are clamped to numbers in {}, which hides them.", describe_pass(lineage.clamped_by)),
        log);
  if (lineage.lay_mapped && may_be_fault_for_host(lineage)) {
    add_lesser(
        lineage, Severity::Warning,
        [] { return "They reach nothing on the device, but get into mapped memory: a fault if the host reads them."; },
        log);
    return log.add_doubt(lineage.site, lineage.fault,
                         "its NaN or Inf gets into mapped memory, where the host's reads are not seen",
                         lineage.is_searched);
  }
  if (lineage.source == Source::Leftover && lineage.dropped_by == 0) return;

  const bool is_suspect =
      lineage.source == Source::Host || (is_computed && (lineage.hidden_by != 0 || lineage.reach != Reach::Nothing));
  add_lesser(
      lineage, is_suspect ? Severity::Warning : Severity::Note,
      [&] {
        const Id last = lineage.hidden_by != 0 ? lineage.hidden_by : lineage.dropped_by;
        if (last == 0) return std::string("They reach nothing: no pass or copy reads them.");
        return fmt::format("They reach nothing, as a mask or padding does: none comes out of {}.", describe_pass(last));
      },
      log);
}

void Ranker::add_fault(const Lineage& lineage, const std::string& detail, FaultLog& log) {
  Fault fault = lineage.fault;
  fault.detail = sentences(fault.detail, detail);
  if (lineage.role.is_collective && received_.size() < FaultLog::kMostListed) {
    fault.detail =
        sentences("This rank's inputs are sound: they come from another rank, or the sum overflows.", detail);
    received_.push_back(std::move(fault));
  } else {
    has_fault_ = true;
    log.add(std::move(fault));
  }
  for (const Fault& spread : lineage.spreads) log.add(spread);
}

void Ranker::add_lesser(const Lineage& lineage, Severity severity, const std::function<std::string()>& detail,
                        FaultLog& log) {
  Id& first = listed_.try_emplace({lineage.site, severity}, INT64_MAX).first->second;
  if (first < lineage.fault.pass) return;
  first = lineage.fault.pass;
  Fault fault = lineage.fault;
  fault.severity = severity;
  fault.detail = sentences(fault.detail, detail());
  log.add_once(lineage.site, std::move(fault));
}

bool Ranker::may_be_fault_for_host(Lineage lineage) {
  const bool may_be_mask = lineage.kind != Special::Nan && lineage.source == Source::Computed;
  return (may_be_mask ? look_closer(lineage) : lineage.look) == Look::Fault;
}

Look Ranker::look_closer(Lineage& lineage) {
  const auto key = std::pair(lineage.site, lineage.fault.count);
  if (const auto known = looks_.find(key); known != looks_.end()) return known->second;
  if (emulated_ >= kMostEmulated) return lineage.look;
  ++emulated_;
  const std::optional<bool> is_mask =
      emulate_as_mask(reader_, lineage.fault, lineage.kind == Special::NegativeInf, lineage.look == Look::Unsure);
  if (!is_mask) return lineage.look;
  return looks_[key] = *is_mask ? Look::Mask : Look::Fault;
}

std::string Ranker::describe_way(const Lineage& lineage) {
  std::string way;
  if (lineage.picked_up_by != 0 && lineage.stored_by != lineage.picked_up_by &&
      sites_.iteration_of(reader_.pass(lineage.stored_by)) != sites_.iteration_of(reader_.pass(lineage.picked_up_by))) {
    way = fmt::format("They are left in memory by {}, and picked up by {}.", describe_pass(lineage.stored_by),
                      describe_pass(lineage.picked_up_by));
  }
  if (lineage.reach == Reach::Host)
    return sentences(way, fmt::format("They reach the host, from {}.", describe_pass(lineage.reached_at)));
  if (lineage.reached_at == lineage.fault.pass) return way;
  return sentences(way, fmt::format("They reach the result of {}.", describe_pass(lineage.reached_at)));
}

std::string Ranker::describe_pass(Id pass) {
  const std::string site = describe(sites_.of(pass));
  return fmt::format("pass {} ({})", pass, site.empty() ? reader_.launch(reader_.pass(pass).launch).name : site);
}

}  // namespace wg::capture
