#include <glog/logging.h>

#include "cli/flags.hpp"
#include "runtime/gpu.hpp"

namespace caffe::cli {
namespace {

void query_devices(const Arguments& /*none*/) {
  const std::vector<int> ids = gpus(is_set("gpu") ? FLAGS_gpu : "all");
  LOG(INFO) << "Querying GPUs " << join(ids, ",");
  for (const int id : ids) {
    for (const std::string& line : describe_gpu(id)) LOG(INFO) << line;
  }
}

}  // namespace

Command device_query_command() {
  return {"device_query", "Describe the GPUs", "[-gpu 0,1|all]", "-gpu 0", {"gpu"}, 0, 0,
          query_devices};
}

}  // namespace caffe::cli
