#include "profile/statistics.hpp"

#include "support/support.hpp"

namespace caffe::testing {
namespace {

// Both samples have a standard error of 1, so the margin is Student's t itself.
TEST(Statistics, TheMarginOfTheMeanFollowsStudentsT) {
  EXPECT_NEAR(margin_of_mean({0, 2}), 12.706, 1e-3);
  Samples samples(21, 0);
  samples[0] = 21;
  EXPECT_NEAR(margin_of_mean(samples), 2.086, 1e-3);
}

}  // namespace
}  // namespace caffe::testing
