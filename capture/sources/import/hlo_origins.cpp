#include "capture/sources/import/hlo_origins.h"

#include <fmt/core.h>

#include <algorithm>

#include "capture/sources/import/wire_fields.h"

namespace wg::capture {
namespace {

// The numbers of fields in XLA's hlo.proto and xla_data.proto.
enum HloProtoField : uint64_t { kHloModule = 1 };
enum HloModuleField : uint64_t { kHloComputation = 3, kHloFrameIndex = 17 };
enum HloComputationField : uint64_t { kHloInstruction = 2 };
enum HloInstructionField : uint64_t { kHloName = 1, kHloMetadata = 7 };
enum HloMetadataField : uint64_t { kHloOpName = 2, kHloSourceFile = 3, kHloSourceLine = 4, kHloFrameId = 15 };
enum HloIndexField : uint64_t { kHloFiles = 1, kHloFunctions = 2, kHloLocations = 3, kHloFrames = 4 };
enum HloLocationField : uint64_t { kHloFileId = 1, kHloFunctionId = 2, kHloLine = 3 };
enum HloFrameField : uint64_t { kHloLocationId = 1, kHloCallerId = 2 };

constexpr size_t kLongestHloText = 4096;

std::string as_kernel_name(std::string_view instruction) {
  std::string name(instruction.substr(0, kLongestHloText));
  std::ranges::replace(name, '.', '_');
  std::ranges::replace(name, '-', '_');
  return name;
}

}  // namespace

std::string module_of_op_name(std::string_view op_name) {
  // A fusion may list several.
  op_name = op_name.substr(0, std::min(op_name.find(';'), kLongestHloText));
  // The last part is the primitive, with any parameters in brackets.
  op_name = op_name.substr(0, op_name.find('['));
  std::string path;
  for (size_t end = 0; (end = op_name.find('/')) != std::string_view::npos; op_name.remove_prefix(end + 1)) {
    std::string_view part = op_name.substr(0, end);
    // Transformations wrap a scope's name, and neither a jitted function nor an einsum's formula is a scope.
    if (part.find("jit(") != std::string_view::npos || part.find("->") != std::string_view::npos) continue;
    part.remove_prefix(part.rfind('(') + 1);
    part = part.substr(0, part.find(')'));
    if (!part.empty()) path.append(path.empty() ? "" : ".").append(part);
  }
  return path;
}

void HloOrigins::Program::read() {
  is_read = true;
  for_each_wire_field(wire_field(proto, kHloModule).bytes, [&](const WireField& part) {
    if (part.number != kHloComputation && part.number != kHloFrameIndex) return;
    for_each_wire_field(part.bytes, [&](const WireField& entry) {
      if (part.number == kHloFrameIndex) {
        if (entry.number <= kHloFrames) tables[entry.number].push_back(entry.bytes);
      } else if (entry.number == kHloInstruction) {
        instructions[as_kernel_name(wire_field(entry.bytes, kHloName).bytes)] = entry.bytes;
      }
    });
  });
}

std::string HloOrigins::Program::frames_of(std::string_view metadata) {
  constexpr int kDeepest = 64;
  const auto entry = [&](uint64_t table, const WireField& id) {
    const std::vector<std::string_view>& entries = tables[table];
    return id.bits >= 1 && id.bits <= entries.size() ? entries[id.bits - 1].substr(0, kLongestHloText) : "";
  };
  std::string frames;
  std::string_view frame = entry(kHloFrames, wire_field(metadata, kHloFrameId));
  for (int depth = 0; !frame.empty() && depth < kDeepest; ++depth) {
    const std::string_view location = entry(kHloLocations, wire_field(frame, kHloLocationId));
    frames += fmt::format("{}{}({}): {}", depth > 0 ? ";" : "", entry(kHloFiles, wire_field(location, kHloFileId)),
                          wire_field(location, kHloLine).integer(),
                          entry(kHloFunctions, wire_field(location, kHloFunctionId)));
    frame = entry(kHloFrames, wire_field(frame, kHloCallerId));
  }
  const std::string_view file = wire_field(metadata, kHloSourceFile).bytes.substr(0, kLongestHloText);
  if (frames.empty() && !file.empty()) return fmt::format("{}({}): ", file, wire_field(metadata, kHloSourceLine).bits);
  return frames;
}

HloOrigins::Origin HloOrigins::find(int64_t program_id, std::string_view name) {
  const auto found = programs_.find(program_id);
  if (found == programs_.end()) return {};
  Program& program = found->second;
  if (!program.is_read) program.read();
  const auto instruction = program.instructions.find(as_kernel_name(name));
  if (instruction == program.instructions.end()) return {};
  const std::string_view metadata = wire_field(instruction->second, kHloMetadata).bytes;
  return {std::string(wire_field(instruction->second, kHloName).bytes.substr(0, kLongestHloText)),
          module_of_op_name(wire_field(metadata, kHloOpName).bytes), program.frames_of(metadata)};
}

}  // namespace wg::capture
