// Arrays, boxes and features.
#include "cli/project.hpp"
#include "data/database.hpp"
#include "data/image_file.hpp"
#include "format/npy.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

using Outputs = Project;

TEST_F(Outputs, ArraysReshapeTheNet) {
  write_file("sum.prototxt", input("a", {1, 1}) + input("b", {1, 1}) +
                                 layer("Eltwise", "a b", "s/um") +
                                 layer("Power", "s/um", "y", "power_param { power: 2 }"));
  write_npy("a,1.npy", {{2, 1}, {1, 2}});
  write_npy("b.npy", {{2, 1}, {3, 4}});
  const std::string command = "caffe predict -model sum.prototxt -output o -input a=a,1.npy";
  succeed(command + " -input b=b.npy -blobs s/um,y");
  EXPECT_THAT(read_npy("o/s_um.npy").values, ElementsAre(4, 6));
  EXPECT_TRUE(close(read_npy("o/y.npy"), {{2, 1}, {16, 36}}));
  expect_refusal(command, {"\"b\"", "-input b="});
  expect_refusal(command + ",c=b.npy", {"no input \"c\""});
  expect_refusal(command + ",b=b.npy -blobs z", {"no blob \"z\""});
  write_npy("flat.npy", {{2}, {3, 4}});
  expect_refusal("caffe predict -model net.prototxt -output o -input data=flat.npy",
                 {"layer \"conv\""});
}

TEST_F(Outputs, BoxesArePrintedAndDrawnAtTheImagesSize) {
  const auto constant = [](const std::string& name, int size, float value) {
    return layer("DummyData", "", name,
                 concat("dummy_data_param { shape { dim: [1, ", size,
                        "] } data_filler { value: ", value, " } }"));
  };
  write_file("ssd.prototxt",
             input("data", {1, 3, 10, 10}) +
                 layer("Convolution", "data", "map",
                       "convolution_param { num_output: 1 kernel_size: 10 }") +
                 layer("PriorBox", "map data", "priors", "prior_box_param { min_size: 6 }") +
                 constant("loc", 4, 0) + constant("conf", 2, 0.75) +
                 layer("DetectionOutput", "loc conf priors", "found",
                       "detection_output_param { num_classes: 2 }"));
  write_caffemodel(
      "weights",
      {.layers = {{.name = "map", .blobs = {random_array({1, 3, 10, 10}, 1), {{1}, {0}}}}}});
  write_file("names.txt", "background\ncat\n");
  save_image("a.png", cv::Mat::zeros(100, 200, CV_8UC3));
  const std::string command =
      "caffe predict -model ssd.prototxt -weights weights -class_names names.txt -output o a.png";
  EXPECT_THAT(succeed(command), HasSubstr("0.7500  class 1  cat  box 40 20 160 80\n"));
  EXPECT_THAT(read_file("o/detections.tsv"),
              HasSubstr("a.png\t1\t1\t0.7500\tcat\t40\t20\t160\t80\n"));
  const cv::Mat drawn = decode_image(read_file("o/a_boxes.png"), Pixels::kGrey).pixels;
  EXPECT_GT(drawn.at<uchar>(50, 40), 0);
  EXPECT_EQ(drawn.at<uchar>(50, 100), 0);
  EXPECT_THAT(succeed(command + " -min_score 0.8"), HasSubstr("no box"));
}

TEST_F(Outputs, FeaturesAreThoseOfEachSample) {
  train();
  const std::string files = "out/run_iter_6.caffemodel net.prototxt ";
  succeed("extract_features " + files + "conv,up conv_lmdb,up_lmdb 3 lmdb CPU && " +
          "caffe predict -model net.prototxt -weights out/run_iter_6.caffemodel -blobs conv "
          "-output o images/2.png");
  const Database features("conv_lmdb");
  ASSERT_EQ(features.size(), 3);
  EXPECT_EQ(features.key(2), "0000000002");
  const RecordView record = parse_record(features.value(2));
  EXPECT_TRUE(close({{1, record.channels, record.height, record.width}, record.floats},
                    read_npy("o/conv.npy")));
  expect_refusal("extract_features " + files + "conv,up new_lmdb 3 lmdb",
                 {"2 blobs and 1 databases"});
  expect_refusal("extract_features " + files + "conv new_db 3 leveldb", {"use lmdb"});
}

}  // namespace
}  // namespace caffe::testing
