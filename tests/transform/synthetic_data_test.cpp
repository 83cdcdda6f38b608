#include "transform/synthetic_data.hpp"

#include "support/test_net.hpp"
#include "transform/subgraph.hpp"

namespace caffe::testing {
namespace {

// A data layer whose files are absent, and 2 x 4 predictions called "fc".
std::string trunk() {
  return layer("HDF5Data", "", "data",
               "top: 'label' top: 'more' hdf5_data_param { source: 'absent' }") +
         layer("InnerProduct", "data", "fc",
               "inner_product_param { num_output: 4 weight_filler { type: 'xavier' } }");
}

// Runs both passes, and returns the shapes of the last layer's bottoms.
std::vector<Shape> synthetic_bottoms(const std::string& layers) {
  Executor net(with_synthetic_data(describe_text(trunk() + layers), {2, 3, 5, 5}), test_context(),
               {.backward = true});
  net.set_input(0, random_array({2, 3, 5, 5}, 1));
  net.forward(0);
  EXPECT_GT(net.collect_loss(), 0) << layers;
  net.backward();
  return net.graph().shapes(net.graph().nodes.back().bottoms);
}

const Shape kScores{2, 4};

TEST(SyntheticData, TargetsTakeThePredictionsShape) {
  for (const char* type : {"EuclideanLoss", "L1Loss", "SmoothL1Loss", "SigmoidCrossEntropyLoss"})
    EXPECT_THAT(synthetic_bottoms(layer(type, "fc label", "loss")), ElementsAre(kScores, kScores));
  EXPECT_THAT(synthetic_bottoms(layer("EuclideanLoss", "label fc", "loss")),
              ElementsAre(kScores, kScores));
  EXPECT_THAT(synthetic_bottoms(layer("SmoothL1Loss", "fc label more", "loss")),
              ElementsAre(kScores, kScores, kScores));
}

TEST(SyntheticData, ClassesFollowEachLossesOwnRule) {
  const std::string cube =
      layer("Reshape", "fc", "cube", "reshape_param { shape { dim: [0, 2, 2] } }");
  EXPECT_EQ(synthetic_bottoms(cube + layer("HingeLoss", "cube label", "loss"))[1], Shape({2}));
  EXPECT_EQ(synthetic_bottoms(cube + layer("SoftmaxWithLoss", "cube label", "loss",
                                           "softmax_param { axis: 2 }"))[1],
            Shape({2, 2, 1}));
  EXPECT_EQ(synthetic_bottoms(layer("TanH", "fc", "other") +
                              layer("ContrastiveLoss", "fc other label", "loss"))[2],
            Shape({2}));
}

TEST(SyntheticData, LayersThatOnlyPrepareLabelsAreLeftOut) {
  const std::string tasks =
      layer("Slice", "label", "kind", "top: 'box' slice_param { slice_point: 1 }") +
      layer("Power", "box", "box", "power_param { scale: 0.01 }") +
      layer("SoftmaxWithLoss", "fc kind", "kind_loss") +
      layer("EuclideanLoss", "fc box", "box_loss");
  EXPECT_THAT(synthetic_bottoms(tasks), ElementsAre(kScores, kScores));
}

TEST(SyntheticData, LearnedTargetsAndTheImagesStay) {
  const std::string centres =
      layer("Parameter", "", "centres", "parameter_param { shape { dim: [2, 4] } }");
  const NetDescription net = with_synthetic_data(
      describe_text(trunk() + centres + layer("EuclideanLoss", "fc centres", "near") +
                    layer("TanH", "data", "copy") + layer("EuclideanLoss", "copy data", "same")),
      {2, 3, 5, 5});
  std::vector<std::string> types;
  types.reserve(net.layers.size());
  for (const LayerSpec& spec : net.layers) types.push_back(spec.type);
  EXPECT_THAT(types, ElementsAre("Input", "InnerProduct", "Parameter", "EuclideanLoss", "TanH",
                                 "EuclideanLoss"));
}

TEST(SyntheticData, ImagesAreToldFromLabelMapsByTheirUse) {
  const auto source = [](const char* top, const char* settings = "") {
    return layer("ImageData", "", top, concat("image_data_param { batch_size: 1 ", settings, " }"));
  };
  const auto branch = [](const std::string& image) {
    return layer("Convolution", image, image + "_scores",
                 "convolution_param { num_output: 4 kernel_size: 1 }");
  };
  const Shape images{2, 3, 5, 5};
  const std::string text = source("label") + source("left") + source("right") +
                           source("depth", "is_color: false") + branch("left") + branch("right") +
                           branch("depth") + layer("Crop", "left_scores label", "scores") +
                           layer("SoftmaxWithLoss", "scores label", "loss");
  const Executor net(with_synthetic_data(describe_text(text), images), test_context(), {});
  const auto shape = [&](const char* blob) { return net.graph().values[net.find(blob)].shape; };
  for (const char* blob : {"left", "right"}) EXPECT_EQ(shape(blob), images);
  for (const char* blob : {"label", "depth"}) EXPECT_EQ(shape(blob), images.with(1, 1));
}

TEST(Subgraph, EndsAtThePredictionsOfAnyKindOfLoss) {
  for (const std::string& loss :
       {layer("EuclideanLoss", "label fc", "loss"), layer("SomeForksFocalLoss", "fc label", "loss"),
        layer("Python", "fc label", "loss", "loss_weight: 1")}) {
    EXPECT_THAT(Subgraph(describe_text(trunk() + loss), {}).outputs, ElementsAre("fc")) << loss;
  }
}

}  // namespace
}  // namespace caffe::testing
