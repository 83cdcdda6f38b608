#include <glog/logging.h>

#include <filesystem>

#include "cli/flags.hpp"
#include "convert/dialect.hpp"
#include "convert/onnx.hpp"
#include "format/files.hpp"
#include "runtime/runtime.hpp"

DEFINE_string(to, "", "bvlc, jacinto-0.15, jacinto-0.17 or onnx");
DEFINE_string(input_shape, "", "N,C,H,W: the shape to declare for the first input");

namespace caffe::cli {
namespace {

// A deploy net with a stem like its sources' would replace them.
void prepare_output(const std::string& path) {
  for (const std::string& source : split(concat(FLAGS_model, ',', FLAGS_weights), ',')) {
    std::error_code absent;
    if (std::filesystem::equivalent(source, path, absent))
      fail("-output would overwrite the input ", source, "; choose another stem");
  }
  prepare_file(path);
}

void convert_net(const Arguments& /*none*/) {
  const Arguments targets{"bvlc", "jacinto-0.15", "jacinto-0.17", "onnx"};
  const auto target =
      std::ranges::find(targets, required(FLAGS_to, "to", "one of " + join(targets, ", ")));
  if (target == targets.end())
    fail("unknown -to ", quote(FLAGS_to), did_you_mean(FLAGS_to, targets));
  std::string stem = required(FLAGS_output, "output", "the stem of the files to write");
  if (std::filesystem::path(stem).filename().empty())
    fail("-output ", stem, " is a folder; add a stem, as in ", stem, "net");
  const Arguments endings =
      *target == "onnx" ? Arguments{".onnx"} : Arguments{".prototxt", ".caffemodel"};
  for (const std::string& ending : endings) {
    if (stem.ends_with(ending)) stem.resize(stem.size() - ending.size());
  }
  for (const std::string& ending : endings) prepare_output(stem + ending);

  const Runtime runtime(run_options());
  const Deployment net(
      model(NetPhase::kTest), runtime.context(),
      {split(FLAGS_weights, ','), split(FLAGS_blobs, ','),
       is_set("input_shape") ? std::optional(shape_of(FLAGS_input_shape, "input_shape"))
                             : std::nullopt});
  if (*target == "onnx") {
    write_onnx(net, stem + ".onnx");
  } else {
    write_dialect(net, static_cast<Dialect>(target - targets.begin()), stem);
  }
  if (!net.preprocessing().empty()) LOG(INFO) << "The input is " << net.preprocessing();
  LOG(INFO) << "Wrote " << stem << join(endings, " and " + stem);
}

}  // namespace

Command convert_command() {
  return {"convert",
          "Write a trained net for another Caffe, or as ONNX",
          "-model FILE -weights FILE -to TARGET -output STEM",
          {"model", "weights", "to", "output", "blobs", "input_shape", "level", "stage"},
          0,
          0,
          convert_net};
}

}  // namespace caffe::cli
