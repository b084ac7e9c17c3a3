#include "capture/analysis/kernels/cuda_launch.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "capture/analysis/kernels/captured_memory.h"
#include "capture/analysis/kernels/ptx_locations.h"
#include "capture/store/addresses.h"
#include "capture/store/fact_reader.h"
#include "capture/store/module_variables.h"
#include "capture/store/source_files.h"
#include "engine/base/error.h"
#include "engine/emulator/ptx/engine_parameters.h"
#include "engine/emulator/ptx/lower.h"

namespace wg::capture {
namespace {

constexpr size_t kPointerBytes = sizeof(uint64_t);

uint64_t word_at(const std::string& bytes, size_t offset) {
  uint64_t word = 0;
  std::memcpy(&word, &bytes[offset], sizeof word);
  return word;
}

uint32_t attribute_or(const Arguments& arguments, const std::string& name, uint32_t usual) {
  const auto found = arguments.attributes.find(name);
  return found == arguments.attributes.end() ? usual : static_cast<uint32_t>(found->second);
}

// A GPU aligns each argument within its constant bank, where they start at a place that depends on its generation. So
// one that is aligned to more than 16 bytes, as a tensor map is, may have other padding before it than the PTX implies.
std::string as_ptx_lays_them_out(const PtxFunction& entry, const std::string& bytes) {
  for (const uint64_t start : {0x380, 0x210, 0x160}) {
    std::string moved;
    uint64_t end = 0;
    for (const PtxVariable& parameter : entry.parameters) {
      const uint64_t offset = round_up(start + end, parameter.alignment) - start;
      end = offset + parameter.bytes();
      if (end > bytes.size()) break;
      moved.resize(parameter.offset);
      moved.append(bytes, offset, parameter.bytes());
    }
    if (end == bytes.size()) return moved;
  }
  return bytes;
}

// A recorded pass runs at its true addresses, so that pointers in structs, tensor maps and buffers need no change.
void place_at_pointers(const Reader& reader, const PtxFunction& entry, CapturedLaunch& captured) {
  for (size_t index = 0; index < captured.slots.size(); ++index) {
    const Binding& stored = captured.slots[index].binding;
    const Location& location = stored.location;
    emulator::Binding& binding = captured.launch.bindings[index];
    const uint64_t start = buffer_address(reader, stored.buffer);
    if (start != 0) binding.address = start + stored.offset;
    if (location.kind != Location::Kind::Argument) continue;
    const bool is_known = location.number >= 0 && location.number < std::ssize(entry.parameters);
    const uint64_t offset =
        is_known ? entry.parameters[location.number].offset + std::max<int64_t>(location.offset, 0) : 0;
    if (!is_known || offset + kPointerBytes > captured.launch.parameters.size())
      throw bad_input("the PTX has no pointer at {}, where the pass had one", describe(location));
    binding.parameter_offset = offset;
    if (start == 0) binding.address = word_at(captured.launch.parameters, offset);
    if (stored.name.empty()) binding.name = describe(location);
  }
}

void mark_guessed_sizes(const Reader& reader, CapturedLaunch& captured) {
  const std::optional<PassFacts> facts = FactReader(reader).facts(captured.pass.id);
  for (emulator::Binding& binding : captured.launch.bindings) {
    const auto is_exact = [&](const SlotFacts& slot) {
      return slot.binding.slot == binding.slot && !slot.is_extent_guess && slot.unread.empty();
    };
    binding.is_size_guessed = !facts || std::ranges::none_of(facts->slots, is_exact);
  }
}

// A pointer that is passed twice has one slot. Accesses through either have its bounds.
void bind_repeated_pointers(emulator::Launch& launch) {
  const std::vector<emulator::Binding> given = launch.bindings;
  for (size_t offset = 0; offset + kPointerBytes <= launch.parameters.size(); offset += kPointerBytes) {
    const auto same = std::ranges::find(given, word_at(launch.parameters, offset), &emulator::Binding::address);
    if (same != given.end() && std::ranges::count(given, offset, &emulator::Binding::parameter_offset) == 0)
      launch.bindings.emplace_back(*same).parameter_offset = offset;
  }
}

void attach_sources(const Reader& reader, const std::vector<Code>& stages, CapturedLaunch& captured) {
  const std::filesystem::path recorded = source_path(reader, captured.kernel.id);
  for (const Code& code : stages) {
    for (emulator::SourceFile& file : captured.program.files) {
      const std::filesystem::path path = file.name;
      if (code.stage == "source" && path.lexically_normal() == recorded.lexically_normal()) file.text = code.content;
      // A model's kernel was never a file.
      if (code.stage == "cuda" && path.filename() == "kernel.cu") file = {path.filename(), code.content};
    }
  }
}

}  // namespace

void load_cuda_launch(const Reader& reader, CapturedLaunch& captured) {
  emulator::Launch& launch = captured.launch;
  if (launch.entry.empty()) launch.entry = captured.kernel.name;
  PtxModule module = read_ptx(captured.code);
  const PtxFunction* entry = module.function(launch.entry);
  if (entry == nullptr) throw bad_input("the PTX has no kernel called '{}'", launch.entry);
  const std::vector<Code> stages = reader.code(captured.kernel.id);
  const auto cubin = std::ranges::find(stages, "cubin", &Code::stage);
  if (cubin != stages.end()) restore_locations(module, captured.code, cubin->content, launch.entry);

  const bool lacks_arguments = launch.parameters.empty();
  if (lacks_arguments &&
      captured.slots.size() + emulator::declared_tensor_maps(module).size() < entry->parameters.size())
    throw bad_input("the capture does not hold the arguments of pass {}; record it with --buffers all",
                    captured.pass.id);
  if (lacks_arguments) {
    emulator::pass_bindings(module, *entry, launch);
  } else {
    launch.parameters = as_ptx_lays_them_out(*entry, launch.parameters);
    place_at_pointers(reader, *entry, captured);
    mark_guessed_sizes(reader, captured);
  }
  load_memory(reader, captured);
  if (!lacks_arguments) bind_repeated_pointers(launch);

  const Arguments arguments = reader.arguments(captured.pass);
  launch.dynamic_shared_bytes = attribute_or(arguments, "dynamic_shared_bytes", 0);
  const emulator::Dim3 cluster{attribute_or(arguments, "cluster_x", 1), attribute_or(arguments, "cluster_y", 1),
                               attribute_or(arguments, "cluster_z", 1)};
  captured.program = emulator::lower_ptx(module, launch, {cluster, module_variables(reader, captured.pass.id)});
  attach_sources(reader, stages, captured);
}

}  // namespace wg::capture
