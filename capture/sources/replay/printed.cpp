#include "capture/sources/replay/printed.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "engine/base/error.h"

namespace wg::capture {

PrintedText::PrintedText()
    : file_(memfd_create("printed", MFD_CLOEXEC)), real_output_(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) {
  std::fflush(stdout);
  if (file_.get() < 0 || real_output_.get() < 0 || dup2(file_.get(), STDOUT_FILENO) < 0)
    throw system_failure("what the kernel prints cannot be kept apart from the result");
}

PrintedText::~PrintedText() {
  std::fflush(stdout);
  dup2(real_output_.get(), STDOUT_FILENO);
}

std::string PrintedText::take() {
  std::fflush(stdout);
  std::string text(std::max<off_t>(lseek(file_.get(), 0, SEEK_CUR), 0), 0);
  text.resize(std::max<ssize_t>(pread(file_.get(), text.data(), text.size(), 0), 0));
  lseek(file_.get(), 0, SEEK_SET);
  return text;
}

}  // namespace wg::capture
