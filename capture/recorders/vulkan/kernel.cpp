#include "capture/recorders/vulkan/kernel.h"

#include <algorithm>
#include <cstdio>

namespace wg::layer {
namespace {

constexpr const char* kUnnamed = "kernel";

// NVIDIA's "Local Memory Size" reads 2^36 for a kernel that uses none. No count of a kernel's comes near 2^32.
constexpr int64_t kMostStatistic = int64_t{1} << 32;

std::optional<int64_t> value_of(const VkPipelineExecutableStatisticKHR& statistic) {
  double value = 0;
  switch (statistic.format) {
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_BOOL32_KHR: value = statistic.value.b32; break;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR: value = static_cast<double>(statistic.value.i64); break;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR: value = static_cast<double>(statistic.value.u64); break;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_FLOAT64_KHR: value = statistic.value.f64 + 0.5; break;
    default: return std::nullopt;
  }
  return value >= 0 && value < kMostStatistic ? std::optional(static_cast<int64_t>(value)) : std::nullopt;
}

template <typename Element, typename Call, typename Subject>
std::vector<Element> list(const Driver& driver, Call call, const Subject& subject, VkStructureType type) {
  uint32_t count = 0;
  if (call(driver.handle, &subject, &count, nullptr) != VK_SUCCESS || count == 0) return {};
  std::vector<Element> elements(count, Element{type});
  if (call(driver.handle, &subject, &count, elements.data()) < 0) return {};
  elements.resize(count);
  return elements;
}

void add_representations(const Driver& driver, const VkPipelineExecutableInfoKHR& executable, spool::Kernel& record) {
  const auto call = driver.vk.GetPipelineExecutableInternalRepresentationsKHR;
  auto forms = list<VkPipelineExecutableInternalRepresentationKHR>(
      driver, call, executable, VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR);
  std::vector<std::string> contents(forms.size());
  for (size_t index = 0; index < forms.size(); ++index) {
    contents[index].resize(forms[index].dataSize);
    forms[index].pData = contents[index].data();
  }
  auto count = static_cast<uint32_t>(forms.size());
  if (count == 0 || call(driver.handle, &executable, &count, forms.data()) < 0) return;
  for (size_t index = 0; index < count; ++index) {
    const bool is_text = forms[index].isText != VK_FALSE;
    const std::string_view content = is_text ? std::string_view(contents[index].c_str()) : contents[index];
    if (!content.empty()) record.code.push_back(driver.session->add_code(forms[index].name, content, !is_text));
  }
}

// A compute pipeline has one executable, or several of which the first is the kernel's own.
void add_driver_view(const Driver& driver, VkPipeline pipeline, spool::Kernel& record) {
  const VkPipelineInfoKHR subject{VK_STRUCTURE_TYPE_PIPELINE_INFO_KHR, nullptr, pipeline};
  const auto executables =
      list<VkPipelineExecutablePropertiesKHR>(driver, driver.vk.GetPipelineExecutablePropertiesKHR, subject,
                                              VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_PROPERTIES_KHR);
  if (executables.empty()) return;
  const VkPipelineExecutableInfoKHR executable{VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, nullptr, pipeline, 0};
  for (const auto& statistic :
       list<VkPipelineExecutableStatisticKHR>(driver, driver.vk.GetPipelineExecutableStatisticsKHR, executable,
                                              VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR)) {
    if (const std::optional<int64_t> value = value_of(statistic)) record.properties.push_back({statistic.name, *value});
  }
  add_representations(driver, executable, record);
}

std::string_view bytes_of(const Module& module) {
  return {reinterpret_cast<const char*>(module.spirv.data()), module.spirv.size() * sizeof(uint32_t)};
}

// "blur" for a module that was compiled from shaders/blur.comp. Empty where it does not say, or says nothing of use.
std::string source_stem(const Module& module) {
  const spirv::Module code(module.spirv);
  for (const spirv::Instruction& at : code.instructions()) {
    if (at.op == spv::OpFunction) break;
    if (at.op != spv::OpSource || code.definition(at[2]).op != spv::OpString) continue;
    std::string stem = code.definition(at[2]).text(0);
    stem.erase(0, stem.find_last_of("/\\") + 1);
    stem = stem.substr(0, stem.find('.'));
    return stem == "stdin" || stem == "shader" || stem.starts_with('<') ? "" : stem;
  }
  return "";
}

}  // namespace

const spirv::Reflection& Kernel::reflection() {
  if (!is_reflected_) {
    const std::scoped_lock lock(mutex_);
    if (!is_reflected_ && module) reflection_ = spirv::reflect(spirv::Module(module->spirv, specialisation), entry);
    is_reflected_ = true;
  }
  return reflection_;
}

const spirv::Accesses& Kernel::accesses() {
  std::call_once(accesses_once_, [this] {
    if (module) accesses_ = spirv::trace_accesses(spirv::Module(module->spirv, specialisation), reflection());
  });
  return accesses_;
}

uint64_t Kernel::code_hash() {
  if (code_hash_ != 0 || !module) return code_hash_;
  const std::string_view code = bytes_of(*module);
  uint64_t hash = hash_of(code.data(), code.size(), hash_of(entry.data(), entry.size()));
  for (const auto& [constant, bytes] : specialisation) hash = hash_of(bytes.data(), bytes.size(), hash + constant);
  return code_hash_ = hash;
}

std::string Kernel::suffix() {
  char digits[16];
  std::snprintf(digits, sizeof digits, "_%08x", static_cast<uint32_t>(code_hash()));
  return digits;
}

std::string Kernel::title() {
  if (std::string given = name.get(); !given.empty()) return given;
  if (!module) return "unknown kernel";
  if (std::string given = module->name.get(); !given.empty()) return entry == "main" ? given : given + ":" + entry;
  const std::string stem = entry == "main" ? source_stem(*module) : entry;
  return (stem.empty() ? kUnnamed : stem) + suffix();
}

// `record` names an unnamed kernel for its caller, and --only takes that name too.
bool Kernel::is_named_by(const spool::Request& request) {
  const auto has_suffix = [&](const std::string& glob) { return glob.ends_with(suffix()); };
  return request.chooses_names({title()}) || std::ranges::any_of(request.only, has_suffix);
}

bool Kernel::is_chosen(const spool::Request& request) {
  if (request.only.empty()) return true;
  const std::scoped_lock lock(mutex_);
  if (!is_chosen_) is_chosen_ = is_named_by(request);
  return *is_chosen_;
}

Id Kernel::id(const Driver& driver) {
  if (id_ != 0) return id_;
  Session& session = *driver.session;
  const spirv::Reflection& known = reflection();
  const auto [x, y, z] = known.workgroup;
  spool::Kernel record{.name = title(), .api = "vulkan", .workgroup = {x, y, z}, .entry = entry};
  for (const spirv::Constant& constant : known.constants) record.constants.push_back({constant.id, constant.bytes});
  for (const spirv::Parameter& parameter : known.parameters)
    record.parameters.push_back({parameter.name, parameter.dtype, parameter.offset, parameter.size});
  if (module) record.code.push_back(session.add_code("spirv", bytes_of(*module), true));
  if (!known.constants.empty())
    record.code.push_back(session.add_code("constants", spirv::describe(known.constants), false));
  if (const uint32_t lanes = subgroup_size != 0 ? subgroup_size : driver.subgroup_size; lanes != 0)
    record.properties.push_back({"subgroup_size", lanes});
  if (subgroup_size != 0 && subgroup_size != driver.subgroup_size)
    record.properties.push_back({"required_subgroup_size", subgroup_size});
  if (!driver.has_robust_images && std::ranges::any_of(known.ports, &spirv::Port::is_image))
    record.properties.push_back({"lacks_robust_image_access", 1});
  if (record.name == kUnnamed + suffix()) record.properties.push_back({"unnamed", 1});
  if (has_statistics) add_driver_view(driver, handle, record);
  {
    // It may have been named since it was recorded.
    const std::scoped_lock lock(mutex_);
    is_chosen_ = is_named_by(session.request);
  }
  return id_ = session.add_numbered(std::move(record));
}

}  // namespace wg::layer
