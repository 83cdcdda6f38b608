// Reading the value of any flag, with errors that name it.
#pragma once

#include <string_view>

#include "caffe/array.hpp"
#include "cli/command.hpp"

namespace caffe::cli {

std::string required(const std::string& value, std::string_view flag, std::string_view what);
bool is_set(const char* flag);
/// Warns that those of the flags that are set have no effect `where`, as in "with one rank".
void warn_if_set(const Arguments& flags, std::string_view where);
double within(std::string_view flag, double value, double low, double high);
/// The position of a flag's value among `choices`, which must hold it.
std::size_t choice(std::string_view flag, const std::string& value, const Arguments& choices);
/// Parses comma-separated numbers.
std::vector<double> numbers(const std::string& value, std::string_view flag);
/// Parses a shape from comma-separated sizes.
Shape shape_of(const std::string& value, std::string_view flag);

}  // namespace caffe::cli
