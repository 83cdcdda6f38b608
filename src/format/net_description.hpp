// A net file reduced to the layers of one variant, in today's syntax.
#pragma once

#include "caffe/array.hpp"
#include "caffe/net_variant.hpp"
#include "core/frame.hpp"
#include "format/settings.hpp"

namespace caffe {

/// If a file has several layers without names, each gets this one as the file is read.
std::string default_name(const std::string& type, const std::vector<std::string>& tops,
                         int copy = 1);
inline bool is_unnamed(const std::string& name) { return name.empty() || name.starts_with('('); }

struct LayerWeights;

struct LayerSpec {
  explicit LayerSpec(Settings layer, NetPhase net_phase);

  /// A layer that the program adds to a net. `blocks` is prototxt; errors point at `origin`.
  static LayerSpec make(std::string name, std::string type, const std::string& blocks,
                        const SourceLocation& origin);

  const SourceLocation& location() const { return settings.location(); }
  /// What its weights are matched by: its name, or the one that it would get if it has none.
  std::string weights_name() const { return name.empty() ? default_name(type, tops) : name; }
  /// Whether its blobs have values that need no caffemodel.
  bool has_weights() const { return weights != nullptr || settings.has("blobs"); }

  Settings settings;
  std::string name, type;
  std::vector<std::string> bottoms, tops;
  NetPhase phase;
  int position = -1;                            ///< its index among all the layers of its file
  std::shared_ptr<const LayerWeights> weights;  ///< those that came with an imported model
  Framing framing;  ///< if set, an image layer gives whole images, one at a time, padded by this
};

struct NetDescription {
  std::string name;
  SourceLocation location;
  bool force_backward = false;
  std::vector<LayerSpec> layers;
  std::optional<SourceLocation> half_precision;  ///< where the file first asks for FLOAT16
  std::optional<Settings> quantization;  ///< `net_quantization_param`, if `quantize` is true
  /// For messages: why the net has no data, if its file has some for another phase or stage.
  std::string data_left_out;
  std::string class_names_file;

  bool lacks_data() const { return !layers[0].bottoms.empty(); }
};

NetDescription describe_net(const Settings& net, NetVariant variant);

/// Applies a NetState block: its phase and level win, and its stages are added.
void merge_state(const Settings& state, NetVariant& variant);

/// The BlobShape blocks of a repeated field.
std::vector<Shape> read_shapes(const Settings& settings, std::string_view field);

}  // namespace caffe
