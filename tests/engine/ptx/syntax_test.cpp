#include "engine/ptx/syntax.h"

#include <gmock/gmock.h>

#include <bit>

namespace wg {
namespace {

using testing::ElementsAre;
using Kind = PtxOperand::Kind;

constexpr std::string_view kModule = R"(.version 8.0
.target sm_90
.address_size 64
.extern .shared .align 16 .b8 pool[];
.global .f32 table[][2] = {{1.5, -2e-1}, {0f3F800000}};
.global .u64 where = generic(table) + 4 * (1 << 1);
.extern .func (.param .b32 r) f(.param .b64 a);
// .entry hidden() {}
.visible .entry k(.param .u32 n, .param .u64 .ptr .global .align 1 p, .param .align 64 .b8 map[128]) .reqntid 32, 4
{
  .reg .b32 %r<4>, t; .reg .pred p;
  .loc 1 7 3
again:
  @!p ld.global.v2.u32 { %r1, _ }, [ %rd1 + -0x10 ];
  .loc 2 40 1, function_name $name+2, inlined_at 1 7 3
  { .reg .b32 t; shfl.sync.up.b32 t|p, %r1, 010, 0, -1; }
}
.file 1 "/a/k.cu"
.section .debug_str { $name: .b8 120,0,103 .b8 111,0 }
)";

TEST(PtxSyntax, KernelsHaveTheirParametersLaidOut) {
  const std::vector<PtxFunction> entries = read_ptx_entries(kModule);
  ASSERT_EQ(entries.size(), 1);
  EXPECT_EQ(entries[0].name, "k");
  EXPECT_THAT(entries[0].block.value(), ElementsAre(32, 4, 1));
  std::vector<std::pair<uint64_t, uint64_t>> spans;
  for (const PtxVariable& parameter : entries[0].parameters) spans.emplace_back(parameter.offset, parameter.bytes());
  EXPECT_THAT(spans, ElementsAre(std::pair(0, 4), std::pair(8, 8), std::pair(64, 128)));
}

TEST(PtxSyntax, VariablesHaveTheirSizesAndValues) {
  const PtxModule module = read_ptx(kModule);
  ASSERT_EQ(module.variables.size(), 3);
  EXPECT_TRUE(module.variables[0].is_extern);
  EXPECT_EQ(module.variables[0].alignment, 16);
  EXPECT_EQ(module.variables[1].bytes(), 16);
  EXPECT_EQ(std::bit_cast<double>(module.variables[1].initialiser->parts.at(0).parts.at(1).bits), -0.2);
  EXPECT_TRUE(module.variables[2].initialiser->is_generic);
  EXPECT_EQ(module.variables[2].initialiser->bits, 8);
  EXPECT_FALSE(module.function("f")->has_body);
}

TEST(PtxSyntax, InstructionsHaveGuardsOperandsBlocksAndLines) {
  const PtxModule module = read_ptx(kModule);
  const PtxFunction& kernel = *module.function("k");
  ASSERT_EQ(kernel.instructions.size(), 2);
  const PtxInstruction& load = kernel.instructions[0];
  EXPECT_EQ(load.form(), "ld.global.v2.u32");
  EXPECT_EQ(load.line, 14);
  EXPECT_TRUE(load.guard->is_negated);
  EXPECT_EQ(load.operands.at(1).parts.at(0).name, "%rd1");
  EXPECT_EQ(load.operands[1].parts[0].bits, uint64_t(-16));
  EXPECT_EQ(kernel.labels.at(0).instruction, 0);

  const PtxInstruction& shuffle = kernel.instructions[1];
  EXPECT_FALSE(shuffle.guard);
  EXPECT_EQ(shuffle.block, kernel.variables.back().block);
  EXPECT_EQ(shuffle.operands.at(0).kind, Kind::Pair);
  EXPECT_EQ(shuffle.operands.at(2).bits, 8);
  const PtxLocation& inlined = module.locations[shuffle.location];
  EXPECT_EQ(inlined.function, "go");
  EXPECT_EQ(inlined.inlined_at, load.location);
  EXPECT_EQ(module.files.at(module.locations[load.location].file), "/a/k.cu");
}

TEST(PtxSyntax, AnyTextIsRead) {
  for (size_t size = 0; size < kModule.size(); ++size) read_ptx(std::string(kModule.substr(0, size)));
  const std::string nested = ".entry k() { mov.b32 a, " + std::string(100000, '(') + "; }";
  EXPECT_EQ(read_ptx(nested).functions.at(0).instructions.at(0).operands.at(1).kind, Kind::Malformed);
}

}  // namespace
}  // namespace wg
