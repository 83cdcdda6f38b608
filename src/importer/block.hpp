#pragma once

#include <string>
#include <vector>

#include "core/text.hpp"

namespace caffe::importer {

/// A block of a layer's settings, built field by field: `Block("relu_param")("negative_slope", a)`.
class Block {
 public:
  Block() = default;
  explicit Block(std::string name) : name_(std::move(name)) {}

  /// A string is written as it is, without quotes. A list repeats the field.
  template <class T>
  Block& operator()(std::string_view field, const T& value) {
    fields_.push_back(concat(field, ": ", print(value)));
    return *this;
  }
  template <class T>
  Block& operator()(std::string_view field, const std::vector<T>& values) {
    for (const T& value : values) (*this)(field, value);
    return *this;
  }
  /// Leaves the field out if it has its default.
  template <class T>
  Block& operator()(std::string_view field, const T& value, const std::type_identity_t<T>& usual) {
    return value == usual ? *this : (*this)(field, value);
  }
  Block& operator()(const Block& inner) {
    fields_.push_back(concat(inner.name_, " { ", inner.fields(), '}'));
    return *this;
  }

  void erase(std::string_view field) {
    std::erase_if(fields_,
                  [&](const std::string& set) { return set.starts_with(concat(field, ':')); });
  }

  std::string fields() const { return fields_.empty() ? "" : join(fields_, " ") + ' '; }
  /// One line of prototxt, or nothing if no field is set.
  std::string text() const { return fields_.empty() ? "" : concat(name_, " { ", fields(), '}'); }

 private:
  static std::string print(float value) { return exactly(value); }
  static std::string print(double value) { return exactly(static_cast<float>(value)); }
  static std::string print(const auto& value) { return concat(std::boolalpha, value); }

  std::string name_;
  std::vector<std::string> fields_;
};

}  // namespace caffe::importer
