#include "format/hdf5_snapshots.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <set>
#include <utility>

#include "core/error.hpp"
#include "format/hdf5.hpp"

namespace caffe {
namespace {

// Datasets of our own, which other Caffes do not look at.
const std::string kNvcaffeOrder = "nvcaffe_order/";  // before a layer's name
const std::string kWholeState = "doppio";            // a .solverstate without its arrays
const std::string kRawWeights = "raw_weights/";

constexpr std::size_t kMostBlobs = 64;  // of one layer

bool holds(const Hdf5Reader& file, const std::string& name) {
  return std::ranges::count(file.names(), name) > 0;
}

std::string escaped(const std::string& name) {
  return '%' + boost::replace_all_copy(boost::replace_all_copy(name, "%", "%25"), "/", "%2F");
}

// A layer's name is a path of groups, unless HDF5 would simplify it, or take a part for a blob.
std::string group_of(const std::string& name) {
  std::vector<std::string> parts;
  boost::split(parts, name, [](char c) { return c == '/'; });
  const auto is_number = [](const std::string& part) {
    return part.find_first_not_of("0123456789") == std::string::npos;
  };
  const bool is_plain = !name.starts_with('%') && !parts[0].empty() &&
                        std::ranges::count(parts, ".") == 0 &&
                        std::none_of(parts.begin() + 1, parts.end(), is_number);
  return is_plain ? name : escaped(name);
}

std::string name_of(const std::string& group) {
  if (!group.starts_with('%')) return group;
  return boost::replace_all_copy(boost::replace_all_copy(group.substr(1), "%2F", "/"), "%25", "%");
}

}  // namespace

// A pipe must not lose its first bytes, and the library could not read from one anyway.
bool is_hdf5(const std::string& path) {
  std::error_code absent;
  std::string start(4, '\0');
  if (std::filesystem::is_regular_file(path, absent)) std::ifstream(path).read(start.data(), 4);
  return start == "\x89HDF";
}

Caffemodel read_hdf5_weights(const std::string& path) {
  const Hdf5Reader file(path);
  const std::set<std::string> names(file.names().begin(), file.names().end());
  if (names.contains("iter"))
    fail(path,
         " is a solver state, not weights; give the .caffemodel.h5, or resume with -snapshot");
  const std::string root = "data/";
  std::map<std::string, std::vector<Array>> layers;
  for (const std::string& name : names) {  // data/LAYER/INDEX
    const std::size_t slash = name.rfind('/');
    const char* end = name.data() + name.size();
    std::size_t index = kMostBlobs;
    if (!name.starts_with(root) || slash < root.size() ||
        std::from_chars(&name[slash + 1], end, index).ptr != end || index >= kMostBlobs)
      continue;
    std::vector<Array>& blobs = layers[name.substr(root.size(), slash - root.size())];
    blobs.resize(std::max(blobs.size(), index + 1));
    blobs[index] = file.array(name);
  }
  Caffemodel model;
  for (auto& [group, blobs] : layers) {
    model.layers.push_back(
        {.name = name_of(group),
         .blobs = std::move(blobs),
         .nvcaffe_order = names.contains(kNvcaffeOrder + escaped(name_of(group)))});
  }
  return model;
}

std::uint32_t write_hdf5_weights(const std::string& path, const Caffemodel& model) {
  Hdf5Writer file(path);
  file.add_group("data");
  for (const LayerWeights& layer : model.layers) {
    for (std::size_t i = 0; i < layer.blobs.size(); ++i)
      file.add_array(concat("data/", group_of(layer.name), '/', i), layer.blobs[i]);
    if (layer.nvcaffe_order) file.add_integer(kNvcaffeOrder + escaped(layer.name), 1);
  }
  return file.write();
}

Checkpoint read_hdf5_state(const std::string& path) {
  const Hdf5Reader file(path);
  if (!holds(file, "iter"))
    fail(path, " is not a solver state; if it holds weights, start from it with -weights");
  Checkpoint state;
  if (holds(file, kWholeState)) state = parse_checkpoint(file.bytes(kWholeState), path);
  state.iteration = file.integer("iter");
  state.schedule_step = file.integer("current_step");
  state.weights_path = file.text("learned_net");
  for (const std::string& name : file.names()) {
    if (name.starts_with("history/"))
      state.history.push_back(file.array(concat("history/", state.history.size())));
    if (name.starts_with(kRawWeights))
      state.raw_weights.push_back(file.array(concat(kRawWeights, state.raw_weights.size())));
  }
  return state;
}

void write_hdf5_state(const std::string& path, Checkpoint checkpoint) {
  Hdf5Writer file(path);
  file.add_integer("iter", checkpoint.iteration);
  file.add_integer("current_step", checkpoint.schedule_step);
  file.add_text("learned_net", checkpoint.weights_path);
  file.add_group("history");
  for (std::size_t i = 0; i < checkpoint.history.size(); ++i)
    file.add_array(concat("history/", i), std::exchange(checkpoint.history[i], {}));
  for (std::size_t i = 0; i < checkpoint.raw_weights.size(); ++i)
    file.add_array(concat(kRawWeights, i), std::exchange(checkpoint.raw_weights[i], {}));
  checkpoint.history.clear();
  checkpoint.raw_weights.clear();
  file.add_bytes(kWholeState, serialize_checkpoint(checkpoint));
  file.write();
}

}  // namespace caffe
