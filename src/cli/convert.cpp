#include <glog/logging.h>

#include <utility>

#include "cli/any_model.hpp"
#include "cli/model_files.hpp"
#include "convert/dialect.hpp"
#include "convert/onnx.hpp"
#include "importer/self_check.hpp"
#include "runtime/runtime.hpp"

DEFINE_string(to, "",
              "the target format: bvlc, jacinto-0.15, jacinto-0.17, onnx, or doppio for ONNX");
DEFINE_string(input_shape, "",
              "N,C,H,W: the shape of the first input; for onnx, it makes all shapes static");

namespace caffe::cli {
namespace {

enum class Target { kBvlc, kJacinto015, kJacinto017, kOnnx, kDoppio };

std::optional<Shape> input_shape() {
  return is_set("input_shape") ? std::optional(shape_of(FLAGS_input_shape, "input_shape"))
                               : std::nullopt;
}

void export_net(NetDescription& description, const DeployOptions& options, Target target,
                const std::string& stem, const NetContext& context, const Arguments& remarks = {}) {
  const std::optional<Settings> passed_on =
      target == Target::kOnnx ? std::nullopt
                              : std::exchange(description.quantization, std::nullopt);
  const Deployment net(description, context, options);
  if (target == Target::kOnnx) {
    write_onnx(net, stem + ".onnx", input_shape() ? OnnxShapes::kStatic : OnnxShapes::kDynamic);
  } else {
    const std::array dialects{kBvlc, kJacinto015, kJacinto017};
    write_dialect(net, dialects[static_cast<int>(target)], stem, passed_on, remarks);
  }
  if (net.images()) LOG(INFO) << net.describe_input();
}

void convert_onnx(Target target, const std::string& stem, const NetContext& context) {
  if (!FLAGS_weights.empty()) fail("-weights is for a prototxt; an ONNX model has its own");
  ImportOptions options{.blobs = split(FLAGS_blobs, ',')};
  if (input_shape()) options.input_shapes[""] = *input_shape();
  ImportedNet imported = imported_model(context, options);
  NetDescription net = ImportedNet(imported).describe(variant(NetPhase::kTest));
  if (options.blobs.empty() && !has_normalization())
    check_against_test_data(net, FLAGS_model, imported.inputs, imported.outputs, context);
  if (imported.guesses_batch) check_samples_stay_apart(net, context);
  if (target == Target::kDoppio) {
    const Deployment built(net, context, {});  // a net that does not build is not written
    if (built.images()) LOG(INFO) << built.describe_input();
    return std::move(imported.model).write(stem);
  }
  export_net(net, {.blobs = imported.outputs}, target, stem, context, imported.remarks);
  if (target != Target::kOnnx) check_against_rewrite(net, stem, context);
}

void convert_net(const Arguments& /*none*/) {
  const Arguments targets{"bvlc", "jacinto-0.15", "jacinto-0.17", "onnx", "doppio"};
  const auto target = static_cast<Target>(
      choice("to", required(FLAGS_to, "to", "one of " + join(targets, ", ")), targets));
  const Arguments endings =
      target == Target::kOnnx ? Arguments{".onnx"} : Arguments{".prototxt", ".caffemodel"};
  const std::string stem = output_stem(
      required(FLAGS_output, "output", "the stem of the files to write"), "output", endings);

  const Runtime runtime(run_options());
  if (is_onnx(FLAGS_model)) {
    convert_onnx(target, stem, runtime.context());
  } else {
    NetDescription net = any_model(NetPhase::kTest, runtime.context());
    if (target == Target::kDoppio)
      fail("-to doppio is for a model whose name ends in .onnx; Doppio reads a prototxt as it is");
    export_net(net, {split(FLAGS_weights, ','), split(FLAGS_blobs, ','), input_shape()}, target,
               stem, runtime.context());
  }
  LOG(INFO) << "Wrote " << stem << join(endings, " and " + stem);
}

}  // namespace

Command convert_command() {
  return {"convert",
          "Import an ONNX model, or export a net to ONNX, BVLC Caffe or caffe-jacinto",
          "-model FILE [-weights FILE] -to TARGET -output STEM",
          "-model train_val.prototxt -weights net.caffemodel -to onnx -output net",
          with_normalization_flags(
              {"model", "weights", "to", "output", "blobs", "input_shape", "level", "stage"}),
          0,
          0,
          convert_net};
}

}  // namespace caffe::cli
