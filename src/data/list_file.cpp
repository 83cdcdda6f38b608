#include "data/list_file.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <sstream>
#include <system_error>
#include <utility>

#include "core/error.hpp"
#include "data/image_file.hpp"
#include "format/files.hpp"
#include "format/text_lines.hpp"

namespace caffe {
namespace {

constexpr std::string_view kSeparators = " \t,;";

// A spreadsheet doubles the quotes within quotes.
std::string unquoted(std::string_view text) {
  if (text.size() < 2 || text.front() != text.back() || (text[0] != '"' && text[0] != '\''))
    return std::string(text);
  std::string plain;
  for (std::size_t i = 1; i + 1 < text.size(); ++i) {
    plain += text[i];
    if (text[i] == text[0] && text[i + 1] == text[0]) ++i;
  }
  return plain;
}

// Caffe prepends the root to each name, so a root that is not a folder is a file name prefix.
std::string as_prefix(std::string root) {
  std::error_code ignored;
  if (!root.ends_with('/') && std::filesystem::is_directory(root, ignored)) root += '/';
  return root;
}

ImageList read_lines(const std::string& file, std::string root) {
  const std::string whole = read_text_file(file);
  ImageList list{file, as_prefix(std::move(root))};
  std::string_view rest = whole;
  for (int line = 1; !rest.empty(); ++line) {
    const std::size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    // A spreadsheet writes separators for the empty cells at the end of a row.
    const std::string_view text = trim_right(trim(rest.substr(0, end)), kSeparators);
    if (!text.empty()) list.entries.push_back({std::string(text), line});
    rest.remove_prefix(std::min(end + (rest.substr(end, 2) == "\r\n" ? 2 : 1), rest.size()));
  }
  if (list.entries.empty()) fail("the list ", file, " is empty");
  return list;
}

bool has_file(const ImageList& list, Index i) { return access(list.path(i).c_str(), F_OK) == 0; }

// Settles which folder the paths are relative to. The first file that is found decides for all.
ImageList located(ImageList list) {
  if (list.root.starts_with('/')) return list;
  ImageList beside{list.file, as_prefix(folder_of(list.file) + '/' + list.root)};
  for (Index i = 0; i < list.size() && !has_file(list, i); ++i) {
    beside.entries = {list.entries[i]};
    if (!list.entries[i].name.starts_with('/') && has_file(beside, 0)) {
      list.root = beside.root;
      break;
    }
  }
  return list;
}

void split_off_label(ImageList::Entry& entry, const std::string& file) {
  const SourceLocation location{file, entry.line};
  const std::string_view text = entry.name;
  const std::size_t gap = text.find_last_of(kSeparators);
  if (gap == std::string_view::npos) {
    location.fail("the label is missing in ", quote(text),
                  "; each line is a path, then a class number");
  }
  const std::string label = unquoted(text.substr(gap + 1));
  const std::optional<int> number = whole_number(label);
  if (!number)
    location.fail("the label ", quote(label), " in ", quote(text), " is not a whole number");
  entry.label = *number;
  const std::string_view path = trim(text.substr(0, gap), kSeparators);
  const std::size_t last = path.find_last_of(kSeparators);
  if (last != std::string_view::npos && whole_number(path.substr(last + 1)) &&
      has_image_extension(unquoted(trim(path.substr(0, last), kSeparators))))
    location.fail("the label ", quote(text.substr(last + 1)), " in ", quote(text),
                  " is not one whole number");
  entry.name = unquoted(path);
}

void split_off_sequence(ImageList::Entry& entry, const std::string& file,
                        std::optional<int> blank) {
  const SourceLocation location{file, entry.line};
  std::string_view path = entry.name;
  for (std::size_t gap = 0; (gap = path.find_last_of(kSeparators)) != std::string_view::npos;) {
    const std::optional<int> label = whole_number(trim(path.substr(gap + 1), "\"'"));
    if (!label) break;
    if (*label == blank)
      location.fail(
          "label ", *label,
          " is the blank, which stands for no character; number the characters without it, "
          "or change blank_label");
    entry.sequence.push_back(*label);
    path = trim(path.substr(0, gap), kSeparators);
  }
  if (entry.sequence.empty())
    location.fail("the labels are missing in ", quote(entry.name),
                  "; each line is a path, then class numbers");
  std::ranges::reverse(entry.sequence);
  entry.name = unquoted(path);
}

// Splits a line of two paths, and returns the second, which is `what`. Paths may contain spaces, so
// the first one ends at its image extension.
std::string split_off_path(ImageList::Entry& entry, const std::string& file,
                           std::string_view what) {
  const std::string text = entry.name;
  for (std::size_t gap = 0;
       (gap = text.find_first_of(kSeparators, gap + 1)) != std::string::npos;) {
    const std::string_view second = trim(std::string_view(text).substr(gap), kSeparators);
    entry.name = unquoted(text.substr(0, gap));
    if (has_image_extension(entry.name) ||
        second.find_first_of(kSeparators) == std::string_view::npos)
      return unquoted(second);
  }
  SourceLocation{file, entry.line}.fail("the ", what, " is missing in ", quote(text),
                                        "; each line is an image, then its ", what);
}

// Bad lines go to `problems`, if given, and are left out.
template <class Parse>
ImageList parse_lines(const std::string& file, std::string root, Problems* problems,
                      const Parse& parse) {
  ImageList list = read_lines(file, std::move(root));
  for (ImageList::Entry& entry : std::exchange(list.entries, {})) {
    if (tolerate(problems, [&] { parse(entry); })) list.entries.push_back(std::move(entry));
  }
  if (list.entries.empty()) fail("the list ", file, " has no valid line");
  return located(std::move(list));
}

}  // namespace

ImageList ImageList::read_paths(const std::string& file, std::string root) {
  ImageList list = read_lines(file, std::move(root));
  for (Entry& entry : list.entries) entry.name = unquoted(entry.name);
  return located(std::move(list));
}

ImageList ImageList::read_first_paths(const std::string& file, std::string root) {
  ImageList list = read_paths(file, std::move(root));
  for (Index i = 0; i < list.size(); ++i) {
    std::string& name = list.entries[i].name;
    if (!has_file(list, i)) name = name.substr(0, name.find_first_of(" \t"));
  }
  return located(std::move(list));
}

ImageList ImageList::read_words(const std::string& file) {
  const ImageList lines = read_paths(file, "");
  ImageList list{file};
  for (Index i = 0; i < lines.size(); ++i) {
    const Entry& line = lines.entries[i];
    if (has_file(lines, i)) {
      list.entries.push_back(line);
    } else {
      std::istringstream words(line.name);
      for (std::string word; words >> word;) list.entries.push_back({word, line.line});
    }
  }
  return located(std::move(list));
}

ImageList ImageList::read_folder(const std::string& folder) {
  ImageList list{folder, as_prefix(folder)};
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = file.path().filename();
    if (!name.starts_with('.') && has_image_extension(name)) list.entries.push_back({name, 0});
  }
  if (error) fail_system("read the folder", folder, error.value());
  if (list.entries.empty()) fail("the folder ", folder, " holds no images");
  std::ranges::sort(list.entries, {}, &Entry::name);
  return list;
}

ImageList ImageList::read_labelled(const std::string& file, std::string root, Problems* problems) {
  return parse_lines(file, std::move(root), problems,
                     [&](Entry& entry) { split_off_label(entry, file); });
}

ImageList ImageList::read_sequences(const std::string& file, std::string root,
                                    std::optional<int> blank, Problems* problems) {
  return parse_lines(file, std::move(root), problems,
                     [&](Entry& entry) { split_off_sequence(entry, file, blank); });
}

std::pair<ImageList, ImageList> ImageList::read_pairs(const std::string& file, std::string root,
                                                      Problems* problems) {
  std::vector<Entry> seconds;
  const ImageList first = parse_lines(file, std::move(root), problems, [&](Entry& entry) {
    seconds.push_back({split_off_path(entry, file, "label map"), entry.line});
  });
  return {first, {file, first.root, std::move(seconds)}};
}

std::pair<ImageList, ImageList> ImageList::read_annotated(const std::string& file, std::string root,
                                                          Problems* problems) {
  if (std::error_code absent; std::filesystem::is_directory(file, absent)) {
    const ImageList images = read_folder(file);
    return {images, {file, images.root, std::vector<Entry>(images.size())}};
  }
  std::vector<Entry> seconds;
  const ImageList first = parse_lines(file, std::move(root), problems, [&](Entry& entry) {
    const bool alone = has_image_extension(unquoted(entry.name));
    if (alone) entry.name = unquoted(entry.name);
    seconds.push_back({alone ? "" : split_off_path(entry, file, "annotation file"), entry.line});
  });
  return {first, {file, first.root, std::move(seconds)}};
}

ImageList ImageList::of(const std::string& file, std::string root,
                        const std::vector<std::string>& names) {
  if (names.empty()) fail(file, " lists no images");
  ImageList list{file, as_prefix(std::move(root))};
  for (const std::string& name : names) list.entries.push_back({name, 0});
  return located(std::move(list));
}

std::string ImageList::path(Index i) const {
  std::string path = root + entries[i].name;
  if (path.find('\\') != std::string::npos && access(path.c_str(), F_OK) != 0)
    std::ranges::replace(path, '\\', '/');
  return path;
}

std::string ImageList::describe(Index i) const {
  return concat(path(i), " (", SourceLocation{file, entries[i].line}, ")");
}

void ImageList::require_files() const {
  std::string first;
  Index missing = 0;
  for (Index i = 0; i < size(); ++i) {
    if (access(path(i).c_str(), R_OK) == 0) continue;
    const int code = errno;
    if (missing++ == 0) first = concat(describe(i), ": ", std::generic_category().message(code));
  }
  if (missing == 1) fail("cannot read ", first);
  if (missing > 1)
    fail("cannot read ", first, "; nor ", missing - 1, " more of the ", size(), " files");
}

}  // namespace caffe
