// GLSL kernels give on the emulator what the language says that they give.
#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <utility>

#include "engine/base/error.h"
#include "engine/emulator/writer_search.h"
#include "tests/engine/emulator/kernel.h"

namespace wg::emulator {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Numbers, RoundInEachDirection) {
  const double between = 1 + 0x1p-11;  // Halfway from 1 to the next fp16.
  EXPECT_EQ(from_real(Type::F16, between), 0x3c00U);
  EXPECT_EQ(from_real(Type::F16, between, Rounding::NearestAway), 0x3c01U);
  EXPECT_EQ(from_real(Type::F16, -between, Rounding::Down), 0xbc01U);
  EXPECT_EQ(from_real(Type::F16, 65520), 0x7c00U);
  EXPECT_EQ(from_real(Type::F16, 1e9, Rounding::Zero), 0x7bffU);
  EXPECT_EQ(from_real(Type::F16, 0x1.8p-24), 2U);
  EXPECT_EQ(from_real(Type::BF16, 3.14159), 0x4049U);
  EXPECT_EQ(from_real(Type::E4M3, 1000, Rounding::NearestEven, true), 0x7eU);
  EXPECT_EQ(to_real(Type::E4M3, 0x7e), 448);
  EXPECT_EQ(to_real(Type::E5M2, 0x7b), 57344);
  for (uint64_t bits = 0; bits <= 0x7c00; ++bits) ASSERT_EQ(from_real(Type::F16, to_real(Type::F16, bits)), bits);
}

// `n` is 7 and `f` is 2, but the compiler cannot know that.
TEST(Spirv, Expressions) {
  const std::vector<std::pair<std::string, double>> cases = {
      {"-int(n) / 2", -3},
      {"int8_t(n * 30u)", -46},
      {"uint16_t(n) * uint16_t(10000)", 4464},
      {"(uint64_t(n) << 40) / 0x10000000000ul", 7},
      {"-int(n) >> 1", -4},
      {"bitfieldExtract(int(n), 1, 2)", -1},
      {"bitfieldInsert(n, 0u, 1, 1)", 5},
      {"findMSB(n) + 10 * findLSB(n * 8u) + 100 * bitCount(n)", 332},
      {"bitfieldReverse(n) >> 28", 14},
      {"float16_t(f * 1024.0) + float16_t(1)", 2048},
      {"(double(f) + 1e-12lf - 2.0lf) * 1e12lf", 1},
      {"mod(-f, 1.5)", 1},
      {"smoothstep(0.0, 4.0, f) + mix(1.0, 3.0, f) + step(1.0, f)", 6.5},
      {"length(vec2(3, f * 2.0)) + cross(vec3(f, 0, 0), vec3(0, f, 0)).z", 9},
      {"reflect(vec2(f, -1), vec2(0, 1)).y", 1},
      {"determinant(mat3(f, 1, 0, 0, 3, 1, 1, 0, 4))", 25},
      {"inverse(mat2(f, 1, 3, 2))[1][0]", -3},
      {"(mat2x3(1, 2, 3, 4, 5, 6) * vec2(f, 1)).z + (vec3(1, f, 0) * mat2x3(1, 2, 3, 4, 5, 6)).y", 26},
      {"transpose(outerProduct(vec2(1, f), vec3(3, 4, 5)))[1].z", 10},
      {"vec4(1, 2, 3, 4)[n - 5u]", 3},
      {"packUnorm4x8(vec4(f, 0.2, 0, 0))", 255 + 51 * 256},
      {"unpackSnorm2x16(0x8000u + n - 7u).x + unpackHalf2x16(packHalf2x16(vec2(1, f))).y", 1},
      {"ldexp(f, int(n)) + pow(f, 3.0)", 264},
      {"isnan(sqrt(-f)) && isinf(f / (f - 2.0)) && !(sqrt(-f) < 1.0)", 1},
      {"any(lessThan(uvec2(n, 1), uvec2(2))) && !all(equal(vec2(f), vec2(2, 3)))", 1},
      {"x.length()", 256},
  };
  std::string body = "void main() { uint n = uint(x[7]); float f = x[2];\n";
  for (size_t index = 0; index < cases.size(); ++index)
    body += "y[" + std::to_string(index) + "] = float(" + cases[index].first + ");\n";
  const std::vector<float> results = Kernel(body + "}").run().y(cases.size());
  for (size_t index = 0; index < cases.size(); ++index)
    EXPECT_NEAR(results[index], cases[index].second, 1e-3) << cases[index].first;
}

TEST(Spirv, BranchesLoopsAndCallsWithAndWithoutOptimisation) {
  std::vector<uint32_t> expected;
  for (uint32_t thread = 0; thread < 16; ++thread) {
    uint32_t a = 1;
    uint32_t b = 2;
    for (uint32_t k = 0; k < thread && a <= 40; ++k) {
      if (k % 3 != 1) b = std::exchange(a, b) + (k % 4 == 0 ? 11 : (k % 4 == 2 ? 10 : k));
    }
    expected.push_back(100 * a + b + 10000 * (thread % 3));
  }
  for (const bool is_optimised : {false, true}) {
    Kernel kernel(R"(
      uint added(uint k) {
        uint sum = 0;
        switch (k % 4) { case 0: sum += 1; case 2: sum += 10; break; default: return k; }
        return sum;
      }
      void swap(inout uint a, inout uint b) { uint held = a; a = b; b = held; }
      void main() {
        uint a = 1, b = 2;
        for (uint k = 0; k < i; ++k) {
          if (a > 40) break;
          if (k % 3 == 1) continue;
          swap(a, b);
          b += added(k);
        }
        uint table[3] = {0, 10000, 20000};
        uvec2 pair = uvec2(0);
        pair[i % 2] = table[i % 3];
        yu[i] = 100 * a + b + pair.x + pair.y;
      })");
    kernel.is_optimised = is_optimised;
    EXPECT_EQ(kernel.run().y<uint32_t>(16), expected);
  }
}

TEST(Spirv, SubgroupOperationsSeeTheLanesThatHaveMetAgain) {
  Kernel kernel(R"(void main() {
    uint turns = 0;
    while (turns < i) ++turns;
    uint odd = 0;
    if (i % 2 == 1) odd = subgroupAdd(i) + subgroupBallot(true).x * 100;
    uint all[] = {subgroupAdd(turns), odd, subgroupExclusiveAdd(i), subgroupShuffleXor(i, 1), subgroupClusteredMax(i, 2),
                  subgroupBroadcastFirst(i), uint(subgroupAny(i == 9)), subgroupBallotExclusiveBitCount(subgroupBallot(true))};
    if (i == 11) for (int k = 0; k < 8; ++k) yu[k] = all[k];
  })");
  EXPECT_THAT(kernel.run().y<uint32_t>(8), ElementsAre(92, 48 + 0xaa * 100, 27, 10, 11, 8, 1, 3));
}

TEST(Spirv, AtomicsAcrossCoresAndALockWithinASubgroup) {
  Kernel kernel(R"(shared uint lock; shared uint count;
    void main() {
      if (l == 0) { lock = 0; count = 0; }
      barrier();
      while (atomicCompSwap(lock, 0, 1) != 0) {}
      ++count;
      atomicExchange(lock, 0);
      barrier();
      if (l == 0) atomicAdd(yu[0], count);
      atomicMax(yu[1], i);
    })");
  kernel.launch.grid = {50, 1, 1};
  EXPECT_THAT(kernel.run().y<uint32_t>(2), ElementsAre(800, 799));
}

TEST(Spirv, SpecialisationPushConstantsAddressesAndRowMajorMatrices) {
  Kernel kernel(R"(
    layout(constant_id = 3) const int N = 1;
    layout(buffer_reference, std430, row_major) buffer Far { mat2 m; };
    layout(push_constant) uniform P { Far far; float offset; };
    void main() { float sized[N * 2]; y[0] = sized.length(); y[1] = far.m[1].x + offset; y[2] = far.m[0][uint(x[1])]; })");
  struct {
    uint64_t address = Kernel::kX + 16;
    float offset = 0.5;
  } pushed;
  kernel.launch.parameters.assign(reinterpret_cast<const char*>(&pushed), 12);
  kernel.launch.constants[3] = std::string("\5\0\0\0", 4);
  EXPECT_THAT(kernel.run().y(3), ElementsAre(10, 5.5, 6));
}

TEST(Spirv, StorageImagesConvertTexelsAndIgnoreThoseOutside) {
  constexpr uint32_t kRgba8Unorm = 37;
  constexpr uint32_t kR32Float = 100;
  Kernel kernel(R"(
    layout(binding = 2, r32f) uniform image2D from; layout(binding = 3, rgba8) uniform image2D to;
    void main() { imageStore(to, ivec2(i, 1), vec4(imageLoad(from, ivec2(1, i)).xw / 255, imageSize(from).x / 255.0, 2)); })");
  kernel.launch.bindings = {{"from", 0, Kernel::kX, 24, {{0, 2, 0}}, {}, Image{kR32Float, {3, 2, 1}}},
                            {"to", 1, kernel.y_address(), 16, {{0, 3, 0}}, {}, Image{kRgba8Unorm, {2, 2, 1}}}};
  EXPECT_THAT(kernel.run().y<uint32_t>(5), ElementsAre(0, 0, 0xff030101, 0xff030104, 0));
}

TEST(Spirv, SamplersFilterAndWrap) {
  constexpr uint32_t kR32Float = 100;
  // The texels are 0 1 2 3 above 4 5 6 7. The samplers are nearest and repeat, linear and clamp, and nearest and
  // mirror.
  const std::pair<Sampler, std::vector<float>> cases[] = {{{0, 0}, {5, 1}}, {{1, 2}, {3.75, 3}}, {{0, 1}, {5, 2}}};
  for (const auto& [sampler, expected] : cases) {
    Kernel kernel(R"(layout(binding = 2) uniform sampler2D s;
      void main() { y[0] = textureLod(s, vec2(0.3125, 0.625), 0).x; y[1] = textureLod(s, vec2(1.375, 0.25), 0).x; })");
    kernel.launch.bindings[0] = {"s", 0, Kernel::kX, 32, {{0, 2, 0}}, {}, Image{kR32Float, {4, 2, 1}, sampler}};
    EXPECT_EQ(kernel.run().y(2), expected);
  }
}

TEST(Spirv, NamesThePlacesInABuffer) {
  Kernel kernel(
      "struct P { uint id; vec3 at; }; layout(binding = 1) buffer B { uint n; P all[]; }; void main() { all[i].id = 1; "
      "}");
  EXPECT_EQ(kernel.lower().objects.at(0).path(16 + 3 * 32 + 20), "all[3].at.y");
}

TEST(Spirv, CooperativeMatrices) {
  Kernel kernel(R"(void main() {
    fcoopmatNV<32, gl_ScopeSubgroup, 16, 16> wide, sums = fcoopmatNV<32, gl_ScopeSubgroup, 16, 16>(1.0);
    coopMatLoadNV(wide, x, 0, 16, false);
    fcoopmatNV<16, gl_ScopeSubgroup, 16, 16> a = fcoopmatNV<16, gl_ScopeSubgroup, 16, 16>(wide);
    coopMatStoreNV(coopMatMulAddNV(a, a, sums), y, 0, 16, true);
  })");
  kernel.threads = kernel.launch.subgroup_size = 32;
  std::vector<float> expected(256, 1);
  for (int index = 0; index < 4096; ++index) {
    const int row = index / 256, column = index / 16 % 16, k = index % 16;
    expected[column * 16 + row] += static_cast<float>((row * 16 + k) * (k * 16 + column));
  }
  EXPECT_EQ(kernel.run().y(256), expected);
}

TEST(Spirv, NamesWhatItLacksBeforeItStarts) {
  Kernel kernel("layout(binding = 2) uniform sampler2D s; void main() { y[i] = textureGather(s, vec2(0)).x; }");
  EXPECT_THAT(kernel.lower().unsupported, ElementsAre("OpImageGather"));
  EXPECT_THAT([&] { kernel.run(); }, testing::ThrowsMessage<Error>(HasSubstr("OpImageGather")));
}

TEST(Spirv, GivesCallsAndVariablesByName) {
  Kernel kernel(
      "float twice(float value) {\n return value * 2.0; }\n void main() { vec2 pair = vec2(twice(x[i])); y[i] = "
      "pair.y; }");
  const Program& program = kernel.lower();
  ASSERT_EQ(program.calls.size(), 2U);
  EXPECT_EQ(program.calls[1].function, "twice");
  EXPECT_EQ(program.places[program.calls[1].caller].line, 3U);
  const auto pair = std::ranges::find(program.variables, "pair", &Variable::name);
  ASSERT_NE(pair, program.variables.end());
  EXPECT_EQ(pair->parts.at(1).suffix, ".y");
}

TEST(Spirv, ADamagedModuleIsRefusedOrRunsWithinItsMemory) {
  Kernel kernel(R"(shared vec2 s[16]; float f(mat2 m) { return m[l % 2].y; }
    void main() { for (uint k = 0; k < 3; ++k) s[l][k % 2] = f(mat2(x[k])); barrier(); y[i] = subgroupAdd(length(s[15 - l])); })");
  const std::string whole = kernel.compile();
  std::mt19937 random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    std::string damaged = whole;
    damaged[random() % (whole.size() / 4) * 4] = static_cast<char>(random() % 100);
    try {
      const Program program = lower_spirv(damaged, kernel.launch);
      run_grid(program, kernel.launch, 1, 10000);
    } catch (const Error& error) {
      EXPECT_EQ(error.cause(), Cause::BadInput);
    }
  }
}

TEST(Workgroup, AStepLimitEndsAnEndlessLoopAtItsLine) {
  Kernel kernel("void main() {\n uint k = i;\n while (k != 3) k *= 2;\n yu[i] = k; }");
  const Ending ending = run_grid(kernel.lower(), kernel.launch, 1, 1000);
  EXPECT_EQ(ending.kind, Ending::Kind::StepLimit);
  EXPECT_EQ(kernel.line_of(ending.pc), 3U);
}

TEST(Grid, ASampleStartsWithTheCornersAndCanTakeAll) {
  EXPECT_THAT(sample_grid({9, 5, 1}, 4),
              testing::UnorderedElementsAre(Dim3{0, 0, 0}, Dim3{8, 0, 0}, Dim3{0, 4, 0}, Dim3{8, 4, 0}));
  EXPECT_EQ(sample_grid({6, 4, 2}, 100).size(), 48U);
}

TEST(WriterSearch, FindsATileWithoutRunningTheSumOrTheWholeGrid) {
  Kernel kernel(R"(void main() {
    float sum = 0;
    for (uint k = 0; k < 1000000; ++k) sum += x[k];
    for (uint row = 0; row < 4; ++row) y[(gl_WorkGroupID.y * 4 + row) * 1024 + i] = sum;
  })",
                1 << 20);
  kernel.launch.grid = {64, 256, 1};
  const auto writer = find_writer(kernel.lower(), kernel.launch, kernel.y_address() + 4 * (701 * 1024 + 333), 100'000);
  ASSERT_TRUE(writer);
  EXPECT_EQ(writer->thread, (ThreadId{{333 / 16, 701 / 4, 0}, {333 % 16, 0, 0}}));
  EXPECT_EQ(kernel.line_of(writer->pc), 4U);
}

TEST(WriterSearch, FollowsIndicesThroughMemoryAndLeavesItAsItWas) {
  Kernel kernel("shared uint s[16]; void main() { s[l] = uint(x[i]); barrier(); if (l != 2) y[s[15 - l]] = 1; }");
  kernel.launch.grid = {4, 1, 1};
  EXPECT_EQ(find_writer(kernel.lower(), kernel.launch, kernel.y_address() + 4 * 33).value().thread,
            (ThreadId{{2, 0, 0}, {14, 0, 0}}));
  EXPECT_FALSE(find_writer(kernel.program, kernel.launch, kernel.y_address() + 4 * 13));
  EXPECT_THAT(kernel.y(64), testing::Each(0));
}

}  // namespace
}  // namespace wg::emulator
