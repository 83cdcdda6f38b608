// The binary files: caffemodels, solver states, mean images and database records.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "caffe/array.hpp"

namespace caffe {

struct LayerWeights {
  std::string name;
  std::string type;
  std::vector<std::string> bottoms, tops;
  std::vector<Array> blobs;
  /// Written by NVCaffe or a later caffe-jacinto, which order BatchNorm's blobs their own way.
  bool nvcaffe_order = false;
  /// Only for writing: the fields of its `quantization_param`, as prototxt.
  std::string quantization;
};

struct Caffemodel {
  std::string name;
  std::vector<LayerWeights> layers;
};

/// Reads any dialect.
Caffemodel read_caffemodel(const std::string& path);
/// Writes only what every dialect reads, and returns the file's checksum.
std::uint32_t write_caffemodel(const std::string& path, const Caffemodel& model);

/// A .solverstate file.
struct Checkpoint {
  Index iteration = 0;
  Index schedule_step = 0;
  std::string weights_path;
  std::vector<Array> history;
  std::optional<std::uint64_t> seed;
  std::optional<std::uint32_t> weights_checksum;

  struct Sibling {
    Index iteration;
    std::uint32_t weights_checksum;
  };
  std::vector<Sibling> earlier;          ///< the run's other snapshots, if it is to remove them
  std::map<std::string, Array> carried;  ///< the states of recurrent layers
  std::string solver_type;               ///< empty if the file does not say
};

Checkpoint read_solverstate(const std::string& path);
void write_solverstate(const std::string& path, const Checkpoint& checkpoint);

/// These convert to and from the bytes of a .solverstate file. Errors name `origin`.
std::string serialize_checkpoint(const Checkpoint& checkpoint);
Checkpoint parse_checkpoint(const std::string& bytes, const std::string& origin);

Array read_binaryproto(const std::string& path);
/// A .binaryproto file that holds one 1 x C x H x W image.
Array read_mean_image(const std::string& path);
void write_mean_image(const std::string& path, const Array& mean);

/// A database value: an image file, or bytes or floats in CHW order.
template <class Bytes>
struct BasicRecord {
  int channels = 0, height = 0, width = 0;
  std::optional<int> label;
  bool encoded = false;
  Bytes bytes;
  std::vector<float> floats;
};
using Record = BasicRecord<std::string>;
using RecordView = BasicRecord<std::string_view>;

/// Checks that the sizes and the payload agree. The bytes are not copied: they lie in `value`.
RecordView parse_record(std::string_view value);
std::string serialize_record(Record record);

}  // namespace caffe
