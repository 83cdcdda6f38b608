#pragma once

#include "format/net_description.hpp"

namespace caffe {

/// Inserts a Split layer, named as Caffe does, after each top that has several readers. The engine
/// needs none, but scripts know those names, and each reader then has a gradient of its own.
NetDescription with_splits(NetDescription net);

}  // namespace caffe
