#include "capture/recorders/cuda/pointers.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

namespace wg::cuda_recorder {
namespace {

using spool::Access;
using spool::TypeSource;

// A signature that does not count its parameters as the driver does has been misread.
Signature::Parameter stated_type(const Signature& signature, size_t count, size_t index) {
  return signature.parameters.size() == count ? signature.parameters[index] : Signature::Parameter{};
}

// Where the heap, the stacks and the mappings of a process lie, pinned memory among them.
bool may_be_host_address(uint64_t word) { return word >> 44 != 0 && word >> 48 == 0; }

// The layout is not documented. The address is followed by a word with the element type in bits 7 to 10.
std::string tensor_map_dtype(const std::string& arguments, int64_t offset) {
  constexpr std::array<const char*, 16> kTypes{"u8",  "u16", "u32",  "i32", "u64", "i64", "f16", "f32",
                                               "f32", "f64", "bf16", "f32", "f32", "",    "",    ""};
  uint16_t word = 0;
  if (offset < 0 || offset + 10 > std::ssize(arguments)) return "";
  std::memcpy(&word, &arguments[offset + 8], sizeof word);
  const std::string dtype = kTypes[word >> 7 & 15];
  // Floats are often moved as unsigned integers of their width.
  return dtype.starts_with('u') ? "" : dtype;
}

bool is_float(const std::string& dtype) { return dtype.starts_with('f') || dtype == "bf16"; }

std::pair<std::string, TypeSource> choose_dtype(const Signature& signature, const Pointer& pointer,
                                                const sass::SlotUse& use, const std::string& arguments) {
  const std::string& stated = pointer.stated_dtype;
  if (is_float(stated)) return {stated, TypeSource::Stated};
  if (std::string mapped = tensor_map_dtype(arguments, use.tensor_map); !mapped.empty())
    return {mapped, TypeSource::Stated};
  // Floats may be stored through a pointer to integers.
  if (use.is_dtype_sure && is_float(use.dtype)) return {use.dtype, TypeSource::Inferred};
  if (!stated.empty()) return {stated, TypeSource::Stated};
  if (use.dtype == signature.dtype || use.dtype == "u8") return {use.dtype, TypeSource::Inferred};
  // The code does not show how wide an integer is.
  if (use.dtype == "i32") return {signature.dtype == "i64" ? "i64" : "i32", TypeSource::Guessed};
  // Nearly every kernel computes in f32, whatever it stores.
  return {use.dtype.empty() || use.dtype == "f32" ? signature.dtype : use.dtype, TypeSource::Guessed};
}

void limit_sizes(std::vector<Slot>& slots) {
  constexpr int64_t kLeastShare = int64_t{1} << 20;
  std::set<uint64_t> addresses;
  std::vector<Slot*> written_first;
  for (Slot& slot : slots) {
    addresses.insert(slot.pointer.address);
    written_first.push_back(&slot);
  }
  std::stable_partition(written_first.begin(), written_first.end(),
                        [](const Slot* slot) { return slot->values.use.writes != Access::No; });
  int64_t room = spool::Request::kMostPassBytes;
  int64_t slots_left = std::ssize(slots);
  for (Slot* slot : written_first) {
    int64_t extent = slot->pointer.place.size;
    if (const auto next = addresses.upper_bound(slot->pointer.address); next != addresses.end())
      extent = static_cast<int64_t>(std::min<uint64_t>(extent, *next - slot->pointer.address));
    --slots_left;
    const int64_t share = std::max(room / 8 * 8 - slots_left * kLeastShare, kLeastShare / 4);
    slot->binding.size = std::min({extent, spool::Request::kMostBindingBytes, share});
    room -= slot->binding.size;
    if (slot->binding.size < extent)
      slot->values.unread = "it may reach past the " + std::to_string(slot->binding.size >> 10) + " KiB that were read";
  }
}

}  // namespace

std::vector<spool::Parameter> describe_parameters(const Signature& signature, const std::vector<ParameterSpan>& spans) {
  std::vector<spool::Parameter> parameters;
  for (size_t index = 0; index < spans.size(); ++index) {
    const auto [offset, size] = spans[index];
    const Signature::Parameter type = stated_type(signature, spans.size(), index);
    std::string dtype = type.is_pointer ? "pointer" : type.dtype;
    if (dtype.empty() && size % 4 == 0) dtype = size % 8 == 0 ? "pointer" : "i32";
    parameters.push_back(
        {"argument " + std::to_string(index), dtype, static_cast<int64_t>(offset), static_cast<int64_t>(size)});
  }
  return parameters;
}

FoundPointers find_pointers(const Signature& signature, const std::vector<ParameterSpan>& spans,
                            const std::string& bytes, Allocations& allocations) {
  FoundPointers found{.arguments = {bytes}};
  std::map<uint64_t, int> indices;  // by address
  for (size_t index = 0; index < spans.size(); ++index) {
    const auto [offset, size] = spans[index];
    const Signature::Parameter type = stated_type(signature, spans.size(), index);
    for (size_t at = (offset + 7) / 8 * 8; at + 8 <= std::min(offset + size, bytes.size()); at += 8) {
      uint64_t address = 0;
      std::memcpy(&address, &bytes[at], sizeof address);
      const std::optional<Allocations::Place> place = allocations.find(address);
      if (!place) {
        if (may_be_host_address(address))
          found.arguments.slots[static_cast<int64_t>(at)] = sass::Arguments::kForeignAddress;
        continue;
      }
      const auto [known, is_new] = indices.try_emplace(address, indices.size());
      found.arguments.slots[static_cast<int64_t>(at)] = known->second;
      if (!is_new) continue;
      capture::Location location{.kind = capture::Location::Kind::Argument, .number = static_cast<int64_t>(index)};
      if (size != 8) location.offset = static_cast<int64_t>(at - offset);
      found.pointers.push_back({address, *place, location, type.is_pointer ? type.dtype : ""});
    }
  }
  found.arguments.slot_count = found.pointers.size();
  return found;
}

const char* role_of(const spool::CodeUse& use) {
  if (use.writes == Access::No) return "input";
  return use.reads == Access::No ? "output" : "inout";
}

std::vector<Slot> make_slots(const Signature& signature, const FoundPointers& found, const sass::MemoryUse& use) {
  std::vector<Slot> slots;
  for (size_t index = 0; index < found.pointers.size(); ++index) {
    const Pointer& pointer = found.pointers[index];
    const sass::SlotUse& used = use.slots[index];
    const bool is_in_struct = pointer.location.offset != capture::Location::kNone;
    if (is_in_struct && used.reads == Access::No && used.writes == Access::No) continue;
    Slot slot{pointer};
    slot.values.slot = std::ssize(slots);
    std::tie(slot.values.dtype, slot.values.type_source) =
        choose_dtype(signature, pointer, used, found.arguments.bytes);
    slot.values.use = {.reads = used.reads,
                       .writes = used.writes,
                       .has_traced_stores = used.only_copies,
                       .only_copies = used.only_copies};
    slot.values.is_extent_guess = true;
    slot.binding = {.location = pointer.location,
                    .role = role_of(slot.values.use),
                    .buffer = pointer.place.buffer,
                    .offset = pointer.place.offset};
    slots.push_back(std::move(slot));
  }
  limit_sizes(slots);
  return slots;
}

}  // namespace wg::cuda_recorder
