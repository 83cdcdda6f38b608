#include <numeric>

#include "core/random.hpp"
#include "support/support.hpp"

namespace caffe::testing {
namespace {

TEST(Shape, CountsAndResolvesAxes) {
  const Shape shape{2, 3, 4};
  EXPECT_EQ(shape.count(), 24);
  EXPECT_EQ(Shape().count(), 1);
  EXPECT_EQ(shape.axis(-1), 2);
  EXPECT_EQ(concat(shape.with(1, 7)), "2x7x4");
  EXPECT_TRUE(mentions(error_of([&] { shape.axis(3); }), {"axis 3", "2x3x4"}));
}

TEST(Shape, RefusesSizesThatCouldOverflow) {
  EXPECT_THAT(error_of([] { return Shape{1 << 30, 1 << 30, 1 << 30}; }), HasSubstr("2^40"));
  EXPECT_THAT(error_of([] { return Shape{2, -1}; }), HasSubstr("negative"));
}

// Changing these would change every seeded run, and break exact resuming of stored snapshots.
TEST(Random, IsSplitMix64) {
  EXPECT_EQ(Random(0).bits(0), 0xe220a8397b1dcdafU);
  EXPECT_EQ(Random(0).bits(1), 0x6e789e6aa1b965f4U);
}

TEST(Random, DerivedSequencesDiffer) {
  const Random random(1);
  const std::set<std::uint64_t> firsts{random.bits(0),
                                       random.derive(0).bits(0),
                                       random.derive(1).bits(0),
                                       random.derive("").bits(0),
                                       random.derive("ab").bits(0),
                                       random.derive("ba").bits(0)};
  EXPECT_EQ(firsts.size(), 6);
}

TEST(Random, PermutationHoldsEachNumberOnce) {
  std::vector<Index> order = Random(3).permutation(100);
  EXPECT_FALSE(std::ranges::is_sorted(order));
  std::ranges::sort(order);
  std::vector<Index> expected(100);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(order, expected);
}

TEST(Text, SuggestsTheNearestWordAndEscapesControlCharacters) {
  EXPECT_EQ(did_you_mean("relu", {"TanH", "ReLU"}), "; did you mean \"ReLU\"?");
  EXPECT_EQ(quote("a\033[2J\n"), "\"a\\x1b[2J\\x0a\"");
}

}  // namespace
}  // namespace caffe::testing
