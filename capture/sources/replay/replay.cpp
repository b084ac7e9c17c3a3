#include "capture/sources/replay/replay.h"

#include <algorithm>

#include "capture/code/editing.h"
#include "capture/code/own_compilers.h"
#include "capture/sources/replay/fixed_lengths.h"
#include "engine/base/error.h"
#include "engine/base/scan.h"
#include "engine/cubin/cubin.h"
#include "engine/cubin/variables.h"
#include "engine/gpu/cuda/cuda.h"

namespace wg::capture {
namespace {

std::string content_of(const std::vector<Code>& code, std::string_view stage) {
  const auto found = std::ranges::find(code, stage, &Code::stage);
  return found == code.end() ? "" : found->content;
}

int64_t quantile(std::vector<int64_t> times_ns, size_t quarters) {
  std::ranges::sort(times_ns);
  return times_ns.at(times_ns.size() * quarters / 4);
}

// Adds the stages that a device takes. Returns false if the code does not compile.
bool compile(CodeUnit& unit, const std::vector<std::string>& stages, const std::string& target,
             std::vector<Diagnostic>& diagnostics, const Progress& progress) {
  const std::vector<Stage> reachable = stages_in(unit);
  const auto reaches = [&](const std::string& stage) { return std::ranges::count(reachable, stage, &Stage::name) > 0; };
  if (!reaches(stages.back())) {
    throw bad_input("{} cannot take the place of this kernel, which needs {}", unit.name,
                    target.empty() ? "GLSL, HLSL, WGSL or SPIR-V" : "CUDA, PTX or a cubin");
  }
  for (const std::string& stage : stages) {
    if (!reaches(stage) || (stage != "spirv" && !content_of(unit.held, stage).empty())) continue;
    StageResult result = make_stage(unit, stage, target, progress);
    if (result.failed || diagnostics.empty()) diagnostics = std::move(result.diagnostics);
    if (result.failed) return false;
    if (content_of(unit.held, stage).empty()) unit.held.push_back(std::move(result.code));
  }
  return true;
}

// A variable that the program may have set unseen. The recorder keeps no large one, and none for a pass in a graph.
std::optional<std::string> unkept_variable(const Scene& scene, const std::string& cubin) {
  constexpr uint64_t kMostKeptBytes = 64 << 10;
  for (const CubinVariable& variable : cubin_variables(cubin)) {
    const std::string& symbol = variable.symbol;
    const bool is_compilers =
        symbol.starts_with('$') || symbol.starts_with("__") || (variable.size == 1 && symbol.starts_with("_ZN"));
    if (!is_compilers && (scene.variables.empty() || variable.size > kMostKeptBytes)) return symbol;
  }
  return std::nullopt;
}

class Replayer {
 public:
  Replayer(const Reader& reader, const ReplayOptions& options, const Progress& progress)
      : reader_(reader), options_(options), progress_(progress), replay_{load_scene(reader, options.pass, progress)} {}

  Replay run() && {
    const Scene& scene = replay_.scene;
    choose();
    replay_.original.code = reader_.code(scene.kernel.id);
    if (!options_.source.empty() || options_.grid || options_.block || options_.shared_bytes) replay_.edited.emplace();
    replay_.expectations = read_expectations(scene, options_.expected);
    replay_.holds_edit_to_original = options_.tolerance && options_.expected.empty();
    if (is_cuda()) device_ = open_device(replay_.device, {});
    if (!compile_original() || (replay_.edited && !compile_edit())) {
      replay_.compiles = false;
      return std::move(replay_);
    }
    std::vector<BoundBuffers> kernels{bind(replay_.original, {})};
    if (replay_.edited) kernels.push_back(bind(*replay_.edited, options_));
    // Robust access costs time, but a kernel whose bindings are not exact may lean on it.
    if (!device_)
      device_ = open_device(replay_.device,
                            {{kernels.front().launch.code, kernels.back().launch.code}, !scene.has_exact_bindings()});

    Bench bench(*device_, scene);
    if (bench.has_moved_memory())
      replay_.notices.emplace_back("the captured addresses are taken in this process, so the arguments got others");
    for (const std::string& gap : scene.gaps) replay_.notices.push_back("the replay may go wrong, since " + gap);
    if (kernels.back().measures_bindings && !with_fixed_lengths(kernels.back().launch))
      replay_.notices.emplace_back(
          "writes past a binding were not looked for, since the kernel asks an array of them for a length");
    replay_.original.outcome = try_original(bench, kernels.front());
    replay_.original.verdicts = against_capture(reader_, scene, replay_.original.outcome, options_.tolerance);
    if (!std::ranges::all_of(replay_.original.verdicts, &SlotVerdict::is_within_tolerance))
      add_other_causes(kernels.front().launch);
    if (replay_.edited) {
      replay_.edited->outcome = bench.try_out(kernels.back(), progress_);
      replay_.edited->verdicts =
          against_original(scene, replay_.original.outcome, replay_.edited->outcome, options_.tolerance);
    }
    const Outcome& last = (replay_.edited ? *replay_.edited : replay_.original).outcome;
    for (const Expectation& expected : replay_.expectations)
      replay_.against_expectations.push_back(against_expectation(expected, last, options_.tolerance));
    const std::vector<std::vector<int64_t>> times_ns = bench.time(kernels, progress_);
    replay_.original.times_ns = times_ns.front();
    if (replay_.edited) replay_.edited->times_ns = times_ns.back();
    std::ranges::move(device_->notices(), std::back_inserter(replay_.notices));
    return std::move(replay_);
  }

 private:
  bool is_cuda() const { return replay_.scene.kernel.api == "cuda"; }
  bool is_same_device() const { return replay_.device.name == reader_.info("device"); }

  void choose() {
    const std::string& api = replay_.scene.kernel.api;
    if (options_.block && !is_cuda()) throw bad_input("--block is for CUDA; a shader states its own workgroup size");
    if (options_.shared_bytes && !is_cuda()) throw bad_input("--shared is for CUDA; a shader declares its own");
    if (!options_.device.empty() && !options_.device.starts_with(api))
      throw bad_input("the kernel is for {}, so it cannot run on --device {}", api, options_.device);
    replay_.device = choose_device(options_.device.empty() ? api : options_.device);
    if (!is_same_device())
      replay_.notices.push_back(
          fmt::format("the capture is from {}, whose rounding may differ", reader_.info("device")));
  }

  // Other reasons than a race for which the original may differ from the capture.
  void add_other_causes(const ForeignLaunch& launch) {
    std::vector<std::string>& gaps = replay_.scene.gaps;
    if (replay_.scene.takes_addresses()) {
      if (const std::optional<std::string> symbol = unkept_variable(replay_.scene, launch.code))
        gaps.push_back(fmt::format("the capture holds no value for the variable {}", *symbol));
    }
    if (!is_same_device()) gaps.push_back("the capture is from another device");
  }

  Outcome try_original(Bench& bench, const BoundBuffers& kernel) {
    try {
      return bench.try_out(kernel, progress_);
    } catch (const Error& error) {
      const Scene& scene = replay_.scene;
      if (error.cause() != Cause::System || !scene.takes_addresses()) throw;
      throw system_failure("{}; the capture may lack memory that it uses, since {}", error.what(),
                           scene.gaps.empty() ? "not every address in a buffer is followed" : scene.gaps[0]);
    }
  }

  bool compile_for_device(CodeUnit& unit) {
    if (!is_cuda()) return compile(unit, {"spirv"}, "", replay_.diagnostics, progress_);
    return compile(unit, {"ptx", "cubin"}, cuda::architecture_of(*device_), replay_.diagnostics, progress_);
  }

  // A cubin runs only on its own kind of GPU.
  bool compile_original() {
    std::vector<Code>& code = replay_.original.code;
    if (content_of(code, is_cuda() ? "cubin" : "spirv").empty())
      throw bad_input("the capture holds no code for the kernel {}{}", replay_.scene.launch.name,
                      is_cuda() ? "; `warpglass record --code` keeps a CUDA program's" : "");
    if (!is_cuda() || is_same_device()) return true;
    const std::string target = cuda::architecture_of(*device_);
    if (cubin_architecture(content_of(code, "cubin")) == scan::number_after(target, "sm_")) return true;
    const char* stage = content_of(code, "cuda").empty() ? "ptx" : "cuda";
    if (content_of(code, stage).empty())
      throw bad_input("the kernel is not for {}, and the capture holds no PTX to compile it again from", target);
    CodeUnit unit{.name = replay_.scene.kernel.name, .held = {{stage, content_of(code, stage)}}};
    const bool compiles = compile_for_device(unit);
    code = std::move(unit.held);
    return compiles;
  }

  bool compile_edit() {
    replay_.edited->code = replay_.original.code;
    if (options_.source.empty() && !options_.source_flags.empty()) throw bad_input("-D and -I need --source");
    if (options_.source.empty()) return true;
    if (options_.source.ends_with(".py")) {
      throw bad_input(
          "only Triton can compile {}: let it do so, and give the .ptx or .cubin from its cache, with --shared if that "
          "has changed",
          options_.source);
    }
    CodeUnit unit = unit_of_file(options_.source, options_.source_flags);
    if (!content_of(unit.held, "wgsl").empty()) unit.kernel = replay_.scene.kernel.entry;
    const Scratch included;
    add_original_build(unit, unit_of_kernel(reader_, replay_.scene.kernel.id), included);
    // With no folder, CUDA goes through NVRTC as a model's did, which is several times as quick as nvcc.
    const bool is_generated = !content_of(replay_.original.code, "cuda").empty();
    if (is_generated && content_of(unit.held, "cuda").find("#include") == std::string::npos) unit.folder.clear();
    const bool compiles = compile_for_device(unit);
    if (const std::string constants = content_of(replay_.original.code, "constants"); !constants.empty())
      unit.held.push_back({"constants", constants});
    replay_.edited->code = std::move(unit.held);
    return compiles;
  }

  BoundBuffers bind_code(const std::vector<Code>& code, bool is_edited) const {
    if (!is_cuda()) {
      // wgpu numbers a group's bindings anew, and each compiler has its own rule for HLSL's registers.
      const std::string hlsl = content_of(code, "hlsl");
      const bool prefers_names = !content_of(code, "wgsl").empty() || (!hlsl.empty() && !own::states_bindings(hlsl));
      return bind_spirv(replay_.scene, content_of(code, "spirv"), is_edited && prefers_names);
    }
    if (!is_edited) return bind_cubin(replay_.scene, content_of(code, "cubin"), "", "");
    const std::string ptx = content_of(code, "ptx");
    return bind_cubin(replay_.scene, content_of(code, "cubin"),
                      ptx.empty() ? cubin_ptx(content_of(code, "cubin")) : ptx,
                      content_of(replay_.original.code, "ptx"));
  }

  BoundBuffers bind(Replay::Version& version, const ReplayOptions& edit) const {
    BoundBuffers bound = bind_code(version.code, !edit.source.empty());
    ForeignLaunch& launch = bound.launch;
    if (edit.grid) launch.grid = {edit.grid->x, edit.grid->y, edit.grid->z};
    if (edit.block) launch.workgroup = {edit.block->x, edit.block->y, edit.block->z};
    launch.dynamic_shared_bytes = edit.shared_bytes.value_or(launch.dynamic_shared_bytes);
    version.grid = {launch.grid[0], launch.grid[1], launch.grid[2]};
    version.workgroup = {launch.workgroup[0], launch.workgroup[1], launch.workgroup[2]};
    return bound;
  }

  const Reader& reader_;
  const ReplayOptions& options_;
  const Progress& progress_;
  Replay replay_;
  std::unique_ptr<Device> device_;
};

}  // namespace

int64_t Replay::Version::median_ns() const { return quantile(times_ns, 2); }
int64_t Replay::Version::spread_ns() const { return quantile(times_ns, 3) - quantile(times_ns, 1); }

Replay replay_pass(const Reader& reader, const ReplayOptions& options, const Progress& progress) {
  return Replayer(reader, options, progress).run();
}

}  // namespace wg::capture
