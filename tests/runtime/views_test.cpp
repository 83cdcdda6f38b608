#include "caffe/net.hpp"
#include "format/files.hpp"
#include "support/support.hpp"

namespace caffe::testing {
namespace {

using Views = InFolder;

Array copy_of(const View<const float>& view) { return {view.shape, {view.begin(), view.end()}}; }

TEST_F(Views, ShowWhatTheCopyingCallsGiveAndStayInPlace) {
  write_file("net.prototxt", input("x", {1, 3, 4, 4}) +
                                 layer("Convolution", "x", "map",
                                       "convolution_param { num_output: 16 kernel_size: 3 "
                                       "weight_filler { type: 'msra' } }") +
                                 layer("Pooling", "map", "means",
                                       "pooling_param { pool: AVE global_pooling: true }"));
  Net net("net.prototxt", {.run = test_options(2), .keep = {"map"}});
  Net reference = net.clone();
  EXPECT_TRUE(mentions(error_of([&] { net.view("means"); }), {"after a forward pass"}));
  EXPECT_TRUE(mentions(error_of([&] { net.input("y"); }), {"no input"}));

  const View<float> image = net.input("x", {2, 3, 6, 5});
  std::map<std::string, const float*> addresses;
  for (const int seed : {1, 2}) {
    const Array values = random_array(image.shape, seed);
    std::ranges::copy(values.values, image.begin());
    net.forward();
    reference.set_input("x", values);
    reference.forward();
    for (const char* name : {"map", "means"}) {
      const View<const float> view = net.view(name);
      EXPECT_TRUE(close(copy_of(view), reference.blob(name), 0)) << name;
      EXPECT_EQ(addresses.try_emplace(name, view.values).first->second, view.values);
    }
  }
  net.set_input("x", random_array(image.shape, 3));
  EXPECT_EQ(net.input("x").values, image.values);
  EXPECT_EQ(image[7], random_array(image.shape, 3).values[7]);
}

}  // namespace
}  // namespace caffe::testing
