// Every convolution of the models, described to the real cuDNN. That much needs no GPU.
#include "backend/cuda/descriptors.hpp"

#include "runtime/runtime.hpp"
#include "support/test_net.hpp"
#include "transform/synthetic_data.hpp"

namespace caffe::testing {
namespace {

// Returns the number of convolutions and deconvolutions.
int describe_all(const NetDescription& net, const Shape& images) {
  const Runtime runtime({.optimize = false});  // so that each is an operation by itself
  int count = 0;
  const auto describe = [&](const auto& op) {
    if (op.geometry.layout != Layout::kNchw) return false;  // the CPU's own copy of one
    for (const Precision precision : {Precision::kFp32, Precision::kTf32, Precision::kBf16}) {
      for (const Layout layout : {Layout::kNchw, Layout::kChannelsLast}) {
        ops::ConvolutionGeometry g = op.geometry;
        g.images = 128;
        g.layout = layout;
        EXPECT_EQ(error_of([&] { cuda::Descriptors(g, precision); }), "no error");
      }
    }
    ++count;
    return false;  // and the CPU does the work
  };
  runtime.context().device.prefer<ops::Convolve>(describe);
  runtime.context().device.prefer<ops::ConvolveTransposed>(describe);
  Executor(with_synthetic_data(net, images), runtime.context(), {}).forward(0);
  return count;
}

int describe_all(const std::string& path, const Shape& images) {
  SCOPED_TRACE(path);
  return describe_all(describe_net(read_net(path), {NetPhase::kTrain}), images);
}

TEST(Cudnn, AcceptsOurModels) {
  EXPECT_EQ(describe_all(source_path("models/reference/train_val.prototxt"), {1, 3, 72, 72}), 19);
  for (const auto& [name, prototxt] : model_prototxts()) {
    SCOPED_TRACE(name);
    for (const Shape& images : {Shape{1, 3, 32, 32}, Shape{1, 3, 176, 240}})
      EXPECT_GT(describe_all(describe_text(prototxt), images), 0);
  }
}

TEST(Cudnn, AcceptsThePublishedNets) {
  SKIP_WITHOUT_SHARED();
  EXPECT_EQ(describe_all(shared_path("nets/reference_train.prototxt"), {1, 3, 72, 72}), 19);
  for (const char* net :
       {"cityscapes5_jsegnet21v2", "imagenet_jacintonet11v2", "imagenet_mobilenet-0.5"}) {
    EXPECT_GE(
        describe_all(shared_path(concat("nets/jacinto/0.17/", net, "/initial/train.prototxt")),
                     {1, 3, 224, 224}),
        10);
  }
}

TEST(Cudnn, ItsObjectionsBecomeErrors) {
  const ops::Window right{8, 8, 3, 1, 1, 1};
  const auto refusal = [&](const ops::Window& columns) {
    return error_of([&] {
      cuda::Descriptors({2, 4, 4, 1, right, columns, Layout::kChannelsLast}, Precision::kTf32);
    });
  };
  EXPECT_TRUE(mentions(refusal({8, 7, 3, 1, 1, 1}), {"2x4x8x8", "2x4x8x7"}));
  EXPECT_THAT(refusal({8, 8, 3, 0, 1, 1}), HasSubstr("CUDNN_STATUS_BAD_PARAM"));
}

}  // namespace
}  // namespace caffe::testing
