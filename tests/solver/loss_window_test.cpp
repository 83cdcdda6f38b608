#include "solver/loss_window.hpp"

#include <numeric>

#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

TEST(LossWindow, AveragesTheLastLossesHoweverSeldomItIsRead) {
  TestNet net(input("x", {1}) + layer("Reduction", "x", "loss", "loss_weight: 1"));
  for (const Index length : {1, 2, 5, 8}) {
    for (const Index interval : {1, 3, 11}) {
      LossWindow window(net.device(), length);
      std::vector<float> losses;
      for (Index i = 1; i <= 45; ++i) {
        if (i == 30) {
          window.clear();
          losses.clear();
        }
        losses.push_back(i == 4 ? 1e30F : static_cast<float>(i));  // it must leave no trace
        net.set("x", {{1}, {losses.back()}});
        net.forward(i);
        window.record(net, 1);
        if (i % interval != 0) continue;
        const auto count = min<Index>(length, std::ssize(losses));
        EXPECT_DOUBLE_EQ(window.mean(), std::accumulate(losses.end() - count, losses.end(), 0.0) /
                                            static_cast<double>(count));
      }
    }
  }
}

}  // namespace
}  // namespace caffe::testing
