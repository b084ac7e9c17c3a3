// What the generators of matmuls, convolutions and attention share.
#pragma once

#include "engine/kernels/anchors.h"
#include "engine/kernels/hooks.h"

namespace wg {

struct Axis {
  const char* name;
  int64_t size;
};

// A hook's three parameters, as the coordinates of a dense tensor.
struct Coordinates {
  Axis batch, row, column;

  std::string parameters() const;
  Index operator()() const;
  // The parameter along the axis counts runs of that many lanes, and the last may be partial.
  PassWriter::RunIndex runs_along_row(int64_t lanes) const;
  PassWriter::RunIndex runs_along_column(int64_t lanes) const;
};

Index lane_of_run(const Axis& axis, int64_t lanes, int64_t lane);

// A convolution's input under one tap of the window at a place, which counts through the images too.
PassWriter::Spot under_window(PassWriter& pass, const Value& value, const Index& channel, Index tap, Index place);

// Each gives the best guess first.
std::vector<Variant> tiled_variants(const Plan& plan, const Group& group, const Target& target);
std::vector<Variant> vectorised_variants(const Plan& plan, const Group& group, const Target& target);
std::vector<Variant> matvec_variants(const Plan& plan, const Group& group, const Target& target);
std::vector<Variant> fp16_variants(const Plan& plan, const Group& group, const Target& target);
std::vector<Variant> attention_variants(const Plan& plan, const Group& group, const Target& target, bool is_fp16);
// For CUDA alone. Each is empty where its kernel does not suit.
std::vector<Variant> pipelined_variants(const Plan& plan, const Group& group, const Target& target);
std::vector<Variant> warp_attention_variants(const Plan& plan, const Group& group, const Target& target);

// For templates that use fragments.kernel.
void flag_matrix_units(Draft& draft, const Target& target);
// The type of the group's operands on matrix units, and its name in PTX.
DType unit_dtype(const Plan& plan, const Group& group);
std::string_view unit_type_name(DType dtype);
// The statement that adds the product of the descriptors `a` and `b` to the sums `s` of 64 rows by `n` columns.
std::string wgmma_statement(DType dtype, int64_t n, bool b_along_k);
// A piece hook (batch, row, piece) over a matrix operand. Pieces run along its columns, or with `transposed` its rows,
// and the tiles that they fill overhang it unless these divide it.
void write_matrix_pieces(PassWriter& pass, const std::string& name, ValueId operand, bool transposed, int64_t tile_rows,
                         int64_t tile_length, bool is_async);

}  // namespace wg
