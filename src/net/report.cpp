#include "net/report.hpp"

#include <glog/logging.h>

#include <set>

#include "data/recipe.hpp"
#include "net/parameters.hpp"

namespace caffe {
namespace {

bool drift_apart(const LayerSpec& images, const LayerSpec& labels) {
  if (&images == &labels || !loads_images(images) || !loads_images(labels)) return false;
  const Recipe a = read_recipe(images, MeanFile::kSkip);
  const Recipe b = read_recipe(labels, MeanFile::kSkip);
  const auto randomness = [](const Recipe& r) {
    return std::array{r.shuffle, r.skip_bound > 0, r.geometry.mirror,
                      r.geometry.random_crop && r.geometry.crop > 0};
  };
  const bool together = randomness(a) == randomness(b) && a.seed && a.seed == b.seed;
  return !together && (randomness(a) != randomness({}) || randomness(b) != randomness({}));
}

void review_labels(const Graph& graph) {
  std::set<const Node*> reviewed;
  std::map<ValueId, const Node*> ignoring;  // the losses that ignore some of those labels
  for (const Node& node : graph.nodes) {
    if (node.bottoms.size() < 2 || node.layer->role(1) != Role::kLabels ||
        !(node.layer->traits().is_loss || node.spec.type.ends_with("Accuracy")))
      continue;
    const ValueId labels = node.bottoms[1];
    const Node& source = graph.origin(labels);
    const LayerSpec& images = graph.origin(node.bottoms[0]).spec;
    if (reviewed.insert(&source).second && drift_apart(images, source.spec)) {
      source.spec.place().warn(
          "it shuffles, crops or mirrors independently of layer ", quote(images.name),
          ", so labels and images may not match; read both in one layer, such as ImageLabelData");
    }
    const bool is_loss = node.layer->traits().is_loss;
    if (node.spec.settings.block(is_loss ? "loss_param" : "accuracy_param").has("ignore_label")) {
      if (is_loss) ignoring[labels] = &node;
    } else if (!is_loss && ignoring.contains(labels)) {
      node.spec.place().warn("it has no ignore_label, though layer ",
                             quote(ignoring[labels]->spec.name), " has");
    }
  }
}

}  // namespace

void log_summary(std::string_view role, const Executor& net) {
  const Graph& graph = net.graph();
  review_labels(graph);
  Index weights = 0;
  for (const ParameterPointer& parameter : distinct_parameters(graph))
    weights += parameter->values.count();
  LOG(INFO) << role << " " << graph.place.file << ": " << graph.nodes.size() << " layers, "
            << weights << " parameters, input " << graph.values[0].shape << ", "
            << format_bytes(net.activation_bytes()) << " of activations"
            << (net.plan().repeated_steps > 0
                    ? concat(" (by repeating ", net.plan().repeated_steps, " of the ",
                             net.plan().state_begin, " forward steps)")
                    : "")
            << ", on " << net.device().name();
}

}  // namespace caffe
