#include "cli/project.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

class TextLines : public Project {
 protected:
  void SetUp() override {
    Project::SetUp();
    succeed("caffe generate_digits -train_images 6 -val_images 3 -min_length 1 -max_length 5 .");
    write_file("net.prototxt", read_file(source_path("models/text_lines/train_val.prototxt")));
    for (int phase = 0; phase < 2; ++phase) edit("net.prototxt", "batch_size: 32", "batch_size: 3");
    write_file("solver.prototxt",
               "net: 'net.prototxt' base_lr: 0.001 lr_policy: 'fixed' max_iter: 4 snapshot: 2 "
               "snapshot_prefix: 'run' random_seed: 1");
  }
};

TEST_F(TextLines, AreScaledAndPaddedToTheWidestOfTheBatch) {
  save_image("a b.png", cv::Mat(8, 10, CV_8UC1, 7));
  save_image("c.png", cv::Mat(4, 2, CV_8UC1, 9));
  write_file("list.txt", "a b.png 3 1 2\r\n\"c.png\",\"4\"\n");
  TestNet net(layer("TextLineData", "", "data",
                    "top: 'label' top: 'fill' text_line_data_param { source: 'list.txt' "
                    "batch_size: 2 height: 4 width_multiple: 4 blank_label: 5 }"));
  net.forward(0);
  Array images{{2, 1, 4, 8}, std::vector<float>(32, 7)};
  images.values.resize(64, 9);
  EXPECT_TRUE(close(net.get("data"), images, 0));
  EXPECT_TRUE(close(net.get("label"), {{2, 3}, {3, 1, 2, 4, 5, 5}}, 0));
  EXPECT_THAT(net.get("fill").values, ElementsAre(0.625, 0.25));
}

TEST_F(TextLines, BadLinesAreNamed) {
  const std::string good = read_file("train.txt");
  save_image("narrow.png", cv::Mat(32, 12, CV_8UC1, 200));
  for (const auto& [line, cause] : {std::pair("narrow.png 1 2 2", "need 4 steps"),
                                    {"narrow.png 1 0", "is the blank"},
                                    {"narrow.png 11", "label 11 is outside"},
                                    {"narrow.png", "labels are missing"}}) {
    write_file("train.txt", good + line);
    expect_refusal("caffe train -solver solver.prototxt", {"train.txt:7", cause});
  }
}

TEST_F(TextLines, ArePaddedWithTheLossesBlank) {
  edit("net.prototxt", R"(top: "loss")", "top: 'loss' ctc_loss_param { blank_label: 10 }");
  expect_refusal("caffe train -solver solver.prototxt", {"blank is class 10", "blank_label 0"});
}

TEST_F(TextLines, FlagsForTheTrainingBatchDoNotHinderReadingOneLine) {
  for (const std::string list : {"\"train.txt\"", "\"val.txt\""})
    edit("net.prototxt", list, list + " width_multiple: 160");
  edit("net.prototxt", "layer {\n  name: \"rightward\" type: \"LSTM\" bottom: \"columns\"",
       layer("ContinuationIndicator", "", "cont",
             "continuation_indicator_param { time_step: 40 batch_size: 3 }") +
           "layer { name: 'rightward' type: 'LSTM' bottom: ['columns', 'cont']");
  train();
  EXPECT_THAT(succeed("caffe predict -model net.prototxt -weights run_iter_4.caffemodel val/0.png"),
              HasSubstr("val/0.png\n  "));
  EXPECT_THAT(
      succeed(
          "caffe convert -model net.prototxt -weights run_iter_4.caffemodel -to onnx -output net"),
      HasSubstr("batch x 1 x 32 x width"));
}

TEST_F(TextLines, AreCheckedTimedResumedAndRead) {
  EXPECT_THAT(succeed("caffe check -solver solver.prototxt"), HasSubstr("6 samples"));
  EXPECT_THAT(succeed("caffe time -model net.prototxt -synthetic 2,1,32,40 -iterations 1"),
              HasSubstr("CtcLoss"));
  train();
  const std::string whole = read_file("run_iter_4.caffemodel");
  train("-snapshot run_iter_2.solverstate");
  EXPECT_TRUE(read_file("run_iter_4.caffemodel") == whole);
  succeed("caffe predict -model net.prototxt -weights run_iter_4.caffemodel -output out val.txt");
  EXPECT_TRUE(mentions(read_file("out/readings.tsv"), {"image\tclasses\ttext\n", "val/2.png\t"}));
}

TEST_F(TextLines, AStateThatCarriesOverIsInTheSnapshot) {
  write_file("net.prototxt",
             layer("DummyData", "", "x",
                   "top: 'cont' dummy_data_param { shape { dim: [3, 2, 4] } shape { dim: [3, 2] } "
                   "data_filler { type: 'gaussian' } data_filler { value: 1 } }") +
                 layer("LSTM", "x cont", "y",
                       "loss_weight: 1 recurrent_param { num_output: 3 weight_filler { type: "
                       "'gaussian' } }"));
  train();
  const std::string whole = read_file("run_iter_4.caffemodel");
  train("-snapshot run_iter_2.solverstate");
  EXPECT_TRUE(read_file("run_iter_4.caffemodel") == whole);
}

}  // namespace
}  // namespace caffe::testing
