#include "capture/code/tiles/review.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "engine/base/text.h"

namespace wg::tiles {
namespace {

using Kind = Problem::Kind;

// What leaves the call with no meaning.
std::vector<Problem> obstacles_of(const Call& call, int line = 0) {
  std::vector<Problem> problems;
  const auto check_field = [&](std::string_view name, int64_t value, int64_t most) {
    if (value < 0 || value > most)
      problems.push_back({line, Kind::Field, fmt::format("{} is {}, and takes 0 to {}", name, value, most)});
  };
  check_field("baseIdx", call.base_index, kMostIndex);
  check_field("repeat", call.repeat, kMostRepeats);
  check_field("srcStride", call.src_stride, kMostIndex);
  check_field("dstStride", call.dst_gap, kMostIndex);
  check_field("addr_cal_mode", call.mode, 1);
  const auto check_pointer = [&](std::string_view name, int64_t bytes) {
    if (bytes % kFractalBytes == 0) return;
    problems.push_back({line, Kind::Misaligned,
                        fmt::format("{} is at byte {}, and must be a multiple of {} ({} elements of {})", name, bytes,
                                    kFractalBytes, kFractalBytes / element_bytes(call.dtype), c_name_of(call.dtype))});
  };
  check_pointer("dst", call.dst_bytes);
  check_pointer("src", call.src_bytes);
  return problems;
}

// One problem of each kind, at the first step that has it.
void check_moves(const Review& review, std::span<const Move> moves, const Slots& slots,
                 std::vector<Problem>& problems) {
  const auto report = [&](Kind kind, const auto& is_wrong, const auto& describe_step) {
    const auto first = std::ranges::find_if(moves, is_wrong);
    if (first == moves.end()) return;
    const int64_t others = std::ranges::count_if(moves, is_wrong) - 1;
    problems.push_back({review.calls[first->call].line, kind,
                        fmt::format("step {} {}{}", first - moves.begin(), describe_step(*first),
                                    others == 0 ? "" : " (and " + counted(others, "more step", "more steps") + ")")});
  };
  report(
      Kind::Overflow, [](const Move& move) { return !move.fits(); },
      [](const Move& move) { return fmt::format("writes slot {}, and L0A has 0 to {}", move.slot, kSlots - 1); });
  report(Kind::OutOfRange, &Move::out_of_range, [&](const Move& move) {
    return fmt::format("reads fractal {}, {}", move.fractal,
                       review.operand ? fmt::format("and the operand has 0 to {}", review.operand->fractals() - 1)
                                      : "before the operand's start");
  });
  report(Kind::Overwritten, &Move::overwrites, [&](const Move& move) {
    const Move earlier = slots.at(move.slot).value_or(move);
    return fmt::format("overwrites slot {}, which line {} filled with fractal {}", move.slot,
                       review.calls[earlier.call].line, earlier.fractal);
  });
}

std::vector<Move> moves_of(const Review& review, size_t index, const Slots& slots) {
  const Call& call = review.calls[index].call;
  std::vector<Move> moves;
  if (!obstacles_of(call).empty()) return moves;
  for (int64_t step = 0; step < call.repeat; ++step) {
    Move& move = moves.emplace_back(Move{index, call.fractal(step), call.slot(step)});
    move.out_of_range = move.fractal < 0 || (review.operand && move.fractal >= review.operand->fractals());
    move.overwrites = move.fits() && slots.at(move.slot).has_value();
  }
  return moves;
}

void fill(Slots& slots, const std::vector<Move>& moves) {
  for (const Move& move : moves) {
    if (move.fits()) slots.at(move.slot) = move;
  }
}

}  // namespace

Review::Review(std::string_view text, DType dtype, const std::optional<Operand>& source) {
  Script script = read_calls(text, dtype);
  calls = std::move(script.calls);
  problems = std::move(script.problems);
  if (source) {
    operand.emplace(Shape{source->batch, source->rows, source->columns}, calls.empty() ? dtype : calls[0].call.dtype,
                    source->layout);
  }
  Slots filled;
  for (size_t index = 0; index < calls.size(); ++index) {
    const Call& call = calls[index].call;
    const int line = calls[index].line;
    if (index > 0 && calls[index].block != calls[index - 1].block) filled = {};
    if (call.form == Form::Short && bits_of(call.dtype) == 32) {
      problems.push_back({line, Kind::Type,
                          fmt::format("the form of 6 arguments takes no 32-bit type such as {}; add dstStride and inc",
                                      c_name_of(call.dtype))});
    }
    if (call.sid != 0)
      problems.push_back({line, Kind::Sid, fmt::format("sid is reserved and must be 0, not {}", call.sid)});
    for (Problem& problem : obstacles_of(call, line)) problems.push_back(std::move(problem));
    const std::vector<Move> steps = moves_of(*this, index, filled);
    check_moves(*this, steps, filled, problems);
    fill(filled, steps);
    if (!steps.empty()) cost.add(cost_of(call));
  }
  std::ranges::stable_sort(problems, {}, &Problem::line);
}

Slots Review::slots_after(int64_t block) const {
  Slots filled;
  auto index = static_cast<size_t>(std::ranges::lower_bound(calls, block, {}, &TypedCall::block) - calls.begin());
  for (; index < calls.size() && calls[index].block == block; ++index) fill(filled, moves_of(*this, index, filled));
  return filled;
}

std::vector<Move> Review::moves(size_t call) const { return moves_of(*this, call, {}); }

std::string describe_moves(const Call& call) {
  if (call.repeat == 0 || !obstacles_of(call).empty()) return "nothing";
  const auto list = [&call](int64_t (Call::*at)(int64_t) const) {
    if (call.repeat > 5)
      return fmt::format("{}, {}, ... {}", (call.*at)(0), (call.*at)(1), (call.*at)(call.repeat - 1));
    std::string text = std::to_string((call.*at)(0));
    for (int64_t step = 1; step < call.repeat; ++step) text += fmt::format(", {}", (call.*at)(step));
    return text;
  };
  return fmt::format("fractal{0} {1} into slot{0} {2}", call.repeat > 1 ? "s" : "", list(&Call::fractal),
                     list(&Call::slot));
}

}  // namespace wg::tiles
