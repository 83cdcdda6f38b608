#include "project/recipes.hpp"

namespace caffe {
namespace {

constexpr const char* kBoxCode = "code_type: CENTER_SIZE";

// In the pixels of an input of this size.
std::vector<float> box_sides(const Survey& survey, cv::Size2f input) {
  std::vector<float> sides;
  sides.reserve(survey.boxes.size());
  for (const cv::Size2f& box : survey.boxes) sides.push_back(std::sqrt(box.area() * input.area()));
  return sides;
}

// It has the images' usual shape, and is large enough for their smaller objects to show.
cv::Size input_size(const Ingredients& from) {
  constexpr double kSmallObject = 20;
  const cv::Size2d usual = from.survey.usual_size;
  const double longer = max(usual.width, usual.height);
  const double needed = longer * kSmallObject / quantile(box_sides(from.survey, usual), 0.1);
  const double side =
      from.size > 0 ? from.size : min(std::clamp(needed, 320.0, 640.0), max(longer, 160.0));
  const int step = from.backbone.takes_any_size ? 16 : 32;
  const auto rounded = [&](double length) {
    return step * std::max(cvRound(length * side / longer / step), 2);
  };
  return {rounded(usual.width), rounded(usual.height)};
}

struct Priors {
  Priors(const Survey& survey, cv::Size2f input, const FeatureMaps& features) {
    constexpr float kStep =
        1.35F;  // then any box in the range has an IoU of over 0.7 with some size
    const std::vector<float> sides = box_sides(survey, input);
    const float smallest = max(quantile(sides, 0.005), 8.0F);
    const auto count =
        static_cast<int>(std::log(max(quantile(sides, 0.995) / smallest, 1.0F)) / std::log(kStep)) +
        2;
    for (int i = 0; i < count; ++i) {
      const float size = smallest * std::pow(kStep, static_cast<float>(i));
      // A cell should be under a third of its priors, or objects fall between them.
      auto level = features.upper_bound(max(static_cast<int>(size / 3), 8));
      if (level != features.begin()) --level;
      sizes[level->first].push_back(cvRound(size));
    }
    std::vector<float> elongations;
    for (const cv::Size2f& box : survey.boxes) {
      const float ratio = box.width * input.width / (box.height * input.height);
      elongations.push_back(max(ratio, 1 / ratio));
    }
    for (const int ratio : {2, 3, 5}) {
      if (quantile(elongations, 0.9) > 0.8F * static_cast<float>(ratio))
        aspect_ratios.push_back(ratio);
    }
  }

  std::map<int, std::vector<int>> sizes;  ///< by stride
  std::vector<int> aspect_ratios;
};

NetWriter::Lines data_settings(const Ingredients& from, cv::Size input, Split split,
                               Index batch_size) {
  const bool trains = split == Split::kTrain;
  NetWriter::Lines transforms{concat("resize_param { height: ", input.height,
                                     " width: ", input.width, " interp_mode: AREA }")};
  if (trains) transforms.emplace_back("emit_constraint { emit_type: CENTER }");
  return {transform_param(from, split, transforms),
          concat("data_param { source: \"", ProjectFiles::list(split),
                 "\" batch_size: ", batch_size, trains ? " shuffle: true" : "", " }"),
          "annotated_data_param {",
          concat("  label_map_file: \"", ProjectFiles::kLabelMap,
                 "\" root_folder: ", prototxt_string(from.root)),
          trains ? R"(  batch_sampler { max_sample: 1 }  # the whole image, or else a crop
    batch_sampler {
      max_sample: 2 sample_constraint { min_object_coverage: 0.75 }
      sampler { min_scale: 0.7 min_aspect_ratio: 0.75 max_aspect_ratio: 1.33 }
    })"
                 : "",
          "}"};
}

// Returns the offsets, the scores and the priors of all the levels.
NetWriter::Lines add_heads(NetWriter& net, const Ingredients& from, const Priors& priors,
                           const FeatureMaps& levels) {
  std::map<std::string, NetWriter::Lines> parts;
  for (const auto& [stride, sizes] : priors.sizes) {
    const std::string name = concat("head", stride);
    const Index kinds = std::ssize(sizes) * (1 + 2 * std::ssize(priors.aspect_ratios));
    net.heading(concat("Box offsets and class scores for the ", counted(kinds, "prior"),
                       " of each cell at stride ", stride, '\n'));
    for (const auto& [part, values] :
         {std::pair<std::string, Index>{"loc", 4}, {"conf", std::ssize(from.survey.names)}}) {
      std::string x = net.add(
          concat(name, '/', part), "Convolution", {levels.at(stride)},
          {concat("convolution_param { num_output: ", kinds * values,
                  R"( kernel_size: 3 pad: 1 weight_filler { type: "gaussian" std: 0.01 } })")});
      x = net.add(concat(x, "/permuted"), "Permute", {x},
                  {"permute_param { order: [0, 2, 3, 1] }"});
      parts[part].push_back(net.add(concat(name, '/', part, "/flat"), "Flatten", {x}));
    }
    parts["priors"].push_back(
        net.add(name + "/priors", "PriorBox", {levels.at(stride), from.backbone.input},
                {concat("prior_box_param { min_size: [", join(sizes, ", "), "] ",
                        priors.aspect_ratios.empty()
                            ? ""
                            : concat("aspect_ratio: [", join(priors.aspect_ratios, ", "), "] "),
                        "step: ", stride, " variance: [0.1, 0.1, 0.2, 0.2] }")}));
  }
  net.heading("All heads together, and the loss\n");
  return {net.add("loc", "Concat", parts["loc"]), net.add("conf", "Concat", parts["conf"]),
          net.add("priors", "Concat", parts["priors"], {"concat_param { axis: 2 }"})};
}

}  // namespace

Recipe detector_recipe(const Ingredients& from) {
  const Backbone& backbone = from.backbone;
  const cv::Size input = input_size(from);
  Recipe recipe{
      .solver_fields = R"(ap_version: "MaxIntegral"  # VOC's, at an IoU of 0.5; "COCO" is stricter
show_per_class_result: true
)",
      .batch_size = backbone.is_pretrained() ? 4 : 8,
      .iterations = backbone.is_pretrained() ? 800 : 1500,
      .rate = backbone.is_pretrained() ? 0.001 : 0.003,
      .input = concat("images that are resized to ", input.width, 'x', input.height)};
  NetWriter net;
  backbone.reserve_names(net);
  const std::string labels = add_data_layers(
      net, from, "AnnotatedData", backbone.input,
      [&](Split split) { return data_settings(from, input, split, recipe.batch_size); });
  add_backbone(net, backbone);
  const Priors priors(from.survey, input, backbone.features);
  const NetWriter::Lines all =
      add_heads(net, from, priors, add_pyramid(net, backbone, priors.sizes.begin()->first));
  const std::size_t count = from.survey.names.size();
  const std::string classes = concat("num_classes: ", count);
  net.add("loss", "MultiBoxLoss", {all[0], all[1], all[2], labels},
          {kInTrain, concat("multibox_loss_param { ", classes, ' ', kBoxCode, " }")});

  net.heading("The detections, and their score\n");
  std::string x =
      net.add("conf/rows", "Reshape", {all[1]},
              {kInTest, concat("reshape_param { shape { dim: [0, -1, ", count, "] } }")});
  x = net.add("conf/softmax", "Softmax", {x}, {kInTest, "softmax_param { axis: 2 }"});
  x = net.add("probabilities", "Flatten", {x}, {kInTest});
  x = net.add("detection_out", "DetectionOutput", {all[0], x, all[2]},
              {kInTest, "detection_output_param {",
               concat("  ", classes, ' ', kBoxCode, " confidence_threshold: 0.02 keep_top_k: 200"),
               "  nms_param { nms_threshold: 0.45 top_k: 300 }", "}"});
  recipe.score = net.add("mAP", "DetectionEvaluate", {x, labels},
                         {kInTest, concat("detection_evaluate_param { ", classes, " }")});
  recipe.layers = net.text();
  return recipe;
}

}  // namespace caffe
