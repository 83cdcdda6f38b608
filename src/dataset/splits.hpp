// Which images are for training, for validation and for a final test.
#pragma once

#include "dataset/dataset.hpp"

namespace caffe {

/// If no folder names a split, reads them from lists such as train.txt, and leaves out the images
/// that are in none. Any item that still has no split is for training.
void settle_splits(Dataset& data);

/// If there is no validation split, takes a fifth of the training images of each class for one, and
/// returns true. The choice depends only on their names.
bool ensure_validation(Dataset& data);

}  // namespace caffe
