#include "capture/sources/program/user_sources.h"

#include <gtest/gtest.h>

#include "capture/store/reader.h"
#include "capture/store/source_files.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

TEST(UserSources, OnlyTheUsersOwnUnchangedTextIsKept) {
  using namespace std::chrono_literals;
  const TempDir dir;
  std::filesystem::create_directories(dir / "site-packages/torch");
  const std::map<std::string, std::string> files{
      {"train.py", "loss.backward()\n"},       {"edited.py", "pass\n"},
      {"site-packages/imported.py", "pass\n"}, {"site-packages/torch/nn.py", "pass\n"},
      {"program", std::string("ELF\0", 4)},    {"large.py", std::string(kLongestSourceText + 1, '#')}};
  Stack stack{{dir / "gone.py", 1, "f"}, {"<frozen importlib._bootstrap>", 1, "f"}};
  for (const auto& [name, text] : files) {
    write_file(dir / name, as_bytes(text));
    stack.push_back({dir / name, 1, "f"});
  }
  for (const bool is_wanted : {true, false}) {
    UserSources sources;
    sources.is_wanted = is_wanted;
    std::filesystem::last_write_time(dir / "edited.py", std::filesystem::file_time_type::clock::now() + 1s);
    Writer writer(dir / "a.wgcap", true);
    sources.keep(writer, stack);
    writer.finish();

    const Reader reader(dir / "a.wgcap");
    for (const auto& [name, text] : files)
      EXPECT_EQ(source_text(reader, dir / name), is_wanted && name == "train.py" ? std::optional(text) : std::nullopt)
          << name;
  }
}

}  // namespace
}  // namespace wg::capture
