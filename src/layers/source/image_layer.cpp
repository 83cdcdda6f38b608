#include "layers/source/image_layer.hpp"

#include "data/sample.hpp"
#include "ops/copy.hpp"

namespace caffe {
namespace {

template <class Sample>
void convert_from(Device& device, const Batch::Part& part, const float* means, const float* scales,
                  const Tensor& top) {
  const AxisView view = top.shape.rank() == 4 ? top.around(1) : AxisView{top.count(), 1, 1};
  const auto* pixels =
      static_cast<const Sample*>(device.stage(part.bytes.data(), part.bytes.size()));
  device.run(ops::ConvertPixels<Sample>{
      .view = view, .pixels = pixels, .mean = means, .scale = scales, .y = top.data()});
}

void convert(Device& device, const Batch::Part& part, const float* means, const float* scales,
             const Tensor& top) {
  (part.floats ? convert_from<float> : convert_from<std::uint8_t>)(device, part, means, scales,
                                                                   top);
}

}  // namespace

ImageLayer::ImageLayer(const LayerSetup& setup, Opener open, const TransformConfig& config)
    : Layer({.bottoms = {0, 0}, .tops = {1, config.lines || config.gives_sizes ? 3U : 2U}}),
      shard_(setup.shard),
      source_(open(setup, config.pixels)),
      loader_(scanned(source_, config, setup), config,
              config.seed ? Random(*config.seed) : setup.random,
              {setup.threads, setup.cache_bytes, setup.spans,
               setup.spec.name + (setup.spec.phase == NetPhase::kTest ? " (test)" : ""),
               setup.shard.ranks * setup.pass_stride}),
      means_(setup.device, {loader_.batch().images.shape[1]}),
      scales_(setup.device, means_.shape) {
  const Settings transform = setup.block("transform_param");
  transform.location("mean_value").with_context([&] {
    write(setup.device, config.normalization.channel_means(means_.count()), means_);
  });
  transform.location("channel_scale").with_context([&] {
    write(setup.device, config.normalization.channel_factors(scales_.count()), scales_);
  });
  const Geometry& geometry = config.geometry;
  for (const auto& [field, varies] : {std::pair("mirror", geometry.mirror),
                                      {"vertical_flip", geometry.vertical_flip},
                                      {"max_rotation", config.transforms.rotation.has_value()},
                                      {"scale_prob", geometry.scale_probability > 0},
                                      {"scale_factors", geometry.scale_factors.size() > 1}}) {
    if (varies && setup.spec.phase == NetPhase::kTest)
      setup.spec.location().warn(field, " also applies in the TEST phase, so scores will vary");
  }
}

TransformConfig ImageLayer::for_this_net(TransformConfig config, const LayerSetup& setup) {
  if (setup.spec.framing) {
    config.make_repeatable();
    config.geometry.crop = config.geometry.crop_width = 0;
    config.geometry.framing = setup.spec.framing;
    config.batch_size = 1;
    if (const std::optional<Array> mean =
            std::exchange(config.normalization.mean_image, std::nullopt))
      config.normalization.mean_values = channel_averages(*mean);
  }
  const std::optional<Resizing>& resizing = config.transforms.resizing;
  if (resizing && resizing->mode == Resizing::Mode::kCover && config.geometry.crop == 0 &&
      config.batch_size > 1) {
    setup.block("transform_param")
        .location("resize_param")
        .fail(
            "FIT_SMALL_SIZE gives images of different sizes, so it needs a crop or batch_size 1, "
            "not ",
            config.batch_size);
  }
  if (setup.top_is_labels) config.pixels = Pixels::kLabels;
  config.batch_size = setup.shard_size(config.batch_size);
  return config;
}

SourcePointer ImageLayer::scanned(SourcePointer source, const TransformConfig& config,
                                  const LayerSetup& setup) {
  return setup.problems != nullptr ? scan_dataset(source, config, setup.threads,
                                                  label_histogram_.emplace(), *setup.problems)
                                   : std::move(source);
}

SourcePointer ImageLayer::open_pairs(const LayerSetup& setup, const Settings& settings,
                                     Pixels pixels) {
  return settings.location("source").with_context([&] {
    auto [images, labels] = ImageList::read_pairs(settings.required_text("source"),
                                                  settings.text("root_folder"), setup.problems);
    if (setup.problems == nullptr) {
      images.require_files();
      labels.require_files();
    }
    return open_list_pair(std::move(images), std::move(labels), pixels, setup.problems);
  });
}

std::optional<Index> ImageLayer::sample_count() const { return source_->size(); }

std::vector<Shape> ImageLayer::infer(Shapes /*bottoms*/) const {
  const Batch& batch = loader_.batch();
  if (batch.images.shape[1] != means_.count()) {
    fail(loader_.describe(batch.number, 0), " has ", batch.images.shape[1],
         " channels, but the first image has ", means_.count());
  }
  return {batch.images.shape, labels().shape, batch.valid_lengths.shape};
}

void ImageLayer::forward(const Call& call) {
  const Batch& batch = loader_.batch();
  convert(call.device, batch.images, means_.data(), scales_.data(), call.tops[0]);
  if (call.tops.size() > 1) convert(call.device, labels(), nullptr, nullptr, call.tops[1]);
  if (call.tops.size() > 2)
    convert(call.device, batch.valid_lengths, nullptr, nullptr, call.tops[2]);
}

}  // namespace caffe
