// warpglass inputs: the inputs and symbolic dimensions that a model asks for.
#include "app/cli/command.h"
#include "app/cli/output.h"
#include "engine/base/text.h"
#include "engine/onnx/import.h"

namespace wg::cli {

void add_inputs_command(Commands& commands) {
  const auto path = std::make_shared<std::string>();
  Command& command = commands.add("inputs", "List a model's inputs, with the dimensions that --dim can set");
  command.required("MODEL", *path, "The .onnx file");
  command.action([path](const Context& context) {
    Table table({"Input", "Type", "Dimensions"});
    std::vector<Json> inputs;
    for (const ModelInput& input : read_model_inputs(*path)) {
      table.add({input.name, std::string(name_of(input.dtype)), join(input.dims, " x ")});
      inputs.push_back(
          Json::object({{"name", input.name}, {"dtype", name_of(input.dtype)}, {"dims", Json::array(input.dims)}}));
    }
    context.json ? Json::object({{"inputs", Json::array(inputs)}}).print() : table.print();
    return 0;
  });
}

}  // namespace wg::cli
