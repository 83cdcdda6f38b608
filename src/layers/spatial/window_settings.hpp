#pragma once

#include <array>

#include "format/settings.hpp"

namespace caffe {

/// A setting for rows and for columns.
using SizePair = std::array<Index, 2>;

/// Reads `<stem>_h` and `<stem>_w`, or else `values`, which the caller took from the field `both`.
/// With neither it gives `otherwise`. Each size must be at least `minimum`.
SizePair read_size_pair(const Settings& settings, const std::string& stem, std::string_view both,
                        const std::vector<Index>& values, Index minimum, Index otherwise);
/// Like the above, for a field `both` that is not repeated.
SizePair read_size_pair(const Settings& settings, const std::string& stem, std::string_view both,
                        Index minimum, Index otherwise);

}  // namespace caffe
