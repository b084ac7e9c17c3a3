#include "capture/store/argument_lists.h"

#include "capture/store/database.h"

namespace wg::capture {

Arguments read_arguments(const Database& database, Id list) {
  Arguments arguments;
  if (Statement row = database.query("SELECT bytes FROM argument_list WHERE id = ?", list); row.step())
    arguments.bytes = row.text(0);
  for (Statement row = database.query("SELECT name, value FROM argument WHERE list = ? ORDER BY position", list);
       row.step();)
    arguments.values.emplace_back(row.text(0), row.text(1));
  for (Statement row = database.query("SELECT name, value FROM attribute WHERE list = ?", list); row.step();)
    arguments.attributes[row.text(0)] = row.integer(1);
  return arguments;
}

}  // namespace wg::capture
