// A group becomes the source of one or two kernels.
#pragma once

#include "engine/plan/plan.h"

namespace wg {

enum class Language { Glsl, Cuda };

// The best that a device has for fp16 matmuls. Warpgroup is Hopper's wgmma, and comes with Warp. A software
// device emulates them, so that it runs the same layouts and tiles.
enum class MatrixUnits { None, Emulated, Warp, Warpgroup };

// How a Vulkan device takes cooperative matrices.
struct CooperativeMatrices {
  int rows = 16;  // of the sums that one instruction makes, from 16 terms each
  int columns = 16;
  bool is_khr = false;          // else only the older extension of NVIDIA serves
  bool has_mma_layout = false;  // lanes hold the elements that they do in the mma of PTX
};

struct Target {
  Language language = Language::Glsl;
  Limits limits;
  bool is_cpu = false;  // compiles unrolled code slowly, and divides exactly
  MatrixUnits matrix_units = MatrixUnits::None;
  int64_t shared_bytes = 32 << 10;  // that a workgroup may declare
  int64_t multiprocessors = 132;    // of an NVIDIA GPU, where a kernel may keep one workgroup on each
  bool has_bf16_units = false;
  CooperativeMatrices cooperative;
  bool rounds_fp16_to_nearest = false;  // in GLSL, where Vulkan leaves it open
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

// The names of the ways to compute the group, which all bind the same tensors. The first is the best guess, and the
// rest follow in order of promise. Empty where there is no choice.
std::vector<std::string> variants_of(const Plan& plan, const Group& group, const Target& target);

GroupSource generate(const Plan& plan, const Group& group, const Target& target, size_t variant = 0);

// The text with the same lines and no comments. It is what gets compiled, so no name from a model reaches a compiler.
std::string without_comments(std::string_view text);

bool takes_tf32(const KernelSource& kernel);

}  // namespace wg
