// What an import can check of itself by running the net. The results go to the log.
#pragma once

#include "graph/context.hpp"

namespace caffe {

/// ONNX's model zoo and its converters put inputs and expected outputs beside a model, in
/// test_data_set_0. If they are there, this runs them. The names are in the model's order.
void check_against_test_data(const NetDescription& net, const std::string& model_path,
                             const std::vector<std::string>& inputs,
                             const std::vector<std::string>& outputs, const NetContext& context);

/// Runs two random batches, one by one and then as one.
void check_samples_stay_apart(NetDescription net, const NetContext& context);

/// Runs the net, and the files that were written from it for another Caffe, on one random input.
void check_against_rewrite(const NetDescription& net, const std::string& stem,
                           const NetContext& context);

}  // namespace caffe
