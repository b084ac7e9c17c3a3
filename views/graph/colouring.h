// What the colours of the graph's groups stand for.
#pragma once

#include <QColor>
#include <map>

#include "views/common/session.h"

namespace wg {

enum class ColourBy { Time, LocalError, AccumulatedError, Faults };

struct Colouring {
  struct Mark {
    QColor colour;
    QString text;
  };
  std::map<Id, Mark> groups;  // Those left out are plain.
  std::vector<Mark> legend;
  QString note;  // Why there is nothing to colour by.
};

// In the present theme.
Colouring colour_groups(const OpenCapture& capture, ColourBy by);

}  // namespace wg
