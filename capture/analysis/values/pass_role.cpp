#include "capture/analysis/values/pass_role.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "capture/analysis/memory/range_map.h"
#include "capture/analysis/scopes.h"
#include "capture/analysis/values/site.h"
#include "engine/base/scan.h"

namespace wg::capture {
namespace {

constexpr std::string_view kScalerCheck = "non_finite_check";

// PyTorch's, without "aten::" and without the underscore of a form that works in place.
constexpr std::array kMovingOperators{"_index_put_impl",
                                      "cat",
                                      "constant_pad_nd",
                                      "embedding",
                                      "fill",
                                      "flip",
                                      "gather",
                                      "index",
                                      "index_copy",
                                      "index_fill",
                                      "index_select",
                                      "masked_fill",
                                      "masked_scatter",
                                      "masked_select",
                                      "roll",
                                      "scatter",
                                      "sort",
                                      "topk",
                                      "tril",
                                      "triu",
                                      "where"};

// Parts of the names of operators and kernels, in any framework.
constexpr std::array kSelectingWords{"where",     "select",    "mask",   "nan_to_num", "nansum", "nanmean",
                                     "softmax",   "attention", "attn",   "fmha",       "sdpa",   "flash",
                                     "logsumexp", "pool",      "gather", "slice",      "sort",   "topk"};
constexpr std::array kClampingWords{"relu", "clamp", "clip"};
constexpr std::array kProductWords{"gemm",  "gemv", "matmul",      "mul_mat",  "::mm",
                                   "addmm", "bmm",  "convolution", "attention"};

constexpr std::array kTestingWords{"isfinite", "is_finite", "is-finite",      "isinf",
                                   "isnan",    "nonfinite", "check_overflow", "scalefunctor"};
constexpr std::array kElementwiseKernels{"::vectorized_elementwise_kernel<", "::unrolled_elementwise_kernel<",
                                         "::elementwise_kernel<"};

// Those of which a compiler may fuse several into a kernel that is elementwise too.
constexpr std::array kElementwiseOperators{
    "_to_copy", "abs", "add",   "bitwise_and", "bitwise_not", "clamp",       "clamp_max", "clamp_min", "clone",
    "cos",      "div", "eq",    "erf",         "exp",         "expm1",       "ge",        "gelu",      "gt",
    "le",       "log", "log1p", "log2",        "lt",          "masked_fill", "maximum",   "minimum",   "mul",
    "ne",       "neg", "pow",   "reciprocal",  "relu",        "rsqrt",       "rsub",      "sigmoid",   "scalar_tensor",
    "silu",     "sin", "sqrt",  "sub",         "tanh",        "unsqueeze",   "view",      "where"};

// The functions under which Inductor and Triton time kernels.
constexpr std::array kTuningFunctions{"benchmark_all_configs", "benchmark_gpu", "do_bench", "autotune_to_one_config"};

bool is_xla_tuner(const Kernel& kernel) {
  constexpr std::array kNames{"RedzoneAllocatorKernel", "RepeatBufferKernel", "xla_fp_comparison"};
  return std::ranges::any_of(kNames, [&](const char* name) { return scan::contains(kernel.name, name); });
}

// Inductor times a kernel by running it again and again, with a large fill before each run to empty the cache.
bool is_inductor_trial(const Reader& reader, const Pass& pass) {
  constexpr int64_t kLeastCacheBytes = int64_t{1} << 20;
  const auto name_of = [&](const Pass& one) -> const std::string& { return reader.launch(one.launch).name; };
  const auto is_large_fill = [&](const Pass& one) {
    if (!scan::contains(name_of(one), "FillFunctor")) return false;
    const std::vector<Binding> bindings = reader.bindings(one);
    return bindings.size() == 1 && bindings[0].size >= kLeastCacheBytes;
  };
  if (!name_of(pass).starts_with("triton_") && !is_large_fill(pass)) return false;
  const std::vector<Pass> around = reader.passes(std::max<Id>(pass.id - 1, 1), pass.id + 5);
  const auto own = std::ranges::find(around, pass.id, &Pass::id);
  // It also repeats the fill alone, many times over.
  const auto is_same_fill = [&](const Pass& one) {
    return one.bindings == around.back().bindings && is_large_fill(one);
  };
  if (around.end() - own > 4 && std::all_of(own + 1, around.end(), is_same_fill)) return true;
  const auto timed = std::find_if_not(own, around.end(), is_large_fill);
  if (timed == around.end() || !name_of(*timed).starts_with("triton_")) return false;
  const auto again = std::find_if_not(timed + 1, around.end(), is_large_fill);
  if (again == around.end() || name_of(*again) != name_of(*timed)) return false;
  const auto empties_cache = [&](const Pass& one) {
    const auto is_filled = [&](const Binding& binding) {
      return range_of(binding).overlaps(range_of(reader.bindings(one)[0]));
    };
    return is_large_fill(one) && std::ranges::none_of(reader.bindings(*timed), is_filled);
  };
  return empties_cache(timed[1]) || (timed != around.begin() && empties_cache(timed[-1]));
}

std::string in_lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

std::string_view plain_name(std::string_view name) {
  if (!name.starts_with("aten::")) return {};
  if (name.ends_with('_')) name.remove_suffix(1);
  return scan::after(name, "aten::");
}

// From "aten::mul + aten::add".
bool are_all_elementwise(std::string_view operators) {
  constexpr std::string_view kPlus = " + ";
  for (size_t start = 0, end = 0; end < operators.size(); start = end + kPlus.size()) {
    end = std::min(operators.find(kPlus, start), operators.size());
    if (std::ranges::count(kElementwiseOperators, plain_name(operators.substr(start, end - start))) == 0) return false;
  }
  return !operators.empty();
}

}  // namespace

PassRole role_of(const Kernel& kernel, const std::vector<Scope>& scopes, Id stack, const Stack& frames,
                 const std::map<std::string, int64_t>& attributes) {
  const bool has_operator = !scopes.empty() && scopes.back().kind == ScopeKind::Operator;
  const std::string operation = has_operator ? scopes.back().name : "";
  const std::string names =
      in_lower_case((kernel.short_name.empty() ? kernel.name : kernel.short_name) + " " + operation);
  const auto is_named = [&](const char* word) { return scan::contains(names, word); };
  const auto is_tuning = [](const Frame& frame) { return std::ranges::count(kTuningFunctions, frame.function) > 0; };

  PassRole role{.scope = scopes.empty() ? 0 : scopes.back().id,
                .stack = stack,
                .only_moves = std::ranges::count(kMovingOperators, plain_name(operation)) > 0,
                .is_cast = plain_name(operation) == "copy",
                .clamps = std::ranges::any_of(kClampingWords, is_named),
                .multiplies_matrices = std::ranges::any_of(kProductWords, is_named),
                .is_collective = is_named("nccl"),
                .is_backward = attributes.contains("is_backward") || std::ranges::any_of(scopes, is_backward),
                .checks_scaled_gradients = scan::contains(names, kScalerCheck) || is_scaler_check(kernel),
                .is_trial = std::ranges::any_of(frames, is_tuning),
                .has_users_line = users_frame(frames).has_value(),
                .is_xla_tuner = is_xla_tuner(kernel)};
  role.selects = role.only_moves || role.is_cast || std::ranges::any_of(kSelectingWords, is_named);
  role.is_elementwise = !role.only_moves && std::ranges::any_of(kElementwiseKernels, [&](const char* name) {
    return scan::contains(kernel.name, name);
  });
  role.is_fused_elementwise = attributes.contains("is_elementwise") ||
                              (kernel.name.starts_with("triton_poi_") && are_all_elementwise(operation));
  role.is_elementwise |= role.is_fused_elementwise;
  // Such a test is made of other operators.
  const auto is_test = [](const std::string& name) {
    const std::string lower = in_lower_case(name);
    return std::ranges::any_of(kTestingWords, [&](const char* word) { return scan::contains(lower, word); });
  };
  role.tests_finiteness = attributes.contains("tests_finiteness") || is_test(kernel.name) ||
                          std::ranges::any_of(scopes, [&](const Scope& scope) {
                            return scope.kind == ScopeKind::Operator && is_test(scope.name);
                          });
  role.is_forward = !role.is_backward && std::ranges::count(scopes, ScopeKind::Module, &Scope::kind) > 0;
  return role;
}

bool is_scaler_check(const Kernel& kernel) { return scan::contains(kernel.name, kScalerCheck); }

PassRoles::PassRoles(const Reader& reader)
    : reader_(reader), has_xla_tuner_(std::ranges::any_of(reader.kernels(), is_xla_tuner)) {}

bool PassRoles::is_tuning_trial(const Pass& pass) {
  if (is_inductor_trial(reader_, pass)) return true;
  if (!has_xla_tuner_) return false;
  // XLA's follow its own kernels, and have no line.
  const PassRole own = of(pass);
  bool is_trial = own.is_xla_tuner;
  if (!is_trial && !own.has_users_line) {
    for (const Pass& earlier : reader_.passes(std::max<Id>(pass.id - kMostXlaTrials, 1), pass.id)) {
      const PassRole role = of(earlier);
      is_trial = role.is_xla_tuner || (is_trial && !role.has_users_line);
    }
  }
  return is_trial;
}

std::set<Id> PassRoles::trial_kernels() {
  std::set<Id> tried;
  std::set<Id> used;
  for (const Run& run : reader_.runs()) {
    if (!has_xla_tuner_) break;
    reader_.for_each_pass(run.id, [&](const Pass& pass) {
      const Id kernel = reader_.launch(pass.launch).kernel;
      if (!used.contains(kernel)) (is_tuning_trial(pass) ? tried : used).insert(kernel);
    });
  }
  std::erase_if(tried, [&](Id kernel) { return used.contains(kernel); });
  return tried;
}

PassRole PassRoles::of(const Pass& pass) {
  constexpr size_t kMostRemembered = 16384;
  if (known_.size() > kMostRemembered) known_.clear();
  const auto [entry, is_new] = known_.try_emplace({pass.launch, pass.scope, pass.stack});
  PassRole& role = entry->second;
  if (!is_new) return role;
  const Kernel& kernel = reader_.kernel(reader_.launch(pass.launch).kernel);
  return role = role_of(kernel, scopes_around(reader_, pass), pass.stack,
                        pass.stack == 0 ? Stack() : reader_.stack(pass.stack), reader_.arguments(pass).attributes);
}

}  // namespace wg::capture
