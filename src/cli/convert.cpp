#include <glog/logging.h>

#include <utility>

#include "cli/model_files.hpp"
#include "convert/dialect.hpp"
#include "convert/onnx.hpp"
#include "runtime/runtime.hpp"

DEFINE_string(to, "", "the target format: bvlc, jacinto-0.15, jacinto-0.17 or onnx");
DEFINE_string(input_shape, "",
              "N,C,H,W: the shape of the first input; for onnx, it makes all shapes static");

namespace caffe::cli {
namespace {

void convert_net(const Arguments& /*none*/) {
  const Arguments targets{"bvlc", "jacinto-0.15", "jacinto-0.17", "onnx"};
  const std::size_t target =
      choice("to", required(FLAGS_to, "to", "one of " + join(targets, ", ")), targets);
  const bool to_onnx = targets[target] == "onnx";
  const Arguments endings = to_onnx ? Arguments{".onnx"} : Arguments{".prototxt", ".caffemodel"};
  const std::string stem = output_stem(
      required(FLAGS_output, "output", "the stem of the files to write"), "output", endings);

  NetDescription description = model(NetPhase::kTest);
  const std::optional<Settings> passed_on =
      to_onnx ? std::nullopt : std::exchange(description.quantization, std::nullopt);
  const Runtime runtime(run_options());
  const Deployment net(
      description, runtime.context(),
      {split(FLAGS_weights, ','), split(FLAGS_blobs, ','),
       is_set("input_shape") ? std::optional(shape_of(FLAGS_input_shape, "input_shape"))
                             : std::nullopt});
  if (to_onnx) {
    write_onnx(net, stem + ".onnx",
               is_set("input_shape") ? OnnxShapes::kStatic : OnnxShapes::kDynamic);
  } else {
    write_dialect(net, std::array{kBvlc, kJacinto015, kJacinto017}[target], stem, passed_on);
  }
  if (net.images()) LOG(INFO) << net.describe_input();
  LOG(INFO) << "Wrote " << stem << join(endings, " and " + stem);
}

}  // namespace

Command convert_command() {
  return {"convert",
          "Export a trained net to ONNX, BVLC Caffe or caffe-jacinto",
          "-model FILE -weights FILE -to TARGET -output STEM",
          "-model train_val.prototxt -weights net.caffemodel -to onnx -output net",
          {"model", "weights", "to", "output", "blobs", "input_shape", "level", "stage"},
          0,
          0,
          convert_net};
}

}  // namespace caffe::cli
