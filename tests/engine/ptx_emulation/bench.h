// Runs a PTX kernel on buffers that a test fills, under all of the checks.
#pragma once

#include <cstring>

#include "engine/base/file.h"
#include "engine/emulator/checks/checks.h"
#include "engine/emulator/ptx/lower.h"

namespace wg::emulator {

inline std::string read_file(const std::string& path) { return std::string(as_text(map_file(path).span)); }

struct Bench {
  Launch launch;
  Program program;
  Ending ending;
  std::vector<Finding> findings;

  Bench(const std::string& entry, uint32_t blocks, uint32_t threads)
      : launch{.entry = entry, .grid = {blocks, 1, 1}, .block = {threads, 1, 1}} {}

  template <typename Value>
  void pass(const Value& value) {
    launch.parameters.resize((launch.parameters.size() + alignof(Value) - 1) / alignof(Value) * alignof(Value));
    launch.parameters.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  // Buffers lie end to end, as in a pooled block.
  template <typename Element>
  void pass_buffer(const std::vector<Element>& elements) {
    const auto bytes = std::as_bytes(std::span(elements));
    const uint64_t address =
        launch.bindings.empty() ? kFirstAddress : launch.bindings.back().address + launch.bindings.back().size;
    pass(address);
    launch.bindings.push_back(
        {.address = address, .size = bytes.size(), .parameter_offset = launch.parameters.size() - 8});
    launch.memory.add({address, {bytes.begin(), bytes.end()}});
  }

  template <typename Element>
  std::vector<Element> buffer(size_t index) {
    const Binding& binding = launch.bindings.at(index);
    std::vector<Element> elements(binding.size / sizeof(Element));
    std::memcpy(elements.data(), launch.memory.bytes_at(binding.address, binding.size).data(), binding.size);
    return elements;
  }

  void run(std::string_view ptx) {
    program = lower_ptx(ptx, launch);
    const Checks checks(program);
    Workgroup workgroup(program, launch, checks.observers());
    for (uint32_t block = 0; block < launch.grid[0] && ending.kind == Ending::Kind::Finished; ++block)
      ending = workgroup.run({block, 0, 0});
    findings = checks.findings();
  }

  static constexpr uint64_t kFirstAddress = 0x7fe530800000;
};

}  // namespace wg::emulator
