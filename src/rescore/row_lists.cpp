#include "rescore/row_lists.h"

#include <utility>

namespace lgpu::rescore {

// A radix sort of the keys, each with its row in the lower half of a word.
RowList order_by(std::size_t rows, int threads, FunctionRef<std::uint32_t(std::size_t)> key) {
  constexpr int kDigitBits = 11;
  constexpr std::size_t kDigits = 1 << kDigitBits;
  Buffer<std::uint64_t> from(rows), to(rows);
  for_each_row(rows, threads, [&](std::size_t row) { from[row] = std::uint64_t{key(row)} << 32 | row; });

  const auto parts = static_cast<std::size_t>(threads_for(rows, 4 * kPartRows, threads));
  for (int shift = 32; shift < 64; shift += kDigitBits) {
    std::vector<std::size_t> places(parts * kDigits);
    const auto for_each_place = [&](const auto& visit) {
      parallel_for(threads, parts, [&](std::size_t part) {
        const Range range = even_part(rows, parts, part);
        for (const std::uint64_t word : std::span(from.data() + range.first, range.size())) {
          visit(word, places[part * kDigits + (word >> shift) % kDigits]);
        }
      });
    };
    for_each_place([](std::uint64_t /*word*/, std::size_t& count) { ++count; });
    std::size_t next = 0;
    for (std::size_t digit = 0; digit < kDigits; ++digit) {
      for (std::size_t part = 0; part < parts; ++part)
        next += std::exchange(places[part * kDigits + digit], next);
    }
    for_each_place([&](std::uint64_t word, std::size_t& place) { to[place++] = word; });
    std::swap(from, to);
  }
  to = {};
  RowList order(rows);
  for_each_row(rows, threads, [&](std::size_t i) { order[i] = static_cast<std::uint32_t>(from[i]); });
  return order;
}

}  // namespace lgpu::rescore
