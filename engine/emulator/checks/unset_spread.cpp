#include "engine/emulator/checks/unset_spread.h"

#include <algorithm>
#include <utility>

namespace wg::emulator {
namespace {

void save_results(const Subgroup& subgroup, const Custom& custom, std::vector<uint64_t>& values) {
  values.clear();
  for (const Operand& result : custom.results)
    values.insert(values.end(), subgroup[result.reg], subgroup[result.reg] + subgroup.size());
}

void restore_results(Subgroup& subgroup, const Custom& custom, const std::vector<uint64_t>& values) {
  for (size_t index = 0; index < custom.results.size(); ++index)
    std::copy_n(&values[index * subgroup.size()], subgroup.size(), subgroup[custom.results[index].reg]);
}

uint64_t whole_elements(const Operand& operand, uint64_t bits) {
  const int width = bits_of(operand.type);
  uint64_t whole = 0;
  for (int index = 0; index < operand.count; ++index) {
    const uint64_t element = low_bits(width) << index * width;
    whole |= (bits & element) != 0 ? element : 0;
  }
  return whole;
}

}  // namespace

void UnsetSpread::start(const Subgroup& subgroup, const Custom& custom) {
  save_results(subgroup, custom, old_results_);
  operands_.clear();
  bytes_.clear();
}

std::vector<UnsetBits> UnsetSpread::finish(Subgroup& subgroup, const Custom& custom, Mask lanes) {
  std::vector<UnsetBits> found;
  if (operands_.empty() && bytes_.empty()) return found;
  // One that counts votes cannot run twice.
  if (std::ranges::any_of(operands_, [](const UnsetBits& one) { return one.operand.type == Type::Bool; })) {
    for (const Operand& result : custom.results)
      for_each_lane(lanes, [&](int lane) { found.push_back({result, lane, ~uint64_t{0}}); });
    return found;
  }
  std::vector<uint64_t> results;
  save_results(subgroup, custom, results);
  restore_results(subgroup, custom, old_results_);
  // All ones are a NaN in every float, which a factor of 0 does not hide.
  std::vector<uint64_t> held_bits;
  for (const auto& [operand, lane, bits] : operands_) {
    uint64_t& value = subgroup[operand.reg][lane];
    const uint64_t changed = whole_elements(operand, bits) & bits;
    held_bits.push_back(std::exchange(value, is_float(operand.type) ? value | changed : value ^ changed));
  }
  std::vector<std::byte> held_bytes;
  for (std::byte* byte : bytes_) held_bytes.push_back(std::exchange(*byte, std::byte{0xff}));
  subgroup.workgroup().run_unobserved(custom, subgroup, lanes);

  for (size_t index = 0; index < custom.results.size(); ++index) {
    const Operand& result = custom.results[index];
    for_each_lane(lanes, [&](int lane) {
      const uint64_t bits =
          whole_elements(result, subgroup[result.reg][lane] ^ results[index * subgroup.size() + lane]);
      if (bits != 0) found.push_back({result, lane, bits});
    });
  }
  // Backwards, since one may be listed twice.
  for (size_t index = bytes_.size(); index-- > 0;) *bytes_[index] = held_bytes[index];
  for (size_t index = operands_.size(); index-- > 0;)
    subgroup[operands_[index].operand.reg][operands_[index].lane] = held_bits[index];
  restore_results(subgroup, custom, results);
  return found;
}

}  // namespace wg::emulator
