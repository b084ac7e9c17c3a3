#include "engine/tensor/npy.h"

#include <gmock/gmock.h>

#include "engine/base/error.h"
#include "tests/support/temp_dir.h"

namespace wg {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Npy : public testing::Test {
 protected:
  std::string path() const { return dir_ / "tensor.npy"; }

  Tensor read(const std::string& header, const std::string& data) const {
    write_file(path(), as_bytes("\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data));
    return read_npy(path());
  }

 private:
  TempDir dir_;
};

TEST_F(Npy, WritesTheBytesThatNumPyWrites) {
  write_npy(path(), tensor_from_integers(DType::I16, {2}, {1, -2}));
  const std::string header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
  EXPECT_EQ(as_text(map_file(path()).span), "\x93NUMPY\1\0v\0"s + header + std::string(60, ' ') + "\n\1\0\xfe\xff"s);
}

TEST_F(Npy, ReadsBigEndianColumnMajorData) {
  const Tensor tensor = read("{'descr': '>u2', 'fortran_order': True, 'shape': (2, 3), }", "\0\1\0\4\0\2\0\5\0\3\0\6"s);
  ASSERT_EQ(tensor.shape, (Shape{2, 3}));
  for (int64_t i = 0; i < 6; ++i) EXPECT_EQ(tensor.integer(i), i + 1);
}

TEST_F(Npy, WidensTypesThatNumPyLacks) {
  write_npy(path(), tensor_from_reals(DType::BF16, {}, {-1.5}));
  const Tensor real = read_npy(path());
  EXPECT_EQ(real.dtype, DType::F32);
  EXPECT_EQ(real.shape, Shape());
  EXPECT_EQ(real.real(0), -1.5);

  write_npy(path(), tensor_from_integers(DType::I4, {1, 2}, {7, -8}));
  EXPECT_EQ(as_text(read_npy(path()).bytes.span), "\x07\xf8");
}

TEST_F(Npy, KeepsTheShapeOfAnEmptyTensor) {
  write_npy(path(), tensor_from_reals(DType::F32, {3, 0}, {}));
  EXPECT_EQ(read_npy(path()).shape, (Shape{3, 0}));
}

TEST_F(Npy, NamesWhatIsWrongWithAFile) {
  const auto expect_refusal = [&](const std::string& header, const std::string& cause) {
    EXPECT_THAT([&] { read(header, "1234"); }, ThrowsMessage<Error>(AllOf(HasSubstr(path()), HasSubstr(cause))));
  };
  expect_refusal("{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }", "cut short");
  expect_refusal("{'descr': '<c8', 'fortran_order': False, 'shape': (), }", "'<c8' is not supported");
  expect_refusal("{'descr': '<f4', 'fortran_order': False, 'shape': (a,), }", "malformed shape");
  expect_refusal("{'descr': '<f4', 'fortran_order': False}", "has no shape");
  write_file(path(), as_bytes("neither this nor that"));
  EXPECT_THAT([&] { read_npy(path()); }, ThrowsMessage<Error>(HasSubstr("not a .npy file")));
}

}  // namespace
}  // namespace wg
