// Writes one pass of a group: the load and store hooks through which fused values enter a template.
#pragma once

#include <functional>

#include "engine/kernels/code.h"
#include "engine/kernels/source.h"

namespace wg {

class PassWriter {
 public:
  PassWriter(const Plan& source_plan, const Group& source_group, const Target& for_target, std::string template_file);

  const Plan& plan;
  const Graph& graph;
  const Group& group;
  const Target& target;
  Draft draft;
  Code code;  // of the function being written

  // Each hook is written between these two.
  void begin(const std::string& signature);
  void end();

  // Says that a value is at hand in the hook being written.
  void given(ValueId id, std::string name) { given_[id] = std::move(name); }
  // Writes what it takes to compute one element of a member or an input, and returns its name.
  std::string evaluate(ValueId id, const Index& flat);
  // An unsigned position along an axis, from a tensor of indices.
  Index evaluate_position(ValueId indices, const Index& flat, int64_t size);

  std::string read(ValueId id, const Index& flat);
  void write(ValueId id, const Index& flat, const std::string& value);

  // A hook that returns an element of the value. `flat` is called inside the hook, where it may write index arithmetic.
  void load_hook(const std::string& name, const std::string& parameters, ValueId id,
                 const std::function<Index()>& flat);
  // The hook `store`, which takes the anchor's `result` through the rest of the group to the output.
  void store_hook(const std::string& parameters, const std::function<Index()>& flat);
  // The hooks load_stats(i) or store_stats(i, value).
  void stats_hook(bool writes, const Shape& shape);

  // Throws if an invocation would loop for longer than the device allows.
  void require_iterations(int64_t count) const;
  PassSource finish(int workgroup_size, int64_t workgroups);

 private:
  // The expression that reads a buffer's entry or, given a value, writes it. A buffer is bound on its first use.
  std::string access(ValueId id, const Stored& stored, const std::string& index, const std::string& written = {});
  Index through_view(const Value& view, const Index& flat);
  std::string evaluate_concat(const Value& value, const Index& flat);
  std::string evaluate_gather(const Value& value, const Index& flat);
  std::string declare(std::string_view stem, const Value& value, const std::string& expression);
  Role role_of(ValueId id) const;

  std::map<ValueId, std::string> given_;
  std::map<ValueId, Draft::Buffer> buffers_;
  std::string signature_;
};

}  // namespace wg
