#include "backend/cpu/shared_scores.h"

#include <algorithm>

#include "comm/communicator.h"

namespace lgpu::cpu {
namespace {

template <class T>
class SharingRunner final : public PassRunner<T> {
 public:
  SharingRunner(const Job& job, std::unique_ptr<PassRunner<T>> own)
      : ranks_(*job.part.ranks), own_(std::move(own)), rows_(job.data->rows), scores_(job.width * rows_) {}

  double run(const Pass<T>& pass) override {
    if (pass.in == nullptr) return own_->run(pass);
    const auto keep = [&](std::size_t, std::size_t slot, Range rows, T* scores) {
      std::copy_n(scores, rows.size(), &scores_[slot * rows_ + rows.first]);
    };
    const double readings =
        own_->run({.slots = pass.slots, .in = pass.in, .transform = keep, .relevant = pass.relevant});
    for (const std::size_t slot : pass.slots) ranks_.sum(std::span(&scores_[slot * rows_], rows_), "scores");

    const auto transform = [&](std::size_t worker, std::size_t slot, Range rows, T* scores) {
      std::copy_n(&scores_[slot * rows_ + rows.first], rows.size(), scores);
      pass.transform(worker, slot, rows, scores);
    };
    Pass<T> rest = pass;
    rest.in = nullptr;
    rest.transform = transform;
    const double more = own_->run(rest);
    return pass.out == nullptr ? readings : readings + more;
  }

 private:
  Communicator& ranks_;
  std::unique_ptr<PassRunner<T>> own_;
  std::size_t rows_;
  Buffer<T> scores_;
};

}  // namespace

template <class T>
std::unique_ptr<PassRunner<T>> share_scores(const Job& job, std::unique_ptr<PassRunner<T>> own) {
  return std::make_unique<SharingRunner<T>>(job, std::move(own));
}

template std::unique_ptr<PassRunner<float>> share_scores(const Job&, std::unique_ptr<PassRunner<float>>);
template std::unique_ptr<PassRunner<double>> share_scores(const Job&, std::unique_ptr<PassRunner<double>>);

}  // namespace lgpu::cpu
