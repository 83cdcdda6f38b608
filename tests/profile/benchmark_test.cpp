#include "profile/benchmark.hpp"

#include <gtest/gtest.h>

#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

TEST(Benchmark, ALoaderThatRestsWhileStepsAreTimedKeepsNoCoresBusy) {
  TestNet net(R"(
    layer { name: "a" type: "Input" top: "a" input_param { shape { dim: 4 } } }
    layer { name: "y" type: "ReLU" bottom: "a" top: "y" })");
  Timeline timeline(false);
  EXPECT_EQ(run_benchmark({net, 2, timeline}).loader_cores, std::nullopt);

  const auto start = SpanSink::Clock::now();
  timeline.record("loader 0", "read and augment", start, start + std::chrono::milliseconds(1));
  const Timings timings = run_benchmark({net, 2, timeline});
  EXPECT_NE(timings.data_wait(), nullptr);
  EXPECT_EQ(timings.loader_cores, 0.0);
}

}  // namespace
}  // namespace caffe::testing
