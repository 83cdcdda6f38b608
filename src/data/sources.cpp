#include "data/sources.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "core/error.hpp"
#include "data/database.hpp"
#include "data/in_order.hpp"
#include "data/record_image.hpp"
#include "data/sample.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

// Adds the sample's name to errors. The name is built only if there is an error.
template <class Collection, class Work>
auto naming(const Collection& collection, Index i, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(collection.describe(i), ": ", error.what());
  }
}

// Each list or database gets each warning once, however many layers read it.
template <class Collection>
void warn_once(const Collection& collection, Index i, std::string_view caveat) {
  if (caveat.empty()) return;
  static std::mutex mutex;
  static std::set<std::pair<std::string, std::string_view>> said;
  const std::lock_guard lock(mutex);
  LOG_IF(WARNING, said.emplace(collection.describe(0), caveat).second)
      << collection.describe(i) << ' ' << caveat;
}

Opened open_entry(const ImageList& list, Index i, Pixels pixels) {
  Opened opened = naming(list, i, [&] {
    const auto file = std::make_shared<const std::string>(read_file(list.path(i)));
    return open_image(*file, pixels, file);
  });
  warn_once(list, i, opened.caveat);
  return opened;
}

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

class ListSource final : public Source {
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

// With `raw_as_stored`, only an encoded record is held to `pixels`.
StoredSample read_record(const Database& database, Index i, Pixels pixels,
                         bool raw_as_stored = false) {
  struct Parsed {
    std::string_view value;
    Opened opened;
    int label;
  };
  const auto parse = [=](std::string_view value) {
    const RecordView record = parse_record(value);
    return Parsed{value,
                  record.encoded ? open_image(record.bytes, pixels)
                                 : Opened{lazy_record_image(
                                       record, raw_as_stored ? Pixels::kAsStored : pixels)},
                  record.label.value_or(0)};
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
  return {{image.size(), read, image.cost()}, {}, first->label};
}

class DatabaseSource final : public Source {
 public:
  DatabaseSource(const std::string& path, Pixels pixels) : database_(path), pixels_(pixels) {}

  Index size() const override { return database_.size(); }
  std::string describe(Index i) const override { return database_.describe(i); }
  StoredSample open(Index i) const override { return read_record(database_, i, pixels_, true); }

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

SourcePointer open_database(const std::string& path, Pixels pixels) {
  return std::make_shared<DatabaseSource>(path, pixels);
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
