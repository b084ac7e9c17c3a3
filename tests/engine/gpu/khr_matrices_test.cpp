// The numbers are those of SPV_NV_cooperative_matrix and SPV_KHR_cooperative_matrix.
#include <gmock/gmock.h>

#include <cstring>
#include <map>

#include "engine/gpu/layout_probe.h"
#include "engine/gpu/vulkan/matrix_features.h"
#include "engine/gpu/vulkan/vulkan.h"
#include "tests/engine/gpu/emulated_device.h"

namespace wg::vulkan {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Words = std::vector<uint32_t>;

std::string matmul_with(const std::string& right_rows, const std::string& ending = "",
                        const std::string& name = "KHR_RIGHT_ROWS") {
  return compile_glsl(R"(#version 450
#extension GL_NV_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
layout(local_size_x = 32) in;
layout(constant_id = 0) const int )" +
                      name + R"( = 16;
layout(binding = 0) buffer Data { uint data[]; };
void main() {
  fcoopmatNV<16, gl_ScopeSubgroup, 16, 16> a;
  fcoopmatNV<16, gl_ScopeSubgroup, )" +
                      right_rows + R"(, 16> b;
  fcoopmatNV<32, gl_ScopeSubgroup, 16, 16> c = fcoopmatNV<32, gl_ScopeSubgroup, 16, 16>(0.0);
  coopMatLoadNV(a, data, 0, 8, false);
  coopMatLoadNV(b, data, 128, 24, true);
  c = coopMatMulAddNV(a, b, c);
  coopMatStoreNV(c, data, 512, 40, false);
)" + ending + "}\n");
}

class Module {
 public:
  explicit Module(const std::string& spirv) {
    Words words(spirv.size() / 4);
    std::memcpy(words.data(), spirv.data(), spirv.size());
    bound = words[3];
    for (auto at = words.begin() + 5; at < words.end(); at += *at >> 16)
      operands[*at & 0xffff].emplace_back(at + 1, at + (*at >> 16));
  }

  // The values of the constants at one place among the operands of every such instruction.
  Words constants(uint32_t opcode, size_t place) {
    Words values;
    for (const Words& instruction : operands[opcode]) {
      for (const Words& constant : operands[43]) {
        if (constant[1] == instruction[place] && constant[1] < bound) values.push_back(constant[2]);
      }
    }
    return values;
  }

  uint32_t bound;
  std::map<uint32_t, std::vector<Words>> operands;  // by opcode
};

TEST(KhrMatrices, TypesSayTheirUseAndAccessesTheirLayout) {
  const std::string spirv = matmul_with("KHR_RIGHT_ROWS");
  Module module(spirv);
  EXPECT_THAT(module.operands[17], testing::Contains(Words{6022}));
  EXPECT_THAT(module.operands[17], testing::Not(testing::Contains(Words{5357})));
  EXPECT_THAT(spirv, testing::HasSubstr("SPV_KHR_cooperative_matrix"));
  for (uint32_t opcode = 5358; opcode <= 5362; ++opcode) EXPECT_THAT(module.operands[opcode], IsEmpty());

  EXPECT_THAT(module.constants(4456, 5), ElementsAre(2, 0, 1));
  EXPECT_THAT(module.constants(4457, 3), ElementsAre(0, 1));
  EXPECT_THAT(module.constants(4457, 4), ElementsAre(8, 24));
  EXPECT_THAT(module.constants(4458, 2), ElementsAre(0));
  EXPECT_THAT(module.constants(4458, 3), ElementsAre(40));
  EXPECT_EQ(module.operands[4459].size(), 1);
}

TEST(KhrMatrices, WhatDoesNotAskOrKhronosCannotSayIsLeftAlone) {
  for (const std::string& spirv : {matmul_with("ROWS", "/* KHR_RIGHT_ROWS */", "ROWS"), matmul_with("16"),
                                   matmul_with("KHR_RIGHT_ROWS", "data[0] = c.length();"),
                                   matmul_with("KHR_RIGHT_ROWS", "a = fcoopmatNV<16, gl_ScopeSubgroup, 16, 16>(c);")}) {
    EXPECT_THAT(Module(spirv).operands[17], testing::Contains(Words{5357}));
    EXPECT_THAT(Module(spirv).operands[4456], IsEmpty());
  }
}

// The emulator lays out Khronos's matrices as an H200 was seen to, and NVIDIA's older ones otherwise.
TEST(KhrMatrices, TheProbeTellsTheLayoutOfMmaFromAnother) {
  for (const bool is_khr : {false, true}) {
    const auto device = open_emulated_vulkan({.matrix_units = MatrixUnits::Warp, .cooperative = {.is_khr = is_khr}});
    EXPECT_EQ(probe_mma_layout(*device), is_khr);
  }
}

TEST(KhrMatrices, TheLargestShapeWithFp32SumsIsChosen) {
  const auto offer = [](uint32_t m, uint32_t n, uint32_t k, VkComponentTypeNV sums = VK_COMPONENT_TYPE_FLOAT32_NV) {
    constexpr VkComponentTypeNV kHalf = VK_COMPONENT_TYPE_FLOAT16_NV;
    return OfferedMatrices{.m = m,
                           .n = n,
                           .k = k,
                           .left = kHalf,
                           .right = kHalf,
                           .sums = sums,
                           .result = sums,
                           .scope = VK_SCOPE_SUBGROUP_NV};
  };
  const auto choice = [](const std::vector<OfferedMatrices>& offered, uint32_t vendor) {
    const std::optional<CooperativeMatrices> chosen = choose_matrices(offered, vendor);
    return chosen ? std::vector{chosen->rows, chosen->columns, chosen->has_mma_layout ? 1 : 0} : std::vector<int>{};
  };
  constexpr uint32_t kAmd = 0x1002;
  constexpr uint32_t kIntel = 0x8086;
  EXPECT_THAT(choice({offer(16, 8, 8), offer(16, 8, 16), offer(16, 16, 16)}, kNvidia), ElementsAre(16, 16, 1));
  EXPECT_THAT(choice({offer(16, 16, 16)}, kAmd), ElementsAre(16, 16, 0));
  EXPECT_THAT(choice({offer(16, 16, 16, VK_COMPONENT_TYPE_FLOAT16_NV), offer(8, 8, 16)}, kIntel), ElementsAre(8, 8, 0));
  EXPECT_THAT(choice({offer(8, 8, 8), offer(64, 64, 16)}, kIntel), IsEmpty());
}

}  // namespace
}  // namespace wg::vulkan
