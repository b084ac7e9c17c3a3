#include "capture/code/stall_profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "capture/code/stages.h"
#include "capture/store/source_files.h"
#include "capture/store/stalls.h"
#include "engine/base/scan.h"
#include "engine/base/text.h"
#include "engine/cubin/cubin.h"
#include "engine/cubin/lines.h"
#include "engine/ptx/module.h"

namespace wg::capture {
namespace {

std::string_view content_of(const std::vector<Code>& stages, std::string_view stage) {
  const auto found = std::ranges::find(stages, stage, &Code::stage);
  return found != stages.end() ? std::string_view(found->content) : "";
}

Frame frame_to_show(const Stack& stack, const std::string& source_path) {
  const auto own = std::ranges::find(stack, source_path, &Frame::file);
  return own != stack.end() ? *own : stack.empty() ? Frame() : stack.front();
}

std::vector<StallProfile::Line> lines_of(const StallProfile& profile, std::string_view source) {
  std::vector<std::string_view> texts;
  while (!source.empty()) texts.push_back(scan::trimmed(scan::next_line(source)));
  std::map<std::pair<std::string, int64_t>, StallSum> sums;
  for (const auto& [offset, at] : profile.instructions) {
    if (at.line > 0) sums[{at.file, at.line}].add(at.sum);
  }
  std::vector<StallProfile::Line> lines;
  for (const auto& [place, sum] : sums) {
    const bool has_text = place.first == profile.source_path && place.second <= std::ssize(texts);
    lines.push_back({sum, place.first, place.second, std::string(has_text ? texts[place.second - 1] : "")});
  }
  std::ranges::stable_sort(lines, std::greater(), [](const StallProfile::Line& line) { return line.sum.samples; });
  return lines;
}

// nvdisasm starts an instruction with its offset: "/*00e0*/".
std::map<int, StallSum> stalls_in_sass(const StallProfile& profile, std::string_view sass) {
  std::map<int, StallSum> sums;
  for (int number = 1; !sass.empty(); ++number) {
    const std::string_view line = scan::trimmed(scan::next_line(sass));
    int64_t offset = 0;
    if (!line.starts_with("/*") || std::from_chars(line.begin() + 2, line.end(), offset, 16).ec != std::errc())
      continue;
    if (const auto found = profile.instructions.find(offset); found != profile.instructions.end())
      sums[number] = found->second.sum;
  }
  return sums;
}

}  // namespace

void StallSum::add(const StallSum& more) {
  samples += more.samples;
  for (const auto& [reason, count] : more.reasons) reasons[reason] += count;
}

std::vector<std::pair<std::string, int64_t>> StallSum::ranked_reasons() const {
  std::vector<std::pair<std::string, int64_t>> ranked(reasons.begin(), reasons.end());
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<std::string, int64_t>::second);
  return ranked;
}

std::string StallProfile::share_of(int64_t samples) const {
  return fmt::format("{:.1f}%", 100 * static_cast<double>(samples) / static_cast<double>(total.samples));
}

std::string StallProfile::describe_reasons(const StallSum& sum, size_t most) {
  std::vector<std::string> parts;
  for (const auto& [reason, count] : sum.ranked_reasons()) {
    if (parts.size() < most && 200 * count >= sum.samples)
      parts.push_back(
          fmt::format("{} {:.0f}%", reason, 100 * static_cast<double>(count) / static_cast<double>(sum.samples)));
  }
  return join(parts, ", ");
}

std::shared_ptr<const StallProfile> read_stall_profile(const Reader& reader, Id kernel,
                                                       const std::vector<Code>& stages) {
  const std::string_view cubin = content_of(stages, "cubin");
  const std::vector<Stall> stalls = cubin.empty() ? std::vector<Stall>() : read_stalls(reader, kernel);
  if (stalls.empty()) return nullptr;
  StallProfile profile;
  profile.source_path = source_path(reader, kernel);
  profile.architecture = cubin_architecture(cubin);
  // The cubin counts the lines of its whole module's PTX.
  const CubinLines table =
      is_cut_down(content_of(stages, "ptx")) ? CubinLines() : cubin_lines(cubin, reader.kernel(kernel).entry);
  for (const Stall& stall : stalls) {
    const auto [entry, is_new] = profile.instructions.try_emplace(stall.offset);
    StallProfile::Instruction& instruction = entry->second;
    if (is_new) {
      const Frame frame = frame_to_show(stall.stack != 0 ? reader.stack(stall.stack) : Stack(), profile.source_path);
      const CubinLines::Row* row = table.row_at(stall.offset);
      instruction.file = frame.file;
      instruction.line = frame.line;
      instruction.ptx_line = row != nullptr ? row->ptx_line : 0;
    }
    const StallSum sum{stall.samples, {{stall.reason, stall.samples}}};
    instruction.sum.add(sum);
    profile.total.add(sum);
  }
  profile.lines = lines_of(profile, content_of(stages, "source"));
  return std::make_shared<const StallProfile>(std::move(profile));
}

std::map<int, StallSum> stalls_by_line(const StallProfile& profile, const StageResult& stage) {
  const std::string& name = stage.listing.stage;
  if (stage.failed) return {};
  if (name == "sass" && scan::number_after(stage.target, "sm_") == profile.architecture)
    return stalls_in_sass(profile, stage.listing.text);
  std::map<int, StallSum> sums;
  for (const auto& [offset, at] : profile.instructions) {
    if (name == "source" && at.file == profile.source_path && at.line > 0) sums[static_cast<int>(at.line)].add(at.sum);
    if (name == "ptx" && at.ptx_line > 0) sums[at.ptx_line].add(at.sum);
  }
  return sums;
}

std::string_view meaning_of_stall(std::string_view reason) {
  static const std::map<std::string_view, std::string_view> meanings{
      {"selected", "issuing an instruction"},
      {"not_selected", "ready, while another warp issues"},
      {"long_scoreboard", "waiting for a load from global or local memory"},
      {"short_scoreboard", "waiting for shared memory or a special function"},
      {"wait", "waiting for the result of an earlier instruction"},
      {"barrier", "waiting at a barrier for other warps"},
      {"membar", "waiting at a memory fence"},
      {"math_pipe_throttle", "waiting for a busy arithmetic unit"},
      {"lg_throttle", "waiting for room in the queue of global and local accesses"},
      {"mio_throttle", "waiting for room in the queue of shared memory and special functions"},
      {"tex_throttle", "waiting for room in the queue of texture accesses"},
      {"imc_miss", "waiting for a constant or an argument to be fetched"},
      {"no_instructions", "waiting for its next instruction to be fetched"},
      {"branch_resolving", "waiting for a branch's target"},
      {"dispatch_stall", "held back by the dispatcher"},
      {"drain", "waiting for its stores before it ends"},
      {"gmma", "waiting for a warpgroup's matrix instruction"},
      {"sleeping", "asleep, or blocked at an asynchronous barrier"}};
  const auto found = meanings.find(reason);
  return found != meanings.end() ? found->second : "";
}

}  // namespace wg::capture
