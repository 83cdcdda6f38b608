#pragma once

#include <string>
#include <vector>

namespace caffe {

/// Boxes, and arrows between them. A label is a list of lines.
struct Diagram {
  struct Box {
    std::vector<std::string> label;
    std::string colour;
    std::string shape = "box";
  };
  struct Arrow {
    int from, to;  ///< positions in `boxes`
    std::vector<std::string> label;
  };

  std::vector<Box> boxes;
  std::vector<Arrow> arrows;
  std::string direction = "TB";  ///< Graphviz's `rankdir`
};

/// In Graphviz's language.
std::string render_dot(const Diagram& diagram);

}  // namespace caffe
