#include "engine/ptx/syntax.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "engine/ptx/operands.h"

namespace wg {
namespace {

constexpr uint64_t kMostBytes = uint64_t{1} << 48;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

void append_words(std::string_view text, std::vector<std::string_view>& words) {
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find('.'));
    if (!word.empty()) words.push_back(word);
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
}

// 32 for "32x2".
uint32_t leading_number(std::string_view text) {
  uint32_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// The words before a name: ".extern .shared .align 16 .b8".
PtxVariable take_qualifiers(PtxCursor& cursor, int line) {
  PtxVariable variable{.line = line, .alignment = 0};
  bool is_past_pointer = false;  // After ".ptr", a space and an alignment are those of what it points to.
  while (cursor.next().starts_with('.')) {
    std::vector<std::string_view> words;
    append_words(cursor.take(), words);
    for (const std::string_view word : words) {
      if (word == "align") {
        const uint64_t alignment = cursor.take_integer();
        if (!is_past_pointer) variable.alignment = alignment;
      } else if (word == "attribute") {
        cursor.take_operand();
      } else if (is_one_of(word, {"reg", "param", "local", "shared", "global", "const"})) {
        if (!is_past_pointer) variable.space = word;
      } else if (is_one_of(word, {"v2", "v4", "v8"})) {
        variable.lanes = leading_number(word.substr(1));
      } else if (!is_one_of(word, {"extern", "visible", "weak", "common", "ptr"})) {
        variable.type = word;
      }
      variable.is_extern |= word == "extern";
      is_past_pointer |= word == "ptr";
    }
  }
  variable.alignment = std::clamp<uint64_t>(std::max(variable.alignment, variable.bytes()), 1, 1 << 20);
  return variable;
}

// The name and what follows it: "table[2][4] = {...}", "%r<8>".
PtxVariable take_declarator(PtxCursor& cursor, PtxVariable variable) {
  variable.name = cursor.take();
  if (cursor.take_if("<")) {
    variable.range = cursor.take_integer();
    cursor.take_if(">");
  }
  while (cursor.take_if("[")) {
    variable.shape.push_back(cursor.next() == "]" ? 0 : cursor.take_operand().bits);
    cursor.take_if("]");
  }
  if (cursor.take_if("=")) {
    variable.initialiser = cursor.take_operand();
    if (!variable.shape.empty() && variable.shape[0] == 0) variable.shape[0] = variable.initialiser->parts.size();
  }
  return variable;
}

std::vector<PtxVariable> take_parameters(PtxCursor& cursor, int line) {
  std::vector<PtxVariable> parameters;
  if (!cursor.take_if("(") || cursor.take_if(")")) return parameters;
  uint64_t end = 0;
  do {
    PtxVariable& parameter = parameters.emplace_back(take_declarator(cursor, take_qualifiers(cursor, line)));
    parameter.offset = (end + parameter.alignment - 1) / parameter.alignment * parameter.alignment;
    end = std::min(parameter.offset + parameter.bytes(), kMostBytes);
  } while (cursor.take_if(","));
  cursor.take_if(")");
  return parameters;
}

std::array<int64_t, 3> take_sides(PtxCursor& cursor) {
  std::array<int64_t, 3> sides{1, 1, 1};
  for (int64_t& side : sides) {
    side = static_cast<int64_t>(cursor.take_integer());
    if (!cursor.take_if(",")) break;
  }
  return sides;
}

bool is_function_word(std::string_view text) { return text.ends_with(".entry") || text.ends_with(".func"); }

const char* end_of(std::string_view text) { return text.data() + text.size(); }

class Reader {
 public:
  explicit Reader(bool reads_bodies) : reads_bodies_(reads_bodies) {}

  void read(const PtxStatement& statement) {
    const std::string_view first = statement[0].text;
    const bool follows_header = std::exchange(follows_header_, false);
    if (first == "{") return open_block(follows_header);
    if (first == "}") return close_block(first);
    const bool is_header = first[0] == '.' && std::ranges::any_of(statement, is_function_word, &PtxToken::text);
    if (blocks_.empty() && is_header) return read_header(statement);
    if (!reads_bodies_) return;

    PtxCursor cursor(statement);
    if (is_ptx_label(statement)) {
      if (!blocks_.empty()) add_label(first);
    } else if (first == "@") {
      cursor.take();
      guard_ = cursor.take_operand();
    } else if (first[0] == '.') {
      read_directive(cursor, statement[0].line);
    } else if (!blocks_.empty()) {
      read_instruction(cursor, statement[0].line);
    }
  }

  PtxModule finish() {
    for (const auto& [location, label] : inlined_names_) {
      const auto start = string_labels_.find(label.name);
      if (start != string_labels_.end() && start->second + label.bits < strings_.size())
        module_.locations[location].function = strings_.substr(start->second + label.bits, kLongestName).c_str();
    }
    return std::move(module_);
  }

 private:
  static constexpr size_t kLongestName = 1024;

  PtxFunction& function() { return module_.functions.back(); }

  void open_block(bool follows_header) {
    if (follows_header) {
      function().has_body = true;
      blocks_.push_back(0);
      location_ = 0;
    } else if (!blocks_.empty()) {
      function().parent_blocks.push_back(blocks_.back());
      blocks_.push_back(function().parent_blocks.size() - 1);
    }
  }

  void close_block(std::string_view brace) {
    if (blocks_.empty()) return;
    blocks_.pop_back();
    function().text = {function().text.data(), end_of(brace)};
  }

  void read_header(const PtxStatement& statement) {
    PtxFunction& header = module_.functions.emplace_back();
    header.line = statement[0].line;
    header.text = {statement[0].text.data(), end_of(statement.back().text)};
    PtxCursor cursor(statement);
    while (!is_function_word(cursor.next())) cursor.take();
    header.is_entry = cursor.take().ends_with(".entry");
    if (cursor.take_if(".attribute")) cursor.take_operand();
    header.results = take_parameters(cursor, header.line);
    header.name = cursor.take();
    header.parameters = take_parameters(cursor, header.line);
    while (!cursor.is_done()) {
      const std::string_view word = cursor.take();
      if (word == ".reqntid" || word == ".maxntid") header.block = take_sides(cursor);
      if (word == ".reqnctapercluster") header.cluster = take_sides(cursor);
    }
    follows_header_ = true;
  }

  void add_label(std::string_view name) {
    function().labels.push_back({name, blocks_.back(), static_cast<uint32_t>(function().instructions.size())});
  }

  void read_instruction(PtxCursor& cursor, int line) {
    PtxInstruction instruction{line, blocks_.back(), location_, std::exchange(guard_, std::nullopt)};
    do append_words(cursor.take(), instruction.words);
    while (cursor.next().starts_with('.'));
    while (!cursor.is_done()) {
      instruction.operands.push_back(cursor.take_operand());
      if (!cursor.is_done() && !cursor.take_if(",")) instruction.operands.back() = {};
    }
    function().instructions.push_back(std::move(instruction));
  }

  void read_directive(PtxCursor& cursor, int line) {
    if (cursor.take_if(".loc")) {
      read_location(cursor);
    } else if (cursor.take_if(".file")) {
      const auto number = static_cast<int>(cursor.take_integer());
      const std::string_view quoted = cursor.take();
      if (quoted.size() >= 2) module_.files[number] = quoted.substr(1, quoted.size() - 2);
    } else if (cursor.take_if(".section")) {
      if (cursor.take_if(".debug_str")) read_strings(cursor);
    } else if (cursor.take_if(".address_size")) {
      module_.address_bits = static_cast<int>(cursor.take_integer());
    } else if (cursor.take_if(".alias")) {
      const std::string_view alias = cursor.take();
      if (cursor.take_if(",")) module_.aliases[alias] = cursor.take();
    } else if (cursor.take_if(".branchtargets")) {
      if (blocks_.empty() || function().labels.empty()) return;
      do function().labels.back().branch_targets.push_back(cursor.take());
      while (cursor.take_if(","));
    } else {
      read_variables(cursor, line);
    }
  }

  void read_variables(PtxCursor& cursor, int line) {
    PtxVariable common = take_qualifiers(cursor, line);
    if (common.space.empty()) return;
    common.block = blocks_.empty() ? 0 : blocks_.back();
    do (blocks_.empty() ? module_.variables : function().variables).push_back(take_declarator(cursor, common));
    while (cursor.take_if(","));
  }

  // ".loc 2 10 4, function_name $name, inlined_at 1 7 3", where the last three are those of an earlier ".loc".
  void read_location(PtxCursor& cursor) {
    const auto take_position = [&] {
      return Position{cursor.take_integer(), cursor.take_integer(), cursor.take_integer()};
    };
    const Position position = take_position();
    PtxLocation location{static_cast<int>(position[0]), static_cast<int>(position[1])};
    std::optional<PtxOperand> name;
    while (cursor.take_if(",")) {
      if (cursor.take_if("function_name")) name = cursor.take_operand();
      if (!cursor.take_if("inlined_at")) continue;
      const Position call = take_position();
      const auto [known, is_new] = latest_locations_.try_emplace(call, module_.locations.size());
      if (is_new) module_.locations.push_back({static_cast<int>(call[0]), static_cast<int>(call[1])});
      location.inlined_at = known->second;
    }
    location_ = latest_locations_[position] = module_.locations.size();
    module_.locations.push_back(std::move(location));
    if (name) inlined_names_.emplace_back(location_, std::move(*name));
  }

  // Labels, each before the bytes of a string.
  void read_strings(PtxCursor& cursor) {
    while (!cursor.is_done()) {
      if (cursor.next(1) == ":") string_labels_[cursor.next()] = strings_.size();
      const std::string_view word = cursor.take();
      if (word[0] >= '0' && word[0] <= '9') strings_.push_back(static_cast<char>(leading_number(word)));
    }
  }

  using Position = std::array<uint64_t, 3>;  // File, line and column.

  bool reads_bodies_;
  PtxModule module_;
  bool follows_header_ = false;
  std::vector<uint32_t> blocks_;  // Those that are open.
  std::optional<PtxOperand> guard_;
  uint32_t location_ = 0;
  std::map<Position, uint32_t> latest_locations_;
  std::vector<std::pair<uint32_t, PtxOperand>> inlined_names_;
  std::string strings_;
  std::map<std::string_view, size_t> string_labels_;
};

PtxModule read_module(std::string_view ptx, bool reads_bodies) {
  Reader reader(reads_bodies);
  for_each_ptx_statement(ptx, [&](const PtxStatement& statement) { reader.read(statement); });
  return reader.finish();
}

}  // namespace

std::string PtxInstruction::form() const {
  std::string text;
  for (const std::string_view word : words) text.append(text.empty() ? "" : ".").append(word);
  return text;
}

uint64_t PtxVariable::element_bytes() const {
  const uint32_t bits = leading_number(type.substr(std::min(type.find_first_of("123456789"), type.size())));
  return std::min(bits, 128U) / 8 * (type.ends_with("x2") ? 2 : 1);
}

uint64_t PtxVariable::bytes() const {
  uint64_t size = element_bytes() * lanes;
  for (const uint64_t side : shape) size = side != 0 && size > kMostBytes / side ? kMostBytes : size * side;
  return size;
}

const PtxFunction* PtxModule::function(std::string_view name) const {
  if (const auto alias = aliases.find(name); alias != aliases.end()) name = alias->second;
  const PtxFunction* found = nullptr;
  for (const PtxFunction& each : functions) {
    if (each.name == name && (found == nullptr || each.has_body)) found = &each;
  }
  return found;
}

PtxModule read_ptx(std::string_view ptx) { return read_module(ptx, true); }

std::vector<PtxFunction> read_ptx_entries(std::string_view ptx) {
  std::vector<PtxFunction> functions = read_module(ptx, false).functions;
  std::erase_if(functions, [](const PtxFunction& function) { return !function.is_entry || !function.has_body; });
  return functions;
}

}  // namespace wg
