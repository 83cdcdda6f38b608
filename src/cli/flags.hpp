// The flags that several commands share, and what they mean.
#pragma once

#include <gflags/gflags.h>

#include "caffe/options.hpp"
#include "cli/flag_values.hpp"
#include "format/net_description.hpp"

DECLARE_string(model);
DECLARE_string(solver);
DECLARE_string(weights);
DECLARE_string(output);
DECLARE_string(blobs);
DECLARE_string(trace);
DECLARE_string(report);
DECLARE_string(json);
DECLARE_string(class_names);
DECLARE_string(gpu);
DECLARE_bool(cpu);

namespace caffe::cli {

/// `own`, and the flags of every command that runs a net.
Arguments with_net_flags(Arguments own);

int threads();
/// The GPU IDs for a list such as "0,1" or "all".
std::vector<int> gpus(const std::string& list);
/// Makes these layer types available to all nets that are built from now on.
void use_layer_types(LayerTypes types);
RunOptions options_without_gpu();
/// The options from all flags. Fails if -gpu names more than one GPU.
RunOptions run_options();
NetVariant variant(NetPhase phase);
/// The net of -model.
NetDescription model(NetPhase phase);
NetPhase phase();
/// The net, with synthetic data layers if -synthetic is given.
NetDescription with_requested_data(const NetDescription& net);
Arguments required_weights();
Index iterations();
/// The same, or kWholeSet.
Index test_iterations();

}  // namespace caffe::cli
