#pragma once

#include <map>

#include "predict/predict_files.hpp"

namespace caffe {

using ClassNames = std::map<Index, std::string>;

/// From the job's file, or else from the first of the net's own label maps that can be read.
ClassNames class_names(const PredictJob& job, const NetDescription& net);

}  // namespace caffe
