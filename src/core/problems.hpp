#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "core/error.hpp"

namespace caffe {

/// Errors that are gathered to be reported together, each once.
class Problems {
 public:
  void add(const std::string& message) {
    if (seen_.insert(message).second) messages_.push_back(message);
  }
  const std::vector<std::string>& messages() const { return messages_; }

 private:
  std::vector<std::string> messages_;
  std::unordered_set<std::string> seen_;
};

/// For what is almost surely a mistake, but does not stop a run: a problem if those are being
/// gathered, and otherwise a warning.
void suspect(Problems* problems, const std::string& message);

/// Runs `work`, and says whether it succeeded. Its error goes to `problems`, or is thrown if that
/// is null.
template <class Work>
bool tolerate(Problems* problems, const Work& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    if (problems == nullptr) throw;
    problems->add(error.what());
    return false;
  }
}

}  // namespace caffe
