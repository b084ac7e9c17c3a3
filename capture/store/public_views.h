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

// What belongs to one rank of a capture that holds several. The id 0 stands for rows that name none.
struct RankShare {
  std::vector<Id> processes;
  std::vector<Id> devices;
  std::vector<Id> queues;
};

class PublicViewReader {
 public:
  explicit PublicViewReader(const Reader& reader) : database_(reader.connect()) {}

  // With a share, what belongs to another rank is left out. What all have in common is always given.
  void for_each_row(const PublicView& view, const RankShare* share,
                    const std::function<void(const Statement& row)>& visit) const;

 private:
  std::shared_ptr<const Database> database_;
};

}  // namespace wg::capture
