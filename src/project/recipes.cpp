#include "project/recipes.hpp"

namespace caffe {
namespace {

// Letters, digits and directions change their meaning in a mirror.
bool survives_mirroring(const std::vector<std::string>& names) {
  const auto is_handed = [](const std::string& name) { return has_word(name, {"left", "right"}); };
  const auto is_symbol = [](const std::string& name) { return name.size() == 1; };
  return std::ranges::none_of(names, is_handed) && std::ranges::count_if(names, is_symbol) < 5;
}

int pyramid_width(int stride) { return std::min(8 * stride, 64); }

}  // namespace

std::string add_data_layers(NetWriter& net, const Ingredients& from, std::string_view type,
                            const std::string& image,
                            const std::function<NetWriter::Lines(Split)>& settings_for) {
  const std::string name = net.claim("images");
  const std::string labels = net.claim("label");
  const auto add = [&](Split split, const std::string& rule) {
    NetWriter::Lines lines = settings_for(split);
    lines.insert(lines.begin(), rule);
    net.append("\n");
    net.write(name, type, {}, {image, labels}, lines);
  };
  net.heading(from.has_test_split
                  ? "The data. -stage test selects the test split in place of the validation split."
                  : "The data");
  add(Split::kTrain, kInTrain);
  add(Split::kVal, from.has_test_split ? R"(include { phase: TEST not_stage: "test" })" : kInTest);
  if (from.has_test_split) add(Split::kTest, R"(include { phase: TEST stage: "test" })");
  return labels;
}

std::string transform_param(const Ingredients& from, Split split, NetWriter::Lines lines) {
  lines.insert(lines.begin(), from.backbone.normalization);
  if (split == Split::kTrain) {
    lines.insert(lines.end(),
                 {concat("mirror: ", survives_mirroring(from.survey.names) ? "true" : "false",
                         "  # see also vertical_flip and max_rotation"),
                  "distort_param {", "  brightness_prob: 0.5 brightness_delta: 20",
                  "  contrast_prob: 0.5 contrast_lower: 0.8 contrast_upper: 1.25",
                  "  saturation_prob: 0.25 saturation_lower: 0.8 saturation_upper: 1.25", "}"});
  }
  return concat("transform_param {\n    ", join(lines, "\n    "), "\n  }");
}

void add_backbone(NetWriter& net, const Backbone& backbone) {
  net.heading(backbone.is_pretrained() ? "The backbone, whose weights are in backbone.caffemodel\n"
                                       : "The backbone");
  net.append(backbone.layers);
}

NetWriter::Lines bilinear_deconvolution(Index channels, int factor) {
  return {"param { lr_mult: 0 decay_mult: 0 }  # fixed bilinear upsampling, which every Caffe has",
          concat("convolution_param { num_output: ", channels, " group: ", channels,
                 " kernel_size: ", 2 * factor - factor % 2, " stride: ", factor, " pad: ",
                 factor / 2, R"( bias_term: false weight_filler { type: "bilinear" } })")};
}

// Cropping keeps the features in their places at any size, where stretching would shift them.
std::string enlarged(NetWriter& net, const Backbone& backbone, const std::string& name,
                     const std::string& x, Index channels, int factor,
                     const std::string& reference) {
  if (!backbone.rounds_up)
    return net.add(name, "Resize", {x, reference}, {"resize_param { mode: LINEAR }"});
  const std::string larger =
      net.add(name + "/enlarged", "Deconvolution", {x}, bilinear_deconvolution(channels, factor));
  return net.add(name, "Crop", {larger, reference});
}

FeatureMaps add_pyramid(NetWriter& net, const Backbone& backbone, int finest) {
  net.heading(
      "A feature pyramid: from coarse to fine, each scale is enlarged and added to the next");
  FeatureMaps levels;
  const std::vector<std::pair<int, std::string>> coarse_to_fine(backbone.features.rbegin(),
                                                                backbone.features.rend());
  for (const auto& [stride, features] : coarse_to_fine) {
    if (stride < finest && !levels.empty()) break;
    const std::string name = concat("pyramid", stride);
    const int width = pyramid_width(stride);
    net.append("\n");
    std::string x = net.normalized(name + "/lateral", features, width, 1);
    if (!levels.empty()) {
      auto [above, coarse] = *levels.begin();
      if (pyramid_width(above) != width)
        coarse = net.normalized(concat(name, "/narrowed"), coarse, width, 1);
      x = net.add(
          concat(name, "/sum"), "Eltwise",
          {x, enlarged(net, backbone, concat(name, "/coarse"), coarse, width, above / stride, x)});
    }
    levels[stride] = net.unit(name, net.relu(x), width, 3);
  }
  return levels;
}

}  // namespace caffe
