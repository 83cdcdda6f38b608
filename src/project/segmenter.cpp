#include <numeric>

#include "project/recipes.hpp"
#include "report/document.hpp"

namespace caffe {
namespace {

constexpr int kUsualLongSide = 512;

// By the root of their rarity, and such that the average pixel has a weight of 1.
std::vector<std::string> class_weights(const std::vector<Index>& counts) {
  constexpr double kRarest = 0.002;
  const auto total = static_cast<double>(std::reduce(counts.begin(), counts.end()));
  const auto weight = [&](Index count) {
    return 1 / std::sqrt(max(static_cast<double>(count) / total, kRarest));
  };
  double mean = 0;
  for (const Index count : counts) mean += weight(count) * static_cast<double>(count) / total;
  std::vector<std::string> weights;
  weights.reserve(counts.size());
  for (const Index count : counts) weights.push_back(fixed(weight(count) / mean, 2));
  return weights;
}

struct Sizes {
  explicit Sizes(const Ingredients& from) : limit(from.size > 0 ? from.size : kUsualLongSide) {
    const auto [shorter, longer] =
        std::minmax(from.survey.usual_size.width, from.survey.usual_size.height);
    shrinks = from.survey.longest_side > limit;
    // A pretrained net has learned larger things than small images show.
    enlargement = from.backbone.is_pretrained() && min(longer, limit) <= 320 ? 2 : 1;
    const double side = shorter * min(1.0, 1.0 * limit / longer);
    crop = std::clamp(static_cast<int>(side * 0.75 / 32) * 32, 32, enlargement == 2 ? 96 : 192);
  }

  int limit, enlargement, crop;
  bool shrinks;
};

NetWriter::Lines data_settings(const Ingredients& from, const Sizes& sizes, Split split,
                               Index batch_size) {
  const bool trains = split == Split::kTrain;
  return {transform_param(
              from, split,
              trains ? NetWriter::Lines{concat("crop_size: ", sizes.crop)} : NetWriter::Lines()),
          "image_label_data_param {",
          concat("  image_list_path: \"", ProjectFiles::list(split, "_images"),
                 "\" image_dir: ", prototxt_string(from.root)),
          concat("  label_list_path: \"", ProjectFiles::list(split, "_labels"),
                 "\" label_dir: ", prototxt_string(from.mask_root)),
          sizes.shrinks ? concat("  size_max: ", sizes.limit) : "",
          trains ? concat("  batch_size: ", batch_size,
                          " shuffle: true scale_prob: 0.75 scale_min: 0.75 scale_max: 1.5")
                 : "  batch_size: 1  # whole images, of any size",
          "}"};
}

}  // namespace

Recipe segmenter_recipe(const Ingredients& from) {
  const Backbone& backbone = from.backbone;
  const Sizes sizes(from);
  Recipe recipe{
      .batch_size = 8,
      .iterations = backbone.is_pretrained() ? 1000 : 4000,
      .rate = backbone.is_pretrained() ? 0.002 : 0.004,
      .input = concat("crops of ", sizes.crop, 'x', sizes.crop,
                      sizes.shrinks
                          ? concat(" from images that are shrunk to a long side of ", sizes.limit)
                          : "")};
  recipe.pads_test_images = !backbone.takes_any_size;
  NetWriter net;
  backbone.reserve_names(net);
  const std::string image = sizes.enlargement > 1 ? net.claim("image") : backbone.input;
  const std::string labels = add_data_layers(
      net, from, "ImageLabelListData", image,
      [&](Split split) { return data_settings(from, sizes, split, recipe.batch_size); });
  if (sizes.enlargement > 1) {
    net.heading("The backbone has learned larger things than these small images show\n");
    net.write(net.claim("enlarge"), "Deconvolution", {image}, {backbone.input},
              bilinear_deconvolution(3, sizes.enlargement));
  }
  add_backbone(net, backbone);
  const auto [stride, features] =
      *add_pyramid(net, backbone, backbone.is_pretrained() ? 4 : 2).begin();

  net.heading("The scores of the classes, for each pixel\n");
  const Index classes = std::ssize(from.survey.names);
  // If these weights started small, the rare classes would take long to differ from one another.
  const std::string coarse =
      net.add("classes", "Convolution", {features},
              {concat("convolution_param { num_output: ", classes,
                      R"( kernel_size: 1 weight_filler { type: "msra" } })")});
  const std::string scores =
      enlarged(net, backbone, "scores", coarse, classes, stride / sizes.enlargement, image);

  net.heading(
      "Losses and metrics. Label 255 is void, and a class's weight goes by the root of its "
      "rarity.\n");
  const std::string ignoring = "ignore_label: 255";
  net.add("loss", "SoftmaxWithLoss", {scores, labels},
          {concat("loss_param { ", ignoring, " label_weights: [",
                  join(class_weights(from.survey.counts), ", "), "] }")});
  net.add("dice_loss", "DiceLoss", {scores, labels},
          {kInTrain, concat("loss_param { ", ignoring, " }")});
  const NetWriter::Lines metric{kInTest, concat("accuracy_param { ", ignoring, " }")};
  net.add("accuracy", "Accuracy", {scores, labels}, metric);
  recipe.score = net.claim("mean_iou");
  net.write(recipe.score, "IOUAccuracy", {scores, labels}, {recipe.score, net.claim("class_iou")},
            metric);
  recipe.layers = net.text();
  return recipe;
}

}  // namespace caffe
