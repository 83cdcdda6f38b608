#pragma once

#include "data/sources.hpp"

namespace caffe {

/// Evens out a detector's records, raw ones too, so that they can share a batch. Grey and colour
/// images become what `pixels` says; for kAsStored, colour, unless the first few are all grey.
/// With `all_have_objects`, a record with no annotation type is an image without objects.
SourcePointer uniform(SourcePointer source, Pixels pixels, bool all_have_objects);

}  // namespace caffe
