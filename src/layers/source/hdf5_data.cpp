#include "data/label_histogram.hpp"
#include "data/list_file.hpp"
#include "format/hdf5.hpp"
#include "layers/source/array_layer.hpp"

namespace caffe {

/// Each top is a batch of rows of the dataset of its name, from the HDF5 files that `source` lists.
/// One file is in memory at a time, so `shuffle` reorders the files, and the rows within each.
class Hdf5DataLayer final : public ArrayLayer {
 public:
  explicit Hdf5DataLayer(const LayerSetup& setup)
      : ArrayLayer({1, Arity::kAny}),
        names_(setup.spec.tops),
        random_(setup.random),
        shard_(setup.shard) {
    require_hdf5();
    const Settings settings = setup.block("hdf5_data_param");
    if (setup.spec.settings.has("transform_param"))
      setup.spec.settings.location("transform_param").fail("HDF5Data does not transform its data");
    batch_size_ = setup.shard_size(settings.at_least("batch_size", 1));
    shuffle_ = settings.flag("shuffle");
    if (!names_.empty())
      settings.location("source").with_context(
          [&] { scan_dataset(settings.required_text("source"), setup.problems); });
  }

  std::optional<Index> sample_count() const override { return rows_; }
  const LabelHistogram* label_histogram() const override {
    return label_histogram_ ? &*label_histogram_ : nullptr;
  }

  void read_in_epochs() override { in_epochs_ = true; }

  void fetch(Index pass) override {
    const Index number = shard_.global_index(pass);
    const Index first =
        (in_epochs_ ? number % divide_up(rows_, batch_size_) : number) * batch_size_;
    const Index count = in_epochs_ ? min(batch_size_, rows_ - first) : batch_size_;
    if (in_epochs_) set_batch_shapes(batch_shapes(files_[0], count));
    for (Index item = 0; item < count; ++item) {
      const Index position = first + item;
      if (position < file_begin_ || position >= file_begin_ + std::ssize(row_order_))
        load(position);
      for (std::size_t top = 0; top < arrays_.size(); ++top)
        copy_row(top, arrays_[top].values.data(), row_order_[position - file_begin_], item);
    }
  }

 private:
  struct File {
    std::string path;
    Index rows;
    std::vector<Shape> shapes;
  };

  void scan_dataset(const std::string& list, Problems* problems) {
    if (problems != nullptr) label_histogram_.emplace();
    const ImageList files = ImageList::read_words(list);
    for (Index i = 0; i < files.size(); ++i) tolerate(problems, [&] { add_file(files.path(i)); });
    if (rows_ == 0) fail(list, " lists no file with any rows");
    set_batch_shapes(batch_shapes(files_[0]));
  }

  std::vector<Shape> batch_shapes(const File& file, std::optional<Index> rows = {}) const {
    std::vector<Shape> shapes = file.shapes;
    for (Shape& shape : shapes) shape = shape.with(0, rows.value_or(batch_size_));
    return shapes;
  }

  void add_file(const std::string& path) {
    const Hdf5Reader reader(path);
    File file{path};
    for (const std::string& name : names_) {
      const Shape& shape = file.shapes.emplace_back(reader.shape(name));
      if (shape.rank() == 0) fail(path, ": the dataset ", quote(name), " has no rows");
      if (shape[0] != file.shapes[0][0])
        fail("the datasets of ", path, " differ in their rows: ", join(file.shapes, ", "));
    }
    file.rows = file.shapes[0][0];
    if (!files_.empty() && batch_shapes(file) != batch_shapes(files_[0])) {
      fail(path, " gives batches of ", join(batch_shapes(file), ", "), ", but ", files_[0].path,
           " gives ", join(batch_shapes(files_[0]), ", "));
    }
    if (label_histogram_) count_labels(file);
    rows_ += file.rows;
    files_.push_back(std::move(file));
  }

  // If the second dataset has fractional values, it is a regression target, and has no classes.
  void count_labels(const File& file) {
    read_arrays(file);
    if (!std::ranges::all_of(arrays_, all_finite)) fail(file.path, " holds NaN or infinite values");
    const bool classes =
        arrays_.size() > 1 && std::ranges::all_of(arrays_[1].values, [](float value) {
          return value == std::floor(value);
        });
    const Index width = classes && file.rows > 0 ? arrays_[1].shape.count() / file.rows : 0;
    for (Index row = 0; row < file.rows; ++row) {
      LabelHistogram::Counts counts;
      for (Index i = 0; i < width; ++i) ++counts[arrays_[1].values[row * width + i]];
      label_histogram_->add(counts, [&] { return concat(file.path, " (row ", row, ")"); });
    }
  }

  std::vector<Index> order(Index count, Random random) const {
    return shuffle_ ? random.permutation(count) : counting(0, count);
  }

  void read_arrays(const File& file) {
    loaded_ = -1;
    arrays_.clear();
    const Hdf5Reader reader(file.path);
    for (const std::string& name : names_) arrays_.push_back(reader.array(name));
    if (!std::ranges::equal(arrays_, file.shapes, {}, &Array::shape))
      fail(file.path, " has changed since the run began");
  }

  void load(Index position) {
    const Random epoch = random_.derive(position / rows_);
    Index begin = position - position % rows_;
    for (const Index i : order(std::ssize(files_), epoch)) {
      const File& file = files_[i];
      if (position >= begin + file.rows) {
        begin += file.rows;
        continue;
      }
      if (i != loaded_) read_arrays(file);
      loaded_ = i;
      row_order_ = order(file.rows, epoch.derive(i));
      file_begin_ = begin;
      return;
    }
  }

  std::vector<std::string> names_;
  Random random_;
  Shard shard_;
  Index batch_size_, rows_ = 0;
  bool shuffle_, in_epochs_ = false;
  std::vector<File> files_;
  std::optional<LabelHistogram> label_histogram_;

  Index loaded_ = -1, file_begin_ = 0;
  std::vector<Array> arrays_;
  std::vector<Index> row_order_;
};

template LayerPointer create<Hdf5DataLayer>(const LayerSetup&);

}  // namespace caffe
