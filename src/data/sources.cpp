#include "data/sources.hpp"

#include <algorithm>
#include <utility>

#include "core/error.hpp"
#include "data/database.hpp"
#include "data/entries.hpp"
#include "data/in_order.hpp"
#include "data/record_image.hpp"
#include "data/sample.hpp"
#include "format/annotated_record.hpp"

namespace caffe {
namespace {

template <class Collection>
StoredSample pair_up(const Collection& images, const Collection& labels, Index i,
                     StoredSample sample) {
  if (sample.image.size() != sample.label_map.size()) {
    fail("the image ", images.describe(i), " is ", size_text(sample.image.size()),
         ", but its label map ", labels.describe(i), " is ", size_text(sample.label_map.size()));
  }
  return sample;
}

// Names that are the same on both sides, but in another order, were most likely meant to be paired.
template <class Collection, class Name>
void warn_if_reordered(const Collection& images, const Collection& labels, Problems* problems,
                       const Name& name) {
  const auto stems = [&](const Collection& all) {
    std::vector<std::string_view> found;
    for (Index i = 0; i < all.size(); ++i) {
      std::string_view stem = name(all, i);
      stem.remove_prefix(stem.find_last_of("/\\") + 1);
      found.push_back(stem.substr(0, stem.rfind('.')));
    }
    return found;
  };
  std::vector<std::string_view> a = stems(images);
  std::vector<std::string_view> b = stems(labels);
  const Index first = std::ranges::mismatch(a, b).in1 - a.begin();
  if (first == images.size()) return;
  std::ranges::sort(a);
  std::ranges::sort(b);
  if (a != b) return;
  suspect(problems, concat(images.describe(first), " is paired with ", labels.describe(first),
                           "; both have the same names, but in different orders"));
}

class ListSource : public Source {
 public:
  ListSource(ImageList images, Pixels pixels) : images_(std::move(images)), pixels_(pixels) {
    for (const ImageList::Entry& entry : images_.entries)
      longest_ = max(longest_, std::ssize(entry.sequence));
  }

  Index size() const override { return images_.size(); }
  std::string describe(Index i) const override { return images_.describe(i); }
  StoredSample open(Index i) const override {
    return {open_entry(images_, i, pixels_).image, {}, images_.entries[i].label};
  }
  std::span<const int> listed_labels(Index i) const override {
    const ImageList::Entry& entry = images_.entries[i];
    return longest_ > 0 ? entry.sequence : std::span(&entry.label, 1);
  }
  Index longest_sequence() const override { return longest_; }

 private:
  ImageList images_;
  Pixels pixels_;
  Index longest_ = 0;
};

class UniformMapSource final : public ListSource {
 public:
  using ListSource::ListSource;

  StoredSample open(Index i) const override {
    StoredSample sample = ListSource::open(i);
    const auto fill = [label = sample.label](const cv::Rect& part) {
      return cv::Mat(part.size(), std::in_range<uchar>(label) ? CV_8U : CV_32F, cv::Scalar(label));
    };
    sample.label_map = {sample.image.size(), fill, LazyImage::Cost::kCopy};
    return sample;
  }
};

class ListPairSource final : public Source {
 public:
  ListPairSource(ImageList images, ImageList labels, Pixels pixels, Problems* problems)
      : images_(std::move(images)), labels_(std::move(labels)), pixels_(pixels) {
    if (images_.size() != labels_.size()) {
      fail(images_.file, " lists ", images_.size(), " images, but ", labels_.file, " lists ",
           labels_.size(), " label maps");
    }
    warn_if_reordered(images_, labels_, problems, [](const ImageList& list, Index i) {
      return std::string_view(list.entries[i].name);
    });
  }

  Index size() const override { return images_.size(); }
  std::string describe(Index i) const override {
    return images_.describe(i) + " with " + labels_.describe(i);
  }
  StoredSample open(Index i) const override {
    const Opened image = open_entry(images_, i, pixels_);
    if (image.rotated) {
      warn_once(images_, i,
                "is turned upright by its EXIF rotation; check that its label map was drawn "
                "on the upright image");
    }
    return pair_up(images_, labels_, i,
                   {image.image, open_entry(labels_, i, Pixels::kLabels).image});
  }

 private:
  ImageList images_, labels_;
  Pixels pixels_;
};

// An annotated record keeps its file's bytes, even those of a grey picture among colour ones, and
// states the channels that they are meant to give.
Pixels as_stated(const RecordView& record, Pixels pixels) {
  if (pixels != Pixels::kAsStored) return pixels;
  if (record.channels == 1) return Pixels::kGrey;
  return record.channels == 3 ? Pixels::kColour : pixels;
}

// With `raw_as_stored`, only an encoded record is held to `pixels`.
StoredSample read_record(const Database& database, Index i, Pixels pixels,
                         bool raw_as_stored = false) {
  struct Parsed {
    std::string_view value;
    Opened opened;
    int label;
    std::optional<Objects> objects;
  };
  const auto parse = [=](std::string_view value) {
    auto [record, objects] = parse_annotated_record(value);
    const Pixels decoded = is_annotated_record(value) ? as_stated(record, pixels) : pixels;
    return Parsed{value,
                  record.encoded ? open_image(record.bytes, decoded)
                                 : Opened{lazy_record_image(
                                       record, raw_as_stored ? Pixels::kAsStored : pixels)},
                  record.label.value_or(0), std::move(objects)};
  };
  const auto first =
      std::make_shared<const Parsed>(naming(database, i, [&] { return database.read(i, parse); }));
  warn_once(database, i, first->opened.caveat);
  // The pixels are read later, and a writer may have moved the record by then.
  const auto read = [&database, i, parse, first](const cv::Rect& part) {
    return database.read(i, [&](std::string_view value) {
      if (value.begin() == first->value.begin() && value.end() == first->value.end())
        return first->opened.image.read(part);
      return parse(value).opened.image.read(part);
    });
  };
  const LazyImage& image = first->opened.image;
  return {{image.size(), read, image.cost()}, {}, first->label, first->objects};
}

class DatabaseSource final : public Source {
 public:
  DatabaseSource(const std::string& path, Pixels pixels) : database_(path), pixels_(pixels) {}

  Index size() const override { return database_.size(); }
  std::string describe(Index i) const override { return database_.describe(i); }
  StoredSample open(Index i) const override { return read_record(database_, i, pixels_, true); }

  bool has_objects() const {
    const auto has = [](std::string_view value) {
      return is_annotated_record(value) && parse_annotated_record(value).objects;
    };
    return naming(database_, 0, [&] { return database_.read(0, has); });
  }

 private:
  Database database_;
  Pixels pixels_;
};

class DatabasePairSource final : public Source {
 public:
  DatabasePairSource(const std::string& images, const std::string& labels, Pixels pixels,
                     Problems* problems)
      : images_(images), labels_(labels), pixels_(pixels) {
    if (images_.size() != labels_.size()) {
      fail(images, " holds ", images_.size(), " images, but ", labels, " holds ", labels_.size(),
           " label maps");
    }
    warn_if_reordered(images_, labels_, problems, [](const Database& database, Index i) {
      return database.key(i).substr(database.key(i).find('_') +
                                    1);  // skip convert_imageset's index
    });
  }

  Index size() const override { return images_.size(); }
  std::string describe(Index i) const override {
    return images_.describe(i) + " with " + labels_.describe(i);
  }
  StoredSample open(Index i) const override {
    return pair_up(
        images_, labels_, i,
        {read_record(images_, i, pixels_).image, read_record(labels_, i, Pixels::kLabels).image});
  }

 private:
  Database images_, labels_;
  Pixels pixels_;
};

class Selection final : public Source {
 public:
  Selection(SourcePointer whole, std::vector<Index> kept)
      : whole_(std::move(whole)), kept_(std::move(kept)) {}

  Index size() const override { return std::ssize(kept_); }
  std::string describe(Index i) const override { return whole_->describe(kept_[i]); }
  StoredSample open(Index i) const override { return whole_->open(kept_[i]); }
  std::span<const int> listed_labels(Index i) const override {
    return whole_->listed_labels(kept_[i]);
  }
  Index longest_sequence() const override { return whole_->longest_sequence(); }

 private:
  SourcePointer whole_;
  std::vector<Index> kept_;
};

}  // namespace

Sample Source::load(Index i) const {
  const StoredSample sample = open(i);
  return naming(*this, i, [&] { return sample.read(); });
}

SourcePointer open_list(ImageList images, Pixels pixels) {
  return std::make_shared<ListSource>(std::move(images), pixels);
}

SourcePointer open_list_pair(ImageList images, ImageList labels, Pixels pixels,
                             Problems* problems) {
  return std::make_shared<ListPairSource>(std::move(images), std::move(labels), pixels, problems);
}

SourcePointer open_list_with_uniform_maps(ImageList images, Pixels pixels) {
  return std::make_shared<UniformMapSource>(std::move(images), pixels);
}

SourcePointer open_database(const std::string& path, Pixels pixels) {
  return std::make_shared<DatabaseSource>(path, pixels);
}

SourcePointer open_labelled_database(const std::string& path, Pixels pixels) {
  auto source = std::make_shared<DatabaseSource>(path, pixels);
  if (source->has_objects())
    fail(path, " has boxes instead of class labels; read it with an AnnotatedData layer");
  return source;
}

SourcePointer open_database_pair(const std::string& images, const std::string& labels,
                                 Pixels pixels, Problems* problems) {
  return std::make_shared<DatabasePairSource>(images, labels, pixels, problems);
}

SourcePointer selection(SourcePointer source, std::vector<Index> kept) {
  return std::make_shared<Selection>(std::move(source), std::move(kept));
}

SourcePointer without_unreadable(SourcePointer source, int threads) {
  std::vector<Index> kept;
  const auto readable = [&](Index i) { return !source->load(i).image.empty(); };
  in_order(source->size(), threads, OnError::kSkip, readable,
           [&](Index i, bool /*readable*/) { kept.push_back(i); });
  return selection(std::move(source), std::move(kept));
}

}  // namespace caffe
