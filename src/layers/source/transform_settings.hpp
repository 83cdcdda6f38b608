// Reads the blocks that describe transforms, and writes those that a deploy net carries.
#pragma once

#include "data/transform_config.hpp"
#include "format/settings.hpp"

namespace caffe {

/// Each of these reads its part of a `transform_param`, and gives nothing if that is absent.
std::optional<Distortion> read_distort_param(const Settings& transform);
std::optional<Expansion> read_expand_param(const Settings& transform);
std::optional<Resizing> read_resize_param(const Settings& transform);
/// Salt and pepper is the random part.
std::optional<Noise> read_noise_param(const Settings& transform, bool with_random_part = true);
std::optional<Rotation> read_rotation(const Settings& transform);
std::optional<RandomResize> read_random_resize(const Settings& transform, bool only_width);
EmitRule read_emit_constraint(const Settings& transform);

std::vector<WindowSampler> read_batch_samplers(const Settings& annotated_data);

/// These give a block as prototxt, without anything random.
std::string print_resize_param(const Resizing& resizing);
std::string print_noise_param(const Noise& noise);

}  // namespace caffe
