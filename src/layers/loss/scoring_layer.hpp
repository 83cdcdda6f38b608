#pragma once

#include "layers/implement.hpp"
#include "ops/labels.hpp"

namespace caffe {

/// The base of layers that compare class scores (bottom 0) with labels (bottom 1).
class ScoringLayer : public Layer, public ReadsClassLabels {
 public:
  Role role(std::size_t bottom) const override { return bottom == 0 ? Role::kData : Role::kLabels; }

  /// Channels-last scores line up with their labels only if the classes are the channels.
  LayoutUse layout_use(Shapes bottoms) const override {
    return axis_.in(bottoms[0]) == 1 ? LayoutUse::kEither : LayoutUse::kNchwOnly;
  }

  std::optional<ops::Labels> valid_labels(Shapes bottoms) const override {
    return ops::Labels{nullptr, count_classes(bottoms), has_ignored_, ignored_};
  }

  /// `axis` and `ignore_label` are read from the two blocks, which may be the same.
  ScoringLayer(const Traits& traits, const Settings& with_axis, const Settings& with_ignore_label)
      : ScoringLayer(traits, with_axis,
                     with_ignore_label.has("ignore_label")
                         ? std::optional(with_ignore_label.integer("ignore_label"))
                         : std::nullopt) {}
  ScoringLayer(const Traits& traits, const Settings& with_axis, std::optional<Index> ignored)
      : Layer(traits),
        axis_(with_axis),
        has_ignored_(ignored.has_value()),
        ignored_(static_cast<float>(ignored.value_or(0))) {}

 protected:
  /// Also checks that there is a label for each position.
  Index count_classes(Shapes bottoms) const {
    const Index classes = bottoms[0][axis_.in(bottoms[0])];
    if (bottoms[1].count() * classes != bottoms[0].count()) {
      fail("scores of shape ", bottoms[0], " need ", bottoms[0].count() / classes,
           " labels, but the labels have shape ", bottoms[1]);
    }
    const auto is_map = [](const Shape& s) { return s.rank() == 4 && s[2] > 1 && s[3] > 1; };
    if (axis_.in(bottoms[0]) == 1 && is_map(bottoms[0]) && is_map(bottoms[1]) &&
        bottoms[1][1] == 1 && bottoms[0].slice(2, 4) != bottoms[1].slice(2, 4))
      fail("the scores are ", bottoms[0].slice(2, 4), " pixels, but the label maps ",
           bottoms[1].slice(2, 4));
    return classes;
  }

  AxisView view(const Call& call) const {
    return call.bottoms[0].around(axis_.in(call.bottoms[0].shape));
  }

  ops::Labels labels(const Call& call) const {
    return {call.bottoms[1].data(), view(call).size, has_ignored_, ignored_};
  }

  /// The labels, with a fault raised for the first that is out of range.
  ops::Labels checked_labels(const Call& call) const {
    return checked(call, call.bottoms[1], labels(call));
  }

  /// The product of the axes before the classes.
  Index outer_count(const Shape& scores) const { return scores.count(0, axis_.in(scores)); }

 private:
  AxisSetting axis_;
  bool has_ignored_;
  float ignored_;
};

}  // namespace caffe
