#include "format/hdf5_snapshots.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "format/hdf5.hpp"

namespace caffe {
namespace {

bool holds(const Hdf5Reader& file, const std::string& name) {
  return std::ranges::count(file.names(), name) > 0;
}

// Reads the datasets GROUP/0, GROUP/1 and so on.
std::vector<Array> numbered_arrays(const Hdf5Reader& file, const std::string& group) {
  std::vector<Array> arrays;
  while (holds(file, concat(group, '/', arrays.size())))
    arrays.push_back(file.array(concat(group, '/', arrays.size())));
  return arrays;
}

}  // namespace

bool is_hdf5(std::string_view bytes) { return bytes.starts_with("\x89HDF"); }

Caffemodel read_hdf5_weights(const std::string& path) {
  const Hdf5Reader file(path);
  if (holds(file, "iter"))
    fail(path,
         " is a solver state, not weights; give the .caffemodel.h5, or resume with -snapshot");
  const std::string root = "data/";
  Caffemodel model;
  for (const std::string& name : file.names()) {
    if (!name.starts_with(root) || !name.ends_with("/0")) continue;
    const std::string group = name.substr(0, name.size() - 2);
    model.layers.push_back({.name = group.substr(std::min(root.size(), group.size())),
                            .blobs = numbered_arrays(file, group)});
  }
  return model;
}

Checkpoint read_hdf5_state(const std::string& path) {
  const Hdf5Reader file(path);
  if (!holds(file, "iter"))
    fail(path, " is not a solver state; if it holds weights, start from it with -weights");
  return {file.integer("iter"), file.integer("current_step"), file.text("learned_net"),
          numbered_arrays(file, "history")};
}

}  // namespace caffe
