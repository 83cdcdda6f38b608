// Rewriting files in today's syntax. Each returns false, and writes the file as it is, if it needs
// no change.
#pragma once

#include <string>

namespace caffe {

bool upgrade_net_text(const std::string& from, const std::string& to);
bool upgrade_net_binary(const std::string& from, const std::string& to);
bool upgrade_solver_text(const std::string& from, const std::string& to);

}  // namespace caffe
