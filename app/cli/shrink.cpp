// warpglass shrink: cuts a faulty model down to a small case that keeps the fault.
#include "capture/sources/model/shrink.h"

#include <nlohmann/json.hpp>

#include "app/cli/input_flags.h"
#include "app/cli/output.h"
#include "app/cli/plan_flags.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

struct ShrinkFlags {
  capture::RecordOptions options;
  std::string folder;
  InputFlags inputs;
  PlanFlags plan;
};

// Those with which `run` shows the fault.
std::vector<std::string> flags_of_case(const capture::Shrunk& shrunk, const Context& context) {
  std::vector<std::string> words;
  for (const auto& [name, value] : context.given) {
    if (name == "--check") words.push_back(name);
    if (name == "--precision" || name == "--weights" || name == "--block" || name == "--device")
      words.insert(words.end(), {name, value});
  }
  for (const std::string& glob : shrunk.plan.no_fuse) words.push_back("--no-fuse=" + glob);
  for (const std::string& glob : shrunk.plan.keep_fp32) words.push_back("--keep-fp32=" + glob);
  return words;
}

int shrink(const ShrinkFlags& flags, const Context& context) {
  capture::RecordOptions options = flags.options;
  options.import = flags.inputs.options();
  options.plan = flags.plan.options();
  options.tuning = flags.plan.tuning(TuneOptions::Mode::Off);
  const std::optional<capture::Shrunk> shrunk = capture::shrink_model(options, flags.folder, context.progress);
  if (!shrunk) throw bad_input("the model has no fault with these inputs and flags, so there is nothing to shrink");

  const std::vector<std::string> words = flags_of_case(*shrunk, context);
  nlohmann::json expected{{"flags", words}, {"first_fault", {{"kind", shrunk->fault.kind}}}};
  if (!shrunk->fault.node.empty()) expected["first_fault"]["node"] = shrunk->fault.node;
  write_file(flags.folder + "/expect.json",
             as_bytes(expected.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n"));
  Table table({"Tensor", "Type", "Shape"});
  std::vector<Json> tensors;
  for (const auto& [name, tensor] : shrunk->tensors) {
    table.add({name, std::string(name_of(tensor.dtype)), format_shape(tensor.shape)});
    tensors.push_back(
        Json::object({{"name", name}, {"dtype", name_of(tensor.dtype)}, {"shape", Json::array(tensor.shape)}}));
  }
  if (context.json) {
    Json::object({{"folder", flags.folder},
                  {"kind", shrunk->fault.kind},
                  {"node", shrunk->fault.node},
                  {"nodes", Json::array(shrunk->nodes)},
                  {"tensors", Json::array(tensors)},
                  {"flags", Json::array(words)},
                  {"trials", shrunk->trials}})
        .print();
    return 0;
  }
  print_line(fmt::format("The fault ({}) needs {} of {}: {}", shrunk->fault.kind, shrunk->nodes.size(),
                         counted(shrunk->model_node_count, "node", "nodes"), join(shrunk->nodes, ", ")));
  table.print();
  std::vector<std::string> command{
      "warpglass", "run",       flags.folder + "/model.onnx", "--inputs", flags.folder + "/test_data_set_0",
      "-o",        "case.wgcap"};
  command.insert(command.end(), words.begin(), words.end());
  print_line("To see it: " + shell_line(command));
  return 0;
}

}  // namespace

void add_shrink_command(Commands& commands) {
  const auto flags = std::make_shared<ShrinkFlags>();
  Command& command = commands.add("shrink", "Cut a faulty ONNX model down to a small test case that keeps the fault");
  command.required("MODEL", flags->options.model_path, "The .onnx file");
  command.required("-o,--output", flags->folder, "The folder to write the case into");
  command.flag("--force", flags->options.force, "Replace a case in that folder");
  command.option("--device", flags->options.device, "cpu, vulkan[:N] or cuda[:N] (default: the best one present)");
  command.flag("--check", flags->options.check, "Count a difference from the reference as a fault too");
  flags->inputs.add_to(command);
  flags->inputs.add_extent_to(command);
  flags->plan.add_to(command);
  command.action([flags](const Context& context) { return shrink(*flags, context); });
}

}  // namespace wg::cli
