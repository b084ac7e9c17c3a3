#include "engine/spirv/reflection.h"

#include <random>

#include "tests/engine/spirv/compile.h"

namespace wg::spirv {
namespace {

using testing::ElementsAre;

constexpr const char* kSource = R"(#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x_id = 0, local_size_y = 2) in;
layout(constant_id = 3) const float gain = 1.5;
layout(constant_id = 4) const bool flip = false;
layout(binding = 0) buffer Wide { vec4 wide[]; };
layout(binding = 0) buffer Narrow { float16_t narrow[]; };
layout(binding = 1) buffer Unused { int unused[]; };
layout(binding = 2) buffer Mixed { uint count; float values[]; } mixed;
layout(set = 1, binding = 0, r32f) uniform writeonly image2D pictures[3];
layout(buffer_reference) buffer Halves { float16_t at[]; };
layout(buffer_reference) buffer Table { Halves first; };
struct Pair { int low; float high; };
layout(push_constant) uniform Push { uint64_t base; uint64_t extent; Table table; Pair pair; uint sides[3]; } push;

void put(uint64_t address, float value) { Halves(address + 2 * gl_LocalInvocationIndex).at[0] = float16_t(value); }
void never_called() { unused[0] = 1; }
void main() {
  if (push.extent > 0) put(push.base, wide[0].x * gain + float(narrow[1]) + float(push.table.first.at[0]));
  if (flip) atomicAdd(mixed.count, 1);
  imageStore(pictures[1], ivec2(0), vec4(0));
})";

Reflection reflect_main(const Words& words, const Specialisation& constants = {}) {
  return reflect(Module(words, constants), "main");
}

std::vector<std::string> ports_of(const Reflection& reflection) {
  std::vector<std::string> lines;
  for (const Port& port : reflection.ports) {
    std::string place =
        (port.kind == Port::Kind::Descriptor ? std::to_string(port.set) + "." : "+") + std::to_string(port.binding);
    if (port.kind == Port::Kind::LoadedAddress) place = "*";
    lines.push_back(place + "x" + std::to_string(port.length) + " " + (port.is_read ? "r" : "") +
                    (port.is_written ? "w" : "") + " " + (port.is_guess ? "guess" : port.dtype));
  }
  return lines;
}

void expect_ports(const Reflection& reflection) {
  EXPECT_THAT(ports_of(reflection),
              ElementsAre("0.0x1 r guess", "0.2x1 rw ", "1.0x3 w ", "+0x1 w f16", "+16x1 r u64", "*x1 r f16"));
}

TEST(Reflection, FollowsPointersWithAndWithoutOptimisation) {
  expect_ports(reflect_main(compile(kSource)));
  expect_ports(reflect_main(compile(kSource, true)));
}

TEST(Reflection, ReadsConstants) {
  const Reflection reflection = reflect_main(compile(kSource), {{0, {64, 0, 0, 0}}, {4, {1, 0, 0, 0}}});
  EXPECT_EQ(describe(reflection.constants),
            "0 constant_0 = 64 (40000000)\n3 gain = 1.5 (0000c03f)\n4 flip = true (01000000)\n");
  EXPECT_EQ(reflection.workgroup[0], 64);
  EXPECT_EQ(reflection.workgroup[1], 2);
  std::vector<std::string> parameters;
  for (const auto& one : reflection.parameters) {
    parameters.push_back(one.name + " " + one.dtype + " " + std::to_string(one.offset) + " " +
                         std::to_string(one.size));
  }
  EXPECT_THAT(parameters, ElementsAre("base pointer 0 8", "extent u64 8 8", "table pointer 16 8", "pair.low i32 24 4",
                                      "pair.high f32 28 4", "sides u32 32 12"));
}

TEST(Reflection, SkipsWhatIsNewerThanIt) {
  std::vector<uint32_t> words = compile(kSource);
  words[1] = 0x00010900;
  words.insert(words.begin() + 5, {3 << 16 | 60000, 7, 8});
  expect_ports(reflect_main(words));
  EXPECT_EQ(reflect(Module(words), "other").function, 0);
}

TEST(Reflection, StaysWithinBoundsOnDamagedCode) {
  const std::vector<uint32_t> whole = compile(kSource);
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<uint32_t> words = whole;
    // Small numbers are mostly ids, which makes types and pointers that contain themselves.
    for (int change = 0; change < 6; ++change) words[random() % words.size()] = random() % (round % 4 ? whole[3] : ~0U);
    if (round % 10 == 0) words.resize(random() % words.size());
    const Reflection reflection = reflect_main(words);
    for (const auto& one : reflection.parameters) ASSERT_LE(one.offset + one.size, reflection.push_bytes);
    ASSERT_LE(reflection.push_bytes, 4096);
  }
}

}  // namespace
}  // namespace wg::spirv
