#include "capture/sources/replay/save.h"

#include "capture/store/addresses.h"
#include "capture/store/module_variables.h"
#include "capture/store/own_process.h"

namespace wg::capture {
namespace {

// Only the buffers and tensors that the pass binds are carried over.
std::vector<Binding> save_bindings(Writer& writer, const Reader& source, const Scene& scene, int64_t last_step) {
  std::map<Id, Id> buffers{{0, 0}};
  std::vector<Binding> bindings;
  for (const Scene::Slot& slot : scene.slots) {
    Binding binding = slot.binding;
    if (!buffers.contains(binding.buffer)) buffers[binding.buffer] = writer.add_buffer(source.buffer(binding.buffer));
    binding.buffer = buffers[binding.buffer];
    if (slot.address != 0) set_buffer_address(writer.next_record(), binding.buffer, slot.address - binding.offset);
    if (binding.tensor != 0) {
      PlannedTensor tensor = source.tensor(binding.tensor);
      tensor.buffer = binding.buffer;
      tensor.first_step = 0;
      tensor.last_step = last_step;
      binding.tensor = writer.add_tensor(tensor);
      if (!slot.order.name.empty()) writer.add_memory_order(binding.tensor, slot.order);
    }
    bindings.push_back(std::move(binding));
  }
  return bindings;
}

Id save_launch(Writer& writer, const Reader& source, const Scene& scene, const Replay::Version& version,
               const std::string& suffix, const std::vector<Binding>& bindings) {
  const Id kernel = writer.add_kernel({.name = scene.kernel.name,
                                       .api = scene.kernel.api,
                                       .workgroup = version.workgroup,
                                       .entry = scene.kernel.entry,
                                       .constants = scene.kernel.constants});
  for (const Code& code : version.code) writer.add_code(kernel, code);
  Group group = source.group(scene.launch.group);
  // Its counts are of all the group's passes, and its nodes stay behind.
  group = {.name = scene.launch.name + suffix, .kind = group.kind};
  return writer.add_launch({0, writer.add_group(group), kernel, group.name, version.grid,
                            writer.add_arguments(scene.arguments), writer.add_bindings(bindings)});
}

Id save_value(Writer& writer, const Scene::Slot& slot, ByteSpan bytes) {
  Value value = slot.layout;
  value.stats = compute_stats({value.dtype, value.shape, {bytes, nullptr}});
  const Id id = writer.add_value(value);
  writer.append_bytes(id, bytes);
  return id;
}

}  // namespace

void save_replay(Writer& writer, const Reader& source, const Replay& replay) {
  const Scene& scene = replay.scene;
  writer.set_info("source", "replay");
  writer.set_info("replay_of", source.path());
  const DeviceInfo& device = replay.device;
  write_own_process(writer, "", {.name = device.name, .api = device.api, .driver = device.driver});
  for (const std::string& notice : replay.notices) writer.add_notice(notice);

  std::vector<const Replay::Version*> versions{&replay.original};
  if (replay.edited) versions.push_back(&*replay.edited);
  const std::vector<Binding> bindings = save_bindings(writer, source, scene, std::ssize(versions) - 1);
  std::vector<Id> launches;
  for (const Replay::Version* version : versions)
    launches.push_back(save_launch(writer, source, scene, *version, launches.empty() ? "" : " (edit)", bindings));
  const auto save_run = [&](RunKind kind, size_t index) {
    const Id run = writer.add_run(kind, 0);
    std::vector<Id> passes;
    int64_t start_ns = 0;
    for (int64_t step = 0; step < std::ssize(versions); ++step) {
      const int64_t duration_ns = versions[step]->times_ns[index];
      passes.push_back(writer.add_pass({0, run, step, launches[step], 0, start_ns, duration_ns}));
      start_ns += duration_ns;
    }
    writer.set_run_duration(run, start_ns);
    return passes;
  };
  for (size_t index = 0; index < replay.original.times_ns.size(); ++index) save_run(RunKind::Timed, index);
  const std::vector<Id> passes = save_run(RunKind::Values, 0);
  for (const auto& [symbol, bytes] : scene.variables) {
    for (const Id pass : passes) add_module_variable(writer.next_record(), pass, symbol, bytes);
  }

  for (const Scene::Slot& slot : scene.slots) {
    if (!slot.before || !slot.before->has_bytes) continue;
    const Id value = save_value(writer, slot, slot.value_in(scene.regions[slot.region].bytes).bytes.span);
    for (const Id pass : passes) writer.add_snapshot(pass, slot.binding.slot, Moment::Before, value);
  }
  std::map<size_t, Id> originals;
  for (size_t step = 0; step < versions.size(); ++step) {
    for (const SlotVerdict& verdict : versions[step]->verdicts) {
      const Scene::Slot& slot = scene.slots[verdict.slot];
      const Id value = save_value(writer, slot, versions[step]->outcome.values[verdict.slot].bytes.span);
      writer.add_snapshot(passes[step], slot.binding.slot, Moment::After, value);
      const Id reference = originals.try_emplace(verdict.slot, value).first->second;
      if (step > 0) writer.add_comparison({passes[step], slot.binding.slot, verdict.error, NAN, reference});
    }
  }
  for (Fault fault : faults_of(replay)) {
    fault.pass = fault.severity == Severity::Fault ? passes.back() : passes.front();
    writer.add_fault(fault);
  }
  writer.set_info("examined", "replay");
}

}  // namespace wg::capture
