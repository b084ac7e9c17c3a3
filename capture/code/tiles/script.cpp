#include "capture/code/tiles/script.h"

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <map>

#include "capture/code/tiles/tokens.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::tiles {
namespace {

constexpr int64_t kLargestNumber = int64_t{1} << 61;
constexpr int kDeepest = 100;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

struct Type {
  bool is_pointer = false;
  std::optional<DType> dtype;
  std::string_view space;  // "__ca__", "__gm__", or empty where it is not said.
};

// A number, or a pointer that is `number` bytes past `root`, a name that was given no value.
struct Value {
  int64_t number = 0;
  Type type;
  std::string_view root;
};

int64_t read_number(std::string_view token) {
  std::string_view digits = token.substr(0, token.find_last_not_of("uUlL") + 1);
  int base = digits.starts_with('0') ? 8 : 10;
  if (digits.starts_with("0x") || digits.starts_with("0X")) {
    base = 16;
    digits.remove_prefix(2);
  }
  int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  if (error == std::errc::result_out_of_range || number > kLargestNumber) throw bad_input("{} is too large", token);
  if (error != std::errc{} || end != digits.data() + digits.size())
    throw bad_input("'{}' is not a whole number", token);
  return number;
}

int64_t calculate(int64_t left, std::string_view op, int64_t right) {
  if (is_one_of(op, {"/", "%"}) && right == 0) throw bad_input("division by zero");
  if (is_one_of(op, {"<<", ">>"}) && (right < 0 || right > 61)) throw bad_input("cannot shift by {}", right);
  if (op == "/") return left / right;
  if (op == "%") return left % right;
  if (op == ">>") return left >> right;
  int64_t result = op == "+" ? left + right : left - right;
  const bool overflows =
      is_one_of(op, {"*", "<<"}) && __builtin_mul_overflow(left, op == "*" ? right : int64_t{1} << right, &result);
  if (overflows || result > kLargestNumber || result < -kLargestNumber)
    throw bad_input("{} {} {} is too large", left, op, right);
  return result;
}

int64_t number_of(const Value& value, std::string_view what) {
  if (!value.type.is_pointer) return value.number;
  if (value.root.empty()) throw bad_input("{} must be a number, not a pointer", what);
  throw bad_input("{} must be a number, and '{}' is not declared as one", what, value.root);
}

int precedence_of(std::string_view op) {
  return is_one_of(op, {"*", "/", "%"}) ? 3 : is_one_of(op, {"+", "-"}) ? 2 : is_one_of(op, {"<<", ">>"}) ? 1 : 0;
}

class Parser {
 public:
  Parser(std::string_view text, DType dtype) : tokens_(text), dtype_(dtype) {}

  Script read() {
    while (!tokens_.peek().empty()) {
      const Tokens start = tokens_;
      try {
        depth_ = 0;
        statement();
      } catch (const Error& error) {
        script_.problems.push_back({start.line(), Problem::Kind::Syntax, error.what()});
        tokens_ = start;
        skip_statement();
      }
    }
    return std::move(script_);
  }

 private:
  // Semicolons may be left out, so a call at the start of a line also ends what came before.
  void skip_statement() {
    while (!is_one_of(tokens_.next(), {";", ""})) {
      if (tokens_.starts_line() && is_one_of(tokens_.peek(), {"load_gm_to_ca", "mad"})) return;
    }
  }

  void statement() {
    const int line = tokens_.line();
    if (tokens_.take(";")) return;
    if (const std::optional<Type> declared = type()) return declaration(*declared);
    if (tokens_.take("load_gm_to_ca")) return call(line);
    if (!is_one_of(tokens_.peek(), {"mad", "set_flag", "wait_flag", "pipe_barrier"}))
      throw bad_input("expected load_gm_to_ca, mad or a declaration, not {}", tokens_.quoted());
    const bool frees_slots = tokens_.next() == "mad";
    tokens_.expect("(");
    for (int open = 1; open > 0; tokens_.next()) {
      if (is_one_of(tokens_.peek(), {";", "", "load_gm_to_ca", "mad"})) tokens_.expect(")");
      open += tokens_.peek() == "(" ? 1 : tokens_.peek() == ")" ? -1 : 0;
    }
    if (frees_slots && !script_.calls.empty()) block_ = script_.calls.back().block + 1;
  }

  std::optional<Type> type() {
    std::optional<Type> found;
    std::string_view name;
    for (;; tokens_.next()) {
      const std::string_view word = tokens_.peek();
      const bool is_space = is_one_of(word, {"__ca__", "__gm__", "__cb__", "__cbuf__", "__ubuf__"});
      const bool is_name = find_type(word) || is_one_of(word, {"int", "unsigned", "long", "bool", "auto", "size_t",
                                                               "int16_t", "uint16_t", "int64_t", "uint64_t", "void",
                                                               "double", "char", "short", "addr_cal_mode_t"});
      if (!is_space && !is_name && !is_one_of(word, {"const", "constexpr", "static"})) break;
      if (!found) found.emplace();
      if (is_space) found->space = word;
      if (is_name) name = word;
    }
    if (found && tokens_.take("*")) {
      found->is_pointer = true;
      found->dtype = read_type(name);
    }
    return found;
  }

  static Value cast(Value value, const Type& to) {
    if (to.is_pointer) value.type = {true, to.dtype, to.space.empty() ? value.type.space : to.space};
    return value;
  }

  void declaration(const Type& declared) {
    if (!tokens_.at_name()) throw bad_input("expected a name before {}", tokens_.quoted());
    const std::string_view name = tokens_.next();
    Value value{.root = name};
    if (!declared.is_pointer || tokens_.peek() == "=") {
      tokens_.expect("=");
      value = expression();
    }
    names_[name] = cast(value, declared);
  }

  Value combine(Value left, std::string_view op, Value right) const {
    if (op == "+" && !left.type.is_pointer) std::swap(left, right);
    const std::string what = fmt::format("an operand of '{}'", op);
    if (!left.type.is_pointer || !is_one_of(op, {"+", "-"}))
      return {calculate(number_of(left, what), op, number_of(right, what))};
    const int64_t step = element_bytes(left.type.dtype.value_or(dtype_));
    left.number = calculate(left.number, op, calculate(number_of(right, "an offset"), "*", step));
    return left;
  }

  Value expression(int weakest = 1) {
    Value value = operand();
    while (precedence_of(tokens_.peek()) >= weakest) {
      const std::string_view op = tokens_.next();
      value = combine(value, op, expression(precedence_of(op) + 1));
    }
    return value;
  }

  Value operand() {
    if (++depth_ > kDeepest) throw bad_input("the expression is over {} levels deep", kDeepest);
    const Value value = unnested_operand();
    --depth_;
    return value;
  }

  Value unnested_operand() {
    if (tokens_.take("-")) return {-number_of(operand(), "what is negated")};
    if (tokens_.take("&")) {
      const Value array = operand();
      tokens_.expect("[");
      const Value index = expression();
      tokens_.expect("]");
      return combine(array, "+", index);
    }
    if (tokens_.take("(")) {
      if (const std::optional<Type> to = type()) {
        tokens_.expect(")");
        return cast(operand(), *to);
      }
      const Value value = expression();
      tokens_.expect(")");
      return value;
    }
    if (tokens_.at_name()) return named();
    if (tokens_.peek().find_first_of("0123456789") != 0)
      throw bad_input("expected a number or a name before {}", tokens_.quoted());
    return {read_number(tokens_.next())};
  }

  Value named() {
    std::string_view name = tokens_.next();
    while (tokens_.take("::")) name = tokens_.next();
    if (const auto found = names_.find(name); found != names_.end()) return found->second;
    if (is_one_of(name, {"inc", "false"})) return {0};
    if (is_one_of(name, {"dec", "true"})) return {1};
    return {0, {.is_pointer = true}, name};
  }

  // Nothing says how far apart two bare names are, so each memory has one.
  int64_t address_of(const Value& value, std::string_view what, std::string_view space) {
    if (!value.type.space.empty() && value.type.space != space)
      throw bad_input("{} must point into {}, not {}", what, space, value.type.space);
    if (value.root.empty()) return value.number;
    const std::string_view root = roots_.try_emplace(space, value.root).first->second;
    if (value.root != root) {
      throw bad_input("'{0}' is the start of {1}, so '{2}' needs a place, as in `auto {2} = {0} + 256;`", root, space,
                      value.root);
    }
    return value.number;
  }

  void call(int line) {
    std::vector<Value> values;
    tokens_.expect("(");
    do {
      values.push_back(expression());
    } while (tokens_.take(","));
    const int last_line = tokens_.line();
    tokens_.expect(")");
    if (values.size() != 6 && values.size() != 8 && values.size() != 9)
      throw bad_input("load_gm_to_ca takes 6, 8 or 9 arguments, not {}", values.size());

    const DType dtype = values[0].type.dtype.value_or(values[1].type.dtype.value_or(dtype_));
    Call made{.form = static_cast<Form>(values.size()),
              .dtype = dtype,
              .dst_bytes = address_of(typed(values[0], dtype), "dst", "__ca__"),
              .src_bytes = address_of(typed(values[1], dtype), "src", "__gm__"),
              .base_index = number_of(values[2], "baseIdx"),
              .repeat = number_of(values[3], "repeat"),
              .src_stride = number_of(values[4], "srcStride"),
              .sid = number_of(values[values.size() == 6 ? 5 : 6], "sid")};
    if (made.form != Form::Short) {
      made.dst_gap = number_of(values[5], "dstStride");
      made.mode = number_of(values.back(), "addr_cal_mode (inc or dec)");
    }
    if (made.form == Form::LongWithWait) made.wait = number_of(values[7], "hw_wait_ctrl");
    if (const DType source = values[1].type.dtype.value_or(dtype); source != dtype) {
      script_.problems.push_back({line, Problem::Kind::Type,
                                  fmt::format("dst points to {} and src to {}", c_name_of(dtype), c_name_of(source))});
    }
    script_.calls.push_back({made, line, last_line, block_});
  }

  // A pointer with no type of its own takes the other's, and its offset was counted in elements of the default type.
  Value typed(Value value, DType dtype) const {
    if (value.type.is_pointer && !value.type.dtype)
      value.number = calculate(value.number / element_bytes(dtype_), "*", element_bytes(dtype));
    return value;
  }

  Tokens tokens_;
  DType dtype_;
  Script script_;
  std::map<std::string_view, Value> names_;
  std::map<std::string_view, std::string_view> roots_;  // By space.
  int64_t block_ = 0;
  int depth_ = 0;
};

}  // namespace

std::string_view name_of(Problem::Kind kind) {
  constexpr std::array<std::string_view, 8> kNames = {"syntax",     "type",     "field",        "sid",
                                                      "misaligned", "overflow", "out_of_range", "overwritten"};
  return kNames.at(static_cast<size_t>(kind));
}

Script read_calls(std::string_view text, DType dtype) {
  constexpr int64_t kLongestText = 4 << 20;
  if (std::ssize(text) > kLongestText)
    throw bad_input("the calls take {}, and at most {} are read", format_bytes(std::ssize(text)),
                    format_bytes(kLongestText));
  return Parser(text, dtype).read();
}

}  // namespace wg::tiles
