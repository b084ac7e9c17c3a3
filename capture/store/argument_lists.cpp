#include "capture/store/argument_lists.h"

#include "capture/store/database.h"

namespace wg::capture {
namespace {

Arguments argument_list_in(auto& database, Id list) {
  Arguments arguments;
  for (auto&& row = database.query_often("SELECT bytes FROM argument_list WHERE id = ?", list); row.step();)
    arguments.bytes = row.text(0);
  for (auto&& row = database.query_often("SELECT name, value FROM argument WHERE list = ? ORDER BY position", list);
       row.step();)
    arguments.values.emplace_back(row.text(0), row.text(1));
  for (auto&& row = database.query_often("SELECT name, value FROM attribute WHERE list = ?", list); row.step();)
    arguments.attributes[row.text(0)] = row.integer(1);
  return arguments;
}

}  // namespace

Arguments read_arguments(const Database& database, Id list) { return argument_list_in(database, list); }
Arguments read_arguments(Database& database, Id list) { return argument_list_in(database, list); }

}  // namespace wg::capture
