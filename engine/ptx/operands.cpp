#include "engine/ptx/operands.h"

#include <bit>
#include <cctype>
#include <charconv>

namespace wg {
namespace {

using Kind = PtxOperand::Kind;

constexpr int kDeepestNesting = 64;

PtxOperand integer(uint64_t bits) { return {.kind = Kind::Integer, .bits = bits}; }

PtxOperand in_base(Kind kind, std::string_view digits, int base) {
  PtxOperand number{kind};
  const char* end = digits.data() + digits.size();
  const std::from_chars_result read = std::from_chars(digits.data(), end, number.bits, base);
  return read.ec == std::errc() && read.ptr == end ? number : PtxOperand{};
}

// 0 for what is no binary operator. A shift is two tokens.
int precedence_of(std::string_view mark, std::string_view following) {
  if (mark == "*" || mark == "/") return 6;
  if (mark == "+" || mark == "-") return 5;
  if ((mark == "<" || mark == ">") && following == mark) return 4;
  if (mark == "&") return 3;
  if (mark == "^") return 2;
  return mark == "|" ? 1 : 0;
}

// A bracketed expression was read as a list of one.
PtxOperand unbracketed(PtxOperand operand) {
  return operand.kind == Kind::List && operand.parts.size() == 1 ? std::move(operand.parts[0]) : std::move(operand);
}

PtxOperand combine(char mark, PtxOperand left, const PtxOperand& right) {
  if (mark == '|' && right.kind == Kind::Name) return {.kind = Kind::Pair, .parts = {std::move(left), right}};
  const bool is_offset = left.kind == Kind::Name && (mark == '+' || mark == '-');
  if ((left.kind != Kind::Integer && !is_offset) || right.kind != Kind::Integer) return {};
  const auto divisor = static_cast<int64_t>(right.bits);
  switch (mark) {
    case '+': left.bits += right.bits; break;
    case '-': left.bits -= right.bits; break;
    case '*': left.bits *= right.bits; break;
    case '&': left.bits &= right.bits; break;
    case '^': left.bits ^= right.bits; break;
    case '|': left.bits |= right.bits; break;
    case '<': left.bits <<= right.bits % 64; break;
    case '>': left.bits = static_cast<int64_t>(left.bits) >> right.bits % 64; break;
    default:
      if (divisor == 0) return {};
      left.bits = divisor == -1 ? -left.bits : static_cast<int64_t>(left.bits) / divisor;
  }
  return left;
}

PtxOperand negative(PtxOperand operand) {
  if (operand.kind == Kind::Integer) return integer(-operand.bits);
  if (operand.kind != Kind::Float32 && operand.kind != Kind::Float64) return {};
  operand.bits ^= uint64_t{1} << (operand.kind == Kind::Float32 ? 31 : 63);
  return operand;
}

PtxOperand with_prefix(char mark, PtxOperand operand) {
  if (mark == '+') return operand;
  if (mark == '-') return negative(std::move(operand));
  if (operand.kind == Kind::Integer) return integer(mark == '~' ? ~operand.bits : operand.bits == 0);
  operand.is_negated = !operand.is_negated;
  return operand.kind == Kind::Name && mark == '!' ? operand : PtxOperand{};
}

}  // namespace

std::string_view PtxCursor::take() {
  const std::string_view text = next();
  if (!is_done()) rest_ = rest_.subspan(1);
  return text;
}

bool PtxCursor::take_if(std::string_view text) { return next() == text && !take().empty(); }

PtxOperand PtxCursor::take_operand() { return take_expression(1); }

uint64_t PtxCursor::take_integer() {
  const PtxOperand operand = take_term();
  return operand.kind == Kind::Integer ? operand.bits : 0;
}

PtxOperand PtxCursor::take_expression(int least_precedence) {
  PtxOperand left = take_term();
  for (int precedence = 0; (precedence = precedence_of(next(), next(1))) >= least_precedence;) {
    const char mark = take()[0];
    if (mark == '<' || mark == '>') take();
    if (left.kind == Kind::Pair) left = {};
    left = combine(mark, unbracketed(std::move(left)), unbracketed(take_expression(precedence + 1)));
  }
  return left;
}

PtxOperand PtxCursor::take_list(Kind kind, std::string_view closer) {
  PtxOperand list{kind};
  if (take_if(closer)) return list;
  do list.parts.push_back(take_operand());
  while (take_if(","));
  return take_if(closer) ? list : PtxOperand{};
}

PtxOperand PtxCursor::take_number() {
  std::string_view text = take();
  const int prefix = text.size() > 2 && text[0] == '0' ? std::tolower(static_cast<unsigned char>(text[1])) : 0;
  if (prefix == 'f' || prefix == 'd') return in_base(prefix == 'f' ? Kind::Float32 : Kind::Float64, text.substr(2), 16);
  if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    std::string whole(text);
    // An exponent's sign ends a token.
    if (whole.ends_with('e') || whole.ends_with('E')) whole.append(take()).append(take());
    double value = 0;
    std::from_chars(whole.data(), whole.data() + whole.size(), value);
    return {.kind = Kind::Float64, .bits = std::bit_cast<uint64_t>(value)};
  }
  if (text.ends_with('U')) text.remove_suffix(1);
  if (prefix == 'x' || prefix == 'b') return in_base(Kind::Integer, text.substr(2), prefix == 'x' ? 16 : 2);
  return in_base(Kind::Integer, text, text[0] == '0' ? 8 : 10);
}

PtxOperand PtxCursor::take_term() {
  if (is_done()) return {};
  const auto first = static_cast<unsigned char>(next()[0]);
  if (std::isdigit(first) != 0 || first == '.') return take_number();
  const std::string_view text = take();
  if (text == "WARP_SZ") return integer(32);
  if (depth_ == kDeepestNesting) return {};

  ++depth_;
  PtxOperand term;
  if (first == '{' || first == '(') {
    term = take_list(Kind::List, first == '{' ? "}" : ")");
  } else if (first == '[') {
    term = take_list(Kind::Address, "]");
  } else if (std::string_view("+-~!").find(text[0]) != std::string_view::npos) {
    term = with_prefix(text[0], unbracketed(take_term()));
  } else if (text == "generic" && next() == "(") {
    term = unbracketed(take_term());
    term.is_generic = true;
  } else if (std::isalpha(first) != 0 || first == '_' || first == '$' || first == '%') {
    term = {.kind = Kind::Name, .name = text};
    if (take_if("[")) {
      const PtxOperand index = take_operand();
      term.kind = take_if("]") && index.kind == Kind::Integer ? Kind::Element : Kind::Malformed;
      term.bits = index.bits;
    }
  }
  --depth_;
  return term;
}

}  // namespace wg
