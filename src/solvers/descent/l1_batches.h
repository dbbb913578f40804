#pragma once

// Sweeps of coordinate descent on many threads. A batch of columns is visited at once, each as if the others
// stood still. Sparse columns share few rows, so that is nearly as good as one after the other. Where it is
// not, the batch's move is shortened, so that it still descends, and later batches are smaller.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.h"
#include "core/function_ref.h"
#include "solvers/descent/l1_model.h"

namespace lgpu::descent {

// Sums over visits, whose changes of the step are d.
struct VisitSums {
  double fall = 0;  // what d gains by the gradients and the penalty alone
  double violation = 0, light_violation = 0;
  double worst = 0;  // the largest, not the sum
  // Batches supplies these.
  double curvature = 0;  // d'(X'DX + damping) d
  double overlap = 0;    // of d with the pivot

  void operator+=(const VisitSums& more);
};

class Batches {
 public:
  // Sets the coordinate's step, given its (X'DX s), and adds to the sums. Returns false if the coordinate is
  // to drop out. Many threads call it at once.
  using Visit = FunctionRef<bool(Coordinate& at, double product, VisitSums& sums)>;
  // Hears a batch's sums, and returns the share of its move that is kept.
  using Judge = FunctionRef<double(const VisitSums& sums)>;

  Batches(SharedProducts& model, std::size_t rows, std::uint64_t seed);

  // Chooses the coordinates to sweep. Returns false if one thread would be quicker.
  bool deal(std::span<Coordinate> coordinates, const Coordinate* left_out);
  VisitSums sweep(Visit visit, Judge judge) { return sweep(false, visit, judge); }
  // Only the columns of up to kShortColumn entries.
  void sweep_short(Visit visit, Judge judge) { sweep(true, visit, judge); }

 private:
  struct Moved {
    Coordinate* at;
    double change;
  };

  // Coordinates that one thread visits.
  struct alignas(kCacheLine) Hand {
    std::vector<Coordinate*> members;  // by length; null for one that has dropped out in this sweep
    std::size_t shorts = 0;            // so many of them are short
    std::size_t entries = 0, short_entries = 0;
    std::vector<Coordinate*> singles;  // the columns whose only entry is in this thread's rows, ascending
    std::vector<std::vector<Coordinate*>> singles_by_part;  // while they are dealt
    // The rest is of the present batch.
    std::vector<Coordinate*> batch;
    std::vector<std::size_t> places;  // of those, in `members`
    std::vector<Moved> moved;
    VisitSums sums;
    std::vector<double> partial_products;  // of the long columns, in this thread's rows

    void tidy();
  };

  struct Turn {
    std::size_t batch, batches;
    bool only_short;
    bool fills_rows;  // whether the batch touches most of their cache lines
    std::uint64_t salt;
  };

  VisitSums sweep(bool only_short, Visit visit, Judge judge);
  void deal_singles(std::span<Coordinate> singles, const Coordinate* left_out);
  VisitSums move_singles(Visit visit);
  static void draw(Hand& hand, const Turn& turn, std::size_t number);
  void visit_member(Hand& hand, std::size_t i, double product, std::size_t sender, Visit visit);
  VisitSums move_batch(const Turn& turn, Visit visit);
  void shorten_batch(double share);
  std::size_t entries(bool only_short) const;
  std::size_t batches_for(std::size_t work, bool only_short) const;
  template <class Task>
  void on_each_hand(const Task& task);

  SharedProducts& model_;
  std::size_t rows_;
  std::vector<Hand> hands_;
  Hand long_;  // the columns that all threads share, by rows
  std::uint64_t salt_;
  std::size_t least_batches_;  // in a sweep; more where columns get in each other's way
};

}  // namespace lgpu::descent
