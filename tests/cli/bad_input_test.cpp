// One message that names the place and the cause, and exit status 1.
#include "cli/project.hpp"
#include "format/npy.hpp"
#include "format/stored.hpp"

namespace caffe::testing {
namespace {

using BadInput = Project;

struct Mistake {
  std::string from, to;
  std::vector<std::string> message;
};

TEST_F(BadInput, InTheNet) {
  const std::vector<Mistake> mistakes = {
      {"\"ReLU\"", "\"Relu\"", {"net.prototxt:27", "layer \"relu\"", "\"Relu\"", "\"ReLU\""}},
      {"group: 1", "grup: 1", {"net.prototxt:22", "layer \"conv\"", "\"grup\"", "\"group\""}},
      {"bottom: \"data\"",
       "bottom: \"date\"",
       {"net.prototxt:19", "layer \"conv\"", "\"date\"", "\"data\""}},
      {"\"msra\"", "\"mrsa\"", {"net.prototxt:23", "layer \"conv\"", "\"mrsa\"", "\"msra\""}},
      {"group: 1",
       "group: 2",
       {"net.prototxt:22", "layer \"conv\"", "group 2", "3 input channels"}},
      {"kernel_size: 3",
       "kernel_size: 15",
       {"net.prototxt:21", "kernel_size 15", "size 12", "pad 1"}},
      {"kernel_size: 3", "", {"layer \"conv\"", "kernel_size is missing"}},
      {"batch_size: 4", "batch_size: 0", {"net.prototxt:8", "layer \"data\"", "batch_size is 0"}},
      {"kernel_size: 2",
       "kernel_size: 3",
       {"net.prototxt:33", "layer \"loss\"", "4x3x13x13", "4x1x12x12"}},
      {"num_output: 3",
       "num_output: 2",
       {"net.prototxt:33", "layer \"loss\"", "label 2", "0 to 1", "labels.txt:"}},
      {"crop_size: 12", "crop_size: 18", {"layer \"loss\"", "label 255", "ignore_label"}},
      {"mean_value: 128", "mean_value: [1, 2]", {"net.prototxt:4", "2 mean values", "3 channels"}},
      {"\"labels.txt\"",
       "\"label.txt\"",
       {"net.prototxt:7", "layer \"data\"", "label.txt", "No such file"}},
      {"name: \"up\"", "name: \"conv\"", {"net.prototxt:29", "line 18", "same name"}},
      {"top: \"up\"", "top: \"data\"", {"layer \"up\"", "already made by layer \"data\""}},
      {R"(bottom: "up" bottom: "label")", "bottom: \"up\"", {"layer \"loss\"", "takes 2 bottoms"}},
      {"top: \"loss\"", "top: \"loss\" loss_weight: 0", {"net.prototxt", "no loss"}},
      {"num_output: 6", "num_output: 1000000000", {"layer \"conv\"", "out of memory", "GB"}},
      {"{ mean_value: 128 scale: 0.01 }\n  image",
       "{ mean_file: 'm' }\n  image",
       {"net.prototxt:14", "cannot read m"}}};
  const std::string net = read_file("net.prototxt");
  edit("solver.prototxt", "display", "test_initialization: false display");
  for (const Mistake& mistake : mistakes) {
    SCOPED_TRACE(mistake.to);
    write_file("net.prototxt", replaced(net, mistake.from, mistake.to));
    expect_refusal("caffe train -solver solver.prototxt", mistake.message);
  }
}

TEST_F(BadInput, InTheSolver) {
  const std::vector<Mistake> mistakes = {
      {"net.prototxt", "nets.prototxt", {"solver.prototxt:1", "nets.prototxt", "No such file"}},
      {"\"step\"", "\"stpe\"", {"solver.prototxt:3", "\"stpe\"", "\"step\""}},
      {"stepsize: 4", "", {"solver.prototxt:3", "stepsize"}},
      {"gamma: 0.5", "", {"solver.prototxt:3", "gamma"}},
      {"max_iter: 6", "", {"solver.prototxt", "max_iter is missing"}},
      {"test_interval: 3", "", {"solver.prototxt", "test_interval is missing"}},
      {"momentum: 0.9", "momentum: 9", {"solver.prototxt:2", "momentum is 9"}},
      {"out/run", "images.txt/run", {"solver.prototxt:6", "images.txt"}},
      {"random_seed: 5",
       "solver_mode: GPU device_id: 99",
       {"solver.prototxt:7", "no usable GPU", "-cpu"}}};
  const std::string solver = read_file("solver.prototxt");
  for (const Mistake& mistake : mistakes) {
    SCOPED_TRACE(mistake.from);
    write_file("solver.prototxt", replaced(solver, mistake.from, mistake.to));
    expect_refusal("caffe train -solver solver.prototxt", mistake.message);
  }
  train("-cpu");
}

TEST_F(BadInput, OnTheCommandLine) {
  expect_refusal("caffe trian", {"\"trian\"", "\"train\""});
  expect_refusal("caffe train -sovler s", {"-sovler", "\"solver\""});
  expect_refusal("caffe train", {"-solver is missing"});
  expect_refusal("caffe train solver.prototxt",
                 {"unexpected argument", "usage: caffe train -solver"});
  expect_refusal("caffe time -model", {"-model needs a value"});
  expect_refusal("caffe time -model net.prototxt -iterations many", {"\"many\"", "-iterations"});
  expect_refusal("caffe time -model net.prototxt -synthetic 1,3,8,0", {"N,C,H,W"});
  expect_refusal("caffe time -model net.prototxt -gpu 99", {"no usable GPU", "-cpu"});
  expect_refusal("caffe time -model net.prototxt -gpu first", {"-gpu", "\"first\""});
  expect_refusal("caffe time -model net.prototxt -gpu 0,1", {"2 GPUs"});
  expect_refusal("caffe time -model net.prototxt -precision fp16", {"\"fp16\"", "bf16"});
  expect_refusal("caffe device_query -gpu 99", {"no usable GPU"});
  expect_refusal("caffe predict -model net.prototxt -weights , images", {"-weights is missing"});
  expect_refusal("convert_imageset a b", {"usage: convert_imageset"});
}

TEST_F(BadInput, InWeightsAndStates) {
  train();
  const std::string test = "caffe test -model net.prototxt -weights out/run_iter_6.caffemodel";
  expect_refusal("caffe train -solver solver.prototxt -snapshot out/run_iter_2.caffemodel",
                 {"holds weights"});
  edit("solver.prototxt", "display", "type: 'Adam' display");
  expect_refusal("caffe train -solver solver.prototxt -snapshot out/run_iter_2.solverstate",
                 {"run_iter_2.solverstate", "SGD", "Adam"});
  edit("net.prototxt", "name: \"up\"", "name: \"up2\"");
  expect_refusal(test, {"no weights", "\"up2\""});
  edit("net.prototxt", "num_output: 6", "num_output: 5");
  expect_refusal(test, {"layer \"conv\"", "5x3x3x3", "6x3x3x3", "rename"});
  edit("net.prototxt", "name: \"conv\"", "name: \"conv2\"");
  edit("net.prototxt", "name: \"bn\"", "name: \"bn2\"");
  expect_refusal(test, {"no layer name", "\"conv\"", "\"conv2\""});
}

TEST_F(BadInput, SlipsOfTyping) {
  const std::string net = read_file("net.prototxt");
  edit("net.prototxt", "\"msra\" }", "\"msra\"");
  expect_refusal("caffe time -model net.prototxt", {"net.prototxt:", "opens here is not closed"});
  write_file("net.prototxt", replaced(net, "\"relu\"", "\u201crelu\u201d"));
  expect_refusal("caffe time -model net.prototxt", {"net.prototxt:27", "column 15", "typographic"});
}

TEST_F(BadInput, TrainAndTestNetsThatDisagree) {
  write_file("test.prototxt",
             replaced(read_file("net.prototxt"), "num_output: 6", "num_output: 5"));
  edit("solver.prototxt",
       "net: ", "test_net: 'test.prototxt' test_initialization: false train_net: ");
  expect_refusal("caffe train -solver solver.prototxt", {"layer \"conv\"", "5x3x3x3", "6x3x3x3"});
  EXPECT_TRUE(fs::is_empty("out"));
}

TEST_F(BadInput, FilesThatAreNotWeights) {
  train();
  const std::string whole = read_file("out/run_iter_6.caffemodel");
  for (const std::string command :
       {"caffe time -model net.prototxt", "caffe test -model net.prototxt",
        "caffe train -solver solver.prototxt"}) {
    expect_refusal(command + " -weights absent", {"absent", "No such file"});
    for (const auto& [bytes, cause] : {std::pair(whole.substr(0, 400), "cut short"),
                                       {"", "0 bytes"},
                                       {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
                                       {read_file("out/run_iter_6.solverstate"), "solver state"}}) {
      write_file("given", bytes);
      expect_refusal(command + " -weights given", {"given", cause});
    }
  }
  Caffemodel first_layers = read_caffemodel("out/run_iter_6.caffemodel");
  first_layers.layers.resize(3);
  write_caffemodel("given", first_layers);
  expect_refusal("caffe predict -model net.prototxt -weights given -output p images",
                 {"no weights", "\"up\""});
  EXPECT_THAT(train("-weights given"), ::testing::ContainsRegex("W.*no weights.*\"up\""));
}

TEST_F(BadInput, EveryStoredFormOfBatchNormGivesTheSame) {
  write_file("net.prototxt",
             input("x", {1, 2}) +
                 layer("BatchNorm", "x", "y", "batch_norm_param { scale_bias: true eps: 0 }"));
  write_npy("x.npy", {{1, 2}, {3, 8}});
  const auto pair = [](float a, float b) { return Array{{2}, {a, b}}; };
  const auto count = [](float value) { return Array{{1}, {value}}; };
  for (const std::vector<Array>& blobs :
       {std::vector{pair(10, 20), pair(40, 40), count(10)},
        {pair(1, 2), pair(4, 4), count(0)},
        {pair(1, 2), pair(4, 4), count(9), pair(1, 1), pair(0, 0)},
        {pair(1, 1), pair(0, 0), pair(1, 2), pair(4, 4), count(0)}}) {
    write_caffemodel("weights", {.layers = {{.name = "y", .blobs = blobs}}});
    succeed("caffe predict -model net.prototxt -weights weights -output . x.npy");
    EXPECT_THAT(read_npy("y.npy").values, ElementsAre(1, 3));
  }
}

TEST_F(BadInput, DoubtfulLayersAreWarnedOfAndLargeOutputsSummedUp) {
  edit("net.prototxt", "\"xavier\"", "\"bilinear\"");
  edit("net.prototxt", "type: \"BatchNorm\"",
       "type: \"BatchNorm\" batch_norm_param { use_global_stats: true }");
  edit("solver.prototxt", "max_iter: 6", "max_iter: 0");
  write_file("net.prototxt", read_file("net.prototxt") + layer("TanH", "up", "unread"));
  const std::string log = train();
  EXPECT_TRUE(mentions(log, {"layer \"up\": the bilinear filler", "group",
                             "layer \"bn\": use_global_stats is true", "unread"}));
  EXPECT_LT(split(log, '\n').size(), 40);
}

TEST_F(BadInput, LabelsThatMayNotMatchAreWarnedOf) {
  succeed("convert_image_labels images.txt labels.txt a b");
  const auto log_with = [](const std::string& seed) {
    const std::string rest = " batch_size: 2 } transform_param { crop_size: 8 " + seed + " } }\n";
    write_file("net.prototxt",
               "layer { name: 'x' type: 'Data' top: 'x' data_param { source: 'a'" + rest +
                   "layer { name: 'y' type: 'Data' top: 'y' data_param { source: 'b'" + rest + R"(
      layer { name: 'l' type: 'SoftmaxWithLoss' bottom: ['x', 'y'] loss_param { ignore_label: 9 } }
      layer { name: 'm' type: 'Accuracy' bottom: ['x', 'y'] top: 'm' })");
    return succeed("caffe time -model net.prototxt -iterations 1");
  };
  EXPECT_TRUE(mentions(log_with(""),
                       {"independently of layer \"x\"", "no ignore_label, though layer \"l\""}));
  EXPECT_THAT(log_with("random_seed: 3"), Not(HasSubstr("independently")));
}

TEST_F(BadInput, SettingsWithoutEffectAreWarnedOfOnce) {
  edit("net.prototxt", "type: \"ReLU\"", "type: \"ReLU\" pooling_param { stride: 2 }");
  edit("net.prototxt", "weight_filler { type: \"xavier\" }", "engine: CUDNN");
  edit("solver.prototxt", "display", "debug_info: false sparsity_target: 0.5 display");
  std::vector<std::string> warnings = split(train(), '\n');
  std::erase_if(warnings, [](const std::string& line) { return line[0] != 'W'; });
  EXPECT_THAT(warnings,
              ElementsAre(HasSubstr("solver.prototxt:5: sparsity_target has no effect"),
                          HasSubstr("net.prototxt:27: layer \"relu\": pooling_param has no effect"),
                          HasSubstr("layer \"up\": its weights are all zero")));
}

}  // namespace
}  // namespace caffe::testing
