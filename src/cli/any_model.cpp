#include "cli/any_model.hpp"

#include <glog/logging.h>

DECLARE_string(phase);
DECLARE_string(synthetic);

DEFINE_string(mean, "", "for an ONNX model: the mean of its input, R,G,B, as in 0.485,0.456,0.406");
DEFINE_string(std, "", "for an ONNX model: what its input is divided by, as in 0.229,0.224,0.225");
DEFINE_bool(rgb, true, "for an ONNX model: it takes RGB images; with -norgb, BGR");

namespace caffe::cli {

bool has_normalization() { return is_set("mean") || is_set("std") || is_set("rgb"); }

Arguments with_normalization_flags(Arguments own) {
  own.insert(own.end(), {"mean", "std", "rgb"});
  return own;
}

ImportedNet imported_model(const NetContext& context, ImportOptions options) {
  if (has_normalization())
    options.normalization = {numbers(FLAGS_mean, "mean"), numbers(FLAGS_std, "std"), FLAGS_rgb};
  warn_if_set({"level", "stage"}, "on an ONNX model");
  ImportedNet net = import_onnx(FLAGS_model, context, options);
  for (const std::string& remark : net.remarks) LOG(INFO) << remark;
  return net;
}

NetDescription any_model(NetPhase phase, const NetContext& context, ImportOptions options) {
  if (is_onnx(FLAGS_model))
    return imported_model(context, std::move(options)).describe(variant(phase));
  if (has_normalization()) fail("-mean, -std and -rgb are for an ONNX model, which -model is not");
  return model(phase);
}

NetDescription model_in_phase(const NetContext& context) {
  if (is_onnx(FLAGS_model)) {
    if (!is_set("phase")) FLAGS_phase = "TEST";
    ImportOptions options;
    if (is_set("synthetic")) options.input_shapes[""] = shape_of(FLAGS_synthetic, "synthetic");
    return any_model(phase(), context, options);
  }
  NetDescription net = model(phase());
  if (is_set("phase") || !net.lacks_data()) return net;
  NetDescription tested = model(NetPhase::kTest);
  if (tested.lacks_data()) return net;
  LOG(INFO) << "Using the TEST phase, since the net has no data in the TRAIN phase.";
  FLAGS_phase = "TEST";
  return tested;
}

Arguments weights_of_any_model() {
  return is_onnx(FLAGS_model) ? split(FLAGS_weights, ',') : required_weights();
}

}  // namespace caffe::cli
