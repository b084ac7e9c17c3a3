#include "capture/analysis/memory/memory_words.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/base/text.h"

namespace wg::capture {
namespace {

std::string list_largest(const Holdings& live, MemoryBy by, size_t most) {
  std::vector<std::string> parts;
  for (const MemoryShare& share : share_out(live, by)) {
    if (parts.size() < most) parts.push_back(fmt::format("{} {}", share.name, format_bytes(share.bytes)));
  }
  return join(parts, ", ");
}

std::string advice_on_kind(MemoryKind kind) {
  switch (kind) {
    case MemoryKind::Parameters: return "Parameters hold the most: use a narrower type, or shard the model.";
    case MemoryKind::Gradients: return "Gradients hold the most: freeze some layers, or shard the model.";
    case MemoryKind::OptimiserState:
      return "The optimiser's state holds the most: shard it, or use an optimiser that keeps less.";
    case MemoryKind::Activations:
      return "Activations hold the most: use a smaller batch, activation checkpointing, or no_grad where nothing is "
             "trained.";
    default: return "Free what the largest lines hold, or ask for less.";
  }
}

// The pool asks the driver for a little more than the request.
bool was_refused_by_limit(const Refusal& refusal) {
  constexpr int64_t kRounding = int64_t{64} << 20;
  return refusal.level == MemoryLevel::Framework && refusal.device_free > refusal.size + kRounding;
}

}  // namespace

std::string describe_device(const Reader& reader, Id id) {
  if (id < 1 || id > std::ssize(reader.devices())) return fmt::format("device {}", id);
  const ProcessDevice& device = reader.devices()[id - 1];
  const bool has_process =
      reader.processes().size() > 1 && device.process > 0 && device.process <= std::ssize(reader.processes());
  return device.name + (has_process ? fmt::format(", process {}", reader.processes()[device.process - 1].pid) : "");
}

std::string headline(const OutOfMemory& error) {
  const MemoryOwner& asker = error.asker;
  const char* where = asker.is_backward ? " in the backward of " : " at ";
  return fmt::format("Out of memory: {} was asked for{}{}", format_bytes(error.refusal.size),
                     asker.source.empty() ? "" : where + asker.source,
                     error.is_fatal ? "" : ", and the program went on");
}

std::string describe_live(const OutOfMemory& error) {
  if (!error.live) {
    const int64_t allocated = error.refusal.pool_allocated;
    return allocated == Refusal::kUnknown ? "" : fmt::format("Tensors held {}.", format_bytes(allocated));
  }
  const Holdings& live = *error.live;
  if (live.held.empty()) return "The program held no memory.";
  if (live.reserved_bytes == 0)
    return fmt::format("{} was live: {}.", format_bytes(live.bytes), list_largest(live, MemoryBy::Line, 3));
  Holdings inside{.held = live.held};
  std::erase_if(inside.held, [](const HeldMemory& one) { return one.owner.kind == MemoryKind::Outside; });
  std::string text =
      inside.held.empty()
          ? "No tensor was live."
          : fmt::format("Tensors held {}: {}. The largest lines: {}.", format_bytes(live.bytes),
                        list_largest(inside, MemoryBy::Kind, 4), list_largest(inside, MemoryBy::Line, 3));
  if (live.outside_bytes > 0) text += fmt::format(" {} more lay outside the pool.", format_bytes(live.outside_bytes));
  return text;
}

std::string describe_fragmentation(const OutOfMemory& error) {
  const std::optional<int64_t> bytes = error.fragmented_bytes();
  if (!bytes) return {};
  if (error.refusal.graph_bytes > 0) {
    return fmt::format(
        "CUDA graphs kept {} of the pool for themselves, and at least {} of the rest was lost to fragmentation.",
        format_bytes(error.refusal.graph_bytes), format_bytes(*bytes));
  }
  const bool knows_gaps = *bytes > 0 && error.live && error.live->largest_gap > 0;
  return fmt::format("{} of the pool was lost to fragmentation{}.", format_bytes(*bytes),
                     knows_gaps ? ", in gaps of at most " + format_bytes(error.live->largest_gap) : "");
}

std::string describe_room(const OutOfMemory& error) {
  const Refusal& refusal = error.refusal;
  const std::string total = refusal.device_total == Refusal::kUnknown ? "" : format_bytes(refusal.device_total);
  if (refusal.device_free == Refusal::kUnknown) return total.empty() ? "" : fmt::format("The device has {}.", total);
  return fmt::format("The device had {} free{}{}.", format_bytes(refusal.device_free),
                     total.empty() ? "" : " of " + total,
                     was_refused_by_limit(refusal) ? ", so the pool's own limit refused it" : "");
}

std::string describe(const OutOfMemory& error) {
  const std::string scope = describe_scope(error.asker);
  std::vector<std::string> sentences{scope.empty() ? "" : fmt::format("It was in {}.", scope),
                                     error.count > 1 ? fmt::format("It was refused there {} times.", error.count) : "",
                                     describe_live(error), describe_fragmentation(error), describe_room(error)};
  std::erase(sentences, "");
  return join(sentences, " ");
}

std::string advice_on(const OutOfMemory& error) {
  const Refusal& refusal = error.refusal;
  if (refusal.device_total != Refusal::kUnknown && refusal.size > refusal.device_total)
    return "The request is larger than the whole device: check the shape that it comes from.";
  if (error.leak) return headline(*error.leak) + ": drop the references to what it makes.";
  std::vector<std::string> sentences;
  if (error.fragmented_bytes().value_or(0) >= refusal.size) {
    sentences.emplace_back(
        "The pool's gaps add up to more than the request: try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.");
  }
  if (was_refused_by_limit(refusal)) sentences.emplace_back("See what set_per_process_memory_fraction allows.");
  if (!error.live) {
    sentences.emplace_back("Record with --memory to see what was live.");
  } else if (refusal.size > error.live->bytes + error.live->outside_bytes) {
    sentences.emplace_back("The request is larger than all that was live: make it smaller, or split it.");
  } else if (const std::vector<MemoryShare> kinds = share_out(*error.live, MemoryBy::Kind); !kinds.empty()) {
    sentences.push_back(advice_on_kind(kinds.front().largest.kind));
  }
  return join(sentences, " ");
}

std::string headline(const GrowingLine& line) {
  return fmt::format("{} {} {} an iteration", name_by(line.owner, MemoryBy::Line),
                     line.is_leak() ? "leaks" : "grows by", format_bytes(std::llround(line.bytes_per_iteration)));
}

std::string describe(const GrowingLine& line) {
  const std::string scope = describe_scope(line.owner);
  const std::string what = scope.empty() ? "What it allocates" : fmt::format("What it allocates in {}", scope);
  if (!line.is_leak()) return fmt::format("{} gets larger each time, by {} in all.", what, format_bytes(line.bytes));
  return fmt::format("{} is kept: {} of {} in all piled up.", what, counted(line.count, "allocation", "allocations"),
                     format_bytes(line.bytes));
}

std::vector<GrowingLine> find_large_leaks(const Reader& reader) {
  // A list of losses, at a few hundred bytes a step, harms nobody.
  constexpr double kLeastBytesPerIteration = 64 << 10;
  constexpr size_t kMostLeaks = 3;
  constexpr size_t kMostDevices = 8;
  if (count_allocations(reader) == 0) return {};
  std::vector<GrowingLine> leaks;
  for (Id device = 1; device <= static_cast<Id>(std::min(reader.devices().size(), kMostDevices)); ++device) {
    for (GrowingLine& line : find_recent_growth(reader, device).lines) {
      const auto is_same = [&](const GrowingLine& known) { return headline(known) == headline(line); };
      if (line.is_leak() && line.bytes_per_iteration >= kLeastBytesPerIteration && leaks.size() < kMostLeaks &&
          std::ranges::none_of(leaks, is_same))
        leaks.push_back(std::move(line));
    }
  }
  return leaks;
}

std::vector<Finding> list_memory_findings(const Reader& reader) {
  std::vector<Finding> findings;
  for (const OutOfMemory& error : find_out_of_memory(reader)) {
    findings.push_back({.kind = "out_of_memory",
                        .severity = error.severity(),
                        .title = headline(error),
                        .detail = describe(error) + " " + advice_on(error)});
  }
  if (count_allocations(reader) == 0) return findings;
  for (const GrowingLine& leak : find_large_leaks(reader))
    findings.push_back(
        {.kind = "leak", .severity = Severity::Warning, .title = headline(leak), .detail = describe(leak)});
  const int64_t count = count_allocations(reader);
  const std::vector<DevicePeaks> peaks = count <= kRecentAllocations ? find_peaks(reader) : std::vector<DevicePeaks>();
  findings.push_back({.kind = "memory",
                      .title = peaks.empty()
                                   ? fmt::format("{} allocations were recorded", count)
                                   : fmt::format("Memory peaks at {}", format_bytes(peaks.front().peak().bytes)),
                      .detail = "`warpglass memory` shows what holds it."});
  return findings;
}

}  // namespace wg::capture
