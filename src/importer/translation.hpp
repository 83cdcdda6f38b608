#pragma once

#include "importer/net_text.hpp"
#include "importer/pixel_input.hpp"

namespace caffe::importer {

/// A model translated for inputs of given shapes. With those known, its arithmetic on shapes is
/// arithmetic on constants.
///
/// That loses which sizes follow the input's. So a translation can be given another, for inputs of
/// another size, and each operator then picks a layer that is right for both. Without one, the
/// other size is a larger batch, and each Reshape has to guess where its samples go.
class Translation {
 public:
  struct Request {
    const OnnxModel& model;
    const NetContext& context;
    std::vector<std::string> outputs;
    std::optional<PixelInput> pixels;  ///< for the first input
  };

  /// Throws Unsupported, with all the nodes that no layers compute.
  Translation(const Request& request, std::vector<Shape> shapes,
              const Translation* other = nullptr);

  const std::vector<Shape>& shapes() const { return shapes_; }
  const NetText& text() const { return *text_; }
  /// Whether the layers take inputs of the other size, and the outputs then change their shapes.
  bool takes_other_size() const { return takes_other_size_; }
  const Shape& shape_of(const std::string& tensor) const { return tensors_.at(tensor).shape(); }

 private:
  Shape with_more_samples(std::size_t input) const;
  void add_inputs(const Translation* other);
  void translate(const OnnxGraph& graph, const std::vector<std::string>& outputs);
  void translate(const OnnxNode& node);
  Operands results_of(Operation& op);
  void give_up(const OnnxNode& node, const std::string& reason);
  void bind(const std::string& name, Operand operand);
  void finish();

  const Request& request_;
  std::vector<Shape> shapes_;
  const Tensors* other_;
  Draft draft_;
  Tensors tensors_;
  std::vector<NamedBlob> names_;
  std::map<std::string, const Declaration*> declared_;
  std::set<std::string> unknown_;                 // tensors that come from a refused node
  std::map<std::string, const OnnxNode*> spare_;  // optional outputs that no layer gives
  std::vector<std::string> refusals_;
  std::optional<NetText> text_;
  bool takes_other_size_ = true;
};

}  // namespace caffe::importer
