// The flags of the commands that read one model and write another.
#pragma once

#include "cli/flags.hpp"
#include "compress/trained_net.hpp"

DECLARE_string(output_model);

namespace caffe::cli {

/// `own`, and the flags for the model that is read and the one that is written.
Arguments with_model_flags(Arguments own);

/// Loads the net of -model with the weights of -weights.
TrainedNet trained_net(const NetContext& context);

/// `path` without any of the endings. Fails if the file with one of the endings cannot be written,
/// or would overwrite an input.
std::string output_stem(std::string path, std::string_view flag, const Arguments& endings);
/// The stem of -output_model, or of -output as older scripts have it.
std::string output_model();

void save(Model model, const std::string& stem);

}  // namespace caffe::cli
