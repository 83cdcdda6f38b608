// What the classic classes call in libcaffe-doppio. Programs use those classes, and not this.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace caffe {  // NOLINT(modernize-concat-nested-namespaces): old programs are C++11
namespace doppio {

struct EngineOptions {
  bool training;
  int level;
  std::vector<std::string> stages;
  int gpu;  ///< negative for the CPU
  std::uint64_t seed;
};

/// The net as Caffe shows it: a blob for each name, and a Split wherever one has several readers.
struct Outline {
  struct Layer {
    std::string name, type;
    std::string settings;  ///< a serialized LayerParameter
    std::vector<int> bottoms, tops;
    std::vector<std::vector<int>> parameter_shapes;
    bool takes_samples;
  };

  std::string name;
  std::vector<std::string> blobs;
  std::vector<Layer> layers;
  std::vector<int> inputs, outputs;
};

/// Blobs and layers are named by their positions in the outline. Bad input throws.
class __attribute__((visibility("default"))) Engine {
 public:
  /// `prototxt` is a file's path, or with `is_text` its contents.
  Engine(const std::string& prototxt, bool is_text, const EngineOptions& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  const Outline& outline() const;

  void load_weights(const std::string& path);
  void share_weights_of(const Engine& owner);
  void read_parameter(int layer, int index, float* values) const;
  void write_parameter(int layer, int index, const float* values);

  /// Without `values`, it only changes the shape.
  void set_input(int blob, const std::vector<int>& shape, const float* values);
  void set_batch_size(int layer, int size);
  /// The layer reads the program's memory in each later pass.
  void feed(int layer, const float* data, const float* labels, int samples);

  void reshape();
  float forward();

  void read_shape(int blob, std::vector<int>& shape) const;
  /// The first call for an inner blob makes the net keep it, and repeats the last pass.
  void read_blob(int blob, float* values);

  /// A NetParameter's text, as a serialized message in today's syntax.
  static std::string upgrade(const std::string& prototxt);
  /// Logs what `caffe device_query` does. Returns whether there is such a GPU.
  static bool query_gpu(int id);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace doppio
}  // namespace caffe
