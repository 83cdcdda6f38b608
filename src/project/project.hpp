// `caffe init`: the files that train a net on a data set.
#pragma once

#include "project/recipes.hpp"
#include "report/document.hpp"

namespace caffe {

struct ProjectOptions {
  std::string folder;
  double epochs = 0;  ///< 0 leaves these two to the recipe
  int size = 0;
  int threads = 1;
};

/// Fails unless the folder is new or empty.
void require_free_folder(const std::string& folder);

/// Writes the lists, the class names, train_val.prototxt and solver.prototxt. If that fails, it
/// removes them again. Returns a summary for the user.
Document write_project(const Dataset& data, const Survey& survey,
                       const std::optional<Backbone>& pretrained, const ProjectOptions& options,
                       const NetContext& context);

}  // namespace caffe
