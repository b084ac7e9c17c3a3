// Joins each call of a collective with the same call on the other ranks, and splits its time into transfer and waiting.
#pragma once

#include <span>

#include "capture/analysis/ranks/job.h"

namespace wg::capture {

struct Participant {
  size_t rank = 0;  // An index into Job::ranks.
  const RankCall* call = nullptr;
};
using JoinedCall = std::span<const Participant>;

// In order of sequence, with the ranks that made each call.
void for_each_call(const Channel& channel, const std::function<void(JoinedCall)>& visit);

// Visits the calls that two ranks or more have times of, with those ranks. `last` is the one that waited least, whose
// duration is the transfer. Calls whose numbers are in doubt must have run at the same time.
void for_each_timed_call(const Job& job, const Channel& channel,
                         const std::function<void(JoinedCall, const Participant& last)>& visit);

// The index into Job::columns, if the iteration has one.
std::optional<size_t> column_holding(const Job& job, int64_t iteration);

}  // namespace wg::capture
