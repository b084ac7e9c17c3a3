#include "engine/spirv/contents.h"

#include <fmt/core.h>

#include <cstring>
#include <random>

#include "tests/engine/spirv/compile.h"

namespace wg::spirv {
namespace {

// Four workgroups of 64 run it, with n = 100, first = 8 and kind = 1, and with the constant KIND = 2.
constexpr const char* kPreamble = R"(#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_NV_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
layout(local_size_x = 64) in;
layout(constant_id = 0) const int KIND = 0;
layout(push_constant) uniform Push { uint n; uint first; uint kind; };
layout(binding = 0) buffer X { float x[]; };
#define I gl_GlobalInvocationID.x
#define INF uintBitsToFloat(0x7f800000u)
#define SUBJECT(members) layout(binding = 1, scalar) buffer Y { members; };
)";

struct Case {
  const char* name;
  const char* declarations;
  const char* body;
  const char* expected;
};

Words compile_case(const Case& one, bool optimises) {
  return compile(fmt::format("{}{}\nvoid main() {{ {} }}", kPreamble, one.declarations, one.body), optimises);
}

// Of the last port, or of none where the code has no port.
Contents contents_of(const Words& words) {
  const Module module(words, {{0, {2, 0, 0, 0}}});
  const Reflection reflection = reflect(module, "main");
  const Accesses accesses = trace_accesses(module, reflection);
  const uint32_t pushed[] = {100, 8, 1};
  const Dispatch dispatch{.grid = {4, 1, 1}, .push_constants = {reinterpret_cast<const char*>(pushed), sizeof pushed}};
  if (reflection.ports.empty()) return {};
  const size_t port = reflection.ports.size() - 1;
  return DispatchContents(reflection, accesses, dispatch).of({&port, 1});
}

// A member is "TYPE*WIDTH@OFFSET/STRIDE".
std::string types_of(const Contents& contents) {
  std::string text = contents.dtype;
  for (const FloatMember& member : contents.members) {
    text +=
        fmt::format("{}{}*{}@{}/{}", text.empty() ? "" : " ", member.dtype, member.width, member.offset, member.stride);
  }
  return (text.empty() ? "unknown" : text) + (contents.is_guess ? "?" : "");
}

std::string origins_of(const Contents& contents) {
  if (!contents.is_written) return "unwritten";
  return fmt::format("{}{}{}{}", contents.only_copies ? "copied" : "computed", contents.stores_nan ? " nan" : "",
                     contents.stores_inf ? " inf" : "", contents.stores_negative_inf ? " -inf" : "");
}

std::string bounds_of(const Contents& contents) {
  return fmt::format("{}..{}", contents.written_begin, contents.written_end);
}

void expect_all(std::span<const Case> cases, std::string (*describe)(const Contents&)) {
  for (const Case& one : cases) {
    for (const bool optimises : {false, true})
      EXPECT_EQ(describe(contents_of(compile_case(one, optimises))), one.expected) << one.name << " " << optimises;
  }
}

constexpr const char* kFloats = "SUBJECT(float y[])";
constexpr const char* kWords = "SUBJECT(uint y[])";

constexpr Case kTypes[] = {
    {"declared", "SUBJECT(f16vec2 y[])", "y[I] = f16vec2(x[I]);", "f16"},
    {"integers", kWords, "y[I] = uint(x[I]) * 3 + (I >> 3);", "u32"},
    {"cast", kWords, "y[I] = floatBitsToUint(sqrt(x[I]));", "f32"},
    {"cast with its sign cleared", kWords, "y[I] = floatBitsToUint(x[I]) & 0x7fffffff;", "f32"},
    {"f64", "SUBJECT(uvec2 y[])", "y[I] = unpackDouble2x32(double(x[I]));", "f64"},
    {"packed", kWords, "y[I] = packHalf2x16(vec2(x[I], 1));", "f16"},
    {"packed in a float", kFloats, "y[I] = uintBitsToFloat(packHalf2x16(vec2(x[I])));", "f16"},
    {"packed by shifts", kWords, "uint h = packHalf2x16(vec2(x[I], 0)) & 0xffff; y[I] = h | h << 16;", "f16"},
    {"packed by a bit field", kWords, "uint h = packHalf2x16(vec2(x[I])); y[I] = bitfieldInsert(h, h, 16, 16);", "f16"},
    {"one half at a time", kWords, "atomicOr(y[I / 2], (packHalf2x16(vec2(x[I])) & 0xffff) << 16 * (I & 1));", "f16"},
    {"swapped in", kWords,
     "uint old; do { old = atomicCompSwap(y[I / 2], 0, 0); vec2 v = unpackHalf2x16(old); v[I % 2] = x[I];"
     "if (atomicCompSwap(y[I / 2], old, packHalf2x16(v)) == old) break; } while (true);",
     "f16"},
    {"bf16, rounded", "SUBJECT(uint16_t y[])",
     "uint u = floatBitsToUint(x[I]); y[I] = uint16_t((u + (0x7fff + (u >> 16 & 1))) >> 16);", "bf16"},
    {"bf16 pairs", kWords,
     "y[I] = (floatBitsToUint(x[I]) + 0x8000) >> 16 | (floatBitsToUint(x[I + 1]) + 0x8000) & 0xffff0000;", "bf16"},
    {"through calls, branches, a loop and shared memory",
     "SUBJECT(uvec2 y[]) shared uint held[64];"
     "void pack(float v, out uint to) { to = v > 0 ? packHalf2x16(vec2(v)) : 0; }"
     "uvec2 twice(uint w) { return uvec2(w, subgroupShuffle(w, 1)); }",
     "uint w = 0; for (uint k = 0; k < n; ++k) if (x[k] > 1) pack(x[k], w);"
     "held[I % 64] = w; barrier(); y[I] = twice(held[63 - I % 64]).yx;",
     "f16"},
    {"one helper for two types", "SUBJECT(uint y[]) void put(uint at, uint word) { y[at] = word; }",
     "put(2 * I, floatBitsToUint(x[I])); put(2 * I + 1, ~I);", "f32*1@0/8"},
    {"byte addresses", kWords, "y[(first + I * 12) >> 2] = ~I; y[(first + I * 12 + 4) >> 2] = floatBitsToUint(x[I]);",
     "f32*1@12/12"},
    {"a struct", "struct P { vec3 v; uint id; }; SUBJECT(P y[])", "y[I].v = vec3(x[I]); y[I].id = ~I;", "f32*3@0/16"},
    {"a whole struct", "struct P { uint id; float16_t h; uint16_t s; float f[2]; }; SUBJECT(P y[])",
     "y[I] = P(I, float16_t(x[I]), uint16_t(I), float[2](x[I], 2));", "f16*1@4/16 f32*2@8/16"},
    {"an array in a struct", "struct P { float f[3]; uint id; }; SUBJECT(P y[])", "y[I].f[I % n] = x[I]; y[I].id = I;",
     "f32*3@0/16"},
    {"a header", "SUBJECT(uint count; float y[])", "y[atomicAdd(count, 1)] = x[I];", "f32*1@4/4"},
    {"an integer in a float", "SUBJECT(vec4 y[])", "y[I] = vec4(vec3(x[I]), uintBitsToFloat(~I));", "f32*3@0/16"},
    {"a float built from bits", kFloats, "y[I] = uintBitsToFloat(0x3f800000 | I >> 9);", "f32"},
    {"a specialisation constant chooses", kWords,
     "bool packs = KIND == 2; if (packs) y[I] = packHalf2x16(vec2(x[I])); else y[I] = floatBitsToUint(x[I]);", "f16"},
    {"a push constant chooses", kWords,
     "switch (kind) { case 0: y[I] = packHalf2x16(vec2(x[I])); break; case 1: y[I] = floatBitsToUint(x[I]); break;"
     "default: y[I] = ~I; }",
     "f32"},
    {"aliases", "SUBJECT(float y[]) layout(binding = 1) buffer Z { float16_t z[]; };",
     "if (KIND == 0) y[I] = x[I]; else z[I] = float16_t(x[I]);", "f16"},
    {"the data chooses", kWords, "if (x[I] > 0) y[I] = floatBitsToUint(x[I]); else y[I] = ~I;", "f32*1@0/4?"},
    {"a format of the program's own", kWords, "y[I] = floatBitsToUint(x[I]) >> 13;", "unknown"},
    {"a matrix", "SUBJECT(uvec4 y[])",
     "coopMatStoreNV(fcoopmatNV<16, gl_ScopeSubgroup, 16, 16>(x[0]), y, 0, 2, false);", "f16"},
    {"few of many", kWords, "y[I * n] = packHalf2x16(vec2(x[I]));", "f16"},
    {"loaded as f32", kWords, "x[I] = uintBitsToFloat(y[I]);", "f32"},
    {"loaded as packed", "SUBJECT(uvec2 y[])", "uvec2 w = y[I]; x[I] = unpackHalf2x16(w.x).x + unpackHalf2x16(w.y).y;",
     "f16"},
    {"loaded as bf16", "SUBJECT(uint16_t y[])", "x[I] = uintBitsToFloat(uint(y[I]) << 16);", "bf16"},
    {"loaded as integers", kWords, "x[I] = float(y[I]);", "u32"},
    {"behind an address in memory", "layout(buffer_reference) buffer W { uint w[]; }; SUBJECT(W to)",
     "to.w[I] = packHalf2x16(vec2(x[I]));", "f16"},
    {"behind a sum with an address",
     "layout(buffer_reference, buffer_reference_align = 4) buffer W { uint w; }; SUBJECT(uint64_t to)",
     "W(to + 4 * I).w = floatBitsToUint(x[I]);", "f32"},
};

TEST(Contents, TypesFollowTheValues) { expect_all(kTypes, types_of); }

TEST(Contents, ConstantsAndCopiesAreToldFromArithmetic) {
  constexpr Case kCases[] = {
      {"arithmetic", kFloats, "y[I] = x[I] * -300;", "computed"},
      {"a copy", kFloats, "y[I] = x[n - I];", "copied"},
      {"a copy as bits", kWords, "y[I] = floatBitsToUint(x[I]);", "copied"},
      {"a narrowing", "SUBJECT(float16_t y[])", "y[I] = float16_t(x[I]);", "computed"},
      {"a widening", "SUBJECT(double y[])", "y[I] = double(x[I]);", "copied"},
      {"a mask", kFloats, "y[I] = I > n ? uintBitsToFloat(0xff800000u) : x[I];", "copied -inf"},
      {"a mask that is added and packed", kWords, "y[I] = packHalf2x16(vec2(x[I] + (I > n ? -INF : 0)));",
       "computed -inf"},
      {"a mask that is taken away", kFloats, "y[I] = x[I] - (I > n ? INF : 0);", "computed -inf"},
      {"a mask of fp16 bits", kWords, "y[I] = I > n ? 0xfc00fc00u : packHalf2x16(vec2(x[I]));", "computed -inf"},
      {"padding with the least float", kWords, "y[I] = packHalf2x16(vec2(I > n ? -3.4e38 : x[I]));", "computed -inf"},
      {"a large factor", kWords, "y[I] = packHalf2x16(vec2(x[I] * -3.4e38));", "computed"},
      {"a marker", kFloats, "y[I] = x[I] > 0 ? x[I] : uintBitsToFloat(0x7fc00000u);", "copied nan"},
      {"the start of a softmax", kFloats,
       "float most = -INF; for (uint k = 0; k < n; ++k) most = max(most, x[k]); y[I] = exp(x[I] - most);", "computed"},
      {"a mask that is switched off", kFloats, "y[I] = KIND == 1 && I > n ? -INF : 2 * x[I];", "computed"},
      {"a store that is switched off", kFloats, "if (KIND != 2) y[I] = x[I];", "unwritten"},
  };
  expect_all(kCases, origins_of);
}

TEST(Contents, StoresAreBoundedByTheGridAndTheirConditions) {
  constexpr Case kCases[] = {
      {"the grid", kFloats, "y[I] = 1;", "0..1024"},
      {"workgroups", kFloats, "if (gl_LocalInvocationIndex == 0) y[gl_WorkGroupID.x] = 1;", "0..16"},
      {"an early return", kFloats, "uint i = I; if (i >= n) return; y[first + i] = 1;", "32..432"},
      {"two conditions", kFloats, "int i = int(I); if (x[0] > 0 || i >= int(n)) return; y[i] = 1;", "0..400"},
      {"the other branch", kFloats, "if (I < n) x[I] = 1; else y[I] = 1;", "400..1024"},
      {"a loop", kFloats, "for (uint k = I; k < 10 * n; k += 256) y[k] = 1;", "0..4000"},
      {"after a loop", kFloats, "uint k = 0; while (x[k] > 0) ++k; y[k] = 1;", "0..-1"},
      {"an index that grows in a loop", kFloats, "uint at = I; for (uint k = 0; k < n; ++k) { y[at] = 1; at += 256; }",
       "0..-1"},
      {"an index that a callee changes", "SUBJECT(float y[]) uint at = 0; void next() { at += 256; }",
       "for (uint k = 0; k < n; ++k) { y[at] = 1; next(); }", "0..-1"},
      {"an index that is changed after its test", kFloats, "uint i = I; if (i >= n) return; i *= 2; y[i] = 1;",
       "0..796"},
      {"a scatter", kFloats, "y[uint(x[I])] = 1;", "0..-1"},
      {"a remainder", kFloats, "y[uint(x[I]) % n] = 1;", "0..400"},
  };
  expect_all(kCases, bounds_of);
}

TEST(Contents, DamagedCodeIsSafe) {
  std::mt19937 random(1);
  for (const Case& one : kTypes) {
    const Words whole = compile_case(one, false);
    for (int round = 0; round < 100; ++round) {
      Words words = whole;
      for (int change = 0; change < 4; ++change)
        words[random() % words.size()] = random() % (round % 4 ? whole[3] : ~0U);
      for (const FloatMember& member : contents_of(words).members) ASSERT_GE(member.offset, 0);
    }
  }
}

}  // namespace
}  // namespace wg::spirv
