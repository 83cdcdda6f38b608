#pragma once

#include "importer/draft.hpp"

namespace caffe::importer {

/// Joins pairs of layers that Caffe has one layer for, such as a convolution and its bias, where
/// nothing else reads the blob between them. Drops the masks that nothing reads.
void merge_layers(Draft& draft, const std::vector<Blob>& outputs);

}  // namespace caffe::importer
