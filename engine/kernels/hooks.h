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

  // These two take a run of `lanes` elements at once, whose lane `flat` is given. Where a tensor holds them side by
  // side, they come and go in accesses of up to 16 bytes.
  using RunIndex = std::function<Index(int64_t lane)>;
  void load_run_hook(const std::string& name, const std::string& parameters, ValueId id, int64_t lanes,
                     const RunIndex& flat);
  // It takes the `results` of the value `from`, times the factor.
  void store_run_hook(const std::string& parameters, ValueId from, int64_t lanes, const RunIndex& flat,
                      double factor = 1);

  // A hook for eight elements of an operand that is stored as fp16. It returns their bits, or with `is_async`, starts
  // a copy of them to its first parameter. An element is zero where its `outside` holds.
  struct Spot {
    Index flat;
    std::string outside;
  };
  void piece_hook(const std::string& name, const std::string& parameters, ValueId id, bool is_async,
                  const std::function<Spot(int64_t lane)>& spot);

  // Where an operand's element lies in the memory of the stored tensor under it.
  Index place_under(ValueId operand, Index flat);
  // Returns the name of the buffer.
  std::string bind_for_reading(ValueId id);

  // The flat index of the element that lies at this place in a stored tensor's memory.
  Index from_memory(ValueId id, const Index& place);

  // The hooks load_stats(i) or store_stats(i, value).
  void stats_hook(bool writes, const Shape& shape);

  // Throws if an invocation would loop for longer than the device allows.
  void require_iterations(int64_t count) const;
  PassSource finish(int workgroup_size, int64_t workgroups);

 private:
  // A narrow element within a word that a wide access has brought.
  struct Field {
    std::string word;
    int64_t bit = 0;
  };

  // The expression that reads a buffer's entry or, given a value, writes it. A buffer is bound on its first use.
  std::string access(ValueId id, const Stored& stored, const std::string& index, const std::string& written = {});
  Draft::Buffer& buffer_of(ValueId id, const Stored& stored);
  Index in_memory(ValueId id, const Index& flat);
  void write_runs(const std::string& signature, int64_t lanes, const std::function<void()>& body);
  // How many elements one access can take from this place on, if it is aligned to them.
  int64_t width_at(ValueId id, const Index& place, int64_t lanes) const;
  std::string wide_entry(ValueId id, const Index& place, int64_t width, bool writes);
  std::string read_in_run(ValueId id, const Index& place);
  std::string quick_decoding(const Value& value, const std::vector<std::string>& operands) const;
  void write_run(const std::vector<Index>& flats, const std::vector<std::string>& values);
  Index through_view(const Value& view, const Index& flat);
  std::string evaluate_concat(const Value& value, const Index& flat);
  std::string evaluate_gather(const Value& value, const Index& flat);
  std::string declare(std::string_view stem, const Value& value, const std::string& expression);
  Role role_of(ValueId id) const;

  std::map<ValueId, std::string> given_;
  std::map<ValueId, Draft::Buffer> buffers_;
  std::string signature_;
  int64_t lanes_ = 1;  // of the hook being written
  // The offsets that a run reads, by tensor and by the rest of the place. A rehearsal of the hook finds them.
  std::map<std::pair<ValueId, std::string>, std::set<int64_t>> offsets_;
  Field last_field_;
  std::map<std::string, Field> fields_;  // by the variable that holds the element
};

}  // namespace wg
