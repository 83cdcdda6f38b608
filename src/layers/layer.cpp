#include "layers/layer.hpp"

#include <glog/logging.h>

namespace caffe {

Index LayerSetup::shard_size(Index batch_size) const {
  const Index part = divide_up(batch_size, shard.ranks);
  if (part * shard.ranks != batch_size)
    spec.location().warn("batch_size ", batch_size, " is raised to ", part * shard.ranks,
                         ", a multiple of the ", shard.ranks, " ranks");
  LOG_IF(INFO, shard.ranks > 1) << spec.location() << ": each of the " << shard.ranks
                                << " ranks gets " << part << " of the " << part * shard.ranks
                                << " samples of a batch";
  return part;
}

}  // namespace caffe
