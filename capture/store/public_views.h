// Reads the public SQL views as this release defines them, so that none of an untrusted capture's own SQL runs.
#pragma once

#include "capture/store/database.h"
#include "capture/store/reader.h"

namespace wg::capture {

struct PublicView {
  struct Column {
    std::string name;
    Statement::Type type = Statement::Type::Integer;
  };

  std::string name;
  std::vector<Column> columns;
};

const std::vector<PublicView>& public_views();

class PublicViewReader {
 public:
  explicit PublicViewReader(const Reader& reader) : database_(reader.connect()) {}

  // With `processes`, what belongs to any other process is left out. What processes share is always given.
  void for_each_row(const PublicView& view, const std::vector<Id>* processes,
                    const std::function<void(const Statement& row)>& visit) const;

 private:
  std::shared_ptr<const Database> database_;
};

}  // namespace wg::capture
