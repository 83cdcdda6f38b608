#include "format/npy.hpp"

#include "support/support.hpp"

namespace caffe::testing {
namespace {

using namespace std::string_literals;
using Npy = InFolder;

void write_raw_npy(const std::string& header, const std::string& payload) {
  write_file("a.npy",
             concat("\x93NUMPY\1\0"s, static_cast<char>(header.size()), '\0', header, payload));
}

TEST_F(Npy, EveryRankComesBack) {
  for (const Shape& shape : {Shape(), Shape{3}, Shape{2, 1, 4}}) {
    write_npy("a.npy", random_array(shape, 1));
    EXPECT_TRUE(close(read_npy("a.npy"), random_array(shape, 1), 0));
  }
}

TEST_F(Npy, OtherTypesAndOrders) {
  write_raw_npy("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3), }", "\1\4\2\5\3\xff");
  EXPECT_THAT(read_npy("a.npy").values, ElementsAre(1, 2, 3, 4, 5, 255));
  write_raw_npy("{'descr': '>i2', 'fortran_order': False, 'shape': (2,), }", "\1\2\xff\xfe");
  EXPECT_THAT(read_npy("a.npy").values, ElementsAre(258, -2));
}

TEST_F(Npy, DamageIsNamed) {
  const auto error = [] { return error_of([] { read_npy("a.npy"); }); };
  write_raw_npy("{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }", "12345");
  EXPECT_TRUE(mentions(error(), {"a.npy", "8 bytes", "cut short"}));
  write_raw_npy("{'descr': '<c8', 'fortran_order': False, 'shape': (), }", "12345678");
  EXPECT_TRUE(mentions(error(), {"\"<c8\"", "float32"}));
  write_file("a.npy", "PK\3\4");
  EXPECT_THAT(error(), HasSubstr(".npz"));
}

}  // namespace
}  // namespace caffe::testing
