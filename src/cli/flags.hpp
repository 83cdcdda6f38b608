// The flags that several commands share, and what they mean.
#pragma once

#include <gflags/gflags.h>

#include "caffe/options.hpp"
#include "cli/command.hpp"
#include "data/convert.hpp"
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
/// `own`, and the flags of every command that writes databases.
Arguments with_conversion_flags(Arguments own);

const std::string& required(const std::string& value, std::string_view flag, std::string_view what);
bool is_set(const char* flag);
double within(std::string_view flag, double value, double low, double high);
/// The position of a flag's value among `choices`, which must hold it.
std::size_t choice(std::string_view flag, const std::string& value, const Arguments& choices);
/// Numbers parted by commas.
std::vector<double> numbers(const std::string& value, std::string_view flag);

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
/// Sizes parted by commas.
Shape shape_of(const std::string& value, std::string_view flag);
/// With the data of -synthetic, if that is given.
NetDescription with_requested_data(const NetDescription& net);
Arguments required_weights();
Index iterations();

/// Fails unless -backend is LMDB.
void check_backend();
Conversion conversion();

}  // namespace caffe::cli
