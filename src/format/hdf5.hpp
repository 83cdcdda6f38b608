// Datasets of numbers in HDF5 files. In a build without USE_HDF5, all of this fails, and says why.
#pragma once

#include <string>
#include <vector>

#include "caffe/array.hpp"

namespace caffe {

void require_hdf5();

class Hdf5Reader {
 public:
  explicit Hdf5Reader(std::string path);
  Hdf5Reader(const Hdf5Reader&) = delete;
  Hdf5Reader& operator=(const Hdf5Reader&) = delete;
  ~Hdf5Reader();

  /// The paths of all datasets, without the leading slash.
  const std::vector<std::string>& names() const { return names_; }
  Shape shape(const std::string& name) const;
  Array array(const std::string& name) const;
  Index integer(const std::string& name) const;
  std::string text(const std::string& name) const;
  std::string bytes(const std::string& name) const;

 private:
  std::string path_;
  std::int64_t file_ = -1;
  std::vector<std::string> names_;
};

/// Builds a file in memory, so that it can be written atomically. Groups are made as needed.
class Hdf5Writer {
 public:
  explicit Hdf5Writer(std::string path);
  Hdf5Writer(const Hdf5Writer&) = delete;
  Hdf5Writer& operator=(const Hdf5Writer&) = delete;
  ~Hdf5Writer();

  void add_group(const std::string& name);
  void add_array(const std::string& name, const Array& array);
  void add_integer(const std::string& name, Index value);
  void add_text(const std::string& name, const std::string& text);
  void add_bytes(const std::string& name, const std::string& bytes);
  /// Returns the file's checksum.
  std::uint32_t write();

 private:
  void add(const std::string& name, std::int64_t type, const Shape& shape, const void* values);
  void check(std::int64_t status) const;

  std::string path_;
  std::int64_t file_ = -1;
};

void write_hdf5(const std::string& path, const std::vector<std::string>& names,
                const std::vector<Array>& arrays);

}  // namespace caffe
