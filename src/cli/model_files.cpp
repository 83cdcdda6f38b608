#include "cli/model_files.hpp"

#include <glog/logging.h>

#include <filesystem>

#include "format/files.hpp"

DEFINE_string(output_model, "", "the caffemodel to write; its prototxt is written next to it");

namespace caffe::cli {

Arguments with_model_flags(Arguments own) {
  own.insert(own.begin(), {"model", "weights", "output_model", "output"});
  return with_net_flags(own);
}

TrainedNet trained_net(const NetContext& context) {
  const Settings file = read_net(required(FLAGS_model, "model", "the net's prototxt"));
  return {file, required_weights(), variant(NetPhase::kTest), context};
}

std::string output_stem(std::string path, std::string_view flag, const Arguments& endings) {
  if (std::filesystem::path(path).filename().empty())
    fail("-", flag, " ", path, " is a folder; add a stem, as in ", path, "net");
  for (const std::string& ending : endings) {
    if (path.ends_with(ending)) path.resize(path.size() - ending.size());
  }
  for (const std::string& ending : endings) {
    for (const std::string& source : split(concat(FLAGS_model, ',', FLAGS_weights), ',')) {
      std::error_code absent;
      if (std::filesystem::equivalent(source, path + ending, absent))
        fail("-", flag, " would overwrite the input ", source, "; choose another stem");
    }
    prepare_file(path + ending);
  }
  return path;
}

std::string output_model() {
  const bool older = FLAGS_output_model.empty() && !FLAGS_output.empty();
  if (!FLAGS_output_model.empty()) warn_if_set({"output"}, "beside -output_model");
  const char* flag = older ? "output" : "output_model";
  return output_stem(
      required(older ? FLAGS_output : FLAGS_output_model, flag, "the caffemodel to write"), flag,
      {".prototxt", ".caffemodel"});
}

void save(Model model, const std::string& stem) {
  std::move(model).write(stem);
  LOG(INFO) << "Wrote " << stem << ".prototxt and " << stem << ".caffemodel";
}

}  // namespace caffe::cli
