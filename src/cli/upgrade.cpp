#include "format/upgrade.hpp"

#include <glog/logging.h>

#include "cli/command.hpp"

namespace caffe::cli {
namespace {

template <bool (*kUpgrade)(const std::string&, const std::string&)>
void upgrade(const Arguments& paths) {
  if (kUpgrade(paths[0], paths[1])) {
    LOG(INFO) << "Wrote the upgraded file to " << paths[1];
  } else {
    LOG(INFO) << paths[0] << " needs no upgrade; copied it to " << paths[1];
  }
}

}  // namespace

Command upgrade_net_proto_text_command() {
  return {"upgrade_net_proto_text",
          "Upgrade an old net prototxt to the current syntax",
          "IN OUT",
          "deploy.prototxt new.prototxt",
          {},
          2,
          2,
          upgrade<upgrade_net_text>};
}

Command upgrade_net_proto_binary_command() {
  return {"upgrade_net_proto_binary",
          "Upgrade an old caffemodel to the current format",
          "IN OUT",
          "net.caffemodel new.caffemodel",
          {},
          2,
          2,
          upgrade<upgrade_net_binary>};
}

Command upgrade_solver_proto_text_command() {
  return {"upgrade_solver_proto_text",
          "Upgrade an old solver prototxt to the current syntax",
          "IN OUT",
          "solver.prototxt new.prototxt",
          {},
          2,
          2,
          upgrade<upgrade_solver_text>};
}

}  // namespace caffe::cli
