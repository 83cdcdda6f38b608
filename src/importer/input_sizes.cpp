#include "importer/input_sizes.hpp"

#include <algorithm>
#include <sstream>

#include "importer/pixel_input.hpp"

namespace caffe::importer {
namespace {

std::optional<Indices> example_of(const OnnxModel& model, const Declaration& input) {
  const auto found = model.metadata.find(kShapeKey + input.name);
  if (found == model.metadata.end()) return std::nullopt;
  std::istringstream words(found->second);
  Indices sizes;
  for (Index size = 0; words >> size && size > 0;) sizes.push_back(size);
  return input.sizes && sizes.size() == input.sizes->size() ? std::optional(sizes) : std::nullopt;
}

bool is_side(const Declaration& input, std::size_t axis) {
  return input.sizes->size() == 4 && axis != (has_channels_last(input) ? 3U : 1U);
}

// `like` is the first input's shape, which the others mostly follow.
Shape shape_for(const Declaration& input, const std::optional<Indices>& given, const Shape& like,
                Index side) {
  const std::string advice = "; give its shape with -input_shape";
  if (!input.sizes && !given) fail("the input ", quote(input.name), " has no shape", advice);
  Indices sizes = input.sizes ? *input.sizes : *given;
  if (given && given->size() != sizes.size())
    fail("the input ", quote(input.name), " is ", describe_sizes(sizes), ", and cannot be ",
         Shape(*given));
  if (given && has_channels_last(input) && given->back() != sizes.back())
    fail("the input ", quote(input.name), " is ", describe_sizes(sizes),
         ", with its channels last, and cannot be ", Shape(*given));
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != Declaration::kFree) continue;
    if (given) {
      sizes[axis] = (*given)[axis];
    } else if (like.rank() > 0 && (axis == 0 || like.rank() == std::ssize(sizes))) {
      sizes[axis] = like.sizes()[axis];
    } else if (axis == 0 || is_side(input, axis)) {
      sizes[axis] = axis == 0 ? 1 : side;
    } else {
      fail("the input ", quote(input.name), " is ", describe_sizes(*input.sizes), advice);
    }
  }
  return Shape(sizes);
}

}  // namespace

std::vector<InputShapes> candidate_shapes(const OnnxModel& model,
                                          const std::map<std::string, Shape>& wanted) {
  std::vector<InputShapes> candidates;
  for (const Index side : {224, 256, 384, 512, 513, 640, 299, 32, 28}) {
    InputShapes shapes;
    for (const Declaration& input : model.graph.inputs) {
      const auto found = wanted.find(input.name);
      const std::optional<Indices> given = found != wanted.end() ? found->second.sizes()
                                           : wanted.empty()      ? example_of(model, input)
                                                                 : std::nullopt;
      shapes.push_back(shape_for(input, given, shapes.empty() ? Shape() : shapes[0], side));
    }
    if (std::ranges::count(candidates, shapes) == 0) candidates.push_back(shapes);
  }
  return candidates;
}

InputShapes grown_shapes(const OnnxModel& model, InputShapes shapes, Index (*grow)(Index, Index)) {
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Declaration& input = model.graph.inputs[i];
    Indices sizes = shapes[i].sizes();
    for (int axis = 0, seen = 0; input.sizes && axis < shapes[i].rank(); ++axis) {
      const bool is_channels = shapes[i].rank() == 4 && axis > 0 && !is_side(input, axis);
      if ((*input.sizes)[axis] == Declaration::kFree && !is_channels)
        sizes[axis] = axis == 0 ? 3 * sizes[axis] : grow(sizes[axis], seen++);
    }
    shapes[i] = Shape(sizes);
  }
  return shapes;
}

}  // namespace caffe::importer
