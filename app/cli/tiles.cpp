// `warpglass tiles`: a model of how a matmul's left operand moves into an Ascend core's L0A, planned or as typed.
#include <algorithm>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "capture/code/tiles/matmuls.h"
#include "capture/code/tiles/plan.h"
#include "capture/code/tiles/review.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace tiles;

constexpr int64_t kMostBlocks = 1000;
constexpr int64_t kPictureColumns = 16;
constexpr int64_t kPictureRows = 8;

struct TilesFlags {
  std::string path;
  std::optional<int64_t> pass;
  std::optional<int64_t> matmul;
  std::string shape;
  std::string type;
  std::string layout = "row";
  std::string block;
  std::vector<std::string> calls;
  std::string calls_path;
  int64_t first = 0;
  int64_t top = 2;
};

struct Subject {
  std::vector<Matmul> matmuls;
  size_t matmul = 0;
  DType dtype = DType::F16;
  std::optional<Operand> operand;
};

std::vector<Matmul> captured_matmuls(const TilesFlags& options) {
  if (!options.shape.empty()) throw bad_input("a capture and --shape both give the operand; leave one out");
  const capture::Reader reader(options.path);
  if (!options.pass)
    throw bad_input("--pass ID is needed; `warpglass passes {}` lists them", shell_quoted(options.path));
  const capture::Id group = reader.launch(reader.pass(*options.pass).launch).group;
  try {
    return matmuls_of(reader, group);
  } catch (const Error& error) {
    throw Error(error.cause(), fmt::format("{}; choose another pass, or give --shape without a capture", error.what()));
  }
}

Subject subject_of(const TilesFlags& options) {
  Subject subject;
  Shape shape = options.shape.empty() ? Shape() : read_shape(options.shape);
  if (!options.path.empty()) {
    subject.matmuls = captured_matmuls(options);
    subject.matmul = static_cast<size_t>(options.matmul.value_or(0));
    if (subject.matmul >= subject.matmuls.size())
      throw bad_input("the group has {}, numbered from 0", counted(std::ssize(subject.matmuls), "matmul", "matmuls"));
    shape = subject.matmuls[subject.matmul].shape;
    subject.dtype = subject.matmuls[subject.matmul].dtype;
  } else if (options.pass || options.matmul) {
    throw bad_input("--pass and --product need a capture");
  }
  if (!options.type.empty()) subject.dtype = read_type(options.type);
  if (c_name_of(subject.dtype).empty())
    throw bad_input("load_gm_to_ca cannot move the operand's {}; choose a type with --type", name_of(subject.dtype));
  if (!shape.empty())
    subject.operand.emplace(shape, subject.dtype, options.layout == "row" ? Layout::RowMajor : Layout::ColumnMajor);
  return subject;
}

// The end of the blocks to show.
int64_t end_of_shown(const TilesFlags& options, int64_t count) {
  if (options.top < 1 || options.top > kMostBlocks) throw bad_input("--top takes 1 to {} blocks", kMostBlocks);
  if (options.first < 0 || options.first >= std::max<int64_t>(count, 1))
    throw bad_input("there is no block {}; they go from 0 to {}", options.first, std::max<int64_t>(count, 1) - 1);
  return std::min(count, options.first + options.top);
}

Json with_cost(const Json& object, const Cost& cost) {
  return object.with({{"call_count", cost.calls}, {"bytes", cost.bytes}, {"modelled_cycles", cost.cycles}});
}

Json call_json(const Call& call) {
  return Json::object({{"text", format_call(call)},
                       {"arguments", static_cast<int>(call.form)},
                       {"type", c_name_of(call.dtype)},
                       {"dst_bytes", call.dst_bytes},
                       {"src_bytes", call.src_bytes},
                       {"base_index", call.base_index},
                       {"repeat", call.repeat},
                       {"src_stride", call.src_stride},
                       {"dst_stride", call.dst_gap},
                       {"sid", call.sid},
                       {"addr_cal_mode", call.mode}});
}

Json slots_json(const Slots& slots) {
  std::vector<Json> fractals;
  for (const std::optional<Move>& move : slots) fractals.push_back(move ? Json(move->fractal) : Json());
  return Json::array(fractals);
}

Json subject_json(const Subject& subject) {
  std::vector<Json> matmuls;
  matmuls.reserve(subject.matmuls.size());
  for (const Matmul& matmul : subject.matmuls) {
    matmuls.push_back(Json::object({{"name", matmul.name},
                                    {"shape", Json::array(matmul.shape)},
                                    {"dtype", name_of(matmul.dtype)},
                                    {"note", matmul.note}}));
  }
  Json operand;
  if (const std::optional<Operand>& known = subject.operand) {
    operand = Json::object({{"batch", known->batch},
                            {"rows", known->rows},
                            {"columns", known->columns},
                            {"type", c_name_of(known->dtype)},
                            {"layout", name_of(known->layout)},
                            {"fractal_shape", Json::array(Shape{kFractalRows, fractal_columns(known->dtype)})},
                            {"fractal_grid", Json::array(Shape{known->grid.row, known->grid.column})},
                            {"bytes", known->bytes()},
                            {"padding_bytes", known->padding_bytes()},
                            {"padding_share", known->padding_share()}});
  }
  return Json::object({{"model", kModelNotice},
                       {"products", Json::array(matmuls)},
                       {"product", matmuls.empty() ? Json() : Json(subject.matmul)},
                       {"operand", operand}});
}

Table start_summary(const Subject& subject) {
  print_line(kModelNotice);
  print_line();
  Table table({"", ""});
  for (size_t i = 0; i < subject.matmuls.size(); ++i) {
    const Matmul& matmul = subject.matmuls[i];
    if (i == subject.matmul) {
      table.add({"Matmul", matmul.name});
      if (!matmul.note.empty()) table.add({"", matmul.note});
    } else {
      table.add({"Also", fmt::format("{}, {}: --product {}", matmul.name, format_shape(matmul.shape), i)});
    }
  }
  table.add({"Operand", subject.operand ? describe(*subject.operand)
                                        : "of unknown size; with --shape, reads past its end are found"});
  return table;
}

void print_layout(const Operand& operand) {
  const Tile shown{std::min(operand.grid.row, kPictureRows), std::min(operand.grid.column, kPictureColumns)};
  print_line();
  print_line(shown == operand.grid && operand.batch == 1
                 ? "The fractals' numbers in global memory:"
                 : "The fractals' numbers in global memory, from the top left:");
  Table table(std::vector<std::string>(shown.column + 1, ">"));
  for (int64_t row = 0; row < shown.row; ++row) {
    std::vector<std::string> cells{fmt::format("row {} |", row * kFractalRows)};
    for (int64_t column = 0; column < shown.column; ++column)
      cells.push_back(std::to_string(operand.fractal_at({row, column})));
    table.add(cells);
  }
  table.print();
}

void print_slots(const Slots& slots, int64_t block) {
  const auto used =
      slots.rend() - std::find_if(slots.rbegin(), slots.rend(), [](const auto& move) { return move.has_value(); });
  std::string legend;
  const auto mark = [&legend](std::string_view sign, std::string_view meaning) {
    if (legend.find(sign) == std::string::npos) legend += fmt::format("; {} {}", sign, meaning);
    return sign;
  };
  Table table(std::vector<std::string>(kPictureColumns + 1, ">"));
  for (int64_t first = 0; first < std::max<int64_t>(used, 1); first += kPictureColumns) {
    std::vector<std::string> cells{fmt::format("slot {} |", first)};
    for (int64_t slot = first; slot < first + kPictureColumns; ++slot) {
      const std::optional<Move>& move = slots.at(slot);
      cells.push_back(move ? fmt::format("{}{}{}", move->overwrites ? mark("!", "overwrote another") : "",
                                         move->out_of_range ? mark("?", "is out of range") : "", move->fractal)
                           : ".");
    }
    table.add(cells);
  }
  print_line();
  print_line(fmt::format("The fractal in each slot of L0A after block {}{}:", block, legend));
  table.print();
}

void print_rest(int64_t end, int64_t count) {
  if (end == count) return;
  print_line();
  print_line(fmt::format("and {}: --first {} goes on, and --top N shows more at once",
                         counted(count - end, "more block", "more blocks"), end));
}

int show_plan(const TilesFlags& options, const Subject& subject, const Context& context) {
  if (!subject.operand) throw bad_input("give a capture with --pass, a --shape, or calls with --call or --calls");
  const Plan plan(*subject.operand, options.block.empty() ? Shape() : read_shape(options.block));
  const int64_t end = end_of_shown(options, plan.block_count());
  const std::string listing = plan.listing(options.first, end);
  const auto slots_of = [&](int64_t number) {
    return Review(plan.listing(number, number + 1), subject.dtype, plan.operand()).slots_after(0);
  };
  if (context.json) {
    std::vector<Json> blocks;
    for (int64_t number = options.first; number < end; ++number) {
      const Block block = plan.block(number);
      std::vector<Json> calls(block.calls.size());
      std::ranges::transform(block.calls, calls.begin(), call_json);
      blocks.push_back(with_cost(Json::object({{"block", number},
                                               {"matrix", block.matrix},
                                               {"first_row", block.first_row},
                                               {"first_column", block.first_column},
                                               {"rows", block.rows},
                                               {"columns", block.columns}}),
                                 block.cost)
                           .with({{"calls", Json::array(calls)}, {"slots", slots_json(slots_of(number))}}));
    }
    with_cost(subject_json(subject), plan.cost())
        .with({{"block_shape", Json::array(plan.block_shape())},
               {"block_count", plan.block_count()},
               {"blocks", Json::array(blocks)},
               {"listing", listing}})
        .print();
    return 0;
  }
  Table summary = start_summary(subject);
  summary.add({"Padding", describe_padding(plan.operand())});
  summary.add({"Loads", describe_blocks(plan) + ": " + describe(plan.cost())});
  summary.print();
  print_layout(plan.operand());
  print_slots(slots_of(options.first), options.first);
  print_line();
  print_lines(listing);
  print_rest(end, plan.block_count());
  return 0;
}

void print_review_json(const Subject& subject, const Review& review, int64_t first, int64_t end) {
  std::vector<Json> blocks;
  for (int64_t number = first; number < end; ++number) {
    std::vector<Json> calls;
    for (const TypedCall& typed : review.calls) {
      if (typed.block == number) calls.push_back(call_json(typed.call).with({{"line", typed.line}}));
    }
    blocks.push_back(Json::object(
        {{"block", number}, {"calls", Json::array(calls)}, {"slots", slots_json(review.slots_after(number))}}));
  }
  std::vector<Json> errors;
  errors.reserve(review.problems.size());
  for (const Problem& problem : review.problems)
    errors.push_back(
        Json::object({{"line", problem.line}, {"kind", name_of(problem.kind)}, {"message", problem.message}}));
  with_cost(subject_json(subject), review.cost)
      .with({{"block_count", review.block_count()}, {"blocks", Json::array(blocks)}, {"errors", Json::array(errors)}})
      .print();
}

void print_review(const Subject& subject, const Review& review, int64_t first, int64_t end) {
  Table summary = start_summary(subject);
  summary.add({"Loads", describe(review.cost)});
  summary.print();
  for (int64_t number = first; number < end; ++number) {
    Table calls({">Line", "Type", "Moves"});
    for (const TypedCall& typed : review.calls) {
      if (typed.block == number)
        calls.add({std::to_string(typed.line), std::string(c_name_of(typed.call.dtype)), describe_moves(typed.call)});
    }
    print_line();
    calls.print();
    print_slots(review.slots_after(number), number);
  }
  print_rest(end, review.block_count());
  print_line();
  for (const Problem& problem : review.problems)
    print_line(fmt::format("line {}: {}: {}", problem.line, name_of(problem.kind), problem.message));
  print_line(review.problems.empty() ? "No errors." : counted(std::ssize(review.problems), "error.", "errors."));
}

int show_review(const TilesFlags& options, Subject subject, const Context& context) {
  if (!options.calls.empty() && !options.calls_path.empty()) throw bad_input("give --call or --calls, not both");
  if (!options.block.empty()) throw bad_input("--block shapes a plan, and has no meaning for typed calls");
  const SharedBytes file = options.calls_path.empty() ? SharedBytes() : map_file(options.calls_path);
  const std::string arguments = join(options.calls, "\n");
  const Review review(options.calls_path.empty() ? arguments : as_text(file.span), subject.dtype, subject.operand);
  subject.operand = review.operand;
  if (review.calls.empty() && review.problems.empty()) throw bad_input("there is no call of load_gm_to_ca to model");
  (context.json ? print_review_json : print_review)(subject, review, options.first,
                                                    end_of_shown(options, review.block_count()));
  return review.problems.empty() ? 0 : 1;
}

}  // namespace

void add_tiles_command(Commands& commands) {
  const auto options = std::make_shared<TilesFlags>();
  Command& command = commands.add("tiles", "Model how a matmul's left operand would load into an Ascend core's L0A");
  command.option("FILE", options->path, "A capture, with --pass");
  command.option("--pass", options->pass, "A pass of a matmul, an attention or a convolution");
  command.option("--product", options->matmul, "Which of the group's matmuls, from 0");
  command.option("--shape", options->shape, "The operand without a capture: 32x48, or 12x128x64 for a batch");
  command.option("--type", options->type,
                 "half, bfloat16, float, int8, uint8, int32 or uint32 (default: the capture's, else half)");
  command.choice("--layout", options->layout, {"row", "column"}, "The fractals' order in global memory (default row)");
  command.option("--block", options->block, "Rows and columns to load at once, such as 64x128 (default: fill L0A)");
  command.option("--call", options->calls, "Check this C text instead of planning; each one is a line");
  command.option("--calls", options->calls_path, "Check the calls in this file");
  command.option("--first", options->first, "The first block to show (default 0)");
  command.option("--top", options->top, "Blocks to show, up to 1000 (default 2); totals and errors cover all");
  command.action([options](const Context& context) {
    const bool is_typed = !options->calls.empty() || !options->calls_path.empty();
    const Subject subject = subject_of(*options);
    return is_typed ? show_review(*options, subject, context) : show_plan(*options, subject, context);
  });
}

}  // namespace wg::cli
