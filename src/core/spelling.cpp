// Telling a typo from a word that is simply not one of the choices.
#include <algorithm>
#include <cctype>
#include <numeric>
#include <set>
#include <utility>

#include "core/text.hpp"

namespace caffe {
namespace {

constexpr std::size_t kLongestWord = 300;

// Insertions, deletions, replacements and swaps of neighbours.
std::size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> above = row;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const std::vector<std::size_t> two_above = std::exchange(above, row);
    row[0] = i + 1;
    for (std::size_t j = 0; j < b.size(); ++j) {
      row[j + 1] = std::min({above[j] + (a[i] == b[j] ? 0 : 1), above[j + 1] + 1, row[j] + 1});
      if (i > 0 && j > 0 && a[i] == b[j - 1] && a[i - 1] == b[j])
        row[j + 1] = std::min(row[j + 1], two_above[j - 1] + 1);
    }
  }
  return row.back();
}

// Case and separators are the easiest things to get wrong.
std::string bare(std::string_view word) {
  std::string letters = lower_case(std::string(word.substr(0, kLongestWord)));
  std::erase_if(letters, [](char c) { return c == '_' || c == '-' || c == ' '; });
  return letters;
}

std::string digits_of(std::string word) {
  std::erase_if(word, [](unsigned char c) { return std::isdigit(c) == 0; });
  return word;
}

// New things are named after old ones by another digit, initial or ending: ReLU6, GELU, AdamW.
bool is_typo(const std::string& word, const std::string& choice, std::size_t distance) {
  if (distance == 0) return true;
  if (distance > (word.size() < 10 ? 1U : 2U) || (word.size() < 4 && word.size() != choice.size()))
    return false;
  const bool extends =
      word.starts_with(choice) && word.back() != 's' && word.back() != choice.back();
  return word[0] == choice[0] && digits_of(word) == digits_of(choice) && !extends &&
         !word.ends_with(choice);
}

}  // namespace

std::string did_you_mean(std::string_view word, const std::vector<std::string>& choices,
                         std::size_t limit) {
  const std::string letters = bare(word);
  std::set<std::pair<std::size_t, std::string>> by_distance;
  for (const std::string& choice : choices)
    by_distance.emplace(edit_distance(letters, bare(choice)), choice);

  const bool names_an_axis = word.size() > 2 && word[word.size() - 2] == '_';  // as kernel_d does
  std::vector<std::string> typos;
  std::vector<std::string> listed;
  for (const auto& [distance, choice] : by_distance) {
    if (distance == by_distance.begin()->first && (distance == 0 || !names_an_axis) &&
        is_typo(letters, bare(choice), distance))
      typos.push_back(quote(choice));
    listed.push_back(choice);
  }
  if (listed.empty()) return "";
  if (!typos.empty() && typos.size() <= 3)
    return concat("; did you mean ", join(typos, " or "), "?");
  if (listed.size() <= limit) std::ranges::sort(listed);
  return concat("; the choices are ", quote_some(listed, limit));
}

}  // namespace caffe
