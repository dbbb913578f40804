#include "distributed/cluster_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <numeric>

#include "io/messages.h"

namespace lgpu {
namespace {

constexpr std::string_view kRankMark = "%r";

bool is_shared(const std::string& path, const Communicator& ranks) {
  return ranks.size() > 1 && !names_own_files(path);
}

// Compressed ones too.
bool names_shards(const std::filesystem::path& path) {
  return path.extension() == ".sub" || path.stem().extension() == ".sub";
}

// Opening a FIFO would wait for a writer.
std::string own_path(const std::string& path, const Communicator& ranks) {
  std::error_code unknown;
  if (is_shared(path, ranks) && std::filesystem::is_other(path, unknown)) {
    throw FileError(fmt::format(
        "can't share {} among ranks: it is not a regular file. Give each rank its own, with %r in the name",
        path));
  }
  return path_of_rank(path, ranks.rank());
}

// For each rank, a number that is the same where ranks share a file.
std::vector<std::uint64_t> identify_files(const std::string& path, InputFile& file, Communicator& ranks) {
  if (!is_shared(path, ranks)) {
    std::vector<std::uint64_t> all(ranks.size());
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  const std::uint64_t own = fingerprint(file);
  std::vector<std::uint64_t> all = ranks.gather(std::span(&own, 1));
  const auto other = std::find_if(all.begin(), all.end(), [&](std::uint64_t each) { return each != all[0]; });
  if (other != all.end() && !names_shards(path)) {
    throw FileError(fmt::format(
        "ranks 0 and {} find different files under the name {}. If they are shards, put %r in their names or "
        "end them with .sub",
        other - all.begin(), path));
  }
  return all;
}

ReadOptions with_own_part(ReadOptions options, std::span<const std::uint64_t> files, int rank) {
  options.part.number = std::ranges::count(files.first(rank), files[rank]);
  options.part.count = std::ranges::count(files, files[rank]);
  return options;
}

template <class T>
Buffer<T> share_as(std::span<const double> own, std::span<const std::size_t> starts, Communicator& ranks) {
  Buffer<T> all(starts.back());
  std::copy(own.begin(), own.end(), all.data() + starts[ranks.rank()]);
  ranks.share(std::span<T>(all), starts, kSetup);
  return all;
}

// Class labels nearly always fit a byte, and then travel as one.
Buffer<double> share_labels(std::span<const double> own, std::span<const std::size_t> starts,
                            Communicator& ranks) {
  const auto fits = [](double y) { return std::abs(y) < 128 && y == static_cast<std::int8_t>(y); };
  if (ranks.any_of(!std::all_of(own.begin(), own.end(), fits))) return share_as<double>(own, starts, ranks);
  const Buffer<std::int8_t> bytes = share_as<std::int8_t>(own, starts, ranks);
  Buffer<double> all(bytes.size());
  std::copy(bytes.begin(), bytes.end(), all.data());
  return all;
}

void scan_empty_rows(std::size_t count, RowSource::Visitor visit) {
  static constexpr std::array<std::uint32_t, 4097> kStarts = {};
  for (std::size_t done = 0; done < count; done += kStarts.size() - 1)
    visit({std::min(count - done, kStarts.size() - 1), kStarts.data(), nullptr, nullptr});
}

}  // namespace

bool names_own_files(const std::string& path) { return path.find(kRankMark) != std::string::npos; }

std::string path_of_rank(std::string path, int rank) {
  for (std::size_t at = 0; (at = path.find(kRankMark, at)) != std::string::npos;)
    path.replace(at, kRankMark.size(), std::to_string(rank));
  return path;
}

ClusterFile::ClusterFile(const std::string& path, ReadOptions options, Communicator& ranks,
                         Observer& observer)
    : path_(path),
      input_(own_path(path, ranks), "input"),
      files_(identify_files(path, input_, ranks)),
      own_(input_, with_own_part(options, files_, ranks.rank()), observer),
      starts_(ranks.starts_of(own_.rows())),
      first_own_(starts_[ranks.rank()]),
      columns_(ranks.most_of(own_.columns())) {
  const std::string next = path_of_rank(path, ranks.size());
  if (std::error_code unknown; names_own_files(path) && std::filesystem::exists(next, unknown))
    observer.warn(fmt::format("{} is not read: there is no rank {}", next, ranks.size()));
  if (ranks.size() > 1) all_labels_ = share_labels(own_.labels(), starts_, ranks);
}

RowInFile ClusterFile::locate(std::size_t row) const {
  const auto rank = static_cast<int>(std::ranges::upper_bound(starts_, row) - starts_.begin() - 1);
  RowInFile found{path_of_rank(path_, rank), row - starts_[rank]};
  for (int earlier = 0; earlier < rank; ++earlier) {
    if (files_[earlier] == files_[rank]) found.row += starts_[earlier + 1] - starts_[earlier];
  }
  if (!names_own_files(path_) && std::ranges::count(files_, files_[rank]) < std::ssize(files_))
    found.file += fmt::format(" of rank {}", rank);
  return found;
}

Range ClusterFile::own_among(Range rows) const {
  const auto own = [&](std::size_t row) {
    return std::min(std::max(row, first_own_) - first_own_, own_.rows());
  };
  return {own(rows.first), own(rows.last)};
}

void ClusterFile::scan(Range rows, Visitor visit) const {
  const Range own = own_among(rows);
  const std::size_t before = std::clamp(first_own_, rows.first, rows.last) - rows.first;
  scan_empty_rows(before, visit);
  own_.scan(own, visit);
  scan_empty_rows(rows.size() - before - own.size(), visit);
}

}  // namespace lgpu
