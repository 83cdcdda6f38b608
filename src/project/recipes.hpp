// A net for each task, and the settings that train it.
#pragma once

#include "project/backbone.hpp"
#include "project/survey.hpp"

namespace caffe {

/// The files of a project that a net names.
struct ProjectFiles {
  static std::string list(Split split, std::string_view ending = "") {
    return concat("lists/", kSplitNames[static_cast<int>(split)], ending, ".txt");
  }
  static constexpr const char* kClassNames = "lists/classes.txt";
  static constexpr const char* kLabelMap = "lists/labelmap.prototxt";
  static constexpr const char* kMasks = "masks";
};

/// What a recipe is made from.
struct Ingredients {
  const Survey& survey;
  const Backbone& backbone;
  std::string root;  ///< of the images
  std::string mask_root;
  bool has_test_split;
  int size;  ///< the long side to work at; 0 leaves that to the recipe
};

struct Recipe {
  std::string layers;
  std::string score;  ///< the test output that says which weights are best
  std::string solver_fields;
  Index batch_size, iterations;  ///< the latter suits a small data set
  double rate;
  std::string input;              ///< for people: what the net is shown
  bool pads_test_images = false;  ///< to a size that the backbone takes
};

Recipe classifier_recipe(const Ingredients& from);
Recipe segmenter_recipe(const Ingredients& from);
Recipe detector_recipe(const Ingredients& from);

// ---- What they share

inline const std::string kInTrain = "include { phase: TRAIN }";
inline const std::string kInTest = "include { phase: TEST }";

/// Writes a data layer for each split, whose settings `settings_for` gives. Returns the top of
/// labels.
std::string add_data_layers(NetWriter& net, const Ingredients& from, std::string_view type,
                            const std::string& image,
                            const std::function<NetWriter::Lines(Split)>& settings_for);
/// A `transform_param` of these lines, with the backbone's normalization, and for training with
/// flips and changes of colour.
std::string transform_param(const Ingredients& from, Split split, NetWriter::Lines lines);
void add_backbone(NetWriter& net, const Backbone& backbone);

/// The settings of a layer that enlarges each channel.
NetWriter::Lines bilinear_deconvolution(Index channels, int factor);

/// Enlarges `x` by `factor`, to the size of `reference`.
std::string enlarged(NetWriter& net, const Backbone& backbone, const std::string& name,
                     const std::string& x, Index channels, int factor,
                     const std::string& reference);
/// A feature pyramid: from coarse to fine, down to the `finest` stride that the backbone has, each
/// scale is enlarged and added to the next.
FeatureMaps add_pyramid(NetWriter& net, const Backbone& backbone, int finest);

}  // namespace caffe
