// The layers that list detections, built around ONNX's NonMaxSuppression. A discarded box gets a
// score of minus infinity.
#include <cfloat>

#include "core/error.hpp"
#include "layers/detection/detection_rules.hpp"

namespace caffe {
namespace {

Name moved_boxes(OnnxBuilder& onnx, const DetectionRules& rules, const Name& priors,
                 const Name& variances, const Name& flat_offsets) {
  using Code = ops::DecodeBoxes::Code;
  Name offsets = onnx.reshape(flat_offsets, {0, -1, 4});
  if (rules.with_variance) offsets = onnx("Mul", {offsets, variances});
  if (rules.code == Code::kCorner) return onnx("Add", {priors, offsets});
  const Name near = onnx.slice(priors, 2, 0, 2);
  const Name far = onnx.slice(priors, 2, 2, 4);
  const Name size = onnx("Sub", {far, near});
  if (rules.code == Code::kCornerSize)
    return onnx("Add", {priors, onnx("Mul", {offsets, onnx.join({size, size}, 2)})});
  const Name centre = onnx("Add", {onnx.affine(onnx("Add", {near, far}), 0.5, 0),
                                   onnx("Mul", {onnx.slice(offsets, 2, 0, 2), size})});
  const Name reach =
      onnx.affine(onnx("Mul", {onnx("Exp", {onnx.slice(offsets, 2, 2, 4)}), size}), 0.5, 0);
  return onnx.join({onnx("Sub", {centre, reach}), onnx("Add", {centre, reach})}, 2);
}

// Returns the boxes as [image][prior][corner].
Name decoded_boxes(OnnxBuilder& onnx, const DetectionRules& rules) {
  using enum DetectionBottom::Position;
  const Name both = onnx.reshape(onnx.bottoms[kPriors], {2, -1, 4});
  const Name variances = rules.with_variance ? onnx.slice(both, 0, 1, 2) : "";
  Name priors = onnx.slice(both, 0, 0, 1);
  if (onnx.bottoms.size() > kFirstOffsets)
    priors = moved_boxes(onnx, rules, priors, variances, onnx.bottoms[kFirstOffsets]);
  return moved_boxes(onnx, rules, priors, variances, onnx.bottoms[kOffsets]);
}

// Returns the probabilities as [image][prior][class].
Name class_scores(OnnxBuilder& onnx, const DetectionRules& rules) {
  using enum DetectionBottom::Position;
  Name scores = onnx.reshape(onnx.bottoms[kScores], {0, -1, rules.classes});
  if (!has_first_stage(onnx.shapes)) return scores;
  const Name objectness = onnx.slice(onnx.reshape(onnx.bottoms[kFirstScores], {0, -1, 2}), 2, 1, 2);
  const Name discarded =
      onnx.matrix(1, rules.classes, [](Index /*row*/, Index label) { return label == 0; });
  return onnx("Where",
              {onnx("Less", {objectness, onnx.number(rules.min_objectness)}), discarded, scores});
}

Name none_like(OnnxBuilder& onnx, const Name& scores) {
  return onnx("Expand", {onnx.number(-INFINITY), onnx("Shape", {scores})});
}

// Keeps the `count` best scores along the last of `rank` axes, and discards the others.
Name only_the_best(OnnxBuilder& onnx, const Name& scores, Index rank, Index count) {
  if (count == INT32_MAX) return scores;
  const Names best = onnx.apply(
      "TopK", {scores, onnx("Min", {onnx.list({count}), onnx.sizes(scores, rank - 1, rank)})}, {},
      2);
  return onnx("ScatterElements", {none_like(onnx, scores), best[1], best[0]}, {{"axis", rank - 1}});
}

// The output when there are no detections: row i is i, followed by six values of -1.
Name rows_for_nothing(OnnxBuilder& onnx) {
  const Name images = onnx(
      "Range",
      {onnx.integer(0), onnx("Squeeze", {onnx.sizes(onnx.bottoms[0], 0, 1)}), onnx.integer(1)});
  return onnx("Pad", {onnx.to_float(onnx.reshape(images, {-1, 1})), onnx.list({0, 0, 0, 6}),
                      onnx.number(-1)});
}

// Returns rows of image, class and prior, already in Caffe's order.
Name suppress(OnnxBuilder& onnx, const Name& boxes, const Name& scores, float min_score,
              float max_overlap) {
  // An inverted box has no area; ONNX Runtime would swap its corners.
  const Name near = onnx.slice(boxes, 2, 0, 2);
  const Name areas = onnx.join({near, onnx("Max", {near, onnx.slice(boxes, 2, 2, 4)})}, 2);
  return onnx("NonMaxSuppression",
              {areas, scores, onnx.sizes(scores, 2, 3), onnx.floats({{1}, {max_overlap}}),
               onnx.floats({{1}, {max(min_score, -FLT_MAX)}})});
}

// The layer's top, from the survivors' rows and their scores.
Name listed(OnnxBuilder& onnx, const Name& rows, const Name& scores) {
  const Name nothing = onnx("Expand", {onnx("Equal", {onnx.sizes(rows, 0, 1), onnx.list({0})}),
                                       onnx.sizes(onnx.bottoms[0], 0, 1)});
  const Name wanted = onnx.join({onnx("Greater", {scores, onnx.number(-INFINITY)}), nothing});
  return onnx.reshape(
      onnx("Compress", {onnx.join({rows, rows_for_nothing(onnx)}), wanted}, {{"axis", 0}}),
      {1, 1, -1, 7});
}

}  // namespace

Name detections_to_onnx(OnnxBuilder& onnx, const DetectionRules& rules) {
  if (!rules.shared_location || rules.eta < 1)
    fail("ONNX's NonMaxSuppression needs share_location, and has no eta");
  const Name boxes = decoded_boxes(onnx, rules);
  Array background{{rules.classes, 1}, std::vector<float>(rules.classes)};
  if (rules.background >= 0 && rules.background < rules.classes)
    background.values[rules.background] = -INFINITY;
  const Name by_class =
      onnx("Transpose", {class_scores(onnx, rules)}, {{"perm", std::vector<Index>{0, 2, 1}}});
  const Name scores =
      only_the_best(onnx, onnx("Add", {by_class, onnx.floats(background)}), 3, rules.top_k);

  const Name survivors = suppress(onnx, boxes, scores, rules.min_score, rules.max_overlap);
  const Name left = onnx(
      "ScatterND", {none_like(onnx, scores), survivors, onnx("GatherND", {scores, survivors})});
  const Name kept =
      onnx("Reshape", {only_the_best(onnx, onnx.reshape(left, {0, -1}), 2, rules.keep_top_k),
                       onnx("Shape", {scores})});
  const Name score = onnx("GatherND", {kept, survivors});
  const Name corners =
      onnx("GatherND", {boxes, onnx("Gather", {survivors, onnx.list({0, 2})}, {{"axis", 1}})});
  const Name rows = onnx.join({onnx.to_float(onnx.slice(survivors, 1, 0, 2)),
                               onnx("Unsqueeze", {score, onnx.list({1})}), corners},
                              1);
  return listed(onnx, rows, score);
}

Name labelled_detections_to_onnx(OnnxBuilder& onnx, const Name& boxes, const Name& scores,
                                 const Name& labels, float min_score, float max_overlap) {
  const Name survivors =
      suppress(onnx, boxes, onnx.reshape(scores, {0, 1, -1}), min_score, max_overlap);
  const Name fields =
      onnx("GatherND", {onnx.join({labels, scores, boxes}, 2),
                        onnx("Gather", {survivors, onnx.list({0, 2})}, {{"axis", 1}})});
  const Name rows = onnx.join({onnx.to_float(onnx.slice(survivors, 1, 0, 1)), fields}, 1);
  return listed(onnx, rows, onnx("Gather", {rows, onnx.integer(2)}, {{"axis", 1}}));
}

}  // namespace caffe
