#include "format/stored.hpp"

#include <glog/logging.h>

#include <algorithm>

#include "caffe.pb.h"
#include "core/error.hpp"
#include "format/files.hpp"
#include "format/hdf5_snapshots.hpp"
#include "format/packed.hpp"
#include "format/schema.hpp"
#include "format/wire.hpp"

namespace caffe {
namespace {

std::vector<float> payload(const BlobProto& blob) {
  if (blob.double_data_size() > 0) return {blob.double_data().begin(), blob.double_data().end()};
  if (blob.data_size() > 0 || !blob.has_raw_data()) return {blob.data().begin(), blob.data().end()};
  if (blob.has_raw_data_type()) {
    if (blob.raw_data_type() == DOUBLE) return unpack<double>(blob.raw_data());
    if (blob.raw_data_type() == FLOAT) return unpack<float>(blob.raw_data());
    if (blob.raw_data_type() == FLOAT16) return unpack_float16(blob.raw_data());
  }
  fail("raw_data needs a raw_data_type of DOUBLE, FLOAT or FLOAT16");
}

bool has_four_axes(const BlobProto& blob) {
  return blob.has_num() || blob.has_channels() || blob.has_height() || blob.has_width();
}

Array to_array(const BlobProto& blob) {
  const auto& sizes = blob.shape().dim();
  Array array{has_four_axes(blob) ? Shape{blob.num(), blob.channels(), blob.height(), blob.width()}
                                  : Shape(std::vector<Index>(sizes.begin(), sizes.end())),
              payload(blob)};
  if (std::ssize(array.values) != array.shape.count()) {
    fail("a blob of shape ", array.shape, " holds ", array.values.size(), " values");
  }
  return array;
}

std::vector<Array> to_arrays(const google::protobuf::RepeatedPtrField<BlobProto>& blobs) {
  std::vector<Array> arrays;
  for (const BlobProto& blob : blobs) arrays.push_back(to_array(blob));
  return arrays;
}

void to_blob(const Array& array, BlobProto& blob) {
  blob.mutable_shape()->mutable_dim()->Add(array.shape.sizes().begin(), array.shape.sizes().end());
  blob.mutable_data()->Add(array.values.begin(), array.values.end());
}

void to_four_axes(const Array& array, BlobProto& blob) {
  blob.set_num(static_cast<int>(array.shape[0]));
  blob.set_channels(static_cast<int>(array.shape[1]));
  blob.set_height(static_cast<int>(array.shape[2]));
  blob.set_width(static_cast<int>(array.shape[3]));
  blob.mutable_data()->Add(array.values.begin(), array.values.end());
}

// Reads a binary file, with a specific error for an empty file or a Git LFS pointer.
std::string read_binary(const std::string& path) {
  std::string bytes = read_file(path);
  if (bytes.empty()) fail(path, " is empty (0 bytes)");
  if (bytes.starts_with("version https://git-lfs")) {
    fail(path, " is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`");
  }
  return bytes;
}

void parse(const std::string& bytes, google::protobuf::Message& message, const std::string& path,
           std::string_view kind) {
  if (!message.ParseFromString(bytes)) {
    fail(path, " is incomplete (cut short), or is not a ", kind);
  }
}

std::uint32_t write_message(const std::string& path, const google::protobuf::Message& message) {
  if (message.ByteSizeLong() > kLargestMessage) {
    fail("cannot write ", path, ": the format holds at most 2 GB, and HDF5 (.h5) any size");
  }
  const std::string bytes = message.SerializeAsString();
  write_file(path, bytes);
  return checksum(bytes);
}

SolverState to_state(const Checkpoint& checkpoint) {
  SolverState state;
  state.set_iter(static_cast<int>(checkpoint.iteration));
  state.set_learned_net(checkpoint.weights_path);
  for (const Array& array : checkpoint.history) to_blob(array, *state.add_history());
  state.set_current_step(static_cast<int>(checkpoint.schedule_step));
  if (checkpoint.seed) state.set_random_seed(*checkpoint.seed);
  if (checkpoint.weights_checksum) state.set_weights_checksum(*checkpoint.weights_checksum);
  for (const auto& [iteration, weights_checksum] : checkpoint.earlier) {
    SolverState::Sibling& sibling = *state.add_earlier();
    sibling.set_iter(static_cast<int>(iteration));
    sibling.set_weights_checksum(weights_checksum);
  }
  for (const auto& [layer, array] : checkpoint.carried) {
    SolverState::Carried& carried = *state.add_carried();
    carried.set_layer(layer);
    to_blob(array, *carried.mutable_state());
  }
  if (!checkpoint.solver_type.empty()) state.set_solver_type(checkpoint.solver_type);
  if (!checkpoint.solver.empty()) state.set_solver(checkpoint.solver);
  for (const Array& array : checkpoint.raw_weights) to_blob(array, *state.add_raw_weights());
  if (const std::optional<Checkpoint::Best>& best = checkpoint.best) {
    state.mutable_best()->set_output(best->output);
    state.mutable_best()->set_score(best->score);
    state.mutable_best()->set_iter(static_cast<int>(best->iteration));
    state.mutable_best()->set_first_iter(static_cast<int>(best->first_iteration));
  }
  return state;
}

// Field 1 is an integer in a solver state, and a string in a caffemodel.
bool starts_like_state(const std::string& bytes) { return bytes[0] == '\x08'; }

LayerWeights to_weights(const StoredNet::Layer& layer) {
  LayerWeights weights{layer.name(),
                       layer.type(),
                       {layer.bottom().begin(), layer.bottom().end()},
                       {layer.top().begin(), layer.top().end()},
                       to_arrays(layer.blobs()),
                       layer.has_forward_type()};
  for (const BlobProto& blob : layer.blobs()) weights.nvcaffe_order |= blob.has_raw_data();
  // Release 0.1 copied the blobs of V1 layers with their padding, and with an empty type.
  weights.four_axes = std::ranges::any_of(layer.blobs(), has_four_axes) ||
                      (layer.has_type() && layer.type().empty());
  return weights;
}

LayerWeights to_weights(const StoredNet::V1Layer& layer) {
  const auto& blobs = layer.has_layer() ? layer.layer().blobs() : layer.blobs();
  return {.name = layer.has_layer() ? layer.layer().name() : layer.name(),
          .tops = {layer.top().begin(), layer.top().end()},
          .blobs = to_arrays(blobs),
          .four_axes = std::ranges::any_of(blobs, has_four_axes)};
}

// The fields that a stored layer does not declare pass through it as they are.
StoredNet::Layer as_stored(const Settings& layer) {
  StoredNet::Layer stored;
  CHECK(stored.ParseFromString(layer.serialize()));
  return stored;
}

void to_layer(const LayerWeights& weights, StoredNet::Layer& layer) {
  if (weights.settings) layer = as_stored(*weights.settings);
  layer.set_name(weights.name);
  layer.set_type(weights.type);
  layer.mutable_bottom()->Assign(weights.bottoms.begin(), weights.bottoms.end());
  layer.mutable_top()->Assign(weights.tops.begin(), weights.tops.end());
  layer.clear_blobs();
  for (const Array& array : weights.blobs) {
    BlobProto& blob = *layer.add_blobs();
    const bool padded = weights.four_axes && array.shape.rank() == 4;
    (padded ? to_four_axes : to_blob)(array, blob);
  }
  if (weights.nvcaffe_order) layer.set_forward_type(FLOAT);
}

// Of the layers of one name, that of the same phases and stages.
std::string layer_key(const Settings& layer) {
  return concat(layer.print("name"), layer.print("include"), layer.print("exclude"));
}

}  // namespace

const google::protobuf::FileDescriptor& schema() { return *BlobProto::descriptor()->file(); }

bool fits(const Shape& stored, const Shape& wanted, bool four_axes) {
  if (stored.count() != wanted.count()) return false;
  const int padding = stored.rank() - wanted.rank();
  if (four_axes && padding > 0 && stored.slice(padding, stored.rank()) == wanted) return true;
  const auto is_vector = [](const Shape& shape) {
    return std::ranges::count(shape.sizes(), 1) + 1 >= shape.rank();
  };
  return stored == wanted ||
         (std::min(stored.rank(), wanted.rank()) <= 1 && is_vector(stored) && is_vector(wanted));
}

Caffemodel read_caffemodel(const std::string& path) {
  if (is_hdf5(path)) return read_hdf5_weights(path);
  StoredNet net;
  {
    const std::string bytes = read_binary(path);
    if (starts_like_state(bytes)) {
      fail(path,
           " is a solver state or a mean image, not weights; give the .caffemodel, or resume with "
           "-snapshot");
    }
    parse(bytes, net, path, "caffemodel");
  }
  Caffemodel model{net.name()};
  for (const StoredNet::Layer& layer : net.layer()) {
    SourceLocation{path, 0, layer.name()}.with_context(
        [&] { model.layers.push_back(to_weights(layer)); });
  }
  for (const StoredNet::V1Layer& layer : net.layers()) {
    SourceLocation{path, 0, layer.has_layer() ? layer.layer().name() : layer.name()}.with_context(
        [&] { model.layers.push_back(to_weights(layer)); });
  }
  if (net.has_mean_image())
    model.mean_image =
        SourceLocation{path}.with_context([&] { return to_array(net.mean_image()); });
  return model;
}

std::uint32_t write_caffemodel(const std::string& path, const Caffemodel& model) {
  if (path.ends_with(".h5")) return write_hdf5_weights(path, model);
  StoredNet net;
  net.set_name(model.name);
  for (const LayerWeights& weights : model.layers) to_layer(weights, *net.add_layer());
  if (model.mean_image) to_blob(*model.mean_image, *net.mutable_mean_image());
  return write_message(path, net);
}

LayerWeights weights_in(const Settings& layer) {
  layer.skip("blobs");
  return layer.location("blobs").with_context([&] { return to_weights(as_stored(layer)); });
}

void Model::write(const std::string& stem) && {
  const std::string path = stem + ".prototxt";
  std::map<std::string, Settings> layers;
  for (const Settings& layer : Settings::parse(prototxt, "NetParameter", {path}).blocks("layer")) {
    layers.emplace(layer_key(layer), layer);
    layers.emplace(layer.text("name"), layer);
  }
  for (LayerWeights& layer : weights.layers) {
    const auto found = layers.find(layer.settings ? layer_key(*layer.settings) : layer.name);
    if (found != layers.end()) layer.settings = found->second;
  }
  write_caffemodel(stem + ".caffemodel", weights);
  write_file(path, prototxt);
}

Checkpoint read_solverstate(const std::string& path) {
  if (is_hdf5(path)) return read_hdf5_state(path);
  const std::string bytes = read_binary(path);
  if (StoredNet net; !starts_like_state(bytes) && net.ParseFromString(bytes)) {
    fail(path, " holds weights, not a solver state; start from it with -weights");
  }
  return parse_checkpoint(bytes, path);
}

Checkpoint parse_checkpoint(const std::string& bytes, const std::string& origin) {
  SolverState state;
  parse(bytes, state, origin, "solver state");
  // Every Caffe writes this field after the history.
  if (!state.has_current_step())
    fail(origin, " is incomplete (cut short), or is not a solver state");
  if (state.iter() < 0 || state.current_step() < 0) fail(origin, " has a negative iteration");
  Checkpoint checkpoint{
      state.iter(), state.current_step(), state.learned_net(),
      SourceLocation{origin}.with_context([&] { return to_arrays(state.history()); })};
  if (state.has_random_seed()) checkpoint.seed = state.random_seed();
  if (state.has_weights_checksum()) checkpoint.weights_checksum = state.weights_checksum();
  for (const SolverState::Sibling& sibling : state.earlier())
    checkpoint.earlier.push_back({sibling.iter(), sibling.weights_checksum()});
  for (const SolverState::Carried& carried : state.carried())
    checkpoint.carried[carried.layer()] =
        SourceLocation{origin}.with_context([&] { return to_array(carried.state()); });
  checkpoint.solver_type = state.solver_type();
  checkpoint.solver = state.solver();
  checkpoint.raw_weights =
      SourceLocation{origin}.with_context([&] { return to_arrays(state.raw_weights()); });
  if (state.has_best())
    checkpoint.best = {state.best().output(), state.best().score(), state.best().iter(),
                       state.best().first_iter()};
  return checkpoint;
}

std::string serialize_checkpoint(const Checkpoint& checkpoint) {
  const SolverState state = to_state(checkpoint);
  if (state.ByteSizeLong() > kLargestMessage)
    fail("a solver state of over 2 GB cannot be sent to other ranks");
  return state.SerializeAsString();
}

void write_solverstate(const std::string& path, Checkpoint checkpoint) {
  if (path.ends_with(".h5")) return write_hdf5_state(path, std::move(checkpoint));
  write_message(path, to_state(checkpoint));
}

Array read_binaryproto(const std::string& path) {
  BlobProto blob;
  parse(read_binary(path), blob, path, "binaryproto");
  return SourceLocation{path}.with_context([&] { return to_array(blob); });
}

Array read_mean_image(const std::string& path) {
  Array mean = read_binaryproto(path);
  if (mean.shape.rank() == 3) mean.shape = {1, mean.shape[0], mean.shape[1], mean.shape[2]};
  if (mean.shape.rank() != 4 || mean.shape[0] != 1 || mean.values.empty()) {
    fail(path, " has shape ", mean.shape, "; a mean image is 1 x channels x height x width");
  }
  return mean;
}

void write_mean_image(const std::string& path, const Array& mean) {
  BlobProto blob;
  to_four_axes(mean, blob);
  write_message(path, blob);
}

RecordView parse_record(std::string_view value) {
  Datum datum;
  const auto bytes = parse_all_but(Datum::kDataFieldNumber, value, datum);
  if (!bytes) fail("the record is not a Datum");
  RecordView record{datum.channels(),
                    datum.height(),
                    datum.width(),
                    datum.has_label() ? std::optional(datum.label()) : std::nullopt,
                    datum.encoded(),
                    *bytes,
                    {datum.float_data().begin(), datum.float_data().end()}};
  if (record.encoded) return record;
  const Shape shape{record.channels, record.height, record.width};
  const Index held = record.bytes.empty() ? std::ssize(record.floats) : std::ssize(record.bytes);
  if (held == 0 || held != shape.count())
    fail("a Datum of shape ", shape, " holds ", held, " values");
  return record;
}

std::string serialize_record(Record record) {
  Datum datum;
  if (!record.encoded || record.channels > 0) {
    datum.set_channels(record.channels);
    datum.set_height(record.height);
    datum.set_width(record.width);
  }
  if (record.floats.empty()) datum.set_data(std::move(record.bytes));
  datum.mutable_float_data()->Add(record.floats.begin(), record.floats.end());
  if (record.label) datum.set_label(*record.label);
  datum.set_encoded(record.encoded);
  check_record_size(datum.ByteSizeLong());
  return datum.SerializeAsString();
}

}  // namespace caffe
