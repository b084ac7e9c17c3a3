#include "engine/spirv/contents.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace wg::spirv {
namespace {

constexpr size_t kMostRuns = 256;

bool is_float(std::string_view dtype) { return facts_of_float(dtype, 0) != 0; }

// Fields of one type, at each of these offsets.
struct Run {
  std::string_view dtype;  // empty for bytes that hold no float
  int64_t size;
  Range offsets;
};

bool overlap(const Run& a, const Run& b) {
  if (a.offsets.high + a.size <= b.offsets.low || b.offsets.high + b.size <= a.offsets.low) return false;
  const int64_t step = std::gcd(a.offsets.step, b.offsets.step);
  if (step == 0) return true;
  const int64_t distance = ((b.offsets.low - a.offsets.low) % step + step) % step;
  return distance < a.size || step - distance < b.size;
}

bool contradict(const Run& a, const Run& b) { return a.dtype != b.dtype && overlap(a, b); }

// Whether all of the other's offsets are among its own, if it is made long enough.
bool lines_up(const Run& run, const Run& other) {
  const int64_t step = run.offsets.step;
  const int64_t distance = other.offsets.low - run.offsets.low;
  if (run.dtype != other.dtype || run.size != other.size) return false;
  if (step == 0) return other.offsets.is(run.offsets.low);
  const bool is_near = other.offsets.low <= run.offsets.high + step && run.offsets.low <= other.offsets.high + step;
  return is_near && other.offsets.step % step == 0 && distance % step == 0;
}

// False where there is no room for it.
bool add_run(std::vector<Run>& runs, Run run) {
  for (auto known = runs.begin(); known != runs.end();) {
    if (!lines_up(*known, run) && !lines_up(run, *known)) {
      ++known;
      continue;
    }
    run.offsets = apply(Operation::Either, {}, known->offsets, run.offsets);
    known = runs.erase(known);
  }
  if (runs.size() >= kMostRuns) return false;
  runs.push_back(run);
  return true;
}

std::vector<FloatMember> members_of(std::vector<Run> floats) {
  std::ranges::sort(floats, {}, [](const Run& run) { return std::pair(run.offsets.step, run.offsets.low); });
  std::vector<FloatMember> members;
  for (const auto& [dtype, size, offsets] : floats) {
    const int64_t count =
        offsets.high >= Range::kEndless / 2 ? 0 : (offsets.high - offsets.low) / std::max<int64_t>(offsets.step, 1) + 1;
    FloatMember* last = members.empty() ? nullptr : &members.back();
    if (last != nullptr && last->dtype == dtype && last->stride == offsets.step && last->count == count &&
        last->offset + last->width * size == offsets.low) {
      ++last->width;
    } else {
      members.push_back({std::string(dtype), offsets.low, 1, offsets.step, count});
    }
  }
  std::ranges::sort(members, {}, &FloatMember::offset);
  return members;
}

// Whether floats of one type fill a stretch with no gaps, in a pattern that repeats.
bool is_dense(const std::vector<Run>& floats) {
  return std::ranges::any_of(floats, [&](const Run& run) {
    std::set<int64_t> phases;
    for (const Run& other : floats) {
      if (other.offsets.step == run.offsets.step) phases.insert(other.offsets.phase);
    }
    return run.offsets.step > 0 && std::ssize(phases) * run.size >= run.offsets.step;
  });
}

// `declared` are the scalar types of the declarations that are used; "" stands for one of mixed types.
// `is_array` says that the code could reach a float anywhere, however few this dispatch does.
void choose_types(const std::vector<Run>& stored, const std::vector<Run>& loaded,
                  const std::set<std::string_view>& declared, bool is_array, Contents& contents) {
  const auto is_contradicted = [](const Run& run, const std::vector<Run>& others) {
    return std::ranges::any_of(others, [&](const Run& other) { return contradict(run, other); });
  };
  std::vector<Run> floats;
  for (const Run& run : stored) {
    contents.is_guess |= !run.dtype.empty() && is_contradicted(run, stored);
    if (!run.dtype.empty() && !is_contradicted(run, floats)) add_run(floats, run);
  }
  // What is stored replaces what was loaded.
  for (const Run& run : loaded) {
    if (is_contradicted(run, stored)) continue;
    is_contradicted(run, floats) ? contents.is_guess = true : add_run(floats, run);
  }
  const bool has_integers = std::ranges::any_of(stored, [](const Run& run) { return run.dtype.empty(); });
  const std::string_view only_declared = declared.size() == 1 ? *declared.begin() : "";

  if (floats.empty()) {
    if (contents.has_scrambled_floats) return;
    contents.dtype = only_declared.empty() ? "u32" : only_declared == "pointer" ? "u64" : only_declared;
    contents.is_declared = !only_declared.empty();
    // Integers in a buffer of floats can be floats too, from a fast exponential for one.
    contents.is_guess = is_float(only_declared) && has_integers;
    return;
  }
  const std::string_view first = floats.front().dtype;
  const bool is_one_type =
      !has_integers && std::ranges::all_of(floats, [&](const Run& run) { return run.dtype == first; });
  contents.is_declared = declared.size() == 1 && (only_declared.empty() || (is_one_type && only_declared == first));
  if (is_one_type && (only_declared == first || (!declared.contains("") && (is_array || is_dense(floats))))) {
    contents.dtype = first;
  } else {
    contents.members = members_of(std::move(floats));
  }
}

bool goes_through(const Access& access, std::span<const size_t> ports) {
  return std::ranges::find_first_of(access.ports, ports) != access.ports.end();
}

}  // namespace

Contents DispatchContents::of(std::span<const size_t> ports) {
  Contents as_declared{.dtype = reflection_.ports[ports.front()].dtype, .is_declared = true};
  bool is_clear = accesses_.is_whole;
  for (const size_t index : ports) {
    const Port& port = reflection_.ports[index];
    as_declared.is_read |= port.is_read;
    as_declared.is_written |= port.is_written;
    as_declared.is_guess |= port.is_guess || port.dtype != as_declared.dtype;
    is_clear &= !port.is_unclear;
  }
  if (!is_clear) {
    // Integers may be floats in disguise.
    if (as_declared.is_written && !is_float(as_declared.dtype)) as_declared.dtype.clear();
    return as_declared;
  }

  Contents contents{.is_traced = true, .only_copies = true};
  std::vector<Run> stored;
  std::vector<Run> loaded;
  std::set<std::string_view> declared;
  Range written = Range::between(1, 0);
  bool is_placed = true;
  bool is_array = false;
  for (const Access& access : accesses_.list) {
    if (!goes_through(access, ports)) continue;
    const Range offsets = bounds_.range_of(access.offset, access.guard).within(0, Range::kEndless);
    if (offsets.is_empty()) continue;
    (access.is_store ? contents.is_written : contents.is_read) = true;
    if (access.size > 0) declared.insert(access.declared);
    int64_t field_bytes = 0;
    for (const Access::Field& field : access.fields) {
      field_bytes += field.size;
      const Run run{field.dtype, field.size, apply(Operation::Add, {}, offsets, Range::exactly(field.offset))};
      is_placed &= add_run(access.is_store ? stored : loaded, run);
    }
    const int64_t step = accesses_.expressions.range_of(access.offset).step;
    is_array |= step > 0 && field_bytes >= step;
    if (!access.is_store) continue;
    is_placed &= access.size > 0;
    written = apply(Operation::Either, {}, written, Range::between(offsets.low, offsets.high + access.size));
    contents.stores_nan |= (access.not_finite & kNan) != 0;
    contents.stores_inf |= (access.not_finite & kInf) != 0;
    contents.stores_negative_inf |= (access.not_finite & kNegativeInf) != 0;
    contents.only_copies &= !access.is_computed;
    contents.has_scrambled_floats |= access.is_scrambled;
  }
  if (!written.is_empty()) contents.written_begin = written.low;
  contents.written_end = written.is_empty() ? 0 : written.high >= Range::kEndless / 2 ? -1 : written.high;
  if (is_placed && !declared.empty()) {
    choose_types(stored, loaded, declared, is_array, contents);
    // An integer constant beside floats, such as 0xffffffff, may be no float at all.
    contents.is_guess |= contents.stores_nan && !contents.is_declared;
  } else {
    contents.dtype = as_declared.dtype;
    contents.is_declared = true;
    contents.is_guess = as_declared.is_guess;
  }
  return contents;
}

std::vector<AddressSource> DispatchContents::sources_of(size_t port) {
  std::vector<AddressSource> sources;
  for (const Access& access : accesses_.list) {
    if (access.id == 0 || access.id != reflection_.ports[port].binding || access.size < 8) continue;
    // A load of several members may hold the address in any of them.
    const Range within = apply(Operation::Multiply, {}, Range::between(0, access.size / 8 - 1), Range::exactly(8));
    const Range offsets = apply(Operation::Add, {}, bounds_.range_of(access.offset, access.guard), within);
    for (const size_t source : access.ports) sources.push_back({source, offsets.within(0, Range::kEndless)});
  }
  return sources;
}

}  // namespace wg::spirv
