#include "capture/recorders/cuda/xla_payloads.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <array>
#include <atomic>
#include <optional>
#include <span>

#include "capture/recorders/cuda/ranges.h"
#include "capture/recorders/frameworks/library.h"

namespace wg::cuda_recorder {
namespace {

// The extension's interface, as far as it is used. Older toolkits lack its header, nvToolsExtPayload.h.
constexpr uint16_t kPayloadModule = 2;
constexpr int32_t kPayloadTypeExtended = static_cast<int32_t>(0xDFBD0009);
constexpr uint64_t kRegisteredString = 80;
constexpr size_t kRegisterSchemaSlot = 0;
constexpr size_t kPushSlot = 3;
constexpr size_t kPopSlot = 4;
constexpr uint64_t kFirstSchemaId = uint64_t{1} << 32;

struct ExtensionSegment {
  size_t id;
  size_t slot_count;
  intptr_t* slots;
};

struct Extension {
  uint16_t version, size, module, compatibility;
  size_t segment_count;
  ExtensionSegment* segments;
};

struct SchemaEntry {
  uint64_t flags, type;
  const char *name, *description;
  uint64_t array_detail, offset;
  const void *semantics, *reserved;
};

struct Schema {
  uint64_t field_mask;
  const char* name;
  uint64_t type, flags;
  const SchemaEntry* entries;
  size_t entry_count;
};

struct Payload {
  uint64_t schema_id;
  size_t size;
  const void* bytes;
};

// Where one of XLA's schemas keeps its texts.
struct Offsets {
  std::optional<uint64_t> hlo;
  std::optional<uint64_t> called_hlo;
  std::optional<uint64_t> source_locations;
};
std::array<Offsets, 64> known_schemas;
std::atomic<size_t> schema_count = 0;

uint64_t register_schema(nvtxDomainHandle_t /*domain*/, const Schema* schema) {
  constexpr uint64_t kHasName = 1 << 1;
  if (schema == nullptr || (schema->field_mask & kHasName) == 0 || schema->name == nullptr ||
      !std::string_view(schema->name).starts_with("Xla"))
    return 0;
  const size_t place = schema_count++;
  if (place >= known_schemas.size()) return 0;
  for (const SchemaEntry& entry : std::span(schema->entries, schema->entry_count)) {
    const std::string_view name = entry.type == kRegisteredString && entry.name != nullptr ? entry.name : "";
    if (name == "HLO") known_schemas[place].hlo = entry.offset;
    if (name == "Called HLO") known_schemas[place].called_hlo = entry.offset;
    if (name == "Source locations" || name == "Common source locations")
      known_schemas[place].source_locations = entry.offset;
  }
  return kFirstSchemaId + place;
}

}  // namespace

frameworks::XlaPayload xla_payload_of(const nvtxEventAttributes_t* event) {
  if (event == nullptr || event->payloadType != kPayloadTypeExtended || event->payload.ullValue == 0) return {};
  const auto& payload = *reinterpret_cast<const Payload*>(event->payload.ullValue);
  if (payload.schema_id - kFirstSchemaId >= known_schemas.size()) return {};
  // The handle of a registered string is its text.
  const auto text_at = [&](std::optional<uint64_t> offset) {
    const bool is_inside = offset && *offset + sizeof(const char*) <= payload.size;
    return is_inside ? frameworks::field_at<const char*>(payload.bytes, *offset) : nullptr;
  };
  const Offsets& offsets = known_schemas[payload.schema_id - kFirstSchemaId];
  return {text_at(offsets.hlo), text_at(offsets.called_hlo), text_at(offsets.source_locations)};
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtxExtension(void* module_info) {
  const auto& extension = *static_cast<const Extension*>(module_info);
  if (extension.module != kPayloadModule || extension.segment_count == 0) return 0;
  const ExtensionSegment& segment = extension.segments[0];
  segment.slots[kRegisterSchemaSlot] = reinterpret_cast<intptr_t>(&register_schema);
  if (segment.slot_count > kPopSlot) {
    segment.slots[kPushSlot] = reinterpret_cast<intptr_t>(&push_range_with_payload);
    segment.slots[kPopSlot] = reinterpret_cast<intptr_t>(&pop_range_with_payload);
  }
  return 1;
}

}  // namespace wg::cuda_recorder
