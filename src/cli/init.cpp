#include <glog/logging.h>

#include <boost/algorithm/string/replace.hpp>
#include <cstring>
#include <filesystem>
#include <iostream>

#include "cli/any_model.hpp"
#include "cli/console.hpp"
#include "cli/dataset_flags.hpp"
#include "dataset/splits.hpp"
#include "project/project.hpp"
#include "runtime/runtime.hpp"
#include "transform/deploy_preprocessing.hpp"

DEFINE_string(task, "", "classify, segment or detect (default: what the folder's labels are for)");
DEFINE_string(backbone, "",
              "a trained net to start from: an ONNX model, or a prototxt with -weights");
DEFINE_double(epochs, 0, "how long to train (default: by the number of images)");
DEFINE_uint32(size, 0,
              "the long side to resize images to (default: by the images and their objects)");

namespace caffe::cli {
namespace {

std::string for_shell(const std::string& word) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || std::strchr("_-./", c) != nullptr;
  };
  return std::ranges::all_of(word, is_plain)
             ? word
             : concat('\'', boost::replace_all_copy(word, "'", R"('\'')"), '\'');
}

NetDescription backbone_net(const NetContext& context) {
  FLAGS_model = FLAGS_backbone;
  if (FLAGS_backbone.ends_with(".caffemodel")) {
    FLAGS_model = std::filesystem::path(FLAGS_backbone).replace_extension(".prototxt");
    FLAGS_weights = FLAGS_backbone;
  }
  const ImportOptions options{.blobs = split(FLAGS_blobs, ',')};
  NetDescription net = any_model(NetPhase::kTest, context, options);
  if (has_preprocessing(image_source(net)) || loads_images(image_source(net))) return net;
  if (!is_onnx(FLAGS_model)) {
    LOG(WARNING) << FLAGS_model
                 << " does not say how to prepare images; set its mean_value and scale in "
                    "train_val.prototxt";
    return net;
  }
  LOG(INFO)
      << "The backbone is taken to need ImageNet's mean and deviation; -mean and -std give others.";
  gflags::SetCommandLineOption("mean", "0.485,0.456,0.406");
  gflags::SetCommandLineOption("std", "0.229,0.224,0.225");
  return any_model(NetPhase::kTest, context, options);
}

std::optional<Backbone> pretrained_backbone(Dataset::Task task, const NetContext& context) {
  if (FLAGS_backbone.empty()) {
    warn_if_set({"weights", "blobs", "mean", "std", "rgb"}, "without -backbone");
    return std::nullopt;
  }
  const NetDescription net = backbone_net(context);
  return Backbone::from_net(net, weights_of_any_model(), split(FLAGS_blobs, ','),
                            task == Dataset::Task::kClassify, context);
}

void init(const Arguments& arguments) {
  const ProjectOptions options{
      required(FLAGS_output, "output", "the folder to write the project to"),
      is_set("epochs") ? within("epochs", FLAGS_epochs, 0.01, 1e6) : 0,
      is_set("size") ? static_cast<int>(within("size", FLAGS_size, 32, 4096)) : 0, threads()};
  require_free_folder(options.folder);
  const Runtime runtime(run_options());
  Dataset data =
      dataset_in(arguments[0], FLAGS_task.empty() ? std::nullopt
                                                  : std::optional(static_cast<Dataset::Task>(
                                                        choice("task", FLAGS_task, kTaskNames))));
  if (data.task == Dataset::Task::kClassify) warn_if_set({"class_names"}, "on class folders");
  const std::optional<Backbone> backbone = pretrained_backbone(data.task, runtime.context());
  const Survey survey = [&] {
    ProgressBar bar;
    return Survey(data, FLAGS_class_names, threads(), bar.for_files());
  }();
  LOG_IF(INFO, ensure_validation(data))
      << "There is no validation split, so one is taken from the training images.";

  const std::string solver = for_shell(std::filesystem::path(options.folder) / "solver.prototxt");
  std::cout << '\n'
            << render_text(write_project(data, survey, backbone, options, runtime.context()))
            << "\nNext:\n  caffe check -solver " << solver
            << " -preview preview\n  caffe train -solver " << solver << "\n  caffe test -solver "
            << solver << " -report test.html\n";
}

}  // namespace

Command init_command() {
  return {"init",
          "Look at a folder of labelled images, and write a net and a solver for it",
          "FOLDER -output PROJECT [-backbone FILE]",
          "photos -output project -backbone resnet18.onnx",
          with_normalization_flags({"output", "task", "labels", "class_names", "epochs", "size",
                                    "backbone", "weights", "blobs"}),
          1,
          1,
          init};
}

}  // namespace caffe::cli
