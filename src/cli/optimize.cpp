#include "cli/model_files.hpp"
#include "compress/fold.hpp"
#include "runtime/runtime.hpp"

namespace caffe::cli {
namespace {

void optimize(const Arguments& /*none*/) {
  const std::string stem = output_model();
  const Runtime runtime(run_options());
  save(fold_layers(trained_net(runtime.context())), stem);
}

}  // namespace

Command optimize_command() {
  return {"optimize",
          "Fold BatchNorm, Scale and Bias layers into the adjacent layers' weights",
          "-model FILE -weights FILE -output_model FILE",
          "-model deploy.prototxt -weights net.caffemodel -output_model folded.caffemodel",
          with_model_flags({}),
          0,
          0,
          optimize};
}

}  // namespace caffe::cli
