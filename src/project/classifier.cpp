#include "project/recipes.hpp"

namespace caffe {
namespace {

int input_side(const Ingredients& from) {
  const Backbone& backbone = from.backbone;
  if (!backbone.takes_any_size) return backbone.trained_size.width;
  if (from.size > 0) return from.size;
  const auto usual =
      static_cast<int>(round_up(std::lround(std::sqrt(from.survey.usual_size.area())), 16));
  // A pretrained net has learned larger things than tiny images show.
  return backbone.is_pretrained() ? min(max(2 * usual, 96), backbone.trained_size.width)
                                  : std::clamp(usual, 32, 128);
}

}  // namespace

Recipe classifier_recipe(const Ingredients& from) {
  const Backbone& backbone = from.backbone;
  const int side = input_side(from);
  const int whole = side + side / 8;
  Recipe recipe{.batch_size = backbone.is_pretrained() ? 16 : 32,
                .iterations = backbone.is_pretrained() ? 600 : 2000,
                .rate = backbone.is_pretrained() ? 0.0005 : 0.004,
                .input = concat("crops of ", side, 'x', side, " from images that are resized to ",
                                whole, 'x', whole)};
  NetWriter net;
  backbone.reserve_names(net);
  const std::string labels =
      add_data_layers(net, from, "ImageData", backbone.input, [&](Split split) {
        return NetWriter::Lines{
            transform_param(from, split,
                            {concat("resize_param { height: ", whole, " width: ", whole,
                                    " interp_mode: AREA }"),
                             concat("crop_size: ", side)}),
            "image_data_param {",
            concat("  source: \"", ProjectFiles::list(split), "\" batch_size: ", recipe.batch_size,
                   split == Split::kTrain ? " shuffle: true" : ""),
            "  root_folder: " + prototxt_string(from.root), "}"};
      });
  add_backbone(net, backbone);

  net.heading("The scores of the classes\n");
  std::string x = backbone.pooled;
  if (x.empty())
    x = net.add("pooled", "Pooling", {backbone.features.rbegin()->second},
                {"pooling_param { pool: AVE global_pooling: true }"});
  const std::string scores =
      net.add("scores", "InnerProduct", {x},
              {concat("inner_product_param { num_output: ", from.survey.names.size(),
                      R"( weight_filler { type: "gaussian" std: 0.01 } })")});
  net.add("loss", "SoftmaxWithLoss", {scores, labels}, {"loss_param { label_smoothing: 0.1 }"});
  recipe.score = net.add("accuracy", "Accuracy", {scores, labels}, {kInTest});
  recipe.layers = net.text();
  return recipe;
}

}  // namespace caffe
