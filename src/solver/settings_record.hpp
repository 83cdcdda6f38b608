// A solver state records the solver's settings, so that a resumed run can say what has changed.
#pragma once

#include "format/stored.hpp"

namespace caffe {

/// A line of prototxt for each field, except blocks such as an inline net.
std::string settings_record(const Settings& solver);

void log_changed_settings(const Checkpoint& state, const Settings& solver);

}  // namespace caffe
