#include "format/upgrade.hpp"

#include <algorithm>
#include <array>

#include "caffe.pb.h"
#include "format/files.hpp"
#include "format/hdf5_snapshots.hpp"
#include "format/prototxt.hpp"
#include "format/stored.hpp"

namespace caffe {
namespace {

bool upgrade_solver_type(google::protobuf::Message& file, const std::string& path) {
  auto* solver = dynamic_cast<SolverParameter*>(&file);
  if (solver == nullptr || !solver->has_solver_type()) return false;
  if (solver->has_type()) SourceLocation{path}.fail("give type or solver_type, but not both");
  if (solver->solver_type() == SolverParameter::SAG)
    SourceLocation{path}.fail("the solver_type SAG is not supported");
  solver->set_type(std::array{"SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam"}.at(
      solver->solver_type()));
  solver->clear_solver_type();
  return true;
}

bool upgrade_text(const std::string& from, const std::string& to, std::string_view message) {
  std::string text = read_text_file(from);
  const Prototxt parsed = parse_prototxt(text, message, from);
  const bool changed = upgrade_solver_type(*parsed.message, from) ||
                       std::ranges::any_of(parsed.origins, [](const auto& layer) {
                         return layer.second.field != "layer";
                       });
  if (changed) text = print_prototxt(*parsed.message);
  write_file(to, text);
  return changed;
}

}  // namespace

bool upgrade_net_text(const std::string& from, const std::string& to) {
  return upgrade_text(from, to, "NetParameter");
}
bool upgrade_solver_text(const std::string& from, const std::string& to) {
  return upgrade_text(from, to, "SolverParameter");
}

bool upgrade_net_binary(const std::string& from, const std::string& to) {
  read_caffemodel(from);  // for its messages about files of other kinds
  const std::string bytes = read_file(from, kAnySize);
  // Only the forks' files may fail to parse, since their field numbers clash. They need no upgrade.
  NetParameter net;
  const bool old = !is_hdf5(from) && net.ParseFromString(bytes) &&
                   (net.layers_size() > 0 || net.input_size() > 0);
  if (net.input_shape_size() + net.input_dim_size() == 0) net.clear_input();
  if (old) upgrade_nets(net, [&](const WrittenAs& /*origin*/) { return SourceLocation{from}; });
  write_file(to, old ? net.SerializeAsString() : bytes);
  return old;
}

}  // namespace caffe
