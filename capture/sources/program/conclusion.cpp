#include "capture/sources/program/conclusion.h"

#include <algorithm>

#include "capture/sources/model/ceilings.h"

namespace wg::capture {

void conclude(const ProgramOptions& options, Recording& recording, const std::string& why_empty,
              Completeness completeness) {
  Writer& writer = recording.writer;
  const bool complete = completeness == Completeness::Complete;
  recording.parts.conclude();
  if (recording.pass_count() == 0) {
    writer.add_notice(why_empty);
  } else if (const int64_t examined = recording.snapshots->examined_passes(); examined > 0) {
    if (complete) writer.set_info("examined", "values");
    writer.set_info("unexamined_passes", std::to_string(std::max<int64_t>(recording.pass_count() - examined, 0)));
  } else if (options.values.keep != Keep::None) {
    writer.add_notice(
        "no pass that writes a buffer of a known type got snapshots: see --only, --passes and the losses");
  }
  const std::vector<spool::Device>& devices = recording.devices();
  if (options.counters && recording.pass_count() > 0 && recording.counted_passes == 0) {
    writer.add_notice(std::ranges::count(devices, "cuda", &spool::Device::api) == 0
                          ? "no counters were read: --counters is for CUDA programs"
                          : "no counters were read: see --only, --passes and the losses");
  }
  if (options.sample && recording.pass_count() > 0 && std::ranges::count(devices, "cuda", &spool::Device::api) == 0)
    writer.add_notice("no stall samples were taken: --sample is for CUDA programs");
  recording.commit();
  // A crash or a kill may have left the device hanging, but a long run is often ended on purpose.
  const bool is_sound = completeness != Completeness::Broken;
  // Measuring takes a second or two, and statistics alone leave no time to hold against a ceiling.
  const bool needs_ceilings = recording.has_true_times || recording.counted_passes > 0;
  // One set of ceilings cannot stand for different devices.
  if (is_sound && needs_ceilings && !devices.empty() &&
      std::ranges::all_of(devices, [&](const spool::Device& one) { return one.name == devices[0].name; }))
    write_ceilings(writer, {.name = devices[0].name, .api = devices[0].api, .driver = devices[0].driver}, no_progress);
  writer.finish(complete);
}

}  // namespace wg::capture
