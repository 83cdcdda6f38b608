// The layers that have no gradient, and what is random in the others.
#include <numeric>

#include "data/database_writer.hpp"
#include "data/record_image.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

using DataLayers = InFolder;
using ::testing::Each;
using ::testing::FloatEq;

Array filled(const std::string& filler, const Shape& shape = {200, 50, 2, 2}) {
  TestNet net(layer("DummyData", "", "x",
                    concat("dummy_data_param { shape { dim: [", join(shape.sizes(), ","),
                           "] } data_filler { ", filler, " } }")));
  net.forward(0);
  return net.get("x");
}

void expect_moments(const std::string& filler, double mean, double variance) {
  const cv::Mat values(filled(filler).values, true);
  cv::Scalar got_mean;
  cv::Scalar deviation;
  cv::meanStdDev(values, got_mean, deviation);
  EXPECT_NEAR(got_mean[0], mean, 0.02 * std::sqrt(variance)) << filler;
  EXPECT_NEAR(deviation[0] * deviation[0], variance, 0.05 * variance) << filler;
}

TEST(Fillers, HaveTheirDistributions) {
  EXPECT_THAT(filled("value: 3").values, Each(3));
  expect_moments("type: 'uniform' min: 1 max: 4", 2.5, 0.75);
  expect_moments("type: 'gaussian' mean: -1 std: 2", -1, 4);
  expect_moments("type: 'gaussianstatic' sparse: 100", 0, 0.5);
  expect_moments("type: 'xavier'", 0, 1.0 / 200);
  expect_moments("type: 'xavier' variance_norm: FAN_OUT", 0, 1.0 / 800);
  expect_moments("type: 'msra' variance_norm: AVERAGE", 0, 2.0 / 500);
  const std::vector<float> rows = filled("type: 'positive_unitball'").values;
  EXPECT_NEAR(std::accumulate(rows.end() - 200, rows.end(), 0.0), 1, 1e-5);
  EXPECT_THAT(rows, Each(::testing::Gt(0)));
}

TEST(Fillers, BilinearIsSymmetric) {
  const std::vector<float> four = filled("type: 'bilinear'", {1, 1, 4, 4}).values;
  EXPECT_THAT(std::vector(four.begin() + 4, four.begin() + 8),
              ElementsAre(0.1875, 0.5625, 0.5625, 0.1875));
  EXPECT_THAT(filled("type: 'bilinear'", {1, 1, 3, 3}).values,
              ElementsAre(0.25, 0.5, 0.25, 0.5, 1, 0.5, 0.25, 0.5, 0.25));
}

TEST(Dropout, DropsItsShareWithANewMaskEachPass) {
  TestNet net(input("x", {20000}) +
              layer("Dropout", "x", "y", "dropout_param { dropout_ratio: 0.2 }"));
  net.set("x", {{20000}, std::vector(20000, 4.0F)});
  net.forward(0);
  const std::vector<float> first = net.get("y").values;
  EXPECT_NEAR(std::ranges::count(first, 0), 4000, 200);
  EXPECT_EQ(std::ranges::count(first, 0) + std::ranges::count(first, 5), 20000);
  net.forward(1);
  EXPECT_NE(net.get("y").values, first);
}

void score_batch(TestNet& net, const std::vector<int>& predictions,
                 const std::vector<float>& labels) {
  Array scores{{1, 4, 1, 4}, std::vector<float>(16)};
  for (int i = 0; i < 4; ++i) scores.values[4 * predictions[i] + i] = 1;
  net.set("x", scores);
  net.set("label", {{1, 1, 1, 4}, labels});
  net.forward(0);
  net.collect_loss();
}

TEST(SegmentationMetrics, IouCoversThePassAndTheMatrixCoversTheBatch) {
  const std::string ignoring = "accuracy_param { ignore_label: 255 }";
  TestNet net(input("x", {1, 4, 1, 4}) + input("label", {1, 1, 1, 4}) +
                  layer("IOUAccuracy", "x label", "mean", "top: 'classes' " + ignoring) +
                  layer("SegmentationAccuracy", "x label", "matrix", ignoring),
              Passes::kOn, NetPhase::kTest);
  score_batch(net, {0, 0, 0, 3}, {0, 0, 1, 255});
  score_batch(net, {1, 1, 2, 1}, {1, 1, 2, 2});
  EXPECT_THAT(net.get("classes").values, ElementsAre(FloatEq(2 / 3.0), 0.5, 0.5, 0));
  EXPECT_FLOAT_EQ(net.get("mean").values[0], (2 / 3.0 + 0.5 + 0.5) / 3);  // class 3 never occurs
  EXPECT_THAT(net.get("matrix").values,
              ElementsAre(0, 0, 0, 0, 0, 2, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0));

  net.reset_metrics();
  score_batch(net, {3, 3, 3, 3}, {3, 3, 3, 3});
  EXPECT_THAT(net.get("mean").values, ElementsAre(1));
  EXPECT_TRUE(mentions(error_of([&] {
                         score_batch(net, {0, 0, 0, 0}, {0, 4, 0, 0});
                       }),
                       {"label 4", "0 to 3"}));
}

TEST_F(DataLayers, ImageDataSubtractsAndScalesInBgrOrderAndFollowsTheImageSize) {
  save_image("a.png", cv::Mat(2, 3, CV_8UC3, cv::Scalar(10, 20, 30)));
  save_image("b.png", cv::Mat(1, 2, CV_8UC1, cv::Scalar(5)));
  write_file("list.txt", "a.png 300\nb.png 1\n");
  for (const Passes passes : {Passes::kOn, Passes::kOff}) {
    TestNet net(layer("ImageData", "", "x",
                      "top: 'label' image_data_param { source: 'list.txt' }"
                      "transform_param { mean_value: [1, 2, 3] scale: 2 }"),
                passes);
    net.forward(1);
    EXPECT_TRUE(close(net.get("x"), {{1, 3, 1, 2}, {8, 8, 6, 6, 4, 4}}, 0));
    net.forward(2);
    EXPECT_EQ(net.get("x").shape, (Shape{1, 3, 2, 3}));
    EXPECT_EQ(net.get("x").values.back(), 54);
    EXPECT_TRUE(close(net.get("label"), {{1}, {300}}, 0));
  }
}

TEST_F(DataLayers, ThePlanOutlastsAChangingNumberOfObjects) {
  const std::vector<Index> counts = {3, 0, 32, 1, 100, 2, 128, 33};
  save_image("a.png", random_image(4, 4, CV_8UC3, 1));
  std::string list;
  for (const Index count : counts) {
    write_file(concat(count, ".txt"), join(std::vector<std::string>(count, "1 1 1 3 3"), "\n"));
    list += concat("a.png ", count, ".txt\n");
  }
  write_file("list", list);
  const std::string source =
      layer("AnnotatedData", "", "x", "top: 'label' data_param { source: 'list' batch_size: 1 }");
  TestNet padded(source);
  TestNet exact(source + layer("Power", "label", "copy", ""));
  std::vector<const Plan*> plans;
  for (Index pass = 0; pass < std::ssize(counts); ++pass) {
    padded.forward(pass);
    exact.forward(pass);
    plans.push_back(&padded.plan());
    EXPECT_EQ(plans.back(), plans[pass < 4 ? 0 : 4]);
    EXPECT_EQ(padded.blob(padded.find("label")).shape[2], pass < 4 ? 32 : 128);
    EXPECT_EQ(exact.get("copy").shape, (Shape{1, 1, max<Index>(counts[pass], 1), 8}));
    EXPECT_TRUE(close(padded.get("label"), exact.get("copy"), 0));
  }
}

void write_one_record(const Record& record) {
  DatabaseWriter writer({"db"});
  writer.append(0, "0", serialize_record(record));
  writer.publish();
}

TEST_F(DataLayers, AMeanFileIsIndexedAtTheSourcePixel) {
  const cv::Mat image = random_image(6, 5, CV_8UC2, 1);
  write_one_record(raw_record(image));
  write_mean_image("mean", {{1, 2, 5, 6}, nchw_floats(image)});
  TestNet net(layer("Data", "", "x",
                    "data_param { source: 'db' batch_size: 8 }"
                    "transform_param { mean_file: 'mean' crop_size: 3 mirror: true }"));
  net.forward(0);
  EXPECT_TRUE(close(net.get("x"), {{8, 2, 3, 3}, std::vector<float>(144)}, 0));
}

TEST_F(DataLayers, LongFeatureVectorsLoad) {
  const Array features = random_array({1, 1000, 1, 1}, 1);
  write_one_record({.channels = 1000, .height = 1, .width = 1, .floats = features.values});
  TestNet net(layer("Data", "", "x", "data_param { source: 'db' batch_size: 1 }"));
  net.forward(0);
  EXPECT_TRUE(close(net.get("x"), features, 0));
}

}  // namespace
}  // namespace caffe::testing
