// The table against ptxas, which is the judge of every expectation here.
#include "engine/ptx/table.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "capture/code/tool.h"
#include "engine/ptx/versions.h"

namespace wg::capture {
namespace {

constexpr int kHeaderLines = 3;

// Each form is a kernel on a line of its own, so that an error's line names it.
std::string module_of(const std::vector<std::string>& forms, int version, const std::string& target) {
  std::string text = fmt::format(".version {}\n.target {}\n.address_size 64\n", format_ptx_version(version), target);
  for (size_t i = 0; i < forms.size(); ++i) {
    const bool is_header = forms[i].starts_with('.');
    text +=
        fmt::format(".entry k{}() {} {{ .reg .pred p<2>; .reg .b16 h<4>; .reg .b32 r<8>; .reg .b64 d<4>; {} {} }}\n", i,
                    is_header ? forms[i] : "", forms[i].find("b128") != std::string::npos ? ".reg .b128 q;" : "",
                    is_header ? "" : forms[i]);
  }
  return text;
}

ToolOutput assemble(const std::string& ptxas, const std::string& module, const PtxTarget& target) {
  // It reads PTX for targets that it no longer compiles for.
  std::string architecture = target.number < 75 ? "75" : target.name.substr(3);
  if (target.number == 101) architecture.replace(0, 3, "110");
  const Scratch scratch;
  return run_tool({{ptxas, "-arch=compute_" + architecture, scratch.write("k.ptx", module)}, scratch.folder()});
}

// A fatal error hides those after it, so the forms that are left are asked about again.
std::vector<std::string> not_refused(const std::string& ptxas, std::vector<std::string> forms, int version,
                                     const PtxTarget& target) {
  while (!forms.empty()) {
    const std::string log = assemble(ptxas, module_of(forms, version, target.name), target).err;
    std::vector<std::string> left;
    for (size_t i = 0; i < forms.size(); ++i) {
      const std::string line = fmt::format("line {}; ", kHeaderLines + i + 1);
      if (log.find(line + "error") == std::string::npos && log.find(line + "fatal") == std::string::npos)
        left.push_back(forms[i]);
    }
    if (left.size() == forms.size()) break;
    forms = left;
  }
  return forms;
}

struct Form {
  std::string text;
  PtxNeed need;
  bool is_lenient = false;

  size_t oldest() const {
    return std::ranges::find(ptx_targets(), need.targets.at(0), &PtxTarget::name) - ptx_targets().begin();
  }
  bool is_stated_for(int version, size_t target) const {
    if (target == oldest()) return version >= need.version_on_oldest_target;
    const bool has_target = ptx_targets()[oldest()].is_plain()
                                ? target > oldest()
                                : std::ranges::count(need.targets, ptx_targets()[target].name) > 0;
    return has_target && version >= need.version;
  }
};

std::vector<Form> read_forms() {
  std::vector<Form> forms;
  std::ifstream file(WG_FIXTURES "/ptx_forms.txt");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('#')) continue;
    const std::string text = line.substr(0, line.find("// lenient"));
    forms.push_back({text, ptx_needs(module_of({text}, 90, "sm_90")).kernels.at(0).need, text != line});
  }
  return forms;
}

// Each form's stated version and the one before it, and every target at the last version.
std::set<std::pair<int, size_t>> edges_of(const std::vector<Form>& forms) {
  std::set<std::pair<int, size_t>> edges;
  const auto& targets = ptx_targets();
  for (size_t target = 0; target < targets.size(); ++target) edges.emplace(ptx_releases().back().version, target);
  for (const Form& form : forms) {
    for (const int version : {form.need.version, form.need.version_on_oldest_target}) {
      const auto stated = std::ranges::find(ptx_releases(), version, &PtxRelease::version);
      size_t target = form.oldest();
      while (!form.is_stated_for(version, target) || targets[target].version > version) ++target;
      edges.emplace(version, target);
      if (stated != ptx_releases().begin() && targets[target].version < version)
        edges.emplace(std::prev(stated)->version, target);
    }
  }
  return edges;
}

TEST(PtxTable, AgreesWithPtxas) {
  const std::optional<std::string> ptxas = find_tool("ptxas");
  if (!ptxas) GTEST_SKIP() << "ptxas is not installed";
  if (assemble(*ptxas, module_of({"ret;"}, 90, "sm_75"), ptx_targets()[0]).status != 0)
    GTEST_SKIP() << "this ptxas does not read PTX 9.0";
  const std::vector<Form> forms = read_forms();
  ASSERT_GE(forms.size(), 150);
  for (const Form& form : forms) ASSERT_THAT(form.need.unknown, testing::IsEmpty()) << form.text;

  for (const auto& [version, index] : edges_of(forms)) {
    const PtxTarget& target = ptx_targets()[index];
    const std::string where = fmt::format("at PTX {} on {}", format_ptx_version(version), target.name);
    std::vector<std::string> accepted;
    std::vector<std::string> refused;
    for (const Form& form : forms) {
      const bool is_stated = form.is_stated_for(version, index);
      if (is_stated || !form.is_lenient) (is_stated ? accepted : refused).push_back(form.text);
    }
    const ToolOutput good = assemble(*ptxas, module_of(accepted, version, target.name), target);
    EXPECT_EQ(good.status, 0) << where << "\n" << good.err;
    EXPECT_THAT(not_refused(*ptxas, refused, version, target), testing::IsEmpty()) << where;
  }
}

}  // namespace
}  // namespace wg::capture
