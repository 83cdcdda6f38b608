#include <glog/logging.h>

#include "cli/console.hpp"
#include "cli/flags.hpp"
#include "format/text_lines.hpp"
#include "predict/features.hpp"
#include "runtime/runtime.hpp"

namespace caffe::cli {
namespace {

// Maps Caffe's positional arguments to the flags that the other commands use.
void extract(const Arguments& words) {
  FLAGS_weights = words[0];
  FLAGS_model = words[1];
  const int batches = whole_number(words[4]).value_or(0);
  if (batches < 1) fail("BATCHES is ", words[4], "; it must be at least 1");
  if (lower_case(words[5]) != "lmdb")
    fail("the kind of database ", quote(words[5]), " is not supported; use lmdb");
  const std::string mode = words.size() > 6 ? lower_case(words[6]) : "cpu";
  if (mode != "cpu" && mode != "gpu") fail("the mode is CPU or GPU, not ", quote(words[6]));
  if (words.size() > 6) {
    warn_if_set({"gpu"}, "beside the argument " + words[6]);
    FLAGS_gpu = mode == "cpu" ? "" : words.size() > 7 ? words[7] : "0";
  }
  LOG_IF(WARNING, mode == "cpu" && words.size() > 7) << "DEVICE has no effect on the CPU";

  const Runtime runtime(run_options());
  ProgressBar bar;
  extract_features(
      model(NetPhase::kTest), runtime.context(),
      {required_weights(), split(words[2], ','), split(words[3], ','), batches, bar.for_files()});
}

}  // namespace

Command extract_features_command() {
  return {"extract_features",
          "Run a net on its data, and store some of its blobs in LMDBs",
          "WEIGHTS NET BLOB[,...] DB[,...] BATCHES lmdb [CPU|GPU] [DEVICE]",
          "net.caffemodel train_val.prototxt scores scores_lmdb 100 lmdb",
          {"level", "stage", "gpu", "cpu"},
          6,
          8,
          extract};
}

}  // namespace caffe::cli
