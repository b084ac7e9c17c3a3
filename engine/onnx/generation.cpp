#include "engine/onnx/generation.h"

#include <algorithm>

#include "engine/onnx/dimensions.h"

namespace wg {
namespace {

constexpr const char* kCacheSwitch = "use_cache_branch";

bool holds_positions(const std::string& input) { return input == "position_ids" || input == "cache_position"; }

// Of the last `count` tokens of each row. Padding takes no position.
Shape positions_under_mask(const Tensor& mask, int64_t count) {
  const int64_t length = mask.shape[1];
  Shape positions;
  for (int64_t row = 0; row < mask.shape[0]; ++row) {
    for (int64_t i = 0, seen = 0; i < length; ++i) {
      seen += mask.real(row * length + i) != 0 ? 1 : 0;
      if (i >= length - count) positions.push_back(std::max<int64_t>(seen - 1, 0));
    }
  }
  return positions;
}

}  // namespace

Generation::Generation(Source& source, ImportOptions& options)
    : count_(options.tokens), parameters_(source.parameters) {
  const auto has = [&](const std::string& name) { return std::ranges::count(parameters_, name) > 0; };
  const std::string prefix = has("decoder_input_ids") ? "decoder_" : "";
  ids_ = prefix + "input_ids";
  mask_ = prefix + "attention_mask";
  if (!has(ids_)) throw bad_input("--tokens needs a decoder, and the model has no input 'input_ids'");
  for (size_t i = 0; i < source.outputs.size(); ++i) {
    const std::string& name = source.outputs[i];
    if (name == "logits") logits_ = i;
    constexpr std::string_view kPresent = "present";
    if (!name.starts_with(kPresent)) continue;
    for (const char* past : {"past_key_values", "past"}) {
      if (const std::string input = past + name.substr(kPresent.size()); has(input)) caches_[input] = i;
    }
  }
  if (caches_.empty()) {
    throw bad_input(
        "--tokens needs a cache: outputs named 'present...', with inputs named 'past_key_values...' or 'past...'");
  }

  const auto is_given = [&](const std::string& name) { return options.input_files.contains(name); };
  const auto is_derived = [&](const SourceInput& input) {
    return !is_given(input.name) && (input.name == mask_ || input.name == kCacheSwitch || holds_positions(input.name));
  };
  std::ranges::copy_if(source.inputs, std::back_inserter(derived_), is_derived);
  std::erase_if(source.inputs, is_derived);
  if (std::ranges::any_of(caches_, [&](const auto& cache) { return is_given(cache.first); })) return;
  std::set<std::string> lengths;
  for (const SourceInput& input : source.inputs) {
    if (caches_.contains(input.name) && input.dims.size() >= 2) lengths.insert(input.dims[input.dims.size() - 2]);
  }
  for (const SourceInput& input : source.inputs) {
    if (caches_.contains(input.name)) continue;
    for (const std::string& dim : input.dims) lengths.erase(dim);
  }
  for (const std::string& dim : lengths) {
    if (!fixed_size(dim)) options.dims.emplace(dim, 0);
  }
}

void Generation::add_first_inputs(Model& model) {
  const Shape ids = model.graph[values_.at(ids_)].shape;
  if (ids.size() != 2 || ids[1] == 0) throw bad_input("--tokens needs '{}' to be a batch of rows of tokens", ids_);
  int64_t past = 0;
  for (const auto& [name, output] : caches_) {
    const Shape& shape = model.graph[values_.at(name)].shape;
    const bool grows = name.find("encoder") == std::string::npos && name.find("cross") == std::string::npos;
    if (grows && shape.size() >= 4) past = std::max(past, shape[shape.size() - 2]);
  }
  for (const SourceInput& input : derived_) {
    Shape shape(input.dims.size(), 1);
    Shape numbers{past > 0 ? 1 : 0};
    if (input.name == mask_) {
      shape = {ids[0], past + ids[1]};
      numbers.assign(element_count(shape), 1);
    } else if (holds_positions(input.name)) {
      shape = input.dims.size() == 1 ? Shape{ids[1]} : ids;
      numbers = range(0, element_count(shape));
      for (int64_t& position : numbers) position = past + position % ids[1];
      const auto mask = values_.contains(mask_) ? model.inputs.find(values_.at(mask_)) : model.inputs.end();
      if (shape == ids && mask != model.inputs.end() && mask->second.shape == Shape{ids[0], past + ids[1]})
        numbers = positions_under_mask(mask->second, ids[1]);
    }
    const ValueId id = values_[input.name] = Builder(model.graph).input(input.name, input.dtype, shape);
    model.inputs[id] = convert(tensor_from_integers(DType::I64, shape, numbers), input.dtype);
  }
}

ValueId Generation::feed_back(Builder& builder, const std::vector<ValueId>& outputs, ValueId logits, bool is_last) {
  const ValueId token = builder.reduce(Reduce::Kind::ArgMax, logits, {2}, false);
  if (is_last) return token;
  for (auto& [name, id] : values_) {
    const int64_t last_axis = builder.rank(id) - 1;
    if (const auto cache = caches_.find(name); cache != caches_.end()) {
      // A merged decoder gives the encoder's keys and values only once.
      if (element_count(builder.shape(outputs[cache->second])) > 0) id = outputs[cache->second];
    } else if (name == ids_) {
      id = builder.cast(token, builder.dtype(id));
    } else if (name == mask_) {
      id = builder.pad(id, last_axis, 0, 1, builder.scalar(builder.dtype(id), 1));
    } else if (holds_positions(name) && last_axis >= 0) {
      const ValueId last = builder.slice(id, last_axis, builder.shape(id).back() - 1, 1);
      id = builder.apply(ScalarOp::Add, {last, builder.scalar(builder.dtype(id), 1)});
    } else if (name == kCacheSwitch) {
      id = builder.broadcast(builder.scalar(builder.dtype(id), 1), builder.shape(id));
    }
  }
  return token;
}

std::vector<ValueId> Generation::lower(ModelState& state, Model& model, GraphLowering& decoder) {
  Graph& graph = model.graph;
  for (const ValueId id : graph.inputs) values_[graph[id].name] = id;
  add_first_inputs(model);
  Builder builder(graph);
  std::vector<ValueId> tokens;
  std::vector<ValueId> logits;
  for (int64_t token = 1; token <= count_; ++token) {
    const std::string prefix = fmt::format("token_{}/", token);
    model.token_starts.push_back(static_cast<NodeId>(graph.nodes.size()));
    std::vector<ValueId> arguments;
    arguments.reserve(parameters_.size());
    for (const std::string& name : parameters_) arguments.push_back(values_.at(name));
    const std::vector<ValueId> outputs = decoder.lower(state, arguments, prefix);

    const Shape shape = builder.shape(outputs[logits_]);
    if (shape.size() != 3 || shape[1] == 0)
      throw bad_input("--tokens needs logits of batch x tokens x vocabulary, not {}", format_shape(shape));
    builder.set_nodes({static_cast<NodeId>(graph.nodes.size())});
    graph.nodes.push_back({.name = prefix + "choice",
                           .op = "ArgMax",
                           .inputs = {graph[outputs[logits_]].name},
                           .outputs = {prefix + "token"}});
    logits.push_back(builder.slice(outputs[logits_], 1, shape[1] - 1, 1));
    tokens.push_back(feed_back(builder, outputs, logits.back(), token == count_));
    graph.values[tokens.back()].name = prefix + "token";
  }
  const auto joined = [&](const std::vector<ValueId>& parts, const std::string& name) {
    const ValueId all = builder.concat(parts, 1);
    const ValueId id = builder.add(View{0, strides_of(graph[all].shape)}, {all}, graph[all].dtype, graph[all].shape);
    graph.values[id].name = name;
    return id;
  };
  return {joined(tokens, "tokens"), joined(logits, "logits")};
}

}  // namespace wg
