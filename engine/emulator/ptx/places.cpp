#include "engine/emulator/ptx/places.h"

#include "engine/base/scan.h"
#include "engine/ptx/module.h"

namespace wg::emulator::ptx {
namespace {

constexpr int kDeepestInlining = 64;

bool is_library_path(std::string_view path) {
  using scan::contains;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  const bool is_toolkit = contains(path, "-linux/include/") || contains(path, "/cuda/include/") ||
                          (name.ends_with(".hpp") && (name.starts_with("cuda_") || name.starts_with("sm_")));
  return is_toolkit || contains(path, "site-packages/") || contains(path, "dist-packages/") ||
         path.starts_with("/usr/include/");
}

}  // namespace

uint32_t Places::file_of(int number) {
  const auto path = module_.files.find(number);
  if (path == module_.files.end()) return kNone;
  const auto [known, is_new] = files_.try_emplace(number, builder_.program.files.size());
  if (is_new) builder_.program.files.push_back({path->second});
  return known->second;
}

bool Places::is_library(const PtxLocation& location) const {
  const auto path = module_.files.find(location.file);
  return path != module_.files.end() && is_library_path(path->second);
}

bool Places::is_users(const Place& place) const {
  return place.file != kNone && !is_library_path(builder_.program.files[place.file].name);
}

uint32_t Places::add_call(const std::string& symbol) {
  Program& program = builder_.program;
  const auto caller = static_cast<uint32_t>(program.places.size() - 1);
  program.calls.push_back({plain_name(symbol), caller, program.calls[program.places[caller].call].depth + 1});
  return static_cast<uint32_t>(program.calls.size() - 1);
}

uint32_t Places::inlined_call(uint32_t location, uint32_t call, int depth) {
  const PtxLocation& inlined = module_.locations[location];
  if (inlined.inlined_at == 0 || depth == kDeepestInlining) return call;
  const PtxLocation& site = module_.locations[inlined.inlined_at];
  const uint32_t outer = inlined_call(inlined.inlined_at, call, depth + 1);
  const auto [known, is_new] = inlined_calls_.try_emplace({outer, site.file, site.line, inlined.function});
  if (is_new) {
    builder_.set_place({file_of(site.file), static_cast<uint32_t>(site.line), outer});
    known->second = add_call(inlined.function);
  }
  return known->second;
}

void Places::move_to(const PtxInstruction& instruction, uint32_t call) {
  uint32_t location = instruction.location;
  for (int depth = 0; depth < kDeepestInlining; ++depth) {
    const PtxLocation& inner = module_.locations[location];
    if (inner.inlined_at != 0 && is_library(inner)) location = inner.inlined_at;
  }
  // A kernel that is itself a library's keeps its own lines.
  if (is_library(module_.locations[location])) location = instruction.location;

  const PtxLocation& source = module_.locations[location];
  const Program& program = builder_.program;
  Place place = program.places.back();
  // Unoptimised code calls the headers' functions, where other code inlines them.
  if (call != 0 && is_library(source) && is_users(program.places[program.calls[call].caller])) {
    place = program.places[program.calls[call].caller];
  } else if (source.line > 0) {
    place = {file_of(source.file), static_cast<uint32_t>(source.line), inlined_call(location, call, 0)};
  } else if (place.line == 0) {
    place.call = call;
  }
  place.assembly = instruction.line;
  place.opcode = instruction.form();
  builder_.set_place(std::move(place));
}

}  // namespace wg::emulator::ptx
