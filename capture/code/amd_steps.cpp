// SPIR-V to NIR, ACO IR and AMD machine code, by asking Mesa's RADV to compile for a GPU that is not there.
#include <array>
#include <filesystem>
#include <sstream>

#include "capture/code/own_compilers.h"
#include "capture/code/shader_interface.h"
#include "capture/code/steps.h"
#include "engine/base/error.h"
#include "engine/base/scan.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

using namespace scan;
namespace fs = std::filesystem;

struct Family {
  // Each version of Mesa knows one of these. The last is LLVM's.
  std::array<std::string_view, 3> names;
  std::string_view title;
};

constexpr auto kFamilies =
    std::to_array<Family>({{{"navi21", "sienna_cichlid", "gfx1030"}, "Radeon RX 6800 and 6900 (RDNA 2)"},
                           {{"navi31", "", "gfx1100"}, "Radeon RX 7900 (RDNA 3)"},
                           {{"vangogh", "", "gfx1033"}, "Steam Deck (RDNA 2)"},
                           {{"navi10", "", "gfx1010"}, "Radeon RX 5700 (RDNA 1)"},
                           {{"vega20", "", "gfx906"}, "Radeon VII and MI50 (GCN 5)"},
                           {{"polaris10", "", "gfx803"}, "Radeon RX 580 (GCN 4)"},
                           {{"navi48", "", "gfx1201"}, "Radeon RX 9070 (RDNA 4), with Mesa 25"}});

std::vector<std::string_view> spellings_of(std::string_view target) {
  for (const Family& family : kFamilies) {
    if (std::ranges::count(family.names, target) == 0) continue;
    std::vector<std::string_view> names(family.names.begin(), family.names.end());
    std::erase(names, "");
    return names;
  }
  return {target};
}

// The loader passes over those of another word size.
std::string radv_manifests() {
  if (const char* path = std::getenv("WARPGLASS_RADV"); path != nullptr && *path != '\0') {
    if (!fs::is_regular_file(path)) throw system_failure("WARPGLASS_RADV names {}, which is not a file", path);
    return fs::absolute(path);
  }
  const char* listed = std::getenv("XDG_DATA_DIRS");
  std::istringstream folders(std::string(listed != nullptr ? listed : "") + ":/usr/local/share:/usr/share:/etc");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::vector<std::string> found;
    std::error_code absent;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder + "/vulkan/icd.d", absent)) {
      if (entry.path().filename().string().starts_with("radeon_icd")) found.push_back(fs::absolute(entry.path()));
    }
    if (!found.empty()) return join(found, ":");
  }
  throw system_failure(
      "Mesa's RADV is not installed: it is in the package mesa-vulkan-drivers, and needs no AMD GPU. For one built "
      "elsewhere, put the path of its radeon_icd.json in WARPGLASS_RADV");
}

ToolCall radv_call(std::string_view family, const std::string& entry) {
  const std::string manifests = radv_manifests();
  return {.command = {"radv", std::string(family), entry},
          .environment = {"VK_ICD_FILENAMES=" + manifests, "VK_DRIVER_FILES=" + manifests,
                          "RADV_FORCE_FAMILY=" + std::string(family), "MESA_SHADER_CACHE_DISABLE=true",
                          "VK_LOADER_LAYERS_DISABLE=~all~", "VK_INSTANCE_LAYERS", "WARPGLASS_VALIDATE"},
          .title = "RADV"};
}

// Tries each spelling of the family, since RADV aborts on one that it does not know.
void run_radv(const StepInput& input, const Scratch& scratch, const std::string& entry) {
  for (const std::string_view family : spellings_of(input.target)) {
    try {
      run_own_compiler(scratch, radv_call(family, entry), input.progress);
      return;
    } catch (const Error& error) {
      if (!contains(error.what(), "Unknown family")) throw;
    }
  }
  std::vector<std::string> names;
  for (const StageTarget& target : amd_targets()) {
    if (spellings_of(target.name) != spellings_of(input.target)) names.push_back(target.name);
  }
  throw bad_input("the installed Mesa does not know the target '{}'; others are {}", input.target, join(names, ", "));
}

StageResult compile_with_radv(const StepInput& input, const std::string& stage) {
  const std::string& spirv = input.from.code.content;
  const std::string entry = entry_point_of(input.unit, spirv);
  if (entry.empty()) return spirv_to_reflection(input);  // Which says why.
  const Scratch scratch;
  scratch.write(own::kSpirv, spirv);
  for (const auto& [id, bytes] : input.unit.constants) scratch.write(own::constant_file(id), bytes);
  // A fault does not stop the attempt, since the driver may be newer than the validator.
  const std::optional<std::string> fault = validate_spirv(spirv, input.progress);
  try {
    run_radv(input, scratch, entry);
  } catch (const Error& error) {
    const std::optional<std::string> driver = scratch.read(own::kDriver);
    if (!driver || error.cause() == Cause::Interrupted) throw;
    const std::vector<std::string> extensions = interface_of(spirv).extensions;
    const std::string said = fmt::format(
        "{} cannot compile this{}. {}", *driver,
        extensions.empty() ? "" : ", perhaps for want of an extension that it uses (" + join(extensions, ", ") + ")",
        error.what());
    if (fault) return failure("spirv", *fault + "\n" + said);
    throw Error(error.cause(), said);
  }

  StageResult result{.code = {.content = scratch.read(stage).value_or("")},
                     .tool = scratch.read(own::kDriver).value_or("RADV")};
  if (result.code.content.empty())
    throw system_failure("{} gives no text for the stage {}; it may have been built without LLVM", result.tool, stage);
  if (fault && find_held(input.unit, "spirv") != nullptr)
    result.diagnostics.push_back({.stage = "spirv", .is_error = false, .message = *fault});
  std::istringstream statistics(scratch.read(own::kStatistics).value_or(""));
  int64_t value = 0;
  for (std::string name; std::getline(statistics >> value >> std::ws, name);)
    result.statistics.emplace_back(name, value);
  return result;
}

}  // namespace

std::vector<StageTarget> amd_targets() {
  std::vector<StageTarget> targets;
  targets.reserve(kFamilies.size());
  for (const Family& family : kFamilies) targets.push_back({std::string(family.names[0]), std::string(family.title)});
  return targets;
}

StageResult spirv_to_nir(const StepInput& input) { return compile_with_radv(input, "nir"); }
StageResult spirv_to_aco(const StepInput& input) { return compile_with_radv(input, "aco"); }
StageResult spirv_to_amd(const StepInput& input) { return compile_with_radv(input, "amd"); }

}  // namespace wg::capture
