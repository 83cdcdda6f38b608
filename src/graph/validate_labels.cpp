#include "graph/validate_labels.hpp"

#include <set>

#include "data/sample.hpp"
#include "data/transform_config.hpp"
#include "layers/ctc/ctc_layer.hpp"

namespace caffe {
namespace {

bool drift_apart(const LayerSpec& images, const LayerSpec& labels) {
  const TransformConfig a = read_recipe(images, MeanFile::kSkip);
  const TransformConfig b = read_recipe(labels, MeanFile::kSkip);
  const auto randomness = [](const TransformConfig& r) {
    return std::array{r.shuffle, r.skip_bound > 0, r.geometry.mirror,
                      r.geometry.random_crop && r.geometry.crop > 0};
  };
  const bool together = randomness(a) == randomness(b) && a.seed && a.seed == b.seed;
  return !together && (randomness(a) != randomness({}) || randomness(b) != randomness({}));
}

void validate_separate_sources(const Node& images, const Node& labels) {
  if (&images == &labels || images.layer->source() == nullptr || labels.layer->source() == nullptr)
    return;
  const SourceLocation& location = labels.spec.location();
  if (const Index count = labels.layer->source()->size(); count != images.layer->source()->size()) {
    location.fail("it has labels for ", count, " samples, but layer ", quote(images.spec.name),
                  " has ", images.layer->source()->size(), " images");
  }
  if (drift_apart(images.spec, labels.spec)) {
    location.warn(
        "it shuffles, crops or mirrors independently of layer ", quote(images.spec.name),
        ", so labels and images may not match; read both in one layer, such as ImageLabelData");
  }
}

// The classes on a list's lines are known before any image is read.
void validate_listed_labels(const Node& judge, const ops::Labels& rule, const Source& source) {
  for (Index i = 0; i < source.size(); ++i) {
    for (const int listed : source.listed_labels(i)) {
      const auto label = static_cast<float>(listed);
      if (!rule.allows(label))
        judge.spec.location().fail(label_out_of_range(label, rule.classes, source.describe(i)));
    }
  }
}

void validate_blank(const Node& judge, Index classes, const Node& source) {
  const std::optional<Index> blank = ctc_blank(judge.spec);
  const std::optional<LinePadding> lines = read_recipe(source.spec, MeanFile::kSkip).lines;
  if (!blank || !lines || resolve_blank(*blank, classes) == lines->blank) return;
  judge.spec.location().fail("its blank is class ", resolve_blank(*blank, classes), ", but layer ",
                             quote(source.spec.name), " pads the labels with blank_label ",
                             lines->blank, "; give both the same");
}

void validate_own_labels(const Graph& graph, const Node& judge, const Node& source) {
  const std::optional<ops::Labels> rule = judge.layer->label_rule(graph.shapes(judge.bottoms));
  if (!rule || source.layer->source() == nullptr || source.tops.size() < 2 ||
      source.tops[1] != judge.bottoms[1])
    return;
  validate_blank(judge, rule->classes, source);
  if (source.layer->label_histogram() == nullptr)
    validate_listed_labels(judge, *rule, *source.layer->source());
}

}  // namespace

void validate_labels(const Graph& graph) {
  std::set<const Node*> validated;
  std::map<ValueId, const Node*> ignoring;  // the losses that ignore some of those labels
  for (const Node& node : graph.nodes) {
    const bool is_loss = node.layer->traits().is_loss;
    if (node.bottoms.size() < 2 || node.layer->role(1) != Role::kLabels ||
        !(is_loss || node.layer->label_rule(graph.shapes(node.bottoms))))
      continue;
    const ValueId labels = node.bottoms[1];
    const Node& source = graph.origin(labels);
    if (validated.insert(&source).second)
      validate_separate_sources(graph.origin(node.bottoms[0]), source);
    validate_own_labels(graph, node, source);
    if (node.spec.settings.block(is_loss ? "loss_param" : "accuracy_param").has("ignore_label")) {
      if (is_loss) ignoring[labels] = &node;
    } else if (!is_loss && ignoring.contains(labels)) {
      node.spec.location().warn("it has no ignore_label, though layer ",
                                quote(ignoring[labels]->spec.name), " has");
    }
  }
}

}  // namespace caffe
