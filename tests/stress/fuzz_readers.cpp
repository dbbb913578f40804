// Gives any bytes to the reader that $READER names. It must refuse them with an Error, or keep its promises.
// `./dev fuzz` links this with libFuzzer. Otherwise it is a program that reads the files in its arguments.

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <map>
#include <numeric>

#include "cli/rescore/parameter_file.h"
#include "core/error.h"
#include "factor/model.h"
#include "factor/rating_file.h"
#include "io/data_file.h"
#include "io/model_file.h"
#include "io/multilabel_file.h"
#include "io/row_weights.h"
#include "kernel/model.h"
#include "kernel/precomputed.h"
#include "rescore/digest.h"
#include "rescore/pin_reader.h"
#include "scale/range_file.h"

namespace lgpu::fuzz {
namespace {

Observer silent;

void promise(bool kept, std::string_view what) {
  if (kept) return;
  fmt::print(stderr, "broken promise: {}\n", what);
  std::abort();
}

template <class Numbers>
bool all_finite(const Numbers& numbers) {
  return std::all_of(numbers.begin(), numbers.end(), [](double x) { return std::isfinite(x); });
}

template <class Numbers>
bool strictly_ascend(const Numbers& numbers) {
  return std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end();
}

// The labels, indices and values in their order.
std::vector<double> numbers_of_rows(const std::string& path, const ReadOptions& options) {
  InputFile file(path, "input");
  const DataFile data(file, options, silent);
  std::vector<double> numbers(data.labels().begin(), data.labels().end());
  const LabelSets& sets = data.label_sets();
  promise(sets.rows() == (options.labels == RowLabels::kList ? data.rows() : 0), "each row has its labels");
  for (std::size_t row = 0; row < sets.rows(); ++row) {
    promise(strictly_ascend(sets.of(row)), "a row's labels ascend");
    numbers.insert(numbers.end(), sets.of(row).begin(), sets.of(row).end());
    numbers.push_back(0.5);
  }
  data.scan({0, data.rows()}, [&](const RowBlock& block) {
    for (std::size_t row = 0; row < block.rows; ++row) {
      for (std::size_t e = block.starts[row]; e < block.starts[row + 1]; ++e) {
        promise(e == block.starts[row] || block.columns[e] > block.columns[e - 1], "columns ascend");
        promise(block.columns[e] < data.columns(), "columns are within the width");
        numbers.insert(numbers.end(), {static_cast<double>(block.columns[e]), block.values[e]});
      }
      numbers.push_back(-1);
    }
  });
  promise(all_finite(numbers), "labels and values are finite");
  return numbers;
}

template <RowLabels kLabels>
void try_data(const std::string& path) {
  const std::vector<double> numbers = numbers_of_rows(path, {.labels = kLabels});
  try {
    promise(numbers == numbers_of_rows(path, {.chunk_bytes = 16, .labels = kLabels}),
            "chunks do not change the rows");
  } catch (const Error& refusal) {
    promise(false, refusal.what());
  }
}

void try_model(const std::string& path) {
  const Model model = read_model(path, 1);
  promise(all_finite(std::span(model.weights.get(), model.weight_count())), "weights are finite");
  promise(!has_labels(model.solver) || std::ssize(model.labels) == model.classes, "each class has a label");
}

void try_multilabel_model(const std::string& path) {
  const MultilabelModel model = read_multilabel_model(path, 1);
  promise(strictly_ascend(model.labels) && model.labels.size() == model.weights.size(),
          "labels ascend, and each has weights");
  const std::size_t columns = static_cast<std::size_t>(model.features) + (model.bias >= 0 ? 1 : 0);
  for (const SparseVector& weights : model.weights) {
    promise(all_finite(weights.values), "weights are finite");
    promise(strictly_ascend(weights.indices) && (weights.size() == 0 || weights.indices.back() < columns),
            "columns ascend within the width");
  }
}

void try_kernel_model(const std::string& path) {
  const kernel::Model model = kernel::read_model(path, 1);
  promise(all_finite(model.coefficients), "coefficients are finite");
  promise(model.rho.size() == (model.others() + 1) * model.others() / 2, "each pair of classes has a rho");
  promise(
      model.sigmoids.size() == (model.has_probabilities && has_classes(model.type) ? model.rho.size() : 0),
      "each pair has a sigmoid, if any has");
  promise(model.function.kind != kernel::Kind::kPrecomputed ||
              std::ranges::all_of(model.support, kernel::serial_of),
          "a precomputed kernel's support vectors have serial numbers");
  promise(std::reduce(model.counts.begin(), model.counts.end()) == model.support.size() &&
              model.coefficients.size() == model.support.size() * model.others(),
          "each support vector has a class and its coefficients");
}

void try_pin(const std::string& path) {
  const rescore::PsmTable table = rescore::read_pin_files({&path, 1}, {.keeps_time_and_mass = true}, silent);
  promise(table.matrix.rows == table.size() && table.matrix.features == table.feature_names.size(),
          "the matrix has a row for each match and a column for each name");
  promise(all_finite(table.matrix.values), "features are finite");
  for (const rescore::Psm& psm : table.psms) {
    promise(psm.run < table.run_names.size(), "each run has a name");
    promise(psm.text().peptide.find('\t') == std::string_view::npos, "the peptide is one cell");
  }
}

void try_parameters(const std::string& path) {
  cli::read_parameter_file(path, [](cli::Words words) {
    promise(!words.empty() && words[0][0] == '-', "a line begins with an option");
  });
}

void try_weights(const std::string& path) {
  InputFile file(path, "weight");
  for (const double weight : read_row_weights(file))
    promise(weight >= 0 && std::isfinite(weight), "row weights are finite and not negative");
}

void try_ranges(const std::string& path) { range_file_text(read_range_file(path)); }

void try_fasta(const std::string& path) {
  const std::vector proteins = rescore::digest_fasta(path, rescore::enzyme_named("trypsin"), {"decoy_"}, 1);
  for (const rescore::DigestedProtein& protein : proteins)
    promise(protein.leader < proteins.size(), "a leader is a protein");
}

void try_ratings(const std::string& path) {
  Communicator alone;
  const factor::Ratings ratings = factor::read_ratings(path, 1, alone, silent);
  for (const factor::Ratings::Piece& piece : ratings.pieces) {
    for (const auto& [node, rating] : piece.edges) {
      promise(std::max(node[0], node[1]) <= factor::kLargestId && std::isfinite(rating),
              "ids are in range, and ratings finite");
    }
  }
}

void try_factors(const std::string& path) {
  const factor::Model model = factor::read_model(path);
  for (const factor::Side side : factor::kSides) {
    promise(std::is_sorted(model.ids[side].begin(), model.ids[side].end()), "ids ascend");
    promise(all_finite(model.vectors[side].values), "vectors are finite");
  }
}

// Returns whether the file was accepted.
bool try_file(const std::string& path) {
  static const std::map<std::string_view, void (*)(const std::string&)> kReaders = {
      {"data", try_data<RowLabels::kOne>},
      {"multilabel-data", try_data<RowLabels::kList>},
      {"multilabel-model", try_multilabel_model},
      {"model", try_model},
      {"pin", try_pin},
      {"parameters", try_parameters},
      {"weights", try_weights},
      {"ranges", try_ranges},
      {"fasta", try_fasta},
      {"ratings", try_ratings},
      {"factors", try_factors},
      {"kernel-model", try_kernel_model}};
  static const auto reader = kReaders.at(std::getenv("READER") != nullptr ? std::getenv("READER") : "");
  try {
    reader(path);
    return true;
  } catch (const Error& refusal) {
    promise(std::string_view(refusal.what()).find(path) != std::string_view::npos,
            "a refusal names its file");
    return false;
  }
}

}  // namespace
}  // namespace lgpu::fuzz

#ifdef WITH_LIBFUZZER
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t count) {
  // libzstd reserves the window that a frame asks for, up to 2 GiB, which the limit on malloc would report.
  if (std::string_view(bytes, count).find("\xb5\x2f\xfd") != std::string_view::npos) return 0;
  static const int file = memfd_create("input", 0);
  const bool written =
      ftruncate(file, 0) == 0 && pwrite(file, bytes, count, 0) == static_cast<ssize_t>(count);
  lgpu::fuzz::promise(written, "the input can be stored");
  lgpu::fuzz::try_file(fmt::format("/proc/self/fd/{}", file));
  return 0;
}
#else
// Files whose names begin with "bad" must be refused, and all others accepted.
int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that fails the test, as it should
  for (const std::string path : std::span(argv + 1, argv + argc))
    lgpu::fuzz::promise(lgpu::fuzz::try_file(path) == !path.starts_with("bad"), path);
  return argc > 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
#endif
