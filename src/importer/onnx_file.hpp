// An ONNX file as plain data. Only its reader knows ONNX's headers.
//
// ONNX's checker and shape inference are not used: they know no operator set that is newer than
// the system's library, while the file's schema only ever gains fields.
#pragma once

#include <map>
#include <optional>
#include <variant>

#include "format/onnx_metadata.hpp"
#include "importer/constant.hpp"

namespace caffe::importer {

constexpr int kMostNesting = 16;  ///< of branches and functions
constexpr Index kMostNodes = 200'000;

struct OnnxGraph;

struct OnnxNode {
  /// Numbers and lists of them are constants. Attributes of other kinds hold nothing.
  using Attribute =
      std::variant<std::monostate, Constant, std::string, std::shared_ptr<const OnnxGraph>>;

  /// For messages: `node "conv1" (Conv)`.
  std::string describe() const;

  std::string name;
  std::string type;  ///< with its domain in front, unless that is ONNX's own
  std::vector<std::string> inputs, outputs;  ///< an omitted one is empty
  std::map<std::string, Attribute> attributes;
};

/// What a file says of a tensor's type and shape.
struct Declaration {
  static constexpr Index kFree = -1;

  std::string name;
  std::optional<Indices> sizes;
  bool is_integer = false;
};

/// As in "?x3x224x224".
std::string describe_sizes(const Indices& declared);

struct OnnxGraph {
  std::vector<OnnxNode> nodes;  ///< with the calls of local functions replaced by their bodies
  std::map<std::string, Constant> initializers;
  std::vector<Declaration> inputs, outputs, intermediates;
};

struct OnnxModel {
  std::string path, name;
  Index operator_set = 0;
  std::map<std::string, std::string> metadata;
  OnnxGraph graph;
  Index stored_values = 0;  ///< in all its tensors
};

/// External data must lie in the file's folder, or below.
OnnxModel read_onnx(const std::string& path);

/// Whether ONNX's code for an element type is that of whole numbers or booleans.
bool is_integer_type(Index code);

}  // namespace caffe::importer
