#include "format/hdf5.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>

#include "core/error.hpp"
#include "core/host_limits.hpp"
#include "format/files.hpp"

#ifdef CAFFE_USE_HDF5
#include <hdf5.h>
#include <hdf5_hl.h>

namespace caffe {
namespace {

struct DatasetInfo {
  Shape shape;
  H5T_class_t kind;
  std::size_t element_bytes;
};

DatasetInfo dataset_info(hid_t file, const std::string& path, const std::string& name,
                         const std::vector<std::string>& names) {
  int rank = 0;
  std::array<hsize_t, H5S_MAX_RANK> sizes{};
  DatasetInfo info{};
  if (H5LTget_dataset_ndims(file, name.c_str(), &rank) < 0 ||
      H5LTget_dataset_info(file, name.c_str(), sizes.data(), &info.kind, &info.element_bytes) < 0) {
    fail(path, " has no dataset ", quote(name), did_you_mean(name, names));
  }
  info.shape = SourceLocation{path}.with_context(
      [&] { return Shape(std::vector<Index>(sizes.begin(), sizes.begin() + rank)); });
  return info;
}

herr_t note_dataset(hid_t file, const char* name, const H5L_info_t* /*link*/, void* names) {
  if (int rank = 0; H5LTget_dataset_ndims(file, name, &rank) >= 0)
    static_cast<std::vector<std::string>*>(names)->emplace_back(name);
  return 0;
}

void check_read(herr_t status, const std::string& path, const std::string& name) {
  if (status < 0)
    fail(path, ": the dataset ", quote(name),
         " is damaged, or needs a filter that this HDF5 library lacks");
}

}  // namespace

// This also stops the library from printing its own stack trace with each error.
void require_hdf5() { H5Eset_auto(H5E_DEFAULT, nullptr, nullptr); }

Hdf5Reader::Hdf5Reader(std::string path) : path_(std::move(path)) {
  require_hdf5();
  if (!std::ifstream(path_)) fail_system("read", path_, errno);
  file_ = H5Fopen(path_.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  if (file_ < 0)
    fail(path_, " is incomplete (cut short), is being written, or is not an HDF5 file");
  H5Lvisit(file_, H5_INDEX_NAME, H5_ITER_INC, note_dataset, &names_);
}

Hdf5Reader::~Hdf5Reader() { H5Fclose(file_); }

Shape Hdf5Reader::shape(const std::string& name) const {
  const DatasetInfo info = dataset_info(file_, path_, name, names_);
  if (info.kind != H5T_FLOAT && info.kind != H5T_INTEGER)
    fail(path_, ": the dataset ", quote(name), " does not hold numbers");
  return info.shape;
}

Array Hdf5Reader::array(const std::string& name) const {
  Array array{shape(name)};
  if (array.shape.count() * sizeof(float) > free_host_memory()) {
    fail(path_, ": the dataset ", quote(name), " takes ",
         format_bytes(array.shape.count() * sizeof(float)), ", and ",
         format_bytes(free_host_memory()), " are free; split it over several files");
  }
  array.values.resize(array.shape.count());
  check_read(H5LTread_dataset_float(file_, name.c_str(), array.values.data()), path_, name);
  return array;
}

Index Hdf5Reader::integer(const std::string& name) const {
  if (shape(name).count() != 1) fail(path_, ": the dataset ", quote(name), " is not one number");
  int value = 0;
  check_read(H5LTread_dataset_int(file_, name.c_str(), &value), path_, name);
  return value;
}

std::string Hdf5Reader::text(const std::string& name) const {
  const DatasetInfo info = dataset_info(file_, path_, name, names_);
  if (info.kind != H5T_STRING || info.shape.count() != 1)
    fail(path_, ": the dataset ", quote(name), " is not a string");
  std::vector<char> characters(info.element_bytes + 1);
  check_read(H5LTread_dataset_string(file_, name.c_str(), characters.data()), path_, name);
  return characters.data();
}

std::string Hdf5Reader::bytes(const std::string& name) const {
  const Array values = array(name);
  std::string result(values.values.size(), '\0');
  std::ranges::transform(values.values, result.begin(),
                         [](float value) { return std::lrint(value); });
  return result;
}

Hdf5Writer::Hdf5Writer(std::string path) : path_(std::move(path)) {
  require_hdf5();
  const hid_t in_memory = H5Pcreate(H5P_FILE_ACCESS);
  H5Pset_fapl_core(in_memory, std::size_t{1} << 20, false);
  // HDF5 2's default format stamps each group with the time, and equal runs must write equal files.
  H5Pset_libver_bounds(in_memory, H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST);
  file_ = H5Fcreate((path_ + " (in memory)").c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, in_memory);
  H5Pclose(in_memory);
  check(file_);
}

Hdf5Writer::~Hdf5Writer() { H5Fclose(file_); }

void Hdf5Writer::check(std::int64_t status) const {
  if (status < 0) fail("cannot write ", path_, ": the HDF5 library could not build it in memory");
}

void Hdf5Writer::add_group(const std::string& name) {
  check(H5Gclose(H5Gcreate2(file_, name.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)));
}

void Hdf5Writer::add(const std::string& name, std::int64_t type, const Shape& shape,
                     const void* values) {
  const std::vector<hsize_t> sizes(shape.sizes().begin(), shape.sizes().end());
  const hid_t space = H5Screate_simple(shape.rank(), sizes.data(), nullptr);
  const hid_t link = H5Pcreate(H5P_LINK_CREATE);
  H5Pset_create_intermediate_group(link, 1);
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_obj_track_times(creation, false);  // so that equal runs write equal files
  const hid_t dataset = H5Dcreate2(file_, name.c_str(), type, space, link, creation, H5P_DEFAULT);
  const herr_t status = H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
  H5Dclose(dataset);
  H5Pclose(creation);
  H5Pclose(link);
  H5Sclose(space);
  check(status);
}

void Hdf5Writer::add_array(const std::string& name, const Array& array) {
  add(name, H5T_NATIVE_FLOAT, array.shape, array.values.data());
}

void Hdf5Writer::add_integer(const std::string& name, Index value) {
  const auto narrow = static_cast<int>(value);
  add(name, H5T_NATIVE_INT, {1}, &narrow);
}

void Hdf5Writer::add_text(const std::string& name, const std::string& text) {
  check(H5LTmake_dataset_string(file_, name.c_str(), text.c_str()));
}

void Hdf5Writer::add_bytes(const std::string& name, const std::string& bytes) {
  add(name, H5T_NATIVE_UCHAR, {std::ssize(bytes)}, bytes.data());
}

std::uint32_t Hdf5Writer::write() {
  check(H5Fflush(file_, H5F_SCOPE_GLOBAL));
  std::string image(std::max<ssize_t>(H5Fget_file_image(file_, nullptr, 0), 0), '\0');
  check(H5Fget_file_image(file_, image.data(), image.size()));
  write_file(path_, image);
  return checksum(image);
}

}  // namespace caffe

#else

namespace caffe {

void require_hdf5() {
  fail("this build cannot use HDF5 files; install libhdf5-dev, and build with USE_HDF5=1");
}

Hdf5Reader::Hdf5Reader(std::string path) : path_(std::move(path)) {
  SourceLocation{path_}.with_context(require_hdf5);
}
Hdf5Reader::~Hdf5Reader() = default;
Shape Hdf5Reader::shape(const std::string& /*name*/) const { return {}; }
Array Hdf5Reader::array(const std::string& /*name*/) const { return {}; }
Index Hdf5Reader::integer(const std::string& /*name*/) const { return 0; }
std::string Hdf5Reader::text(const std::string& /*name*/) const { return {}; }
std::string Hdf5Reader::bytes(const std::string& /*name*/) const { return {}; }

Hdf5Writer::Hdf5Writer(std::string path) : path_(std::move(path)) {
  SourceLocation{path_}.with_context(require_hdf5);
}
Hdf5Writer::~Hdf5Writer() = default;
void Hdf5Writer::add_group(const std::string& /*name*/) {}
void Hdf5Writer::add_array(const std::string& /*name*/, const Array& /*array*/) {}
void Hdf5Writer::add_integer(const std::string& /*name*/, Index /*value*/) {}
void Hdf5Writer::add_text(const std::string& /*name*/, const std::string& /*text*/) {}
void Hdf5Writer::add_bytes(const std::string& /*name*/, const std::string& /*bytes*/) {}
std::uint32_t Hdf5Writer::write() { return 0; }

}  // namespace caffe

#endif

void caffe::write_hdf5(const std::string& path, const std::vector<std::string>& names,
                       const std::vector<Array>& arrays) {
  Hdf5Writer file(path);
  for (std::size_t i = 0; i < names.size(); ++i) file.add_array(names[i], arrays[i]);
  file.write();
}
