#include "layers/source/loading_layer.hpp"

#include "ops/copy.hpp"

namespace caffe {
namespace {

template <class Sample>
void convert_from(Device& device, const Batch::Part& part, const float* means, float scale,
                  const Tensor& top) {
  const AxisView view = top.shape.rank() == 4 ? top.around(1) : AxisView{top.count(), 1, 1};
  const auto* pixels =
      static_cast<const Sample*>(device.stage(part.bytes.data(), part.bytes.size()));
  device.run(ops::ConvertPixels<Sample>{view, pixels, means, scale, top.data()});
}

void convert(Device& device, const Batch::Part& part, const float* means, float scale,
             const Tensor& top) {
  (part.floats ? convert_from<float> : convert_from<std::uint8_t>)(device, part, means, scale, top);
}

}  // namespace

LoadingLayer::LoadingLayer(const LayerSetup& setup, Opener open, const Recipe& recipe)
    : Layer({.bottoms = {0, 0}, .tops = {1, recipe.lines ? 3U : 2U}}),
      share_(setup.share),
      source_(open(setup, recipe.pixels)),
      loader_(surveyed(source_, recipe, setup), recipe,
              recipe.seed ? Random(*recipe.seed) : setup.random,
              {setup.threads, setup.cache_bytes, setup.spans,
               setup.spec.name + (setup.spec.phase == NetPhase::kTest ? " (test)" : ""),
               setup.share.ranks * setup.pass_stride}),
      means_(setup.device, {loader_.batch().images.shape[1]}),
      scale_(recipe.normalization.scale) {
  setup.block("transform_param").place("mean_value").blame([&] {
    write(setup.device, recipe.normalization.channel_means(means_.count()), means_);
  });
  const Geometry& geometry = recipe.geometry;
  if (setup.spec.phase == NetPhase::kTest && (geometry.mirror || geometry.scale_chance > 0)) {
    setup.spec.place().warn(geometry.mirror ? "mirror" : "scale_prob",
                            " also applies in the TEST phase, so scores will vary");
  }
}

Recipe LoadingLayer::own_recipe(const LayerSetup& setup) {
  Recipe recipe = read_recipe(setup.spec);
  recipe.batch_size = setup.part_of(recipe.batch_size);
  return recipe;
}

SourcePointer LoadingLayer::surveyed(SourcePointer source, const Recipe& recipe,
                                     const LayerSetup& setup) {
  return setup.problems != nullptr
             ? survey(source, recipe, setup.threads, census_.emplace(), *setup.problems)
             : std::move(source);
}

std::vector<Shape> LoadingLayer::infer(Shapes /*bottoms*/) const {
  const Batch& batch = loader_.batch();
  if (batch.images.shape[1] != means_.count()) {
    fail(loader_.describe(batch.number, 0), " has ", batch.images.shape[1],
         " channels, but the first image has ", means_.count());
  }
  return {batch.images.shape, batch.labels.shape, batch.fill.shape};
}

void LoadingLayer::forward(const Call& call) {
  const Batch& batch = loader_.batch();
  convert(call.device, batch.images, means_.data(), scale_, call.tops[0]);
  if (call.tops.size() > 1) convert(call.device, batch.labels, nullptr, 1, call.tops[1]);
  if (call.tops.size() > 2) convert(call.device, batch.fill, nullptr, 1, call.tops[2]);
}

}  // namespace caffe
