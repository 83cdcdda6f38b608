#include "dataset/pairing.hpp"

#include <algorithm>
#include <set>

#include "data/image_file.hpp"
#include "dataset/names.hpp"

namespace caffe {
namespace {

constexpr std::string_view kNameSeparators = "_-. ";
constexpr int kLongestSuffix = 3;  // in parts, as "_gtFine_labelIds" has two

// Nothing if the name's last part does not start with a letter: a number is no suffix.
std::optional<std::string> without_suffix(const std::string& name) {
  const std::size_t gap = name.find_last_of(kNameSeparators);
  if (gap == std::string::npos || std::isalpha(static_cast<unsigned char>(name[gap + 1])) == 0)
    return std::nullopt;
  return name.substr(0, gap);
}

std::string without_role(const std::string& name) {
  const std::vector<std::string> words = words_of(name);
  std::string rest = lower_case(name);
  if (!words.empty() && content_named(words[0]) && rest.starts_with(words[0])) {
    rest.erase(0, words[0].size());
  } else if (!words.empty() && content_named(words.back()) && rest.ends_with(words.back())) {
    rest.resize(rest.size() - words.back().size());
  }
  return std::string(trim(rest, kNameSeparators));
}

// The file's split, and the folders that say neither that nor what they hold.
std::string place_of(const std::string& path) {
  const std::optional<Split> split = split_by_folder(path);
  std::string place = split ? kSplitNames[static_cast<int>(*split)] : "";
  for (const std::string& folder : folders_of(path)) {
    if (!content_named(folder) && !split_named(folder)) place += '/' + lower_case(folder);
  }
  return place;
}

// The forms of a file's name, the most exact first.
std::vector<std::string> names_of(const std::string& path, int suffix_parts) {
  std::vector<std::string> names;
  std::optional<std::string> stem = stem_of(path);
  for (int part = 0; stem && part <= suffix_parts; ++part, stem = without_suffix(*stem))
    names.push_back(lower_case(*stem));
  for (std::size_t i = 0, count = names.size(); i < count; ++i)
    names.push_back(without_role(names[i]));
  return names;
}

class ImageIndex {
 public:
  struct Match {
    const std::string* image = nullptr;
    bool is_in_same_place = false;
  };

  explicit ImageIndex(const std::vector<std::string>& images) {
    // As Cityscapes' all end in "_leftImg8bit".
    std::set<std::string> suffixes;
    for (const std::string& image : images) {
      const std::string stem = stem_of(image);
      const std::string suffix = stem.substr(without_suffix(stem).value_or(stem).size());
      suffixes.insert(split_named(suffix) ? "split" : suffix);
    }
    for (const std::string& image : images) {
      const std::vector<std::string> names = names_of(image, suffixes.size() == 1 ? 1 : 0);
      for (const std::string& name : names)
        by_name_[name][place_of(image)].emplace(name != names[0], &image);
    }
  }

  Match find(const std::string& label) const {
    const std::string place = place_of(label);
    Match elsewhere;
    for (const std::string& name : names_of(label, kLongestSuffix)) {
      const auto places = by_name_.find(name);
      if (places == by_name_.end()) continue;
      if (const auto same = places->second.find(place); same != places->second.end())
        return {only_one(same->second, label), true};
      if (elsewhere.image != nullptr || name.empty()) continue;
      if (const Namesakes* images = nearest(places->second, place))
        elsewhere.image = only_one(*images, label);
    }
    const std::optional<Split> split = split_by_folder(label);
    const bool is_in_other_split = elsewhere.image != nullptr && split &&
                                   split_by_folder(*elsewhere.image).value_or(*split) != *split;
    return is_in_other_split ? Match() : elsewhere;
  }

 private:
  // Each with whether the name is only a shorter form of its own.
  using Namesakes = std::set<std::pair<bool, const std::string*>>;

  // Those in the place that shares the most folders with this one, unless there is a tie.
  static const Namesakes* nearest(const std::map<std::string, Namesakes>& places,
                                  const std::string& place) {
    const std::vector<std::string> own = split(place, '/');
    const Namesakes* best = nullptr;
    Index most = -1;
    for (const auto& [other, images] : places) {
      const Index shared = std::ranges::count_if(split(other, '/'), [&](const std::string& folder) {
        return std::ranges::count(own, folder) > 0;
      });
      if (shared >= most) best = shared > most ? &images : nullptr;
      most = max(most, shared);
    }
    return best;
  }

  static const std::string* only_one(const Namesakes& images, const std::string& label) {
    const auto first = images.begin();
    if (const auto second = std::next(first);
        second != images.end() && second->first == first->first) {
      fail(label, " may belong to ", *first->second, " or to ", *second->second,
           "; remove or rename one of those");
    }
    return first->second;
  }

  std::map<std::string, std::map<std::string, Namesakes>> by_name_;  // and then by place
};

// Each file under its split and the numbers in its name, unless others have the same.
std::map<std::string, std::string> by_numbers(const std::vector<std::string>& files) {
  std::map<std::string, std::string> unique;
  std::set<std::string> repeated;
  for (const std::string& file : files) {
    std::string key;
    for (const std::string& word : words_of(stem_of(file))) {
      if (std::isdigit(static_cast<unsigned char>(word[0])) != 0)
        key += '/' + word.substr(min(word.find_first_not_of('0'), word.size()));
    }
    if (key.empty()) continue;
    if (const std::optional<Split> split = split_by_folder(file))
      key += kSplitNames[static_cast<int>(*split)];
    if (!unique.emplace(key, file).second) repeated.insert(key);
  }
  for (const std::string& key : repeated) unique.erase(key);
  return unique;
}

// As in frame_007.jpg and mask_7.png. That must hold for most files, or it is chance.
Pairs pair_by_number(const std::vector<std::string>& images,
                     const std::vector<std::string>& labels) {
  const std::map<std::string, std::string> numbered = by_numbers(labels);
  Pairs pairs;
  for (const auto& [key, image] : by_numbers(images)) {
    if (numbered.contains(key)) pairs[image] = {numbered.at(key)};
  }
  return 2 * pairs.size() > max(images.size(), labels.size()) ? pairs : Pairs();
}

}  // namespace

Pairs pair_by_name(const std::vector<std::string>& images, const std::vector<std::string>& labels) {
  if (labels.empty()) return {};
  const ImageIndex index(images);
  Pairs near;
  Pairs far;
  for (const std::string& label : labels) {
    if (const auto [image, is_in_same_place] = index.find(label); image != nullptr)
      (is_in_same_place ? near : far)[*image].push_back(label);
  }
  near.merge(far);
  return near.empty() ? pair_by_number(images, labels) : near;
}

std::vector<std::string> named_after_neighbours(const std::vector<std::string>& images) {
  const auto without_extension = [](const std::string& path) {
    return lower_case(path.substr(0, path.rfind('.')));
  };
  const auto is_jpeg = [](const std::string& path) {
    return extension_of(path).starts_with(".jp");
  };
  std::map<std::string, bool> has_jpeg;
  for (const std::string& image : images) has_jpeg[without_extension(image)] |= is_jpeg(image);
  std::vector<std::string> found;
  for (const std::string& image : images) {
    const std::string name = without_extension(image);
    const std::optional<std::string> shorter = without_suffix(name);
    if ((shorter && has_jpeg.contains(*shorter)) || (has_jpeg[name] && !is_jpeg(image)))
      found.push_back(image);
  }
  return found;
}

}  // namespace caffe
