// The user's edit of a kernel, kept in a file that is named after the original text, so it outlasts the window.
#pragma once

#include <QString>

#include "capture/code/stages.h"

namespace wg {

struct Edit {
  QString stage;  // "glsl", "hlsl", "wgsl", "cuda" or "ptx". Empty where there is nothing to edit.
  QString original;
  QString text;
  QString path;  // Need not exist.
  bool is_decompiled = false;

  // Also removes the file of an edit that has been reverted, unless `even_unchanged`.
  void save(bool even_unchanged) const;
};

// A kernel without a source is decompiled, so this belongs in a job.
Edit load_edit(const capture::Reader& reader, capture::Id kernel, const Progress& progress);

}  // namespace wg
