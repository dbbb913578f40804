#include "factor/rating_columns.h"

#include <algorithm>
#include <string>
#include <vector>

#include "core/text.h"
#include "io/numbers.h"

namespace lgpu::factor {
namespace {

enum class Meaning {
  kUnknown,
  kUser,
  kItem,
  kRating,      // by that very word
  kSomeRating,  // as "overall_rating"
  kScore,       // another word for one
  kRowNumber,
  kOtherId,
  kTime
};
using Meanings = std::vector<Meaning>;

bool is_among(const std::string& word, std::string_view words) {
  while (!words.empty()) {
    if (take_cell(words, ' ') == word) return true;
  }
  return false;
}

// Case, punctuation and a type, as in "user_id:token", do not count.
Meaning meaning_of(std::string_view name) {
  std::string word = lower_case(name.substr(0, name.find(':')));
  std::erase_if(word, [](char c) { return (c < 'a' || c > 'z') && static_cast<unsigned char>(c) < 128; });
  if (word.empty() || is_among(word, "id idx index unnamed rowid")) return Meaning::kRowNumber;
  if (word.ends_with("idx")) word.pop_back();
  const bool is_id = word.ends_with("id");
  if (is_id) word.resize(word.size() - 2);
  if (is_among(word, "u user customer cust reviewer member visitor client")) return Meaning::kUser;
  if (is_among(word, "i item movie film product book isbn asin song track artist game anime business recipe"))
    return Meaning::kItem;
  if (is_id) return Meaning::kOtherId;
  if (is_among(word, "time ts") || word.ends_with("date") || word.ends_with("timestamp"))
    return Meaning::kTime;
  if (is_among(word, "rating ratings")) return Meaning::kRating;
  if (word.find("rating") != std::string::npos) return Meaning::kSomeRating;
  if (is_among(word, "r rate score stars value overall grade")) return Meaning::kScore;
  return Meaning::kUnknown;
}

Meanings meanings_of(std::span<const std::string_view> names,
                     std::span<const std::string_view> first_row = {}) {
  constexpr double kLeastTime = 1e8;  // in seconds since 1970
  Meanings meanings(names.size());
  std::transform(names.begin(), names.end(), meanings.begin(), meaning_of);
  for (std::size_t column = 2; column < std::min(names.size(), first_row.size()); ++column) {
    if (meanings[column] == Meaning::kUnknown && parse_double(first_row[column]) >= kLeastTime)
      meanings[column] = Meaning::kTime;
  }
  // Beside "u" it is the item, but in "i,j,value" the row.
  if (lower_case(names[0]) == "i" && std::ranges::count(meanings, Meaning::kUser) == 0)
    meanings[0] = Meaning::kUnknown;
  return meanings;
}

bool is_rating(Meaning meaning) {
  return meaning == Meaning::kRating || meaning == Meaning::kSomeRating || meaning == Meaning::kScore;
}

std::optional<std::size_t> only_column(const Meanings& meanings, Meaning wanted) {
  if (std::ranges::count(meanings, wanted) != 1) return std::nullopt;
  return std::ranges::find(meanings, wanted) - meanings.begin();
}

// The rating's usual place is right after the ids.
std::optional<Columns> with_rating(const Meanings& meanings, BySide<std::size_t> ids) {
  const std::size_t usual = std::max(ids[kUsers], ids[kItems]) + 1;
  const Meaning there = usual < meanings.size() ? meanings[usual] : Meaning::kRowNumber;
  const std::optional<std::size_t> plainly_named = only_column(meanings, Meaning::kRating);
  const auto candidates = std::ranges::count_if(meanings, is_rating);

  if (there == Meaning::kScore && plainly_named) return std::nullopt;
  if (is_rating(there)) return Columns{ids, usual};
  if (there == Meaning::kUnknown && candidates == 0) {
    if (std::count(meanings.begin() + usual, meanings.end(), Meaning::kUnknown) > 1) return std::nullopt;
    return Columns{ids, usual};
  }
  if (plainly_named) return Columns{ids, plainly_named};
  if (candidates == 0) return Columns{ids, std::nullopt};
  if (candidates > 1 || there == Meaning::kUnknown) return std::nullopt;
  return Columns{ids, std::ranges::find_if(meanings, is_rating) - meanings.begin()};
}

// The ids are the first two columns, unless the first may as well number the rows.
std::optional<Columns> by_position(const Meanings& meanings) {
  const Meaning first = meanings[0], second = meanings[1];
  const auto may_be_id = [](Meaning meaning) { return !is_rating(meaning) && meaning != Meaning::kTime; };
  if (!may_be_id(first) || !may_be_id(second) || (first == Meaning::kRowNumber && second == Meaning::kUser))
    return std::nullopt;
  const bool swapped = first != second && (first == Meaning::kItem || second == Meaning::kUser);
  const BySide<std::size_t> ids{swapped ? 1U : 0U, swapped ? 0U : 1U};
  if (meanings.size() == 2) return Columns{ids, std::nullopt};

  const std::optional<Columns> columns = with_rating(meanings, ids);
  const bool has_three = meanings.size() - std::ranges::count(meanings, Meaning::kTime) == 3;
  const bool first_is_id = first == Meaning::kUser || (has_three && first != Meaning::kRowNumber);
  if (columns && columns->rating == 2U && (is_rating(meanings[2]) || first_is_id)) return columns;
  return std::nullopt;
}

}  // namespace

bool names_user_and_item(std::span<const std::string_view> names) {
  const Meanings meanings = meanings_of(names);
  return only_column(meanings, Meaning::kUser) && only_column(meanings, Meaning::kItem);
}

std::optional<Columns> match_columns(std::span<const std::string_view> names,
                                     std::span<const std::string_view> first_row) {
  const Meanings meanings = meanings_of(names, first_row);
  const auto user = only_column(meanings, Meaning::kUser), item = only_column(meanings, Meaning::kItem);
  if (!user || !item) return by_position(meanings);
  // In "user,sku,rating,artist", the known word is not the item.
  const auto may_be_unknown_id = [](Meaning meaning) {
    return meaning == Meaning::kUnknown || meaning == Meaning::kOtherId;
  };
  if (std::max(*user, *item) > 2 && is_rating(meanings[2]) &&
      (may_be_unknown_id(meanings[0]) || may_be_unknown_id(meanings[1])))
    return std::nullopt;
  return with_rating(meanings, {*user, *item});
}

}  // namespace lgpu::factor
