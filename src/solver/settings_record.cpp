#include "solver/settings_record.hpp"

#include <glog/logging.h>

#include <array>

namespace caffe {

std::string settings_record(const Settings& solver) {
  std::string record;
  for (const std::string& field : solver.fields()) {
    if (!field.ends_with("_param")) record += solver.print(field) + '\n';
  }
  return record;
}

void log_changed_settings(const Checkpoint& state, const Settings& solver) {
  if (state.solver.empty()) return;
  const std::array records{state.solver, settings_record(solver)};
  std::map<std::string, std::array<std::string, 2>> by_field;
  for (const int side : {0, 1}) {
    for (const std::string& line : split(records[side], '\n'))
      by_field[line.substr(0, line.find_first_of(": "))][side] = line;
  }
  for (const auto& [field, lines] : by_field) {
    const auto& [before, now] = lines;
    LOG_IF(INFO, before != now) << "The solver has changed since the snapshot: "
                                << (before.empty() ? "no " + field : before) << " -> "
                                << (now.empty() ? "no " + field : now);
  }
}

}  // namespace caffe
