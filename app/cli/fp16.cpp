// warpglass fp16: writes a model in fp16, but for the nodes that need fp32.
#include <charconv>
#include <cmath>

#include "app/cli/input_flags.h"
#include "app/cli/output.h"
#include "capture/sources/model/fp16_model.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

struct Fp16Flags {
  capture::Fp16Options options;
  InputFlags inputs;
  std::string tolerance = "1e-2";
};

double parse_fp16_tolerance(const std::string& text) {
  double tolerance = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), tolerance);
  if (error != std::errc() || *end != 0 || !(tolerance > 0 && std::isfinite(tolerance)))
    throw bad_input("--tolerance takes a positive number such as 1e-2, not '{}'", text);
  return tolerance;
}

int write_fp16(const Fp16Flags& flags, const Context& context) {
  static const std::map<std::string, std::string> kReasons{{"range", "a value is too large for fp16, or a mask"},
                                                           {"headroom", "other inputs may well overflow it"},
                                                           {"position", "it works out a position or a size"},
                                                           {"accuracy", "the outputs need its precision"},
                                                           {"asked", "--keep-fp32"},
                                                           {"operator", "the operator stays fp32"},
                                                           {"nested", "it lies in a branch, loop or function"}};
  capture::Fp16Options options = flags.options;
  options.import = flags.inputs.options();
  options.tolerance = parse_fp16_tolerance(flags.tolerance);
  const capture::Fp16Model model = capture::write_fp16_model(options, context.progress);
  for (const std::string& notice : model.notices) print_note(notice);
  if (options.import.input_files.empty() && options.import.input_folder.empty())
    print_note("the choice rests on seeded inputs; real ones, by --input or --inputs, may reach larger values");
  Table table({"Kept in fp32", "Operator", "Why"});
  std::vector<Json> kept;
  for (const capture::KeptNode& node : model.kept) {
    table.add({node.name, node.op, kReasons.at(node.reason)});
    kept.push_back(Json::object({{"node", node.name}, {"op", node.op}, {"reason", node.reason}}));
  }
  if (context.json) {
    Json::object({{"output", options.output_path},
                  {"fp32", Json::array(kept)},
                  {"fp16_count", model.fp16_count},
                  {"error", model.error},
                  {"tolerance", options.tolerance},
                  {"trials", model.trials}})
        .print();
  } else {
    if (!kept.empty()) table.print();
    print_line(fmt::format(
        "Wrote {} with {} in fp16 and {} in fp32. Its relative L2 error is {:.1e}, against {:g} allowed.",
        options.output_path, counted(model.fp16_count, "node", "nodes"), kept.size(), model.error, options.tolerance));
  }
  return model.error <= options.tolerance ? 0 : 1;
}

}  // namespace

void add_fp16_command(Commands& commands) {
  const auto flags = std::make_shared<Fp16Flags>();
  Command& command = commands.add("fp16", "Write an ONNX model in fp16, but for the fewest nodes that need fp32");
  command.required("MODEL", flags->options.model_path, "The .onnx file");
  command.required("-o,--output", flags->options.output_path, "The .onnx file to write");
  command.flag("--force", flags->options.force, "Replace the file if it exists");
  command.option("--tolerance", flags->tolerance, "The relative L2 error allowed in each output (default: 1e-2)");
  command.option("--keep-fp32", flags->options.keep_fp32, "Also keep the nodes that match this glob in fp32");
  flags->inputs.add_to(command);
  command.action([flags](const Context& context) { return write_fp16(*flags, context); });
}

}  // namespace wg::cli
