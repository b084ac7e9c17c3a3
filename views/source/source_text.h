// Finds the text of a file that a capture's stacks name.
#pragma once

#include <QStringList>

#include "capture/store/reader.h"

namespace wg {

struct SourceText {
  enum class Origin { Missing, Capture, Machine };

  Origin origin = Origin::Missing;
  QString path;  // Where it was read, on this machine.
  QString text;
};

// The capture's own copy, or else the file at that path. Failing both, it is looked for under `folders`, beside the
// capture and in the current folder, by the longest end of its path that is found there.
SourceText find_source_text(const capture::Reader& reader, const std::string& file, QStringList folders);

}  // namespace wg
