#include "predict/arrays.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <filesystem>

#include "format/files.hpp"
#include "format/npy.hpp"
#include "graph/weights.hpp"
#include "transform/subgraph.hpp"

namespace caffe {
namespace {

// The file for each feed, in their order.
std::vector<std::string> match_files(const NetDescription& whole, const Subgraph& net,
                                     const std::vector<std::string>& inputs) {
  std::vector<std::string> sources;
  for (const LayerSpec& layer : whole.layers) {
    if (is_source(layer)) sources.insert(sources.end(), layer.tops.begin(), layer.tops.end());
  }
  std::map<std::string, std::string> files;
  for (const std::string& input : inputs) {
    const std::size_t equals = input.find('=');
    if (equals == std::string::npos && net.feeds.size() != 1)
      fail("the net has ", net.feeds.size(), " inputs; say which ", input,
           " is with -input NAME=FILE");
    const std::string name =
        equals == std::string::npos ? net.feeds[0].blob : input.substr(0, equals);
    if (std::ranges::count(sources, name) == 0)
      whole.location.fail("the net has no input ", quote(name), did_you_mean(name, sources));
    if (!files.emplace(name, input.substr(equals + 1)).second)
      fail("the input ", quote(name), " is given twice");
  }
  std::vector<std::string> ordered;
  for (const Subgraph::Feed& feed : net.feeds) {
    if (!files.contains(feed.blob))
      feed.source.location().fail("the input ", quote(feed.blob), " has no values; add -input ",
                                  feed.blob, "=FILE.npy");
    ordered.push_back(files[feed.blob]);
  }
  return ordered;
}

std::optional<Shape> declared(const Subgraph::Feed& feed) {
  if (!is_input(feed.source) || !feed.source.settings.block("input_param").has("shape"))
    return std::nullopt;
  return declared_shape(feed.source, feed.blob);
}

// Lists the inputs whose shapes differ from the declared ones: the likeliest cause of an error.
std::string shape_mismatches(const Subgraph& net, const std::vector<Shape>& given) {
  std::string text;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Shape usual = declared(net.feeds[i]).value_or(given[i]);
    if (usual != given[i])
      text += concat("with ", quote(net.feeds[i].blob), " of shape ", given[i], " in place of ",
                     usual, ": ");
  }
  return text;
}

Array read_input(const std::string& path, const Subgraph::Feed& feed) {
  Array array = read_npy(path);
  if (array.values.empty()) fail(path, " has shape ", array.shape, ", which holds no values");
  if (!all_finite(array)) fail(path, " holds NaN or infinite values");
  if (const std::optional<Shape> shape = declared(feed);
      shape && shape->rank() == 4 && array.shape.rank() == 3) {
    fail(path, " has shape ", array.shape, ", but the input ", quote(feed.blob), " is 4-D, as in ",
         *shape, "; add an axis for the batch");
  }
  return array;
}

}  // namespace

std::map<std::string, Shape> shapes_of_inputs(const std::vector<std::string>& inputs) {
  std::map<std::string, Shape> shapes;
  for (const std::string& input : inputs) {
    const std::size_t equals = input.find('=');
    shapes[equals == std::string::npos ? "" : input.substr(0, equals)] =
        read_npy(input.substr(equals + 1)).shape;
  }
  return shapes;
}

std::vector<std::string> save_blobs(const Executor& net, const std::vector<std::string>& blobs,
                                    const std::string& folder) {
  std::map<std::string, std::string> files;
  for (const std::string& blob : blobs) {
    std::string name = blob + ".npy";
    std::ranges::replace(name, '/', '_');
    const auto [entry, fresh] = files.emplace(std::filesystem::path(folder) / name, blob);
    if (entry->second != blob)
      fail("the blobs ", quote(entry->second), " and ", quote(blob), " would both be saved as ",
           name);
  }
  prepare_folder(folder);
  std::vector<std::string> written;
  for (const auto& [path, blob] : files) {
    const Array array = net.read_blob(net.find(blob));
    write_npy(path, array);
    written.push_back(concat(path, " (", array.shape, ")"));
  }
  return written;
}

void predict_arrays(const NetDescription& net, const NetContext& context, const ArrayJob& job) {
  const Subgraph subgraph(net, job.blobs);
  std::vector<Array> arrays;
  std::vector<Shape> shapes;
  for (const std::string& path : match_files(net, subgraph, job.inputs)) {
    arrays.push_back(read_input(path, subgraph.feeds[arrays.size()]));
    shapes.push_back(arrays.back().shape);
  }
  std::optional<Executor> built;
  try {
    built.emplace(subgraph.fed_with(shapes), context, ExecutorOptions{.keep = subgraph.outputs});
    load_weights(built->graph(), context.device, job.weights, MissingWeights::kFail);
  } catch (const LocatedError& error) {
    fail(shape_mismatches(subgraph, shapes), error.what());
  }
  Executor& executor = *built;
  for (ValueId input = 0; input < std::ssize(arrays); ++input)
    executor.set_input(input, arrays[input]);
  executor.forward(0);
  executor.collect_loss(Executor::NonFinite::kAllow);
  for (const std::string& file : save_blobs(executor, subgraph.outputs, job.folder))
    LOG(INFO) << "Wrote " << file;
}

}  // namespace caffe
