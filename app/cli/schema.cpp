// `warpglass schema`: the JSON Schema of what a command prints with --json.
#include <nlohmann/json.hpp>
#include <utility>

#include "app/cli/command.h"
#include "app/cli/json_document.h"
#include "app/cli/output.h"
#include "engine/base/error.h"
#include "engine/base/scan.h"

namespace wg {
std::string_view json_resource(std::string_view file_name);
}

namespace wg::cli {
namespace {

using Schema = nlohmann::ordered_json;

// A command's file has only its own keys, or names the file of another command.
Schema schema_of(const std::string& command) {
  Schema own;
  try {
    own = Schema::parse(json_resource(command + ".json"));
  } catch (const std::logic_error&) {
    throw bad_input("'{}' is no command that prints JSON; `warpglass --help` lists the commands", command);
  }
  if (own.contains("$ref")) own = Schema::parse(json_resource(own["$ref"].get<std::string>()));
  Schema whole{{"$schema", "https://json-schema.org/draft/2020-12/schema"}, {"title", "warpglass." + command}};
  whole.update(Schema::parse(json_resource("envelope.json")));
  whole["properties"]["schema"] = {{"const", "warpglass." + command}};
  whole["properties"].update(own["properties"]);
  whole["required"].insert(whole["required"].end(), own["required"].begin(), own["required"].end());
  if (own.contains("anyOf")) whole["anyOf"] = own["anyOf"];
  // Only the definitions that it uses.
  Schema unused = std::exchange(whole["$defs"], Schema::object());
  unused.update(own.value("$defs", Schema::object()));
  for (size_t count = SIZE_MAX; count != whole["$defs"].size();) {
    count = whole["$defs"].size();
    const std::string text = whole.dump();
    for (const auto& one : unused.items()) {
      if (scan::contains(text, fmt::format("\"#/$defs/{}\"", one.key()))) whole["$defs"][one.key()] = one.value();
    }
  }
  return whole;
}

}  // namespace

void add_schema_command(Commands& commands) {
  const auto name = std::make_shared<std::string>();
  Command& command = commands.add("schema", "Print the JSON Schema of what a command gives with --json");
  command.required("COMMAND", *name, "The command, or error for what a failure gives");
  command.action([name](const Context& /*context*/) {
    pass_on_json(schema_of(*name).dump(2) + "\n");
    return 0;
  });
}

}  // namespace wg::cli
