#include <sys/resource.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <thread>

#include "liblinear_gpu.h"
#include "support/catch.h"
#include "support/files.h"
#include "support/reference.h"
#include "support/skip.h"

namespace lgpu::test {
namespace {

using DatasetHandle = std::unique_ptr<lgpu_dataset, decltype(&lgpu_dataset_free)>;
using ModelHandle = std::unique_ptr<lgpu_model, decltype(&lgpu_model_free)>;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Csr {
  explicit Csr(const Table& table)
      : rows(static_cast<std::int64_t>(table.rows())),
        columns(static_cast<std::int64_t>(table.columns())),
        offsets(table.starts.begin(), table.starts.end()),
        indices(table.indices.begin(), table.indices.end()),
        values(table.values),
        labels(table.labels) {}

  lgpu_status open(lgpu_dataset** dataset) const {
    return lgpu_dataset_from_csr(rows, columns, static_cast<std::int64_t>(values.size()), offsets.data(),
                                 indices.data(), LGPU_INT64, values.data(), LGPU_FLOAT64, dataset);
  }
  DatasetHandle open() const {
    lgpu_dataset* dataset = nullptr;
    REQUIRE(open(&dataset) == LGPU_OK);
    return {dataset, lgpu_dataset_free};
  }

  std::int64_t rows, columns;
  std::vector<std::int64_t> offsets, indices;
  std::vector<double> values, labels;
};

lgpu_options api_options(int solver) {
  lgpu_options options;
  lgpu_options_init(&options, sizeof options);
  options.solver = solver;
  options.device = LGPU_DEVICE_CPU;
  return options;
}

// Null on failure. Threads may call these three, as they assert nothing.
ModelHandle fit(const lgpu_dataset* dataset, const std::vector<double>& labels, const lgpu_options& options,
                lgpu_report* report = nullptr, const double* row_weights = nullptr) {
  lgpu_model* model = nullptr;
  lgpu_train(dataset, labels.data(), row_weights, &options, &model, report);
  return {model, lgpu_model_free};
}

ModelView view_of(const ModelHandle& model) {
  lgpu_model_info info{};
  info.size = sizeof info;
  lgpu_model_get_info(model.get(), &info);
  return {
      {static_cast<Solver>(info.solver), info.classes, info.features, info.bias}, info.labels, info.weights};
}

std::vector<double> weights_of(const ModelHandle& model) {
  const ModelView view = view_of(model);
  return {view.weights, view.weights + view.weight_count()};
}

lgpu_report empty_report() {
  lgpu_report report{};
  report.size = sizeof report;
  return report;
}

TEST_CASE("every form of the same matrix gives the same model") {
  Table table = make_table({.rows = 700, .columns = 30, .per_row = GENERATE(0U, 6U), .classes = 3});
  for (double& value : table.values) value = static_cast<float>(value);
  Csr csr(table);
  const lgpu_options options = api_options(0);
  const ModelHandle expected = fit(csr.open().get(), csr.labels, options);
  REQUIRE(expected);
  CHECK(certify(table, view_of(expected), options_for(Solver::kLogistic)).gradient_ratio <= 1);
  const auto check = [&](const auto& open, auto... arguments) {
    lgpu_dataset* dataset = nullptr;
    REQUIRE(open(csr.rows, csr.columns, arguments..., &dataset) == LGPU_OK);
    CHECK(weights_of(fit(dataset, csr.labels, options)) == weights_of(expected));
    lgpu_dataset_free(dataset);
  };

  const std::vector<std::int32_t> narrow(csr.indices.begin(), csr.indices.end());
  const std::vector<float> singles(csr.values.begin(), csr.values.end());
  check(lgpu_dataset_from_csr, csr.offsets.back(), csr.offsets.data(), narrow.data(), LGPU_INT32,
        singles.data(), LGPU_FLOAT32);
  check(lgpu_dataset_from_csr, csr.offsets.back(), csr.offsets.data(), narrow.data(), LGPU_INT32,
        csr.values.data(), LGPU_FLOAT64);

  // Every seventh row is reversed, and has each value as two halves.
  std::vector<std::int64_t> offsets{0}, indices;
  std::vector<double> values, by_row(csr.rows * 33, kNan);
  std::vector<float> by_column(csr.rows * csr.columns);
  for (std::int64_t row = 0; row < csr.rows; ++row) {
    std::fill_n(&by_row[row * 33], csr.columns, 0);
    for (std::int64_t e = csr.offsets[row]; e < csr.offsets[row + 1]; ++e) {
      by_row[row * 33 + csr.indices[e]] = by_column[csr.indices[e] * csr.rows + row] = singles[e];
      const std::size_t copies = row % 7 == 0 ? 2 : 1;
      const std::int64_t from = copies == 2 ? csr.offsets[row] + csr.offsets[row + 1] - 1 - e : e;
      indices.insert(indices.end(), copies, csr.indices[from]);
      values.insert(values.end(), copies, csr.values[from] / static_cast<double>(copies));
    }
    offsets.push_back(static_cast<std::int64_t>(values.size()));
  }
  check(lgpu_dataset_from_csr, offsets.back(), offsets.data(), indices.data(), LGPU_INT64, values.data(),
        LGPU_FLOAT64);
  check(lgpu_dataset_from_dense, by_row.data(), LGPU_FLOAT64, 33, 1);
  check(lgpu_dataset_from_dense, by_column.data(), LGPU_FLOAT32, 1, csr.rows);
}

TEST_CASE("a dataset that has been trained on in float32 still has all its precision, and takes any bias") {
  const Shape shape{.rows = 8000, .columns = 10};
  const Csr csr(make_table(shape));
  const DatasetHandle dataset = csr.open();
  for (const auto& [tolerance, bias] :
       {std::pair{0.01, -1.0}, {1e-11, -1}, {0.01, 2}, {0.01, 1}, {1e-11, 1}}) {
    CAPTURE(tolerance, bias);
    lgpu_options options = api_options(0);
    TrainOptions same = options_for(Solver::kLogistic);
    options.tolerance = same.tolerance = tolerance;
    Shape with_bias = shape;
    options.bias = with_bias.bias = bias;
    lgpu_report report = empty_report();
    const ModelHandle model = fit(dataset.get(), csr.labels, options, &report);
    const Certificate found = certify(make_table(with_bias), view_of(model), same);
    CHECK(found.gradient_ratio <= 1);
    CHECK(report.objective == Approx(found.objective));
    CHECK((report.converged == 1 && report.iterations > 0 && report.device == LGPU_DEVICE_CPU));
  }
}

TEST_CASE("a report and a model give the gaps, and a report from before those keeps its size") {
  const Table table = make_table({.classes = 3});
  const Csr csr(table);
  const DatasetHandle dataset = csr.open();
  lgpu_options options = api_options(0);
  options.max_iterations = 1;
  lgpu_report report{};
  report.size = sizeof report;
  const ModelHandle model = fit(dataset.get(), csr.labels, options, &report);
  CHECK(report.gap > 0);
  CHECK(report.gap <= 1.0001 * certify(table, view_of(model), options_for(Solver::kLogistic)).gap);
  lgpu_model_info info{};
  info.size = sizeof info;
  REQUIRE(lgpu_model_get_info(model.get(), &info) == LGPU_OK);
  REQUIRE(info.problems == 3);
  CHECK(info.gaps[0] + info.gaps[1] + info.gaps[2] == Approx(report.gap));
  CHECK(info.objectives[0] + info.objectives[1] + info.objectives[2] == Approx(report.objective));

  lgpu_report older{};
  older.size = offsetof(lgpu_report, gap);
  older.gap = -1;
  options.max_iterations = 0;
  fit(dataset.get(), csr.labels, options, &older);
  CHECK((older.converged == 1 && older.gap == -1));
  CHECK(report.objective - report.gap <= older.objective);
}

TEST_CASE("l1_ratio mixes the penalties, and must be from 0 to 1") {
  const Table table = make_table({});
  const Csr csr(table);
  const DatasetHandle dataset = csr.open();
  lgpu_options options = api_options(6);
  CHECK(options.l1_ratio == 1);
  options.tolerance = 1e-8;
  options.l1_ratio = 0.25;
  lgpu_report report = empty_report();
  const ModelHandle model = fit(dataset.get(), csr.labels, options, &report);
  REQUIRE(model);
  double ridge_less_norm = 0;
  for (const double w : weights_of(model)) ridge_less_norm += w * w / 2 - std::abs(w);
  const double under_l2 = certify(table, view_of(model), options_for(Solver::kLogistic)).objective;
  CHECK(report.objective == Approx(under_l2 - 0.25 * ridge_less_norm));
  CHECK((report.converged == 1 && report.gap <= 1e-8 * report.objective));

  for (const auto& [solver, ratio] : {std::pair{6, 1.5}, {5, kNan}, {6, -0.5}}) {
    options.solver = solver;
    options.l1_ratio = ratio;
    CHECK(!fit(dataset.get(), csr.labels, options));
    CHECK(std::strstr(lgpu_last_error(), "ratio") != nullptr);
  }
}

TEST_CASE("weights, a warm start, the iteration limit and messages reach the solver and the caller") {
  const Csr csr(make_table({.spread = 50}));
  const DatasetHandle dataset = csr.open();
  lgpu_options options = api_options(0);
  options.tolerance = 1e-8;
  std::vector<double> row_weights;
  for (const double label : csr.labels) row_weights.push_back(label == 2 ? 3 : 1);
  const ModelHandle by_rows = fit(dataset.get(), csr.labels, options, nullptr, row_weights.data());

  const std::int32_t label = 2;
  const double weight = 3;
  options.class_weight_count = 1;
  options.class_labels = &label;
  options.class_weights = &weight;
  options.initial_model = by_rows.get();
  options.tolerance = 1e-6;
  lgpu_report report = empty_report();
  CHECK(weights_of(fit(dataset.get(), csr.labels, options, &report)) == weights_of(by_rows));
  CHECK(report.iterations == 0);

  std::array<std::string, 2> heard;
  options.context = &heard;
  options.message = [](void* context, int kind, const char* text) {
    static_cast<decltype(heard)*>(context)->at(kind) += text;
  };
  options.initial_model = nullptr;
  options.max_iterations = 2;
  CHECK(fit(dataset.get(), csr.labels, options, &report));
  CHECK((report.converged == 0 && report.iterations == 2));
  CHECK_THAT(heard[LGPU_LOG], Contains("iter  2 "));
  CHECK_THAT(heard[LGPU_WARNING], Contains("max number of iterations") && EndsWith("\n"));
}

TEST_CASE("prediction adds the bias, skips unknown columns, and survives saving and loading") {
  const int classes = GENERATE(2, 3);
  const Csr csr(make_table({.columns = 9, .classes = classes}));
  lgpu_options options = api_options(0);
  options.bias = 2;
  const ModelHandle trained = fit(csr.open().get(), csr.labels, options);
  const Folder folder;
  lgpu_model* loaded = nullptr;
  REQUIRE(lgpu_model_save(trained.get(), folder.path("m").c_str()) == LGPU_OK);
  REQUIRE(lgpu_model_load(folder.path("m").c_str(), &loaded) == LGPU_OK);
  const ModelHandle model(loaded, lgpu_model_free);
  CHECK(weights_of(model) == weights_of(trained));
  CHECK(lgpu_model_save(loaded, folder.path("absent/m").c_str()) == LGPU_FILE_ERROR);
  CHECK(lgpu_model_load(folder.write("short", "solver_type L2R_LR\n").c_str(), &loaded) == LGPU_FILE_ERROR);
  CHECK(loaded == nullptr);

  const Csr wider(make_table({.rows = 7001, .columns = 11}));
  const ModelView view = view_of(trained);
  const std::size_t outputs = view.outputs();
  std::vector<double> predictions(wider.rows), values(wider.rows * outputs), odds(wider.rows * classes);
  REQUIRE(lgpu_predict(model.get(), wider.open().get(), 2, predictions.data(), values.data(), odds.data()) ==
          LGPU_OK);
  for (std::size_t row = 0; row < predictions.size(); row += 125) {
    std::vector<double> sigmoids;
    for (std::size_t c = 0; c < outputs; ++c) {
      double sum = 2 * view.weights[9 * outputs + c];
      for (std::size_t j = 0; j < 9; ++j) sum += wider.values[row * 11 + j] * view.weights[j * outputs + c];
      CHECK(values[row * outputs + c] == Approx(sum));
      sigmoids.push_back(1 / (1 + std::exp(-sum)));
    }
    if (classes == 2) sigmoids.push_back(1 - sigmoids[0]);
    CHECK(odds[(row + 1) * classes - 1] ==
          Approx(sigmoids.back() / std::accumulate(sigmoids.begin(), sigmoids.end(), 0.0)));
    CHECK(predictions[row] ==
          view.labels[std::max_element(sigmoids.begin(), sigmoids.end()) - sigmoids.begin()]);
  }
  CHECK(lgpu_predict(fit(csr.open().get(), csr.labels, api_options(2)).get(), wider.open().get(), 0, nullptr,
                     nullptr, odds.data()) == LGPU_INVALID_INPUT);
}

TEST_CASE("bad input gives a status and a reason") {
  Csr csr(make_table({.rows = 8000, .columns = 10}));
  lgpu_options options = api_options(GENERATE(0, 1));
  lgpu_report report = empty_report();
  std::vector<double> weights(csr.labels.size(), 1);
  const std::size_t late = 7777 * 10;  // in no row that a survey looks at
  using Case = std::pair<const char*, std::function<void()>>;
  const std::vector<Case> cases{
      {"row 7778 has the value nan at the column index 3", [&] { csr.values[late + 3] = kNan; }},
      {"row 7778 has the value inf", [&] { csr.values[late] = HUGE_VAL; }},
      {"row 7778 has the column index -1", [&] { csr.indices[late] = -1; }},
      {"row 7778 has the column index 10, but there are 10", [&] { csr.indices[late + 9] = 10; }},
      {"the column index 4294967300", [&] { csr.indices[late + 4] += std::int64_t{1} << 32; }},
      {"offsets[5] is 3, outside 40..80000", [&] { csr.offsets[5] = 3; }},
      {"offsets[0] is -1", [&] { csr.offsets[0] = -1; }},
      {"offsets[8000] is 80001", [&] { ++csr.offsets.back(); }},
      {"rows is -1", [&] { csr.rows = -1; }},
      {"rows is 1099511627776", [&] { csr.rows = std::int64_t{1} << 40; }},
      {"columns is 4294967306", [&] { csr.columns += std::int64_t{1} << 32; }},
      {"no rows", [&] { csr.rows = 0; }},
      {"the label of row 3", [&] { csr.labels[2] = kNan; }},
      {"the weight of row 3", [&] { weights[2] = -1; }},
      {"all row weights are 0", [&] { weights.assign(weights.size(), 0); }},
      {"C is not a finite number", [&] { options.cost = kNan; }},
      {"bias is not a finite number", [&] { options.bias = kNan; }},
      {"unknown solver type", [&] { options.solver = 9; }},
      {"unknown device", [&] { options.device = 5; }},
      {"threads is negative", [&] { options.threads = -1; }},
      {"class_labels is NULL", [&] { options.class_weight_count = 1; }},
      {"gpus is NULL", [&] { options.gpu_count = 1; }},
      {"not sizeof(lgpu_options)", [&] { options.size = 0; }},
      {"not sizeof(lgpu_report)", [&] { report.size = 0; }},
  };
  const auto good = std::tuple(csr, options, report, weights);
  for (const auto& [reason, spoil] : cases) {
    CAPTURE(reason, options.solver);
    spoil();
    lgpu_dataset* dataset = nullptr;
    lgpu_model* model = nullptr;
    lgpu_status status = csr.open(&dataset);
    if (status == LGPU_OK)
      status = lgpu_train(dataset, csr.labels.data(), weights.data(), &options, &model, &report);
    CHECK((status == LGPU_INVALID_INPUT && model == nullptr));
    CHECK_THAT(lgpu_last_error(), Contains(reason));
    lgpu_dataset_free(dataset);
    std::tie(csr, options, report, weights) = good;
  }
}

TEST_CASE("missing arguments and impossible dense arrays are refused") {
  const std::array<float, 4> x{1, 2, NAN, 4};
  lgpu_dataset* dataset = nullptr;
  lgpu_model* model = nullptr;
  const auto refused = [](lgpu_status status, const char* reason) {
    CHECK(status == LGPU_INVALID_INPUT);
    CHECK_THAT(lgpu_last_error(), Contains(reason));
  };
  refused(lgpu_dataset_from_dense(2, 2, nullptr, LGPU_FLOAT32, 2, 1, &dataset), "values is NULL");
  refused(lgpu_dataset_from_dense(2, 2, x.data(), LGPU_INT32, 2, 1, &dataset), "value_type");
  refused(lgpu_dataset_from_dense(2, 2, x.data(), LGPU_FLOAT32, -2, 1, &dataset), "negative");
  refused(lgpu_dataset_from_dense(9, 2, x.data(), LGPU_FLOAT32, INT64_MAX / 4, 1, &dataset), "no array");
  refused(lgpu_dataset_from_dense(2, 2, x.data(), LGPU_FLOAT32, 2, 1, nullptr), "dataset is NULL");
  refused(lgpu_dataset_from_csr(0, 0, 0, nullptr, nullptr, 0, nullptr, 0, &dataset), "offsets is NULL");
  refused(lgpu_train(nullptr, nullptr, nullptr, nullptr, &model, nullptr), "dataset is NULL");
  refused(lgpu_predict(nullptr, nullptr, 0, nullptr, nullptr, nullptr), "model is NULL");
  refused(lgpu_model_load(nullptr, &model), "path is NULL");

  REQUIRE(lgpu_dataset_from_dense(2, 2, x.data(), LGPU_FLOAT32, 2, 1, &dataset) == LGPU_OK);
  refused(lgpu_train(dataset, nullptr, nullptr, nullptr, &model, nullptr), "labels is NULL");
  refused(lgpu_train(dataset, std::array{1.0, 2.0}.data(), nullptr, nullptr, &model, nullptr),
          "row 2 has the value nan at the column index 0");
  lgpu_dataset_free(dataset);
}

TEST_CASE("solver 21 needs no labels, and a dataset without rows can be predicted") {
  const std::array<double, 6> x{1, 2, 1.1, 2.1, 0.1, 0.3};
  lgpu_dataset *rows = nullptr, *none = nullptr;
  REQUIRE(lgpu_dataset_from_dense(3, 2, x.data(), LGPU_FLOAT64, 2, 1, &rows) == LGPU_OK);
  REQUIRE(lgpu_dataset_from_dense(0, 1'900'000'000, nullptr, LGPU_FLOAT64, 0, 1, &none) == LGPU_OK);
  const ModelHandle model = fit(rows, {}, api_options(21));
  std::array<double, 3> predictions{};
  CHECK(lgpu_predict(model.get(), rows, 0, predictions.data(), nullptr, nullptr) == LGPU_OK);
  CHECK((predictions[1] == 1 && predictions[2] == -1));
  CHECK(lgpu_predict(model.get(), none, 0, nullptr, nullptr, nullptr) == LGPU_OK);
  lgpu_dataset_free(rows);
  lgpu_dataset_free(none);
}

TEST_CASE("a caller with a later header is served until it sets an option that is unknown here") {
  struct {
    lgpu_options known;
    std::int64_t added = 7;
  } later;
  REQUIRE(lgpu_options_init(&later.known, sizeof later) == LGPU_OK);
  const Csr csr(make_table({}));
  CHECK(fit(csr.open().get(), csr.labels, later.known));
  later.added = 7;
  CHECK(!fit(csr.open().get(), csr.labels, later.known));
  CHECK_THAT(lgpu_last_error(), Contains("later release"));
}

TEST_CASE("running out of memory is a status, and the next training works") {
#ifdef LIBLINEAR_GPU_SANITIZE
  report_skip("AddressSanitizer cannot run in a limited address space");
#else
  const Csr small(make_table({}));
  Csr wide = small;
  wide.columns =
      GENERATE(30'000'000, 1'900'000'000);  // the solver's arrays do not fit, or the model does not
  const DatasetHandle fitting = small.open(), too_large = wide.open();
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  rlimit before{};
  getrlimit(RLIMIT_AS, &before);
  const rlimit tight{pages * getpagesize() + (300 << 20), before.rlim_max};
  REQUIRE(setrlimit(RLIMIT_AS, &tight) == 0);
  const lgpu_options options = api_options(0);
  lgpu_model* model = nullptr;
  CHECK(lgpu_train(too_large.get(), wide.labels.data(), nullptr, &options, &model, nullptr) ==
        LGPU_OUT_OF_MEMORY);
  CHECK_THAT(lgpu_last_error(), Contains("out of memory"));
  CHECK(fit(fitting.get(), small.labels, options));
  setrlimit(RLIMIT_AS, &before);
#endif
}

TEST_CASE("the progress callback can cancel, and the dataset stays usable") {
  const Csr csr(make_table({.rows = 8000, .columns = 10, .classes = 3}));
  const DatasetHandle dataset = csr.open();
  lgpu_options options = api_options(GENERATE(0, 1));
  const ModelHandle expected = fit(csr.open().get(), csr.labels, options);
  int calls_left = 2;
  options.context = &calls_left;
  options.progress = [](void* left, double) { return --*static_cast<int*>(left) == 0 ? 1 : 0; };
  lgpu_model* model = nullptr;
  CHECK(lgpu_train(dataset.get(), csr.labels.data(), nullptr, &options, &model, nullptr) == LGPU_CANCELLED);
  CHECK((model == nullptr && calls_left == 0));
  CHECK(weights_of(fit(dataset.get(), csr.labels, options)) == weights_of(expected));
}

TEST_CASE("threads that share a dataset get the models and errors that they would get alone") {
  const Csr csr(make_table({.rows = 6000, .columns = 5000, .per_row = 40, .classes = 4}));
  const auto work = [&](const lgpu_dataset* dataset, int number) {
    lgpu_options options = api_options(number % 3);
    options.threads = 2;
    options.bias = number % 2 == 0 ? -1 : 1;
    options.cost = number == 5 ? 0 : 0.01;
    std::vector<double> labels = csr.labels;
    for (double& label : labels) label = label == number % 4 + 1 ? 1 : -1;
    const ModelHandle model = fit(dataset, labels, options);
    return std::pair(weights_of(model), std::string(model ? "" : lgpu_last_error()));
  };
  const DatasetHandle shared = csr.open();
  std::vector<std::pair<std::vector<double>, std::string>> results(6);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (int i = 0; i < 6; ++i) threads.emplace_back([&, i] { results[i] = work(shared.get(), i); });
  for (std::thread& thread : threads) thread.join();
  for (int i = 0; i < 6; ++i) {
    CHECK(results[i].first.empty() == (i == 5));
    CHECK((results[i] == work(csr.open().get(), i)));
  }
}

TEST_CASE("liblinear-gpu.so.1 exports the header's functions and nothing else") {
  const Folder folder;
  CHECK(folder.output_of("nm -D --defined-only -j '" GPU_API_LIBRARY "' | sort") ==
        folder.output_of("grep -oP '^\\w.*?\\Klgpu_\\w+(?=\\()' '" GPU_API_HEADER "' | sort"));
}

}  // namespace
}  // namespace lgpu::test
