#include "layers/detection/agreement.hpp"

#include <algorithm>

namespace caffe {
namespace {

// Nothing if there are several, which may belong to different heads.
std::optional<Settings> only_block(const NetDescription& net, std::string_view field) {
  const auto has_it = [&](const LayerSpec& layer) { return layer.settings.has(field); };
  if (std::ranges::count_if(net.layers, has_it) != 1) return std::nullopt;
  return std::ranges::find_if(net.layers, has_it)->settings.block(field);
}

// Compares a setting of `later` with the one that it must follow, which may have another name.
template <class Value>
void compare_setting(Value (Settings::*read)(std::string_view) const, const Settings& earlier,
                     const Settings& later, std::string_view field, std::string_view theirs = {}) {
  if (theirs.empty()) theirs = field;
  const Value wanted = (earlier.*read)(theirs);
  const Value found = (later.*read)(field);
  if (found == wanted) return;
  later.location(field).warn(std::boolalpha, field, " is ", found, ", but ", theirs, " is ", wanted,
                             " at ", earlier.location(theirs));
}

}  // namespace

void warn_if_detection_layers_disagree(const NetDescription& train, const NetDescription& test) {
  const std::optional<Settings> output = only_block(test, "detection_output_param");
  if (!output) return;
  if (const std::optional<Settings> loss = only_block(train, "multibox_loss_param")) {
    compare_setting(&Settings::text, *loss, *output, "code_type");
    compare_setting(&Settings::flag, *loss, *output, "variance_encoded_in_target",
                    "encode_variance_in_target");
    compare_setting(&Settings::integer, *loss, *output, "background_label_id");
  }
  if (const std::optional<Settings> metric = only_block(test, "detection_evaluate_param"))
    compare_setting(&Settings::integer, *output, *metric, "num_classes");
}

}  // namespace caffe
