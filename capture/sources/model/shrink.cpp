#include "capture/sources/model/shrink.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "capture/sources/model/loading.h"
#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/gpu/cleanup.h"
#include "engine/graph/builder.h"
#include "engine/onnx/model_writer.h"
#include "engine/onnx/source.h"
#include "engine/reference/reference.h"

namespace wg::capture {
namespace {

// Some of a model's lowered nodes, with the tensors that they read from outside.
struct ModelPart {
  std::set<size_t> nodes;
  TensorMap given;
};

NodeSpec spec_of(const Graph& graph, const LoweredNode& lowered) {
  const std::string& op = lowered.source->node.op;
  const size_t dot = op.rfind('.');
  NodeSpec spec{.op = op.substr(dot + 1), .name = graph.nodes[lowered.id].name};
  if (dot != std::string::npos) spec.domain = op.substr(0, dot);
  for (const ValueId id : lowered.operands) spec.inputs.push_back(id < 0 ? "" : graph[id].name);
  for (const ValueId id : lowered.outputs) spec.outputs.push_back(id < 0 ? "" : graph[id].name);
  for (const auto& entry : lowered.source->attributes) {
    std::visit(
        [&]<typename Type>(const Type& value) {
          if constexpr (std::is_same_v<Type, double>) {
            spec.attributes[entry.first] = static_cast<float>(value);
          } else if constexpr (std::is_same_v<Type, std::vector<double>>) {
            spec.attributes[entry.first] = std::vector<float>(value.begin(), value.end());
          } else if constexpr (std::is_same_v<Type, StoredTensor>) {
            spec.attributes[entry.first] = value();
          } else if constexpr (!std::is_same_v<Type, Subgraph> && !std::is_same_v<Type, std::monostate>) {
            spec.attributes[entry.first] = value;
          }
        },
        entry.second);
  }
  return spec;
}

Tensor half_of(const Tensor& tensor, int64_t axis, bool is_second) {
  Graph graph;
  Builder builder(graph);
  const int64_t length = tensor.shape[axis];
  const int64_t count = (length + 1) / 2;
  const ValueId half = builder.slice(builder.constant(tensor), axis, is_second ? length - count : 0, count);
  return evaluate(graph, {}, {half})[0];
}

FirstFault find_first_fault(RecordOptions options, const Progress& progress) {
  FirstFault fault;
  options.first_fault = &fault;
  record_model(options, progress);
  return fault;
}

class Shrinker {
 public:
  Shrinker(const RecordOptions& options, const std::string& folder, const Progress& progress)
      : options_(options), folder_(folder), progress_(progress) {
    options_.capture_path = folder + "/trial.wgcap";
    options_.force = options_.is_self_contained = true;
    options_.runs = 1;
    options_.values = {.keep = Keep::Stats};
    device_ = choose_device(options.device);
    if (options.device.empty() && device_.kind == "software" && !options.check) device_ = choose_device("cpu");
    options_.device = device_.id;
  }

  std::optional<Shrunk> run() {
    fault_ = find_first_fault(options_, progress_);
    if (fault_.kind.empty()) return std::nullopt;
    LoadOptions loading{options_.model_path, options_.import, options_.plan};
    loading.import.lists_nodes = true;
    model_ = import_for(device_, loading, progress_);
    ModelPart part = find_faulty_part();
    drop_nodes(part);
    while (halve_tensors(part)) continue;

    const RecordOptions last = write(part);
    const Model written = import_model(last.model_path, last.import);
    write(part, evaluate_rounded(written.graph, written.inputs, written.graph.outputs));
    Shrunk shrunk{fault_, {}, {}, std::ssize(model_.graph.nodes), trials_, device_.id, last.plan};
    for (const size_t index : part.nodes) shrunk.nodes.push_back(name_of_node(index));
    for (const auto& [id, tensor] : part.given) shrunk.tensors.emplace_back(model_.graph[id].name, tensor);
    return shrunk;
  }

 private:
  const std::string& name_of_node(size_t index) const { return model_.graph.nodes[model_.lowered[index].id].name; }

  // The operands that the nodes do not make, or the results that they do not read.
  std::vector<ValueId> ends_of(const std::set<size_t>& nodes, bool at_start) const {
    std::set<ValueId> operands;
    std::set<ValueId> results;
    for (const size_t index : nodes) {
      operands.insert(model_.lowered[index].operands.begin(), model_.lowered[index].operands.end());
      results.insert(model_.lowered[index].outputs.begin(), model_.lowered[index].outputs.end());
    }
    std::vector<ValueId> ends;
    std::ranges::set_difference(at_start ? operands : results, at_start ? results : operands, std::back_inserter(ends));
    std::erase_if(ends, [&](ValueId id) { return id < 0 || model_.graph[id].name.empty(); });
    return ends;
  }

  // As the device computes them.
  TensorMap compute(const std::vector<ValueId>& ids) const {
    Graph graph = model_.graph;
    graph.outputs = ids;
    const std::unique_ptr<Runner> runner = make_runner(graph, model_.inputs, options_.plan, device_, progress_);
    runner->run(false);
    const std::vector<Tensor> outputs = runner->outputs();
    TensorMap tensors;
    for (size_t i = 0; i < ids.size(); ++i) tensors[ids[i]] = outputs[i];
    return tensors;
  }

  // Gives the options that run it.
  RecordOptions write(const ModelPart& part, const std::vector<Tensor>& outputs = {}) const {
    const Graph& graph = model_.graph;
    const std::string data = folder_ + "/test_data_set_0";
    std::filesystem::remove_all(data);
    std::filesystem::create_directory(data);
    ModelWriter writer(model_.opset);
    const auto dims_of = [](const Tensor& tensor) {
      return std::vector<Dim>(tensor.shape.begin(), tensor.shape.end());
    };
    int input_count = 0;
    for (const auto& [id, tensor] : part.given) {
      if (graph[id].is<Constant>()) {
        writer.initializer(graph[id].name, tensor);
        continue;
      }
      writer.input(graph[id].name, tensor.dtype, dims_of(tensor));
      write_tensor_proto(fmt::format("{}/input_{}.pb", data, input_count++), tensor);
    }
    for (const size_t index : part.nodes) writer.add(spec_of(graph, model_.lowered[index]));
    const std::vector<ValueId> ends = ends_of(part.nodes, false);
    for (size_t i = 0; i < ends.size(); ++i) {
      const wg::Value& value = graph[ends[i]];
      outputs.empty() ? writer.output(value.name) : writer.output(value.name, value.dtype, dims_of(outputs[i]));
      if (!outputs.empty()) write_tensor_proto(fmt::format("{}/output_{}.pb", data, i), outputs[i]);
    }
    RecordOptions options = options_;
    writer.save(options.model_path = folder_ + "/model.onnx");
    options.import = {.input_folder = data};
    const auto is_idle = [&](const std::string& glob) {
      return std::ranges::none_of(part.nodes, [&](size_t index) { return matches_glob(glob, name_of_node(index)); });
    };
    std::erase_if(options.plan.no_fuse, is_idle);
    std::erase_if(options.plan.keep_fp32, is_idle);
    return options;
  }

  bool keeps_fault(const ModelPart& part) {
    progress_("Shrinking", trials_++, 0);
    try {
      const FirstFault found = find_first_fault(write(part), no_progress);
      return found.kind == fault_.kind && found.node == fault_.node;
    } catch (const Error& error) {
      if (error.cause() != Cause::BadInput) throw;
      return false;
    }
  }

  // The node alone, its group, and then ever more of the nodes that lead to those.
  ModelPart find_faulty_part() {
    ModelPart part;
    const auto works = [&] {
      if (part.nodes.empty()) return false;
      part.given = compute(ends_of(part.nodes, true));
      return keeps_fault(part);
    };
    const auto can_be_written = [&](size_t index) {
      const SourceNode& source = *model_.lowered[index].source;
      return source.node.op != "If" && !source.has_bodies() && source.node.op.find("Sequence") == std::string::npos;
    };
    for (const std::vector<std::string>& names : {std::vector{fault_.node}, fault_.group}) {
      const size_t before = part.nodes.size();
      for (size_t index = 0; index < model_.lowered.size(); ++index) {
        if (can_be_written(index) && std::ranges::count(names, name_of_node(index)) > 0) part.nodes.insert(index);
      }
      if (part.nodes.size() > before && works()) return part;
    }
    std::map<ValueId, size_t> makers;
    for (size_t index = 0; index < model_.lowered.size(); ++index) {
      for (const ValueId id : model_.lowered[index].outputs) {
        if (id >= 0 && can_be_written(index) && !model_.graph[id].is<Constant>()) makers[id] = index;
      }
    }
    for (size_t before = 0; part.nodes.size() > before;) {
      before = part.nodes.size();
      for (size_t reached = 0; part.nodes.size() > reached && part.nodes.size() < 2 * before;) {
        reached = part.nodes.size();
        for (const ValueId id : ends_of(part.nodes, true)) {
          if (makers.contains(id)) part.nodes.insert(makers.at(id));
        }
      }
      if (part.nodes.size() > before && works()) return part;
    }
    throw bad_input("the fault ({} in '{}') shows in no part of the model on its own", fault_.kind, fault_.node);
  }

  void drop_nodes(ModelPart& part) {
    if (part.nodes.size() == 1) return;
    std::set<ValueId> read;
    for (const size_t index : part.nodes)
      read.insert(model_.lowered[index].operands.begin(), model_.lowered[index].operands.end());
    const TensorMap known = compute({read.lower_bound(0), read.end()});
    for (const size_t index : std::vector(part.nodes.begin(), part.nodes.end())) {
      if (name_of_node(index) == fault_.node) continue;
      ModelPart smaller{part.nodes};
      smaller.nodes.erase(index);
      for (const ValueId id : ends_of(smaller.nodes, true)) smaller.given[id] = known.at(id);
      if (!smaller.nodes.empty() && keeps_fault(smaller)) part = std::move(smaller);
    }
  }

  // In a shorter table a sound index would be out of range too, and the case would hold another fault.
  bool is_badly_indexed(const ModelPart& part, ValueId id) const {
    return fault_.kind == "out_of_range" && std::ranges::any_of(part.nodes, [&](size_t index) {
             return name_of_node(index) == fault_.node && model_.lowered[index].operands[0] == id;
           });
  }

  // Axes of one length may have to shrink together: each choice of them is tried, or of many, all and each alone.
  bool halve_tensors(ModelPart& part) {
    using Axes = std::vector<std::pair<ValueId, int64_t>>;
    constexpr size_t kMostAxesCombined = 6;
    std::map<int64_t, Axes, std::greater<>> by_length;
    for (const auto& [id, tensor] : part.given) {
      if (is_badly_indexed(part, id)) continue;
      for (int64_t axis = 0; axis < std::ssize(tensor.shape); ++axis) {
        if (tensor.shape[axis] > 1) by_length[tensor.shape[axis]].emplace_back(id, axis);
      }
    }
    const auto try_halving = [&](const Axes& axes) {
      for (const bool is_second : {false, true}) {
        ModelPart smaller = part;
        for (const auto& [id, axis] : axes) smaller.given[id] = half_of(smaller.given[id], axis, is_second);
        if (!keeps_fault(smaller)) continue;
        part = std::move(smaller);
        return true;
      }
      return false;
    };
    for (const auto& [length, axes] : by_length) {
      const size_t count = axes.size() > kMostAxesCombined ? axes.size() + 1 : (size_t{1} << axes.size()) - 1;
      for (size_t choice = count; choice > 0; --choice) {
        Axes chosen;
        for (size_t i = 0; i < axes.size(); ++i) {
          if (axes.size() > kMostAxesCombined ? choice == count || choice == i + 1 : (choice >> i & 1) != 0)
            chosen.push_back(axes[i]);
        }
        if (!try_halving(chosen)) continue;
        while (part.given[chosen[0].first].shape[chosen[0].second] > 1 && try_halving(chosen)) continue;
        return true;
      }
    }
    return false;
  }

  RecordOptions options_;
  std::string folder_;
  const Progress& progress_;
  DeviceInfo device_;
  FirstFault fault_;
  Model model_;
  int64_t trials_ = 0;
};

}  // namespace

std::optional<Shrunk> shrink_model(const RecordOptions& options, const std::string& folder, const Progress& progress) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (fs::equivalent(fs::absolute(options.model_path).parent_path(), folder, error))
    throw bad_input("the folder {} holds the model itself", folder);
  if (!options.force && fs::exists(folder, error) && !fs::is_empty(folder, error))
    throw bad_input("{} is not empty; --force replaces the case in it", folder);
  fs::create_directories(folder, error);
  // The trials have a folder of their own, so that only a finished case ever lies in the user's.
  std::string trials = folder + "/trials-XXXXXX";
  if (error || mkdtemp(trials.data()) == nullptr) throw bad_input("cannot write into the folder {}", folder);
  Cleanup cleanup;
  cleanup.add([&] {
    fs::remove_all(trials, error);
    if (fs::is_empty(folder, error)) fs::remove(folder, error);
  });
  std::optional<Shrunk> shrunk = Shrinker(options, trials, progress).run();
  if (!shrunk) return shrunk;
  for (const char* name : {"/model.onnx", "/test_data_set_0"}) {
    fs::remove_all(folder + name);
    fs::rename(trials + name, folder + name);
  }
  return shrunk;
}

}  // namespace wg::capture
