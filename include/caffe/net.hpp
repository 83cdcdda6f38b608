#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "caffe/array.hpp"
#include "caffe/export.hpp"
#include "caffe/net_variant.hpp"
#include "caffe/options.hpp"
#include "caffe/view.hpp"

namespace caffe {

struct NetOptions {
  NetVariant variant;
  RunOptions run;
  /// Blobs to read after a pass, besides inputs and outputs. The memory of others is reused.
  std::vector<std::string> keep;
  /// The random seed for fillers, Dropout and data layers.
  std::uint64_t seed = 0;
};

/// The net of a prototxt file.
///
///     caffe::Net net("deploy.prototxt");
///     net.load_weights("trained.caffemodel");
///     net.set_input("data", image);
///     net.forward();
///     const caffe::Array probabilities = net.blob("prob");
///
/// Gradients exist in the TRAIN phase, or with `force_backward`. Bad input throws Error.
class CAFFE_EXPORT Net {
 public:
  explicit Net(const std::string& path, const NetOptions& options = {});
  Net(Net&&) noexcept;
  Net& operator=(Net&&) noexcept;
  ~Net();

  /// Another net on the same weights, for another thread to run at the same time. It has its own
  /// blobs, gradients and `run.threads`, and its inputs start with the shapes in the file. A change
  /// of the weights applies to all clones, and must wait until none of them is running.
  Net clone() const;

  /// Layers that the file has no weights for are an error in the TEST phase, else a warning.
  void load_weights(const std::string& path);
  void save_weights(const std::string& path) const;

  /// The tops of Input layers.
  std::vector<std::string> inputs() const;
  /// The blobs that no layer reads, sorted by name.
  std::vector<std::string> outputs() const;
  /// The layers that have parameters, in order.
  std::vector<std::string> layers_with_parameters() const;

  /// The net adapts to the array's shape.
  void set_input(const std::string& name, const Array& array);
  /// The input's own memory, for the program to fill in place of calling `set_input`. It is valid,
  /// and keeps its values, until the input changes shape.
  View<float> input(const std::string& name);
  View<float> input(const std::string& name, const Shape& shape);
  /// Gives the MemoryData layer its samples, a whole number of batches, which it copies.
  void set_input_arrays(const Array& data, const Array& labels);
  /// Returns the loss. Data layers move on by one batch.
  double forward();
  /// If layers work in place on the blob, this returns the last layer's result.
  Array blob(const std::string& name) const;
  /// The same values where they lie, valid until the next pass or change of an input's shape. Those
  /// on a GPU or in another layout are brought to memory that the net keeps for the purpose.
  View<const float> view(const std::string& name) const;

  /// Sets the gradient of an output, in a net with `force_backward`. Call it after `forward`.
  void set_gradient(const std::string& output, const Array& array);
  /// Adds to the parameters' gradients. Each call needs a `forward` of its own.
  void backward();
  /// For an input, this is the gradient of the input itself, even if layers then work on
  /// it in place.
  Array gradient(const std::string& name) const;

  std::vector<Array> parameters(const std::string& layer) const;
  void set_parameter(const std::string& layer, std::size_t index, const Array& array);
  /// A parameter that is not learned has a gradient of zeros.
  std::vector<Array> parameter_gradients(const std::string& layer) const;
  void clear_parameter_gradients();

 private:
  struct State;
  explicit Net(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace caffe
