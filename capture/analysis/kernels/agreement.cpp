#include "capture/analysis/kernels/agreement.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "capture/analysis/kernels/captured_memory.h"
#include "engine/base/error.h"
#include "engine/emulator/spirv/texels.h"
#include "engine/emulator/workgroup.h"

namespace wg::capture {
namespace {

using emulator::Type;
using Verdict = Agreement::Verdict;

// A GPU's exp, sin and the like are approximate, and it may fuse and reorder what the emulator does not.
double tolerance_of(DType dtype) {
  switch (dtype) {
    case DType::F64: return 1e-10;
    case DType::F32: return 1e-4;
    case DType::F16: return 2e-3;
    case DType::BF16: return 2e-2;
    default: return 1e-1;
  }
}

// That of the narrowest type that it rounds to.
double tolerance_of(const emulator::Program& program) {
  double tolerance = 0;
  for (const emulator::Instruction& at : program.instructions) {
    if (at.op == emulator::Op::Load || at.op == emulator::Op::Move) continue;
    if (const std::optional<DType> dtype = float_dtype(at.type == Type::TF32 ? Type::F16 : at.type))
      tolerance = std::max(tolerance, tolerance_of(*dtype));
  }
  return tolerance;
}

// A float can be stored as an integer, and each processor has its own bits for the NaN that it makes.
bool is_usual_nan(DType dtype, const std::byte* bytes) {
  if (dtype != DType::U32 && dtype != DType::I32) return false;
  const auto bits = static_cast<uint32_t>(load_integer(dtype, bytes, 0));
  return bits == 0x7fffffff || bits == 0x7fc00000 || bits == 0xffc00000;
}

// Its integers are rounded from floats.
bool has_normalised_texels(const emulator::Binding& binding) {
  const std::optional<emulator::TexelFormat> format =
      binding.image ? emulator::texel_format(binding.image->format) : std::nullopt;
  return format && format->is_normalised() && !format->is_packed;
}

class SlotComparison {
 public:
  explicit SlotComparison(bool is_normalised) : is_normalised_(is_normalised) {}

  void add(DType dtype, const std::byte* emulated, const std::byte* captured, uint64_t offset) {
    ++elements;
    const bool is_same = std::memcmp(emulated, captured, size_in_bytes(dtype, 1)) == 0;
    const double actual = load_real(dtype, emulated, 0);
    const double expected = load_real(dtype, captured, 0);
    const bool is_real = is_float(dtype) || is_normalised_;
    if (is_real && std::isfinite(expected)) norm_ += static_cast<long double>(expected) * expected;
    if (is_same || (std::isnan(actual) && std::isnan(expected))) return;
    if (is_usual_nan(dtype, emulated) && is_usual_nan(dtype, captured)) return;
    const bool is_rounding = is_real && std::isfinite(actual) && std::isfinite(expected);
    const double gap = is_rounding ? std::abs(actual - expected) : INFINITY;
    distance_ += static_cast<long double>(gap) * gap;
    if (is_rounding) tolerance = std::max(tolerance, is_normalised_ ? kTexelTolerance : tolerance_of(dtype));
    if (gap > worst_gap_)
      worst = fmt::format("at byte {} it gives {:.9g}, and the device gave {:.9g}", offset, actual, expected);
    worst_gap_ = std::max(worst_gap_, gap);
  }

  double error() const { return static_cast<double>(std::sqrt(norm_ == 0 ? distance_ : distance_ / norm_)); }

  int64_t elements = 0;
  double tolerance = 0;
  std::string worst;  // Empty where all are the same.

 private:
  static constexpr double kTexelTolerance = 1e-2;

  bool is_normalised_;
  long double distance_ = 0;
  long double norm_ = 0;
  double worst_gap_ = -1;
};

// What was not written can be compared only if it was there from the start.
bool is_all_known(const CapturedLaunch::Slot& slot, bool is_whole) {
  return is_whole && slot.before && slot.before->has_bytes;
}

SlotComparison compare_slot(CapturedLaunch& captured, const WriteLog& log, size_t index,
                            std::span<const std::byte> expected, bool is_whole) {
  const std::span<const uint8_t> marks = log.marks(index);
  const bool takes_all = is_all_known(captured.slots[index], is_whole);
  const emulator::Binding& binding = captured.launch.bindings[index];
  SlotComparison comparison(has_normalised_texels(binding));
  const std::span<const std::byte> actual =
      captured.launch.memory.bytes_at(binding.address, std::min(expected.size(), binding.size));
  const uint64_t end = takes_all ? actual.size() : std::min(actual.size(), marks.size());
  for (uint64_t offset = 0, size = 0; offset < end; offset += size) {
    const DType dtype = log.type_at(index, offset);
    size = size_in_bytes(dtype, 1);
    if (offset + size > actual.size()) break;
    const uint8_t mark = offset < marks.size() ? marks[offset] : uint8_t{WriteLog::kUnwritten};
    const bool is_stray =
        mark == WriteLog::kUnwritten && takes_all && std::memcmp(&actual[offset], &expected[offset], size) != 0;
    if (mark >= WriteLog::kStore || (mark == WriteLog::kAtomic && is_whole) || is_stray)
      comparison.add(dtype, &actual[offset], &expected[offset], offset);
  }
  return comparison;
}

}  // namespace

std::string_view name_of(Verdict verdict) {
  constexpr std::string_view kNames[] = {"not_compared", "identical", "within_rounding", "differs"};
  return kNames[static_cast<int>(verdict)];
}

std::optional<DType> float_dtype(Type type) {
  return emulator::is_float(type) ? parse_dtype(emulator::name_of(type == Type::TF32 ? Type::F32 : type))
                                  : std::nullopt;
}

void WriteLog::access(emulator::Subgroup& /*subgroup*/, const emulator::Access& access) {
  if (access.kind == emulator::Access::Kind::Read || access.space != emulator::Space::Global) return;
  const emulator::Instruction& at = captured_.program.instructions[access.pc];
  const bool stores_floats = at.op == emulator::Op::Store && emulator::is_float(at.type);
  const uint8_t store_mark = kStore + (stores_floats ? emulator::mode_of(at.type) : 0);
  const uint8_t mark = access.kind == emulator::Access::Kind::Atomic ? uint8_t{kAtomic} : store_mark;
  for (size_t slot = 0; slot < marks_.size(); ++slot) {
    const emulator::Binding& binding = captured_.launch.bindings[slot];
    if (!captured_.slots[slot].binding.written) continue;
    emulator::for_each_lane(access.lanes & ~access.outside, [&](int lane) {
      const uint64_t offset = access.addresses[lane] - binding.address;
      if (offset >= binding.size) return;
      if (offset + access.size > marks_[slot].size()) marks_[slot].resize(offset + access.size);
      std::fill_n(&marks_[slot][offset], access.size, mark);
    });
  }
}

DType WriteLog::type_at(size_t slot, uint64_t offset) const {
  const uint8_t mark = offset < marks_[slot].size() ? marks_[slot][offset] : uint8_t{kUnwritten};
  const std::optional<Value>& after = captured_.slots[slot].after;
  const DType declared = after && bits_of(after->dtype) >= 8 ? after->dtype : DType::U8;
  if (mark > kStore) return float_dtype(static_cast<Type>(mark - kStore)).value_or(declared);
  return offset % size_in_bytes(declared, 1) == 0 ? declared : DType::U8;
}

double distance_between(CapturedLaunch& first, const WriteLog& log, CapturedLaunch& second) {
  double distance = 0;
  for (size_t index = 0; index < first.slots.size(); ++index) {
    const auto bytes = second.launch.memory.bytes_at(second.launch.bindings[index].address, log.marks(index).size());
    distance = std::max(distance, compare_slot(first, log, index, bytes, false).error());
  }
  return distance;
}

Agreement compare_outputs(const Reader& reader, CapturedLaunch& captured, const WriteLog& log, bool is_whole) {
  Agreement agreement;
  const double least_tolerance = tolerance_of(captured.program);
  for (size_t index = 0; index < captured.slots.size(); ++index) {
    const CapturedLaunch::Slot& kept = captured.slots[index];
    const bool is_written = !log.marks(index).empty() || (is_all_known(kept, is_whole) && kept.binding.written);
    if (!kept.after || !kept.after->has_bytes || !is_written) continue;
    const SlotComparison slot =
        compare_slot(captured, log, index, read_in_memory_order(reader, *kept.after, kept.order), is_whole);
    if (slot.elements == 0) continue;
    Verdict verdict =
        slot.error() <= std::max(slot.tolerance, least_tolerance) ? Verdict::WithinRounding : Verdict::Differs;
    if (slot.worst.empty()) verdict = Verdict::Identical;
    if (verdict == Verdict::Differs && agreement.detail.empty())
      agreement.detail = fmt::format("in {}, {}", captured.launch.bindings[index].name, slot.worst);
    agreement.verdict = std::max(agreement.verdict, verdict);
    agreement.elements += slot.elements;
    agreement.error = std::max(agreement.error, slot.error());
  }
  return agreement;
}

}  // namespace wg::capture
