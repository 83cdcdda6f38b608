#include "support/support.hpp"

namespace caffe::testing {
namespace {

TEST(Text, SplitLeavesOutEmptyPieces) {
  EXPECT_THAT(split(",a,,b c,", ','), ElementsAre("a", "b c"));
  EXPECT_THAT(split("", ','), ElementsAre());
}

TEST(Text, TrimTakesOnlyTheEnds) {
  EXPECT_EQ(trim(" \ta b\r"), "a b");
  EXPECT_EQ(trim("  "), "");
  EXPECT_EQ(trim({}), "");
  EXPECT_EQ(trim_right(",a,b;,", ",;"), ",a,b");
}

TEST(Text, CaseChangesOnlyAsciiLetters) {
  EXPECT_EQ(lower_case("A.JPG\xc9"), "a.jpg\xc9");
  EXPECT_EQ(upper_case("inner_product\xe9"), "INNER_PRODUCT\xe9");
}

}  // namespace
}  // namespace caffe::testing
