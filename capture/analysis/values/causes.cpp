#include "capture/analysis/values/causes.h"

#include <cstring>

namespace wg::capture {
namespace {

bool has_any(const std::vector<SlotRuns>& list, Special kind) {
  return std::ranges::count(list, kind, &SlotRuns::kind) > 0;
}

// A fill kernel takes its value as an argument. Parts of an address can look like a 16-bit infinity.
bool has_infinity(const std::string& arguments, DType dtype, Special kind) {
  const auto word_at = [&](size_t offset, size_t size) {
    uint64_t word = 0;
    if (offset % size == 0 && offset + size <= arguments.size()) std::memcpy(&word, &arguments[offset], size);
    return word;
  };
  for (size_t offset = 0; offset < arguments.size(); offset += 2) {
    if (looks_like_address(word_at(offset / 8 * 8, 8))) continue;
    const auto holds = [&](size_t size, uint64_t bits) {
      return word_at(offset, size) == (bits | uint64_t{kind == Special::NegativeInf} << (8 * size - 1));
    };
    if (holds(8, 0x7ff0000000000000) || holds(4, 0x7f800000) || (dtype == DType::F16 && holds(2, 0x7c00)) ||
        (dtype == DType::BF16 && holds(2, 0x7f80)))
      return true;
  }
  return false;
}

bool reads_floats(const PassFacts& pass) {
  return std::ranges::any_of(pass.slots, [](const SlotFacts& slot) {
    return slot.use.reads != Access::No && (!slot.before || is_float(slot.before->value.dtype));
  });
}

// A mask that is handed on keeps its count, or is repeated, or keeps its share of the elements.
bool can_be_handed_on(const SlotRuns& mask, const SlotRuns& written) {
  return written.count() <= mask.count() || (mask.count() > 1 && written.count() % mask.count() == 0) ||
         share_of_slot(written) <= 2 * share_of_slot(mask) || mask.slot->is_extent_guess;
}

// Whether it is known to hold other floats than a mask does: 0 and 1, or 0 and the lowest.
bool holds_numbers(const SlotFacts& slot) {
  if (slot.use.reads == Access::No || !slot.before || !is_float(slot.before->value.dtype)) return false;
  const Value& value = slot.before->value;
  if (value.stats.max == 0 && value.stats.min == -largest_of(value.dtype)) return false;
  const auto count = static_cast<double>(element_count(value.shape));
  const double ones = count - static_cast<double>(value.stats.zero_count);
  return value.stats.min < 0 || value.stats.max > 1 || std::abs(value.stats.mean * count - ones) > 1e-4 * count;
}

// Whether each input that holds NaNs or infinities is laid out as the output is, and has them all elsewhere.
bool lies_apart_from_inputs(const PassFacts& pass, const SlotRuns& written) {
  const TensorView& output = *written.slot->view;
  return std::ranges::all_of(pass.slots, [&](const SlotFacts& slot) {
    if (slot.use.reads == Access::No) return true;
    const bool is_alike = slot.view->shape == output.shape && slot.view->strides == output.strides;
    return std::ranges::all_of(slot.before->runs, [&](const SpecialRun& given) {
      const auto is_apart = [&](const SpecialRun& run) {
        return run.end() / run.width() <= given.offset / given.width() ||
               given.end() / given.width() <= run.offset / run.width();
      };
      return given.kind == Special::NearLimit || (is_alike && std::ranges::all_of(written.runs, is_apart));
    });
  });
}

}  // namespace

double share_of_slot(const SlotRuns& runs) {
  return static_cast<double>(runs.count() * runs.first().width()) /
         static_cast<double>(runs.slot->before ? runs.slot->before->value.size() : runs.slot->binding.size);
}

bool has_cause(const std::vector<SlotRuns>& inputs, Special output) {
  return std::ranges::any_of(inputs, [&](const SlotRuns& input) { return can_cause(input.kind, output); });
}

bool reaches_limit(const SlotFacts& slot) {
  const std::vector<SpecialRun>& runs = slot.changes.empty() ? slot.after->runs : slot.changed_runs;
  if (std::ranges::count(runs, Special::NearLimit, &SpecialRun::kind) > 0) return true;
  const Value& value = slot.after->value;
  if (!is_float(value.dtype) || (value.dtype == DType::F16 && slot.is_compared) || slot.is_extent_guess) return false;
  const double magnitude = std::max(-value.stats.min, value.stats.max);
  return magnitude > largest_of(value.dtype) / 2 && magnitude < largest_of(value.dtype);
}

bool Explainer::only_moves(const SlotFacts& slot) const {
  const auto is_no_wider = [&](const SlotFacts& other) {
    return other.view && slot.view &&
           (other.view->dtype == slot.view->dtype || bits_of(other.view->dtype) < bits_of(slot.view->dtype));
  };
  return role_.only_moves || (slot.use.has_traced_stores && slot.use.only_copies) ||
         (role_.is_cast && std::ranges::all_of(pass_.slots, is_no_wider));
}

Explanation Explainer::explain(const SlotRuns& written) const {
  const CodeUse& use = written.slot->use;
  if (has_cause(flow_.faulty_inputs, written.kind)) return Explanation::EarlierFault;
  if (written.kind == Special::NegativeInf) return explain_negative_infinity(written);
  if (has_cause(flow_.unexplained_inputs, written.kind)) return Explanation::UnexplainedInput;
  if (written.kind == Special::Nan) return Explanation::Itself;
  if (has_any(flow_.intended_inputs, Special::Inf))
    return only_moves(*written.slot) ? Explanation::Mask : explain_beside_masks(written);
  // With no input and no argument to copy them from, they are a constant of the code.
  const bool holds_constant =
      use.stores_inf ||
      (!reads_floats(pass_) && !has_infinity(pass_.argument_bytes, written.first().dtype, written.kind));
  const bool is_constant = role_.only_moves || (only_moves(*written.slot) && holds_constant);
  return is_constant ? Explanation::Sentinel : Explanation::Itself;
}

Explanation Explainer::explain_negative_infinity(const SlotRuns& written) const {
  const SlotFacts& slot = *written.slot;
  if (only_moves(slot)) return Explanation::Mask;
  // Beside a constant, the arithmetic may still overflow.
  const bool has_constant = (slot.use.has_traced_stores && slot.use.stores_negative_inf) ||
                            has_infinity(pass_.argument_bytes, written.first().dtype, written.kind);
  const TensorStats& stats = slot.after->value.stats;
  const bool is_fill = !reads_floats(pass_) && !(stats.min < 0) && !(stats.max > 0);
  if (has_constant) return is_fill ? Explanation::Mask : Explanation::MaskOrOverflow;
  if (!flow_.intended_inputs.empty()) return explain_beside_masks(written);
  if (has_cause(flow_.unexplained_inputs, written.kind)) return Explanation::UnexplainedInput;
  return explain_computed_negative_infinity(written);
}

// Masks are also made by log(0), and by narrowing the lowest fp32.
Explanation Explainer::explain_computed_negative_infinity(const SlotRuns& written) const {
  const SlotFacts& slot = *written.slot;
  if (reaches_limit(slot)) return Explanation::Itself;
  const TensorStats& stats = slot.after->value.stats;
  const bool is_rest_zero = stats.min == 0 && stats.max == 0;
  if (is_rest_zero && std::ranges::none_of(pass_.slots, holds_numbers)) return Explanation::Mask;
  // Unread code or inputs may hold a mask.
  const bool may_hide_source = (slot.is_compared && !slot.use.has_traced_stores) || flow_.has_unsearched_input ||
                               !pass_.unseen.empty() || has_any(flow_.stale_inputs, Special::NegativeInf);
  const bool is_widespread = slot.is_compared && written.count() >= std::max<int64_t>(pass_.invocations / 16, 4);
  return may_hide_source || is_rest_zero || (is_widespread && slot.use.stores_nan) ? Explanation::MaskOrOverflow
                                                                                   : Explanation::Itself;
}

// The pass reads infinities that are no known fault.
Explanation Explainer::explain_beside_masks(const SlotRuns& written) const {
  const bool is_near_limit = reaches_limit(*written.slot);
  const auto fits = [&](const SlotRuns& mask) { return can_be_handed_on(mask, written); };
  if (std::ranges::none_of(flow_.intended_inputs, fits))
    return is_near_limit ? Explanation::Itself : Explanation::MaskOrOverflow;
  // What a pass finds in its own output may be its own work, from the last turn of a loop.
  const auto is_own_work = [&](const SlotRuns& mask) {
    const Binding& input = mask.slot->binding;
    const Binding& output = written.slot->binding;
    return input.buffer == output.buffer && input.offset == output.offset && !mask.slot->is_extent_guess &&
           !origins_.any(input, mask.first(), Provenance::Kind::OnPurpose);
  };
  return is_near_limit || std::ranges::all_of(flow_.intended_inputs, is_own_work) ? Explanation::MaskOrOverflow
                                                                                  : Explanation::Mask;
}

std::optional<int64_t> Explainer::count_excess(const SlotRuns& written) const {
  const auto is_measured_whole = [](const SlotFacts& slot) {
    return slot.view && slot.view->extent_source == Certainty::Stated && slot.unread.empty() &&
           (slot.use.reads == Access::No || slot.before);
  };
  if (!role_.is_elementwise || !pass_.unseen.empty() || !std::ranges::all_of(pass_.slots, is_measured_whole))
    return std::nullopt;
  const int64_t elements = written.slot->view->stored_count();
  int64_t explained = 0;
  for (const SlotFacts& slot : pass_.slots) {
    if (slot.use.reads == Access::No) continue;
    // A smaller input is broadcast.
    int64_t repeats = divide_up(elements, std::max<int64_t>(slot.view->stored_count(), 1));
    if (repeats > 1 && role_.is_fused_elementwise) repeats *= 2;
    const TensorStats& stats = slot.before->value.stats;
    explained += repeats * (stats.inf_count + (written.kind == Special::Nan ? stats.nan_count : 0));
  }
  if (explained == 0) return 0;
  return lies_apart_from_inputs(pass_, written) ? written.count() : std::max<int64_t>(written.count() - explained, 0);
}

uint64_t Explainer::key_of_inputs(const SlotRuns& written) const {
  constexpr uint64_t kPrime = 1'000'003;
  uint64_t key = static_cast<uint64_t>(written.slot->binding.size) * kPrime + static_cast<uint64_t>(written.kind);
  for (const std::vector<SlotRuns>* inputs :
       {&flow_.faulty_inputs, &flow_.intended_inputs, &flow_.unexplained_inputs}) {
    for (const SlotRuns& input : *inputs) {
      for (const SpecialRun& run : input.runs) {
        for (const int64_t part : {input.slot->binding.slot, run.offset, run.size, run.count})
          key = key * kPrime + static_cast<uint64_t>(part);
      }
    }
  }
  return key;
}

std::string Explainer::describe(const SlotRuns& written) const {
  const CodeUse& use = written.slot->use;
  std::string detail = written.is_rewritten && written.slot->is_compared
                           ? "The pass writes again what lay here before it, as a loop does."
                           : "This pass is the writer.";
  if (written.kind == Special::NegativeInf) detail += " The sign is negative.";
  if (has_cause(flow_.stale_inputs, written.kind)) {
    detail += " Its inputs hold NaN or Inf too, in parts that look unused.";
  } else if (!flow_.intended_inputs.empty()) {
    detail += " Its inputs hold the infinities of a mask.";
  } else if (flow_.has_unsearched_input) {
    detail += " Not all of its inputs could be examined.";
  } else {
    detail += " Nothing in its inputs is the cause.";
  }
  if (written.kind == Special::Inf && use.has_traced_stores && use.stores_inf)
    detail += " Its code also holds +Inf as a constant.";
  if (only_moves(*written.slot)) detail += " It only stores constants, arguments or what it loads.";
  return detail;
}

}  // namespace wg::capture
