#include "capture/recorders/vulkan/statistics/blocks.h"

#include <algorithm>
#include <cmath>

namespace wg::layer {
namespace {

using capture::Special;

constexpr uint64_t kSign = uint64_t{1} << 63;

uint64_t joined(const uint32_t (&words)[2]) { return uint64_t{words[0]} << 32 | words[1]; }

// Most blocks have no scale, and ldexp would take most of the time that adding them up does.
double scaled(double sum, int exponent) { return exponent == 0 || sum == 0 ? sum : std::ldexp(sum, exponent); }

// Undoes the shader's key_of().
double value_of(const Element& element, uint64_t key) {
  const uint32_t unused_bits = 64 - 8 * element.bytes;
  if (element.type == ElementType::Unsigned) return static_cast<double>(key >> unused_bits);
  if (element.type == ElementType::Signed) return static_cast<double>(static_cast<int64_t>(key ^ kSign) >> unused_bits);
  const bool is_negative = key < kSign;
  const uint64_t magnitude = (is_negative ? ~key : key) & ~kSign;
  const int fraction_bits = 63 - element.exponent_bits;
  const uint64_t one = uint64_t{1} << fraction_bits;
  const int field = static_cast<int>(magnitude >> fraction_bits);
  const int bias = (1 << (element.exponent_bits - 1)) - 1;
  const auto digits = static_cast<double>(magnitude % one + (field == 0 ? 0 : one));
  return std::ldexp(is_negative ? -digits : digits, std::max(field, 1) - bias - fraction_bits);
}

}  // namespace

Blocks::Blocks(const SummaryPlan& plan, std::span<const std::byte> results)
    : plan_(plan), totals_(reinterpret_cast<const BlockTotals*>(results.data()), plan.block_count()) {
  const std::span<const std::byte> rest = results.subspan(totals_.size_bytes());
  specials_ = {reinterpret_cast<const BlockSpecials*>(rest.data()), rest.size() / sizeof(BlockSpecials)};
}

Stretch Blocks::stretch(size_t block) const {
  const auto begin = static_cast<int64_t>(block * plan_.block_bytes);
  return {begin, std::min<int64_t>(begin + plan_.block_bytes, plan_.size)};
}

BlockSpecials::Kind Blocks::kind(size_t block, size_t kind) const {
  return listed(block).empty() ? BlockSpecials::Kind{} : specials_[block].kinds[kind];
}

std::span<const Blocks::Run> Blocks::listed(size_t block) const {
  if (specials_.empty()) return {};
  return std::span(specials_[block].runs).first(std::min<size_t>(totals_[block].runs, BlockSpecials::kListedRuns));
}

int64_t Blocks::listed_end(size_t block) const {
  const std::span<const Run> runs = listed(block);
  return runs.empty() || runs.size() == totals_[block].runs ? stretch(block).end : runs.back().end;
}

Scattered Blocks::from(size_t block, size_t kind, int64_t begin) const {
  const BlockSpecials::Kind all = this->kind(block, kind);
  Scattered rest{{std::max<int64_t>(all.begin, begin), all.end}, all.bytes, all.begin >= begin};
  for (const Run& run : listed(block)) {
    if (run.kind() != kind) continue;
    rest.bytes -= std::clamp<int64_t>(begin - run.begin, 0, run.end - run.begin);
    if (rest.is_located || run.end <= begin) continue;
    rest.stretch.begin = std::max<int64_t>(run.begin, begin);
    rest.is_located = true;
  }
  return rest;
}

const Element& Blocks::element_at(int64_t offset) const {
  for (const MemberPlan& member : plan_.members) {
    const bool is_inside = offset >= member.offset && offset < member.end;
    if (is_inside && (offset - member.offset) % member.stride < member.bytes()) return float_element(member.type());
  }
  return plan_.members.empty() ? *plan_.element : float_element(plan_.members.front().type());
}

void Blocks::append(std::vector<spool::SpecialRun>& runs, size_t kind, const Scattered& elements) const {
  if (elements.bytes <= 0) return;
  const auto [begin, end] = elements.stretch;
  const Element& element = element_at(elements.is_located ? begin : end - 1);
  const int64_t count = std::max<int64_t>(elements.bytes / element.bytes, 1);
  spool::SpecialRun* last = runs.empty() ? nullptr : &runs.back();
  if (last != nullptr && last->kind == static_cast<Special>(kind) && last->offset + last->size == begin) {
    last->size = end - last->offset;
    last->count += count;
    return;
  }
  runs.push_back(
      {static_cast<Special>(kind), std::string(element.dtype), begin, end - begin, count, elements.is_located});
}

// A capture keeps only the first runs of a kind as they are, so later ones go as one to a block.
void Blocks::add_runs(size_t kind, spool::Summary& summary) const {
  constexpr size_t kExactRuns = 64;
  const size_t first = summary.runs.size();
  for (size_t block = 0; block < count(); ++block) {
    if (totals_[block].runs == 0) continue;
    const bool is_exact = summary.runs.size() - first < kExactRuns;
    for (const Run& run : listed(block)) {
      if (is_exact && run.kind() == kind) append(summary.runs, kind, solid({run.begin, run.end}));
    }
    append(summary.runs, kind, from(block, kind, is_exact ? listed_end(block) : 0));
  }
}

spool::Summary Blocks::summary() const {
  spool::Summary summary{.size = plan_.size};
  uint64_t lowest = UINT64_MAX;
  uint64_t highest = 0;
  uint32_t hash[2] = {};
  bool has_specials = false;
  for (const BlockTotals& totals : totals_) {
    lowest = std::min(lowest, joined(totals.lowest));
    highest = std::max(highest, joined(totals.highest));
    hash[0] += totals.hash[1];
    hash[1] += totals.hash[0];
    summary.sum += scaled(totals.sum, totals.exponent);
    summary.sum_of_squares += scaled(totals.squares, 2 * totals.exponent);
    summary.zero_count += totals.zeros;
    has_specials |= totals.runs != 0;
  }
  summary.hash = joined(hash);
  for (size_t kind = 0; has_specials && kind < BlockSpecials::kKinds; ++kind) add_runs(kind, summary);
  // The statistics of a struct are of its words, all of which are finite.
  for (const spool::SpecialRun& run : summary.runs) {
    if (!plan_.members.empty() || run.kind == Special::NearLimit) continue;
    (run.kind == Special::Nan || run.kind == Special::OddNan ? summary.nan_count : summary.inf_count) += run.count;
  }
  summary.finite_count = plan_.size / plan_.element->bytes - summary.nan_count - summary.inf_count;
  if (summary.finite_count > 0) {
    summary.min = value_of(*plan_.element, lowest);
    summary.max = value_of(*plan_.element, highest);
  }
  return summary;
}

}  // namespace wg::layer
