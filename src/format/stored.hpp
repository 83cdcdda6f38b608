// The binary files: caffemodels, solver states, mean images and database records.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "caffe/array.hpp"
#include "format/settings.hpp"

namespace caffe {

struct LayerWeights {
  std::string name;
  std::string type;
  std::vector<std::string> bottoms, tops;
  /// HDF5 files leave out the blobs that an earlier layer shares. Those have no values.
  std::vector<Array> blobs;
  /// Written by NVCaffe or a later caffe-jacinto, which order BatchNorm's blobs their own way.
  bool nvcaffe_order = false;
  /// From a file of the time when every blob had four axes, the first of which may be padding.
  bool four_axes = false;
  std::optional<Settings> settings;  ///< only for writing
};

/// Whether a stored blob has a parameter's shape. Old files pad a shape to `four_axes` with leading
/// ones, and the forks write a vector as 1 x C x 1 x 1. Other axes of size 1 are not padding: a 1x7
/// kernel is not a 7x1 kernel.
bool fits(const Shape& stored, const Shape& wanted, bool four_axes);

struct Caffemodel {
  std::string name;
  std::vector<LayerWeights> layers;
  std::optional<Array> mean_image;  ///< for a deploy net's `preprocessing_param`
};

/// Reads any dialect.
Caffemodel read_caffemodel(const std::string& path);
/// Writes HDF5 if the name ends in .h5, and otherwise what every dialect reads. Returns the file's
/// checksum.
std::uint32_t write_caffemodel(const std::string& path, const Caffemodel& model);
/// The `blobs` that a layer of a prototxt spells out.
LayerWeights weights_in(const Settings& layer);

/// A prototxt and its caffemodel, not yet written.
struct Model {
  std::string prototxt;
  Caffemodel weights;

  /// Writes STEM.prototxt and STEM.caffemodel, whose layers get the prototxt's settings.
  void write(const std::string& stem) &&;
};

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
  std::string solver;                    ///< its settings as prototxt; likewise

  /// The weights in training, if the caffemodel holds their moving average.
  std::vector<Array> raw_weights;
  struct Best {
    std::string output;
    double score;
    Index iteration, first_iteration;  ///< of the last test with that score, and of the first
  };
  std::optional<Best> best;  ///< the best test so far
};

Checkpoint read_solverstate(const std::string& path);
/// Writes HDF5 if the name ends in .h5.
void write_solverstate(const std::string& path, Checkpoint checkpoint);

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
