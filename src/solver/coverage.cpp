#include "solver/coverage.hpp"

#include <glog/logging.h>

#include "data/transform_config.hpp"

namespace caffe {
namespace {

bool reads_out_of_order(const LayerSpec& source) {
  const auto read_config = properties_of(source).read_config;
  if (read_config == nullptr) return false;
  const TransformConfig config = read_config(source, MeanFile::kSkip);
  return config.shuffle || config.skip_bound > 0;
}

}  // namespace

Index samples_of(const Node& node) {
  const auto* source = node.layer->as<DataSource>();
  return source != nullptr ? source->sample_count().value_or(0) : 0;
}

void log_coverage(const Executor& net, Index batches, std::string_view setting,
                  std::string_view whole_set, bool skips_repeats) {
  for (const Node& node : net.graph().nodes) {
    const Index samples = samples_of(node);
    if (samples == 0 || batches == 0) continue;
    const Index batch_size = net.graph().values[node.tops[0]].shape[0];
    const Index seen = batches * batch_size;
    const Index enough = divide_up(samples, batch_size);
    LOG(INFO) << "A test sees " << min(seen, samples) << " of the " << samples
              << " samples of layer " << quote(node.spec.name)
              << (seen < samples ? concat("; ", setting, ' ', enough, " covers them all") : "")
              << (seen > samples && seen % samples > 0 && !skips_repeats
                      ? concat(", and counts ", seen % samples, " of them once more than the rest")
                      : "");
    LOG_IF(INFO, seen != samples && !skips_repeats) << whole_set << " counts each sample once.";
  }
}

void check_image_lists(const Graph& graph, Problems* problems) {
  for (const Node& node : graph.nodes) {
    const auto* layer = node.layer->as<ListsImages>();
    const Index listed = layer != nullptr ? layer->listed_images() : 0;
    if (listed == 0) continue;
    const Node& source = graph.origin(node.tops[0]);
    const Index samples = samples_of(source);
    const std::string start = concat(node.spec.location(), ": its name_size_file lists ");
    if (samples > 0 && samples != listed) {
      suspect(problems, concat(start, counted(listed, "image"), ", but layer ",
                               quote(source.spec.name), " has ", samples));
    } else if (reads_out_of_order(source.spec)) {
      suspect(problems, concat(start, "the images in order, but layer ", quote(source.spec.name),
                               " shuffles or skips them"));
    }
  }
}

}  // namespace caffe
