#include "kernel/pool.h"

#include <algorithm>
#include <numeric>

#include "comm/message.h"

namespace lgpu::kernel {
namespace {

constexpr Topic kPoolTopic = "pooled rows";

// One packed row, wherever it lies.
struct PackedRow {
  std::span<const std::uint32_t> columns;  // none if it is dense
  std::span<const std::byte> values, norm;
};

PackedRow packed_row(const Packed& packed, std::size_t row) {
  const std::size_t first = packed.is_dense() ? row * packed.width : packed.starts[row];
  const std::size_t size = packed.is_dense() ? packed.width : packed.starts[row + 1] - first;
  const std::size_t bytes = packed.entry_bytes();
  return {
      packed.is_dense() ? std::span<const std::uint32_t>() : std::span(packed.columns).subspan(first, size),
      std::span(packed.values).subspan(first * bytes, size * bytes),
      std::span(packed.norms).subspan(row * packed.value_bytes(), packed.value_bytes())};
}

template <class T>
void join(std::span<const PackedRow> rows, std::span<const T> PackedRow::*part, Buffer<T>& joined) {
  std::size_t size = 0;
  for (const PackedRow& row : rows) size += (row.*part).size();
  if (joined.size() < size) joined = Buffer<T>(size + size / 4);
  T* to = joined.data();
  for (const PackedRow& row : rows) to = std::copy((row.*part).begin(), (row.*part).end(), to);
}

void copy_rows(std::span<const PackedRow> rows, const Packed& like, Packed& copies) {
  static_cast<Format&>(copies) = like;
  copies.rows = rows.size();
  copies.starts.assign(like.is_dense() ? 0 : 1, 0);
  for (std::size_t i = 0; i < rows.size() && !like.is_dense(); ++i)
    copies.starts.push_back(copies.starts.back() + rows[i].columns.size());
  join(rows, &PackedRow::columns, copies.columns);
  join(rows, &PackedRow::values, copies.values);
  join(rows, &PackedRow::norm, copies.norms);
}

// The other ranks' messages.
std::vector<Bytes> swap_messages(Bytes own, Communicator& ranks) {
  std::vector<Bytes> all(ranks.size());
  const auto after = [&](int steps) { return (ranks.rank() + steps) % ranks.size(); };
  for (int step = 1; step < ranks.size() - 1; ++step) ranks.send(after(step), own, kPoolTopic);
  ranks.send(after(ranks.size() - 1), std::move(own), kPoolTopic);
  for (int step = ranks.size() - 1; step > 0; --step)
    all[after(step)] = ranks.receive(after(step), kPoolTopic).bytes;
  ranks.finish_sends(kPoolTopic);
  return all;
}

// What one rank puts into the pool.
struct Offer {
  std::span<const std::size_t> tallies;
  std::span<const std::byte> notes;
  std::span<const std::uint32_t> numbers;
  std::vector<PackedRow> rows = {};

  Bytes write() const {
    constexpr std::size_t kOverhead = 64;  // of a row's number, norm and counts
    std::size_t bytes = notes.size() + kOverhead;
    for (const PackedRow& row : rows) bytes += row.columns.size_bytes() + row.values.size() + kOverhead;
    MessageWriter writer(bytes);
    writer.array(tallies).array(notes).array(numbers);
    for (const PackedRow& row : rows) writer.array(row.columns).array(row.values).array(row.norm);
    return writer.finish();
  }

  // The result points into `message`.
  static Offer read(const Bytes& message) {
    MessageReader reader(message);
    Offer offer{reader.array<std::size_t>(), reader.array<std::byte>(), reader.array<std::uint32_t>()};
    offer.rows.resize(offer.numbers.size());
    for (PackedRow& row : offer.rows)
      row = {reader.array<std::uint32_t>(), reader.array<std::byte>(), reader.array<std::byte>()};
    return offer;
  }
};

}  // namespace

Bytes Pool::exchange(std::span<const std::uint32_t> rows, std::span<const std::byte> notes,
                     std::span<std::size_t> tallies) {
  if (ranks_.size() == 1) {
    rows_.assign(rows.begin(), rows.end());
    names_.assign(rows.begin(), rows.end());
    return {notes.begin(), notes.end()};
  }
  Offer own{tallies, notes, rows};
  for (const std::uint32_t number : rows) own.rows.push_back(packed_row(own_, number));
  const std::vector<Bytes> messages = swap_messages(own.write(), ranks_);

  names_.clear();
  Bytes all_notes;
  std::vector<PackedRow> all_rows;
  for (int rank = 0; rank < ranks_.size(); ++rank) {
    const Offer offer = rank == ranks_.rank() ? own : Offer::read(messages[rank]);
    if (rank == ranks_.rank()) {
      first_own_ = names_.size();
    } else {
      std::ranges::transform(offer.tallies, tallies, tallies.begin(), std::plus());
    }
    for (const std::uint32_t number : offer.numbers)
      names_.push_back(static_cast<std::uint64_t>(rank) << 32 | number);
    all_notes.insert(all_notes.end(), offer.notes.begin(), offer.notes.end());
    all_rows.insert(all_rows.end(), offer.rows.begin(), offer.rows.end());
  }
  copy_rows(all_rows, own_, copies_);
  rows_.resize(all_rows.size());
  std::iota(rows_.begin(), rows_.end(), 0);
  return all_notes;
}

}  // namespace lgpu::kernel
