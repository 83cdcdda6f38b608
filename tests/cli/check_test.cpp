#include "cli/project.hpp"

namespace caffe::testing {
namespace {

class Check : public Project {
 protected:
  static std::vector<std::string> problems(const std::string& flags = "-solver solver.prototxt") {
    const Outcome outcome = shell("caffe check " + flags);
    EXPECT_EQ(outcome.status, 1) << outcome.output;
    std::vector<std::string> lines = split(outcome.output, '\n');
    std::erase_if(lines, [](const std::string& line) { return !line.starts_with("problem: "); });
    return lines;
  }
};

using ::testing::AllOf;
using ::testing::UnorderedElementsAre;

TEST_F(Check, AGoodProjectGetsItsHistogramAndIsLeftAlone) {
  for (int i = 0; i < 6; ++i)
    save_image(concat("labels/", i, ".png"), cv::Mat(16, 20, CV_8UC1, cv::Scalar(i < 4 ? 0 : 2)));
  for (const char* flags : {"-solver solver.prototxt", "-model net.prototxt"}) {
    EXPECT_TRUE(mentions(succeed(concat("caffe check ", flags, " >said && tr -s ' ' <said")),
                         {"Train net, layer \"data\": 6 samples", "Test net", " 0 1280 66.67% 4\n",
                          " 2 640 33.33% 2\n", "No problems found."}));
  }
  EXPECT_FALSE(fs::exists("out"));
}

TEST_F(Check, EveryProblemInTheDataIsListedOnce) {
  edit("solver.prototxt", "test_iter: 6 test_interval: 3", "");
  edit("solver.prototxt", "gamma: 0.5", "");
  edit("solver.prototxt", "out/run", "images.txt/run");
  fs::remove("images/0.png");
  write_file("labels/1.png", "text");
  save_image("labels/2.png", random_image(5, 5, CV_8UC1, 1));
  save_image("labels/3.png", cv::Mat(16, 20, CV_8UC1, cv::Scalar(7)));
  save_image("images/4.png",
             random_image(13, 13, CV_8UC3, 1));  // too small only when it is scaled down
  save_image("labels/4.png", random_image(13, 13, CV_8UC1, 1, 3));
  EXPECT_THAT(
      problems(),
      UnorderedElementsAre(HasSubstr("gamma"), HasSubstr("Not a directory"),
                           HasSubstr("images/0.png (images.txt:1)"),
                           HasSubstr("labels/1.png (labels.txt:2)"), HasSubstr("5x5"),
                           AllOf(HasSubstr("label 7"), HasSubstr("labels/3.png")),
                           AllOf(HasSubstr("padding of images/4.png"), HasSubstr("ignore_label"))));
}

TEST_F(Check, LayersAfterABrokenOneAreStillChecked) {
  edit("net.prototxt", "group: 1", "group: 2");
  edit("net.prototxt", "\"Dropout\"", "\"Dropuot\"");
  edit("net.prototxt", "\"xavier\"", "\"xaver\"");
  EXPECT_THAT(problems(),
              UnorderedElementsAre(HasSubstr("group 2"), HasSubstr("Dropuot"), HasSubstr("xaver")));
}

TEST_F(Check, BadLinesOddSizesAndWeights) {
  write_file("list",
             "images/0.png 0\nimages/1.png one\nimages/2.png\nimages/3.png 1\nimages/4.png "
             "1\nimages/5.png 2\n");
  save_image("images/3.png", random_image(8, 8, CV_8UC3, 1));
  write_file("net.prototxt",
             layer("ImageData", "", "data",
                   "top: 'label' image_data_param { source: 'list' batch_size: 2 }") +
                 layer("InnerProduct", "data", "fc", "inner_product_param { num_output: 2 }") +
                 layer("Accuracy", "fc label", "accuracy"));
  EXPECT_THAT(
      problems("-model net.prototxt -weights absent"),
      UnorderedElementsAre(HasSubstr("list:2"), HasSubstr("list:3"),
                           AllOf(HasSubstr("list:4"), HasSubstr("8x8"), HasSubstr("20x16")),
                           AllOf(HasSubstr("label 2"), HasSubstr("list:6")), HasSubstr("absent")));
}

}  // namespace
}  // namespace caffe::testing
