// `warpglass tuning`: the variants that each kernel was chosen from, and why the winner won.
#include "capture/analysis/time/tuning.h"

#include <map>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

// Groups that have the same code, and so the same variants and times.
struct Shared {
  const TunedGroup* tuning = nullptr;
  std::vector<std::string> groups;
};

Json shared_json(const Shared& shared) {
  const TunedGroup& tuning = *shared.tuning;
  std::vector<Json> variants;
  variants.reserve(tuning.variants.size());
  for (const TunedVariant& variant : tuning.variants) {
    variants.push_back(Json::object({{"name", variant.name},
                                     {"outcome", variant.outcome},
                                     {"duration_ns", variant.duration_ns},
                                     {"noise_ns", variant.noise_ns},
                                     {"reason", variant.reason.empty() ? Json() : Json(variant.reason)}}));
  }
  return Json::object({{"groups", Json::array(shared.groups)},
                       {"chosen", tuning.variants[tuning.winner].name},
                       {"cached", tuning.is_cached},
                       {"why", why_it_won(tuning)},
                       {"variants", Json::array(variants)}});
}

void print_shared(const Shared& shared) {
  const TunedGroup& tuning = *shared.tuning;
  const auto time = [](double time_ns) { return std::isnan(time_ns) ? "-" : format_duration(time_ns); };
  const int64_t others = std::ssize(shared.groups) - 1;
  print_line(shared.groups[0] + (others > 0 ? ", and " + counted(others, "group", "groups") + " like it" : ""));
  print_line(why_it_won(tuning));
  Table table({"Variant", ">Time", ">Noise", ">Result"});
  for (size_t i = 0; i < tuning.variants.size(); ++i) {
    const TunedVariant& variant = tuning.variants[i];
    table.add({variant.name, time(variant.duration_ns), time(variant.noise_ns), standing_of(tuning, i)});
  }
  table.print();
  for (const TunedVariant& variant : tuning.variants) {
    if (!variant.reason.empty()) print_lines(variant.name + ": " + variant.reason + "\n");
  }
}

int print_tunings(const std::string& path, const Context& context) {
  const Reader reader(path);
  const std::vector<TunedGroup> tunings = read_tunings(reader);
  std::map<Id, Shared> by_code;
  for (const TunedGroup& tuning : tunings)
    by_code.try_emplace(tuning.tuned_group, Shared{&tuning})
        .first->second.groups.push_back(reader.group(tuning.group).name);
  if (context.json) {
    std::vector<Json> all;
    all.reserve(by_code.size());
    for (const auto& entry : by_code) all.push_back(shared_json(entry.second));
    Json::object({{"tunings", Json::array(all)}}).print();
    return 0;
  }
  if (by_code.empty()) print_line("Nothing was tuned. `warpglass run --tune on` tunes matmuls and convolutions.");
  for (const auto& [id, shared] : by_code) {
    if (id != by_code.begin()->first) print_line();
    print_shared(shared);
  }
  return 0;
}

}  // namespace

void add_tuning_command(Commands& commands) {
  const auto path = std::make_shared<std::string>();
  Command& command = commands.add("tuning", "List the variants that each kernel was chosen from, with their times");
  command.required("CAPTURE", *path, "A .wgcap file");
  command.action([path](const Context& context) { return print_tunings(*path, context); });
}

}  // namespace wg::cli
