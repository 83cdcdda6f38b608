// The demo, the examples, and the data scripts with the models that they feed, on small made-up
// downloads.
#include "data/database.hpp"
#include "data/record_image.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

class Scripts : public InFolder {
 protected:
  /// Two iterations of one of the models' solvers, on the data under this folder.
  static void train_briefly(const std::string& solver) {
    fs::copy(source_path("models"), "models",
             fs::copy_options::recursive | fs::copy_options::skip_existing);
    const std::string log =
        succeed(concat("sed -E 's/^(max_iter|test_iter|test_interval):.*/\\1: 2/' models/", solver,
                       " >solver.prototxt && caffe train -solver solver.prototxt"));
    EXPECT_TRUE(mentions(log, {"accuracy = ", "Optimization Done."}));
  }

  static cv::Mat first_record(const std::string& database) {
    return record_image(parse_record(Database(database).value(0)), Pixels::kAsStored);
  }
};

TEST_F(Scripts, TheTextReaderLearns) {
  const std::string log = succeed(R"(EXAMPLES=. "$SOURCE/scripts/example.sh" text_lines)");
  EXPECT_LT(logged(log, "character_error_rate = "), 0.02);
  const std::vector<std::string> truth =
      split(split(read_file("text_lines/val.txt"), '\n')[0], ' ');
  std::string digits;
  for (std::size_t i = 1; i < truth.size(); ++i) digits += concat(std::stoi(truth[i]) - 1);
  EXPECT_THAT(succeed("cd text_lines; caffe predict -model train_val.prototxt -weights "
                      "*.caffemodel -class_names classes.txt val/0.png"),
              HasSubstr("  " + digits + "\n"));
}

TEST_F(Scripts, TheBypassNetLearnsWithFeedback) {
  EXPECT_GT(
      logged(
          succeed(
              R"(EXAMPLES=. "$SOURCE/scripts/example.sh" bypass --steps 6 --feedback --channels 8 --size 16)"),
          "accuracy = "),
      0.8);
}

// With no biases yet, the steps that the unrolled net leaves out are all zeros.
TEST_F(Scripts, TheBypassNetIsTheSameBatchedOrUnrolled) {
  succeed("caffe generate_digits -min_length 1 -max_length 1 -train_images 4 -val_images 4 .");
  std::vector<double> losses;
  std::map<Shape, Array,
           decltype([](const Shape& a, const Shape& b) { return a.sizes() < b.sizes(); })>
      weights;
  for (const char* form : {"", "--unroll"}) {
    TestNet net(
        succeed(
            concat(R"(python3 "$SOURCE/models/bypass/generate.py" --batch 4 --channels 3 )", form)),
        Passes::kOn, NetPhase::kTest);
    for (const ParameterPointer& p : distinct_parameters(net.graph()))
      write(net.device(),
            weights.try_emplace(p->values().shape, read(net.device(), p->values()))
                .first->second.values,
            p->values());
    losses.push_back(net.objective());
  }
  EXPECT_NEAR(losses[0], losses[1], 1e-5);
  EXPECT_GT(std::abs(losses[0] - std::log(11)), 0.01);
}

TEST_F(Scripts, TheDemoLearns) {
  const std::string log = succeed(R"("$SOURCE/scripts/demo.sh" 'my demo')");
  EXPECT_GT(logged(log, "Pixel accuracy: "), 0.95);
  EXPECT_GT(logged(log, "Mean IoU: "), 0.85);
  EXPECT_TRUE(fs::exists("my demo/predictions/0_overlay.png"));
}

TEST_F(Scripts, CamVid) {
  for (const char* split : {"train", "val"}) {
    save_image(concat("Cam Vid/", split, "/a.png"), random_image(480, 360, CV_8UC3, 1));
    save_image(concat("Cam Vid/", split, "annot/a.png"), random_image(480, 360, CV_8UC1, 2, 12));
  }
  succeed(R"("$SOURCE/data/prepare_camvid.sh" 'Cam Vid' data/camvid)");
  const cv::Mat labels = first_record("data/camvid/val_labels_lmdb");
  EXPECT_EQ(labels.size(), cv::Size(240, 180));
  EXPECT_EQ(cv::countNonZero(labels == 11), 0);
  EXPECT_GT(cv::countNonZero(labels == 255), 0);
  train_briefly("reference/solver_list.prototxt");
  train_briefly("reference/solver_lmdb.prototxt");
}

TEST_F(Scripts, Cityscapes) {
  for (const char* split : {"train", "val"}) {
    save_image(concat("in/leftImg8bit/", split, "/ulm/ulm_0_1_leftImg8bit.png"),
               random_image(4, 1, CV_8UC3, 1));
    save_image(concat("in/gtFine/", split, "/ulm/ulm_0_1_gtFine_labelIds.png"),
               cv::Mat_<uchar>({1, 4}, {7, 26, 33, 9}));
  }
  succeed(R"("$SOURCE/data/prepare_cityscapes.sh" in out)");
  EXPECT_TRUE(same_pixels(first_record("out/train_labels_lmdb"),
                          cv::Mat_<uchar>({1, 4}, {0, 13, 18, 255})));
}

TEST_F(Scripts, Mnist) {
  const cv::Mat digit = random_image(28, 28, CV_8UC1, 1);
  for (const char* split : {"train", "t10k"}) {
    write_file(concat(split, "-images-idx3-ubyte"),
               std::string("\0\0\x08\3\0\0\0\1\0\0\0\x1c\0\0\0\x1c", 16) + raw_record(digit).bytes);
    write_file(concat(split, "-labels-idx1-ubyte"), std::string("\0\0\x08\1\0\0\0\1\7", 9));
  }
  succeed(R"(gzip train-* && "$SOURCE/data/prepare_small_images.py" mnist . data/mnist)");
  EXPECT_TRUE(same_pixels(first_record("data/mnist/train_lmdb"), digit));
  EXPECT_EQ(parse_record(Database("data/mnist/test_lmdb").value(0)).label, 7);
  train_briefly("classifier/solver_mnist.prototxt");
}

TEST_F(Scripts, Cifar10) {
  const std::string record =
      "\4" + std::string(1024, 'R') + std::string(1024, 'G') + std::string(1024, 'B');
  for (int i = 1; i <= 5; ++i) write_file(concat("data_batch_", i, ".bin"), record);
  write_file("test_batch.bin", record);
  succeed(R"("$SOURCE/data/prepare_small_images.py" cifar10 . data/cifar10)");
  EXPECT_EQ(Database("data/cifar10/train_lmdb").size(), 5);
  EXPECT_EQ(first_record("data/cifar10/test_lmdb").at<cv::Vec3b>(0), cv::Vec3b('B', 'G', 'R'));
  train_briefly("classifier/solver_cifar10.prototxt");
}

}  // namespace
}  // namespace caffe::testing
