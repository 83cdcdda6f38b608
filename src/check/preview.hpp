#pragma once

#include "format/label_map.hpp"
#include "graph/graph.hpp"
#include "report/document.hpp"

namespace caffe {

/// `check -preview`: draws the first samples of each image layer, as the net gets them.
class Preview {
 public:
  explicit Preview(std::string folder);

  /// `role`, such as "train", starts the names of the pictures.
  void add(const Graph& graph, const std::string& role, const ClassNames& names);
  /// Writes a page with all the pictures, and says where they are.
  std::string finish() const;

 private:
  void add_layer(const Node& source, const std::string& role, const ClassNames& names);

  std::string folder_;
  Document page_{"Samples, as the nets get them"};
  std::map<std::string, int> counts_;  // of the pictures for each role
};

}  // namespace caffe
