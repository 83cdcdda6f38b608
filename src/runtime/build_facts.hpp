#pragma once

#include <map>
#include <string>

namespace caffe {

/// The release, commit, build options, library versions and the processor.
std::map<std::string, std::string> build_facts();

}  // namespace caffe
