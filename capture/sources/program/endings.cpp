#include "capture/sources/program/endings.h"

#include <csignal>
#include <cstring>

namespace wg::capture {
namespace {

Completeness after_signal(int signal) {
  return signal == SIGINT || signal == SIGTERM ? Completeness::Stopped : Completeness::Broken;
}

std::string describe_signal(int signal) { return fmt::format("signal {} ({})", signal, strsignal(signal)); }

}  // namespace

EndingReport judge_program(const Ending& program) {
  if (program.signal != 0)
    return {after_signal(program.signal), "the program was ended by " + describe_signal(program.signal)};
  // The program that a script ran may have died before it loaded a recorder.
  if (const int signal = program.code - 128; signal > 0 && signal <= SIGSYS) {
    return {after_signal(signal), fmt::format("the program exited with status {}, which is how a script reports {}",
                                              program.code, describe_signal(signal))};
  }
  return {};
}

EndingReport judge_process(const EndedProcess& process, const Ending& program) {
  const int id = process.id;
  // A pool ends its idle workers with SIGTERM, and forked ones end themselves with _exit.
  const bool is_idle_worker = process.is_worker && !process.had_passes_in_flight && program.status() == 0;
  if (!process.ending && is_idle_worker) {
    return {Completeness::Complete, fmt::format("worker process {} ended without running its exit handlers; since the "
                                                "program succeeded, that is not taken for a crash",
                                                id)};
  }
  if (!process.ending) {
    return {Completeness::Broken,
            fmt::format("process {} ended without running its exit handlers: it crashed or was killed, or it called "
                        "_exit or exec. Linux tells which only from version 6.15, or of the program's own process",
                        id)};
  }
  const auto [code, signal] = *process.ending;
  if (signal == SIGTERM && is_idle_worker) return {};
  if (signal != 0)
    return {after_signal(signal), fmt::format("process {} was ended by {}", id, describe_signal(signal))};
  if (code != 0 && code != program.code)
    return {Completeness::Complete, fmt::format("process {} exited with status {}", id, code)};
  return {};
}

}  // namespace wg::capture
