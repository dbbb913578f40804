#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.h"
#include "core/threads.h"
#include "solvers/descent/loops.h"
#include "solvers/descent/sparse_columns.h"

namespace lgpu::descent {

// The rows in parts, each of which one thread writes, and the long columns cut where the parts meet.
template <class T>
class RowParts {
 public:
  using Entries = std::span<const typename SparseColumns<T>::Entry>;

  RowParts(const SparseColumns<T>& matrix, std::size_t rows, std::size_t parts)
      : x(matrix),
        count(parts),
        long_column(std::bit_ceil(kLeastSlice * (4 + parts))),
        scale_((std::uint64_t{parts} << 32) / rows),
        cuts_((x.entries() / long_column + 1) * (parts + 1)) {
    const std::vector<std::size_t> pieces = x.cut_evenly(4 * parts);
    parallel_for(static_cast<int>(parts), pieces.size() - 1, [&](std::size_t piece) {
      for (std::size_t j = pieces[piece]; j < pieces[piece + 1]; ++j) {
        if (is_long(j)) cut(j);
      }
    });
  }

  std::size_t part_of(std::uint32_t row) const { return row * scale_ >> 32; }
  bool is_long(std::size_t column) const { return x.column(column).size() >= long_column; }

  // Calls visit(k, its entries in this part) for the long columns column_at(0) to column_at(columns - 1).
  // Slices are short and far apart, so each stage of finding one is fetched ahead.
  template <class ColumnAt, class Visit>
  void for_each_slice(std::size_t columns, std::size_t part, const ColumnAt& column_at,
                      const Visit& visit) const {
    constexpr std::size_t kAhead = 2, kFetchedEntries = 48, kPerLine = kCacheLine / sizeof(Entries{}[0]);
    std::array<Entries, 2 * kAhead> ring;
    for (std::size_t k = 0; k < columns + kAhead; ++k) {
      if (k + kAhead < columns) __builtin_prefetch(cuts_of(column_at(k + kAhead)) + part);
      if (k < columns) {
        const std::uint32_t* cuts = cuts_of(column_at(k)) + part;
        const Entries slice = ring[k % ring.size()] =
            x.column(column_at(k)).subspan(cuts[0], cuts[1] - cuts[0]);
        for (std::size_t e = 0; e < std::min(slice.size(), kFetchedEntries); e += kPerLine)
          __builtin_prefetch(&slice[e]);
      }
      if (k >= kAhead) visit(k - kAhead, ring[(k - kAhead) % ring.size()]);
    }
  }

  const SparseColumns<T>& x;
  const std::size_t count;
  const std::size_t long_column;  // entries; a power of 2

 private:
  static constexpr std::size_t kLeastSlice = 24;  // entries, on average

  // No two long columns start within one's length.
  std::size_t first_cut(std::size_t column) const {
    return (x.start(column) >> std::countr_zero(long_column)) * (count + 1);
  }
  const std::uint32_t* cuts_of(std::size_t column) const { return &cuts_[first_cut(column)]; }

  void cut(std::size_t column) {
    const Entries entries = x.column(column);
    for (std::size_t part = 0; part < count; ++part) {
      const auto end = std::ranges::partition_point(
          entries, [&](const auto& entry) { return part_of(entry.row) <= part; });
      cuts_[first_cut(column) + part + 1] = static_cast<std::uint32_t>(end - entries.begin());
    }
  }

  std::uint64_t scale_;
  Buffer<std::uint32_t> cuts_;
};

// Lets threads add multiples of columns to one vector by rows, in a fixed order and without sharing an
// element. First each posts some columns, which sorts their terms by part. Then each receives one part's.
template <class T, class Amount>
class ColumnScatter {
 public:
  explicit ColumnScatter(const RowParts<T>& parts) : parts_(parts), senders_(parts.count) {}

  // Forgets what this sender has posted. It must come before its first post().
  void clear(std::size_t sender) {
    Sender& own = senders_[sender];
    own.terms.resize(parts_.count);
    for (std::vector<Term>& terms : own.terms) terms.clear();
    own.long_columns.clear();
  }

  void post(std::size_t sender, std::uint32_t column, double factor) {
    Sender& own = senders_[sender];
    const auto scale = static_cast<Amount>(factor);
    if (parts_.is_long(column)) return own.long_columns.push_back({column, scale});
    std::vector<Term>* const terms = own.terms.data();
    for (const auto [row, value] : parts_.x.column(column))
      terms[parts_.part_of(row)].push_back({row, scale * value});
  }

  // Calls add(row, amount) for this part of all that is posted, and returns the sum of the results.
  template <class Add>
  double receive(std::size_t part, const Add& add) const {
    constexpr std::size_t kFetchedTerms = 64;
    double sum = 0;
    for (std::size_t sender = 0; sender < senders_.size(); ++sender) {
      if (sender + 4 < senders_.size()) __builtin_prefetch(&senders_[sender + 4].terms[part]);
      if (sender + 2 < senders_.size()) {
        const std::vector<Term>& later = senders_[sender + 2].terms[part];
        for (std::size_t e = 0; e < std::min(later.size(), kFetchedTerms); e += kCacheLine / sizeof(Term))
          __builtin_prefetch(&later[e]);
      }
      sum += add_up(std::span(senders_[sender].terms[part]),
                    [=](Term term) { return add(term.index, term.amount); });
      const std::vector<Term>& columns = senders_[sender].long_columns;
      parts_.for_each_slice(
          columns.size(), part, [&](std::size_t k) { return columns[k].index; },
          [&](std::size_t k, auto slice) {
            sum += add_up(slice, [add, scale = columns[k].amount](auto entry) {
              return add(entry.row, scale * entry.value);
            });
          });
    }
    return sum;
  }

  // Calls add(row, amount) for all terms of these multiples of columns, in rounds that stay in the caches.
  template <class Add>
  void combine(std::span<const std::uint32_t> columns, std::span<const double> factors, const Add& add) {
    constexpr std::size_t kTermsPerRound = 1 << 15;  // of a sender
    const std::size_t parts = parts_.count;
    const auto threads = static_cast<int>(parts);
    const std::size_t terms = sum_by_index(columns.size(), threads, [&](std::size_t i) {
      return factors[i] == 0 || parts_.is_long(columns[i]) ? 0 : parts_.x.column(columns[i]).size();
    });
    const std::size_t rounds = terms / (parts * kTermsPerRound) + 1;
    for (std::size_t round = 0; round < rounds; ++round) {
      parallel_for_brief(threads, parts, [&](std::size_t sender) {
        clear(sender);
        for_each_dealt(columns.size(), rounds * parts, round * parts + sender, [&](std::size_t i) {
          if (factors[i] != 0) post(sender, columns[i], factors[i]);
        });
      });
      parallel_for_brief(threads, parts, [&](std::size_t part) {
        receive(part, [add](std::uint32_t row, Amount amount) { return add(row, amount), 0.0; });
      });
    }
  }

 private:
  struct Term {
    std::uint32_t index;  // a row, or a long column
    Amount amount;
  };

  struct alignas(kCacheLine) Sender {
    std::vector<std::vector<Term>> terms;  // by part
    std::vector<Term> long_columns;
  };

  template <class Item, class Of>
  static double add_up(std::span<const Item> items, Of of) {
    double sum = 0;
    std::size_t e = 0;
    for (; e + 2 <= items.size(); e += 2) {
      const auto first = of(items[e]);
      sum += first + of(items[e + 1]);
    }
    return e < items.size() ? sum + of(items[e]) : sum;
  }

  const RowParts<T>& parts_;
  std::vector<Sender> senders_;
};

}  // namespace lgpu::descent
