#include "graph/validate_labels.hpp"

#include <set>

#include "data/label_histogram.hpp"
#include "data/sample.hpp"
#include "layers/ctc/ctc_layer.hpp"

namespace caffe {
namespace {

ValueId labels_of(const Node& scorer) { return scorer.bottoms[*label_bottom(scorer.spec)]; }

const Source* source_of(const Node& node) {
  const auto* data = node.layer->as<DataSource>();
  return data != nullptr ? data->source() : nullptr;
}

TransformConfig read_config(const Node& image_layer) {
  return properties_of(image_layer.spec).read_config(image_layer.spec, MeanFile::kSkip);
}

bool drift_apart(const TransformConfig& a, const TransformConfig& b) {
  const auto randomness = [](const TransformConfig& c) {
    return std::array{c.shuffle,
                      c.skip_bound > 0,
                      c.geometry.mirror,
                      c.geometry.vertical_flip,
                      c.geometry.random_resize.has_value(),
                      c.transforms.rotation.has_value(),
                      c.transforms.expansion.has_value(),
                      c.geometry.random_crop && c.geometry.crop > 0};
  };
  const bool in_step = randomness(a) == randomness(b) && a.seed && a.seed == b.seed;
  return !in_step && (randomness(a) != randomness({}) || randomness(b) != randomness({}));
}

void validate_separate_sources(const Node& images, const Node& labels, Problems* problems) {
  if (&images == &labels || source_of(images) == nullptr || source_of(labels) == nullptr) return;
  const SourceLocation& location = labels.spec.location();
  if (source_of(labels)->size() != source_of(images)->size()) {
    location.fail("it has labels for ", source_of(labels)->size(), " samples, but layer ",
                  quote(images.spec.name), " has ", source_of(images)->size(), " images");
  }
  if (drift_apart(read_config(images), read_config(labels))) {
    suspect(problems, concat(location, ": it shuffles, crops or mirrors independently of layer ",
                             quote(images.spec.name), ", so labels and images may not match; ",
                             "read both in one layer, such as ImageLabelData"));
  }
}

// The data layer whose labels a value holds, if only their arrangement or size has changed since.
const Node* label_source(const Graph& graph, ValueId id) {
  const Node& node = graph.nodes[graph.values[id].producer];
  if (const TypeProperties& type = properties_of(node.spec);
      type.only_rearranges || type.only_resizes)
    return label_source(graph, node.bottoms[0]);
  const bool is_label_top = node.tops.size() > 1 && node.tops[1] == id;
  return is_label_top && node.layer->as<DataSource>() != nullptr ? &node : nullptr;
}

// The classes on a list's lines are known before any image is read.
LabelHistogram invalid_listed_labels(const Source& source, const ops::Labels& valid) {
  LabelHistogram invalid;
  for (Index i = 0; i < source.size(); ++i) {
    for (const int listed : source.listed_labels(i)) {
      const auto label = static_cast<float>(listed);
      if (!valid.allows(label)) invalid.add({{label, 1}}, [&] { return source.describe(i); });
    }
  }
  return invalid;
}

void validate_classes(const Node& scorer, const ops::Labels& valid, const LabelHistogram& histogram,
                      Problems* problems) {
  const auto report = [&](const std::string& message) {
    tolerate(problems, [&] { scorer.spec.location().fail(message); });
  };
  if (histogram.labels.size() == 1 && valid.ignores(histogram.labels.begin()->first))
    report(concat("every label is its ignore_label, ", valid.ignored));
  for (const auto& [label, entry] : histogram.labels) {
    if (valid.allows(label)) continue;
    const bool is_padding = entry.count == 0;  // no pixel of the data itself has this label
    report(label_out_of_range(label, valid.classes,
                              concat(is_padding ? "the padding of " : "", entry.where())));
  }
}

void validate_blank(const Node& scorer, Index classes, const Node& image_layer) {
  const std::optional<Index> blank = ctc_blank(scorer.spec);
  const std::optional<LinePadding> lines = read_config(image_layer).lines;
  if (!blank || !lines || resolve_blank(*blank, classes) == lines->blank) return;
  scorer.spec.location().fail("its blank is class ", resolve_blank(*blank, classes), ", but layer ",
                              quote(image_layer.spec.name), " pads the labels with blank_label ",
                              lines->blank, "; give both the same");
}

void validate_label_values(const Graph& graph, const Node& scorer, Problems* problems) {
  const auto* reader = scorer.layer->as<ReadsClassLabels>();
  const Node* data = label_source(graph, labels_of(scorer));
  if (reader == nullptr || data == nullptr) return;
  const std::optional<ops::Labels> valid = reader->valid_labels(graph.shapes(scorer.bottoms));
  if (!valid) return;
  const Source* source = source_of(*data);
  if (source != nullptr) tolerate(problems, [&] { validate_blank(scorer, valid->classes, *data); });
  if (const LabelHistogram* all = data->layer->as<DataSource>()->label_histogram()) {
    validate_classes(scorer, *valid, *all, problems);
  } else if (properties_of(scorer.spec).labels.kind == LabelBottom::kObjects) {
    if (auto* objects = data->layer->as<GivesObjects>())
      objects->watch_labels(valid->classes, scorer.spec.location());
  } else if (source != nullptr) {
    validate_classes(scorer, *valid, invalid_listed_labels(*source, *valid), problems);
  }
}

void warn_of_missing_ignore_labels(const std::vector<const Node*>& scorers) {
  const auto is_loss = [](const Node* node) { return category_of(node->spec) == Category::kLoss; };
  const auto ignores = [](const Node* node) {
    return ignore_label_block(node->spec).has("ignore_label");
  };
  std::map<ValueId, const Node*> losses;  // for each label blob, a loss that has an ignore_label
  for (const Node* node : scorers) {
    if (is_loss(node) && ignores(node)) losses[node->bottoms[1]] = node;
  }
  for (const Node* node : scorers) {
    const auto loss = losses.find(node->bottoms[1]);
    if (loss == losses.end() || is_loss(node) || ignores(node)) continue;
    node->spec.location().warn("it has no ignore_label, though layer ",
                               quote(loss->second->spec.name), " has");
  }
}

}  // namespace

std::string label_out_of_range(float label, Index classes, const std::string& where) {
  return concat("label ", label, " is outside the valid range 0 to ", classes - 1, ", in ", where,
                label == 255 ? "; if 255 marks void or padded pixels, set ignore_label: 255" : "");
}

void validate_labels(const Graph& graph, Problems* problems) {
  std::vector<const Node*> scorers;
  for (const Node& node : graph.nodes) {
    if (label_bottom(node.spec) && properties_of(node.spec).labels.kind == LabelBottom::kObjects) {
      validate_label_values(graph, node, problems);
    } else if (label_bottom(node.spec) == 1 && node.layer->role(1) == Role::kLabels) {
      scorers.push_back(&node);
    }
  }
  std::set<const Node*> validated;
  for (const Node* scorer : scorers) {
    if (const Node& source = graph.origin(scorer->bottoms[1]); validated.insert(&source).second)
      tolerate(problems, [&] {
        validate_separate_sources(graph.origin(scorer->bottoms[0]), source, problems);
      });
    validate_label_values(graph, *scorer, problems);
  }
  warn_of_missing_ignore_labels(scorers);
}

}  // namespace caffe
