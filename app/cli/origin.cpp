// warpglass origin: who wrote an element, and from what, back to its first cause.
#include "capture/analysis/values/origin.h"

#include <algorithm>
#include <charconv>

#include "app/cli/command.h"
#include "app/cli/site_json.h"
#include "capture/analysis/values/faults.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

struct OriginFlags {
  std::string path;
  std::optional<int64_t> pass;
  std::optional<int64_t> slot;
  std::string index;
  bool before = false;
};

// "197", "3,5" or "[3, 5]".
Shape parse_index(std::string_view text) {
  Shape index;
  for (size_t at = 0; (at = text.find_first_not_of("[], ", at)) != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(&text[at], text.data() + text.size(), index.emplace_back());
    if (error != std::errc()) throw bad_input("--index takes a number, or one for each axis as in 3,5; not '{}'", text);
    at = end - text.data();
  }
  return index;
}

int64_t first_output(const Reader& reader, Id pass) {
  const std::vector<Binding> bindings = reader.bindings(reader.pass(pass));
  const auto written = std::ranges::find(bindings, true, &Binding::written);
  return written == bindings.end() ? 0 : written->slot;
}

Json index_json(const std::optional<Shape>& index) { return index ? Json::array(*index) : Json(); }
Json value_json(std::optional<double> value) { return value ? number_or_name(*value) : Json(); }

Json origin_step_json(const OriginStep& step) {
  const bool is_pass = step.kind == OriginStep::Kind::Pass;
  std::vector<Json> inputs;
  for (const OriginStep::Input& input : step.inputs) {
    const TensorStats stats = input.stats.value_or(TensorStats());
    inputs.push_back(Json::object({{"slot", input.slot},
                                   {"tensor", input.name},
                                   {"followed", input.is_followed},
                                   {"min", stats.min},
                                   {"max", stats.max},
                                   {"nan_count", input.stats ? Json(stats.nan_count) : Json()},
                                   {"inf_count", input.stats ? Json(stats.inf_count) : Json()}}));
  }
  return with_site(Json::object({{"kind", name_of(step.kind)},
                                 {"pass", is_pass ? Json(step.pass) : Json()},
                                 {"after_pass", is_pass ? Json() : Json(step.pass)},
                                 {"name", step.name},
                                 {"slot", is_pass ? Json(step.slot) : Json()},
                                 {"tensor", text_or_null(step.tensor)},
                                 {"index", index_json(step.index)},
                                 {"value", value_json(step.value)},
                                 {"exact", step.is_exact},
                                 {"inputs", Json::array(inputs)}}),
                   step.site);
}

void print_json(const ElementPlace& place, const ValueOrigin& origin) {
  std::vector<Json> steps;
  steps.reserve(origin.steps.size());
  for (const OriginStep& step : origin.steps) steps.push_back(origin_step_json(step));
  Json::object({{"pass", place.pass},
                {"slot", place.slot},
                {"index", index_json(origin.index)},
                {"value", value_json(origin.value)},
                {"cause", name_of(origin.cause)},
                {"summary", origin.summary},
                {"writer", steps.empty() ? Json() : steps.front()},
                {"origin", steps.empty() ? Json() : steps.back()},
                {"steps", Json::array(steps)},
                {"omitted_steps", origin.omitted}})
      .print();
}

void print_text(const ElementPlace& place, const ValueOrigin& origin) {
  const std::string value = format_value(origin.value);
  print_line(fmt::format("{} of slot {} of pass {}{}.",
                         origin.index ? "Element " + format_index(*origin.index) : "An element", place.slot, place.pass,
                         value.empty() ? "" : " holds " + value));
  print_line(origin.summary);
  if (origin.steps.empty()) return;
  Table table({">pass", ">slot", "index", ">value", "written by", "from", "where"});
  size_t row = 0;
  for (const OriginStep& step : origin.steps) {
    if (row++ == ValueOrigin::kStepsAtEachEnd && origin.omitted > 0)
      table.add({"…", "", "", "", fmt::format("{} more", origin.omitted)});
    const bool is_pass = step.kind == OriginStep::Kind::Pass;
    table.add({fmt::format("{}{}", is_pass ? "" : "after ", step.pass), is_pass ? std::to_string(step.slot) : "",
               format_place(step), format_value(step.value), step.name, format_inputs(step), describe(step.site)});
  }
  print_line();
  table.print();
  if (!std::ranges::all_of(origin.steps, &OriginStep::is_exact))
    print_line("~ marks a likely element: which ones a kernel reads and writes is not always known.");
}

int run_origin(const OriginFlags& flags, const Context& context) {
  if (!flags.pass) throw bad_input("--pass is needed; `warpglass check` names the pass, slot and index of each fault");
  const Reader reader(flags.path);
  ElementPlace place{*flags.pass, flags.slot ? *flags.slot : first_output(reader, *flags.pass),
                     flags.before ? capture::Moment::Before : capture::Moment::After};
  if (!flags.index.empty()) place.element = element_at_index(reader, place.pass, place.slot, parse_index(flags.index));
  const ValueOrigin origin = find_origin(reader, place, context.progress);
  context.json ? print_json(place, origin) : print_text(place, origin);
  return 0;
}

}  // namespace

void add_origin_command(Commands& commands) {
  const auto flags = std::make_shared<OriginFlags>();
  Command& command = commands.add("origin", "Say who wrote an element, and from what, back to its first cause");
  command.required("FILE", flags->path, "The capture");
  command.option("--pass", flags->pass, "The pass that reads or writes the element");
  command.option("--slot", flags->slot, "Its slot; by default the first that the pass writes");
  command.option("--index", flags->index,
                 "A flat index, or one for each axis as in 3,5; by default the first NaN or infinity");
  command.flag("--before", flags->before, "Take the element as the pass found it, and not as it left it");
  command.action([flags](const Context& context) { return run_origin(*flags, context); });
}

}  // namespace wg::cli
