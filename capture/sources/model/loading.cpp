#include "capture/sources/model/loading.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::capture {

void require_matches(const Graph& graph, std::string_view flag, const std::vector<std::string>& globs) {
  for (const std::string& glob : globs) {
    if (glob != "*" &&
        std::ranges::none_of(graph.nodes, [&](const wg::Node& node) { return matches_glob(glob, node.name); }))
      throw bad_input("{} '{}' matches none of the model's nodes", flag, glob);
  }
}

Model import_for(const DeviceInfo& device, const LoadOptions& options, const Progress& progress) {
  ImportOptions import = options.import;
  import.run_stage = [&](const Graph& stage, const TensorMap& inputs) {
    progress("Running a stage that decides shapes", 0, 1);
  const std::unique_ptr<Runner> runner = make_runner(stage, inputs, options.plan, device, progress);
  runner->run(false);
  return runner->outputs();
};
return import_model(options.path, import);
}  // namespace wg::capture

std::unique_ptr<Runner> load_model(Model& model, const DeviceInfo& device, LoadOptions options,
                                   const Progress& progress) {
  // Each plan settles one more decision, unless its own rounding unsettles an earlier one.
  constexpr int kMostSetbacks = 4;
  // A loop that rounding keeps from ending would get one more turn with each plan.
  constexpr int kMostExtensions = 16;
  for (int setbacks = 0, extensions = 0; setbacks <= kMostSetbacks;) {
    std::unique_ptr<Runner> runner =
        make_runner(model.graph, model.inputs, options.plan, device, progress, options.edit, options.tuning);
    if (model.graph.outputs.size() == model.output_count) return runner;
    runner->run(false);
    std::optional<Decided> corrected = corrected_decisions(model, runner->outputs());
    if (!corrected) return runner;
    runner.reset();
    if (corrected->size() <= options.import.decided.size()) ++setbacks;
    options.import.decided = std::move(*corrected);
    const size_t decision_count = model.decisions.size();
    model = import_for(device, options, progress);
    if (model.decisions.size() > decision_count && ++extensions > kMostExtensions)
      throw bad_input(
          "rounding on this device and at this --precision keeps a loop turning past the turn at which it "
          "would end; --keep-fp32 the nodes of its condition");
  }
  throw system_failure("the values that decide the model's shapes come out differently under each plan for them");
}

std::vector<Tensor> model_outputs(const Model& model, Runner& runner) {
  std::vector<Tensor> outputs = runner.outputs();
  outputs.resize(model.output_count);
  return outputs;
}

}  // namespace wg::capture
