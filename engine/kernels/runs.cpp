// The hooks that take several neighbouring elements at once, and their wide accesses.
#include <fmt/core.h>

#include <algorithm>
#include <numbers>

#include "engine/base/text.h"
#include "engine/kernels/hooks.h"
#include "engine/kernels/scalar.h"
#include "engine/plan/layout.h"
#include "engine/plan/rewrites.h"

namespace wg {
namespace {

constexpr int64_t kRunPiece = 8;

std::string base_of(const Index& place) { return Index{place.terms}.text(); }

// Whether the places follow one another.
bool is_run(std::span<const Index> places) {
  for (size_t lane = 1; lane < places.size(); ++lane) {
    if (base_of(places[lane]) != base_of(places[0]) ||
        places[lane].offset != places[0].offset + static_cast<int64_t>(lane))
      return false;
  }
  return true;
}

// Elements' bits, as a word or a vector of them.
std::string packed(const std::vector<std::string>& elements, int bits) {
  std::vector<std::string> words(elements.size() * bits / 32);
  for (size_t lane = 0; lane < elements.size(); ++lane) {
    const size_t shift = lane * bits % 32;
    words[lane * bits / 32] += shift == 0 ? elements[lane] : fmt::format(" | {} << {}", elements[lane], shift);
  }
  return words.size() == 1 ? words[0] : fmt::format("words{}({})", words.size(), join(words, ", "));
}

std::string bits_of_value(DType dtype, const std::string& value) {
  if (bits_of(dtype) == 32) return fmt::format("{}({})", is_float(dtype) ? "floatBitsToUint" : "uint", value);
  return fmt::format("({} & {}u)", encode(dtype, value), (1 << bits_of(dtype)) - 1);
}

// A GELU, or the 1 + erf(x / c) of one that is spelled out with rounded constants.
struct NormalTail {
  ValueId value;
  ValueId x;
  double scale;  // of x, for the normal distribution
};

std::optional<NormalTail> as_normal_tail(const Graph& graph, ValueId id,
                                         const std::function<bool(ValueId)>& is_computed) {
  const Value& value = graph[id];
  if (value.is(ScalarOp::Gelu)) return {{id, value.inputs[0], 1}};
  for (size_t side = 0; value.is(ScalarOp::Add) && side < 2; ++side) {
    const ValueId erf = value.inputs[side];
    if (!is_computed(erf) || !graph[erf].is(ScalarOp::Erf) || uniform_value(graph, value.inputs[1 - side]) != 1)
      continue;
    const ValueId argument = graph[erf].inputs[0];
    const bool is_quotient = is_computed(argument) && graph[argument].is(ScalarOp::Div);
    const double divisor = is_quotient ? uniform_value(graph, graph[argument].inputs[1]).value_or(0) : 0;
    if (divisor > 1 && divisor < 2) return {{id, graph[argument].inputs[0], std::numbers::sqrt2 / divisor}};
    return {{id, argument, std::numbers::sqrt2}};
  }
  return std::nullopt;
}

// One that is a factor of a 16-bit output needs few digits. It must come after the value `from`.
std::optional<NormalTail> find_rough_tail(const Plan& plan, const Group& group, ValueId from) {
  const Graph& graph = plan.graph;
  if (const DType stored = plan.stored.at(group.output).dtype; stored != DType::F16 && stored != DType::BF16)
    return std::nullopt;
  const auto is_computed = [&](ValueId id) {
    return id > from && std::ranges::binary_search(group.members, id) && graph[id].dtype != DType::F64;
  };
  const auto is_used_once = [&](ValueId id) {
    int64_t uses = 0;
    for (const ValueId member : group.members) uses += std::ranges::count(graph[member].inputs, id);
    return uses <= 1;
  };
  for (std::vector<ValueId> open{group.output}; !open.empty();) {
    const ValueId id = open.back();
    open.pop_back();
    if (!is_computed(id) || !is_used_once(id)) continue;
    if (const std::optional<NormalTail> tail = as_normal_tail(graph, id, is_computed)) return tail;
    const bool is_last_cast = id == group.output && graph[id].is(ScalarOp::Cast);
    if (graph[id].is(ScalarOp::Mul) || is_last_cast || is_reshape(graph, graph[id]))
      open.insert(open.end(), graph[id].inputs.begin(), graph[id].inputs.end());
  }
  return std::nullopt;
}

}  // namespace

int64_t PassWriter::width_at(ValueId id, const Index& place, int64_t lanes) const {
  const DType dtype = plan.stored.at(id).dtype;
  const int64_t width = std::min<int64_t>(lanes, 128 / bits_of(dtype));
  const int64_t count = graph[id].count();
  const bool is_aligned = count % width == 0 && std::ranges::all_of(place.terms, [&](const Index::Term& term) {
                            return term.factor % width == 0;
                          });
  const bool fills_words = bits_of(dtype) <= 32 && width * bits_of(dtype) >= 32;
  return is_aligned && fills_words && target.limits.pages(size_in_bytes(dtype, count)) == 1 ? width : 1;
}

std::string PassWriter::wide_entry(ValueId id, const Index& place, int64_t width, bool writes) {
  const Stored& stored = plan.stored.at(id);
  Draft::Buffer& buffer = buffer_of(id, stored);
  const auto words = static_cast<int>(width * bits_of(stored.dtype) / 32);
  buffer.wide_words.insert(words);
  (writes ? buffer.slot.writes : buffer.slot.reads) = true;
  return fmt::format("{}_x{}[{}]", buffer.name, words, code.quotient(place, width).text());
}

// Empty unless the run reads all the elements that one access would bring.
std::string PassWriter::read_in_run(ValueId id, const Index& place) {
  const int64_t width = width_at(id, place, lanes_);
  if (width == 1) return {};
  std::set<int64_t>& offsets = offsets_[{id, base_of(place)}];
  offsets.insert(place.offset);
  const int64_t first = place.offset / width * width;
  if (std::distance(offsets.lower_bound(first), offsets.lower_bound(first + width)) < width) return {};

  const DType dtype = plan.stored.at(id).dtype;
  const int64_t bits = bits_of(dtype);
  const int64_t words = width * bits / 32;
  const std::string entry = wide_entry(id, place, width, false);
  std::string name = code.recall(entry);
  if (name.empty()) {
    code.note(entry, name = code.fresh("loaded"));
    code.line(fmt::format("{} {} = {};", words == 1 ? "uint" : fmt::format("uvec{}", words), name, entry));
  }
  const int64_t bit = (place.offset - first) * bits;
  if (words > 1) name += {'.', "xyzw"[bit / 32]};
  if (bits < 32) {
    last_field_ = {name, bit % 32};
    return fmt::format("({} >> {}) & {}u", name, bit % 32, (1 << bits) - 1);
  }
  return fmt::format("{}({})", is_float(dtype) ? "uintBitsToFloat" : computed_type(dtype), name);
}

// Empty unless the codes are small integers. Where little else is done with a weight, this sets the speed.
std::string PassWriter::quick_decoding(const Value& value, const std::vector<std::string>& operands) const {
  constexpr int64_t kLeastVectorRun = 16;
  const DType codes = graph[value.inputs[0]].dtype;
  const int bits = bits_of(codes);
  if (is_float(codes) || bits > 8 || value.dtype == DType::F64 || graph[value.inputs[2]].dtype != codes) return {};
  const int sign = codes == DType::I4 || codes == DType::I8 ? 1 << (bits - 1) : 0;
  const auto found = fields_.find(operands[0]);
  const Field field = found != fields_.end() ? found->second : Field{fmt::format("uint({})", operands[0])};
  const std::string raised = fmt::format("raised_code({}, {}, {}, {}u)", field.word, field.bit, bits, sign);
  const std::string zero = fmt::format("raised_zero(int({}), {}, {}, {}u)", operands[2], field.bit, bits, sign);
  // Both products with an fp16 are exact. An infinite one gives NaN, as the sum of a long run would.
  if (lanes_ >= kLeastVectorRun && graph[value.inputs[1]].dtype == DType::F16)
    return fmt::format("fma({0}, {1}, -{2} * {1})", raised, operands[1], zero);
  return fmt::format("({} - {}) * {}", raised, zero, operands[1]);
}

void PassWriter::write_run(const std::vector<Index>& flats, const std::vector<std::string>& values) {
  const DType dtype = plan.stored.at(group.output).dtype;
  std::vector<Index> places(flats.size());
  std::ranges::transform(flats, places.begin(), [&](const Index& flat) { return in_memory(group.output, flat); });
  int64_t width = width_at(group.output, places[0], std::ssize(places));
  if (!is_run(places) || places[0].offset % width != 0) width = 1;
  for (size_t first = 0; first < places.size(); first += width) {
    if (width == 1) {
      write(group.output, flats[first], values[first]);
      continue;
    }
    std::vector<std::string> elements(width);
    for (int64_t lane = 0; lane < width; ++lane) elements[lane] = bits_of_value(dtype, values[first + lane]);
    const bool in_pairs = dtype == DType::F16 ? target.language == Language::Cuda || target.rounds_fp16_to_nearest
                                              : dtype == DType::BF16 && target.has_bf16_units;
    if (in_pairs) elements.resize(width / 2);
    for (size_t pair = 0; in_pairs && pair < elements.size(); ++pair)
      elements[pair] = fmt::format("pack_{}({}, {})", dtype == DType::F16 ? "fp16" : "bf16", values[first + 2 * pair],
                                   values[first + 2 * pair + 1]);
    const std::string entry = wide_entry(group.output, places[first], width, true);
    const std::string words = packed(elements, in_pairs ? 32 : bits_of(dtype));
    const bool streams = draft.flags.contains("EXCEEDS_CACHE") && width * bits_of(dtype) == 128;
    code.line(streams ? fmt::format("store_streaming({}, {});", entry, words) : fmt::format("{} = {};", entry, words));
  }
}

void PassWriter::write_runs(const std::string& signature, int64_t lanes, const std::function<void()>& body) {
  lanes_ = lanes;
  offsets_.clear();
  for (int round = lanes > 1 ? 0 : 1; round < 2; ++round) {
    begin(signature);
    body();
  }
  end();
  lanes_ = 1;
}

void PassWriter::load_run_hook(const std::string& name, const std::string& parameters, ValueId id, int64_t lanes,
                               const RunIndex& flat) {
  write_runs(fmt::format("void {}({}, OUT {} values[{}])", name, parameters, computed_type(graph[id].dtype), lanes),
             lanes, [&] {
               for (int64_t lane = 0; lane < lanes; ++lane)
                 code.line(fmt::format("values[{}] = {};", lane, evaluate(id, flat(lane))));
             });
}

void PassWriter::store_run_hook(const std::string& parameters, ValueId from, int64_t lanes, const RunIndex& flat,
                                double factor) {
  const DType dtype = graph[from].dtype;
  const std::optional<NormalTail> tail = find_rough_tail(plan, group, from);
  write_runs(fmt::format("void store({}, {} results[{}])", parameters, computed_type(dtype), lanes), lanes, [&] {
    std::vector<Index> flats;
    std::vector<std::string> values;
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const std::string result = fmt::format("results[{}]", lane);
      given(from,
            factor == 1 ? wrap(dtype, result) : declare("scaled", graph[from], result + " * " + float_literal(factor)));
      const Index& index = flats.emplace_back(flat(lane));
      if (tail) {
        const std::string x = evaluate(tail->x, index);
        const std::string share = tail->scale == 1 ? x : x + " * " + float_literal(tail->scale);
        const Value& value = graph[tail->value];
        given(tail->value,
              declare("rough", value,
                      fmt::format("{} * rough_normal_cdf({})", value.is(ScalarOp::Gelu) ? x : "2.0f", share)));
      }
      values.push_back(evaluate(group.output, index));
    }
    write_run(flats, values);
  });
}

Index PassWriter::place_under(ValueId operand, Index flat) {
  const ValueId stored = stored_under(plan, group, operand);
  for (ValueId at = operand; at != stored; at = step_towards_storage(graph, at)) {
    if (graph[at].is<View>()) flat = through_view(graph[at], flat);
  }
  return in_memory(stored, flat);
}

std::string PassWriter::bind_for_reading(ValueId id) {
  Draft::Buffer& buffer = buffer_of(id, plan.stored.at(id));
  buffer.slot.reads = true;
  return buffer.name;
}

void PassWriter::piece_hook(const std::string& name, const std::string& parameters, ValueId id, bool is_async,
                            const std::function<Spot(int64_t lane)>& spot) {
  begin(is_async ? fmt::format("void {}(uvec4& to, {})", name, parameters)
                 : fmt::format("uvec4 {}({})", name, parameters));
  const ValueId stored = stored_under(plan, group, id);
  std::vector<Index> places;
  std::vector<std::string> outside;
  for (int64_t lane = 0; lane < kRunPiece; ++lane) {
    auto [flat, test] = spot(lane);
    places.push_back(place_under(id, flat));
    outside.push_back(std::move(test));
  }
  const std::string deliver = is_async ? "to = " : "return ";
  if (is_run(places) && places[0].offset % kRunPiece == 0 && width_at(stored, places[0], kRunPiece) == kRunPiece &&
      std::ranges::count(outside, outside[0]) == kRunPiece) {
    const std::string entry = wide_entry(stored, places[0], kRunPiece, false);
    if (!outside[0].empty()) code.line(fmt::format("bool outside = {};", outside[0]));
    if (is_async) {
      code.line(outside[0].empty() ? fmt::format("start_copy(to, &{}, 16u);", entry)
                                   : fmt::format("start_copy(to, outside ? {} : &{}, outside ? 0u : 16u);",
                                                 entry.substr(0, entry.find('[')), entry));
    } else {
      code.line(fmt::format("return {}{};", outside[0].empty() ? "" : "outside ? words4(0u, 0u, 0u, 0u) : ", entry));
    }
    return end();
  }
  std::vector<std::string> elements;
  for (int64_t lane = 0; lane < kRunPiece; ++lane) {
    code.line(fmt::format("uint {} = {}{};", elements.emplace_back(code.fresh("bits")),
                          outside[lane].empty() ? "" : outside[lane] + " ? 0u : ",
                          access(stored, plan.stored.at(stored), places[lane].text())));
  }
  code.line(deliver + packed(elements, 16) + ";");
  end();
}

}  // namespace wg
