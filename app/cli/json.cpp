#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "app/cli/json_document.h"
#include "app/cli/output.h"
#include "engine/base/error.h"
#include "engine/base/gzip.h"
#include "engine/base/scan.h"

namespace wg::cli {

struct Json::Tree {
  enum class Kind { Scalar, Object, List };

  Kind kind = Kind::Scalar;
  nlohmann::json scalar;
  std::vector<std::pair<std::string, Json>> members;
  std::function<Json(int64_t)> element;
  int64_t size = 0;
  int64_t full_count = 0;
};

// Writes the document as it goes, so that a list of any length takes no memory.
class JsonDocument {
 public:
  explicit JsonDocument(const std::string& path) {
    if (!path.empty()) file_.emplace(path);
  }

  std::string command;
  int64_t list_limit = kDefaultJsonLimit;

  void add_result(const Json& result) {
    open(command);
    if (!result.tree_ || result.tree_->kind != Kind::Object) return add_member("result", result);
    for (const auto& [name, value] : result.tree_->members) add_member(name, value);
  }

  void keep_message(std::string_view text) {
    constexpr size_t kMostMessages = 100;
    if (messages_.size() == kMostMessages) messages_.pop_back();
    messages_.emplace_back(text);
    ++message_count_;
  }

  void pass_on(std::string_view text) {
    is_passed_on_ = true;
    text_ += text;
    flush();
  }

  void finish(int exit_status, std::string_view error) {
    // Another machine's failure comes as a status alone, and the status of `record` is its program's.
    const bool has_failed_unseen = closers_.empty() && exit_status > 1 && command != "record";
    if (error.empty() && has_failed_unseen) error = "the command failed; standard error says why";
    if (!is_passed_on_ && (!closers_.empty() || !error.empty())) close_document(exit_status, error);
    flush();
    if (file_) file_->finish();
  }

 private:
  using Kind = Json::Tree::Kind;

  static const char* error_kind(int exit_status) {
    if (exit_status == static_cast<int>(Cause::Interrupted)) return "interrupted";
    return exit_status == static_cast<int>(Cause::BadInput) ? "bad_input" : "system";
  }

  void open(std::string_view schema) {
    if (!closers_.empty()) return;
    begin('{', '}');
    add_member("schema", fmt::format("warpglass.{}", schema));
    add_member("schema_version", kJsonSchemaVersion);
  }

  void close_document(int exit_status, std::string_view error) {
    open("error");
    while (closers_.size() > 1) end();
    if (message_count_ > std::ssize(messages_)) {
      counts_.emplace_back("messages", message_count_);
      is_truncated_ = true;
    }
    const Json counts = Json::object(counts_);
    list_limit = 0;
    add_member("counts", counts);
    add_member("truncated", is_truncated_);
    add_member("messages", Json::array(messages_));
    add_member("exit_status", exit_status);
    if (!error.empty()) add_member("error", Json::object({{"kind", error_kind(exit_status)}, {"message", error}}));
    end();
    text_ += '\n';
  }

  void flush() {
    clear_progress();
    file_ ? file_->write(text_) : write_output(text_);
    text_.clear();
  }

  void new_line() {
    text_ += '\n';
    text_.append(2 * closers_.size(), ' ');
  }

  void begin(char opener, char closer) {
    text_ += opener;
    closers_ += closer;
    is_empty_ = true;
  }

  void end() {
    const char closer = closers_.back();
    closers_.pop_back();
    if (!std::exchange(is_empty_, false)) new_line();
    text_ += closer;
  }

  void begin_entry() {
    constexpr size_t kPieceBytes = size_t{1} << 16;
    if (text_.size() > kPieceBytes) flush();
    if (!std::exchange(is_empty_, false)) text_ += ',';
    new_line();
  }

  void write_scalar(const nlohmann::json& scalar) {
    text_ += scalar.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  }

  void add_member(const std::string& name, const Json& value, const std::string& parent = {}) {
    begin_entry();
    write_scalar(name);
    text_ += ": ";
    write(value, parent.empty() ? name : parent + '.' + name);
  }

  void write(const Json& value, const std::string& path) {
    if (!value.tree_ || value.tree_->kind == Kind::Scalar)
      return write_scalar(value.tree_ ? value.tree_->scalar : nlohmann::json());
    if (value.tree_->kind == Kind::List) return write_list(*value.tree_, path);
    begin('{', '}');
    for (const auto& [name, member] : value.tree_->members) add_member(name, member, path);
    end();
  }

  // Numbers are never cut, since they are shapes, indices, or values that were asked for. Nor is advice, whose commands
  // would change their meaning. Other texts, such as flags, are spared by a small limit.
  int64_t shown_size(const Json::Tree& list, const std::string& path) const {
    if (list_limit == 0 || list.size <= list_limit || scan::contains(path, ".actions")) return list.size;
    const Json first = list.element(0);
    if (first.tree_ && first.tree_->kind != Kind::Scalar) return list_limit;
    const bool has_texts = first.tree_ && first.tree_->scalar.is_string();
    return has_texts ? std::min(list.size, std::max(list_limit, kDefaultJsonLimit)) : list.size;
  }

  void write_list(const Json::Tree& list, const std::string& path) {
    const bool is_inside_list = closers_.find(']') != std::string::npos;
    const int64_t size = shown_size(list, path);
    is_truncated_ |= size < list.full_count;
    if (!is_inside_list || size < list.full_count) counts_.emplace_back(path, list.full_count);
    begin('[', ']');
    for (int64_t i = 0; i < size; ++i) {
      const Json element = list.element(i);
      begin_entry();
      write(element, fmt::format("{}[{}]", path, i));
    }
    end();
  }

  std::optional<GzipWriter> file_;
  std::string text_;
  std::string closers_;
  std::vector<std::pair<std::string, Json>> counts_;
  std::vector<std::string> messages_;
  int64_t message_count_ = 0;
  bool is_empty_ = true;  // The innermost object or list.
  bool is_truncated_ = false;
  bool is_passed_on_ = false;
};

namespace {

std::unique_ptr<JsonDocument> json_document;

}  // namespace

Json::Json(bool value) : tree_(std::make_shared<Tree>(Tree{.scalar = value})) {}
Json::Json(double value) : tree_(std::make_shared<Tree>(Tree{.scalar = value})) {}
Json::Json(int64_t value) : tree_(std::make_shared<Tree>(Tree{.scalar = value})) {}
Json::Json(std::string_view value) : tree_(std::make_shared<Tree>(Tree{.scalar = std::string(value)})) {}

Json Json::object(const std::vector<std::pair<std::string, Json>>& members) { return Json().with(members); }

Json Json::with(const std::vector<std::pair<std::string, Json>>& members) const {
  Tree tree{.kind = Tree::Kind::Object};
  if (tree_) tree.members = tree_->members;
  const auto older = std::ssize(tree.members);
  for (const auto& member : members) {
    const auto end = tree.members.begin() + older;
    const auto same =
        std::find_if(tree.members.begin(), end, [&](const auto& one) { return one.first == member.first; });
    if (same != end) {
      same->second = member.second;
    } else {
      tree.members.push_back(member);
    }
  }
  Json result;
  result.tree_ = std::make_shared<Tree>(std::move(tree));
  return result;
}

Json Json::array(const std::vector<Json>& elements) { return first_of(elements, std::ssize(elements)); }

Json Json::first_of(const std::vector<Json>& elements, int64_t full_count) {
  return generated(std::ssize(elements), full_count, [elements](int64_t index) { return elements[index]; });
}

Json Json::generated(int64_t size, int64_t full_count, std::function<Json(int64_t)> element) {
  Json result;
  result.tree_ = std::make_shared<Tree>(Tree{
      .kind = Tree::Kind::List, .element = std::move(element), .size = size, .full_count = std::max(size, full_count)});
  return result;
}

void Json::print() const {
  if (!json_document) throw std::logic_error("JSON was printed without --json");
  json_document->add_result(*this);
}

void request_json(const std::string& path) { json_document = std::make_unique<JsonDocument>(path); }

void describe_json(const std::string& command, int64_t list_limit) {
  if (!json_document) request_json({});
  json_document->command = command;
  json_document->list_limit = list_limit;
}

int64_t json_list_limit() { return json_document ? json_document->list_limit : 0; }

void keep_json_message(std::string_view text) {
  if (json_document) json_document->keep_message(text);
}

void pass_on_json(std::string_view text) { json_document ? json_document->pass_on(text) : write_output(text); }

void finish_json(int exit_status, std::string_view error) {
  if (const std::unique_ptr<JsonDocument> document = std::move(json_document)) document->finish(exit_status, error);
}

}  // namespace wg::cli
