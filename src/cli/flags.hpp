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
DECLARE_string(gpu);
DECLARE_bool(cpu);

namespace caffe::cli {

/// `own`, and the flags of every command that runs a net.
Arguments with_net_flags(Arguments own);

int threads();
/// The GPUs of "0,1" or "all".
std::vector<int> gpus(const std::string& list);
/// For all nets from now on.
void use_layer_types(LayerTypes types);
RunOptions options_but_gpu();
/// With the one GPU of -gpu.
RunOptions run_options();
NetVariant variant(NetPhase phase);
/// The net of -model.
NetDescription model(NetPhase phase);
NetPhase phase();
/// With the data of -synthetic, if that is given.
NetDescription with_requested_data(const NetDescription& net);
Arguments required_weights();
Index iterations();

}  // namespace caffe::cli
