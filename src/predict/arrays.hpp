// Running a net from .npy files to .npy files.
#pragma once

#include "exec/executor.hpp"

namespace caffe {

struct ArrayJob {
  std::vector<std::string> weights;
  std::vector<std::string> inputs;  ///< NAME=FILE; or FILE, if the net has one input
  std::vector<std::string> blobs;   ///< empty: the outputs
  std::string folder;
};

/// The net takes the shapes of the inputs. Only the layers that lead to the blobs are built.
void predict_arrays(const NetDescription& net, const NetContext& context, const ArrayJob& job);

/// Writes FOLDER/BLOB.npy for each, with _ for a slash in a blob's name, and returns what it wrote.
std::vector<std::string> save_blobs(const Executor& net, const std::vector<std::string>& blobs,
                                    const std::string& folder);

/// The shapes in a job's `inputs`, by name. That is empty for a file that is given without one.
std::map<std::string, Shape> shapes_of_inputs(const std::vector<std::string>& inputs);

}  // namespace caffe
