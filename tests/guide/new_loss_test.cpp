// The loss that the contributor guide adds. No code but its own file and its row knows of it.
#include "format/npy.hpp"
#include "support/test_net.hpp"

namespace caffe::testing {
namespace {

#include "guide_test.inc"

class NewLoss : public InFolder {
 protected:
  void SetUp() override {
    InFolder::SetUp();
    for (const char* name : {"a.png", "b.png"})
      save_image(name, random_image(4, 4, CV_8UC3, name[0]));
    write_file("list.txt", "a.png 1\nb.png 3\n");
    write_file("net.prototxt",
               layer("ImageData", "", "data",
                     "top: 'label' image_data_param { source: 'list.txt' batch_size: 2 } "
                     "transform_param { scale: 0.01 }") +
                   layer("InnerProduct", "data", "guess", "inner_product_param { num_output: 1 }") +
                   layer("MeanAbsoluteError", "guess label", "error"));
    write_file("solver.prototxt",
               "net: 'net.prototxt' base_lr: 0.001 lr_policy: 'fixed' max_iter: 20 display: 20 "
               "snapshot_prefix: 'run'");
  }

  static std::string caffe(const std::string& arguments) {
    return succeed(R"("$TOOLS/../tests/guide/guide_caffe" )" + arguments);
  }
};

TEST_F(NewLoss, IsCheckedAndTrainedAsALoss) {
  EXPECT_THAT(caffe("check -solver solver.prototxt"), HasSubstr("No problems found"));
  const std::string log = caffe("train -solver solver.prototxt");
  EXPECT_THAT(log, HasSubstr("error = 2 (* 1 = 2 loss)"));  // of zeros against 1 and 3
  EXPECT_LT(logged(log, "Iteration 20, loss = "), 1.5);
}

TEST_F(NewLoss, GetsSyntheticTargetsOfItsOwnShape) {
  write_file("net.prototxt", replaced(read_file("net.prototxt"), "num_output: 1", "num_output: 5"));
  fs::remove("list.txt");
  EXPECT_THAT(caffe("time -model net.prototxt -synthetic 3,3,8,8 -iterations 1"),
              HasSubstr("SyntheticLabels"));
}

TEST_F(NewLoss, IsLeftOutOfPredictionAndExport) {
  caffe("train -solver solver.prototxt");
  const std::string trained = " -model net.prototxt -weights run_iter_20.caffemodel ";
  write_npy("x.npy", random_array({3, 3, 4, 4}, 1));
  caffe("predict" + trained + "-input x.npy -output out");
  EXPECT_EQ(read_npy("out/guess.npy").shape, Shape({3, 1}));

  caffe("convert" + trained + "-to bvlc -output deploy -input_shape 1,3,4,4");
  EXPECT_THAT(read_file("deploy.prototxt"), HasSubstr("InnerProduct"));
  EXPECT_THAT(read_file("deploy.prototxt"), Not(HasSubstr("MeanAbsoluteError")));
  EXPECT_THAT(caffe("convert" + trained + "-to onnx -output net -input_shape 1,3,4,4"),
              HasSubstr("Output guess"));
}

}  // namespace
}  // namespace caffe::testing
