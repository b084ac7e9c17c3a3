// warpglass inputs: the inputs and symbolic dimensions that a model asks for, and all in it that would be refused.
#include <algorithm>
#include <filesystem>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/onnx/import.h"
#include "engine/onnx/refusals.h"

namespace wg::cli {
namespace {

// In the model's folder, or where ONNX's test layout has them. By the input's name.
std::map<std::string, std::string> inputs_beside(const std::string& model) {
  namespace fs = std::filesystem;
  const fs::path own = fs::absolute(model).parent_path();
  const auto is_tensor = [](const fs::path& file) { return file.extension() == ".npy" || file.extension() == ".pb"; };
  for (const fs::path& folder : {own, own / "test_data_set_0", own / "inputs"}) {
    std::error_code error;
    if (std::ranges::none_of(fs::directory_iterator(folder, error), is_tensor)) continue;
    try {
      return input_files_in(folder, model);
    } catch (const Error&) {
      // Its tensors are not this model's.
    }
  }
  return {};
}

}  // namespace

void add_inputs_command(Commands& commands) {
  const auto path = std::make_shared<std::string>();
  Command& command = commands.add(
      "inputs", "List a model's inputs, with the dimensions that --dim can set, and all that would be refused");
  command.required("MODEL", *path, "The .onnx file");
  command.action([path](const Context& context) {
    const std::vector<ModelInput> asked = read_model_inputs(*path);
    std::map<std::string, std::string> files = inputs_beside(*path);
    Table table({"Input", "Type", "Dimensions", files.empty() ? "" : "Beside the model"});
    std::vector<Json> inputs;
    for (const ModelInput& input : asked) {
      const std::string& file = files[input.name];
      table.add({input.name, std::string(name_of(input.dtype)), join(input.dims, " x "), file});
      inputs.push_back(Json::object({{"name", input.name},
                                     {"dtype", name_of(input.dtype)},
                                     {"dims", Json::array(input.dims)},
                                     {"file", file.empty() ? Json() : Json(file)}}));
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
