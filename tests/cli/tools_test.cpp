// time, predict, and the converters.
#include "cli/project.hpp"
#include "data/database.hpp"
#include "data/record_image.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

using Tools = Project;

cv::Mat stored_image(const std::string& database, Index i, Pixels pixels = Pixels::kAsStored) {
  return record_image(parse_record(Database(database).value(i)), pixels);
}

TEST_F(Tools, TimeNeedsNoDataWhenSynthetic) {
  fs::remove("images.txt");
  const std::string log =
      succeed("caffe time -model net.prototxt -synthetic 3,3,8,10 -iterations 2 -threads 1");
  EXPECT_TRUE(
      mentions(log, {"input 3x3x8x10", "1 thread", "*** Benchmark begins ***",
                     "Testing for 2 iterations.", "Iteration: 2 forward-backward time: ",
                     "]       conv\tforward: ", "]       relu\tbackward: ",
                     "Average Forward-Backward: ", "Total Time: ", "*** Benchmark ends ***"}));
  EXPECT_THAT(succeed("caffe time -model net.prototxt -synthetic 1,3,8,8 -phase TEST -nooptimize"),
              HasSubstr("iou\tforward"));
}

TEST_F(Tools, PredictAgreesWithTestAndTakesAnySize) {
  const double accuracy = logged(train(), "acc = ");
  save_image("odd/0.png", random_image(13, 7, CV_8UC3, 1));
  succeed(
      "caffe predict -model net.prototxt -weights out/run_iter_6.caffemodel -output p images.txt "
      "odd");
  double hits = 0;
  for (int i = 0; i < 6; ++i) {
    hits += cv::countNonZero(load_labels(concat("p/", i, "_labels.png")) ==
                             load_labels(concat("labels/", i, ".png")));
  }
  EXPECT_NEAR(hits / (6 * 20 * 16), accuracy, 1e-5);
  EXPECT_EQ(load_labels("p/0-2_labels.png").size(), cv::Size(13, 7));
  EXPECT_EQ(decode_image(read_file("p/0-2_overlay.png"), Pixels::kAsStored).pixels.channels(), 3);
}

TEST_F(Tools, AClassifierTrainsFromLmdbAndNamesItsClasses) {
  std::string list;
  for (int i = 0; i < 16; ++i) {
    save_image(concat("shades/", i, ".png"), random_image(14, 14, CV_8UC1, i, 100) + i % 2 * 150);
    list += concat(i, ".png ", i % 2, "\n");
  }
  write_file("list.txt", list);
  write_file("names.txt", "dark\nlight\n");
  write_file("net.prototxt",
             layer("Data", "", "data",
                   "top: 'label' data_param { source: 'db' batch_size: 8 }"
                   "transform_param { mean_file: 'mean' scale: 0.01 crop_size: 8 }") +
                 layer("InnerProduct", "data", "scores",
                       "inner_product_param { num_output: 2 weight_filler { type: 'xavier' } }") +
                 layer("SoftmaxWithLoss", "scores label", "loss"));
  EXPECT_THAT(succeed("convert_imageset -gray -shuffle -resize_width 10 -resize_height=10 shades "
                      "list.txt db && "
                      "caffe compute_image_mean db mean"),
              HasSubstr("mean_value channel [0]: 12"));
  train();
  const std::string printed = succeed(
      "caffe predict -model net.prototxt -weights out/run_iter_6.caffemodel "
      "-class_names names.txt -top_k 1 -output p shades/0.png shades/1.png");
  EXPECT_THAT(split(printed, '\n'),
              ElementsAre(HasSubstr("\"scores\""), "shades/0.png", HasSubstr("class 0  dark"),
                          "shades/1.png", HasSubstr("class 1  light")));
  EXPECT_THAT(read_file("p/predictions.tsv"), HasSubstr("shades/1.png\t1\t1\t"));
}

TEST_F(Tools, PairsAreShuffledRelabelledAndResizedTogether) {
  succeed("convert_image_labels -shuffle -label_map '1:7, 2:300' images.txt labels.txt a b");
  EXPECT_EQ(Database("b").key(5), "0000000005");
  int moved = 0;
  for (int i = 0; i < 6; ++i) {
    const cv::Mat image = stored_image("a", i);
    moved += same_pixels(image, random_image(20, 16, CV_8UC3, i)) ? 0 : 1;
    const std::vector<float> labels = nchw_floats(stored_image("b", i, Pixels::kLabels));
    const std::vector<float> blue = nchw_floats(image);
    for (std::size_t j = 0; j < labels.size(); ++j)
      ASSERT_EQ(labels[j], (std::array{0, 7, 300})[static_cast<int>(blue[j]) % 3]);
  }
  EXPECT_GT(moved, 0);

  write_file("map.txt", "0 5  # kept\n* 255\n");
  succeed(
      "caffe convert_image_labels images.txt labels.txt c d -label_map map.txt -encode_type jpg "
      "-resize_width 9 -resize_height 7");
  EXPECT_TRUE(parse_record(Database("c").value(0)).bytes.starts_with("\xff\xd8"));
  const cv::Mat labels = stored_image("d", 0, Pixels::kLabels);
  EXPECT_EQ(cv::countNonZero(labels == 5) + cv::countNonZero(labels == 255), 63);
}

TEST_F(Tools, AFailedConversionLeavesNothingAndCanBeRepeated) {
  write_pairs(6, 200, 160, 3);
  const std::string convert = "convert_image_labels images.txt labels.txt made/a made/b";
  expect_refusal("ulimit -f 100; " + convert, {"made/a", "File too large"});
  write_file("labels/4.png", "not an image");
  expect_refusal(convert, {"labels/4.png (labels.txt:5)"});
  EXPECT_TRUE(fs::is_empty("made"));
  EXPECT_THAT(succeed(convert + " -skip_unreadable"), HasSubstr("Skipped 1 of 6"));
  expect_refusal(convert, {"made/a already exists"});
  EXPECT_EQ(Database("made/a").size(), 5);
  EXPECT_EQ(Database("made/b").size(), 5);
}

}  // namespace
}  // namespace caffe::testing
