#include <nlohmann/json.hpp>

#include "app/cli/output.h"

namespace wg::cli {

struct Json::Tree {
  nlohmann::ordered_json value;
};

Json::Json(bool value) : tree_(std::make_shared<Tree>(Tree{value})) {}
Json::Json(double value) : tree_(std::make_shared<Tree>(Tree{value})) {}
Json::Json(int64_t value) : tree_(std::make_shared<Tree>(Tree{value})) {}
Json::Json(std::string_view value) : tree_(std::make_shared<Tree>(Tree{std::string(value)})) {}

Json Json::object(const std::vector<std::pair<std::string, Json>>& members) { return Json().with(members); }

Json Json::with(const std::vector<std::pair<std::string, Json>>& members) const {
  Tree tree{tree_ ? tree_->value : nlohmann::ordered_json::object()};
  for (const auto& [name, member] : members) tree.value[name] = member.tree_ ? member.tree_->value : nullptr;
  Json result;
  result.tree_ = std::make_shared<Tree>(std::move(tree));
  return result;
}

Json Json::array(const std::vector<Json>& elements) {
  Tree tree{nlohmann::ordered_json::array()};
  for (const Json& element : elements) tree.value.push_back(element.tree_ ? element.tree_->value : nullptr);
  Json result;
  result.tree_ = std::make_shared<Tree>(std::move(tree));
  return result;
}

void Json::print() const {
  print_lines(tree_ ? tree_->value.dump(2, ' ', true, nlohmann::ordered_json::error_handler_t::replace) : "null");
}

}  // namespace wg::cli
