#include "capture/recorders/cuda/signature.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <map>
#include <memory>

namespace wg::cuda_recorder {
namespace {

using Text = std::string_view;

bool is_word(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

std::string without(std::string text, Text part) {
  for (size_t at = text.find(part); at != Text::npos; at = text.find(part, at)) text.erase(at, part.size());
  return text;
}

// The parts between the separators that lie outside all brackets.
std::vector<Text> split_outside(Text text, char separator) {
  std::vector<Text> parts;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (depth == 0 && text[i] == separator) {
      parts.push_back(text.substr(start, i - start));
      start = i + 1;
    }
    if (Text("<({[").find(text[i]) != Text::npos) ++depth;
    if (Text(">)}]").find(text[i]) != Text::npos) --depth;
  }
  parts.push_back(text.substr(start));
  return parts;
}

// Where the bracket opens that the text's last letter closes.
size_t opening_of(Text text, char open, char close) {
  if (!text.ends_with(close)) return text.size();
  int depth = 0;
  for (size_t i = text.size(); i-- > 0;) {
    if (text[i] == close) ++depth;
    if (text[i] == open) --depth;
    if (depth == 0) return i;
  }
  return text.size();
}

// A generic kernel is told from its siblings by the operation among its template's arguments.
std::string operation_in(Text arguments) {
  for (size_t end = 0; end < arguments.size(); ++end) {
    const size_t start = end;
    while (end < arguments.size() && is_word(arguments[end])) ++end;
    const Text word = arguments.substr(start, end - start);
    if (word.starts_with("gpu_") || word.ends_with("naryFunctor") || word.starts_with("Reduce") || word.ends_with("_t"))
      continue;
    for (const Text sign : {"Functor", "_kernel", "Kernel", "Ops", "_cuda", "launch_", "cutlass_"}) {
      if (word.find(sign) != Text::npos && word != sign) return std::string(word);
    }
  }
  return {};
}

std::string dtype_named(Text type) {
  static const std::map<Text, const char*> kTypes{{"float", "f32"},
                                                  {"float2", "f32"},
                                                  {"float4", "f32"},
                                                  {"double", "f64"},
                                                  {"double2", "f64"},
                                                  {"__half", "f16"},
                                                  {"__half2", "f16"},
                                                  {"c10::Half", "f16"},
                                                  {"cutlass::half_t", "f16"},
                                                  {"__nv_bfloat16", "bf16"},
                                                  {"__nv_bfloat162", "bf16"},
                                                  {"c10::BFloat16", "bf16"},
                                                  {"cutlass::bfloat16_t", "bf16"},
                                                  {"__nv_fp8_e4m3", "f8e4m3"},
                                                  {"c10::Float8_e4m3fn", "f8e4m3"},
                                                  {"__nv_fp8_e5m2", "f8e5m2"},
                                                  {"c10::Float8_e5m2", "f8e5m2"},
                                                  {"long", "i64"},
                                                  {"longlong", "i64"},
                                                  {"unsignedlong", "u64"},
                                                  {"unsignedlonglong", "u64"},
                                                  {"int", "i32"},
                                                  {"unsignedint", "u32"},
                                                  {"short", "i16"},
                                                  {"unsignedshort", "u16"},
                                                  {"signedchar", "i8"},
                                                  {"unsignedchar", "u8"},
                                                  {"bool", "u8"}};
  const auto found = kTypes.find(type);
  return found == kTypes.end() ? "" : found->second;
}

// Narrow types come first: kernels that store them also name the float that they sum in.
std::string likeliest_dtype(Text name) {
  const auto mentions = [&](std::initializer_list<Text> signs) {
    return std::ranges::any_of(signs, [&](Text sign) { return name.find(sign) != Text::npos; });
  };
  if (mentions({"BFloat16", "bfloat16", "bf16", "_tst_"})) return "bf16";
  if (mentions({"Half", "half", "f16", "fp16", "hgemm", "h16816", "h884", "h1688", "_hsh_", "_hhh_"})) return "f16";
  if (mentions({"float"})) return "f32";
  if (mentions({"double", "dgemm", "f64"})) return "f64";
  if (mentions({"<long", "(long)"})) return "i64";
  return mentions({"<int>"}) ? "i32" : "f32";
}

// The head is a demangled name without its parameters.
std::string shortened(Text head) {
  const Text function = head.substr(0, opening_of(head, '<', '>'));
  const std::string operation = operation_in(head.substr(function.size()));
  return std::string(split_outside(split_outside(function, ' ').back(), ':').back()) +
         (operation.empty() ? "" : "<" + operation + ">");
}

}  // namespace

std::string short_name_of(const std::string& name) {
  if (!name.ends_with(')')) return name;
  const std::string plain = without(name, "(anonymous namespace)::");
  std::string short_name = shortened(Text(plain).substr(0, opening_of(plain, '(', ')')));
  return short_name.empty() ? name : short_name;
}

Signature read_signature(const std::string& symbol) {
  // Separate compilation puts a prefix before the symbol of a static kernel.
  const size_t prefix_end = symbol.starts_with("__nv_static_") ? symbol.find("__Z") : std::string::npos;
  const std::string mangled = prefix_end == std::string::npos ? symbol : symbol.substr(prefix_end + 1);
  const std::unique_ptr<char, void (*)(void*)> demangled(
      mangled.starts_with("_Z") ? abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr) : nullptr, std::free);
  if (!demangled) return {symbol, symbol, symbol, {}, likeliest_dtype(symbol)};
  Signature signature{.symbol = symbol, .name = demangled.get(), .dtype = likeliest_dtype(demangled.get())};
  const std::string plain = without(signature.name, "(anonymous namespace)::");
  const Text head = Text(plain).substr(0, opening_of(plain, '(', ')'));
  signature.short_name = shortened(head);
  if (plain.size() <= head.size() + 2) return signature;
  for (const Text parameter : split_outside(Text(plain).substr(head.size() + 1, plain.size() - head.size() - 2), ',')) {
    std::string type = without(without(without(std::string(parameter), " const"), " restrict"), " ");
    const bool is_pointer = type.ends_with('*');
    if (is_pointer) type.pop_back();
    signature.parameters.push_back({dtype_named(type), is_pointer});
  }
  return signature;
}

}  // namespace wg::cuda_recorder
