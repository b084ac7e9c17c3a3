// The run that made a capture, so that it can be set up again.
#pragma once

#include <QDir>
#include <QStringList>

#include "capture/store/reader.h"
#include "views/setup/child.h"

namespace wg {

struct Rerun {
  QString model;
  QStringList arguments;
  QDir folder;          // Where its relative paths start.
  QStringList program;  // With its arguments, in the model's place.
};

// The model is looked for from the current folder, and then from the capture's. Empty where it is in neither.
// A program is set up in the first of the two that has it, or else in the current one.
std::optional<Rerun> rerun_of(const capture::Reader& reader);

QStringList to_list(const std::vector<std::string>& words);

}  // namespace wg
