#include "report/diagram.hpp"

#include "core/error.hpp"
#include "report/document.hpp"

namespace caffe {
namespace {

// Graphviz reads entities as well as backslashes in a label.
std::string dot_string(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) {
    text += &line == lines.data() ? "" : "\\n";
    for (const char c : printable(line))
      text += c == '&' ? "&amp;" : concat(c == '"' || c == '\\' ? "\\" : "", c);
  }
  return concat('"', text, '"');
}

}  // namespace

std::string render_dot(const Diagram& diagram) {
  std::string dot = concat("digraph {\n  rankdir=", dot_string({diagram.direction}),
                           "\n  node [style=\"filled,rounded\", fontname=Helvetica, fontsize=11]"
                           "\n  edge [fontname=Helvetica, fontsize=9]\n");
  for (std::size_t i = 0; i < diagram.boxes.size(); ++i) {
    const auto& [label, colour, shape] = diagram.boxes[i];
    dot += concat("  n", i, " [label=", dot_string(label), ", fillcolor=", dot_string({colour}),
                  ", shape=", dot_string({shape}), "]\n");
  }
  for (const auto& [from, to, label] : diagram.arrows)
    dot += concat("  n", from, " -> n", to, " [label=", dot_string(label), "]\n");
  return dot + "}\n";
}

}  // namespace caffe
