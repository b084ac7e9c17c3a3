#include "capture/recorders/vulkan/statistics/plan.h"

#include <algorithm>

namespace wg::layer {
namespace {

using enum ElementType;

// The floats come first, in the order of their types.
constexpr Element kElements[] = {{"f64", F64, 8, 11},  {"f32", F32, 4, 8},       {"f16", F16, 2, 5},
                                 {"bf16", BF16, 2, 8}, {"f8e4m3", F8E4M3, 1, 4}, {"f8e5m2", F8E5M2, 1, 5},
                                 {"i64", Signed, 8},   {"i32", Signed, 4},       {"i16", Signed, 2},
                                 {"i8", Signed, 1},    {"u64", Unsigned, 8},     {"u32", Unsigned, 4},
                                 {"u16", Unsigned, 2}, {"u8", Unsigned, 1}};

constexpr int64_t kMostBytes = int64_t{1} << 31;  // The shader counts bytes in 32 bits.

const Element* find_element(std::string_view dtype) {
  const auto* found = std::ranges::find(kElements, dtype, &Element::dtype);
  return found == std::end(kElements) ? nullptr : found;
}

// Small blocks show more exactly what changed, and many fill the device, but each one's results cross the bus.
uint32_t block_bytes_for(int64_t size) {
  constexpr int64_t kStepBytes = 4096;
  constexpr int64_t kUsualBytes = int64_t{64} << 10;
  constexpr int64_t kFewBlocks = 64;
  constexpr int64_t kMostBlocks = 1024;
  const int64_t least = std::max(std::min(size / kFewBlocks, kUsualBytes), (size + kMostBlocks - 1) / kMostBlocks);
  return (least + kStepBytes - 1) / kStepBytes * kStepBytes;
}

bool add_member(const spool::FloatMember& member, SummaryPlan& plan) {
  const Element* element = find_element(member.dtype);
  if (element == nullptr || !element->is_float() || plan.members.size() == SummaryPlan::kMostMembers) return false;
  if (member.offset >= plan.size) return true;
  constexpr int64_t kMostMemberBytes = int64_t{1} << (32 - MemberPlan::kTypeBits);
  const int64_t bytes = std::min<int64_t>(member.width, plan.size) * element->bytes;
  const int64_t stride = member.stride == 0 ? bytes : member.stride;
  const bool is_aligned = member.offset % element->bytes == 0 && stride % element->bytes == 0;
  if (!is_aligned || member.offset < 0 || bytes < 1 || bytes >= kMostMemberBytes || stride < bytes ||
      stride > kMostBytes)
    return false;
  const int64_t repeats = member.stride == 0 ? 1 : member.count == 0 ? plan.size : std::min(member.count, kMostBytes);
  const int64_t end = std::min<int64_t>(member.offset + repeats * stride, plan.size);
  plan.members.push_back(
      {static_cast<uint32_t>(member.offset), static_cast<uint32_t>(end), static_cast<uint32_t>(stride),
       static_cast<uint32_t>(bytes) << MemberPlan::kTypeBits | static_cast<uint32_t>(element->type)});
  plan.unit_bytes = std::min(plan.unit_bytes, element->bytes);
  return true;
}

}  // namespace

const Element& float_element(ElementType type) { return kElements[static_cast<size_t>(type)]; }

int64_t SummaryPlan::result_bytes() const {
  const bool has_floats = element->is_float() || !members.empty();
  return block_count() * static_cast<int64_t>(sizeof(BlockTotals) + (has_floats ? sizeof(BlockSpecials) : 0));
}

std::optional<SummaryPlan> plan_summary(const spool::SlotValues& slot, int64_t size) {
  const bool is_plain = !slot.dtype.empty() && slot.members.empty();
  const Element* element = find_element(is_plain ? std::string_view(slot.dtype) : "u32");
  if (element == nullptr || size < element->bytes || size > kMostBytes) return std::nullopt;
  SummaryPlan plan{.element = element,
                   .size = static_cast<uint32_t>(size - size % element->bytes),
                   .block_bytes = block_bytes_for(size - size % element->bytes),
                   .unit_bytes = element->bytes};
  // Magnitudes show a guess to be wrong, and only plain arrays get them here.
  const bool needs_magnitudes = slot.type_source == spool::TypeSource::Guessed && slot.use.writes != spool::Access::No;
  plan.counts_magnitudes = needs_magnitudes && element->is_float();
  if (!is_plain && (plan.size != size || (needs_magnitudes && !slot.members.empty()))) return std::nullopt;
  for (const spool::FloatMember& member : slot.members) {
    if (!add_member(member, plan)) return std::nullopt;
  }
  return plan;
}

}  // namespace wg::layer
