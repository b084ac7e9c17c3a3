#include "capture/analysis/values/origin.h"
#include "capture/analysis/ranks/inferred_collectives.h"

#include <fmt/format.h>

#include <deque>

#include "capture/analysis/values/coverage.h"
#include "capture/analysis/values/faults.h"
#include "capture/analysis/values/last_writer.h"
#include "capture/analysis/values/operands.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

using Kind = OriginStep::Kind;

// A model's values belong to the passes of one run.
Pass pass_with_values(const Reader& reader, Id pass) {
  const std::vector<Snapshot> snapshots = reader.snapshots(pass);
  return reader.pass(snapshots.empty() ? pass : snapshots[0].pass);
}

const SlotFacts& slot_with_values(const PassFacts& pass, int64_t number) {
  const SlotFacts* slot = find_slot(pass, number);
  if (slot == nullptr && !pass.slots.empty()) throw bad_input("pass {} has no slot {}", pass.pass, number);
  if (slot == nullptr || (!slot->before && !slot->after))
    throw bad_input("no values were kept at slot {} of pass {}: run or record it with --buffers stats or --buffers all",
                    number, pass.pass);
  return *slot;
}

std::string name_of(const Reader& reader, const Binding& binding) {
  return binding.tensor != 0 ? reader.tensor(binding.tensor).name : name_or_place(binding);
}

class OriginFinder {
 public:
  OriginFinder(const Reader& reader, const Progress& progress)
      : reader_(reader), progress_(progress), slots_(reader), sites_(reader), roles_(reader) {}

  ValueOrigin find(const ElementPlace& place) {
    const Pass pass = pass_with_values(reader_, place.pass);
    const PassFacts facts = slots_.of(pass);
    const SlotFacts& slot = slot_with_values(facts, place.slot);
    const bool is_after = slot.after && (place.moment == Moment::After || !slot.before);
    const Contents& contents = is_after ? *slot.after : *slot.before;
    std::optional<int64_t> element = place.element;
    for (const bool is_nan : {true, false}) {
      if (!element) element = first_non_finite(reader_, contents, is_nan, progress_);
    }
    if (!element && contents.runs.empty()) element = 0;
    if (element && (*element < 0 || *element >= element_count(contents.value.shape)))
      throw bad_input("slot {} of pass {} has no element {}", place.slot, place.pass, *element);

    spot_ = spot_of(slot, element, element_value(reader_, contents, element.value_or(0)));
    origin_.index = element ? index_in(slot, *element) : std::nullopt;
    origin_.value = spot_.value.number;
    source_ = slot.binding;
    is_fresh_ = slot.is_fresh && !is_after;
    search_.emplace(reader_, slots_, pass, is_after, progress_);
    while (take_step()) continue;

    origin_.steps.insert(origin_.steps.end(), latest_.begin(), latest_.end());
    for (OriginStep& step : origin_.steps) {
      if (step.kind == Kind::Pass) step.site = sites_.of(step.pass, step.node);
    }
    origin_.summary = summarise();
    return std::move(origin_);
  }

 private:
  // Each of these returns whether there is further to go.
  bool take_step() {
    const Writing writing = is_fresh_ ? Writing{.is_fresh = true} : search_->find(spot_);
    if (writing.transfer) return follow_transfer(*writing.transfer);
    if (writing.pass.id != 0) return follow_pass(writing);
    is_fresh_ = writing.is_fresh;
    if (source_.tensor != 0) return end(ValueOrigin::Cause::Input);
    return end(is_fresh_ || sees_all_writes(reader_) ? ValueOrigin::Cause::Unwritten : ValueOrigin::Cause::Unknown);
  }

  bool follow_transfer(const Transfer& transfer) {
    OriginStep step{.kind = Kind::Copy, .pass = transfer.after_pass, .name = "copy", .value = spot_.value.number};
    if (transfer.is_fill || transfer.from_buffer == 0) {
      step.kind = transfer.is_fill ? Kind::Fill : Kind::FromHost;
      step.name = transfer.is_fill ? "fill" : "copy from the host";
      add(std::move(step));
      return end(transfer.is_fill ? ValueOrigin::Cause::Constant : ValueOrigin::Cause::Host);
    }
    step.name += " from " + reader_.buffer(transfer.from_buffer).name;
    add(std::move(step));
    const int64_t begin = spot_.bytes.begin - transfer.to_offset + transfer.from_offset;
    spot_.bytes = {transfer.from_buffer, begin, begin + 1};
    return true;
  }

  bool follow_pass(const Writing& writing) {
    const SlotFacts& output = *find_slot(writing.facts, writing.slot);
    const PassRole role = roles_.of(writing.pass);
    if (writing.element && output.after && !spot_.value.number)
      spot_.value = element_value(reader_, *output.after, *writing.element);
    const Operand operand = find_operand(reader_, writing.facts, role, output, writing.element, spot_.value, progress_);
    add(describe_writing(writing, output, operand));
    if (operand.slot != nullptr) return go_to(operand);
    if (!spot_.value.is_finite() && go_to_scratch(writing.facts)) return true;
    if (role.is_collective && !spot_.value.is_finite())
      return go_to_peer(writing, role) || end(ValueOrigin::Cause::OtherRank);
    if (!output.after && !output.is_scratch && output.binding.tensor == 0) return end(ValueOrigin::Cause::Unknown);
    const bool only_moves = role.only_moves || (output.use.has_traced_stores && output.use.only_copies);
    const auto is_read = [&](const SlotFacts& slot) { return is_operand(writing.facts, slot); };
    const bool is_constant =
        only_moves && (!spot_.value.is_finite() || std::ranges::none_of(writing.facts.slots, is_read));
    return end(is_constant ? ValueOrigin::Cause::Constant : ValueOrigin::Cause::Computed);
  }

  bool go_to(const Operand& operand) {
    spot_ = spot_of(*operand.slot, operand.element, operand.value);
    source_ = operand.slot->binding;
    is_exact_ = operand.is_exact;
    is_fresh_ = operand.slot->is_fresh;
    return true;
  }

  // An operator's earlier kernel handed the value over in working memory, which has no snapshots.
  bool go_to_scratch(const PassFacts& pass) {
    if (pass.pass == 1) return false;
    const Pass previous = reader_.pass(pass.pass - 1);
    if (previous.scope != reader_.pass(pass.pass).scope) return false;
    const std::vector<Binding> bindings = reader_.bindings(previous);
    const auto slot = std::ranges::find_if(pass.slots, [&](const SlotFacts& one) {
      const auto writes_it = [&](const Binding& binding) {
        return binding.written && range_of(binding).overlaps(range_of(one.binding));
      };
      return one.is_scratch && one.use.reads == Access::Yes && std::ranges::any_of(bindings, writes_it);
    });
    if (slot == pass.slots.end()) return false;
    go_to({&*slot, std::nullopt, spot_.value});
    is_fresh_ = false;
    return true;
  }

  bool go_to_peer(const Writing& writing, const PassRole& role) {
    constexpr int kMostHops = 64;
    if (++hops_ > kMostHops) return false;
    const SlotFacts& output = *find_slot(writing.facts, writing.slot);
    for (const Pass& peer : peer_passes(reader_, writing.pass.id, progress_)) {
      const PassFacts facts = slots_.of(peer);
      const Operand operand = find_operand(reader_, facts, role, output, writing.element, spot_.value, progress_);
      if (operand.slot == nullptr) continue;
      search_.emplace(reader_, slots_, peer, false, progress_);
      return go_to(operand);
    }
    return false;
  }

  bool end(ValueOrigin::Cause cause) {
    origin_.cause = cause;
    return false;
  }

  OriginStep describe_writing(const Writing& writing, const SlotFacts& output, const Operand& operand) const {
    OriginStep step{.pass = writing.pass.id,
                    .name = reader_.launch(writing.pass.launch).name,
                    .slot = writing.slot,
                    .tensor = name_of(reader_, output.binding),
                    .element = writing.element,
                    .index = writing.element ? index_in(output, *writing.element) : std::nullopt,
                    .value = spot_.value.number,
                    .is_exact = is_exact_ && writing.is_sure && spot_.value.is_sure,
                    .node = operand.node};
    for (const SlotFacts& slot : writing.facts.slots) {
      if (!is_operand(writing.facts, slot)) continue;
      step.inputs.push_back({slot.binding.slot, name_of(reader_, slot.binding),
                             slot.before ? std::optional(slot.before->value.stats) : std::nullopt,
                             &slot == operand.slot});
    }
    return step;
  }

  void add(OriginStep step) {
    if (origin_.steps.size() < ValueOrigin::kStepsAtEachEnd) return origin_.steps.push_back(std::move(step));
    latest_.push_back(std::move(step));
    if (latest_.size() <= ValueOrigin::kStepsAtEachEnd) return;
    latest_.pop_front();
    ++origin_.omitted;
  }

  std::string describe_last_pass() const {
    const OriginStep& step = origin_.steps.back();
    const std::string site = describe(step.site);
    return fmt::format("pass {}, {}{}", step.pass, step.node != 0 ? reader_.node(step.node).name : step.name,
                       site.empty() ? "" : " (" + site + ")");
  }

  std::string summarise() const {
    const std::string subject = origin_.steps.empty() ? "it" : "what it comes from";
    const std::string value = format_value(spot_.value.number);
    switch (origin_.cause) {
      case ValueOrigin::Cause::Computed:
        if (spot_.value.is_finite())
          return fmt::format("It is computed by {}, from many elements or from none.", describe_last_pass());
        return fmt::format("The first {} is made by {}.", value, describe_last_pass());
      case ValueOrigin::Cause::Constant:
        if (origin_.steps.back().kind == Kind::Fill) return "It comes from a fill.";
        return fmt::format("It is a constant, stored by {}.", describe_last_pass());
      case ValueOrigin::Cause::Host: return "It was copied from the host.";
      case ValueOrigin::Cause::Input:
        return fmt::format("It comes from the {} '{}', which no pass writes.", reader_.tensor(source_.tensor).kind,
                           reader_.tensor(source_.tensor).name);
      case ValueOrigin::Cause::Unwritten:
        if (is_fresh_) return fmt::format("Nobody wrote {}: the memory is as it was allocated.", subject);
        return fmt::format(
            "Nobody wrote {}, of the passes and copies: it is uninitialised, or the host wrote it in mapped memory.",
            subject);
      case ValueOrigin::Cause::OtherRank:
        return fmt::format("It comes from another rank, through {}.", describe_last_pass());
      case ValueOrigin::Cause::Unknown: break;
    }
    return fmt::format(
        "No pass with snapshots wrote {}. Record from the program's start, without --only or --passes, to go further "
        "back.",
        subject);
  }

  const Reader& reader_;
  const Progress& progress_;
  SlotReader slots_;
  PassSites sites_;
  PassRoles roles_;
  std::optional<WriterSearch> search_;
  ValueOrigin origin_;
  std::deque<OriginStep> latest_;  // Those past the first kStepsAtEachEnd.
  // The element whose writer is sought, and the binding through which it was read.
  Spot spot_;
  Binding source_;
  bool is_exact_ = true;
  bool is_fresh_ = false;
  int hops_ = 0;
};

}  // namespace

std::string_view name_of(OriginStep::Kind kind) {
  constexpr std::array kNames{"pass", "copy", "fill", "host"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string_view name_of(ValueOrigin::Cause cause) {
  constexpr std::array kNames{"computed", "constant", "host", "input", "unwritten", "other_rank", "unknown"};
  return kNames.at(static_cast<size_t>(cause));
}

ValueOrigin find_origin(const Reader& reader, const ElementPlace& place, const Progress& progress) {
  return OriginFinder(reader, progress).find(place);
}

int64_t element_at_index(const Reader& reader, Id pass, int64_t slot, const Shape& index) {
  const PassFacts facts = SlotReader(reader).of(pass_with_values(reader, pass));
  const SlotFacts& found = slot_with_values(facts, slot);
  const Value& value = (found.after ? found.after : found.before)->value;
  const TensorView view = found.view.value_or(TensorView{value.dtype, value.shape, strides_of(value.shape)});
  const bool is_flat = index.size() == 1 && index[0] >= 0 && index[0] < element_count(view.shape);
  const Shape place = is_flat ? unravel(index[0], view.shape) : index;
  const auto is_inside = [](int64_t position, int64_t size) { return position >= 0 && position < size; };
  if (!std::ranges::equal(place, view.shape, is_inside))
    throw bad_input("slot {} of pass {} has the shape {}, and no element {}", slot, pass, format_shape(view.shape),
                    format_index(index));
  return view.element_at(place);
}

std::string format_place(const OriginStep& step) {
  return (step.is_exact ? "" : "~") + (step.index ? format_index(*step.index) : "");
}

std::string format_inputs(const OriginStep& step) {
  constexpr size_t kMostNames = 4;
  const auto followed = std::ranges::find_if(step.inputs, &OriginStep::Input::is_followed);
  if (followed != step.inputs.end()) return followed->name;
  std::vector<std::string> names;
  for (const OriginStep::Input& input : std::span(step.inputs).first(std::min(step.inputs.size(), kMostNames)))
    names.push_back(input.name);
  if (names.size() < step.inputs.size()) names.emplace_back("…");
  return join(names, ", ");
}

std::string format_value(std::optional<double> value) {
  if (!value) return {};
  if (std::isfinite(*value)) return fmt::format("{:.7g}", *value);
  return std::isnan(*value) ? "NaN" : (*value > 0 ? "+Inf" : "-Inf");
}

}  // namespace wg::capture
