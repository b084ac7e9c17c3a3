// A group becomes the source of one or two kernels.
#pragma once

#include "engine/plan/plan.h"

namespace wg {

enum class Language { Glsl, Cuda };

struct Target {
  Language language = Language::Glsl;
  Limits limits;
  bool is_cpu = false;  // compiles unrolled code slowly, and divides exactly
};

enum class Role { Input, Scales, ZeroPoints, Stats, Output };
std::string_view name_of(Role role);

struct Slot {
  Role role;
  ValueId value = kNoValue;  // none for the group's stats
  bool reads = true;
  bool writes = false;
  int64_t pages = 1;
};

struct KernelSource {
  std::string name;  // the same for kernels that differ in comments alone
  std::string text;
  int workgroup_size = 0;
  std::vector<Slot> slots;
  int argument_count = 0;  // 32-bit values given at each launch
};

struct PassSource {
  KernelSource kernel;
  int64_t workgroups = 0;
};

struct GroupSource {
  std::vector<PassSource> passes;
  Shape stats_shape;  // of the f32 values that the first pass leaves for the second, if it leaves any
};

GroupSource generate(const Plan& plan, const Group& group, const Target& target);

// The text with the same lines and no comments. It is what gets compiled, so no name from a model reaches a compiler.
std::string without_comments(std::string_view text);

}  // namespace wg
