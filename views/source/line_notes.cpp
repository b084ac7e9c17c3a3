#include "views/source/line_notes.h"

#include "capture/analysis/memory/growth.h"
#include "capture/analysis/memory/holdings.h"
#include "capture/analysis/profile/line_times.h"
#include "engine/base/text.h"
#include "views/common/profiles.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

enum NoteColumn { kTimeNote, kShareNote, kIdleNote, kMemoryNote, kFaultNote };

int line_number(int64_t line) { return static_cast<int>(std::clamp<int64_t>(line, 0, INT32_MAX)); }

void add_note(LineNote& note, NoteColumn column, const QString& cell, const QString& sentence) {
  note.cells.resize(std::max<qsizetype>(note.cells.size(), column + 1));
  note.cells[column] = cell;
  if (!sentence.isEmpty()) note.text += (note.text.isEmpty() ? "" : "\n") + sentence;
}

void note_time(const capture::LineCost& cost, double whole_ns, LineNote& note) {
  constexpr double kStrongShare = 0.1;
  const QString passes = format_passes(cost.passes) + (cost.passes == 1 ? " pass" : " passes");
  note.tone = cost.frame != 0 ? LineNote::Tone::Faint : LineNote::Tone::Plain;
  const QString time = qs(format_duration(cost.total_ns));
  QString sentence = time + " in " + passes;
  if (cost.self_ns < cost.total_ns)
    sentence += ", " + qs(format_duration(cost.total_ns - cost.self_ns)) + " of it in the lines that it calls";
  if (cost.backward_ns > 0) sentence += "; backward " + qs(format_duration(cost.backward_ns));
  add_note(note, kTimeNote, time, sentence);
  add_note(note, kShareNote, format_share(cost.total_ns / whole_ns), {});
  if (cost.self_ns >= kStrongShare * whole_ns) note.tone = LineNote::Tone::Strong;
}

// The time in which the device has nothing to do because of the line, such as one that reads a number back.
void note_idling(const OpenCapture& capture, const capture::Profile& profile, NotedFiles& noted,
                 const Progress& progress) {
  using capture::TimeUse;
  constexpr double kLeastShare = 0.005;
  const bool is_of_iteration = profile.extent == capture::Profile::Extent::Iteration;
  const double count = is_of_iteration ? double(capture.iterations.count(capture::Iteration::Phase::Steady)) : 1;
  std::map<std::pair<std::string, int64_t>, double> idle_ns;
  for (const capture::TimeSink& sink : capture.profiles->gaps(progress).sinks) {
    const bool is_hosts = sink.use == TimeUse::AfterWait || sink.use == TimeUse::DataLoading ||
                          sink.use == TimeUse::Allocating || sink.use == TimeUse::HostLate;
    const capture::Stack& frames = capture.profiles->places().frames_of(sink.stack);
    if (is_hosts && !sink.is_bounded && !frames.empty())
      idle_ns[{frames[0].file, frames[0].line}] += sink.time.total_ns / count;
  }
  for (const auto& [place, time_ns] : idle_ns) {
    if (place.second == 0 || time_ns < kLeastShare * profile.total_ns) continue;
    const QString time = qs(format_duration(time_ns));
    add_note(noted.files[place.first].notes[line_number(place.second)], kIdleNote, time + " idle",
             "The device idles for " + time + " because of it.");
  }
}

// What each line holds at the peak, or in a range at its end, and what it adds with each iteration.
void note_memory(const OpenCapture& capture, const std::optional<TimeRange>& range, NotedFiles& noted,
                 const Progress& progress) {
  const std::vector<capture::DevicePeaks> peaks = capture::find_peaks(capture.reader, progress);
  if (peaks.empty()) return;
  const auto note_of = [&](Id stack) -> LineNote* {
    const capture::Stack& frames = capture.profiles->places().frames_of(stack);
    return frames.empty() || frames[0].line == 0 ? nullptr
                                                 : &noted.files[frames[0].file].notes[line_number(frames[0].line)];
  };
  const int64_t time_ns = range ? std::llround(range->end_ns) : peaks.front().peak().time_ns;
  std::map<LineNote*, int64_t> held_bytes;
  for (const capture::HeldMemory& held : capture::holdings_at(capture.reader, peaks.front().device, time_ns).held)
    held_bytes[note_of(held.owner.stack)] += held.bytes;
  held_bytes.erase(nullptr);
  for (const auto& [note, bytes] : held_bytes) {
    const QString size = qs(format_bytes(bytes));
    add_note(*note, kMemoryNote, size, "It holds " + size + (range ? " at the range's end." : " at the peak."));
  }
  for (const capture::GrowingLine& line : capture::find_growth(capture.reader, peaks.front().device, progress).lines) {
    LineNote* note = note_of(line.owner.stack);
    if (note == nullptr) continue;
    add_note(*note, kFaultNote, line.is_leak() ? "leak" : "grows",
             "It holds " + qs(format_bytes(std::llround(line.bytes_per_iteration))) + " more after each iteration.");
    if (line.is_leak()) note->tone = LineNote::Tone::Alarming;
  }
}

void note_faults(const OpenCapture& capture, const std::optional<TimeRange>& range, NotedFiles& noted) {
  std::set<const LineNote*> with_fault;
  for (const capture::Severity severity : {capture::Severity::Fault, capture::Severity::Warning}) {
    for (const ListedFault& listed : capture.faults) {
      if (listed.fault.severity != severity || !capture.lies_in(listed.place, range)) continue;
      const capture::Stack& frames = capture.profiles->places().frames_of(listed.stack);
      std::optional<Frame> frame = node_line(capture, listed.fault);
      if (!frame && !frames.empty()) frame = frames.front();
      if (!frame || frame->line == 0) continue;
      NotedFile& file = noted.files[frame->file];
      const int line = line_number(frame->line);
      LineNote& note = file.notes[line];
      if (!with_fault.insert(&note).second) continue;
      add_note(note, kFaultNote, listed.seen == ListedFault::Seen::Memory ? "refused" : kind_of(listed),
               as_sentence(qs(listed.headline)));
      if (listed.place.launch != 0) file.targets[line] = listed.place;
      if (severity != capture::Severity::Fault) continue;
      note.tone = LineNote::Tone::Alarming;
      file.faulty_lines.push_back(line);
    }
  }
}

}  // namespace

std::map<int, LineNote> with_fewer_columns(std::map<int, LineNote> notes, size_t fewer) {
  constexpr std::array kSpareColumns{kShareNote, kIdleNote};
  for (auto& [line, note] : notes) {
    for (const NoteColumn column : std::span(kSpareColumns).first(fewer)) {
      if (column < note.cells.size()) note.cells[column].clear();
    }
  }
  return notes;
}

std::optional<Frame> node_line(const OpenCapture& capture, const capture::Fault& fault) {
  const QString source = fault.node == 0 ? QString() : qs(capture.reader.node(fault.node).source);
  const qint64 line = source.section(':', -1).toLongLong();
  if (line <= 0) return std::nullopt;
  return Frame{source.section(':', 0, -2).toStdString(), line, {}};
}

NotedFiles note_lines(const OpenCapture& capture, const std::optional<TimeRange>& range, const Progress& progress) {
  const std::shared_ptr<const capture::Profile> profile = capture.profiles->profile(range, progress);
  NotedFiles noted{.extent = profile->total_ns > 0 ? qs(describe_extent(*profile)) : "no pass has a true time"};
  for (const auto& [path, lines] : capture::line_costs(capture.profiles->places(), *profile, progress)) {
    NotedFile& file = noted.files[path];
    double most_ns = -1;
    for (const auto& [number, cost] : lines) {
      const int line = line_number(number);
      if (cost.total_ns > 0) note_time(cost, profile->total_ns, file.notes[line]);
      file.targets[line] = {.launch = cost.heaviest.launch, .pass = cost.heaviest.pass, .frame = cost.frame};
      file.self_ns += cost.self_ns;
      if (cost.self_ns > most_ns) file.heaviest_line = line;
      most_ns = std::max(most_ns, cost.self_ns);
    }
  }
  if (!range && !capture.has_repeats() && profile->total_ns > 0) note_idling(capture, *profile, noted, progress);
  if (capture.has_allocations) note_memory(capture, range, noted, progress);
  note_faults(capture, range, noted);
  return noted;
}

}  // namespace wg
