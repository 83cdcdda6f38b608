#include <filesystem>
#include <iostream>

#include "cli/model_files.hpp"
#include "demo_model.hpp"
#include "format/files.hpp"
#include "runtime/runtime.hpp"
#include "solver/evaluation.hpp"

namespace caffe::cli {
namespace {

namespace fs = std::filesystem;

// The demo overwrites files, so it runs only in an empty folder or in one from an earlier demo.
void enter_folder(const fs::path& folder) {
  const char* mark = ".doppio-demo";
  prepare_folder(folder);
  if (!fs::is_empty(folder) && !fs::exists(folder / mark))
    fail(folder.string(), " holds other files; name a new or empty folder");
  fs::current_path(folder);
  write_file(mark, "");
  for (const char* old : {"train_images_lmdb", "train_labels_lmdb", "val_images_lmdb",
                          "val_labels_lmdb", "predictions"})
    fs::remove_all(old);
}

void show(const std::string& command) {
  std::cout << "\n$ caffe " << command << '\n' << std::flush;
  run_command(split(command, ' '));
}

void demo(const Arguments& arguments) {
  const Runtime runtime(run_options());
  enter_folder(arguments[0]);
  write_file("solver.prototxt", kDemoSolver);
  write_file("train_val.prototxt", kDemoNet);
  const Settings solver = read_solver("solver.prototxt");
  const std::string weights = concat("scenes_iter_", solver.integer("max_iter"), ".caffemodel");

  show("generate_scenes .");
  for (const char* part : {" train", " val"})
    show(concat("convert_image_labels", part, "_images.txt", part, "_labels.txt", part,
                "_images_lmdb", part, "_labels_lmdb"));
  show("train -solver solver.prototxt");
  show("predict -model train_val.prototxt -weights " + weights + " -output predictions val/images");

  const TrainedNet trained(read_net("train_val.prototxt"), {weights}, {}, runtime.context());
  std::cout << '\n';
  for (const auto& [name, values, classes, output] :
       score(trained.net(), solver.integers("test_iter")[0]).figures()) {
    if (name == "accuracy") std::cout << "Pixel accuracy: " << values[0] << '\n';
    if (name == "mean_iou") std::cout << "Mean IoU:       " << values[0] << '\n';
  }
  std::cout << "Overlays:       " << fs::absolute("predictions").string() << '\n';
}

}  // namespace

Command demo_command() {
  return {"demo",   "Generate a data set, train a segmentation net on it, and label images",
          "FOLDER", "my_demo",
          {"gpu"},  1,
          1,        demo};
}

}  // namespace caffe::cli
