#pragma once

// What the names in a header say of the columns of ratings.

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "factor/edge.h"

namespace lgpu::factor {

// Counted from 0.
struct Columns {
  BySide<std::size_t> ids = {0, 1};
  std::optional<std::size_t> rating = 2;

  bool operator==(const Columns&) const = default;
};

// Both take two names or more.

bool names_user_and_item(std::span<const std::string_view> names);

// Goes by the names that it knows, and else by position. Nothing if that leaves a doubt.
std::optional<Columns> match_columns(std::span<const std::string_view> names,
                                     std::span<const std::string_view> first_row);

}  // namespace lgpu::factor
