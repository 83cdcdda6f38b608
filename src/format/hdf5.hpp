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

 private:
  std::string path_;
  std::int64_t file_ = -1;
  std::vector<std::string> names_;
};

void write_hdf5(const std::string& path, const std::vector<std::string>& names,
                const std::vector<Array>& arrays);

}  // namespace caffe
