// warpglass conformance: runs cases in ONNX's test layout, and compares their outputs with the expected ones.
#include <algorithm>
#include <filesystem>
#include <set>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "app/cli/plan_flags.h"
#include "capture/code/stages.h"
#include "capture/sources/model/loading.h"
#include "engine/base/error.h"
#include "engine/gpu/cuda/cuda.h"
#include "engine/gpu/runner.h"
#include "engine/kernels/stats.h"
#include "engine/onnx/import.h"

namespace wg::cli {
namespace {

namespace fs = std::filesystem;

struct ConformanceFlags {
  std::string folder;
  std::vector<std::string> devices;
  std::vector<std::string> architectures;
  bool sass = false;
  PlanFlags plan;
  int64_t min_pass_percent = 100;
};

struct Outcome {
  std::string verdict;  // "passed", "refused" with a reason, or "wrong"
  std::string detail;
};

// The folders that hold a model and its expected outputs.
std::vector<fs::path> find_cases(const std::string& folder) {
  std::vector<fs::path> cases;
  std::error_code error;
  for (const auto& entry :
       fs::recursive_directory_iterator(folder, fs::directory_options::follow_directory_symlink, error)) {
    const fs::path parent = entry.path().parent_path();
    if (entry.path().filename() == "model.onnx" && fs::exists(parent / "test_data_set_0/output_0.pb"))
      cases.push_back(parent);
  }
  if (error) throw bad_input("cannot read {}: {}", folder, error.message());
  if (cases.empty())
    throw bad_input("{} holds no case: a folder with model.onnx and test_data_set_0/output_0.pb", folder);
  std::ranges::sort(cases);
  return cases;
}

// The relative L2 error allowed: integers are exact, and anything that went through a 16-bit float is judged as such.
double tolerance_for(const Program& program, const Tensor& expected) {
  const auto narrow = [](DType dtype) { return is_float(dtype) && bits_of(dtype) < 32; };
  if (!is_float(expected.dtype)) return 0;
  const bool through_fp16 =
      std::ranges::any_of(program.plan.graph.values, [&](const wg::Value& value) { return narrow(value.dtype); }) ||
      std::ranges::any_of(program.tensors, [&](const ProgramTensor& tensor) { return narrow(tensor.stored.dtype); });
  return through_fp16 ? 1e-2 : 1e-4;
}

Outcome run_case(const fs::path& folder, const DeviceInfo& device, const PlanOptions& options,
                 const TuneOptions& tuning) {
  const fs::path data = folder / "test_data_set_0";
  const capture::LoadOptions loading{folder / "model.onnx", {.input_folder = data}, options, tuning};
  Model model = capture::import_for(device, loading, no_progress);
  const std::unique_ptr<Runner> runner = capture::load_model(model, device, loading, no_progress);
  runner->run(false);
  const std::vector<Tensor> outputs = capture::model_outputs(model, *runner);
  double worst = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor expected = read_tensor_file(data / fmt::format("output_{}.pb", i));
    if (outputs[i].shape != expected.shape || outputs[i].dtype != expected.dtype) {
      return {"wrong",
              fmt::format("output {} is {} {}, not {} {}", i, name_of(outputs[i].dtype), format_shape(outputs[i].shape),
                          name_of(expected.dtype), format_shape(expected.shape))};
    }
    const double error = relative_l2_error(outputs[i], expected);
    if (error > tolerance_for(runner->program(), expected))
      return {"wrong", fmt::format("output {} has the relative L2 error {:.1e}", i, error)};
    worst = std::max(worst, error);
  }
  return {"passed", fmt::format("error {:.1e}, {} passes", worst, runner->program().passes.size())};
}

// Needs no GPU, so it runs nothing.
Outcome compile_case(const fs::path& folder, const std::string& architecture, const PlanOptions& options) {
  const Model model = import_model(folder / "model.onnx", {.input_folder = folder / "test_data_set_0"});
  const Program program = make_program(model.graph, {}, options, cuda::target(architecture));
  for (const ProgramPass& pass : program.passes) cuda::compile(without_comments(pass.source.text), architecture);
  for (const ProgramTensor& tensor : program.tensors) {
    const DType dtype = tensor.stored.dtype;
    const KernelSource stats =
        tensor.stored.moved ? moved_stats_kernel(dtype, 1, cuda::target()) : stats_kernel(dtype, cuda::target());
    cuda::compile(without_comments(stats.text), architecture);
  }
  return {"passed", fmt::format("compiled {} kernels", program.passes.size())};
}

bool is_nvidia(const std::string& target) { return target.starts_with("sm_"); }

// Takes each different kernel through the stages of `warpglass code`, which need no GPU either.
Outcome disassemble_case(const fs::path& folder, const std::string& gpu, const PlanOptions& options,
                         const Progress& progress) {
  const Model model = import_model(folder / "model.onnx", {.input_folder = folder / "test_data_set_0"});
  const Program program = make_program(model.graph, {}, options, is_nvidia(gpu) ? cuda::target(gpu) : Target{});
  std::set<std::string> done;
  int64_t instructions = 0;
  for (const ProgramPass& pass : program.passes) {
    if (!done.insert(without_comments(pass.source.text)).second) continue;
    const capture::CodeUnit unit{.name = pass.source.name,
                                 .held = {{is_nvidia(gpu) ? "cuda" : "glsl", pass.source.text}}};
    const capture::StageResult result = capture::make_stage(unit, is_nvidia(gpu) ? "sass" : "amd", gpu, progress);
    if (result.listing.instruction_mix.empty() || result.statistics.empty())
      return {"wrong", fmt::format("{} gave no machine code: {}", unit.name, result.listing.text)};
    for (const capture::InstructionCount& operation : result.listing.instruction_mix) instructions += operation.count;
  }
  return {"passed",
          fmt::format("{} kernels of {} passes, {} instructions", done.size(), program.passes.size(), instructions)};
}

int run_cases(const ConformanceFlags& flags, const Context& context) {
  const std::vector<fs::path> cases = find_cases(flags.folder);
  const PlanOptions options = flags.plan.options();
  const TuneOptions tuning = flags.plan.tuning(TuneOptions::Mode::Off);
  std::vector<Json> results;
  int64_t passed = 0;
  bool good = true;
  std::vector<DeviceInfo> devices;
  for (const std::string& id : flags.devices) devices.push_back(choose_device(id));
  for (const std::string& architecture : flags.architectures) {
    if (is_nvidia(architecture)) cuda::require_compiler();
    devices.push_back({.id = architecture});
  }
  if (devices.empty()) devices.push_back(choose_device(""));
  for (const DeviceInfo& device : devices) {
    const int64_t passed_before = passed;
    for (const fs::path& folder : cases) {
      context.progress(device.id, &folder - cases.data(), std::ssize(cases));
      Outcome outcome;
      try {
        if (!device.api.empty()) {
          outcome = run_case(folder, device, options, tuning);
        } else if (is_nvidia(device.id) && !flags.sass) {
          outcome = compile_case(folder, device.id, options);
        } else {
          outcome = disassemble_case(folder, device.id, options, context.progress);
        }
      } catch (const Error& error) {
        if (error.cause() == Cause::Interrupted) throw;
        outcome = {error.cause() == Cause::BadInput ? "refused" : "wrong", error.what()};
      }
      passed += outcome.verdict == "passed" ? 1 : 0;
      good &= outcome.verdict != "wrong";
      const std::string name = folder.filename();
      results.push_back(Json::object(
          {{"case", name}, {"device", device.id}, {"verdict", outcome.verdict}, {"detail", outcome.detail}}));
      if (!context.json) print_line(fmt::format("{:8} {:9} {}: {}", outcome.verdict, device.id, name, outcome.detail));
    }
    good &= (passed - passed_before) * 100 >= flags.min_pass_percent * std::ssize(cases);
  }
  context.json ? Json::object({{"cases", Json::array(results)}}).print()
               : print_line(fmt::format("{} passed, {} failed", passed, std::ssize(results) - passed));
  return good ? 0 : 1;
}

}  // namespace

void add_conformance_command(Commands& commands) {
  const auto flags = std::make_shared<ConformanceFlags>();
  Command& command = commands.add("conformance", "Run a folder of ONNX test cases and compare their outputs");
  command.required("DIR", flags->folder, "A case, or a folder of cases at any depth");
  command.option("--device", flags->devices, "A device to run them on; can be repeated");
  command.option("--compile-for", flags->architectures,
                 "Only compile their kernels, for a GPU such as sm_90 or navi21; can be repeated");
  command.flag("--sass", flags->sass, "With --compile-for, go on from CUDA to SASS");
  flags->plan.add_to(command);
  command.option("--min-pass", flags->min_pass_percent,
                 "The percentage that must pass; the rest may be refused, but not wrong");
  command.action([flags](const Context& context) { return run_cases(*flags, context); });
}

}  // namespace wg::cli
