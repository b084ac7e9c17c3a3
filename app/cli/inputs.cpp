// warpglass inputs: the inputs and symbolic dimensions that a model asks for, and all in it that would be refused.
#include "app/cli/command.h"
#include "app/cli/output.h"
#include "engine/base/text.h"
#include "engine/onnx/import.h"
#include "engine/onnx/refusals.h"

namespace wg::cli {

void add_inputs_command(Commands& commands) {
  const auto path = std::make_shared<std::string>();
  Command& command = commands.add(
      "inputs", "List a model's inputs, with the dimensions that --dim can set, and all that would be refused");
  command.required("MODEL", *path, "The .onnx file");
  command.action([path](const Context& context) {
    Table table({"Input", "Type", "Dimensions"});
    std::vector<Json> inputs;
    for (const ModelInput& input : read_model_inputs(*path)) {
      table.add({input.name, std::string(name_of(input.dtype)), join(input.dims, " x ")});
      inputs.push_back(
          Json::object({{"name", input.name}, {"dtype", name_of(input.dtype)}, {"dims", Json::array(input.dims)}}));
    }
    const std::vector<Refusal> refusals = find_refusals(*path);
    if (context.json) {
      std::vector<Json> refused;
      refused.reserve(refusals.size());
      for (const Refusal& refusal : refusals) {
        refused.push_back(Json::object(
            {{"what", refusal.what}, {"nodes", Json::array(refusal.nodes)}, {"in_branch", refusal.is_in_branch}}));
      }
      Json::object({{"inputs", Json::array(inputs)}, {"refused", Json::array(refused)}}).print();
      return 0;
    }
    table.print();
    if (!refusals.empty()) print_lines("\nNot supported:\n");
    for (const Refusal& refusal : refusals) print_line("  " + describe(refusal));
    return 0;
  });
}

}  // namespace wg::cli
