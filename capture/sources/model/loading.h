// Imports a model and loads it on a device, planning it again until the device bears out the shapes that it was given.
#pragma once

#include "engine/gpu/runner.h"
#include "engine/onnx/import.h"

namespace wg::capture {

struct LoadOptions {
  std::string path;
  ImportOptions import;
  PlanOptions plan;
  TuneOptions tuning;
  ProgramEdit edit;
};

// Throws if one of the flag's globs matches no node.
void require_matches(const Graph& graph, std::string_view flag, const std::vector<std::string>& globs);

// Its large stages run on the device.
Model import_for(const DeviceInfo& device, const LoadOptions& options, const Progress& progress);

// `model` came from import_for(), and is replaced if the device decides anything otherwise.
std::unique_ptr<Runner> load_model(Model& model, const DeviceInfo& device, LoadOptions options,
                                   const Progress& progress);

// The model's own, from the last run.
std::vector<Tensor> model_outputs(const Model& model, Runner& runner);

}  // namespace wg::capture
