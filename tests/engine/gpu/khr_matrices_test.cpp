// The numbers are those of SPV_NV_cooperative_matrix and SPV_KHR_cooperative_matrix.
#include "engine/gpu/vulkan/khr_matrices.h"

#include <gmock/gmock.h>

#include <cstring>
#include <map>

#include "engine/gpu/vulkan/vulkan.h"

namespace wg::vulkan {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Words = std::vector<uint32_t>;

std::string matmul_with(const std::string& right_rows, const std::string& ending = "") {
  return compile_glsl(R"(#version 450
#extension GL_NV_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
layout(local_size_x = 32) in;
layout(constant_id = 0) const int ROWS = 16;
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
  const std::string spirv = with_khr_matrices(matmul_with("ROWS"));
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

TEST(KhrMatrices, WhatKhronosCannotSayIsLeftAlone) {
  for (const std::string& spirv : {matmul_with("16"), matmul_with("ROWS", "data[0] = c.length();"),
                                   matmul_with("ROWS", "a = fcoopmatNV<16, gl_ScopeSubgroup, 16, 16>(c);"),
                                   compile_glsl("#version 450\nlayout(local_size_x = 1) in;\nvoid main() {}\n")}) {
    EXPECT_TRUE(with_khr_matrices(spirv) == spirv);
  }
}

}  // namespace
}  // namespace wg::vulkan
