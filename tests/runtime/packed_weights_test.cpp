// Kernels keep packed forms of the weights, which must follow every change, and which clones share.
#include "core/packed_weights.hpp"

#include <future>

#include "caffe/net.hpp"
#include "format/files.hpp"
#include "support/support.hpp"

namespace caffe::testing {
namespace {

TEST(PackedWeights, KeepAFewFormsUntilTheWeightsChange) {
  PackedWeights packed;
  int packings = 0;
  const auto use = [&](Index form) {
    return packed.find_or_pack({form}, [&] { return std::make_shared<int>(++packings); });
  };
  for (const Index form : {1, 2, 1, 3, 1, 4, 1}) use(form);
  EXPECT_EQ(packings, 4);
  use(2);  // the least recently used has gone
  EXPECT_EQ(packings, 5);
  packed.clear();
  use(2);
  EXPECT_EQ(packings, 6);
  packed.suspend();
  EXPECT_EQ(use(2), nullptr);
  packed.resume();
  EXPECT_NE(use(2), nullptr);
  EXPECT_EQ(packings, 7);
}

class Clones : public InFolder {
 protected:
  void SetUp() override {
    InFolder::SetUp();
    const auto convolution = [](const std::string& x, const std::string& y,
                                const std::string& window) {
      return layer("Convolution", x, y,
                   concat("convolution_param { num_output: 16 ", window,
                          " weight_filler { type: 'msra' } }"));
    };
    write_file("net.prototxt", input("x", kShape) + convolution("x", "a", "kernel_size: 1") +
                                   layer("Scale", "a", "s") +
                                   convolution("s", "b", "kernel_size: 3") +
                                   convolution("b", "y", "kernel_size: 3 group: 16"));
  }

  static Array run(Net& net, const Shape& shape = kShape) {
    net.set_input("x", random_array(shape, 1));
    net.forward();
    return net.blob("y");
  }

  static inline const Shape kShape{1, 8, 20, 23};
};

TEST_F(Clones, FollowEachChangeOfTheWeights) {
  Net net("net.prototxt");
  Net clone = net.clone();
  Array expected = run(net);
  for (const char* name : {"a", "s", "b", "y"}) {
    EXPECT_TRUE(close(run(clone), expected, 0));
    Array weights = net.parameters(name)[0];
    for (float& value : weights.values) value *= 2;
    for (float& value : expected.values) value *= 2;
    net.set_parameter(name, 0, weights);
    EXPECT_TRUE(close(run(net), expected, 0)) << name;
  }
}

TEST_F(Clones, RunSideBySideAtTheirOwnSizesAndOutliveTheOriginal) {
  auto net = std::make_unique<Net>("net.prototxt");
  std::vector<Net> clones;
  std::vector<Array> expected;
  const auto shape = [](Index i) { return Shape{1, 8, 9 + 4 * i, 30 - 3 * i}; };
  for (Index i = 0; i < 5; ++i) {
    clones.push_back(net->clone());
    expected.push_back(run(*net, shape(i)));
  }
  net.reset();
  std::vector<std::future<void>> streams;
  streams.reserve(clones.size());
  for (Index i = 0; i < std::ssize(clones); ++i) {
    streams.push_back(std::async(std::launch::async, [&, i] {
      for (int pass = 0; pass < 30; ++pass)
        EXPECT_TRUE(close(run(clones[i], shape(i)), expected[i], 0));
    }));
  }
  for (std::future<void>& stream : streams) stream.get();
}

}  // namespace
}  // namespace caffe::testing
