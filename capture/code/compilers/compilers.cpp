#include "capture/code/compilers/compilers.h"

#include <spirv-tools/libspirv.h>
#include <sys/resource.h>

#include <filesystem>
#include <list>
#include <shaderc/shaderc.hpp>

#include "capture/code/own_compilers.h"
#include "engine/base/error.h"
#include "engine/base/file.h"
#include "engine/gpu/cuda/library.h"
#include "engine/spirv/instructions.h"

namespace wg::capture {
namespace {

namespace fs = std::filesystem;

std::string read(const std::string& path) { return std::string(as_text(map_file(path).span)); }

class Includer final : public shaderc::CompileOptions::IncluderInterface {
 public:
  explicit Includer(std::vector<fs::path> folders) : folders_(std::move(folders)) {}

  shaderc_include_result* GetInclude(const char* name, shaderc_include_type type, const char* from,
                                     size_t depth) override {
    constexpr size_t kMostDepth = 200;
    File& file = files_.emplace_back();
    // With no name, the text is the error.
    file.text = depth > kMostDepth ? "the includes never end" : "there is no such file";
    // Only an included file has a real path. The source's own folder is the first of the list.
    std::vector<fs::path> folders = folders_;
    if (type == shaderc_include_type_relative && fs::path(from).is_absolute())
      folders.insert(folders.begin(), fs::path(from).parent_path());
    for (const fs::path& folder : folders) {
      const fs::path path = folder / name;
      if (depth > kMostDepth || !fs::is_regular_file(path)) continue;
      file.name = path;
      file.text = read(path);
      break;
    }
    file.result = {file.name.data(), file.name.size(), file.text.data(), file.text.size(), nullptr};
    return &file.result;
  }
  void ReleaseInclude(shaderc_include_result* /*result*/) override {}

 private:
  struct File {
    std::string name;
    std::string text;
    shaderc_include_result result;
  };
  std::vector<fs::path> folders_;
  std::list<File> files_;
};

int compile_shader(const std::string& file, const std::string& entry, std::span<const std::string> flags) {
  const bool is_hlsl = file.ends_with(".hlsl");
  const std::string source = read(file);
  shaderc::CompileOptions options;
  options.SetTargetEnvironment(shaderc_target_env_vulkan,
                               is_hlsl ? shaderc_env_version_vulkan_1_1 : shaderc_env_version_vulkan_1_2);
  options.SetGenerateDebugInfo();
  std::vector<fs::path> folders;
  for (const std::string& flag : flags) {
    const std::string value = flag.substr(std::min<size_t>(flag.size(), 2));
    const size_t equals = value.find('=');
    if (flag.starts_with("-I")) folders.emplace_back(value);
    if (flag.starts_with("-D")) options.AddMacroDefinition(value.substr(0, equals), value.substr(equals + 1));
  }
  options.SetIncluder(std::make_unique<Includer>(std::move(folders)));
  if (is_hlsl) {
    options.SetSourceLanguage(shaderc_source_language_hlsl);
    options.SetAutoBindUniforms(true);
    options.SetHlslIoMapping(true);
  }
  if (is_hlsl && !own::states_bindings(source)) {
    options.SetBindingBase(shaderc_uniform_kind_texture, own::kTextureShift);
    options.SetBindingBase(shaderc_uniform_kind_unordered_access_view, own::kUavShift);
    options.SetBindingBase(shaderc_uniform_kind_sampler, own::kSamplerShift);
  }
  const shaderc::SpvCompilationResult result =
      shaderc::Compiler().CompileGlslToSpv(source, shaderc_compute_shader, file.c_str(), entry.c_str(), options);
  fmt::print("{}", result.GetErrorMessage());
  if (result.GetCompilationStatus() != shaderc_compilation_status_success) return 1;
  write_file(own::kSpirv, std::as_bytes(std::span(result.cbegin(), result.cend())));
  return 0;
}

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

int validate() {
  const std::vector<uint32_t> words = spirv::words_of(read(own::kSpirv));
  const Owned<spv_context_t> context(spvContextCreate(SPV_ENV_VULKAN_1_3), spvContextDestroy);
  const Owned<spv_validator_options_t> options(spvValidatorOptionsCreate(), spvValidatorOptionsDestroy);
  spvValidatorOptionsSetScalarBlockLayout(options.get(), true);
  spv_const_binary_t binary{words.data(), words.size()};
  spv_diagnostic diagnostic = nullptr;
  if (spvValidateWithOptions(context.get(), options.get(), &binary, &diagnostic) == SPV_SUCCESS) return 0;
  const Owned<spv_diagnostic_t> owner(diagnostic, spvDiagnosticDestroy);
  fmt::print("{}\n", diagnostic != nullptr ? diagnostic->error : "it is malformed");
  return 1;
}

// With the options of engine/gpu/cuda, so that a model's kernel gives the code that ran; but warnings are wanted.
int compile_cuda(const std::string& architecture, std::span<const std::string> flags) {
  const cuda::Library nvrtc = cuda::Library::from_toolkit("nvrtc", "compiler");
  int (*create)(cuda::Handle*, const char*, const char*, int, const char* const*, const char* const*) =
      nvrtc["nvrtcCreateProgram"];
  int (*compile)(cuda::Handle, int, const char* const*) = nvrtc["nvrtcCompileProgram"];
  cuda::Handle program = nullptr;
  if (create(&program, read(own::kCuda).c_str(), own::kCuda, 0, nullptr, nullptr) != 0)
    throw system_failure("NVRTC could not start");
  const auto result = [&](const std::string& kind) {
    int (*get_size)(cuda::Handle, size_t*) = nvrtc[("nvrtcGet" + kind + "Size").c_str()];
    int (*get_bytes)(cuda::Handle, char*) = nvrtc[("nvrtcGet" + kind).c_str()];
    size_t size = 0;
    std::string bytes(get_size(program, &size) == 0 ? size : 0, '\0');
    if (bytes.empty() || get_bytes(program, bytes.data()) != 0) throw system_failure("NVRTC gave no {}", kind);
    if (kind != "CUBIN") bytes.pop_back();
    return bytes;
  };

  const char* home = std::getenv("CUDA_HOME");
  const std::string target = "--gpu-architecture=" + architecture;
  const std::string toolkit_headers =
      fmt::format("--include-path={}/include", home != nullptr ? home : "/usr/local/cuda");
  std::vector options{target.c_str(), "--std=c++17", "--generate-line-info"};
  for (const std::string& flag : flags) options.push_back(flag.c_str());
  options.push_back(toolkit_headers.c_str());
  // Generated kernels declare every size, used or not.
  if (flags.empty()) options.push_back("--diag-suppress=177");
  const int status = compile(program, static_cast<int>(options.size()), options.data());
  fmt::print("{}", result("ProgramLog"));
  if (status != 0) return 1;
  write_file(own::kPtx, as_bytes(result("PTX")));
  write_file(own::kCubin, as_bytes(result("CUBIN")));
  return 0;
}

}  // namespace

int run_compile_step(const std::vector<std::string>& arguments) {
  // A crash is an expected answer here, and writing out a driver's memory would only delay it.
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  const auto is = [&](std::string_view name, size_t count) { return arguments.size() > count && arguments[0] == name; };
  if (is("shaderc", 2)) return compile_shader(arguments[1], arguments[2], std::span(arguments).subspan(3));
  if (is("validate", 0)) return validate();
  if (is("nvrtc", 1)) return compile_cuda(arguments[1], std::span(arguments).subspan(2));
  if (!is("radv", 2)) throw bad_input("{} is for Warpglass's own use; see `warpglass code --help`", own::kCommand);
  save_radv_stages(arguments[1], arguments[2]);
  return 0;
}

}  // namespace wg::capture
