// Other projects' models, nets and solvers.
#include <regex>

#include "format/net_description.hpp"
#include "format/npy.hpp"
#include "layers/registry.hpp"
#include "support/support.hpp"

namespace caffe::testing {
namespace {

using PublishedModels = InFolder;
using PublishedNets = InFolder;

TEST_F(PublishedModels, GiveTheirExpectedOutputs) {
  SKIP_WITHOUT_SHARED();
  int outputs = 0;
  for (const fs::path& folder : fs::directory_iterator(shared_path("models"))) {
    if (!fs::is_directory(folder)) continue;
    const std::vector<std::string> blobs = expected_blobs(folder);
    succeed(concat(
        "m=\"$SHARED\"/models/", folder.filename(),
        R"(; caffe predict -model "$m/deploy.prototxt" -weights "$m/weights.caffemodel")",
        R"( -input data="$m/input.npy" -output out -blobs )", join(blobs, ","), device_flags()));
    for (const std::string& blob : blobs) {
      EXPECT_TRUE(close(read_npy("out/" + blob + ".npy"),
                        read_npy(folder / ("expected_" + blob + ".npy")), 1e-4))
          << folder << ' ' << blob;
      ++outputs;
    }
  }
  EXPECT_EQ(outputs, 14);
}

std::vector<fs::path> published_files(bool solvers) {
  std::vector<fs::path> files;
  for (const fs::path& path : fs::recursive_directory_iterator(shared_path("nets"))) {
    if (path.extension() == ".prototxt" && path.stem().string().ends_with("solver") == solvers)
      files.push_back(path);
  }
  return files;
}

bool names(const fs::path& path, const std::string& part) {
  return path.parent_path().string().substr(shared_path("").size()).find(part) != std::string::npos;
}

// The smallest that fits its inner products and strides.
std::string made_up_shape(const fs::path& net) {
  if (names(net, "/lenet")) return "1,1,28,28";
  if (names(net, "cifar")) return "2,3,32,32";
  if (names(net, "alexnet")) return "1,3,227,227";
  if (names(net, "googlenet")) return "1,3,224,224";
  return names(net, "ssd") ? "1,3,320,768" : "2,3,64,64";
}

std::string with_fields(std::string text, const std::map<std::string, std::string>& values) {
  for (const auto& [field, value] : values)
    text = std::regex_replace(text, std::regex(concat("\\b", field, ": *[^ \n]+")),
                              concat(field, ": ", value));
  return text;
}

TEST_F(PublishedNets, AllParseAndRunOnMadeUpData) {
  SKIP_WITHOUT_SHARED();
  int runs = 0;
  for (const fs::path& solver : published_files(true))
    EXPECT_GT(Settings::read(solver, "SolverParameter").number("base_lr"), 0);
  write_file("sizes", "0 120 160\n");
  for (const fs::path& net : published_files(false)) {
    EXPECT_TRUE(read_net(net).has("layer"));
    write_file("net.prototxt", with_fields(read_file(net), {{"name_size_file", "'sizes'"}}));
    const bool trains = net.stem().string().find("train") != std::string::npos;
    const Outcome outcome =
        shell(concat("caffe time -model net.prototxt -iterations 1 -phase ",
                     trains ? "TRAIN" : "TEST", " -synthetic ", made_up_shape(net)));
    EXPECT_EQ(outcome.status, 0) << net << outcome.output;
    ++runs;
  }
  EXPECT_EQ(runs, 48);
}

void write_databases(int side, bool grey) {
  succeed("rm -rf images labels *_lmdb");
  write_pairs(2, side, side, 2);
  succeed(concat("sed 's/$/ 1/' images.txt >list.txt && convert_imageset ./ list.txt records_lmdb ",
                 grey ? "-gray" : "",
                 " && compute_image_mean records_lmdb mean && convert_image_labels images.txt "
                 "labels.txt images_lmdb labels_lmdb"));
}

// Only the paths, the sizes of batches and crops, and the number of steps are changed.
TEST_F(PublishedNets, SolversTakeSteps) {
  SKIP_WITHOUT_SHARED();
  int runs = 0;
  for (const fs::path& solver : published_files(true)) {
    if (names(solver, "ssd") || names(solver, "camvid")) continue;
    SCOPED_TRACE(solver);
    const int side = std::stoi(split(made_up_shape(solver), ',').back());
    write_databases(side, names(solver, "/lenet"));
    for (const fs::path& net : fs::directory_iterator(solver.parent_path())) {
      write_file(net.filename(), with_fields(read_file(net), {{"source", "'records_lmdb'"},
                                                              {"image_list_path", "'images_lmdb'"},
                                                              {"label_list_path", "'labels_lmdb'"},
                                                              {"mean_file", "'mean'"},
                                                              {"batch_size", "2"},
                                                              {"crop_size", concat(side)}}));
    }
    const std::string local =
        std::regex_replace(read_file(solver), std::regex("net: \".*/"), "net: \"");
    write_file("solver", with_fields(local, {{"max_iter", "2"},
                                             {"test_iter", "1"},
                                             {"display", "1"},
                                             {"iter_size", "1"},
                                             {"snapshot_prefix", "'run'"}}));
    const std::string log = succeed("caffe train -solver solver -cpu && rm run_iter_2.*");
    EXPECT_TRUE(mentions(log, {"Iteration 1 (", "Optimization Done."}));
    EXPECT_TRUE(std::isfinite(logged(log, ", loss = ")));
    ++runs;
  }
  EXPECT_EQ(runs, 15);
}

TEST_F(PublishedNets, DetectorsTrainAndAreScored) {
  SKIP_WITHOUT_SHARED();
  succeed(
      "caffe generate_scenes -train_images 2 -val_images 1 . && get_image_size ./ "
      "train_objects.txt sizes && "
      "convert_annoset -anno_type detection -label_type txt -encoded ./ train_objects.txt "
      "objects_lmdb");
  const std::string jdetnet = "nets/jacinto/0.17/voc0712_jdetnet_ssd768x320/";
  const std::string initial = jdetnet + "initial/";
  // The solver, and the beginnings of the paths of the train net and of the test net.
  for (const auto& [solver, train, test] : std::vector<std::array<std::string, 3>>{
           {initial, initial, initial},
           {jdetnet + "sparse/", initial, jdetnet + "sparse/"},
           {jdetnet + "test_quantize/", jdetnet + "test_quantize/", jdetnet + "test_quantize/"},
           {initial, "zoo/train/ssd_zf_", "zoo/train/ssd_zf_"},
           {initial, "zoo/train/mobilenet_ssd_", "zoo/train/mobilenet_ssd_"}}) {
    SCOPED_TRACE(test);
    for (const auto& [stem, name] :
         {std::pair(solver, "solver"), {train, "train"}, {test, "test"}}) {
      write_file(concat(name, ".prototxt"),
                 with_fields(read_file(shared_path(concat(stem, name, ".prototxt"))),
                             {{"source", "'objects_lmdb'"},
                              {"name_size_file", "'sizes'"},
                              {"label_map_file", "'labelmap.prototxt'"},
                              {"batch_size", "1"},
                              {"train_net", "'train.prototxt'"},
                              {"test_net", "'test.prototxt'"},
                              {"max_iter", "2"},
                              {"test_iter", "1"},
                              {"test_interval", "2"},
                              {"iter_size", "1"},
                              {"snapshot_after_train", "false"},
                              {"snapshot_prefix", "'run'"}}));
    }
    const std::string log = succeed("caffe train -solver solver.prototxt -cpu");
    EXPECT_TRUE(mentions(log, {"Test net output mAP #0: detection_eval = ", "Optimization Done."}));
    EXPECT_GT(logged(log, ", loss = "), 0);
  }
}

}  // namespace
}  // namespace caffe::testing
