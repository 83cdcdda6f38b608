#include "layers/layer.hpp"

#include <glog/logging.h>

namespace caffe {

Index LayerSetup::part_of(Index batch_size) const {
  const Index part = divide_up(batch_size, share.ranks);
  if (part * share.ranks != batch_size)
    spec.place().warn("batch_size ", batch_size, " is raised to ", part * share.ranks,
                      ", a multiple of the ", share.ranks, " ranks");
  LOG_IF(INFO, share.ranks > 1) << spec.place() << ": each of the " << share.ranks << " ranks gets "
                                << part << " of the " << part * share.ranks
                                << " samples of a batch";
  return part;
}

}  // namespace caffe
