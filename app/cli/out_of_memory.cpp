#include "app/cli/out_of_memory.h"

#include <fmt/core.h>

#include "app/cli/actions.h"
#include "app/cli/site_json.h"
#include "capture/analysis/memory/memory_words.h"

namespace wg::cli {
namespace {

Json shares_json(const std::vector<capture::MemoryShare>& shares, size_t top) {
  std::vector<Json> rows;
  for (const capture::MemoryShare& share : std::span(shares).first(std::min(shares.size(), top))) {
    std::vector<std::pair<std::string, Json>> kinds;
    for (size_t kind = 0; kind < capture::kMemoryKinds; ++kind) {
      if (share.by_kind[kind] > 0)
        kinds.emplace_back(name_of(static_cast<capture::MemoryKind>(kind)), share.by_kind[kind]);
    }
    rows.push_back(Json::object(
        {{"name", share.name}, {"bytes", share.bytes}, {"count", share.count}, {"kinds", Json::object(kinds)}}));
  }
  return Json::first_of(rows, std::ssize(shares));
}

Json amount_or_null(int64_t bytes) { return bytes == capture::Refusal::kUnknown ? Json() : Json(bytes); }

}  // namespace

Json with_owner(const Json& object, const capture::MemoryOwner& owner) {
  return object.with({{"source", text_or_null(owner.source)},
                      {"function", text_or_null(owner.function)},
                      {"scope", text_or_null(describe_scope(owner))},
                      {"module", text_or_null(owner.module)},
                      {"backward", owner.is_backward},
                      {"stack_id", owner.stack != 0 ? Json(owner.stack) : Json()}});
}

Json holdings_json(const capture::Holdings& holdings, size_t top, bool folds_numbers) {
  const std::vector<capture::MemoryShare> modules = share_out(holdings, capture::MemoryBy::Module, folds_numbers);
  const std::vector<capture::MemoryShare> lines = share_out(holdings, capture::MemoryBy::Line);
  return Json::object({{"bytes", holdings.bytes},
                       {"reserved_bytes", holdings.reserved_bytes},
                       {"gap_bytes", holdings.gap_bytes()},
                       {"largest_gap_bytes", holdings.segments.empty() ? Json() : Json(holdings.largest_gap)},
                       {"outside_bytes", holdings.outside_bytes},
                       {"kinds", shares_json(share_out(holdings, capture::MemoryBy::Kind), SIZE_MAX)},
                       {"modules", shares_json(modules, top)},

                       {"lines", shares_json(lines, top)}});
}

Json out_of_memory_json(const capture::Reader& reader, const capture::OutOfMemory& error) {
  constexpr size_t kMostRows = 20;
  const capture::Refusal& refusal = error.refusal;
  const std::optional<int64_t> fragmented = error.fragmented_bytes();
  Json entry =
      Json::object({{"kind", "out_of_memory"},
                    {"severity", name_of(error.severity())},
                    {"fatal", error.is_fatal},
                    {"tensor", ""},
                    {"group", ""},
                    {"count", error.count},
                    {"title", headline(error)},
                    {"detail", describe(error)},
                    {"advice", advice_on(error)},
                    {"actions", actions_json(reader, error)},
                    {"operands", Json::array(std::vector<Json>())},
                    {"device_id", refusal.device},
                    {"time_ns", refusal.time_ns},
                    {"requested_bytes", refusal.size},
                    {"allocated_bytes", error.live ? Json(error.live->bytes) : amount_or_null(refusal.pool_allocated)},
                    {"fragmented_bytes", fragmented ? Json(*fragmented) : Json()},
                    {"device_free_bytes", amount_or_null(refusal.device_free)},
                    {"device_total_bytes", amount_or_null(refusal.device_total)},
                    {"live", error.live ? holdings_json(*error.live, kMostRows) : Json()}});
  for (const char* absent : {"pass", "node", "index", "op", "step", "slot", "origin", "iteration"})
    entry = entry.with({{absent, Json()}});
  return with_owner(entry, error.asker);
}

void print_out_of_memory(const capture::OutOfMemory& error) {
  print_line(fmt::format("{} (out_of_memory): {}", name_of(error.severity()), headline(error)));
  Table table({"", "", ""});
  const auto row = [&](const char* name, const std::string& text) {
    if (!text.empty()) table.add({"", name, text});
  };
  row("scope", describe_scope(error.asker));
  row(error.asker.is_backward ? "forward" : "source", error.asker.source);
  row("times", error.count > 1 ? std::to_string(error.count) : "");
  row("live", describe_live(error));
  row("pool", describe_fragmentation(error));
  row("device", describe_room(error));
  row("try", advice_on(error));
  table.print();
  print_line();
}

}  // namespace wg::cli
