// The rows are uploaded once. A round then sends many labels' sparse weights, multiplies X by them all, and
// brings back only the hits or the sums.

#include <algorithm>
#include <cmath>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "cuda/linear/csr_product.cuh"
#include "cuda/linear/label_screen.h"
#include "cuda/linear/screen_kernels.cuh"
#include "cuda/linear/tally.h"
#include "cuda/runtime/device_scope.h"
#include "device/policy.h"

namespace lgpu::gpu {
namespace {

using descent::GpuScreenJob;
using descent::Screen;

// How a job is cut up, and the lengths of its arrays.
struct ScreenLayout {
  struct RowBlock {
    Range rows;
    std::size_t entries = 0;
  };

  ScreenLayout(const GpuScreenJob& job, const GpuGrant& grant) {
    constexpr std::size_t kLeastSegmentRows = 64, kMostSegments = 512, kMostRoom = 1 << 26;
    const std::size_t most_entries = std::min(grant.block_values, kMostEntries), rows = job.rows.size();
    for (std::size_t row = job.rows.first; row < job.rows.last; ++row) {
      const std::size_t length = job.x.stored(row).length;
      if (blocks.empty() || blocks.back().entries + length > most_entries ||
          (job.x.dense && blocks.back().rows.size() == kMostGemmColumns))
        blocks.push_back({{row, row}});
      ++blocks.back().rows.last;
      blocks.back().entries += length;
      if (!job.x.dense)
        tails = std::max(tails, divide_up(blocks.back().entries, kSegmentEntries) * job.width);
    }
    segments = std::min(divide_up(rows, kLeastSegmentRows), kMostSegments);
    weight_room = std::max(job.x.width, std::min(job.x.width * job.width / (job.x.dense ? 1 : 2), kMostRoom));
    row_room = std::max(rows, std::min(rows * job.width / 4, kMostRoom));
  }

  std::vector<RowBlock> blocks;
  std::size_t tails = 0, segments = 0;
  // A round ends early if its queries' weights, or their hits or positive rows, would be more than these.
  std::size_t weight_room = 0, row_room = 0;
};

// Calls take(array, count) for all of a screen's arrays but X's.
template <class T>
struct ScreenArrays {
  template <class Take>
  void for_each(const GpuScreenJob& job, const ScreenLayout& layout, const Take& take) {
    const std::size_t rows = job.rows.size(), threads = layout.segments * job.width;
    take(row_weights, job.row_weights.empty() ? 0 : rows);
    take(norms, rows);
    take(queries, job.width);
    take(columns, layout.weight_room);
    take(weights, layout.weight_room);
    take(panel, job.x.width * job.width);
    take(tails, layout.tails);
    take(scores, rows * job.width);
    take(counts, threads * kKeyDigits);
    take(segment_hits, threads);
    take(hits, layout.row_room);
    take(positives, layout.row_room);
    take(sums, threads);
  }

  double *row_weights, *norms, *sums;
  ScreenQuery* queries;
  std::uint32_t *columns, *counts, *positives;
  T *weights, *panel, *tails, *scores;
  SegmentHits* segment_hits;
  Screen::Hit* hits;
};

template <class T>
std::size_t screen_bytes_as(const GpuScreenJob& job, const ScreenLayout& layout) {
  std::size_t bytes = 0;
  ScreenArrays<T>().for_each(job, layout,
                             [&]<class V>(V*, std::size_t count) { bytes += footprint(count * sizeof(V)); });
  for (const auto& [rows, entries] : layout.blocks) {
    bytes += footprint(entries * sizeof(T));
    if (job.x.dense) continue;
    for (const std::size_t count : {rows.size() + 1, entries, divide_up(entries, kSegmentEntries)})
      bytes += footprint(count * sizeof(int));
  }
  return bytes;
}

// Writes the queries' weights into a panel of zeros.
template <class T>
struct SpreadWeights {
  static constexpr std::size_t kThreads = 256;  // for each query
  const ScreenQuery* queries;
  const std::uint32_t* columns;
  const T* weights;
  T* panel;
  std::size_t stride;
  LGPU_DEVICE void operator()(std::size_t thread) const {
    const std::size_t q = thread / kThreads, last = queries[q].last_weight;
    for (std::size_t e = queries[q].first_weight + thread % kThreads; e < last; e += kThreads)
      panel[columns[e] * stride + q] = weights[e];
  }
};

template <class T>
class CudaScreen final : public descent::GpuScreen {
 public:
  CudaScreen(const GpuScreenJob& job, const GpuGrant& grant)
      : job_(job), layout_(job, grant), number_(grant.gpu) {
    constexpr std::size_t kUsualCopy = 16 << 20;
    Gpu& gpu = gpu_.emplace(grant, std::min(kUsualCopy, screen_bytes_as<T>(job, layout_)), job.threads);
    arrays_.for_each(job, layout_,
                     [&]<class V>(V*& array, std::size_t count) { array = gpu.allocate<V>(count); });
    for (const ScreenLayout::RowBlock& block : layout_.blocks)
      job.x.dense ? send_dense(block) : send_sparse(block);
    std::vector<double> norms;
    for (std::size_t row = job.rows.first; row < job.rows.last; ++row)
      norms.push_back(std::sqrt(job.x.squares(row)));
    send(arrays_.norms, norms);
    if (!job.row_weights.empty())
      send(arrays_.row_weights, job.row_weights.subspan(job.rows.first, job.rows.size()));
  }

  ~CudaScreen() override {
    const DeviceScope scope(number_, std::nothrow);
    gpu_.reset();
  }

  void start_highest(std::span<const Screen::HighestQuery> queries) override {
    const auto describe = [&](const Screen::HighestQuery& query, ScreenQuery& sent) {
      sent.floor = query.floor;
      return sent.wanted = static_cast<std::uint32_t>(std::min(query.limit, job_.rows.size()));
    };
    in_rounds(queries, describe, [&](Round& round, auto /*own*/, const PanelScores<T>& scores) {
      count_operation(kScreenHighest, scores.count);
      select_highest(scores);
      round.hits.resize(round.queries.back().last_row);
      start_download(round.hits, arrays_.hits);
      start_download(round.queries, arrays_.queries);
    });
  }

  std::vector<std::vector<Screen::Hit>> finish_highest() override {
    std::vector<std::vector<Screen::Hit>> found;
    for (const Round& round : finish_rounds()) {
      for (const ScreenQuery& query : round.queries) {
        if (query.last_row > round.hits.size() || query.first_row + std::size_t{query.found} > query.last_row)
          fail_self_check("the number of rows near a label's margin");
        found.emplace_back(round.hits.begin() + query.first_row,
                           round.hits.begin() + query.first_row + query.found);
      }
    }
    return found;
  }

  void start_losses(LossKind loss, std::span<const Screen::LossQuery> queries) override {
    const auto describe = [&](const Screen::LossQuery& query, ScreenQuery& sent) {
      sent.positive_cost = query.sides.positive_cost;
      sent.negative_cost = query.sides.negative_cost;
      sent.error = job_.score_error * std::sqrt(query.weights->squared_norm());
      return static_cast<std::uint32_t>(own_positives(query).size());
    };
    in_rounds(queries, describe, [&](Round& round, auto own, const PanelScores<T>& scores) {
      count_operation(kScreenLosses, scores.count);
      std::vector<std::uint32_t> positives;
      for (const Screen::LossQuery& query : own)
        std::ranges::copy(own_positives(query), std::back_inserter(positives));
      send(arrays_.positives, positives);
      Stream& stream = gpu_->stream();
      launch(stream, scores.threads(),
             SumScreenLosses<T>{scores, loss == LossKind::kSquaredHinge, arrays_.norms, arrays_.positives,
                                arrays_.sums});
      launch(stream, scores.count, AddSegments<double>{arrays_.sums, scores.count, scores.segments});
      round.losses.resize(scores.count);
      start_download(round.losses, arrays_.sums);
    });
  }

  std::vector<double> finish_losses() override {
    std::vector<double> losses;
    for (const Round& round : finish_rounds())
      losses.insert(losses.end(), round.losses.begin(), round.losses.end());
    return losses;
  }

 private:
  // The queries of one product, and where their answers arrive.
  struct Round {
    std::vector<ScreenQuery> queries;
    std::vector<Screen::Hit> hits;
    std::vector<double> losses;
  };

  template <class V, class Host>
  void send(V* device, const Host& host) {
    gpu_->stream().upload(device, host.data(), host.size() * sizeof(V));
  }

  template <class V>
  void start_download(std::vector<V>& host, const V* device) {
    gpu_->start_download(host.data(), device, host.size() * sizeof(V));
  }

  void send_dense(const ScreenLayout::RowBlock& block) {
    const auto* values = static_cast<const T*>(job_.x.stored(block.rows.first).values);
    send(dense_.emplace_back(gpu_->allocate<T>(block.entries)), std::span(values, block.entries));
  }

  // The rows' padding goes along: its column of the panel stays 0.
  void send_sparse(const ScreenLayout::RowBlock& block) {
    constexpr std::size_t kPieceEntries = 1 << 18;
    const Csr<T>& csr =
        sparse_.emplace_back(*gpu_, block.rows.size(), job_.x.width, block.entries, /*compact=*/false);
    std::vector<int> starts{0}, indices;
    std::vector<T> values;
    for (std::size_t row = block.rows.first; row < block.rows.last; ++row) {
      const auto [own_values, columns, length] = job_.x.stored(row);
      const auto append = [count = length](auto& to, const auto* from) {
        to.insert(to.end(), from, from + count);
      };
      job_.x.short_columns ? append(indices, static_cast<const std::uint16_t*>(columns))
                           : append(indices, static_cast<const std::uint32_t*>(columns));
      own_values == nullptr ? values.resize(indices.size(), 1)
                            : append(values, static_cast<const T*>(own_values));
      starts.push_back(starts.back() + static_cast<int>(length));
      if (indices.size() < kPieceEntries && row + 1 < block.rows.last) continue;
      send(csr.indices.wide() + (starts.back() - indices.size()), indices);
      send(csr.values + (starts.back() - values.size()), values);
      indices.clear();
      values.clear();
    }
    send(csr.starts, starts);
    cut_long_rows(gpu_->stream(), csr);
  }

  std::span<const std::uint32_t> own_positives(const Screen::LossQuery& query) const {
    const std::span all = query.sides.positives;
    return {std::lower_bound(all.begin(), all.end(), job_.rows.first),
            std::lower_bound(all.begin(), all.end(), job_.rows.last)};
  }

  // describe(query, sent) fills in the question, and returns the room for rows that it needs.
  // answer(round, its queries, their scores) queues the rest.
  template <class Query, class Describe, class Answer>
  void in_rounds(std::span<const Query> queries, const Describe& describe, const Answer& answer) {
    const DeviceScope scope(number_);
    while (!queries.empty()) {
      Round& round = rounds_.emplace_back();
      columns_.clear();
      weights_.clear();
      std::uint32_t rows = 0;
      for (const Query& query : queries.first(std::min(queries.size(), job_.width))) {
        const SparseVector& weights = *query.weights;
        ScreenQuery sent{.first_weight = static_cast<std::uint32_t>(columns_.size()),
                         .last_weight = static_cast<std::uint32_t>(columns_.size() + weights.size()),
                         .first_row = rows};
        sent.last_row = rows += describe(query, sent);
        if (sent.last_weight > layout_.weight_room || rows > layout_.row_room) break;
        round.queries.push_back(sent);
        columns_.insert(columns_.end(), weights.indices.begin(), weights.indices.end());
        weights_.insert(weights_.end(), weights.values.begin(), weights.values.end());
      }
      answer(round, queries.first(round.queries.size()), multiply(round.queries));
      queries = queries.subspan(round.queries.size());
    }
  }

  std::vector<Round> finish_rounds() {
    gpu_->finish_downloads();
    return std::exchange(rounds_, {});
  }

  PanelScores<T> multiply(const std::vector<ScreenQuery>& queries) {
    Stream& stream = gpu_->stream();
    const std::size_t count = queries.size(), stride = panel_stride_for(count), width = job_.x.width;
    send(arrays_.queries, queries);
    send(arrays_.columns, columns_);
    send(arrays_.weights, weights_);
    stream.clear(arrays_.panel, width * stride * sizeof(T));
    launch(stream, count * SpreadWeights<T>::kThreads,
           SpreadWeights<T>{arrays_.queries, arrays_.columns, arrays_.weights, arrays_.panel, stride});
    for (std::size_t b = 0; b < layout_.blocks.size(); ++b) {
      const Range rows = layout_.blocks[b].rows;
      T* const out = arrays_.scores + (rows.first - job_.rows.first) * stride;
      if (job_.x.dense) {
        gpu_->blas().template multiply<T>({stride, rows.size(), width}, {arrays_.panel, stride},
                                          {dense_[b], width}, {out, stride});
      } else {
        multiply_csr(stream, sparse_[b], arrays_.panel, static_cast<unsigned>(stride), arrays_.tails,
                     StoreProduct<T>{out});
      }
    }
    const auto narrow = [](std::size_t size) { return static_cast<std::uint32_t>(size); };
    return {arrays_.scores,           arrays_.row_weights,      arrays_.queries, narrow(job_.rows.first),
            narrow(job_.rows.size()), narrow(layout_.segments), narrow(count),   narrow(stride)};
  }

  void select_highest(const PanelScores<T>& scores) {
    Stream& stream = gpu_->stream();
    const std::size_t totals = std::size_t{kKeyDigits} * scores.count;
    for (unsigned shift = kKeyBits; shift > 0;) {
      shift -= kKeyDigitBits;
      launch(stream, scores.threads(), CountDigits<T>{scores, shift, arrays_.counts});
      launch(stream, totals, AddSegments<std::uint32_t>{arrays_.counts, totals, scores.segments});
      launch(stream, scores.count, ChooseDigit{arrays_.queries, arrays_.counts, scores.count, shift});
    }
    launch(stream, scores.threads(), CountHits<T>{scores, arrays_.segment_hits});
    launch(stream, scores.count,
           PlaceHits{arrays_.queries, arrays_.segment_hits, scores.count, scores.segments});
    launch(stream, scores.threads(), WriteHits<T>{scores, arrays_.segment_hits, arrays_.hits});
  }

  const GpuScreenJob job_;
  const ScreenLayout layout_;
  const int number_;
  std::optional<Gpu> gpu_;
  ScreenArrays<T> arrays_{};
  std::vector<T*> dense_;       // by block
  std::vector<Csr<T>> sparse_;  // likewise
  std::vector<Round> rounds_;   // that have started
  // The weights of the round that is being sent, end to end.
  std::vector<std::uint32_t> columns_;
  std::vector<T> weights_;
};

}  // namespace

std::size_t screen_bytes(const GpuScreenJob& job, const GpuGrant& grant) {
  const ScreenLayout layout(job, grant);
  return job.x.precision == Precision::kSingle ? screen_bytes_as<float>(job, layout)
                                               : screen_bytes_as<double>(job, layout);
}

std::unique_ptr<descent::GpuScreen> make_screen(const GpuScreenJob& job, const GpuGrant& grant) {
  if (job.x.width > kMostEntries) throw OverGrant("the data has too many features for a GPU");
  const DeviceScope scope(grant.gpu);
  if (job.x.precision == Precision::kSingle) return std::make_unique<CudaScreen<float>>(job, grant);
  return std::make_unique<CudaScreen<double>>(job, grant);
}

}  // namespace lgpu::gpu
