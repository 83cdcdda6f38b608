// What Caffe writes for `snapshot_format: HDF5`.
#pragma once

#include "format/stored.hpp"

namespace caffe {

bool is_hdf5(const std::string& path);

Caffemodel read_hdf5_weights(const std::string& path);
Checkpoint read_hdf5_state(const std::string& path);

/// Returns the file's checksum.
std::uint32_t write_hdf5_weights(const std::string& path, const Caffemodel& model);
void write_hdf5_state(const std::string& path, Checkpoint checkpoint);

}  // namespace caffe
