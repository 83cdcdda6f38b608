// Past a limit, a refusal comes before any large allocation.
#include <sys/resource.h>

#include <thread>

#include "cli/project.hpp"
#include "core/host_limits.hpp"
#include "data/image_file.hpp"

namespace caffe::testing {
namespace {

class Limits : public Project {
 protected:
  static std::string capped(const std::string& command) {
#ifdef __SANITIZE_ADDRESS__  // which reserves terabytes of addresses
    return command;
#else
    return "ulimit -v 1000000; " + command + " -threads 1";
#endif
  }

  static void expect_net_refused(const std::string& net, const std::vector<std::string>& parts) {
    write_file("big.prototxt", net);
    expect_refusal(capped("caffe time -model big.prototxt"), parts);
  }
};

std::string repeated(const std::string& text, int times) {
  return join(std::vector(times, text), "");
}

TEST_F(Limits, OfNestingAndLayers) {
  expect_net_refused(repeated("layer {\n", 100000), {"big.prototxt:33", "nested more than 32"});
  expect_net_refused(repeated("layer {}\n", 3000000), {"big.prototxt:100001", "100000 layers"});
  expect_net_refused("layer { " + repeated("param {} ", 2000000) + "}", {"1000000 blocks"});
  write_file("deep.json", "{\"layers\":" + repeated("[", 1000000));
  expect_refusal(capped("caffe compare deep.json deep.json"), {"nested more than 32"});
}

TEST_F(Limits, OfShapes) {
  expect_net_refused("input: 'x' input_dim: [2000000000, 2000000000, 2000000000, 2000000000]",
                     {"2^40"});
  expect_net_refused("input: 'x' input_shape { " + repeated("dim: 1 ", 33) + "}", {"33 axes"});
  const std::string x = input("x", {1, 1, 1024, 1024});
  expect_net_refused(
      x + layer("Deconvolution", "x", "y",
                "convolution_param { num_output: 1 kernel_size: 1 stride: 1000000 }"),
      {"layer \"y\"", "2^40"});
  expect_net_refused(
      x + layer("Convolution", "x", "y",
                "convolution_param { num_output: 1 kernel_size: 4294967295 dilation: 4294967295 }"),
      {"kernel_size is 4294967295"});
}

TEST_F(Limits, ANetThatCannotFitSaysWhatItNeeds) {
  std::string net = input("x", {1, 1 << 20});
  for (int i = 0; i < 1000; ++i)
    net += layer("InnerProduct", "x", concat("fc", i), "inner_product_param { num_output: 128 }");
  expect_net_refused(net, {"out of memory", "needs 536.9 GB", "weights 536.9 GB"});
  expect_net_refused(input("x", {4096, 256, 512, 512}) + layer("TanH", "x", "y"),
                     {"out of memory", "activations 2", "batch_size"});
}

#ifndef __SANITIZE_ADDRESS__
TEST_F(Limits, ALimitOfTheShellIsNamed) {
  expect_net_refused(input("x", {256, 1, 1024, 1024}) + layer("TanH", "x", "y"),
                     {"out of memory", "ulimit -v 1000000", "raise"});
  expect_refusal("ulimit -d 500000; caffe time -model big.prototxt", {"ulimit -d 500000"});
  // The stack of each thread is as large as ulimit -s. OpenCV may load an OpenBLAS that starts its
  // own.
  expect_refusal(
      capped("ulimit -s 1000000; OPENBLAS_NUM_THREADS=1 caffe train -solver solver.prototxt"),
      {"cannot start a thread", "ulimit -v 1000000", "-threads"});
}
#endif

// As oneTBB does when one of its threads cannot start the next.
void throw_on_another_thread(const char* message) {
  const rlimit processes{4321, 4321};
  prepare_for_limits();
  std::thread([&] {
    setrlimit(RLIMIT_NPROC, &processes);
    throw std::runtime_error(message);
  }).join();
}

TEST(LimitsDeathTest, ARefusalOnAnyThreadNamesTheLimit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(throw_on_another_thread("pthread_create has failed"), ::testing::ExitedWithCode(1),
              "error: cannot start a thread.*ulimit -u allows the user 4321.*-threads");
  EXPECT_EXIT(throw_on_another_thread("a bug"), ::testing::KilledBySignal(SIGABRT), "a bug");
}

TEST_F(Limits, OfImagesAndFiles) {
  std::string jpeg = encode_image(random_image(8, 8, CV_8UC3, 1), ImageFormat::kJpeg);
  write_file("images/0.png", jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xea\x60\xea\x60"));
  expect_refusal(capped("convert_image_labels images.txt labels.txt a b"),
                 {"images/0.png", "60000x60000", "2^28"});
  expect_refusal(capped("sed -i 1d *.txt; convert_image_labels images.txt labels.txt a b "
                        "-resize_width 99999 -resize_height 99999"),
                 {"2^28"});
  expect_refusal(capped("truncate -s 3G huge; caffe test -model net.prototxt -weights huge"),
                 {"huge", "2 GB"});
}

TEST_F(Limits, FiveThousandLayersAndAMillionLinesAreWithinThem) {
  write_file("list", repeated("images/0.png 1\n", 1000000));
  std::string net = layer("ImageData", "", "v0",
                          "top: 'label' image_data_param { source: 'list' shuffle: true }");
  for (int i = 1; i < 5000; ++i)
    net += layer(i % 2 == 0 ? "Scale" : "TanH", concat("v", i - 1), concat("v", i));
  write_file("big.prototxt",
             net + layer("InnerProduct", "v4999", "fc", "inner_product_param { num_output: 2 }") +
                 layer("SoftmaxWithLoss", "fc label", "loss"));
  write_file("solver.prototxt",
             "net: 'big.prototxt' base_lr: 0.01 lr_policy: 'fixed' max_iter: 1 display: 1");
  EXPECT_TRUE(mentions(succeed(capped("caffe train -solver solver.prototxt")),
                       {"5002 layers", "loss = 0.693147"}));
}

}  // namespace
}  // namespace caffe::testing
