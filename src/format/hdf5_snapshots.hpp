// What Caffe writes for `snapshot_format: HDF5`.
#pragma once

#include "format/stored.hpp"

namespace caffe {

bool is_hdf5(std::string_view bytes);

Caffemodel read_hdf5_weights(const std::string& path);
Checkpoint read_hdf5_state(const std::string& path);

}  // namespace caffe
