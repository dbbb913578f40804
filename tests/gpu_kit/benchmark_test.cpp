// The GPU kit's benchmark. Its GPU rows run on the simulated device, whose timings mean nothing.

#include <unistd.h>

#include <csignal>
#include <numeric>
#include <string>
#include <vector>

#include "cuda/simulator/simulator.h"
#include "gpu/child.h"
#include "gpu/factor_part.h"
#include "gpu/judge.h"
#include "gpu/kernel_part.h"
#include "gpu/linear_part.h"
#include "gpu/rescore_part.h"
#include "gpu/torch_peer.h"
#include "support/catch.h"
#include "support/files.h"
#include "support/reference.h"
#include "support/skip.h"

namespace lgpu::test {
namespace {

Table table_of(const problem& rows) {
  Table table;
  for (int row = 0; row < rows.l; ++row) {
    for (const feature_node* node = rows.x[row]; node->index != -1; ++node) {
      table.add(node->index - 1, node->value);
    }
    table.end_row(rows.y[row]);
  }
  return table;
}

// The product's own library stands in for both peers, as it has the usual layout.
kit::Settings simulated_settings() {
  setenv("LIBLINEAR_GPU_DEVICE", "cpu", 1);
  kit::Settings settings;
  settings.values = 1e5;
  settings.seconds = 500;
  settings.threads = 2;
  settings.has_gpu = true;
  settings.probe = SIMULATED_PROBE;
  settings.official = settings.multicore = {LINEAR_LIBRARY};
  settings.fashion = "/usr/share/datasets/fashion-mnist";
  settings.torch = {"/no/such/python"};
  settings.most_runs = 1;
  settings.gpus.library_bytes = 0;
  return settings;
}

std::size_t count_figures(const kit::Section& section, const std::string& target) {
  return std::ranges::count(section.figures, target, &kit::Figure::target);
}

TEST_CASE("generated data is well formed, and the same on any threads") {
  for (const kit::Shape& shape : kit::kShapes) {
    CAPTURE(shape.name);
    kit::Data data(shape, 4e5, 1);
    const Table table = table_of(data.all_rows());
    const Table again = table_of(kit::Data(shape, 4e5, 3).all_rows());
    CHECK((table.indices == again.indices && table.values == again.values && table.labels == again.labels));
    CHECK(table.values.size() == data.values());
    CHECK(data.values() == Approx(4e5).epsilon(0.05));
    CHECK(table.columns() <= data.columns());
    CHECK(std::ranges::count(table.labels, 1.0) / (1.0 * table.rows()) == Approx(0.5).margin(0.25));

    std::vector<std::size_t> counts(data.columns());
    std::size_t out_of_order = 0;
    for (std::size_t row = 0; row < table.rows(); ++row) {
      for (auto e = table.starts[row]; e < table.starts[row + 1]; ++e) {
        ++counts[table.indices[e]];
        out_of_order += e > table.starts[row] && table.indices[e] <= table.indices[e - 1];
      }
    }
    CHECK(out_of_order == 0);
    std::ranges::sort(counts);
    if (!shape.is_dense()) CHECK(counts.back() > 20 * counts[counts.size() / 2]);
  }
}

TEST_CASE("a sample keeps just its own columns, in their order") {
  feature_node first[] = {{2, 1}, {9, 1}, {-1, 0}};
  feature_node second[] = {{5, 1}, {9, 1}, {-1, 0}};
  feature_node* starts[] = {first, second};
  double labels[] = {1, -1};
  problem rows{2, 12, labels, starts, -1};
  kit::drop_unused_columns(rows);
  CHECK(rows.n == 3);
  CHECK(table_of(rows).indices == std::vector<std::uint32_t>{0, 2, 1, 2});
}

TEST_CASE("the judge agrees with the tests' certificate") {
  kit::Data data(kit::kShapes[1], 1e5, 2);
  Table table = table_of(data.all_rows());
  table.column_count = data.columns();
  TrainOptions options = options_for(GENERATE(Solver::kLogistic, Solver::kSquaredHinge));
  options.tolerance = kit::kTolerance;
  std::vector<double> weights(data.columns());
  for (std::size_t j = 0; j < weights.size(); ++j) weights[j] = std::sin(static_cast<double>(j));
  const int labels[] = {1, -1};
  const ModelView view{{options.solver, 2, static_cast<int>(weights.size())}, labels, weights.data()};

  const Certificate expected = certify(table, view, options);
  const kit::Quality found = kit::judge({data.all_rows(), options.solver, 3}, weights);
  CHECK(found.objective == Approx(expected.objective).epsilon(1e-10));
  CHECK(found.gradient_ratio == Approx(expected.gradient_ratio).epsilon(1e-10));
}

TEST_CASE("the judge's whole objective is that of plain loops") {
  kit::BatchJob job = kit::kBatchJobs[GENERATE(0, 1)];
  job.shape.columns = job.shape.per_row = 19;
  job.shape.classes = 13;
  kit::Data data(job.shape, 19 * 101, 1);
  const kit::BatchData given(job, data, 2);
  const kit::Task& task = given.task();
  std::vector<int> classes(13);
  std::iota(classes.rbegin(), classes.rend(), 0);
  std::vector<double> weights(19 * classes.size());
  double expected = 0;
  for (std::size_t e = 0; e < weights.size(); ++e) {
    weights[e] = std::sin(static_cast<double>(e));
    expected += weights[e] * weights[e] / 2;
  }
  for (std::size_t row = 0; row < data.rows(); ++row) {
    double exponentials = 0;
    for (std::size_t k = 0; k < classes.size(); ++k) {
      double score = 0;
      for (std::size_t j = 0; j < 19; ++j)
        score += task.rows.x[row][j].value * weights[j * classes.size() + k];
      const bool is_own = task.rows.y[row] == classes[k];
      exponentials += std::exp(score);
      expected +=
          is_softmax(job.solver) ? (is_own ? -score : 0) : std::log(1 + std::exp(is_own ? -score : score));
    }
    if (is_softmax(job.solver)) expected += std::log(exponentials);
  }
  CHECK(kit::judge_model(task, weights.data(), classes).objective == Approx(expected).epsilon(1e-7));
}

TEST_CASE("PyTorch's script gets the rows and the goal, and its answer is read") {
  const float array[] = {1, 2, 3, 4, 5, 6};
  double classes[] = {7, 3, 7};
  const kit::Task task{
      .rows = {3, 2, classes, nullptr, -1}, .solver = Solver::kSoftmax, .threads = 1, .array = array};
  const Folder folder;
  const auto race = [&](const std::string& script) {
    return kit::race_torch({"sh", "-c", script, "sh"}, task, 100, 60);
  };
  const kit::TorchRace won =
      race("cd " + folder.path("") +
           "; od -An -j24 -i $1 | xargs >heard; shift; echo $* >>heard; echo noise; echo reached 2.5 7 99");
  CHECK_THAT(folder.read("heard"), Contains("1 0 1\n3 2 2 softmax 100.001"));
  CHECK((won.skipped.empty() && won.reached && won.seconds == 2.5 && won.evaluations == 7 &&
         won.objective == 99));
  CHECK(!race("echo short 2.5 7 101").reached);
  CHECK(race("echo skipped for a reason").skipped == "for a reason");
  CHECK_THROWS_WITH(race("true"), Contains("lbfgs.py failed"));
  CHECK_THROWS_WITH(race("echo reached 2.5 7 99; exit 1"), Contains("lbfgs.py failed"));
}

TEST_CASE("a child brings back its result, or why it has none") {
  CHECK(kit::in_child(60, [] { return getpid(); }) > 0);
  CHECK(kit::in_child(60, [] { return getpid(); }) != getpid());
  CHECK_THROWS_WITH(kit::in_child(60, []() -> int { throw Error("no luck"); }), "no luck");
  CHECK_THROWS_WITH(kit::in_child(60, []() -> int { _exit(0); }), Contains("ended early"));
  CHECK_THROWS_WITH(kit::in_child(60, [] { return std::raise(SIGKILL); }), Contains("died"));
  CHECK_THROWS_AS(kit::in_child(0.1, [] { return pause(); }), kit::OutOfTime);
}

TEST_CASE("a peer's samples grow for as long as time allows") {
  CHECK(kit::next_sample(6400, {100, 1}, 1000) == 800);
  CHECK(kit::next_sample(6400, {800, 1}, 1000) == 6400);
  CHECK(kit::next_sample(6400, {800, 4}, 24) == 2400);
  CHECK(kit::next_sample(6400, {6000, 4}, 10) == 6400);
  CHECK(kit::next_sample(6400, {800, 4}, 10) == 0);
  CHECK(kit::next_sample(6400, {800, 4}, -1) == 0);
  CHECK(kit::next_sample(6400, {6400, 1}, 1000) == 0);
}

TEST_CASE("an estimate never scales up a peer's fixed costs") {
  CHECK(kit::estimate_seconds(1000, {}, {100, 2}) == Approx(20));
  CHECK(kit::estimate_seconds(1000, {10, 5.1}, {100, 6}) == Approx(15));  // 5 s, and 0.01 s a row
  CHECK(kit::estimate_seconds(1000, {10, 0.1}, {100, 6}) == Approx(60));
  CHECK(kit::estimate_seconds(1000, {100, 1}, {1000, 7}) == 7);
}

TEST_CASE("targets are judged over saved parts, and only on a whole run") {
  const Folder folder;
  const auto table = [&] { return kit::table_of_targets(kit::load_figures(folder.path(""))); };
  const auto save = [&](const char* part, const std::vector<kit::Figure>& figures) {
    kit::save_section({"", figures}, folder.path(""), part);
  };
  CHECK_THAT(table(), Contains("| 50.00x |  | unmeasured |") && !Contains("| met |"));
  save("first", std::vector<kit::Figure>(5, {"official", 20}));
  CHECK_THAT(table(), Contains("| 20.00x | not judged: 5 of 10 figures |"));
  save("second", std::vector<kit::Figure>(5, {"official", 180, true}));
  CHECK_THAT(table(), Contains("| 50.00x | 60.00x (estimate) | met |"));
  save("second", std::vector<kit::Figure>(5, {"official", 180, false, 0.25}));
  CHECK_THAT(table(), Contains("| 60.00x | not judged: 25% of the full size |"));
  save("third", {{"sparse", 0.9}, {"sparse", 0.39}});
  CHECK_THAT(table(), Contains("| 40.0% | 39.0% | missed |"));
  folder.write("third.figures", "\xEF\xBB\xBFsparse 0.9 0 1\r\n");
  CHECK_THROWS_WITH(table(), Contains("third.figures, line 1"));
}

TEST_CASE("every row runs on the simulated device") {
  const kit::Shape& shape = kit::kShapes[GENERATE(0, 2)];
  simulator::reset();
  kit::Settings settings = simulated_settings();
  // A quarter of the memory must hold a shard, and small data has one for each thread.
  settings.values = 6e5;
  settings.threads = 16;
  settings.most_peer_values = settings.values / 2;
  const kit::Section section = kit::measure_linear(shape, settings);
  INFO(section.markdown);
  CHECK(section.passed);
  CHECK_THAT(section.markdown,
             Contains("of X on the GPU") && Contains("Estimate, from") && !Contains("POOR"));
  for (const char* target : {"official", "multicore", "mix", "cpu", "started", "waiting", "auto"}) {
    CHECK(count_figures(section, target) == 2);
  }
  CHECK(count_figures(section, shape.is_dense() ? "dense" : "sparse") == 1);
  if (!shape.is_dense())
    CHECK_THAT(section.markdown, Contains("| gpu, cuSPARSE |") && Contains("| gpu, our kernel |"));
  for (const kit::Figure& figure : section.figures) {
    CAPTURE(figure.target, figure.value);
    CHECK((figure.value > 0 && std::isfinite(figure.value) && (figure.size < 1 || figure.target == "auto")));
    CHECK(figure.estimate == (figure.target == "official" || figure.target == "multicore"));
  }
}

TEST_CASE("many classes, many labels, a search and a second fit run on the simulated device") {
  simulator::reset();
  kit::BatchJob job = kit::kBatchJobs[GENERATE(0, 1, 2, 3, 5, 6)];
  kit::Settings settings = simulated_settings();
  job.shape.classes = std::min(job.shape.classes, 20);
  // A search is judged by its errors, of which one must not count much.
  job.share_of_values = job.shape.is_dense() || job.kind == kit::BatchJob::kSearch ? 1 : 0.1;
  const bool is_joined = is_softmax(job.solver);
  if (is_joined) {  // half of the memory must hold a shard
    job.shape.columns = job.shape.per_row = 16;
    job.share_of_values = 4;
    settings.threads = 16;
    settings.torch = {"sh", "-c", "echo reached 2.5 7 99"};
  }
  const kit::Section section = kit::measure_batch(job, settings);
  INFO(section.markdown);
  CHECK(section.passed);
  CHECK_THAT(section.markdown,
             Contains("| gpu, second call |") && Contains("It chose cpu") && Contains("of the full size"));
  CHECK(count_figures(section, std::string(job.target)) == 1);
  CHECK(count_figures(section, "auto") == 1);
  CHECK(count_figures(section, "half") == (job.has_dense_classes() ? 1 : 0));
  CHECK(count_figures(section, "torch") == (is_joined ? 1 : 0));
  if (job.target == "embeddings") CHECK_THAT(section.markdown, Contains("skipped: Python is not installed"));
  if (job.target == "topics")
    CHECK_THAT(section.markdown, Contains("| gpu, cuSPARSE |") && Contains("| gpu, our kernel |"));
}

TEST_CASE("rescoring's rows run on the simulated device") {
  simulator::reset();
  const kit::Section section = kit::measure_rescore(simulated_settings());
  INFO(section.markdown);
  CHECK(section.passed);
  CHECK((count_figures(section, "rescore") == 1 && count_figures(section, "auto") == 1));
  simulator::reset({.wrong_products = true});
  CHECK_THAT(kit::measure_rescore(simulated_settings()).markdown,
             Contains("FAILED") && Contains("self-check"));
}

TEST_CASE("without peers, ten classes on gpu and mix are compared with cpu") {
  kit::Settings settings = simulated_settings();
  if (access(settings.fashion.c_str(), R_OK) != 0)
    return report_skip("dataset-fashion-mnist is not installed");
  simulator::reset();
  settings.with_peers = false;
  settings.values = 2e5;
  settings.threads = 16;
  const kit::Section section = kit::measure_linear(kit::kFashion, settings);
  INFO(section.markdown);
  CHECK_THAT(section.markdown,
             Contains("| cpu |") && Contains("| gpu |") && Contains("| mix |") && Contains("x |"));
  CHECK_THAT(section.markdown, !Contains("LIBLINEAR") && !Contains("waits") && !Contains("POOR"));
  CHECK(section.passed);
  CHECK_THAT(kit::measure_kernel(settings).markdown,
             Contains("| gpu |") && !Contains("LIBSVM") && !Contains("POOR"));
}

TEST_CASE("the kernel SVM's rows run on the simulated device") {
  kit::Settings settings = simulated_settings();
  settings.libsvm = {"/usr/bin/svm-train"};
  if (access(settings.libsvm[0].c_str(), X_OK) != 0 || access(settings.fashion.c_str(), R_OK) != 0)
    return report_skip("libsvm-tools or dataset-fashion-mnist is not installed");
  simulator::reset();
  const kit::Section section = kit::measure_kernel(settings);
  INFO(section.markdown);
  CHECK(section.passed);
  CHECK((count_figures(section, "libsvm") == 1 && count_figures(section, "auto") == 1));
  simulator::reset({.wrong_products = true});
  CHECK_THAT(kit::measure_kernel(settings).markdown, Contains("FAILED") && Contains("self-check"));
}

TEST_CASE("the factorisation's rows run on the simulated device") {
  simulator::reset();
  const kit::Section section = kit::measure_factor(simulated_settings());
  INFO(section.markdown);
  CHECK(section.passed);
  CHECK((count_figures(section, "layout") == 1 && count_figures(section, "auto") == 1));
  simulator::reset({.capacity = 1000});
  const kit::Section failed = kit::measure_factor(simulated_settings());
  CHECK_THAT(failed.markdown, Contains("FAILED"));
  CHECK((!failed.passed && failed.figures.empty()));
}

TEST_CASE("a GPU that computes wrongly fails its rows, and a missing peer its own") {
  simulator::reset({.wrong_products = true});
  kit::Settings settings = simulated_settings();
  settings.official = {"/no/such/peer.so"};
  const kit::Section section = kit::measure_linear(kit::kShapes[2], settings);
  INFO(section.markdown);
  CHECK(!section.passed);
  CHECK_THAT(section.markdown, Contains("| gpu | | | | | | | | | FAILED") && Contains("self-check"));
  CHECK_THAT(section.markdown, Contains("FAILED: /no/such"));
  CHECK(count_figures(section, "multicore") == 0);
}

}  // namespace
}  // namespace lgpu::test
